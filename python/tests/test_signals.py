"""Signals against NumPy and SciPy, and the examples."""

import io
import os
import subprocess
import sys
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from conftest import Server
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal as dsp
from scipy.io import wavfile

import streamgrid
from streamgrid import Signal

RATE, START = 8000, 1_700_000_000 * 10**9


@pytest.fixture
def sounds(server: Server) -> Iterator[streamgrid.Client]:
    with streamgrid.connect(server.address, nanoseconds=True) as grid:
        grid.execute("CREATE TABLE s (x SIGNAL, y SIGNAL)")
        yield grid


def noise(length: int) -> Any:
    tone = np.sin(2 * np.pi * 440 * np.arange(length) / RATE)
    return tone + np.random.default_rng(length).normal(0.1, 0.5, length)


def close(found: Any, wanted: Any) -> None:
    assert_allclose(np.asarray(found), wanted, rtol=1e-9, atol=1e-12)


def test_arrays_come_back_whole_and_stamp_their_rows(sounds: streamgrid.Client) -> None:
    inputs: list[Any] = [noise(9), np.array([0.5, np.inf], "f4"), np.array([1, -2], "i2")[::-1]]
    inputs += [array("h", [3]), []]
    sent = [Signal(it, 0.1, START + n) for n, it in enumerate(inputs)]
    sounds.publish("s", [{"x": it} for it in sent])
    answer = sounds.query("SELECT * FROM s")
    assert answer.rows == [{"x": it, "y": None, "ts": it.start_ns} for it in sent]
    assert_array_equal(answer.to_pandas()["x"][2], [-2, 1])


def test_what_is_no_signal_is_refused(sounds: streamgrid.Client) -> None:
    with pytest.raises(ValueError, match="one channel"):
        Signal(np.zeros((4, 2)), RATE, START)
    with pytest.raises(TypeError, match="complex"):
        Signal(np.zeros(4, complex), RATE, START)
    with pytest.raises(streamgrid.RowsRejected, match="Signal.samples, rate, start"):
        sounds.publish("s", [{"x": noise(4)}])
    long = Signal(noise(300_000), RATE, START)
    with pytest.raises(streamgrid.RowsRejected, match="Signal.split"):
        sounds.publish("s", [{"x": long}])
    assert sounds.publish("s", ({"x": it} for it in long.split(100_000))) == 3


@pytest.mark.parametrize("length", [2, 255, 1024, 3001])
def test_functions_agree_with_scipy(sounds: streamgrid.Client, length: int) -> None:
    x = noise(length)
    sounds.publish("s", [{"x": Signal(x, RATE, START)}])
    hertz, density = dsp.periodogram(x, RATE, "hann", detrend=False)

    def centred(taps: Any) -> Any:
        return np.convolve(x, taps)[len(taps) // 2 :][:length]

    wanted = {
        "rms(x)": np.sqrt(np.mean(x**2)),
        "peak(x)": np.abs(x).max(),
        "spectrum(x)": density,
        "band_power(x, 300, 1000)": density[(hertz >= 300) & (hertz < 1000)].sum() * hertz[1],
        "fir(x, '0.5, 0.25 -1e-1')": dsp.lfilter([0.5, 0.25, -0.1], [1.0], x),
        "lowpass(x, 900)": centred(dsp.firwin(101, 900, fs=RATE)),
        "highpass(x, 900, 31)": centred(dsp.firwin(31, 900, fs=RATE, pass_zero=False)),
        "bandpass(x, 300, 600, 501)": centred(
            dsp.firwin(501, [300, 600], fs=RATE, pass_zero=False)
        ),
        "decimate(x, 4)": dsp.decimate(x, 4, ftype="fir"),
        "signal_rate(decimate(x, 4))": RATE / 4,
        "signal_slice(x, 1, -1)": x[1:-1],
        "signal_append(signal_slice(x, 0, 1), signal_slice(x, 1))": x,
    }
    if length > 2:
        wanted["peak_frequency(x)"] = hertz[dsp.periodogram(x, RATE, "hann")[1].argmax()]
    [row] = sounds.query(f"SELECT {', '.join(wanted)} FROM s")
    for found, value in zip(row.values(), wanted.values(), strict=True):
        close(found, value)
    bins = sounds.query("SELECT sample_offset FROM SAMPLES((SELECT spectrum(x) AS p FROM s), p)")
    close([it["sample_offset"] for it in bins], hertz)


@pytest.mark.parametrize("delay", [-37, 0, 5])
def test_the_lag_is_at_the_top_of_scipys_correlation(sounds: streamgrid.Client, delay: int) -> None:
    x = np.random.default_rng(1).normal(size=1000)
    y = np.roll(x, delay)[:900]
    sounds.publish("s", [{"x": Signal(x, RATE, START), "y": Signal(y, RATE, START + 10**6)}])
    correlation, lags = dsp.correlate(y, x), dsp.correlation_lags(len(y), len(x))
    top = correlation.argmax()
    square, slope, _ = np.polyfit([-1, 0, 1], correlation[top - 1 : top + 2], 2)
    assert lags[top] == delay
    [row] = sounds.query("SELECT correlation_lag(x, y) AS lag FROM s")
    close(row["lag"], (delay - slope / square / 2) / RATE + 0.001)


def test_windows_make_a_spectrogram_and_a_seamless_filter(sounds: streamgrid.Client) -> None:
    x, taps = noise(4096), dsp.firwin(65, 900, fs=RATE)
    sounds.publish("s", ({"x": it} for it in Signal(x, RATE, START).split(333)))
    windows = "FROM REWINDOW(s, ts, x, 192 SAMPLES, 256 SAMPLES) WHERE x IS NOT NULL"
    rows = sounds.query(f"SELECT x, spectrum(x) AS p, lowpass(x, 900, 65) AS low {windows}").rows
    first = (rows[0]["x"].start_ns - START) * RATE // 10**9
    _, _, wanted = dsp.spectrogram(x[first:], RATE, "hann", 256, 64, detrend=False)
    close([np.asarray(it["p"]) for it in rows], wanted.T)
    low = np.concatenate([np.asarray(it["low"])[32:-32] for it in rows])
    close(low, np.convolve(x, taps, "same")[first + 32 :][: len(low)])


@pytest.mark.parametrize("kind", ["uint8", "int16", "int32", "float32", "float64"])
def test_scipys_wav_files_are_read(server: Server, sounds: streamgrid.Client, kind: str) -> None:
    scale = 1 if "float" in kind else 2 ** (np.dtype(kind).itemsize * 8 - 1)
    middle = 128 if kind == "uint8" else 0
    stereo = (np.random.default_rng(1).uniform(-1, 1, (2000, 2)) * scale + middle).astype(kind)
    file = io.BytesIO()
    wavfile.write(file, RATE, stereo)
    command = [os.environ["STREAMGRID"], "publish", "s", "--format", "wav"]
    subprocess.run([*command, "--server", server.address], input=file.getvalue(), check=True)
    rows = sounds.query("SELECT x, y FROM s").rows
    found = np.hstack([[np.asarray(it["x"]), np.asarray(it["y"])] for it in rows])
    assert_array_equal(found.T, (stereo.astype(float) - middle) / scale)


@pytest.mark.parametrize("name", ["localise", "outliers"])
def test_an_example_finds_what_it_planted(server: Server, tmp_path: Path, name: str) -> None:
    script, picture = Path(__file__).parents[2] / f"examples/sensors/{name}.py", tmp_path / "p.png"
    subprocess.run([sys.executable, script, server.address, picture], check=True, timeout=100)
    assert picture.read_bytes().startswith(b"\x89PNG")
