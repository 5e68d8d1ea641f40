"""Times overlays, adjacency and distances on one core, on devices, and in other engines.

Every contestant must give the stock scan's answer.  The last column is its time over gpugist's on
one core.
"""

from __future__ import annotations

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from cluster import Session, throwaway_cluster
from harness import SETTINGS, table_load
from suite.measure import Answer, Figures, measure
from suite.peer import peer_run

PEER_SECONDS = 60

# They tile Europe, with 12 edges to a wavy side.
DISTRICTS = """
    CREATE TABLE districts AS SELECT row_number() OVER ()::int AS id, (
        SELECT ST_MakePolygon(ST_MakeLine(
          ST_Point((x + 0.3 * sin(1.7 * x + 2.3 * y)) / 40 - 10,
                   (y + 0.3 * cos(2.9 * x + 1.3 * y)) / 40 + 36, 4326) ORDER BY path))
        FROM ST_DumpPoints(ST_Segmentize(ST_MakeEnvelope(i, j, i + 12, j + 12), 1)) corner,
          round(ST_X(corner.geom)) x, round(ST_Y(corner.geom)) y) AS geom
      FROM generate_series(0, 1488, 12) i, generate_series(0, {north}, 12) j"""

# Each city has one small building near it.
TABLES = f"""
    UPDATE countries SET geom = ST_Multi(ST_CollectionExtract(ST_MakeValid(geom), 3));
    CREATE TABLE towns AS SELECT row_number() OVER ()::int AS id, geom::geometry(Point, 4326)
      FROM (SELECT ST_Point(lon, lat, 4326) AS geom FROM cities ORDER BY random()) s;
    CREATE TABLE buildings AS SELECT row_number() OVER ()::int AS id,
        ST_Buffer(ST_Translate(geom, random() / 5 - 0.1, random() / 5 - 0.1),
                  0.004 + random() / 80, 2) AS geom
      FROM (SELECT geom FROM towns ORDER BY random()) s;
    {DISTRICTS};
    CREATE TABLE places AS SELECT id, geom::geography FROM towns;
    CREATE TABLE areas AS SELECT id, geom::geography FROM districts;
    ALTER TABLE countries ALTER geom TYPE geometry USING ST_SetSRID(geom, 4326);
    ALTER TABLE rivers ALTER geom TYPE geometry USING ST_SetSRID(geom, 4326)"""
INDEXED = ("countries", "rivers", "towns", "buildings", "districts", "places", "areas")

ANSWERS = {
    "counts": "SELECT a.id, count(*) FROM {a} JOIN {b} ON {test} GROUP BY a.id",
    "sums": "SELECT a.id, sum(b.id) FROM {a} JOIN {b} ON {test} GROUP BY a.id",
    "ordered": """SELECT count(*), sum(a.id::bigint + b.id) FROM {a} JOIN {b}
                  ON {test} AND a.id < b.id""",
    # With that condition in its join, DuckDB would not use its spatial join.
    "filtered": """SELECT count(*) FILTER (WHERE a.id < b.id),
                          sum(a.id::bigint + b.id) FILTER (WHERE a.id < b.id)
                   FROM {a} JOIN {b} ON {test}""",
    "nearest": """SELECT sum((d * 1e6)::bigint) FROM {a},
                  LATERAL (SELECT {test} AS d FROM {b} ORDER BY 1 LIMIT 1) b""",
}
INTERSECTS = "ST_Intersects(a.geom, b.geom)"


@dataclass(frozen=True)
class Race:
    a: str
    b: str
    test: str
    answer: str
    shapely: str = ""  # its predicate; if there is none, no peer is raced

    def query(self, a: str, b: str) -> str:
        return ANSWERS[self.answer].format(a=a, b=b, test=self.test)


RACES = {
    "buildings by country": Race("countries", "buildings", INTERSECTS, "counts", "intersects"),
    "overlapping buildings": Race("buildings", "buildings", INTERSECTS, "ordered", "intersects"),
    "neighbouring districts": Race(
        "districts", "districts", "ST_Touches(a.geom, b.geom)", "ordered", "touches"
    ),
    "cities near rivers": Race(
        "rivers", "towns", "ST_DWithin(a.geom, b.geom, 0.05)", "sums", "dwithin 0.05"
    ),
    "nearest river": Race("towns", "rivers", "b.geom <-> a.geom", "nearest"),
    "cities within 10 km": Race("places", "places", "ST_DWithin(a.geom, b.geom, 1e4)", "sums"),
    "cities by spherical district": Race("areas", "places", INTERSECTS, "counts"),
}


def peers_race(
    session: Session, race: Race, expected: Answer, options: argparse.Namespace
) -> dict[str, Figures]:
    """Shapely is timed with either side prepared, and the better time counts."""
    with tempfile.TemporaryDirectory() as folder:
        for name, table in (("a", race.a), ("b", race.b)):
            rows = f"SELECT id, ST_AsText(geom, 20) AS wkt FROM {table} ORDER BY id"
            with Path(folder, f"{name}.csv").open("w") as file:
                session.connection.cursor().copy_expert(f"COPY ({rows}) TO STDOUT CSV HEADER", file)
        geometry = "ST_GeomFromText(wkt) AS geom"
        job = {"folder": folder, "expected": expected, "cores": 1, "rounds": options.rounds}
        job |= {"a": geometry, "b": geometry, "query": race.query("a", "b"), "answer": race.answer}
        found = {"SedonaDB": peer_run(options.peers, {**job, "peer": "SedonaDB"}, PEER_SECONDS)}
        if race.answer == "ordered":
            job["query"] = replace(race, answer="filtered").query("a", "b")
        found["DuckDB"] = peer_run(options.peers, {**job, "peer": "DuckDB"}, PEER_SECONDS)
        job |= {"peer": "Shapely pairs", "query": race.shapely}
        sides = [
            peer_run(options.peers, {**job, "probes": side}, PEER_SECONDS)
            for side in ("a" if race.a == race.b else "ab")
        ]
    return {**found, "Shapely": min(sides, key=lambda side: side.get("seconds", PEER_SECONDS))}


def race_run(session: Session, name: str, options: argparse.Namespace) -> None:
    race = RACES[name]
    query = race.query(f"{race.a} a", f"{race.b} b")
    session.set({"gpugist.mode": "off"})
    stock, expected = measure(lambda: session.rows(query), None, options.rounds)
    found = {"stock": stock}
    for route in ("cpu", *options.devices, *(["auto"] if options.devices else [])):
        session.set({"gpugist.mode": "auto", "gpugist.device": route})
        found[route], _ = measure(lambda: session.rows(query), expected, options.rounds)
        if found[route]["status"] != "ok":
            raise SystemExit(f"{name}: {route} gives a {found[route]['status']}")
    if options.peers and race.shapely:
        found |= peers_race(session, race, expected, options)
    for contestant, figures in found.items():
        seconds = figures.get("seconds")
        result = f"{seconds:9.3f}{seconds / found['cpu']['seconds']:9.2f}" if seconds else None
        print(f"{name:<30}{contestant:<10}{result or figures['status']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="*", default=[], help="such as cuda:0")
    parser.add_argument("--data", type=Path, help="a folder of real countries, cities and rivers")
    parser.add_argument("--peers", help="the Python that has the peers; see tools/peers")
    parser.add_argument("--scale", type=float, default=1, help="of the generated tables")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    allowed = ",".join(options.devices) or "none"
    with throwaway_cluster({**SETTINGS, "gpugist.allowed_devices": allowed}) as cluster:
        session = cluster.connect()
        session.rows("CREATE EXTENSION postgis; CREATE EXTENSION gpugist; SELECT setseed(0.5)")
        for name in ("countries", "cities", "rivers"):
            table_load(session, name, options.data, int(171_000 * options.scale))
        session.rows(TABLES.format(north=int(948 * options.scale)))
        for name in INDEXED:
            session.rows(f"CREATE INDEX ON {name} USING gist (geom)")
        session.rows("VACUUM ANALYZE")
        print(f"{'join':<30}{'by':<10}{'seconds':>9}{'ratio':>9}")
        for name in RACES:
            race_run(session, name, options)
        if session.value("SELECT fallbacks FROM gpugist.stats"):
            raise SystemExit("a device left some of its work to the CPU")


if __name__ == "__main__":
    main()
