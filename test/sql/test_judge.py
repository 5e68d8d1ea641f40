"""What `make test-upstream` lets pass."""

import pytest

from judge import differences


def table(query, *rows):
    return (
        f"{query};\n a \n---\n" + "".join(f" {row}\n" for row in rows) + f"({len(rows)} rows)\n\n"
    )


PLAIN, SORTED, PLAN = "SELECT a FROM t", "SELECT a FROM t\nORDER BY a", "EXPLAIN TABLE t"
NEAREST = "SELECT a FROM t ORDER BY a <-> '0,1'"


@pytest.mark.parametrize(
    ("stock", "ours", "verdicts"),
    [
        (table(PLAIN, 1, 2), table(PLAIN, 1, 2), []),
        (table(PLAIN, 1, 2), table(PLAIN, 2, 1), ["order"]),
        (table(PLAN, "Seq Scan"), table(PLAN, "Custom Scan", "Seq Scan"), ["plan"]),
        (table(SORTED, 1, 2), table(SORTED, 2, 1), ["wrong"]),
        (table(NEAREST, "(0,0)", "(0,2)"), table(NEAREST, "(0,2)", "(0,0)"), ["order"]),
        (table(NEAREST, "(0,0)", "(0,3)"), table(NEAREST, "(0,3)", "(0,0)"), ["wrong"]),
        (table(PLAIN, 1, 2), table(PLAIN, 1, 3), ["wrong"]),
        (table(PLAIN, 1, 2), table(PLAIN, 1, 2, 2), ["wrong"]),
        (table(f"-- explain\n{PLAIN}", 1), table(f"-- explain\n{PLAIN}", 2), ["wrong"]),
        (table(f"SET explain = 1;\n{PLAIN}", 1), table(f"SET explain = 1;\n{PLAIN}", 2), ["wrong"]),
        (table(PLAN, 1), "ERROR:  no\n" + table(PLAN, 1), ["wrong"]),
        (table(PLAN, 1), f"{PLAN};\nERROR:  no\n", ["wrong", "wrong"]),
        (table(PLAIN, 1), "", ["wrong", "wrong"]),
    ],
)
def test_only_plans_and_unordered_rows_may_differ(stock, ours, verdicts):
    assert [found[0] for found in differences(stock, ours)] == verdicts
