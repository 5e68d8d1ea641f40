"""Compares batched queries and whole joins with PostgreSQL's own scans, snapshot by snapshot, on a
primary and its standby, beside writers, VACUUM, DDL, cancels and killed services.  Fails on a wrong
row, a crash or growing memory."""

from __future__ import annotations

import argparse
import os
import random
import signal
import statistics
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path

from psycopg2.errors import DeadlockDetected, QueryCanceled, SerializationFailure

from cluster import Cluster, Session, throwaway_cluster

SETTINGS = {
    "shared_preload_libraries": "gpugist",
    "gpugist.device_memory": "1MB",
    "shared_buffers": "8MB",
    "autovacuum_naptime": "10s",
    "deadlock_timeout": "200ms",
    "enable_seqscan": "off",
    "fsync": "off",
    "jit": "off",
    "max_wal_size": "128MB",
    "min_parallel_table_scan_size": 0,
    "parallel_setup_cost": 0,
}
# Replay waits for the queries that it conflicts with, and the cache keeps every image.
STANDBY_SETTINGS = {
    "gpugist.allowed_devices": "none",
    "gpugist.cache_size": "64MB",
    "max_standby_streaming_delay": -1,
}
# Each has a persistence and a fillfactor.  The last is so sparse that it has several runs of pages.
TABLES = {"lots": ("", 100), "plots": ("UNLOGGED", 100), "fields": ("", 10)}
ROWS = 10_000
SCHEMA = """
CREATE {kind} TABLE {table} (
    id int, x float8, y float8,
    p point GENERATED ALWAYS AS (point(x, y)) STORED,
    g geometry(Point, 4326) GENERATED ALWAYS AS (ST_SetSRID(ST_MakePoint(x, y), 4326)) STORED,
    r int8range GENERATED ALWAYS AS (int8range((x * 1e6)::int8, (x * 1e6 + y + 1)::int8)) STORED,
    price numeric(8, 2) DEFAULT 1) WITH (fillfactor = {fillfactor});
CREATE INDEX {table}_p ON {table} USING gist (p);
CREATE INDEX {table}_g ON {table} USING gist (g);
CREATE INDEX {table}_r ON {table} USING gist (r)"""
TILES = """
CREATE TABLE tiles AS
SELECT id, box(point(x, y), point(x + 4, y + 4)) AS b, ST_Buffer(ST_Point(x, y, 4326), 2.5) AS g,
       int8range((x * 1e6)::int8, (x * 1e6 + 2e5)::int8) AS r
FROM (SELECT id, random() * 80 AS x, random() * 80 AS y FROM generate_series(1, 200) id) s;
ANALYZE tiles"""

QUERIES = [
    "SELECT t.id, l.id FROM tiles t JOIN {table} l ON l.p <@ t.b",
    "SELECT t.id, l.p FROM tiles t JOIN {table} l ON l.p <@ t.b",
    "SELECT count(*) FROM tiles t JOIN {table} l ON l.p <@ t.b",
    "SELECT t.id, count(*) FROM tiles t JOIN {table} l ON l.p <@ t.b GROUP BY t.id",
    "SELECT count(*) FROM tiles t JOIN {table} l ON ST_Intersects(t.g, l.g)",
    "SELECT t.id, count(*) FROM tiles t JOIN {table} l ON ST_Intersects(t.g, l.g) GROUP BY t.id",
    "SELECT t.id, l.id FROM tiles t JOIN {table} l ON ST_DWithin(l.g, ST_Centroid(t.g), 2)",
    "SELECT t.id, l.id FROM tiles t JOIN {table} l ON l.r && t.r",
    "SELECT t.id, count(*) FROM tiles t JOIN {table} l ON l.r && t.r GROUP BY t.id",
    "SELECT t.id FROM tiles t WHERE EXISTS (SELECT FROM {table} l WHERE l.p <@ t.b)",
    "SELECT t.id, l.p FROM tiles t, "
    "LATERAL (SELECT p FROM {table} ORDER BY p <-> center(t.b) LIMIT 5) l",
    "SELECT id FROM {table} WHERE p <@ ANY (ARRAY(SELECT b FROM tiles))",
]
WHOLE_JOINS = [
    "SELECT count(*), sum(l.id), sum(l.price) FROM tiles t JOIN {table} l ON l.p <@ t.b",
    "SELECT t.id, sum(l.id), min(l.y), max(l.x) FROM tiles t "
    "JOIN {table} l ON ST_Intersects(t.g, l.g) GROUP BY t.id",
    "SELECT l.price, count(*), sum(t.id) FROM tiles t "
    "JOIN {table} l ON ST_Intersects(t.g, l.g) WHERE l.id > 0 GROUP BY l.price",
    "SELECT t.id, count(l.id), avg(l.id) FROM tiles t "
    "LEFT JOIN {table} l ON l.r && t.r GROUP BY t.id",
    "SELECT count(*), sum(l.id) FROM {table} l "
    "WHERE NOT EXISTS (SELECT FROM tiles t WHERE l.p <@ t.b)",
]

# In the order of x, so that a write to a strip leaves most pages all-visible.
FILL = f"""INSERT INTO {{table}} SELECT id, (id - random()) * 80 / {ROWS}, random() * 80
           FROM generate_series(1, {ROWS}) id"""
STRIP = "x >= {x} AND x < {x} + 4"
CLEAR_STRIP = f"DELETE FROM {{table}} WHERE {STRIP}"
FILL_STRIP = f"""INSERT INTO {{table}} SELECT id, {{x}} + random() * 4, random() * 80
                 FROM generate_series(1, {ROWS // 20}) id"""
WRITES = [
    CLEAR_STRIP,
    f"{CLEAR_STRIP}; {FILL_STRIP}",
    f"{CLEAR_STRIP}; {FILL_STRIP}",
    f"BEGIN; {FILL_STRIP}; ROLLBACK",
    f"UPDATE {{table}} SET id = -id WHERE {STRIP} AND id % 5 = 0",
    f"UPDATE {{table}} SET price = floor(random() * 9) WHERE {STRIP} AND id % 7 = 0",
    f"SELECT FROM {{table}} WHERE {STRIP} AND id % 9 = 0 FOR KEY SHARE",
    f"UPDATE {{table}} SET y = random() * 80 WHERE {STRIP} AND id % 3 = 0",
]
VACUUM = "VACUUM (INDEX_CLEANUP on, TRUNCATE off) {table}"
DDL = [
    "REINDEX INDEX CONCURRENTLY {table}_{column}",
    "REINDEX INDEX {table}_{column}",
    "CLUSTER {table} USING {table}_p",
    "VACUUM FULL {table}",
    "VACUUM (FREEZE, TRUNCATE on) {table}",
    "ALTER TABLE {table} DROP price, ADD price numeric(8, 2) DEFAULT {x}.25",
    f"TRUNCATE {{table}}; {FILL}",
    "DROP INDEX {table}_{column}; CREATE INDEX {table}_{column} ON {table} USING gist ({column})",
]

# The median of the last quarter may exceed that of the second by this share, and so many units.
GROWTH, SLACK = 0.05, {"kB": 2048, "descriptors": 16}

Step = Callable[[Session, random.Random], None]


def answer(session: Session, query: str, settings: dict[str, object]) -> Counter[str]:
    session.set(settings)
    return Counter(map(repr, session.rows(query)))


class Soak:
    def __init__(self, cluster: Cluster, standby: Cluster, devices: list[str]) -> None:
        self.cluster = cluster
        self.standby = standby
        self.devices = devices
        self.stop = threading.Event()
        self.events: list[str] = []
        self.readers: dict[int, Session] = {}
        self.samples: dict[tuple[str, str], list[int]] = defaultdict(list)

    def repeat(self, cluster: Cluster, step: Step, rest: float, seed: int) -> None:
        dice = random.Random(seed)
        with closing(cluster.connect()) as session:
            while not self.stop.wait(2 * rest * dice.random()):
                try:
                    step(session, dice)
                except QueryCanceled:
                    self.events.append("cancelled statements")
                except DeadlockDetected:
                    self.events.append("deadlocks")
                except SerializationFailure:
                    self.events.append("conflicts with recovery")
                while session.connection.info.transaction_status != 0:
                    with suppress(QueryCanceled):
                        session.rows("ROLLBACK")

    def compare(self, session: Session, dice: random.Random) -> None:
        """By the plain index scan, as PostgreSQL's index-only scan can race with VACUUM."""
        self.readers[session.pid] = session
        on_standby = session.value("SELECT pg_is_in_recovery()")
        tables = [name for name, (kind, _) in TABLES.items() if not (kind and on_standby)]
        routes = ["cpu"] if on_standby else ["cpu", "auto", *self.devices, ",".join(self.devices)]
        queries = dice.choice([QUERIES, WHOLE_JOINS])
        query = dice.choice(queries).format(table=dice.choice(tables))
        whole = queries is WHOLE_JOINS or dice.random() < 0.3
        settings = {
            "gpugist.mode": "force",
            "gpugist.device": dice.choice(routes),
            "gpugist.enable_join": whole,
            "enable_seqscan": whole,
            "gpugist.batch_size": dice.choice([20, 70, 5000]),
            "work_mem": dice.choice(["64kB", "4MB"]),
            "max_parallel_workers_per_gather": dice.choice([0] * 9 + [2]),
            "enable_indexonlyscan": "on",
            "enable_bitmapscan": "ANY" in query or dice.random() < 0.2,
        }
        level = "REPEATABLE READ" if on_standby or dice.random() < 0.9 else "SERIALIZABLE"
        session.rows(f"BEGIN ISOLATION LEVEL {level}")
        ours = answer(session, query, settings)
        plan = str(session.plan_nodes(query, "COSTS OFF"))
        stock = answer(
            session,
            query,
            {
                "gpugist.mode": "off",
                "enable_seqscan": "off",
                "max_parallel_workers_per_gather": 0,
                "enable_indexonlyscan": "off",
                "enable_bitmapscan": "ANY" in query,
            },
        )
        if ours != stock:
            sys.exit(f"{query}\n{settings}\nMissing: {stock - ours}\nExtra: {ours - stock}")
        what = "whole joins" if "GpuGistJoin" in plan else "snapshots"
        event = f"{what} compared" if "GpuGist" in plan else "snapshots that were not batched"
        self.events.append(f"{event} on the standby" if on_standby else event)

    def one_of(self, statements: list[str], event: str) -> Step:
        def step(session: Session, dice: random.Random) -> None:
            table, column = dice.choice(list(TABLES)), dice.choice("pgr")
            session.rows(
                dice.choice(statements).format(table=table, column=column, x=4 * dice.randrange(20))
            )
            self.events.append(event)

        return step

    def cancel(self, session: Session, dice: random.Random) -> None:
        session.rows(
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity "
            "WHERE pid = ANY (%s) AND state = 'active' AND query ~ '^SELECT.*tiles'",
            list(self.readers),
        )

    def kill(self, session: Session, dice: random.Random) -> None:
        """Only the first device's, so that the memory of the others can be watched."""
        session.rows("SELECT gpugist.enable_device(%s)", self.devices[0])
        for (pid,) in session.rows(
            "SELECT pid FROM gpugist.devices WHERE name = %s AND state = 'ready'", self.devices[0]
        ):
            os.kill(pid, signal.SIGKILL)
            self.events.append("killed services")

    def sample(self, session: Session, dice: random.Random) -> None:
        watched = {f"reader {place}": pid for place, pid in enumerate(list(self.readers))}
        for name, pid in session.rows(
            "SELECT name, pid FROM gpugist.devices WHERE name = ANY (%s) AND state = 'ready'",
            self.devices[1:],
        ):
            watched[f"service of {name}"] = pid
            watched["device worker"] = status_number(pid, "PPid")
        for name, pid in watched.items():
            self.samples[name, "kB"].append(status_number(pid, "RssAnon"))
            self.samples[name, "descriptors"].append(len(os.listdir(f"/proc/{pid}/fd")))

    def run(self, seconds: float, pace: float, seed: int) -> None:
        rests = [
            (self.compare, 0.1 / pace),
            (self.compare, 0.1 / pace),
            (self.one_of(WRITES, "writes"), 0.3 / pace),
            (self.one_of(WRITES, "writes"), 0.3 / pace),
            (self.one_of([VACUUM], "vacuums"), 0.4 / pace),
            (self.one_of(DDL, "DDL commands"), 8 / pace),
            (self.cancel, 0.5 / pace),
            (self.kill, 15 / pace),
            (self.sample, seconds / 400),
        ]
        loops = [(self.cluster, *each) for each in rests]
        loops.append((self.standby, self.compare, 0.1 / pace))
        with ThreadPoolExecutor(len(loops)) as pool:
            try:
                tasks = [
                    pool.submit(self.repeat, cluster, step, rest, 100 * seed + place)
                    for place, (cluster, step, rest) in enumerate(loops)
                ]
                wait(tasks, seconds, FIRST_EXCEPTION)
            finally:
                self.stop.set()
        for task in tasks:
            task.result()


def status_number(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"\n{field}:")[1].split()[0])


def stays_flat(name: str, unit: str, samples: list[int]) -> bool:
    quarter = len(samples) // 4
    medians = [statistics.median_low(samples[i * quarter : (i + 1) * quarter]) for i in range(4)]
    print(f"{name}, {unit} by quarter:", *medians)
    return medians[3] <= medians[1] * (1 + GROWTH) + SLACK[unit]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--pace", type=float, default=1, help="2 halves every rest")
    parser.add_argument("--devices", default="opencl:0,opencl:1", help="by default, PoCL's")
    parser.add_argument("--cache-size", default="1MB", help="of the primary")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not (options.minutes > 0 and options.pace > 0):
        parser.error("--minutes and --pace must be above 0")

    settings = {
        **SETTINGS,
        "gpugist.allowed_devices": options.devices,
        "gpugist.cache_size": options.cache_size,
        "wal_keep_size": "1GB",
    }
    with throwaway_cluster(settings, {"POCL_DEVICES": "pthread pthread"}) as cluster:
        session = cluster.connect()
        session.rows(f"CREATE EXTENSION gpugist; CREATE EXTENSION postgis; {TILES}")
        for table, (kind, fillfactor) in TABLES.items():
            setup = f"{SCHEMA}; {FILL}; ANALYZE {table}"
            session.rows(setup.format(table=table, kind=kind, fillfactor=fillfactor))
        with throwaway_cluster(STANDBY_SETTINGS, primary=cluster) as standby:
            soak = Soak(cluster, standby, options.devices.split(","))
            try:
                soak.run(60 * options.minutes, options.pace, options.seed)
            except Exception:
                for server in (cluster, standby):
                    print(*server.log.read_text().splitlines()[-50:], sep="\n", file=sys.stderr)
                raise
            finally:
                for event, count in sorted(Counter(soak.events).items()):
                    print(f"{event}: {count}")
            for server in (cluster, standby):
                print(server.connect().value("SELECT row_to_json(s)::text FROM gpugist.stats s"))

    if not all([stays_flat(*what, samples) for what, samples in sorted(soak.samples.items())]):
        sys.exit("Something grew.")
    print("No snapshot was wrong, and nothing grew.")


if __name__ == "__main__":
    main()
