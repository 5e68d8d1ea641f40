"""What the SQL benchmarks share: their server's settings, a stopwatch, and the real data."""

from __future__ import annotations

import csv
import gzip
import os
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cluster import Cluster, Session

SETTINGS = {
    "shared_preload_libraries": "gpugist",
    "shared_buffers": "2GB",
    "work_mem": "64MB",
    "maintenance_work_mem": "1GB",
    "max_parallel_workers_per_gather": 0,
    "max_parallel_workers": 64,
    "max_worker_processes": 72,
    "jit": "off",
    "autovacuum": "off",
    "fsync": "off",
    "wal_level": "minimal",
    "max_wal_senders": 0,
    "max_wal_size": "8GB",
}

# Each is NAME.csv.gz, with a header that names these columns in any order.  geom may be called wkt.
FILES = {
    "countries": "id int, iso_a3 text, name text, geom geometry",
    "cities": "name text, country text, lon float8, lat float8",
    "rivers": "id int, name text, geom geometry",
    "ipv4_ranges": "lo bigint, hi bigint, country text",
    "mesh_koala": ", ".join(f"{axis}{corner} float8" for corner in "123" for axis in "xyz"),
}

# Round countries with many vertices, wavy rivers, and the rest at random.
STAND_INS = {
    "countries": """(id, geom)
        SELECT id, ST_Buffer(ST_Point(id % 20 * 6, id / 20 * 6), 2 + random() * 2, 500)
        FROM generate_series(0, 199) id""",
    "cities": """(name, lon, lat)
        SELECT translate((random() * 1e10)::int8::text, '0123456789', 'aeiolnrstk'),
               random() * 120, random() * 60 FROM generate_series(1, {rows})""",
    "ipv4_ranges": """(lo, hi)
        SELECT lo, lo + (random() * 0.99 * 4e9 / {rows})::int8
        FROM generate_series(0, 4e9::int8, 4e9::int8 / {rows}) lo""",
    "mesh_koala": """
        SELECT x, y, z, x + 0.05, y, z + random() / 20, x, y + 0.05, z + random() / 20
        FROM (SELECT random() * 4 - 2 AS x, random() * 5 - 1 AS y, random() * 8 - 4 AS z
              FROM generate_series(1, {rows})) s""",
    "rivers": """(id, geom)
        SELECT id, ST_MakeLine(ST_Point(x + i * 0.03, y + sin(i / 5.0 + id) / 3) ORDER BY i)
        FROM (SELECT id, random() * 114 AS x, random() * 60 AS y FROM generate_series(1, 1500) id
             ) s, generate_series(1, 170) i
        GROUP BY id""",
}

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


def table_load(session: Session, name: str, data: Path | None, rows: int = 171_000) -> None:
    """From its file in that folder, or else generated."""
    session.rows(f"CREATE TABLE {name} ({FILES[name]})")
    if data is None:
        session.rows(f"INSERT INTO {name} {STAND_INS[name].format(rows=rows)}")
        return
    path = data / f"{name}.csv.gz"
    columns = [column.split()[0] for column in FILES[name].split(", ")]
    with gzip.open(path, "rt", encoding="utf-8-sig") as file, session.connection.cursor() as cursor:
        header = [
            word.strip().lower().replace("wkt", "geom") for word in next(csv.reader(file), [])
        ]
        if sorted(header) != sorted(columns):
            raise RuntimeError(f"{path} must start with a header of {', '.join(columns)}")
        cursor.copy_expert(f"COPY {name} ({', '.join(header)}) FROM STDIN CSV", file)


def all_run(cluster: Cluster, statements: Iterable[str]) -> None:
    """Side by side, each in a session of its own."""

    def run(statement: str) -> None:
        session = cluster.connect()
        session.rows(statement)
        session.close()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run, statements))


def timed(session: Session, query: str) -> tuple[float, list[tuple[Any, ...]]]:
    began = time.perf_counter()
    rows = session.rows(query)
    return time.perf_counter() - began, rows


def seconds(session: Session, mode: str, query: str) -> float:
    session.set({"gpugist.mode": mode})
    return timed(session, query)[0]
