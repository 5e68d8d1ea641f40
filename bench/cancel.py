"""Measures how long a cancel takes to stop a batched join, at seeded moments."""

from __future__ import annotations

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor

from cluster import throwaway_cluster
from demo import BOXES

ENDLESS = """
SELECT count(b.id) FROM (SELECT generate_series(1, 1e12::bigint) AS g) s
JOIN boxes b ON b.b && box(circle(point(g * 7919 % 1000003, g * 104729 % 999983), {}))"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    settings = {"shared_preload_libraries": "gpugist", "work_mem": "64MB"}
    if ":" in options.device:
        settings["gpugist.allowed_devices"] = options.device

    dice = random.Random(1)
    with throwaway_cluster(settings) as cluster, ThreadPoolExecutor() as pool:
        session = cluster.connect()
        session.rows("CREATE EXTENSION gpugist;" + BOXES.format(rows=1_000_000) + "ANALYZE")
        session.set({"gpugist.mode": "force", "gpugist.device": options.device})
        for radius in (10, 10_000, 2_000_000):
            delays = []
            for _ in range(20):
                running = pool.submit(session.rows, ENDLESS.format(radius))
                time.sleep(0.05 + dice.random() / 2)
                began = time.perf_counter()
                session.connection.cancel()
                running.exception()
                delays.append(time.perf_counter() - began)
            print(f"windows of radius {radius}: slowest of 20 cancels {max(delays) * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
