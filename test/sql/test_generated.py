"""Generated queries give PostgreSQL's rows. GPUGIST_QUERIES sets how many; -s shows the tally."""

import os
import random
from collections import Counter

import psycopg2

from generator import query_make, settings_make, tables_create
from helpers import DEVICES, NO_INDEX, SEED, WRONG_ORDER, stat

QUERIES = int(os.environ.get("GPUGIST_QUERIES", "600"))


def outcome(db, settings, query):
    db.rows(
        "BEGIN;" + "".join(f"SET LOCAL {name} = '{value}';" for name, value in settings.items())
    )
    try:
        return Counter(map(repr, db.rows(query)))
    except psycopg2.Error as error:
        return error.diag.message_primary
    finally:
        db.rows("ROLLBACK")


def searched(db):
    return stat(db, "probes - stock_probes"), stat(db, "device_probes")


def test_generated_queries(db):
    rng = random.Random(SEED)
    tally, errors = Counter(), Counter()
    tables_create(db)
    for number in range(QUERIES):
        query = query_make(rng)
        planner, ours = settings_make(rng, DEVICES)
        expected = outcome(db, {**planner, "gpugist.mode": "off"}, query)
        before = searched(db)
        found = outcome(db, {**planner, **ours}, query)
        if expected == WRONG_ORDER != found:
            expected = outcome(db, {**planner, **NO_INDEX, "gpugist.mode": "off"}, query)
        assert found == expected, f"{number}: {planner} {ours} {query}"
        after = searched(db)
        tally.update({"batched": after[0] > before[0], "on a device": after[1] > before[1]})
        if isinstance(expected, str):
            errors[expected] += 1
        if number % 200 == 199:
            db.rows("VACUUM (TRUNCATE off)")
    print(
        f"\n{QUERIES} queries, no difference:",
        ", ".join(f"{n} {what}" for what, n in tally.items()),
    )
    assert tally["batched"] > 0.7 * QUERIES and tally["on a device"] > 0.2 * QUERIES
    print("the same errors as stock:", dict(errors))
    assert errors.total() < 0.01 * QUERIES
