"""Times counts of points by country, and of neighbours, on one core, on several and on devices.

All routes must give the same counts, and for a sample of the probes those of the stock scan.
"""

from __future__ import annotations

import argparse
import os
import statistics
from pathlib import Path

from cluster import Session, throwaway_cluster
from harness import SETTINGS, table_load, timed

NEIGHBOURS = 1000
POINT = "ST_Point({}, {}, 4326)::geometry(Point, 4326) AS geom"
ANYWHERE = POINT.format("random() * 360 - 180", "random() * 180 - 90")
NEAR_A_CITY = POINT.format("lon + random() * 0.2 - 0.1", "lat + random() * 0.2 - 0.1")
TABLES = f"""
    ALTER TABLE countries ALTER geom TYPE geometry(Geometry, 4326) USING ST_SetSRID(geom, 4326);
    CREATE TABLE visits AS SELECT {NEAR_A_CITY}
    FROM (SELECT lon, lat
          FROM cities, generate_series(0, {{points}} / (SELECT count(*) FROM cities))
          ORDER BY random() LIMIT {{points}}) s;
    CREATE TABLE sites AS SELECT {ANYWHERE} FROM generate_series(1, {{points}});
    CREATE TABLE probes AS SELECT id, {ANYWHERE} FROM generate_series(1, {{points}} / 10) id;
    CREATE INDEX ON visits USING gist (geom);
    CREATE INDEX ON sites USING gist (geom);
    ALTER TABLE countries SET (parallel_workers = {{processes}});
    ALTER TABLE probes SET (parallel_workers = {{processes}})"""

BY_COUNTRY = """SELECT a.id, count(*) FROM countries a JOIN {table} b
                ON ST_Intersects(a.geom, b.geom) WHERE {{sample}} GROUP BY 1 ORDER BY 1"""
QUERIES = {
    "by country, near cities": (BY_COUNTRY.format(table="visits"), "a.id % 32 = 5"),
    "by country, anywhere": (BY_COUNTRY.format(table="sites"), "a.id % 32 = 5"),
    "neighbours": (
        """SELECT count(*) FROM probes a JOIN sites b
           ON ST_DWithin(b.geom, a.geom, sqrt({area} / pi())) WHERE {sample}""",
        "a.id <= 500",
    ),
}


def race(session: Session, name: str, options: argparse.Namespace) -> None:
    query, sample = QUERIES[name]
    area = 360 * 180 * NEIGHBOURS / options.points
    whole, part = (query.format(sample=each, area=area) for each in ("true", sample))
    session.set({"gpugist.mode": "off", "max_parallel_workers_per_gather": 0})
    expected, answers = session.rows(part), []
    routes = [("cpu", 1), ("cpu", options.processes)]
    for device, processes in routes + [(each, 1) for each in (*options.devices, "auto")]:
        session.set({"gpugist.mode": "auto", "gpugist.device": device})
        session.set({"max_parallel_workers_per_gather": processes - 1})
        answers.append(session.rows(whole))
        if session.rows(part) != expected or answers[-1] != answers[0]:
            raise SystemExit(f"{name}: {device} counts otherwise")
        median = statistics.median(timed(session, whole)[0] for _ in range(options.rounds))
        total = sum(row[-1] for row in answers[0])
        print(f"{name:<26}{device:<10}{processes:>9}{median:>10.3f}{total:>16,}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="*", default=[], help="such as cuda:0")
    parser.add_argument("--data", type=Path, help="a folder of countries.csv.gz and cities.csv.gz")
    parser.add_argument("--points", type=int, default=10_000_000, help="ten times the probes")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    settings = {
        **SETTINGS,
        "gpugist.allowed_devices": ",".join(options.devices) or "none",
        "parallel_setup_cost": 0,
    }
    with throwaway_cluster(settings) as cluster:
        session = cluster.connect()
        session.rows("CREATE EXTENSION postgis; CREATE EXTENSION gpugist; SELECT setseed(0.5)")
        for name in ("countries", "cities"):
            table_load(session, name, options.data)
        session.rows(TABLES.format(points=options.points, processes=options.processes))
        session.rows("VACUUM ANALYZE")
        print(f"{'count':<26}{'device':<10}{'processes':>9}{'seconds':>10}{'matches':>16}")
        for name in QUERIES:
            race(session, name, options)
        if session.value("SELECT fallbacks FROM gpugist.stats"):
            raise SystemExit("a device left some of its work to the CPU")


if __name__ == "__main__":
    main()
