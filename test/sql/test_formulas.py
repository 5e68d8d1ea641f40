"""Arithmetic in the arguments of fused aggregates."""

import random

import psycopg2
import pytest

from fused import MEETS, assert_fused, is_fused, tables_make

JOIN = f"zones z JOIN trips t ON {MEETS}"
LEFT_JOIN = f"zones z LEFT JOIN trips t ON {MEETS} AND t.id < 100"


@pytest.fixture(autouse=True)
def tables(db):
    tables_make(db, trips=1500)


def assert_aggregates(db, names, arguments, join=JOIN):
    columns = ", ".join(f"{name}({argument})::text" for argument in arguments for name in names)
    return assert_fused(db, f"SELECT z.rank, {columns} FROM {join} GROUP BY 1", aggregates=True)


@pytest.mark.parametrize("join", [JOIN, LEFT_JOIN])
def test_results_and_their_scales_are_postgresqls(db, device, join):
    db.set({"gpugist.device": device})
    integers = ["t.id::int8 + z.id", "-t.kind * z.rank", "(t.id - 700) / z.id", "z.id::int2"]
    numerics = ["t.fare * z.id - 1.005", "t.fare + coalesce(t.tip, z.rank, 0)", "-t.tip * 0.50"]
    floats = ["t.km + z.id", "t.weight * z.id / 8", "coalesce(t.weight, 2) - t.kind::float8"]
    for names, arguments in [
        (["count", "sum", "avg"], integers + numerics),
        (["sum", "avg"], floats),
        (["min", "max"], integers + floats + numerics[:1]),
    ]:
        assert assert_aggregates(db, names, arguments, join)["Actual Rows"] <= 5


def generated(rng, leaves, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(leaves)
    form = rng.choice(["({} + {})", "({} - {})", "({} - {})", "coalesce({}, {})", "({} * z.rank)"])
    return form.format(generated(rng, leaves, depth - 1), generated(rng, leaves, depth - 1))


def test_generated_formulas(db, device):
    db.set({"gpugist.device": device})
    rng = random.Random(1)
    leaves = ["t.id", "t.kind", "z.rank", "t.serial / 64", "-7", "t.fare", "t.tip", "2.125"]
    for count in (5, 8) * 8:
        assert_aggregates(db, ["sum"], [f"z.id + {generated(rng, leaves[:count], 2)}"])


def test_results_that_kernels_cannot_hold(db, device):
    db.set({"gpugist.device": device})
    db.rows("UPDATE trips SET tip = 'NaN', km = 'Infinity', serial = -2 ^ 63 WHERE id = 77")
    for argument in ["t.serial + z.id", "t.serial::numeric * z.id", "t.tip * 1e9", "t.km * 2 ^ 79"]:
        assert assert_aggregates(db, ["sum", "count"], [argument])["Actual Rows"] > 5
    assert_aggregates(db, ["sum", "min"], ["t.weight * 0 * -z.id"])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("t.kind * 9000::int2", "smallint out of range"),
        ("(t.id * z.id)::int2", "smallint out of range"),
        ("t.id * z.id * 100000", "integer out of range"),
        ("t.serial * z.id", "bigint out of range"),
        ("t.id / (z.rank - 1)", "division by zero"),
        ("t.km / (z.rank - 1)", "division by zero"),
        ("t.id / (z.rank - 1) + z.nothing", "division by zero"),
    ],
)
def test_errors_are_postgresqls(db, device, argument, message):
    db.set({"gpugist.device": device})
    db.rows("ALTER TABLE zones ADD nothing int")
    query = f"SELECT count({argument}) FROM {JOIN}"
    assert_fused(db, query.replace(" FROM", " FILTER (WHERE t.id < 0) FROM"), aggregates=True)
    assert is_fused(db, query)
    with pytest.raises(psycopg2.DataError, match=message):
        db.rows(query)


def test_a_guard_spares_a_pair_its_error(db, device):
    db.set({"gpugist.device": device})
    guarded = ["CASE WHEN z.rank > 1 THEN t.id / (z.rank - 1) END", "coalesce(t.id, z.id / 0)"]
    assert assert_aggregates(db, ["sum"], guarded)["Actual Rows"] <= 5


def test_too_much_arithmetic_is_left_to_an_ordinary_aggregate(db):
    for columns in [
        "sum(t.id + (z.id + (t.kind + (z.rank + t.id))))",
        ", ".join(f"sum(t.id + {i})" for i in range(9)),
        f"sum(t.id{' + z.id' * 32})",
    ]:
        assert_fused(db, f"SELECT {columns} FROM {JOIN}", aggregates=False)
