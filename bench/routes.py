"""Times `auto` against every fixed route, for 1 to a million probes, in a throwaway cluster.

Exits with 1 if `auto` is more than 10% and 1 ms behind the best of them anywhere.
"""

from __future__ import annotations

import argparse
import random
import statistics
import sys
import time
from pathlib import Path

from calibrate import calibrate
from cluster import Session, throwaway_cluster
from harness import BOXES, SETTINGS, timed

JOIN = "SELECT count(*), sum(b.id) FROM w JOIN boxes b ON b.b && "
COUNT = "SELECT count(*) FROM w JOIN spots s ON s.p <@ "

# With the hits of a probe, or as many as would take as long. Every kind of search belongs here.
WORKLOADS = {
    "one hit a probe": (JOIN + "w.b", 1),
    "forty hits a probe": (JOIN + "box(w.b[0], w.b[0] + point(5000, 5000))", 40),
    "five nearest": (
        "SELECT count(*) FROM w, LATERAL (SELECT FROM boxes b ORDER BY b.b <-> w.b[0] LIMIT 5) n",
        20,
    ),
    "ranges": ("SELECT sum(s.id) FROM w JOIN spots s ON s.span @> (w.b[0])[0]::int8", 1),
    "counts in circles": (COUNT + "circle(w.b[0], 1e4)", 10),
    "counts in polygons": (COUNT + "polygon(40, circle(w.b[0], 1e4))", 40),
}
SPOTS = """
CREATE TABLE spots AS
SELECT id, b[0] AS p, int8range((b[0])[0]::int8, (b[0])[0]::int8 + 1) AS span FROM boxes;
CREATE INDEX ON spots USING gist (p);
CREATE INDEX ON spots USING gist (span)"""
MOST_HITS = 4_000_000
SLOWEST_WORTH_TIMING = 3  # times the best route's


def seconds(session: Session, route: str, query: str) -> float:
    device = "auto" if route == "stock" else route
    mode = {"stock": "off", "auto": "auto"}.get(route, "force")
    session.set({"gpugist.mode": mode, "gpugist.device": device})
    return timed(session, query)[0]


def race(session: Session, routes: list[str], query: str, rounds: int) -> dict[str, float]:
    """Medians of interleaved rounds, after two that warm up."""
    times: dict[str, list[float]] = {route: [] for route in routes}
    for _ in range(2 + rounds):
        for route in random.sample(routes, len(routes)):
            times[route].append(seconds(session, route, query))
    return {route: statistics.median(own[2:]) for route, own in times.items()}


def sweep(session: Session, devices: list[str], options: argparse.Namespace) -> bool:
    columns = ["auto", "stock", "cpu", *devices]
    held = True
    print(f"{'ms':<20}{'probes':>8}" + "".join(f"{name:>10}" for name in columns) + "  auto/best")
    for name, (query, hits) in WORKLOADS.items():
        routes = columns
        for probes in (10**power for power in range(7)):
            if probes > options.rows or probes * hits > MOST_HITS:
                break
            session.rows(f"""DROP TABLE IF EXISTS w;
                CREATE TABLE w (b box);
                INSERT INTO w SELECT box(p, p + point(10, 10))
                FROM (SELECT point(random() * 1e6, random() * 1e6) AS p
                      FROM generate_series(1, {probes})) s""")
            session.rows("VACUUM ANALYZE w")
            medians = race(session, routes, query, options.rounds)
            best = min(own for route, own in medians.items() if route != "auto")
            behind = medians["auto"] > max(1.1 * best, best + 0.001)
            held &= not behind
            cells = (f"{medians[c] * 1e3:>10.2f}" if c in medians else " " * 10 for c in columns)
            verdict = f"{medians['auto'] / best:>11.2f}{'  BEHIND' if behind else ''}"
            print(f"{name:<20}{probes:>8}{''.join(cells)}{verdict}", flush=True)
            if medians.get("stock", 0) > max(SLOWEST_WORTH_TIMING * best, 0.01):
                routes = [route for route in routes if route != "stock"]
    return held


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="opencl:0", help="such as cuda:0,opencl:0")
    parser.add_argument(
        "--calibration", type=Path, help="calibrate first, and plot into this folder"
    )
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    settings = {**SETTINGS, "gpugist.allowed_devices": options.devices}
    random.seed(1)
    with throwaway_cluster(settings) as cluster:
        session = cluster.connect()
        session.rows("CREATE EXTENSION gpugist;" + BOXES.format(rows=options.rows) + SPOTS)
        session.rows("VACUUM ANALYZE")
        if options.calibration:
            began = time.perf_counter()
            calibrate(session.connection, options.calibration)
            print(f"calibrated in {time.perf_counter() - began:.1f} s\n", flush=True)
        return 0 if sweep(session, options.devices.split(","), options) else 1


if __name__ == "__main__":
    sys.exit(main())
