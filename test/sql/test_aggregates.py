"""Aggregates within the join node."""

import math

import psycopg2
import pytest

from fused import MEETS, assert_fused, is_fused, tables_make
from helpers import using

JOIN = f"zones z JOIN trips t ON {MEETS}"
SUMMED = ["id", "kind", "serial", "fare", "tip", "km", "weight", "length"]
ORDERED = [*SUMMED, "began", "day", "clock"]


@pytest.fixture(autouse=True)
def tables(db):
    tables_make(db)


def aggregates(names, columns):
    return ", ".join(f"{name}(t.{column})::text" for column in columns for name in names)


# Equal numerics may have other scales, and then either may be the least.
ALL = [
    aggregates(["count", "sum", "avg"], SUMMED),
    aggregates(["min", "max"], [column for column in ORDERED if column != "tip"]),
    "count(*), count(1), count(t.fleet), count(t.geom), min(t.tip) + 0.000, bool_or(t.paid)",
    "sum(z.id), max(z.rank), count(z.rank)",
    """count(*) FILTER (WHERE t.kind = 1), sum(t.fare) FILTER (WHERE t.fleet <> 'zone 2'),
       max(t.id) FILTER (WHERE t.id < 0), count(*) FILTER (WHERE t.kind > z.rank OR t.paid),
       count(*) FILTER (WHERE t.fleet IS DISTINCT FROM 'zone 1')""",
    """sum(CASE WHEN t.kind = 1 THEN 1 ELSE 0 END), sum(2), count(CASE WHEN t.paid THEN 1 END),
       sum(CASE WHEN t.tip > 9 THEN -3 ELSE 7 END) FILTER (WHERE t.id < 200),
       sum(CASE WHEN t.fleet = 'zone 2' THEN 1 END),
       max(CASE WHEN t.kind > z.rank THEN t.km END)""",
]


@pytest.mark.parametrize("join", [JOIN, f"zones z LEFT JOIN trips t ON {MEETS} AND t.id < 300"])
def test_every_aggregate_has_postgresqls_result(db, device, join):
    db.set({"gpugist.device": device})
    for columns in ALL:
        for query in (f"{columns} FROM {join}", f"z.id, {columns} FROM {join} GROUP BY 1"):
            node = assert_fused(db, f"SELECT {query}", aggregates=True)
            assert node["Actual Rows"] <= 150


def test_differences_of_two_timestamps(db, device):
    db.set({"gpugist.device": device})
    db.rows("""ALTER TABLE trips ADD ended timestamptz, ADD paid_at timestamptz;
               UPDATE trips SET ended = began + (random() - 0.2) * kind * interval '30 hours',
                 paid_at = began + interval '1 min'""")
    db.rows("VACUUM ANALYZE trips")
    query = f"""SELECT z.id, avg(ended - began)::text, sum(began - ended)::text,
                  max(ended - paid_at)::text, min(ended - began)::text, max(ended)
                FROM zones z LEFT JOIN trips t ON {MEETS} GROUP BY 1"""
    assert_fused(db, query, aggregates=True)


@pytest.mark.parametrize(
    "keys",
    [
        "t.kind",
        "z.name, t.fleet",
        "z.id, z.name, z.rank",
        "t.fare",
        "t.id, z.id",
        "date_trunc('month', t.began), z.rank + t.kind",
        "t.id, t.serial, t.km, t.began, t.fare, t.tip, t.clock, z.id",
    ],
)
def test_groups_of_either_side_or_both(db, device, keys):
    db.set({"gpugist.device": device})
    query = f"SELECT {keys}, count(*), sum(t.fare) FROM {JOIN} GROUP BY {keys} HAVING max(t.id) > 9"
    assert_fused(db, query, aggregates=True)


def test_functions_that_return_sets(db):
    tags = "unnest(ARRAY[t.fleet, z.name])"
    assert_fused(db, f"SELECT {tags}, count(*) FROM {JOIN} GROUP BY 1", aggregates=False)
    assert_fused(db, f"SELECT {tags}, count(*) FROM {JOIN} GROUP BY t.fleet, z.name", True)


def test_values_that_are_equal_in_other_bytes_make_one_group(db):
    db.rows("UPDATE trips SET tip = round(id % 3, id % 4), km = (id % 2 - 0.5) * 0::float8")
    assert_fused(db, f"SELECT count(*) FROM {JOIN} GROUP BY t.tip, t.km", aggregates=True)


ODD = """UPDATE trips SET serial = -2 ^ 63, id = -2 ^ 31, began = '-infinity', day = '-infinity',
           length = interval '1 month -3 days', km = 2 ^ -90 * sign(id - 3000) * 0,
           tip = (ARRAY[1e40, 1e-30, 99999999999.5, -0.0000001])[id % 4 + 1] WHERE id % 101 = 0;
         UPDATE trips SET tip = 'NaN', fare = 'NaN', weight = 'Infinity' WHERE id % 997 = 0;
         UPDATE trips SET tip = 'Infinity', km = 'NaN' WHERE id % 1499 = 0"""


def test_odd_values_go_through_postgresqls_own_functions(db, device):
    db.set({"gpugist.device": device})
    db.rows(ODD)
    for columns in (ALL[0], aggregates(["max"], ["tip", "length"]) + ", min(t.began)::text"):
        assert_fused(db, f"SELECT z.rank, {columns} FROM {JOIN} GROUP BY 1", aggregates=True)
    assert_fused(db, f"SELECT count(*) FILTER (WHERE t.km > 1) FROM {JOIN} AND t.serial < z.id")
    assert_fused(db, f"SELECT count(*) FROM {JOIN} WHERE t.tip > 70", aggregates=True)


def test_float_sums_keep_their_precision_in_every_group(db, device):
    db.set({"gpugist.device": device})
    db.rows("UPDATE trips SET km = (random() - 0.3) * 10 ^ (kind * 9 - 22)")
    query = f"SELECT t.kind, sum(t.km) FROM {JOIN} WHERE t.kind > 0 GROUP BY 1 ORDER BY 1"
    with using(db, {"gpugist.mode": "off"}):
        expected = db.rows(query)
    assert is_fused(db, query)
    for (_, ours), (_, theirs) in zip(db.rows(query), expected, strict=True):
        assert math.isclose(ours, theirs, rel_tol=1e-12)


@pytest.mark.parametrize(
    ("change", "column", "message"),
    [
        ("km = 1e308", "km", "value out of range: overflow"),
        ("length = interval '100000000 years'", "length", "interval out of range"),
    ],
)
def test_overflow_raises_postgresqls_error(db, device, change, column, message):
    db.set({"gpugist.device": device})
    db.rows(f"UPDATE trips SET {change}")
    query = f"SELECT sum(t.{column}) FROM {JOIN}"
    assert is_fused(db, query)
    with pytest.raises(psycopg2.DataError, match=message):
        db.rows(query)


def test_no_match_at_all(db, device):
    db.set({"gpugist.device": device})
    for rest in ("t.kind > 9", "z.rank > 9", "t.kind > 9 GROUP BY z.id"):
        assert_fused(db, f"SELECT {ALL[0]} FROM {JOIN} WHERE {rest}", True, may_be_empty=True)


def test_groups_beyond_work_mem_are_returned_early(db, device):
    db.set({"gpugist.device": device, "work_mem": "64kB"})
    db.rows("INSERT INTO trips SELECT * FROM trips; ANALYZE trips")
    query = f"SELECT t.id, z.id, count(*), sum(t.fare) FROM {JOIN} GROUP BY 1, 2"
    assert assert_fused(db, query, aggregates=True)["Actual Rows"] > len(db.rows(query))


@pytest.mark.parametrize(
    "columns",
    [
        "count(DISTINCT t.fleet)",
        "sum(t.kind % z.id)",
        "sum(t.fare / 3), sum(t.kind)",
        "sum(t.tip * t.tip)",
        "max(t.fleet), count(*)",
        "round(stddev(t.fare), 6)",
        "percentile_disc(0.5) WITHIN GROUP (ORDER BY t.km)",
    ],
)
def test_other_aggregates_get_the_matching_rows(db, columns):
    assert_fused(db, f"SELECT z.name, {columns} FROM {JOIN} GROUP BY 1", aggregates=False)


def test_open_pairs_are_retried_while_a_device_has_its_next_slice(db, device):
    """The points are too near the distance for floats, and too many for one reply."""
    db.set({"gpugist.device": device, "work_mem": "64kB"})
    db.rows("""
        CREATE TABLE hub AS SELECT ST_Point(1, 2) AS geom; CREATE INDEX ON hub USING gist (geom);
        CREATE TABLE rim AS SELECT id, ST_Point(1 + r * cos(id), 2 + r * sin(id)) AS geom
          FROM generate_series(1, 70000) id, LATERAL (SELECT 5 + (id % 3 - 1) * 1e-9) s (r)""")
    db.rows("VACUUM ANALYZE hub, rim")
    query = "SELECT count(*), sum(t.id) FROM hub z JOIN rim t ON ST_DWithin(z.geom, t.geom, 5)"
    node = assert_fused(db, query)
    assert node["Kernel Pairs"] + node["Exact Pairs"] == 70000 and node["Kernel Pairs"] > 43750
