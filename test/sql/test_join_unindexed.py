"""The join node where no index fits: its answers and errors are those of the operator."""

import psycopg2
import pytest

from fused import MEETS, assert_fused, is_fused, join_nodes, tables_make
from helpers import PARALLEL, assert_rows, stock_rows, using
from kinds import KINDS, asks_create, kind_create

TYPES = [
    "SELECT t.id, z.id FROM {t} t JOIN {z} z ON {on}",
    "SELECT t.id, z.id FROM {t} t LEFT JOIN {z} z ON {on} AND t.id <> z.id",
    "SELECT t.id, z.id FROM {z} z LEFT JOIN {t} t ON {on} AND t.id < 2 * z.id",
    "SELECT id FROM {t} t WHERE EXISTS (SELECT FROM {z} z WHERE {on})",
    "SELECT id FROM {t} t WHERE NOT EXISTS (SELECT FROM {z} z WHERE {on})",
    "SELECT z.name, count(*), sum(t.fare) FROM {t} t JOIN {z} z ON {on} GROUP BY 1",
]
COUNTED = "SELECT count(*) FROM trips t JOIN zones z ON {}"
ON_EARTH = "ST_SetSRID(ST_Scale({}.geom, 0.1, 0.1), 4326)"


@pytest.fixture
def loose(db):
    tables_make(db, 500)
    db.rows("DROP INDEX zones_geom_idx")
    return db


def outcome(session, query):
    try:
        return sorted(map(repr, session.rows(query)))
    except psycopg2.Error as error:
        return error.pgcode, error.diag.message_primary.split("(")[0]


def assert_same_outcome(session, query, fails):
    with using(session, {"gpugist.mode": "off"}):
        expected = outcome(session, query)
    assert isinstance(expected, tuple) == fails, (query, expected)
    assert is_fused(session, query), query
    assert outcome(session, query) == expected, query


def test_every_type_of_join(loose, device):
    loose.set({"gpugist.device": device})
    for template in TYPES:
        for on in (MEETS, "ST_DWithin(ST_Buffer(t.geom, 1, 1), ST_Centroid(z.geom), 3)"):
            query = template.format(t="trips", z="zones", on=on)
            assert_fused(loose, query, aggregates="sum" in query)


def test_any_plan_can_be_a_side(loose):
    loose.rows("""CREATE FUNCTION all_zones() RETURNS SETOF zones LANGUAGE plpgsql
                  AS 'BEGIN RETURN QUERY TABLE zones; END'""")
    ctes = "WITH a AS MATERIALIZED (TABLE trips), b AS MATERIALIZED (TABLE zones) "
    for before, trips, zones in [
        (ctes, "a", "b"),
        ("", "trips", "all_zones()"),
        ("", "(TABLE trips UNION ALL TABLE trips)", "(SELECT DISTINCT * FROM zones)"),
        ("", "(SELECT * FROM trips WHERE random() < 2 OFFSET 0)", "zones"),
    ]:
        for template in (TYPES[0], TYPES[1], TYPES[5]):
            assert_fused(loose, before + template.format(t=trips, z=zones, on=MEETS))


@pytest.mark.parametrize(
    "on",
    [
        "z.geom && t.geom AND ST_Contains(z.geom, t.geom)",
        "ST_Equals(ST_SnapToGrid(t.geom, 9), ST_SnapToGrid(ST_Centroid(z.geom), 9))",
        "ST_Distance(t.geom, z.geom) < 2",
        "2 >= t.geom <-> z.geom",
        "ST_Distance(t.geom, z.geom) <= 0",
        "ST_DWithin(t.geom, z.geom, z.rank)",
        "ST_DWithin(t.geom, z.geom, (SELECT max(rank) FROM zones))",
        "ST_DFullyWithin(t.geom, z.geom, 9)",
        "ST_3DDWithin(ST_Force3D(t.geom), ST_Force3D(ST_Centroid(z.geom)), 3)",
        "int4range(t.id, t.id + t.kind) && int4range(z.id, z.id + z.rank)",
        f"ST_Intersects({ON_EARTH.format('t')}::geography, {ON_EARTH.format('z')}::geography)",
    ],
)
def test_conditions_as_people_write_them(loose, on):
    loose.rows("DELETE FROM trips WHERE id > 150")
    assert_fused(loose, TYPES[0].format(t="trips", z="zones", on=on))


def test_a_computed_key_is_not_mistaken_for_the_same_expression_above_the_join(loose):
    key = "int4range(z.id, z.id + 2)"
    joined = f"FROM trips t LEFT JOIN zones z ON {key} @> t.id"
    assert_fused(loose, f"SELECT t.id, {key} {joined}")
    assert_fused(loose, f"SELECT {key}, count(*) {joined} GROUP BY 1", aggregates=True)


@pytest.mark.parametrize("column", ["geometry(Point, 4326)", "geometry"])
def test_casts_to_geography(loose, device, column):
    loose.set({"gpugist.device": device})
    loose.rows(f"""
        CREATE TABLE towns (id int, geom {column});
        INSERT INTO towns SELECT id, {ON_EARTH.format("t")} FROM trips t WHERE id < 90
        UNION ALL VALUES (-1, 'SRID=4326;POINT EMPTY'::geometry), (-2, ST_Point(365, 5, 4326))""")
    for test in ("ST_DWithin({}, {}, 90000)", "ST_Distance({}, {}, false) < 90000"):
        on = test.format("a.geom::geography", "b.geom::geography")
        query = f"SELECT a.id, b.id FROM towns a JOIN towns b ON {on}"
        assert_rows(loose, query, stock_rows(loose, query))
        (node,) = join_nodes(loose, query)
        assert (node["Device Probes"] > 0) == (device != "cpu")
        assert (node["Kernel Pairs"] > 0) == (column != "geometry")


def test_every_class_answers_as_its_operators_do(db):
    db.set({"gpugist.enable_join": "on", "enable_mergejoin": "off"})
    asks_create(db, 30)
    fused = set()
    for kind in KINDS:
        kind_create(db, kind, 100)
        db.rows(f"DROP INDEX {kind.name}_k")
        for test in kind.tests:
            query = f"SELECT a.id, t.id FROM asks a JOIN {kind.name} t ON {test}"
            if is_fused(db, query):
                assert_rows(db, query, stock_rows(db, query), may_be_empty=True)
                fused.add(kind.name)
    assert fused >= {"rectangles", "geometries", "cubes", "solids", "places", "names", "tagged"}


@pytest.mark.parametrize("far", ["ST_Point(900, 900, 3857)", "'SRID=3857;POINT EMPTY'"])
def test_mixed_srids_fail_though_their_boxes_are_far_apart(loose, far):
    loose.rows(f"INSERT INTO trips (id, geom) VALUES (0, {far})")
    for on in (MEETS, "ST_DWithin(t.geom, z.geom, z.rank)"):
        assert_same_outcome(loose, COUNTED.format(on), fails=True)
        assert_same_outcome(loose, TYPES[4].format(t="trips", z="zones", on=on), fails=True)
        assert_same_outcome(loose, COUNTED.format(f"{on} AND t.id > 0"), fails=False)
        assert_same_outcome(loose, COUNTED.format(f"{on} AND t.id > z.id"), fails=False)
    assert_same_outcome(loose, COUNTED.format("t.geom && z.geom"), fails=False)


def test_a_negative_distance_fails_though_no_boxes_meet(loose):
    loose.rows("UPDATE trips SET geom = ST_Translate(geom, 900, 0)")
    assert_same_outcome(loose, COUNTED.format("ST_DWithin(t.geom, z.geom, 3 - z.rank)"), fails=True)
    loose.set({"plan_cache_mode": "force_generic_plan"})
    loose.rows(f"PREPARE near(float8) AS {COUNTED.format('ST_DWithin(t.geom, z.geom, $1)')}")
    assert is_fused(loose, "EXECUTE near(1)")
    with pytest.raises(psycopg2.Error, match="less than zero"):
        loose.rows("EXECUTE near(-1)")


def test_a_key_is_computed_only_if_the_other_side_has_a_row(loose):
    on = "ST_Intersects(z.geom, ST_Translate(t.geom, 1 / (t.id - 400), 0))"
    for template in TYPES:
        for zones, fails in (("zones", True), ("(SELECT * FROM zones WHERE id < 0)", False)):
            if not (fails and "2 * z.id" in template):
                assert_same_outcome(loose, template.format(t="trips", z=zones, on=on), fails)


@pytest.mark.parametrize("guard", ["t.id <> 400", "t.id = z.id"])
def test_another_condition_may_guard_a_key(loose, guard):
    on = f"{guard} AND ST_Intersects(z.geom, ST_Translate(t.geom, 1 / (t.id - 400), 0))"
    query = f"SELECT count(*), count(z.id) FROM trips t LEFT JOIN zones z ON {on}"
    assert_rows(loose, query, stock_rows(loose, query))


@pytest.mark.parametrize(
    "on",
    [
        "ST_Intersects(z.geom, ST_Translate(t.geom, 1 / (t.id - 400), 0))",
        f"{MEETS} AND 1 / (t.id - 400) < 9",
    ],
)
def test_a_loop_that_stops_early_meets_no_later_error(loose, on):
    query = f"SELECT t.id FROM trips t JOIN zones z ON {on}"
    assert is_fused(loose, query)
    loose.rows(f"""CREATE FUNCTION first_ids(most int) RETURNS SETOF int LANGUAGE plpgsql AS $$
                   DECLARE id int; BEGIN FOR id IN {query} LOOP
                     RETURN NEXT id; most := most - 1; EXIT WHEN most = 0; END LOOP; END $$""")
    assert loose.value("SELECT count(*) FROM first_ids(60)") == 60
    with pytest.raises(psycopg2.errors.DivisionByZero):
        loose.rows("SELECT first_ids(100000)")
    loose.rows("DELETE FROM trips WHERE id = 400")
    assert_rows(loose, "SELECT * FROM first_ids(100000)", stock_rows(loose, query))


def test_sides_larger_than_work_mem_are_joined_in_parts(db):
    db.set({"gpugist.enable_join": "on", "work_mem": "64kB"})
    numbers = "(SELECT i, i * 7 % 60000 AS n FROM generate_series(1, 60000) i OFFSET 0)"
    query = f"""SELECT count(*), sum(a.i::int8 * b.i) FROM {numbers} a
                JOIN {numbers} b ON a.n BETWEEN b.i - 1 AND b.i"""
    expected = db.rows(f"""SELECT count(*), sum(a.i::int8 * b.i) FROM {numbers} a
                           CROSS JOIN generate_series(0, 1) d JOIN {numbers} b ON b.i = a.n + d""")
    assert db.rows(query) == expected
    assert join_nodes(db, query)[0]["Batches"] >= 4


def test_workers_compute_their_own_keys(loose):
    loose.set(PARALLEL)
    query = COUNTED.format("ST_Intersects(z.geom, ST_Translate(t.geom, 1, 1))")
    assert any(node["Parallel Aware"] for node in join_nodes(loose, query, "COSTS OFF"))
    assert_rows(loose, query, stock_rows(loose, query))


def test_auto_does_not_copy_a_table_on_a_guess_at_the_rows_that_search_it(db):
    tables_make(db, 20000, vacuums=False)
    db.rows("""CREATE INDEX ON trips USING gist (geom);
               CREATE TABLE few AS TABLE trips LIMIT 9000; ANALYZE few""")
    db.set({"gpugist.mode": "auto"})
    query = "SELECT sum(t.id) FROM few f LEFT JOIN trips t ON t.geom && ST_Expand(f.geom, 0.1)"
    assert is_fused(db, query) and not is_fused(db, f"{query} WHERE f.id - 9 < 0")


def test_auto_takes_it_from_a_plain_loop_and_not_from_a_better_plan(db):
    tables_make(db, 6000)
    db.rows("DROP INDEX zones_geom_idx; SET gpugist.mode = auto")
    between = COUNTED.format("t.id BETWEEN z.id AND z.id + z.rank")
    assert is_fused(db, COUNTED.format(MEETS)) and is_fused(db, between)
    assert is_fused(db, TYPES[4].format(t="trips", z="zones", on=MEETS))
    assert not is_fused(db, COUNTED.format(f"{MEETS} AND t.id = z.id"))
    assert not is_fused(db, COUNTED.format(f"{MEETS} AND z.id = 1"))
    assert not is_fused(db, f"SELECT t.id FROM trips t JOIN zones z ON {MEETS} LIMIT 1")
    db.rows("CREATE INDEX ON trips (id); CREATE INDEX ON trips USING spgist (geom)")
    assert not is_fused(db, between) and not is_fused(db, COUNTED.format(MEETS))
