"""Runs a few everyday joins with gpugist off and on, in a throwaway cluster with default settings.

They run on the CPU, and then on the first GPU that gpugist finds.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import psycopg2

import everyday
from cluster import Session, throwaway_cluster
from jobs import Job, Rows, job_run, same_rows

FILES = ("countries", "cities", "rivers")
POINTS = 140_000  # the rows of the largest everyday table, at scale 1
SHOWN = (
    "count points by zone",
    "towns by country",
    "points in no polygon, by LEFT JOIN",
    "overlaps within one layer",
    "list each polygon's neighbours",
    "nearest, by LATERAL",
    "people within 50 km",
    "two imports with no index",
    "population weighted by area",  # gains little, as its time goes on ST_Intersection
)
JOINS = [job for name in SHOWN for job in everyday.JOBS if job.name == name]


def say(text: str) -> None:
    print(text, flush=True)


def devices_choose(session: Session, asked: str) -> list[str]:
    """The CPU, and the device that was asked for or else the first GPU, if there is one."""
    usable = "SELECT name, model FROM gpugist.devices WHERE state IN ('ready', 'starting')"
    models = dict(sorted(session.rows(usable)))
    gpus = [name for name in models if name != "cpu"][:1] if asked == "auto" else [asked]
    if not gpus:
        say("No GPU was found, so the joins run on the CPU alone.")
    devices = list(dict.fromkeys(["cpu", *gpus]))
    say(
        "Running on "
        + " and ".join(f"{name} ({models.get(name) or 'as named'})" for name in devices)
    )
    return devices


def timed(session: Session, join: Job, mode: str, device: str) -> tuple[float, Rows]:
    session.set({"gpugist.mode": mode, "gpugist.device": device})
    return job_run(session, join, [join.statement])


def compare(session: Session, devices: list[str]) -> bool:
    """On each device, a join's second run finds the images that its first has made."""
    agreed = True
    for join in JOINS:
        say(f"\n-- {join.name}\n{join.statement};")
        off, expected = timed(session, join, "off", "cpu")
        say(f"    {'PostgreSQL':<22}{off * 1000:7.0f} ms")
        for device in devices:
            (cold, first), (warm, second) = (timed(session, join, "auto", device) for _ in range(2))
            same = same_rows(first, expected) and same_rows(second, expected)
            agreed &= same
            gain = f"{off / warm:.1f} times as fast; its first run took {cold * 1000:.0f} ms"
            verdict = gain if same else "BUT THE ROWS DIFFER"
            say(f"    gpugist on {device:<11}{warm * 1000:7.0f} ms, {verdict}")
    if agreed:
        say("\nEvery join returned the same rows with gpugist off and on.")
    return agreed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of " + ".csv.gz, ".join([*FILES, ""]))
    parser.add_argument("--device", default="auto", help="in place of that GPU, such as opencl:0")
    parser.add_argument("--rows", type=int, default=2 * POINTS, help="of the largest table")
    options = parser.parse_args()
    if options.rows < 1:
        parser.error("--rows must be at least 1")
    for name in FILES if options.data else ():
        if not (options.data / f"{name}.csv.gz").is_file():
            parser.error(f"{options.data} has no {name}.csv.gz")

    settings = {"shared_preload_libraries": "gpugist"}
    if ":" in options.device:
        settings["gpugist.allowed_devices"] = options.device
    say("Starting a throwaway cluster, and making a city's tables in it")
    try:
        with throwaway_cluster(settings) as cluster:
            session = cluster.connect()
            everyday.tables_make(session, options.data, options.rows / POINTS, FILES)
            return 0 if compare(session, devices_choose(session, options.device)) else 1
    except (psycopg2.Error, RuntimeError) as error:
        print(f"\nThe demo stopped: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
