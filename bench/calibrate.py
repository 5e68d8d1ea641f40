"""Calibrates a running server, and plots each route's time against the size of its batches."""

from __future__ import annotations

import argparse
import csv
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import psycopg2
from matplotlib.figure import Figure


class Point(NamedTuple):
    route: str
    probes: int
    run_us: float
    host_us: float


def curves(events: list[dict[str, Any]]) -> list[Point]:
    """Medians of the slices on the large index that paged nothing in."""
    times: dict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    for event in events:
        facts = event["args"]
        warm = not facts.keys() & {"paged_bytes", "pinned_bytes"}
        if event["name"] == "slice" and facts["index"] == "calibration_large_p" and warm:
            times[facts["route"], facts["probes"]].append((event["dur"], facts.get("host_us", 0)))
    return [
        Point(
            route, probes, *(round(statistics.median(part), 2) for part in zip(*pairs, strict=True))
        )
        for (route, probes), pairs in sorted(times.items())
    ]


def plot(points: list[Point], picture: Path) -> None:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for route in dict.fromkeys(point.route for point in points):
        own = [point for point in points if point.route == route]
        nanoseconds = [(point.run_us + point.host_us) * 1e3 / point.probes for point in own]
        axes.loglog([point.probes for point in own], nanoseconds, marker="o", label=route)
    axes.set_title("Searching a warm index of a million points")
    axes.set_xlabel("probes in a batch")
    axes.set_ylabel("ns a probe")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(picture, dpi=110)


def calibrate(connection: Any, folder: Path) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM gpugist.calibrate()")
        for row in [[column.name for column in cursor.description], *cursor.fetchall()]:
            print("".join(f"{'' if cell is None else cell!s:<17}" for cell in row))
        cursor.execute("SELECT gpugist.trace()")
        points = curves(cursor.fetchone()[0]["traceEvents"])
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "calibration.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Point._fields, *points])
    plot(points, folder / "calibration.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="a libpq connection string, such as dbname=maps")
    parser.add_argument("folder", type=Path, help="for calibration.csv and calibration.png")
    options = parser.parse_args()
    try:
        connection = psycopg2.connect(options.server)
        connection.autocommit = True
        calibrate(connection, options.folder)
    except psycopg2.Error as error:
        parser.exit(1, f"{error}")


if __name__ == "__main__":
    main()
