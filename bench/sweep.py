"""Times `auto` against `off` over query shapes, sizes and selectivities, warm and cold.

The library is loaded by session, so a new session has no images and has learned nothing: that is
cold. Exits with 1 if `auto` is more than 10% and 1 ms behind anywhere.
"""

from __future__ import annotations

import argparse
import random
import re
import statistics
import sys

from cluster import Cluster, Session, throwaway_cluster
from harness import SETTINGS, seconds

POINTS = """
    CREATE TABLE {name} AS SELECT id, id % 16 AS day, ST_Point(random() * 1e6, random() * 1e6) AS g
    FROM generate_series(1, {rows}) id"""
NEAR = "s.g && ST_Expand(p.g, {r})"
SHAPES = {
    "join": f"SELECT sum(s.id) FROM p JOIN sites s ON {NEAR}",
    "exists": f"SELECT count(*) FROM p WHERE EXISTS (SELECT FROM sites s WHERE {NEAR})",
    "limit": f"SELECT count(*) FROM (SELECT s.id FROM p JOIN sites s ON {NEAR} LIMIT 10) l",
    "seldom": f"""SELECT sum(CASE WHEN id % 50 = 0 THEN (SELECT sum(s.id) FROM sites s WHERE {NEAR})
                  END) FROM p""",
    "pruned": f"SELECT sum((SELECT sum(s.id) FROM split s WHERE {NEAR} AND s.day = p.day)) FROM p",
    "nearest": """SELECT sum(n.id) FROM p,
                  LATERAL (SELECT id FROM sites s ORDER BY s.g <-> p.g LIMIT {hits}) n""",
    "array": "SELECT sum(id) FROM sites WHERE g && ANY (ARRAY(SELECT ST_Expand(g, {r}) FROM p))",
    "lone": "SELECT sum(id) FROM sites WHERE g && ST_Expand(ST_Point(5e5, 5e5), {r})",
}
MOST_HITS = 100_000


def connect(cluster: Cluster) -> Session:
    session = cluster.connect()
    session.rows("SELECT ST_Point(0, 0)")
    return session


def race(cluster: Cluster, query: str, cold: bool, rounds: int) -> tuple[float, float]:
    """The median time with `off`, and the median ratio of interleaved pairs."""
    session = connect(cluster)
    pairs = []
    for _ in range(rounds + 1):
        pair = {}
        for mode in random.sample(["off", "auto"], 2):
            if cold:
                session.close()
                session = connect(cluster)
            pair[mode] = seconds(session, mode, query)
        pairs.append((pair["off"], pair["auto"] / pair["off"]))
        if len(pairs) > 3 and max(ratio for _, ratio in pairs[-3:]) < 0.7:
            break
    session.close()
    return statistics.median(p[0] for p in pairs[1:]), statistics.median(p[1] for p in pairs[1:])


def sweep(cluster: Cluster, session: Session, rows: int, options: argparse.Namespace) -> bool:
    held = True
    for probes in (1, 10, 100, 1000, 10000):
        session.rows("DROP TABLE IF EXISTS p;" + POINTS.format(name="p", rows=probes))
        session.rows("VACUUM ANALYZE p")
        for shape, text in SHAPES.items():
            if (shape == "lone") != (probes == 1) or not re.search(options.only, shape):
                continue
            for hits in (100, 3000, 30000, 300000) if shape == "lone" else (1, 30, 1000):
                if hits > rows or (shape != "lone" and probes * hits > MOST_HITS):
                    continue
                query = text.format(r=5e5 * (hits / rows) ** 0.5, hits=hits)
                line = f"{shape:<8}{rows:>9}{probes:>8}{hits:>8}"
                for cold in (False, True):
                    off, ratio = race(cluster, query, cold, options.rounds)
                    behind = ratio > 1.1 and off * (ratio - 1) > 0.001
                    held &= not behind
                    line += f"{off * 1e3:>12.2f}{ratio:>8.2f}{' BEHIND' if behind else '':<7}"
                print(line, flush=True)
    return held


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--only", default="", help="a pattern for the shapes")
    options = parser.parse_args()
    settings = {**SETTINGS, "shared_preload_libraries": "", "session_preload_libraries": "gpugist"}
    held = True
    random.seed(1)
    print("shape        rows  probes    hits  warm off ms    auto         cold off ms    auto")
    with throwaway_cluster(settings) as cluster:
        session = cluster.connect()
        session.rows("CREATE EXTENSION postgis; CREATE EXTENSION gpugist")
        for rows in options.rows:
            session.rows(
                "DROP TABLE IF EXISTS sites, split;" + POINTS.format(name="sites", rows=rows)
            )
            session.rows("CREATE TABLE split (LIKE sites) PARTITION BY LIST (day)")
            for day in range(16):
                session.rows(f"CREATE TABLE split_{day} PARTITION OF split FOR VALUES IN ({day})")
            session.rows("""INSERT INTO split SELECT * FROM sites;
                            CREATE INDEX ON sites USING gist (g); CREATE INDEX
                        ON split USING gist (g)""")
            session.rows("VACUUM ANALYZE")
            held &= sweep(cluster, session, rows, options)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
