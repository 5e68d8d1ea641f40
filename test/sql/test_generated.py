"""Generated queries give PostgreSQL's rows, and no error of their own. -s shows the tally.

GPUGIST_QUERIES sets how many there are, and GPUGIST_QUERY runs only the one of that number.
"""

import os
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest

from generator import Query, query_make, settings_make
from generator_judge import ALLOWED, TOO_SLOW, UNDECIDED, Crash, failed, planted, verdict
from generator_tables import tables_create
from helpers import DEVICES, SEED, wait_until

QUERIES = int(os.environ.get("GPUGIST_QUERIES", "800"))
ONLY = os.environ.get("GPUGIST_QUERY")


@dataclass
class Difference:
    number: int
    query: Query
    settings: dict
    fault: str
    detail: str

    def __str__(self):
        settings = " ".join(f"SET {name} = '{value}';" for name, value in self.settings.items())
        return f"  -- query {self.number}: {self.detail}\n  {settings}\n  {self.query.sql};"


def detail(expected, found):
    if failed(expected) or failed(found):
        return f"stock gives {expected if failed(expected) else f'{expected.total()} rows'}"
    sides = {"missing": expected - found, "extra": found - expected}
    return ", ".join(f"{rows.total()} {side} {list(rows)[:3]}" for side, rows in sides.items())


def report(differences, uses):
    """Groups by the fault and by the trait whose queries most often have it, shortest first."""
    hits = Counter((each.fault, trait) for each in differences for trait in each.query.traits)
    groups = defaultdict(list)
    for each in differences:
        # The constant keeps a rare trait from being blamed for one chance meeting.
        rates = {trait: hits[each.fault, trait] / (uses[trait] + 30) for trait in each.query.traits}
        groups[each.fault, max(sorted(rates), key=rates.get)].append(each)
    lines = [f"{len(differences)} differences with GPUGIST_SEED={SEED}"]
    for (fault, trait), group in sorted(groups.items()):
        group.sort(key=lambda each: len(each.query.sql))
        numbers = " ".join(str(each.number) for each in group[:20])
        lines += ["", f"{len(group)} x {fault}, with {trait}: {numbers}", *map(str, group[:2])]
    return "\n".join(lines)


def searched(session):
    return session.rows("SELECT probes - stock_probes, device_probes FROM gpugist.stats")[0]


def server_starts(cluster):
    return cluster.log.read_text().count("ready to accept connections")


def reconnected(cluster, starts):
    wait_until(lambda: server_starts(cluster) > starts)
    session = cluster.connect()
    session.rows("SET search_path = test, public")
    return session


def test_generated_queries(cluster, db):
    tally, errors, uses, differences = Counter(), Counter(), Counter(), []
    tables_create(db)
    numbers = [int(ONLY)] if ONLY else range(QUERIES)
    began, starts = time.monotonic(), server_starts(cluster)
    for number in numbers:
        rng = random.Random(f"{SEED} {number}")
        query = query_make(rng)
        planner, ours = settings_make(rng, DEVICES)
        settings = {**planner, **ours}
        uses.update(query.traits)
        before = searched(db)
        try:
            judged, expected, found = verdict(db, query, planner, ours)
        except Crash as crash:
            differences.append(Difference(number, query, settings, str(crash), "no rows"))
            db, starts = reconnected(cluster, starts), starts + 1
            continue
        after = searched(db)
        tally["batched"] += after[0] > before[0]
        tally["on a device"] += after[1] > before[1]
        tally[judged if judged in ALLOWED else "different"] += 1
        if judged not in ALLOWED:
            differences.append(Difference(number, query, settings, judged, detail(expected, found)))
        elif failed(expected) and not planted(expected):
            errors[expected] += 1
        if number % 200 == 199:
            db.rows("VACUUM (TRUNCATE off)")
    print(
        f"\n{len(numbers)} queries in {time.monotonic() - began:.0f} s:",
        ", ".join(f"{n} {what}" for what, n in tally.items()),
    )
    print("errors of stock that were not planted:", dict(errors))
    if differences:
        pytest.fail(report(differences, uses), pytrace=False)
    if len(numbers) >= 300:
        assert tally["batched"] > 0.5 * QUERIES and tally["on a device"] > 0.15 * QUERIES
        assert errors.total() < 0.02 * QUERIES
        assert tally[UNDECIDED] + tally[TOO_SLOW] < 0.02 * QUERIES
