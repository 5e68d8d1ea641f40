"""Times ten large joins with aggregates: on one core, in parallel, and on devices.

Every route must give the rows of one core.  Times are in milliseconds: the first run, which
makes the images that no earlier join has made, and then the median of the warm ones.
"""

from __future__ import annotations

import argparse
import os
import statistics
import time
from pathlib import Path

from cluster import Cluster, Session, throwaway_cluster
from harness import SETTINGS, all_run, table_load, timed

# They tile Europe, with 12 edges to a wavy side.
DISTRICTS = """
    CREATE TABLE districts AS SELECT row_number() OVER ()::int AS id, (
        SELECT ST_MakePolygon(ST_MakeLine(
          ST_Point((x + 0.3 * sin(1.7 * x + 2.3 * y)) / 40 - 10,
                   (y + 0.3 * cos(2.9 * x + 1.3 * y)) / 40 + 36, 4326) ORDER BY path))
        FROM ST_DumpPoints(ST_Segmentize(ST_MakeEnvelope(i, j, i + 12, j + 12), 1)) corner,
          round(ST_X(corner.geom)) x, round(ST_Y(corner.geom)) y) AS geom
      FROM generate_series(0, 1488, 12) i, generate_series(0, 948, 12) j"""

SMALL_TABLES = f"""
    UPDATE countries SET geom = ST_Multi(ST_CollectionExtract(ST_MakeValid(geom), 3));
    ALTER TABLE countries ALTER geom TYPE geometry USING ST_SetSRID(geom, 4326);
    CREATE TABLE towns AS SELECT country, (random() * 1e5)::int AS people,
      ST_Point(lon, lat, 4326)::geometry(Point, 4326) AS geom FROM cities ORDER BY random();
    CREATE TABLE blocks AS SELECT int8range(lo, hi, '[]') AS geom, country FROM ipv4_ranges;
    {DISTRICTS};
    CREATE TABLE trips (id int, minutes int, geom geometry(Point, 4326));
    CREATE TABLE houses (id int, geom geometry(Polygon, 4326));
    CREATE TABLE places (people int, geom geography(Point, 4326));
    CREATE TABLE requests (ip int8, bytes int)"""
NEAR_TOWN = "ST_Translate(geom, (random() - 0.5) / 5, (random() - 0.5) / 5)"
SHUFFLED = "FROM (SELECT * FROM towns ORDER BY random()) s"

# Each adds one row for each town, and is run so many times at scale 1.
FILLS = {
    f"INSERT INTO houses SELECT random() * 2e9, "
    f"ST_Buffer({NEAR_TOWN}, 0.002 + random() / 200, 2) {SHUFFLED}": 6,
    f"INSERT INTO trips SELECT random() * 2e9, random() * 100, {NEAR_TOWN} {SHUFFLED}": 30,
    "INSERT INTO requests SELECT random() * 3.7e9, random() * 1e4 FROM towns": 30,
    f"INSERT INTO places SELECT people, {NEAR_TOWN} {SHUFFLED}": 1,
}
INDEXED = ("houses", "places", "countries", "districts", "towns", "blocks")

IN_COUNTRY = "JOIN countries c ON ST_Intersects(c.geom, t.geom) GROUP BY 1"
JOINS = {
    "count by country": f"SELECT c.id, count(*) FROM trips t {IN_COUNTRY}",
    "sum by country": f"SELECT c.id, sum(t.minutes) FROM trips t {IN_COUNTRY}",
    "sum by district": """SELECT d.id, sum(t.minutes) FROM trips t
        JOIN districts d ON ST_Intersects(d.geom, t.geom) GROUP BY 1""",
    "sum within a distance": """SELECT count(*), sum(t.minutes) FROM towns c
        JOIN trips t ON ST_DWithin(c.geom, t.geom, 0.05)""",
    "points in houses": """SELECT count(*), sum(h.id) FROM trips t
        JOIN houses h ON ST_Within(t.geom, h.geom)""",
    "nearest town": """SELECT n.country, count(*) FROM trips t, LATERAL (
        SELECT country FROM towns c ORDER BY c.geom <-> t.geom LIMIT 1) n GROUP BY 1""",
    "houses by country": f"SELECT c.id, count(*) FROM houses t {IN_COUNTRY}",
    "overlapping houses": """SELECT count(*) FROM houses a
        JOIN houses b ON ST_Intersects(a.geom, b.geom) AND a.id < b.id""",
    "people within 10 km": """SELECT count(*), sum(b.people) FROM places a
        JOIN places b ON ST_DWithin(a.geom, b.geom, 10000)""",
    "traffic by country": """SELECT b.country, sum(r.bytes) FROM requests r
        JOIN blocks b ON b.geom @> r.ip GROUP BY 1""",
}

# For --stream.  A point's key and its minutes take 28 bytes in their images.
STREAM_PART = f"""CREATE TABLE part_{{part}} AS SELECT (random() * 100)::int AS minutes,
    {NEAR_TOWN}::geometry(Point, 4326) AS geom FROM towns, generate_series(1, {{copies}})"""
STREAM_BYTES = 28


def tables_make(cluster: Cluster, data: Path | None, scale: float) -> None:
    session = cluster.connect()
    session.rows("CREATE EXTENSION postgis; CREATE EXTENSION gpugist; SELECT setseed(0.5)")
    for name in ("countries", "cities", "ipv4_ranges"):
        table_load(session, name, data)
    session.rows(SMALL_TABLES)
    all_run(cluster, (fill for fill, times in FILLS.items() for _ in range(round(times * scale))))
    all_run(cluster, (f"CREATE INDEX ON {name} USING gist (geom)" for name in INDEXED))
    all_run(cluster, (f"VACUUM ANALYZE {name}" for name in (*INDEXED, "trips", "requests")))


def route_session(cluster: Cluster, route: str) -> Session:
    """A route is a device, or a number of processes on the CPU."""
    session = cluster.connect()
    session.rows("LOAD 'postgis-3'")
    if route.isdigit():
        session.set({"gpugist.device": "cpu", "max_parallel_workers_per_gather": int(route) - 1})
    else:
        session.set({"gpugist.device": route})
    return session


def joins_race(cluster: Cluster, routes: list[str], options: argparse.Namespace) -> None:
    """The last route comes first, so that it has the cold run."""
    print(f"{'join':<24}{'first':>9}" + "".join(f"{route:>10}" for route in routes))
    medians: dict[str, list[float]] = {route: [] for route in routes}
    for name, query in JOINS.items():
        first, expected = timed(route_session(cluster, routes[-1]), query)
        for route in routes:
            session = route_session(cluster, route)
            plan = session.plan_nodes(query, "COSTS OFF")
            if not any(node.get("Fused Aggregates") for node in plan):
                raise SystemExit(f"{name}: {route} does not fuse it")
            rounds = options.rounds if route != "1" else 1
            runs = [timed(session, query) for _ in range(rounds + (route != "1"))][-rounds:]
            if any(sorted(rows, key=repr) != sorted(expected, key=repr) for _, rows in runs):
                raise SystemExit(f"{name}: the routes give different rows")
            medians[route].append(statistics.median(seconds for seconds, _ in runs) * 1000)
            session.close()
        figures = "".join(f"{medians[route][-1]:10.1f}" for route in routes)
        print(f"{name:<24}{first * 1000:9.0f}{figures}", flush=True)
    means = "".join(f"{statistics.geometric_mean(medians[route]):10.1f}" for route in routes)
    print(f"{'geometric mean':<33}{means}")


def stream_race(cluster: Cluster, options: argparse.Namespace) -> None:
    """Points in partitions, of which a device has room for a tenth."""
    session = cluster.connect()
    parts = range(os.cpu_count() or 1)
    copies = max(
        1, round(options.stream / len(parts) / session.value("SELECT count(*) FROM towns"))
    )
    all_run(cluster, (STREAM_PART.format(part=part, copies=copies) for part in parts))
    all_run(cluster, (f"VACUUM ANALYZE part_{part}" for part in parts))
    session.rows("CREATE TABLE many (LIKE part_0)")
    for part in parts:
        session.rows(f"ALTER TABLE part_{part} INHERIT many")
    points = len(parts) * copies * session.value("SELECT count(*) FROM towns")
    kilobytes = points * STREAM_BYTES // 1024
    cluster.configure(
        {"gpugist.cache_size": 2 * kilobytes + 2**18, "gpugist.device_memory": kilobytes // 10}
    )
    cluster.stop()
    cluster.start()
    query = f"SELECT c.id, sum(t.minutes) FROM many t {IN_COUNTRY}"
    route_session(cluster, str(len(parts))).rows(query)
    for device in options.devices:
        session = route_session(cluster, device)
        session.rows(query)
        for _ in range(options.rounds):
            before = session.value("SELECT bytes_paged_in FROM gpugist.stats")
            seconds, _ = timed(session, query)
            paged = session.value("SELECT bytes_paged_in FROM gpugist.stats") - before
            status = Path(f"/proc/{session.pid}/status").read_text().splitlines()
            own = next((line.split()[1] for line in status if line.startswith("RssAnon")), "?")
            print(f"{points} points on {device}: {seconds * 1000:.0f} ms, ", end="")
            print(f"{paged / 1e6:.0f} MB paged in, {own} kB of the backend's own", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="*", default=[], help="such as cuda:0")
    parser.add_argument(
        "--data", type=Path, help="a folder of real countries, cities and IP ranges"
    )
    parser.add_argument("--scale", type=float, default=1, help="1 is 5 million trips")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--stream", type=float, help="instead, join so many points to countries")
    options = parser.parse_args()
    gigabytes = f"{max(1, round(2 * options.scale))}GB" if options.scale > 1 else "1GB"
    settings = {
        **SETTINGS,
        "shared_buffers": f"{max(256, round(2048 * options.scale))}MB",
        "work_mem": "256MB",
        "gpugist.allowed_devices": ",".join(options.devices) or "none",
        "gpugist.cache_size": gigabytes,
        "gpugist.device_memory": gigabytes,
    }
    with throwaway_cluster(settings) as cluster:
        began = time.perf_counter()
        tables_make(cluster, options.data, 0 if options.stream else options.scale)
        print(f"made the tables in {time.perf_counter() - began:.0f} s", flush=True)
        if options.stream:
            stream_race(cluster, options)
        else:
            routes = ["1", str(os.cpu_count()), *options.devices]
            joins_race(cluster, [*routes, "auto"] if options.devices else routes, options)
        if cluster.connect().value("SELECT fallbacks FROM gpugist.stats"):
            raise SystemExit("a device left some of its work to the CPU")


if __name__ == "__main__":
    main()
