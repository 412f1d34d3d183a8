"""Finds the readings that are unlikely under their day's density.

The host is either idle or busy. A reading in between is close to the mean, so no threshold on the
distance from that would find it.

Usage: python outliers.py [ADDRESS [PICTURE.png]]
"""

import json
import sys

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import streamgrid

Loads = NDArray[np.float64]

MINUTES = 24 * 60
START_NS, MINUTE_NS = 1_767_225_600 * 10**9, 60 * 10**9

# By minute.
PLANTED = {200: 41.0, 610: 97.0, 905: 52.0, 1300: 34.0}

TABLE = "CREATE TABLE loads (host TEXT PRIMARY KEY, load DOUBLE)"

DAYS = """
SELECT host, window_start, kernel_density(load, 4096, 1.5) AS kernel,
       wavelet_density(load) AS wavelet
FROM TUMBLE(loads, ts, '1 day') GROUP BY host, window_start
"""

OUTLIERS = f"""
SELECT ts, load, density_at(kernel, load) AS density
FROM TUMBLE(loads, ts, '1 day') JOIN ({DAYS}) USING (host, window_start)
WHERE density < 0.0003
UNTIL '2026-01-02'
"""


def measure() -> Loads:
    random, minutes = np.random.default_rng(1), np.arange(MINUTES)
    is_busy = minutes % 240 < 80
    loads = np.where(is_busy, 72.0, 14.0) + random.triangular(-8, 0, 8, MINUTES)
    loads[list(PLANTED)] = list(PLANTED.values())
    return loads


def draw(path: str, loads: Loads, found: list[int], day: streamgrid.Row) -> None:
    figure = Figure(figsize=(8, 3.5), dpi=100, layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(3, 1))
    left.plot(np.arange(MINUTES) / 60, loads, ".", markersize=2, color="dimgray")
    left.plot(np.array(found) / 60, loads[found], "o", color="tab:red", label="outlier")
    left.set(xlabel="hours", ylabel="load", ylim=(0, 100), title="Readings of low density")
    left.legend()

    kernel, levels = json.loads(day["kernel"])["kernel"], np.linspace(0, 100, 500)
    (centres, weights), width = np.array(kernel["kernels"]).T, kernel["bandwidth"]
    bells = np.exp(-0.5 * ((levels[:, None] - centres) / width) ** 2) / width / np.sqrt(2 * np.pi)
    starts, ends, shares = np.array(json.loads(day["wavelet"])["wavelet"]["steps"]).T
    heights, spans = shares / (ends - starts), ends - starts
    right.barh(starts, heights, spans, align="edge", color="lightgray", label="wavelet")
    right.plot(bells @ weights, levels, label="kernel")
    right.set(xlabel="density")
    right.legend(loc="center right")
    figure.savefig(path)


def main(address: str | None = None, picture: str | None = None) -> None:
    loads = measure()
    with streamgrid.connect(address, nanoseconds=True) as grid:
        grid.execute("DROP TABLE IF EXISTS loads")
        grid.execute(TABLE)
        rows = ({"load": it, "ts": START_NS + n * MINUTE_NS} for n, it in enumerate(loads))
        grid.publish("loads", rows, view="host = 'web1'")
        found = []
        for row in grid.subscribe(OUTLIERS, start="earliest"):
            found.append((row["ts"] - START_NS) // MINUTE_NS)
            print(f"minute {found[-1]:4}: load {row['load']:.1f}, density {row['density']:.5f}")
        if picture:
            draw(picture, loads, found, grid.query(DAYS)[0])
    if sorted(found) != sorted(PLANTED):
        sys.exit(f"the outliers are at the minutes {sorted(PLANTED)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
