"""gpugist.why() takes generated queries, owns up to all that is batched, and its statements run."""

import os
import random

from generator import query_make, settings_make
from generator_judge import failed, outcome
from generator_tables import tables_create
from helpers import SEED

QUERIES = int(os.environ.get("GPUGIST_QUERIES", "150"))
SEARCHED = "SELECT probes - stock_probes FROM gpugist.stats"


def test_generated_queries(db):
    tables_create(db)
    answers = set()
    for number in range(QUERIES):
        rng = random.Random(f"{SEED} {number}")
        query = query_make(rng)
        planner, ours = settings_make(rng, ["cpu"])
        settings = {**planner, **ours, "gpugist.device": "cpu", "statement_timeout": "3s"}
        ask = f"""SELECT batched OR advice ~ 'FETCH ALL', statement
                  FROM gpugist.why_stages($q${query.statement}$q$)"""
        found = outcome(db, settings, f"{ask} WHERE stage = 'search'")
        if failed(found):
            assert found == outcome(db, settings, f"EXPLAIN {query.statement}"), query.sql
            continue
        is_batched = any(batched for batched, _ in found)
        answers.add(is_batched)
        if not is_batched:
            before = db.value(SEARCHED)
            outcome(db, settings, query.sql)
            assert db.value(SEARCHED) == before, f"{settings} {query.sql}"
        for statement in {statement for _, statement in found if statement}:
            assert not failed(outcome(db, settings, statement)), statement
    assert answers == {True, False}
