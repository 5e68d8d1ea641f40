"""Measures how long a cancel takes to stop a batched join, at seeded moments."""

from __future__ import annotations

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor

from cluster import throwaway_cluster
from harness import BOXES

ENDLESS = """
SELECT count(b.id) FROM (SELECT generate_series(1, 1e12::bigint) AS g) s
JOIN boxes b ON b.b && box(circle(point(g * 7919 % 1000003, g * 104729 % 999983), {}))"""

# Each has a million vertices.  It is too large for the cache, so it is prepared again and again.
HUGE = """
    CREATE EXTENSION postgis;
    CREATE TABLE huge AS SELECT ST_Buffer(ST_Point(i, 0, 4326), 10, 250000) AS geom
      FROM generate_series(0, 1) i;
    CREATE TABLE lots AS SELECT ST_Expand(ST_Point(i / 9.0, 0, 4326), i % 2 / 9.0) AS geom
      FROM generate_series(1, 60) i;
    CREATE TABLE spots AS SELECT ST_Centroid(geom) AS geom, ST_Centroid(geom)::geography AS geog
      FROM lots;
    CREATE TABLE copies AS SELECT ST_Translate(geom, i / 99.0, 0) AS geom,
      ST_Translate(geom, i / 99.0, 0)::geography AS geog FROM huge, generate_series(1, 3) i;
    CREATE INDEX ON huge USING gist (geom); CREATE INDEX ON lots USING gist (geom);
    CREATE INDEX ON spots USING gist (geom); CREATE INDEX ON spots USING gist (geog)"""
HUGE_JOIN = """SELECT count(*) FROM (SELECT generate_series(1, 1e12::bigint)) s(g),
    LATERAL (SELECT * FROM copies WHERE g > 0 OFFSET 0) a, LATERAL (SELECT FROM {} OFFSET 0) b"""
QUERIES = {
    **{f"windows of radius {radius}": ENDLESS.format(radius) for radius in (10, 10_000, 2_000_000)},
    "points in huge polygons": HUGE_JOIN.format("spots WHERE ST_Intersects(a.geom, geom)"),
    "the same on the sphere": HUGE_JOIN.format("spots WHERE ST_Intersects(a.geog, geog)"),
    "small and huge polygons": HUGE_JOIN.format("lots WHERE ST_DWithin(a.geom, geom, 0.01)"),
    "two huge polygons": HUGE_JOIN.format("huge WHERE ST_Overlaps(a.geom, geom)"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    settings = {
        "shared_preload_libraries": "gpugist",
        "work_mem": "64MB",
        "gpugist.cache_size": "128MB",
    }
    if ":" in options.device:
        settings["gpugist.allowed_devices"] = options.device

    dice = random.Random(1)
    with throwaway_cluster(settings) as cluster, ThreadPoolExecutor() as pool:
        session = cluster.connect()
        session.rows("CREATE EXTENSION gpugist;" + BOXES.format(rows=1_000_000) + HUGE)
        session.rows("ANALYZE; SET enable_seqscan = off; SET jit = off")
        session.set({"gpugist.mode": "force", "gpugist.device": options.device})
        for name, query in QUERIES.items():
            delays = []
            for _ in range(20):
                running = pool.submit(session.rows, query)
                time.sleep(0.05 + dice.random() / 2)
                began = time.perf_counter()
                session.connection.cancel()
                running.exception()
                delays.append(time.perf_counter() - began)
            print(f"{name}: slowest of 20 cancels {max(delays) * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
