"""Each synopsis against the exact answer, on series of the Numenta Anomaly Benchmark."""

import json
import os
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas
import pytest
from conftest import Server
from scipy import stats

import streamgrid

SERIES = sorted(Path(os.environ.get("STREAMGRID_TEST_DATA", "/none")).glob("nab/*.csv"))
FRACTIONS = [0, 0.05, 0.5, 0.95, 0.999, 1]
YEARS = "FROM TUMBLE(t, timestamp, '36500 days') GROUP BY window_start"
MERGEABLE = f"""SELECT approx_count_distinct(value) AS different,
    reservoir_sample(value, 500) AS sample, kernel_density(value, 8192) AS kernel,
    wavelet_density(value, 8192) AS wavelet,
    {", ".join(f"approx_percentile(value, {it}) AS p{n}" for n, it in enumerate(FRACTIONS))}"""


@pytest.mark.parametrize("path", SERIES, ids=lambda it: it.stem)
def test_estimates_are_within_their_bounds(serve: Callable[..., Server], path: Path) -> None:
    source = serve("up")
    frame = pandas.read_csv(path, parse_dates=["timestamp"])
    values, count = np.sort(frame["value"].to_numpy(float)), len(frame)
    with streamgrid.connect(serve("node", "--registry", source.address).address) as grid:
        grid.execute("CREATE TABLE t (timestamp TIMESTAMP, value DOUBLE)")
        publish = [os.environ["STREAMGRID"], "publish", "t", str(path)]
        subprocess.run([*publish, "--server", source.address], check=True)
        [row] = grid.query(f"{MERGEABLE}, heavy_hitters(value, 5) AS top {YEARS}")

        different = len(set(values))
        assert abs(row["different"] - different) <= 3 * 0.0081 * different
        for number, fraction in enumerate(FRACTIONS):
            exact = np.quantile(values, fraction, method="lower")
            assert abs(row[f"p{number}"] - exact) <= 0.01 * abs(exact) * (1 + 1e-9)

        counts, top, slack = Counter(values), json.loads(row["top"]), 3.5 * count / 1024
        for it in top:
            assert it["count"] <= counts[it["value"]] <= it["at_most"] <= it["count"] + slack
        left_out = counts.keys() - {it["value"] for it in top}
        assert max(counts[it] for it in left_out) <= top[-1]["count"] + slack

        sample = json.loads(row["sample"])
        assert len(sample) == 500 and not Counter(sample) - counts
        assert stats.ks_2samp(sample, values, method="asymp").statistic <= 1.95 / np.sqrt(500)

        kernel = json.loads(row["kernel"])["kernel"]
        bandwidth, bin_width = kernel["bandwidth"], kernel["bin_width"]
        assert len(kernel["kernels"]) <= 512 and bin_width < 2 * np.ptp(values) / 511
        exact_density = stats.gaussian_kde(values, bandwidth / values.std(ddof=1))
        both = "(SELECT value FROM t [ROWS 200]), (SELECT kernel_density(value, 8192) AS k FROM t)"
        at = grid.query(f"SELECT value, density_at(k, value) AS d FROM {both}").to_pandas()
        error = np.abs(at["d"] - exact_density(at["value"])).max()
        assert error <= 0.121 * bin_width / bandwidth**2 + 1e-9 * at["d"].max()

        steps = json.loads(row["wavelet"])["wavelet"]["steps"]
        shares = [
            np.diff(np.searchsorted(values, [start, end]))[0] / count for start, end, _ in steps
        ]
        assert [weight for _, _, weight in steps] == pytest.approx(shares)
        assert len(steps) > 1 and sum(shares) == pytest.approx(1)

        # From partials, the same to the bit.
        days = "FROM TUMBLE(t, timestamp, '2 days') GROUP BY window_start"
        live = grid.subscribe(f"{MERGEABLE} {days} UNTIL '2020-01-02'", start="earliest")
        assert list(live) == grid.query(f"{MERGEABLE} {days} ORDER BY window_start").rows

        sliding = "SELECT approx_sum(value, 0.05) AS s FROM t [ROWS 1000] UNTIL '2020-01-01'"
        sums = [it["s"] for it in grid.subscribe(sliding, start="earliest") if it["_op"] == "+"]
        exact = frame.sort_values("timestamp", kind="stable")["value"].tail(1000).sum()
        assert sums[-1] != exact and abs(sums[-1] - exact) <= 0.05 * exact
