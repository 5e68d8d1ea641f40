"""Times generated everyday queries under `auto` and `off`, with warm caches, in interleaved pairs.

Prints each query that is both 25% and 2 ms slower under `auto`, and exits with 1 if there is any.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from psycopg2.errors import QueryCanceled

from cluster import Session, throwaway_cluster
from harness import SETTINGS, timed
from never_slower_queries import query_make, tables_create

RATIO, MARGIN = 1.25, 0.002
# A query that reaches its limit under `off` is skipped. Under `auto`, it counts as that long.
LIMITS = {"off": 1.0, "auto": 3.0}
MOST_PAIRS = 21

Pair = tuple[float, float]  # seconds under off, and under auto


def run(session: Session, query: str, mode: str) -> float:
    session.set({"gpugist.mode": mode, "statement_timeout": f"{LIMITS[mode]}s"})
    try:
        return timed(session, query)[0]
    except QueryCanceled:
        return LIMITS[mode]


def behind(pairs: list[Pair], ratio: float = RATIO, margin: float = MARGIN) -> bool:
    """It compares within each pair, which a change in the machine's load affects alike."""
    return (
        statistics.median(auto / off for off, auto in pairs) > ratio
        and statistics.median(auto - off for off, auto in pairs) > margin
    )


def race(seconds: Callable[[str], float]) -> list[Pair]:
    """Times pairs until the verdict is clear. There are none if `off` takes too long."""
    warm_up = seconds("off")
    if warm_up >= LIMITS["off"]:
        return []
    seconds("auto")
    pairs: list[Pair] = []
    while len(pairs) < MOST_PAIRS:
        order = ("auto", "off") if len(pairs) % 2 else ("off", "auto")
        times = {mode: seconds(mode) for mode in order}
        pairs.append((times["off"], times["auto"]))
        # One slow run under `off` must not clear a suspect, so the warm-up can stand in for it.
        screened = pairs if len(pairs) > 1 else [(min(warm_up, times["off"]), times["auto"])]
        if len(pairs) != 2 and not behind(screened, 1.15, MARGIN / 2):
            break
        if len(pairs) >= 4 and all(behind([pair], 1.7) for pair in pairs):
            break
    return pairs


def plans_print(session: Session, query: str) -> None:
    for mode in LIMITS:
        session.set({"gpugist.mode": mode, "statement_timeout": "10s"})
        try:
            plan = session.rows(f"EXPLAIN (ANALYZE, TIMING OFF) {query}")
        except QueryCanceled:
            plan = session.rows(f"EXPLAIN {query}")
        print(f"  {mode}:", *(line for (line,) in plan), sep="\n    ")


def options_parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=2000, help="how many; 2,000 by default")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--query", type=int, nargs="+", metavar="NUMBER", help="run only these")
    parser.add_argument("--plans", action="store_true", help="print both plans with each query")
    parser.add_argument("--scale", type=float, default=1, help="a factor for the tables' rows")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of the server"
    )
    options = parser.parse_args()
    if options.queries < 1 or options.scale <= 0:
        parser.error("--queries and --scale must be positive")
    if not all("=" in setting for setting in options.set):
        parser.error("--set takes NAME=VALUE")
    return options


def main() -> int:
    options = options_parse()
    settings = {**SETTINGS, "work_mem": "4MB", **dict(each.split("=", 1) for each in options.set)}
    numbers = options.query or range(options.queries)
    slower: Counter[str] = Counter()
    usual = []
    with throwaway_cluster(settings) as cluster:
        session = cluster.connect()
        tables_create(session, options.scale)
        began = time.monotonic()
        for number in numbers:
            kind, query = query_make(options.seed, number)
            pairs = race(partial(run, session, query))
            if not pairs:
                print(f"{number}, {kind}: skipped, as it takes over {LIMITS['off']} s under off")
                continue
            off, auto = (statistics.median(times) for times in zip(*pairs, strict=True))
            usual.append(off)
            if behind(pairs):
                slower[kind] += 1
            if behind(pairs) or options.query:
                print(f"{number}, {kind}: off {off * 1e3:.1f} ms, auto {auto * 1e3:.1f} ms")
                print(f"  {query};", flush=True)
                if options.plans:
                    plans_print(session, query)
        elapsed = time.monotonic() - began

    print(
        f"\n{len(usual)} of {len(numbers)} queries timed in {elapsed:.0f} s, with seed",
        f"{options.seed}; {sum(0.001 <= off <= 0.05 for off in usual)} take 1 to 50 ms under off",
    )
    print(f"{slower.total()} are slower under auto")
    for kind, count in slower.most_common():
        print(f"{count:>6} {kind}")
    return 1 if slower else 0


if __name__ == "__main__":
    sys.exit(main())
