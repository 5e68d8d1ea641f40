"""Runs a few joins with gpugist off and on, in a throwaway cluster with default settings."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import psycopg2

from cluster import Session, throwaway_cluster
from harness import table_load, timed

BOXES = """
CREATE TABLE boxes AS
SELECT id, box(point(x, y), point(x + random() * 2000, y + random() * 2000)) AS b
FROM (SELECT id, random() * 1e6 AS x, random() * 1e6 AS y FROM generate_series(1, {rows}) id) s;
CREATE INDEX ON boxes USING gist (b);
CREATE TABLE windows AS
SELECT id, box(point(x, y), point(x + 10, y + 10)) AS b
FROM (SELECT id, random() * 1e6 AS x, random() * 1e6 AS y
      FROM generate_series(1, {rows} / 2) id) s;
"""

FILES = ("countries", "cities", "rivers")
PLACES = """
CREATE INDEX ON countries USING gist (geom);
CREATE TABLE places AS
SELECT row_number() OVER ()::int AS id, geom
FROM (SELECT ST_Point(lon, lat) AS geom FROM cities ORDER BY random()) s;
CREATE INDEX ON places USING gist (geom);
CREATE TABLE visits AS SELECT * FROM places WHERE id % 20 = 0;
CREATE TABLE reaches AS
SELECT row_number() OVER ()::int AS id, part AS geom FROM rivers, ST_Subdivide(geom, 8) part;
CREATE INDEX ON reaches USING gist (geom);
"""

JOINS = {
    "boxes that overlap windows": "windows a JOIN boxes b ON b.b && a.b",
    "cities in a river's box": "places a JOIN reaches b ON b.geom && a.geom",
    "cities near each other": "places a JOIN places b ON ST_DWithin(a.geom, b.geom, 0.01)",
    "cities by country": "visits a JOIN countries b ON ST_Intersects(b.geom, a.geom)",
}


def say(text: str) -> None:
    print(text, flush=True)


def load(session: Session, data: Path | None, rows: int) -> None:
    session.rows("CREATE EXTENSION postgis; CREATE EXTENSION gpugist; SELECT setseed(0.5)")
    say(f"Generating and indexing {rows:,} boxes")
    session.rows(BOXES.format(rows=rows))
    say(f"{'Loading' if data else 'Generating'} and indexing countries, cities and rivers")
    for name in FILES:
        table_load(session, name, data, rows // 5)
    session.rows(PLACES)
    session.rows("VACUUM ANALYZE")


def answer(session: Session, mode: str, query: str) -> tuple[tuple[int, int], float]:
    session.set({"gpugist.mode": mode})
    seconds, ((count, digest),) = timed(session, query)
    return (count, digest), seconds


def routes(session: Session, query: str) -> str:
    vector_unit = session.value("SELECT model FROM gpugist.devices WHERE name = 'cpu'")
    names = {r["Device"] for node in session.plan_nodes(query) for r in node.get("Devices", [])}
    return ", ".join(f"cpu ({vector_unit})" if n == "cpu" else n for n in sorted(names)) or "stock"


def compare(session: Session) -> bool:
    say(f"\n{'join':<28}{'rows':>9}{'off':>10}{'on, cold':>10}{'on, warm':>10}{'ratio':>8}  device")
    agreed = True
    for name, join in JOINS.items():
        query = f"SELECT count(*), sum(hashint8(a.id::bigint << 32 | b.id)) FROM {join}"
        print(f"{name:<28}", end="", flush=True)
        expected, off = answer(session, "off", query)
        print(f"{expected[0]:>9,}{off:>8.2f} s", end="", flush=True)
        (first, cold), (second, warm) = (answer(session, "auto", query) for _ in range(2))
        same = first == second == expected
        agreed &= same
        verdict = routes(session, query) if same else "THE ROWS DIFFER"
        say(f"{cold:>8.2f} s{warm:>8.2f} s{off / warm:>7.1f}x  {verdict}")
    if agreed:
        say("\nEvery join returned the same rows with gpugist off and on.")
    return agreed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of " + ".csv.gz, ".join([*FILES, ""]))
    parser.add_argument("--device", default="auto", help="gpugist.device, such as cuda:0")
    parser.add_argument("--rows", type=int, default=1_000_000, help="how many boxes to generate")
    options = parser.parse_args()
    for name in FILES if options.data else ():
        if not (options.data / f"{name}.csv.gz").is_file():
            parser.error(f"{options.data} has no {name}.csv.gz")

    settings = {"shared_preload_libraries": "gpugist"}
    if ":" in options.device:
        settings["gpugist.allowed_devices"] = options.device
    say("Starting a throwaway cluster")
    try:
        with throwaway_cluster(settings) as cluster:
            session = cluster.connect()
            session.set({"gpugist.device": options.device})
            load(session, options.data, options.rows)
            return 0 if compare(session) else 1
    except (psycopg2.Error, RuntimeError) as error:
        print(f"\nThe demo stopped: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
