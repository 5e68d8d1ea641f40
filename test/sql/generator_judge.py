"""Decides whether a query's outcome under gpugist is one that PostgreSQL could have had.

gpugist changes costs, so it may run another plan than `off` does, and PostgreSQL's own plans can
disagree: on which rows an expression is computed for, and on keys that do not match their rows.
So an outcome that differs is held against the stock plan of the same shape.
"""

import re
from collections import Counter
from itertools import product

import psycopg2

from helpers import NO_INDEX, WRONG_ORDER

TIMEOUT = "canceling statement due to statement timeout"
OFF = {"gpugist.mode": "off", "statement_timeout": "3s"}
# Verdicts that are no fault.
SAME, OTHER_PLAN, UNDECIDED, TOO_SLOW = ALLOWED = (
    "the same",
    "as another stock plan",
    "undecided",
    "too slow with gpugist off",
)

INDEX_LOOPS = {"enable_seqscan": "off", "enable_mergejoin": "off", "random_page_cost": 1}
SEQUENTIAL = {**NO_INDEX, "enable_bitmapscan": "off"}
OTHER_PLANNERS = [
    {"random_page_cost": 1},
    {"random_page_cost": 0.1, "seq_page_cost": 0.1, "cpu_index_tuple_cost": 0},
    *(
        {**INDEX_LOOPS, "enable_bitmapscan": bitmap, "enable_hashjoin": hashed, "enable_sort": sort}
        for bitmap, hashed, sort in product(["off", "on"], repeat=3)
    ),
    {**INDEX_LOOPS, "enable_hashjoin": "off", "enable_material": "off"},
    SEQUENTIAL,
]


class Crash(Exception):
    """The connection was lost."""


def outcome(session, settings, sql, read=None):
    """The rows as a multiset, the number that a cursor moved over, or the error's message."""
    changes = "".join(f"SET LOCAL {name} = '{value}';" for name, value in settings.items())
    with session.connection.cursor() as cursor:
        try:
            cursor.execute(f"BEGIN; {changes}")
            cursor.execute(sql)
            rows = cursor.fetchall() if cursor.description else [(cursor.rowcount,)]
            return read(rows) if read else Counter(rows)
        except psycopg2.Error as error:
            if session.connection.closed:
                side = "off" if settings["gpugist.mode"] == "off" else "on"
                raise Crash(f"crash with gpugist {side}") from error
            return error.diag.message_primary
        finally:
            if not session.connection.closed:
                cursor.execute("ROLLBACK")


def plan_shape(session, settings, query):
    """The plan's tree and its sub-plans, without the nodes that gpugist adds or removes."""
    sub_plans = set()

    def shapes(node):
        children = []
        for child in node.get("Plans", []):
            (sub_plans.update if "Subplan Name" in child else children.extend)(shapes(child))
        # Beside an index scan, a tree scan has a source that PostgreSQL's plan lacks.
        if node.get("Custom Plan Provider") == "GpuGistTreeScan":
            return children[-1:]
        if node["Node Type"] in ("Custom Scan", "Memoize", "Result"):
            return children
        keys = ("Node Type", "Join Type", "Strategy", "Relation Name", "Index Name", "Index Cond")
        return [(*(re.sub(r"\$\d+", "$", node.get(key, "")) for key in keys), *children)]

    explain = f"EXPLAIN (COSTS OFF, FORMAT JSON) {query.statement}"
    return outcome(session, settings, explain, lambda r: (shapes(r[0][0][0]["Plan"]), sub_plans))


def failed(result):
    return isinstance(result, str)


def planted(result):
    return failed(result) and result.startswith(("division by zero", "more than one row"))


def agree(expected, found):
    """Which of several errors comes first is open."""
    if failed(expected) and expected != TIMEOUT and (planted(found) or found == WRONG_ORDER):
        return True
    return expected == found


def stock_outcome(session, settings, query, found):
    """What one stock plan says that gpugist's outcome should be, or None if it cannot tell."""
    expected = outcome(session, settings, query.sql)
    if expected == TIMEOUT:
        return None
    if failed(found) or expected == found:
        return expected
    # If gpugist did not compute what fails, its rows cannot depend on that.
    if planted(expected) and query.may_fail:
        return stock_outcome(session, settings, query.harmless(), found)
    # Where the stock scan finds its distances out of order, a sort judges. On the Moon it can also
    # miss a neighbour without noticing. The sort changes the plan, so several plans must agree.
    if expected == WRONG_ORDER or "table rilles" in query.traits:
        sql = query.harmless().sorting().sql
        results = [outcome(session, {**settings, **p}, sql) for p in ({}, INDEX_LOOPS, SEQUENTIAL)]
        return found if found in results else unanimous(results)
    return expected


def unanimous(results):
    return results[0] if results[0] != TIMEOUT and all(r == results[0] for r in results) else None


def fault(expected, found):
    if expected is None:
        return UNDECIDED
    if failed(found):
        return f"error: {found}"
    if failed(expected):
        return f"lost error: {expected}"
    return "wrong rows"


def verdict(session, query, planner, ours):
    """One of ALLOWED, or else the fault; and PostgreSQL's and gpugist's outcomes."""
    stock = {**planner, **OFF}
    expected = outcome(session, stock, query.sql)
    if expected == TIMEOUT:
        return TOO_SLOW, expected, None
    # This comes first because a write, though rolled back, can change the next plan.
    shape = plan_shape(session, {**planner, **ours}, query)
    found = outcome(session, {**planner, **ours}, query.sql)
    if agree(expected, found):
        return SAME, expected, found

    plans = []
    for other in [{}, *OTHER_PLANNERS]:
        settings = {**stock, **other}
        other_shape = plan_shape(session, settings, query)
        if other_shape == shape:
            expected = stock_outcome(session, settings, query, found)
            if agree(expected, found):
                return OTHER_PLAN if other else SAME, expected, found
            return fault(expected, found), expected, found
        if all(other_shape != seen for seen, _ in plans):
            plans.append((other_shape, settings))

    # No setting gave gpugist's plan. It is at fault only where the choice of plan cannot matter.
    results = []
    for _, settings in plans:
        results.append(stock_outcome(session, settings, query, found))
        if agree(results[-1], found):
            return OTHER_PLAN, results[-1], found
    expected = None if planted(found) or found in (WRONG_ORDER, TIMEOUT) else unanimous(results)
    return fault(expected, found), expected, found
