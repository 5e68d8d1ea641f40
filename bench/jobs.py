"""Named SQL statements in a file under bench/sql: reading them, timing them, comparing answers."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

from psycopg2.extensions import adapt

from cluster import Session

SQL = Path(__file__).resolve().with_name("sql")
Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Job:
    name: str
    statement: str
    each: str = ""  # a query; the statement runs for each of its rows, which fill in its :names
    check: str = ""  # a query for what the statement wrote, before that is rolled back
    ties: str = ""  # the columns that SQL leaves open


def jobs_read(file: str) -> list[Job]:
    """A job is `-- job: NAME`, its other fields in the same form, and a statement up to a `;`."""
    text = (SQL / file).read_text()
    return [
        Job(name, statement, **dict(re.findall(r"^-- (each|check|ties): (.*)", head, re.M)))
        for name, head, statement in re.findall(
            r"^-- job: ([^\n]*)\n((?:--[^\n]*\n)*)(.*?);$", text, re.M | re.S
        )
    ]


def filled(statement: str, values: Mapping[str, object]) -> str:
    """Puts each value in place of its :name, as a literal."""
    return re.sub(
        r"(?<!:):(\w+)",
        lambda found: str(adapt(values[found[1]])) if found[1] in values else found[0],
        statement,
    )


def statements_of(session: Session, job: Job) -> list[str]:
    if not job.each:
        return [job.statement]
    rows = session.rows(f"SELECT to_json(s) FROM ({job.each}) s")
    return [filled(job.statement, values) for (values,) in rows]


def job_run(session: Session, job: Job, statements: list[str]) -> tuple[float, Rows]:
    """The time ends when the client has all rows, as in psql, before Python converts them."""
    seconds = 0.0
    rows: Rows = []
    with session.connection.cursor() as cursor:
        if job.check:
            cursor.execute("BEGIN")
        for statement in statements:
            began = time.perf_counter()
            cursor.execute(statement)
            seconds += time.perf_counter() - began
            if job.check:
                cursor.execute(job.check)
            fixed = [column.name not in job.ties.split() for column in cursor.description]
            rows += [tuple(compress(row, fixed)) for row in cursor]
        if job.check:
            cursor.execute("ROLLBACK")
            cursor.execute("VACUUM")
    return seconds, rows


def same_rows(first: Rows, second: Rows) -> bool:
    """In any order, and but for the last bits of floats, which the order of a sum can change."""

    def exact_first(row: tuple[Any, ...]) -> tuple[str, list[float]]:
        floats = [value for value in row if isinstance(value, float)]
        return str([value for value in row if not isinstance(value, float)]), floats

    def same(a: object, b: object) -> bool:
        if isinstance(a, float) and isinstance(b, float):
            return math.isclose(a, b, rel_tol=1e-9)
        return a == b

    if first == second or len(first) != len(second):
        return first == second
    pairs = zip(sorted(first, key=exact_first), sorted(second, key=exact_first), strict=True)
    return all(a == b or all(map(same, a, b)) for a, b in pairs)
