"""Compares two transcripts of psql or the isolation tester, by what SQL promises."""

import math
import re
from itertools import zip_longest

FOOTER = re.compile(r"^\(\d+ rows?\)\n", re.M)
TABLE = re.compile(r"(.*)^([^\n]*)\n-{2,}[-+]*\n(.*)", re.S | re.M)
# The second is how PostGIS's tests read a plan.
PLAN = re.compile(r"explain|qnodes\(", re.I)
ORDERED = re.compile(r"\border\s+by\b", re.I)
NEAREST = re.compile(r"order by \w+ <-> '\(?([-\d.]+), ?([-\d.]+)\)?';", re.I)
POINT = re.compile(r"^ \(([-+\w.]+),([-+\w.]+)\)$", re.M)


def last_statement(text):
    return re.split(r";[ \t]*\n", re.sub(r"--.*", "", text).rstrip())[-1]


def ranks(statement, rows):
    """What the order of the rows must keep: of points by distance, only that, for ties are open."""
    if not ORDERED.search(statement):
        return None
    origin = NEAREST.search(statement)
    if not origin:
        return rows
    x, y = map(float, origin.groups())
    return POINT.sub(lambda point: str(math.hypot(float(point[1]) - x, float(point[2]) - y)), rows)


def verdict(stock, ours):
    """Of two unequal pieces, each ending in a table."""
    tables = TABLE.fullmatch(stock), TABLE.fullmatch(ours)
    if not all(tables) or tables[0][1] != tables[1][1]:
        return "wrong"
    statement = last_statement(tables[0][1])
    if PLAN.search(statement):
        return "plan"
    same_rows = sorted(stock.splitlines()) == sorted(ours.splitlines())
    same_ranks = ranks(statement, tables[0][3]) == ranks(statement, tables[1][3])
    return "order" if same_rows and same_ranks else "wrong"


def differences(stock, ours):
    """Yields "plan", "order" or "wrong", and the two texts, for each piece that differs."""
    pieces = zip_longest(FOOTER.split(stock), FOOTER.split(ours))
    last = max(len(FOOTER.findall(text)) for text in (stock, ours))
    for place, (left, right) in enumerate(pieces):
        if left != right:
            is_table = place < last and None not in (left, right)
            yield verdict(left, right) if is_table else "wrong", left or "", right or ""
