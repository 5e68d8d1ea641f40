"""Plots the output of `engine-bench paging`: throughput against the share that is resident."""

from __future__ import annotations

import argparse
import csv
import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()

    routes: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with options.table.open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        routes[row["route"]].append(
            (float(row["resident_percent"]), 1e3 / float(row["ns_per_probe"]))
        )

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for route, points in routes.items():
        shares, rates = zip(*points, strict=True)
        if ":" in route:
            axes.loglog(shares, rates, marker="o", label=route)
        else:
            axes.axhline(
                statistics.median(rates), color="grey", ls="--", label=f"one core, {route}"
            )
    axes.set_title(
        f"{int(rows[0]['probes']):,} probes a batch, {int(rows[0]['entries']):,} entries"
    )
    axes.set_xlabel("share of the index that fits on the device (%)")
    axes.set_ylabel("million probes a second, with transfers")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    figure.savefig(options.picture, dpi=110)


if __name__ == "__main__":
    main()
