"""Joins N probes with N indexed boxes, for N and ten times N, at about one hit a probe.

Reports the backend's CPU time and private memory, which a busy machine disturbs little. Exits with
1 if the time of a probe more than doubles, or memory grows by more than a tenth.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from cluster import Cluster, Session, throwaway_cluster
from harness import SETTINGS

# Boxes come square by square, which keeps the build in cache.  Probes come in no order.
TABLES = """
DROP TABLE IF EXISTS boxes, probes;
CREATE TABLE boxes AS
SELECT id, box(point(x, y), point(x + random() * 2, y + random() * 2)) AS b
FROM (SELECT id, random() * {side} AS x, random() * {side} AS y FROM generate_series(1, {rows}) id
     ) s ORDER BY floor(x / 100), floor(y / 100), id;
CREATE INDEX ON boxes USING gist (b);
CREATE TABLE probes AS
SELECT id, box(point(x, y), point(x + 0.01, y + 0.01)) AS b
FROM (SELECT id, random() * {side} AS x, random() * {side} AS y FROM generate_series(1, {rows}) id
     ) s"""
JOIN = "SELECT count(*), sum(b.id) FROM probes p JOIN boxes b ON b.b && p.b"


def cpu_seconds(session: Session) -> float:
    fields = Path(f"/proc/{session.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def private_megabytes(session: Session) -> float:
    status = Path(f"/proc/{session.pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) / 1024


def join_once(session: Session) -> tuple[float, float]:
    """The backend's CPU time, and the peak of its private memory."""
    began, peak = cpu_seconds(session), private_megabytes(session)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(session.rows, JOIN)
        while not wait([running], 0.01).done:
            peak = max(peak, private_megabytes(session))
        running.result()
    return cpu_seconds(session) - began, peak


def measure(cluster: Cluster, rows: int, rounds: int) -> tuple[float, float]:
    builder = cluster.connect()
    builder.rows("SELECT setseed(0.5);" + TABLES.format(rows=rows, side=rows**0.5))
    builder.rows("VACUUM ANALYZE")
    builder.close()

    session = cluster.connect()
    replay = next(node for node in session.plan_nodes(JOIN) if "Probes" in node)
    if replay["Probes"] != rows or replay["Stock Probes"] > rows / 100:
        raise SystemExit(f"the join was not batched: {replay}")
    times, peaks = zip(*(join_once(session) for _ in range(rounds)), strict=True)
    session.close()
    nanoseconds = statistics.median(times) * 1e9 / rows
    print(f"{rows:>12,}{nanoseconds:>14.0f}{max(peaks):>14.1f}", flush=True)
    return nanoseconds, max(peaks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="N")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--shared-buffers", default="4GB")
    options = parser.parse_args()
    settings = {
        **SETTINGS,
        "gpugist.allowed_devices": "none",
        "shared_buffers": options.shared_buffers,
    }
    with throwaway_cluster(settings) as cluster:
        cluster.connect().rows("CREATE EXTENSION gpugist")
        print(f"{'rows':>12}{'ns a probe':>14}{'private MB':>14}", flush=True)
        small, large = (measure(cluster, options.rows * n, options.rounds) for n in (1, 10))
    time, memory = large[0] / small[0], large[1] / small[1]
    print(f"{'ratio':>12}{time:>14.2f}{memory:>14.2f}")
    return 0 if time <= 2 and memory <= 1.1 else 1


if __name__ == "__main__":
    sys.exit(main())
