"""The join node for sub-selects of the nearest rows that return expressions."""

import psycopg2
import pytest

from fused import FUSING, assert_fused, is_fused, join_nodes
from helpers import PARALLEL, assert_stock_rows, node_types, using

DISTANCE = "s.geom <-> t.geom"


@pytest.fixture(autouse=True)
def tables(db):
    db.set(FUSING)
    db.rows("""
        CREATE TABLE stops AS SELECT id, nullif(id % 5, 0) AS rank, 'stop ' || id AS name,
          ST_Point(random() * 100, random() * 100) AS geom FROM generate_series(1, 300) id;
        CREATE TABLE trips AS SELECT id, id % 4 AS kind,
          ST_Point(random() * 100, random() * 100) AS geom FROM generate_series(1, 500) id;
        CREATE INDEX ON stops USING gist (geom)""")
    db.rows("VACUUM ANALYZE stops, trips")


def nearest(outputs=f"{DISTANCE} AS d", columns="t.id, n.*", join="JOIN", on="true", **more):
    more = {"where": "", "order": DISTANCE, "keep": 3, "rest": "", **more}
    return """SELECT {columns} FROM trips t {join} LATERAL (SELECT {outputs} FROM stops s {where}
              ORDER BY {order} LIMIT {keep}) n ON {on} {rest}""".format(**locals(), **more)


@pytest.mark.parametrize(
    "outputs",
    [
        f"{DISTANCE} AS d",
        f"name, {DISTANCE} AS d, geom",
        "ST_Distance(s.geom, t.geom), s.id",
        "upper(name) || t.kind, rank * t.id, ST_MakeLine(s.geom, t.geom), 7, t.kind, NULL::text",
        "CASE rank WHEN 1 THEN name END, (s.id, rank, name, s.geom)::stops, name::varchar",
    ],
)
def test_outputs_are_computed_from_both_rows(db, outputs):
    assert_fused(db, nearest(outputs))


def test_an_output_is_not_changed_by_its_reader(db):
    query = nearest(
        "array_append(ARRAY[s.id], t.id) AS a", "array_append(a, 1), array_append(a, 2)"
    )
    assert_fused(db, query)


def test_a_row_without_a_match_has_null_outputs(db):
    outputs = f"{DISTANCE} AS d, coalesce(rank, -1) AS rank, 7 AS seven, t.kind"
    for more in [
        {"where": "WHERE id < 0"},
        {"on": "n.d < 2"},
        {"on": "n.rank = t.kind"},
        {"on": "n.d < t.kind", "rest": "WHERE coalesce(n.seven, 0) < t.kind * 3"},
        {"on": "n.d < 2", "rest": "WHERE n.seven IS NULL", "columns": "t.id"},
    ]:
        query = nearest(outputs, join="LEFT JOIN", **more)
        assert assert_fused(db, query, may_be_empty="where" in more)["Join Type"] == "Left"


def test_conditions_apply_after_the_limit(db):
    outputs = f"id, rank, rank - 1 AS lower, {DISTANCE} AS d"
    for on in ["d < 3", "n.rank = 2", "d < t.kind", "t.id / lower > 9 AND lower > 0"]:
        assert_fused(db, nearest(outputs, "t.id, n.id", on=on))


def test_aggregates_are_fused_unless_they_read_a_computed_output(db):
    outputs = f"rank, rank % 2 AS odd, {DISTANCE} AS d"
    for columns, rest, fuses in [
        ("kind, max(d), count(d)", "GROUP BY 1", False),
        ("odd, count(*)", "GROUP BY 1", False),
        ("count(*) FILTER (WHERE odd = 1)", "", False),
        ("rank, count(*)", "GROUP BY 1", True),
        ("rank, count(*)", "WHERE d < 3 GROUP BY 1", True),
    ]:
        assert_fused(db, nearest(outputs, columns, rest=rest), aggregates=fuses)


def test_null_and_empty_keys(db):
    db.rows("INSERT INTO trips VALUES (-1, 0, NULL), (-2, 0, 'POINT EMPTY')")
    outputs = f"{DISTANCE} AS d, ST_Distance(s.geom, t.geom), t.geom IS NULL AS lacks"
    assert_fused(db, nearest(outputs, join="LEFT JOIN"))
    db.rows("INSERT INTO stops VALUES (-1, 0, '', NULL), (-2, 0, '', 'POINT EMPTY')")
    assert_fused(db, nearest(f"-s.id, {outputs}", where="WHERE id < 3", keep=5))


def test_the_probe_side_may_be_an_outer_join(db):
    query = f"""SELECT t.id, n.* FROM trips t LEFT JOIN stops o ON o.id = t.id LEFT JOIN LATERAL
                (SELECT s.name || o.name, {DISTANCE} AS d FROM stops s ORDER BY d LIMIT 2) n
                ON n.d < coalesce(o.rank, 3)"""
    assert_fused(db, query)


def test_an_output_may_read_a_parameter_of_an_enclosing_query(db):
    inner = nearest("s.id * g AS product", "sum(product)")
    assert_fused(db, f"SELECT g, ({inner}) FROM generate_series(1, 3) g")


def test_only_the_returned_pairs_are_computed(db):
    db.rows("""CREATE FUNCTION noted(a int) RETURNS int STABLE LANGUAGE plpgsql
                 AS 'BEGIN RETURN a; END';
               SET track_functions = 'all'; BEGIN""")
    query = nearest("noted(s.id) AS a", "a, a + 1")
    assert is_fused(db, query) and len(db.rows(query)) == 1500
    assert db.value("SELECT pg_stat_get_xact_function_calls('noted'::regproc)") == 1500


def test_an_error_of_an_output_is_raised(db):
    db.rows("INSERT INTO stops VALUES (0, 0, '', 'POINT(900 900)')")
    query = nearest("1000 / s.id")
    assert_fused(db, query)
    db.rows("INSERT INTO trips VALUES (0, 0, 'POINT(901 901)')")
    assert is_fused(db, query)
    with pytest.raises(psycopg2.errors.DivisionByZero):
        db.rows(query)
    assert_fused(db, nearest())


def test_a_function_needs_its_privilege_and_may_be_replaced(db):
    create = "CREATE OR REPLACE FUNCTION f(a int) RETURNS int {} LANGUAGE plpgsql AS '{}'"
    db.rows(create.format("STABLE", "BEGIN RETURN a; END"))
    db.rows("PREPARE q AS " + nearest("f(s.id)"))
    assert is_fused(db, "EXECUTE q")
    db.rows("""BEGIN; CREATE ROLE nearest_reader; GRANT USAGE ON SCHEMA test TO nearest_reader;
               GRANT SELECT ON stops, trips TO nearest_reader;
               REVOKE EXECUTE ON FUNCTION f FROM PUBLIC; SET LOCAL ROLE nearest_reader""")
    assert is_fused(db, nearest())
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="function f"):
        db.rows("EXECUTE q")
    db.rows("ROLLBACK")
    assert is_fused(db, "EXECUTE q")
    db.rows(create.format("VOLATILE", "BEGIN RETURN a; END"))
    assert not is_fused(db, "EXECUTE q")


def test_other_outputs_are_left_to_a_nested_loop(db):
    for query in [
        nearest("s.id + (random() * 0)::int"),
        nearest("(SELECT max(o.id) FROM trips o WHERE o.id < s.id)"),
        nearest("s.tableoid"),
        nearest("s::text"),
        nearest("s.id, t::text"),
        nearest("ROW(s.id, t.id)"),
        nearest("s.id, s.name", "n"),
    ]:
        assert not is_fused(db, query), query
        assert_stock_rows(db, query)


def test_explain_shows_the_expressions(db):
    query = nearest(f"name, {DISTANCE} AS d, rank + kind AS sum", on="n.sum > 2")
    (node,) = join_nodes(db, query, "VERBOSE")
    assert node["Output"] == ["t.id", "n.name", "n.d", "n.sum"]
    assert node["Computed"] == [f"n.d = ({DISTANCE})", "n.sum = (s.rank + t.kind)"]
    assert node["Join Filter"] == "((s.rank + t.kind) > 2)"


def test_workers_compute_only_what_is_parallel_safe(db):
    db.rows("""CREATE FUNCTION own(a int) RETURNS int STABLE PARALLEL RESTRICTED LANGUAGE plpgsql
                 AS 'BEGIN RETURN a; END'""")
    with using(db, PARALLEL):
        assert assert_fused(db, nearest(join="LEFT JOIN", on="d < 3"))["Parallel Aware"]
        assert assert_fused(db, nearest(columns="max(d)"))["Parallel Aware"]
        for query in (nearest("own(s.id)"), nearest("own(s.id) AS a", "count(*)", on="a > 9")):
            assert_fused(db, query)
            assert "Gather" not in node_types(db, query)


def test_the_distance_of_cubes(db):
    db.rows("""ALTER TABLE stops ADD k cube; ALTER TABLE trips ADD k cube;
               UPDATE stops SET k = cube(ARRAY[random(), random(), random()]);
               UPDATE trips SET k = cube(ARRAY[random(), random(), random()]);
               CREATE INDEX ON stops USING gist (k)""")
    outputs = "name, s.k <-> t.k AS d, cube_union(s.k, t.k)"
    assert_fused(db, nearest(outputs, order="d"))
    assert_fused(db, nearest(outputs, order="d", join="LEFT JOIN", on="d < 0.1"))


def test_auto_leaves_many_distances_for_each_row_to_a_batched_loop(db):
    db.rows("""INSERT INTO trips SELECT id, 0, ST_Point(random() * 100, random() * 100)
               FROM generate_series(501, 20000) id""")
    db.rows("VACUUM ANALYZE trips")
    db.set({"gpugist.mode": "auto"})
    assert is_fused(db, nearest(keep=1))
    assert is_fused(db, nearest("s.id + t.id", keep=8))
    assert not is_fused(db, nearest(keep=8))
    assert not is_fused(db, nearest(columns="t.id", on="d < 3", keep=8))
