"""Runs the scheduler's simulator, prints its tables, and plots them."""

from __future__ import annotations

import argparse
import csv
import subprocess
from pathlib import Path

from matplotlib.figure import Figure

PROJECT = Path(__file__).resolve().parents[1]
POLICIES = ["cpu", "gpu", "round_robin", "threshold", "calibrated", "uncalibrated", "adaptive"]


def simulate(curves: Path, *job: str) -> list[dict[str, str]]:
    command = [str(PROJECT / "build/simulator"), str(curves), *job]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    if job[0] != "recovery":
        print(table, flush=True)
    return list(csv.DictReader(table.splitlines()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument(
        "--curves",
        type=Path,
        default=PROJECT / "bench/simulator/h200.csv",
        help="a calibration.csv with the routes cpu and cuda:0",
    )
    parser.add_argument("--scenarios", type=int, default=24)
    options = parser.parse_args()
    subprocess.run(["make", "-s", "-C", PROJECT, "build/simulator"], check=True)

    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    rows = simulate(options.curves, "policies", str(options.scenarios))
    for place, policy in enumerate(POLICIES):
        places = [place + (i / len(rows) - 0.5) / 2 for i in range(len(rows))]
        left.plot(places, [float(row[policy]) for row in rows], "o", markersize=3)
    left.axhline(1, color="grey", ls="--")
    left.set_xticks(range(len(POLICIES)), [policy.replace("_", " ") for policy in POLICIES])
    left.set(title=f"{len(rows)} scenarios", ylabel="throughput over the oracle's")

    rows = simulate(options.curves, "recovery")
    for policy in ("calibrated", "adaptive", "oracle"):
        right.semilogy(
            [int(r["batch"]) for r in rows], [float(r[policy]) for r in rows], label=policy
        )
    right.set(title="The GPU turns ten times slower", xlabel="batches since", ylabel="ms a batch")
    right.legend()
    figure.savefig(options.picture, dpi=100)
    simulate(options.curves, "extremes")
    simulate(options.curves, "decisions")


if __name__ == "__main__":
    main()
