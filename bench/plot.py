"""Draws what `streamgrid-bench hierarchy --json` prints, from stdin, into the named picture."""

import json
import sys

from matplotlib.figure import Figure

PANELS = {
    "producer_fan_out": "Legs out of a producer",
    "fan_in": "Most legs into a subscriber",
    "connections": "TCP connections between nodes",
    "producers_bytes_per_second": "Bytes a second out of producers' nodes",
    "consumers_bytes_per_second": "Bytes a second into consumers' nodes",
    "legs": "Legs in all",
}


def main() -> None:
    results = json.loads(sys.stdin.readlines()[-1])["sizes"]
    sizes = [it["size"] for it in results]
    figure = Figure(figsize=(11, 6), layout="constrained")
    for index, (key, title) in enumerate(PANELS.items()):
        axes = figure.add_subplot(2, 3, index + 1)
        for way, style in [("without", "s--"), ("with", "o-")]:
            axes.plot(sizes, [it[way][key] for it in results], style, label=f"{way} republishers")
        axes.set(title=title, xscale="log", xlabel="Producers, and as many consumers")
        if key == "connections":
            axes.set_ylim(bottom=0)
        else:
            axes.set_yscale("log")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(sys.argv[1], dpi=80)


if __name__ == "__main__":
    main()
