"""Starts several throwaway servers on this machine, each with a gpugist of its own.

`standbys` is a primary and its hot standbys.  `shards` is a coordinator whose tables `boxes` and
`windows` are partitioned over shards by postgres_fdw.  Run it under tools/sandbox; the servers
last until its input ends.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

import psycopg2

from cluster import Cluster, throwaway_cluster

TABLES = """
CREATE TABLE boxes (id int, region int, b box) {0};
CREATE TABLE windows (id int, region int, b box) {0}"""
ROWS = """
INSERT INTO {table}
SELECT id, {region}, box(point(x, y), point(x + random() * {size}, y + random() * {size}))
FROM (SELECT id, random() * 1000 AS x, random() * 1000 AS y FROM generate_series(1, {rows}) id) s"""
JOIN = """SELECT w.region, count(*), sum(b.id) FROM windows w \
JOIN boxes b ON b.region = w.region AND b.b && w.b GROUP BY 1"""

# Without these, the coordinator fetches both tables and joins them itself.
PUSH_DOWN = {"enable_partitionwise_join": "on", "enable_partitionwise_aggregate": "on"}
SHARD = """
CREATE SERVER shard_{0} FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host %s, dbname 'postgres', use_remote_estimate 'on', async_capable 'on');
CREATE USER MAPPING FOR CURRENT_USER SERVER shard_{0} OPTIONS (user 'postgres');
CREATE FOREIGN TABLE boxes_{0} PARTITION OF boxes FOR VALUES IN ({0})
    SERVER shard_{0} OPTIONS (table_name 'boxes');
CREATE FOREIGN TABLE windows_{0} PARTITION OF windows FOR VALUES IN ({0})
    SERVER shard_{0} OPTIONS (table_name 'windows')"""


def settings_for(device: str) -> dict[str, object]:
    """`device` is a value of gpugist.allowed_devices.  One that is named runs every batch."""
    return {
        "shared_preload_libraries": "gpugist",
        "gpugist.allowed_devices": device,
        "gpugist.device": device if ":" in device else "auto",
    }


def fill(cluster: Cluster, region: int, rows: int) -> None:
    session = cluster.connect()
    session.rows("CREATE EXTENSION gpugist; SELECT setseed(%s)", 1 / (region + 1))
    session.rows(TABLES.format(""))
    session.rows(ROWS.format(table="boxes", region=region, size=2000 / rows**0.5, rows=rows))
    session.rows(ROWS.format(table="windows", region=region, size=1, rows=rows // 10))
    session.rows("CREATE INDEX boxes_b ON boxes USING gist (b)")
    session.rows("VACUUM ANALYZE")
    session.close()


@contextmanager
def standbys(
    devices: Sequence[str], rows: int, settings: Mapping[str, object]
) -> Iterator[list[Cluster]]:
    """The primary, which has the first device, and then a standby for each other."""
    with ExitStack() as stack:
        primary = stack.enter_context(throwaway_cluster(settings_for(devices[0]) | dict(settings)))
        fill(primary, 0, rows)
        yield [primary] + [
            stack.enter_context(
                throwaway_cluster(settings_for(device) | dict(settings), primary=primary)
            )
            for device in devices[1:]
        ]


@contextmanager
def shards(
    devices: Sequence[str], rows: int, settings: Mapping[str, object]
) -> Iterator[list[Cluster]]:
    """The coordinator, which needs no gpugist, and then a shard for each device."""
    with ExitStack() as stack:
        clusters = [stack.enter_context(throwaway_cluster(PUSH_DOWN))]
        session = clusters[0].connect()
        session.rows("CREATE EXTENSION postgres_fdw;" + TABLES.format("PARTITION BY LIST (region)"))
        for region, device in enumerate(devices):
            shard = stack.enter_context(throwaway_cluster(settings_for(device) | dict(settings)))
            fill(shard, region, rows)
            session.rows(SHARD.format(region), str(shard.home))
            clusters.append(shard)
        session.rows("ANALYZE boxes, windows")
        session.close()
        yield clusters


ARRANGEMENTS = {
    "standbys": (standbys, "primary", "standby"),
    "shards": (shards, "coordinator", "shard"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arrangement", choices=ARRANGEMENTS)
    parser.add_argument(
        "--devices",
        nargs="+",
        default=["gpu", "gpu"],
        help="gpugist.allowed_devices for each server that holds rows",
    )
    parser.add_argument("--rows", type=int, default=100_000, help="boxes on each server")
    options = parser.parse_args()
    if options.rows < 10:
        parser.error("--rows must be at least 10")
    start, first, others = ARRANGEMENTS[options.arrangement]
    try:
        with start(options.devices, options.rows, {}) as clusters, suppress(KeyboardInterrupt):
            for place, cluster in enumerate(clusters):
                print(f"{others if place else first:<12} psql -U postgres -h {cluster.home}")
            print(f"Try: EXPLAIN (ANALYZE, VERBOSE) {JOIN};\nCtrl-D stops them.", flush=True)
            sys.stdin.read()
    except (psycopg2.Error, RuntimeError) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
