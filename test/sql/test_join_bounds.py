"""Joins on ranges in two columns."""

import itertools

import pytest

from fused import assert_fused

# An expression of n, and the values at a type's edges.
SCALES = {
    "int2": ("n", "-32768, 32767"),
    "int4": ("n", "-2147483648, 2147483647"),
    "int8": ("n", "-9223372036854775808, 9223372036854775807"),
    "float4": ("(n - 9) / 10.0", "'NaN', '-0', 'Infinity', '-Infinity'"),
    "float8": ("(n - 9) / 10.0", "'NaN', '-0', 'Infinity', '-Infinity'"),
    "numeric": ("n / 2 + n % 2 * 1e-25", "'NaN', 1e400, -1e400, 'Infinity'"),
    "date": ("date '2026-03-15' + n", "'infinity', '-infinity', '400000-01-01'"),
    "timestamp": ("date '2026-03-28' + n * interval '75 min'", "'infinity', '-infinity'"),
    "timestamptz": ("date '2026-03-28' + n * interval '80 min'", "'infinity', '-infinity'"),
    "time": ("time '0:00' + n * interval '1 min'", "'24:00'"),
    "interval": ("make_interval(n / 30, 0, 0, n % 30)", "'720 hours', '178000000 years'"),
    "inet": ("set_masklen('10.0.0.0'::inet + n, 32 - n % 4)", "'::1', '::2', 'ff::/8'"),
}
ACROSS = [
    ("int2", "int8"),
    ("float4", "float8"),
    ("int4", "numeric"),
    ("date", "timestamp"),
    ("timestamptz", "date"),
    ("timestamp", "timestamptz"),
]
OVERLAPS = [
    f"a.lo {x} b.hi AND a.hi {y} b.lo" for x, y in itertools.product(("<", "<="), (">", ">="))
]


def spans_create(db, name, kind):
    """Some are reversed, and some lack an end."""
    value, edges = SCALES[kind]
    db.rows(f"""
        CREATE TABLE {name} AS WITH v AS (
          SELECT ARRAY(SELECT ({value})::{kind} FROM generate_series(0, 49) n)
                 || ARRAY[{edges}, NULL]::{kind}[] AS every)
        SELECT id, every[1 + id % cardinality(every)] AS lo,
               every[1 + (id + (random() * 6)::int - 1 + 54) % cardinality(every)] AS hi
        FROM v, generate_series(1, 120) id""")
    db.rows(f"VACUUM ANALYZE {name}")


def joined(on):
    return f"SELECT a.id, b.id FROM a JOIN b ON {on}"


@pytest.fixture
def fusing(db):
    db.set({"gpugist.enable_join": "on", "timezone": "Europe/Paris"})
    return db


@pytest.mark.parametrize(("first", "second"), [*((kind, kind) for kind in SCALES), *ACROSS])
def test_between_and_two_inequalities(fusing, first, second):
    spans_create(fusing, "a", first)
    spans_create(fusing, "b", second)
    for on in ("a.lo BETWEEN b.lo AND b.hi", "b.lo >= a.lo AND b.lo < a.hi", *OVERLAPS):
        assert assert_fused(fusing, joined(on))["Kernel Pairs"] > 0


def test_overlaps_bands_and_every_type_of_join(fusing, device):
    fusing.set({"gpugist.device": device})
    spans_create(fusing, "a", "timestamptz")
    spans_create(fusing, "b", "timestamptz")
    for on in (
        OVERLAPS[0],
        "(a.lo, a.hi) OVERLAPS (b.lo, b.hi)",
        "a.id < b.id AND a.lo BETWEEN b.lo - interval '2 hours' AND b.lo + interval '2 hours'",
    ):
        assert_fused(fusing, joined(on))
        assert_fused(
            fusing, f"SELECT a.id, count(b.id) FROM a LEFT JOIN b ON {on} GROUP BY 1", True
        )
        assert_fused(
            fusing, f"SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE {on} AND b.id < 9)"
        )


def test_cached_images_of_local_times_go_by_the_time_zone(fusing):
    spans_create(fusing, "a", "timestamp")
    spans_create(fusing, "b", "timestamptz")
    for zone in ("Asia/Tokyo", "America/Lima"):
        fusing.set({"timezone": zone})
        assert_fused(fusing, joined(OVERLAPS[0]))


def test_a_probe_of_a_semi_join_stops_near_its_first_match(fusing):
    fusing.rows("""CREATE TABLE a AS SELECT id FROM generate_series(1, 20000) id;
                   CREATE TABLE b AS SELECT -id AS lo, id + 20000 AS hi FROM a WHERE id <= 5000;
                   ANALYZE a, b""")
    query = "SELECT count(*) FROM a WHERE EXISTS (SELECT FROM b WHERE id BETWEEN lo AND hi)"
    assert assert_fused(fusing, query)["Kernel Pairs"] < 20000 * 200
