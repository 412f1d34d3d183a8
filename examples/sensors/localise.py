"""Finds where sounds come from, with four microphones that are four producers.

Usage: python localise.py [ADDRESS [PICTURE.png]]
"""

import sys
from contextlib import ExitStack

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import streamgrid

Samples = NDArray[np.float64]

RATE, SECONDS = 48_000, 6
START_NS = 1_767_225_600 * 10**9
SPEED_OF_SOUND = 343.0

# Metres east and north of the middle.
MICS = {"north": (0.0, 0.15), "east": (0.15, 0.0), "south": (0.0, -0.15), "west": (-0.15, 0.0)}

# When each call begins, and its bearing in degrees. It lasts for half a second.
CALLS = {0.5: 37.0, 2.0: 128.0, 3.2: -61.0, 4.8: -160.0}

TABLE = "CREATE TABLE mics (mic TEXT PRIMARY KEY, sound SIGNAL) WITH (lateness = '0')"

QUERY = """
WITH north AS (SELECT * FROM mics WHERE mic = 'north'),
     east AS (SELECT * FROM mics WHERE mic = 'east'),
     south AS (SELECT * FROM mics WHERE mic = 'south'),
     west AS (SELECT * FROM mics WHERE mic = 'west'),
     detector AS (
       SELECT window_start, window_end, band_power(sound, 300, 3400) > 0.001 AS is_call
       FROM REWINDOW(north PARTITION BY (), ts, sound, '100ms'))
SELECT window_start,
       degrees(atan2(correlation_lag(east, west, 0.001), correlation_lag(north, south, 0.001)))
         AS bearing
FROM SYNC(detector (window_start, window_end, is_call),
          north (ts, sound), east (ts, sound), south (ts, sound), west (ts, sound), '1s')
UNTIL '2026-01-01 00:00:06'
"""


def record() -> dict[str, Samples]:
    """What each microphone hears: the calls, each at its own delay, and noise of its own."""
    random = np.random.default_rng(1)
    times, hertz = np.arange(RATE * SECONDS) / RATE, np.fft.rfftfreq(RATE * SECONDS, 1 / RATE)
    heard = {mic: random.normal(0, 0.03, len(times)) for mic in MICS}
    for begin, bearing in CALLS.items():
        noise = random.normal(0, 0.5, len(times)) * (abs(times - begin - 0.25) < 0.25)
        call = np.fft.rfft(noise) * ((hertz > 300) & (hertz < 3400))
        for mic, (east, north) in MICS.items():
            nearer = east * np.sin(np.radians(bearing)) + north * np.cos(np.radians(bearing))
            heard[mic] += np.fft.irfft(call * np.exp(2j * np.pi * hertz * nearer / SPEED_OF_SOUND))
    return heard


def localise(address: str | None, heard: dict[str, Samples]) -> list[tuple[float, float]]:
    """The second at which each accepted window begins, and its bearing."""
    with streamgrid.connect(address, nanoseconds=True) as grid:
        grid.execute("DROP TABLE IF EXISTS mics")
        grid.execute(TABLE)
        with ExitStack() as agents:
            publishers = {
                mic: agents.enter_context(grid.publisher("mics", name=mic, view=f"mic = '{mic}'"))
                for mic in MICS
            }
            bearings = grid.subscribe(QUERY)
            # Each cuts its sound into segments of another length.
            for number, (mic, publisher) in enumerate(publishers.items()):
                sound = streamgrid.Signal(heard[mic], RATE, START_NS)
                publisher.publish_all({"sound": it} for it in sound.split(4096 + 1000 * number))
        return [((row["window_start"] - START_NS) / 1e9, row["bearing"]) for row in bearings]


def draw(path: str, sound: Samples, found: list[tuple[float, float]]) -> None:
    figure = Figure(figsize=(8, 4), dpi=100, layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    above.plot(np.arange(len(sound)) / RATE, sound, linewidth=0.3, color="dimgray")
    above.set(ylabel="north microphone", title="Accepted ranges, and the bearing of each")
    for second, _ in found:
        above.axvspan(second, second + 0.1, color="tab:blue", alpha=0.2, linewidth=0)
    begins = np.array(list(CALLS))
    below.hlines(list(CALLS.values()), begins, begins + 0.5, color="dimgray", label="generated")
    below.plot([at + 0.05 for at, _ in found], [it for _, it in found], "o", label="found")
    below.set(xlabel="seconds", ylabel="degrees from north", ylim=(-180, 180), xlim=(0, SECONDS))
    below.legend()
    figure.savefig(path)


def main(address: str | None = None, picture: str | None = None) -> None:
    heard = record()
    found = localise(address, heard)
    worst = 0.0
    for begin, bearing in CALLS.items():
        own = [it for second, it in found if begin - 0.05 < second < begin + 0.45]
        worst = max(worst, *(abs(it - bearing) for it in own)) if len(own) == 5 else np.inf
        print(f"at {begin} s, from {bearing:6.1f}: found", *(f"{it:6.1f}" for it in own))
    print(f"the greatest error is {worst:.2f} degrees")
    if picture:
        draw(picture, heard["north"], found)
    if worst > 2 or len(found) != 5 * len(CALLS):
        sys.exit("a call was missed or misplaced, or silence was accepted")


if __name__ == "__main__":
    main(*sys.argv[1:])
