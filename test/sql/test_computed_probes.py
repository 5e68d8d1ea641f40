"""Probes that call a function are batched everywhere, and nothing of computing them early shows."""

import psycopg2.errors
import pytest

from helpers import (
    PARALLEL,
    assert_batched,
    assert_stock_rows,
    counts,
    is_batched,
    node_types,
    stat,
    using,
)

BAD = 1500
SHIFTED = "w.b + point(0 / (w.id - {}), 1)"
FAILING = f"SELECT w.id, b.id FROM windows w JOIN boxes b ON b.b && {SHIFTED.format(BAD)}"
SOUND = f"SELECT w.id, b.id FROM windows w JOIN boxes b ON b.b && {SHIFTED.format(0)}"
CALLING = "SELECT w.id, b.id FROM windows w JOIN boxes b ON b.b && f(w.id, w.b)"
LOOP = """CREATE FUNCTION looped(query text, wanted int) RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE r record; n bigint := 0;
    BEGIN FOR r IN EXECUTE query LOOP n := n + 1; EXIT WHEN n = wanted; END LOOP;
    RETURN n; END $$"""


def function(db, body, kind="IMMUTABLE"):
    db.rows(f"""CREATE FUNCTION f(id int, b box) RETURNS box {kind} PARALLEL SAFE LANGUAGE plpgsql
                AS $$ BEGIN {body}; RETURN b; END $$""")


def rows_before(db, id):
    return len(db.rows(f"{SOUND} WHERE w.id < {id}"))


def searched(db, statements):
    """Runs them, and returns how many probes were not left to the stock scan."""
    before = stat(db, "probes - stock_probes")
    db.rows(statements)
    return stat(db, "probes - stock_probes") - before


@pytest.fixture
def maps(db):
    db.rows("""
        CREATE TABLE zones AS SELECT id, ST_Buffer(ST_SetSRID((b[0] / point(20, 0))::geometry,
          4326), 0.5, 2) AS g FROM boxes WHERE id <= 2000;
        CREATE TABLE towns AS SELECT id, ST_Centroid(g)::geography AS g FROM zones;
        CREATE TABLE pins AS SELECT id, ST_Transform(ST_SetSRID((b[0] / point(20, 0))::geometry,
          4326), 3857) AS g FROM windows WHERE id <= 300;
        CREATE INDEX ON zones USING gist (g); CREATE INDEX ON towns USING gist (g);
        ANALYZE zones, towns, pins; SET enable_seqscan = off""")
    return db


@pytest.mark.parametrize(
    "inner",
    [
        "zones z WHERE ST_Intersects(z.g, ST_Transform(p.g, 4326))",
        "zones z WHERE ST_Overlaps(ST_Buffer(ST_Transform(p.g, 4326), 0.4, 2), z.g)",
        "zones z WHERE ST_DWithin(z.g, ST_Centroid(ST_Transform(p.g, 4326)), p.id % 3 / 4.0)",
        "towns z WHERE ST_DWithin(z.g, ST_Transform(p.g, 4326)::geography, 90000)",
        "zones z ORDER BY z.g <-> ST_Transform(p.g, 4326) LIMIT 3",
    ],
)
def test_postgis_probes_are_batched_short_of_one_that_fails(maps, device, inner):
    maps.set({"gpugist.device": device})
    value = "z.g <-> ST_Transform(p.g, 4326)" if "<->" in inner else "z.id"
    query = f"""SELECT p.id, ARRAY(SELECT v FROM (SELECT {value} AS v FROM {inner}) s ORDER BY 1)
                FROM (SELECT * FROM pins OFFSET 0) p"""
    joined = f"SELECT p.id, z.v FROM pins p, LATERAL (SELECT {value} AS v FROM {inner} OFFSET 0) z"
    assert_batched(maps, f"{query} LIMIT 5000")
    wanted = len(maps.rows(joined))
    maps.rows("INSERT INTO pins VALUES (301, ST_Point(1, 1))")
    assert_batched(maps, f"{joined} LIMIT {wanted}")
    with pytest.raises(psycopg2.InternalError, match="unknown"):
        maps.rows(f"{joined} LIMIT {wanted + 1}")
    assert_batched(maps, f"{joined} LIMIT {wanted}")


@pytest.mark.parametrize("mode", ["auto", "force"])
def test_an_error_comes_exactly_when_its_row_is_reached(db, mode):
    wanted = rows_before(db, BAD)
    db.set({"gpugist.mode": mode})
    assert_stock_rows(db, f"{FAILING} LIMIT {wanted}")
    assert counts(db, f"{FAILING} LIMIT {wanted}")["Batches"] > 0
    with pytest.raises(psycopg2.errors.DivisionByZero):
        db.rows(f"{FAILING} LIMIT {wanted + 1}")


def test_a_row_that_the_scan_is_not_run_for_may_fail(db):
    found = assert_batched(
        db,
        f"""SELECT CASE WHEN w.id <> {BAD} THEN (SELECT count(*) FROM boxes b
            WHERE b.b && {SHIFTED.format(BAD)}) END FROM windows w""",
        0.3,
    )
    assert found["Stock Probes"] == 2000 - BAD


def test_a_cursor_is_batched_and_fails_at_its_row(db):
    wanted = rows_before(db, BAD)
    fetches = f"DECLARE c CURSOR FOR {FAILING}; MOVE 5 IN c; SAVEPOINT s; MOVE {wanted - 5} IN c"
    assert searched(db, f"BEGIN; {fetches}; COMMIT") == BAD - 1
    db.rows(f"BEGIN; {fetches}")
    with pytest.raises(psycopg2.errors.DivisionByZero):
        db.rows("FETCH c")
    db.rows("ROLLBACK")


@pytest.mark.parametrize("kind", ["SCROLL CURSOR", "CURSOR WITH HOLD"])
def test_a_cursor_that_scrolls_or_is_held(db, kind):
    def fetched():
        db.rows(f"BEGIN; DECLARE c {kind} FOR SELECT id FROM ({SOUND}) s (id, other)")
        rows = db.rows("FETCH 900 c")
        rows += db.rows("FETCH BACKWARD 500 c" if "SCROLL" in kind else "COMMIT; FETCH 9 c")
        rows += db.rows("FETCH ALL c")
        db.rows("CLOSE c; COMMIT")
        return rows

    with using(db, {"gpugist.mode": "off"}):
        expected = fetched()
    assert fetched() == expected


def test_a_loop_in_a_function(db):
    db.rows(LOOP)
    # The loop fetches 50 rows at a time.
    wanted = rows_before(db, BAD) - 50
    assert searched(db, f"SELECT looped($q${FAILING}$q$, {wanted})") > BAD - 100
    with pytest.raises(psycopg2.errors.DivisionByZero):
        db.rows(f"SELECT looped($q${FAILING}$q$, 0)")


def test_a_statement_that_writes(db):
    wanted = rows_before(db, BAD)
    db.rows("CREATE TABLE kept (w int, b int)")
    assert searched(db, f"INSERT INTO kept {FAILING} LIMIT {wanted}") == BAD - 1
    assert db.rows("SELECT count(*), count(DISTINCT xmin::text) FROM kept") == [(wanted, 1)]


@pytest.mark.parametrize("levels", [{}, {"log_min_messages": "log"}, {"log_min_messages": "panic"}])
def test_notices_come_once_and_only_for_rows_that_are_reached(db, levels):
    function(db, "IF id % 100 = 0 THEN RAISE NOTICE 'row %', id; END IF")
    query = f"{CALLING} LIMIT {len(db.rows(f'{CALLING} WHERE w.id < 1150'))}"
    db.set(levels)
    db.connection.notices.clear()
    assert counts(db, query)["Stock Probes"] == 11
    assert db.connection.notices == [f"NOTICE:  row {id}\n" for id in range(100, 1200, 100)]


def test_rows_that_all_raise_notices_are_not_all_computed_twice(db):
    function(db, "RAISE NOTICE 'row %', id")
    db.rows("BEGIN; SET LOCAL track_functions = pl")
    db.rows(f"{CALLING} LIMIT 100000")
    assert db.value("SELECT pg_stat_get_xact_function_calls('f'::regproc)") < 2020
    db.rows("ROLLBACK")


def test_a_sub_select_in_a_probe_runs_once_and_keeps_its_notice(db):
    function(db, "RAISE NOTICE 'once'")
    shift = "(SELECT f(id, b) FROM boxes WHERE id = 1)[0]"
    query = f"SELECT w.id, b.id FROM windows w JOIN boxes b ON b.b && w.b - {shift} LIMIT 9000"
    db.connection.notices.clear()
    assert counts(db, query)["Stock Probes"] == 0
    assert db.connection.notices == ["NOTICE:  once\n"]


def test_a_timeout_is_raised_at_once(db):
    function(db, f"IF id = {BAD} THEN PERFORM pg_sleep(600); END IF")
    wanted = len(db.rows(f"{CALLING} WHERE w.id < {BAD - 50}"))
    db.set({"statement_timeout": "500ms"})
    with pytest.raises(psycopg2.errors.QueryCanceled):
        db.rows(f"{CALLING} LIMIT {wanted}")


def test_a_value_is_computed_once_for_each_outer_row(maps):
    maps.rows("""CREATE FUNCTION wide(g geometry) RETURNS geometry IMMUTABLE LANGUAGE plpgsql AS
        'BEGIN RETURN ST_Collect(ST_Buffer(ST_Transform(g, 4326), 1), ST_Point(0, 0, 4326)); END';
        BEGIN; SET LOCAL track_functions = pl""")
    found = counts(maps, "SELECT z.id FROM pins p JOIN zones z ON ST_Intersects(z.g, wide(p.g))")
    assert found["Exact Pairs"] > 300
    assert maps.value("SELECT pg_stat_get_xact_function_calls('wide'::regproc)") == 300
    maps.rows("ROLLBACK")


def test_computed_shapes_stay_out_of_the_shared_cache(maps):
    query = """SELECT z.id FROM pins p JOIN zones z ON ST_Intersects(z.g,
               ST_Buffer(ST_Transform(p.g, 4326), 1, 50)) WHERE p.id <= 20"""
    assert counts(maps, query)["Polygons Indexed"] == counts(maps, query)["Polygons Indexed"] > 0


def test_values_keep_to_work_mem(maps):
    query = """SELECT p.id, z.id FROM pins p
               JOIN zones z ON ST_Intersects(z.g, ST_Buffer(ST_Transform(p.g, 4326), 0.3, 12))"""
    maps.set({"work_mem": "64kB"})
    assert assert_batched(maps, query)["Batches"] >= 300 * 800 // (16 * 1024)


def test_dear_values_are_computed_little_ahead(db):
    function(db, "PERFORM sum(g) FROM generate_series(1, 300) g")
    wanted = len(db.rows(f"{CALLING} WHERE w.id < 540"))
    db.rows("BEGIN; SET LOCAL gpugist.mode = auto; SET LOCAL track_functions = pl")
    db.rows(f"{CALLING} LIMIT {wanted}")
    assert db.value("SELECT pg_stat_get_xact_function_calls('f'::regproc)") < 540 * 1.3
    db.rows("ROLLBACK")


def test_dear_values_are_not_computed_for_rows_that_skip_the_scan(db):
    function(db, "PERFORM sum(g) FROM generate_series(1, 300) g")
    db.rows("BEGIN; SET LOCAL gpugist.mode = auto; SET LOCAL track_functions = pl")
    db.rows("""SELECT sum(CASE WHEN w.id % 4 = 0 THEN (SELECT count(*) FROM boxes b
               WHERE b.b && f(w.id, w.b)) END) FROM windows w""")
    assert db.value("SELECT pg_stat_get_xact_function_calls('f'::regproc)") < 520
    db.rows("ROLLBACK")


def test_a_stock_scan_that_proves_slow_loses_its_probes(maps):
    maps.rows("""CREATE FUNCTION slow(g geometry) RETURNS geometry IMMUTABLE LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_sleep(0.001); RETURN ST_Transform(g, 4326); END';
        SET gpugist.mode = auto; SET gpugist.device = auto""")
    query = """SELECT z.id FROM pins p JOIN zones z ON ST_Intersects(z.g, slow(p.g))
               WHERE p.id <= 60 LIMIT 9000"""
    assert counts(maps, query)["Stock Probes"] <= 4


def test_a_function_that_may_read_tables_is_not_tried(db):
    function(db, "NULL", "STABLE")
    assert not is_batched(db, f"{CALLING} LIMIT 9")


def test_a_setting_that_changes_between_fetches_is_followed(db):
    query = """SELECT w.id FROM windows w JOIN boxes b
               ON b.b && w.b + point(current_setting('test.shift')::int, 0)"""
    db.rows("SET test.shift = 0")
    assert_batched(db, f"{query} LIMIT 90000")
    wanted = len(db.rows(f"{query} WHERE w.id <= 600"))
    db.rows(f"BEGIN; DECLARE c CURSOR FOR {query}; MOVE {wanted} IN c; SET test.shift = 5000")
    assert db.rows("FETCH 9 c") == []
    db.rows("ROLLBACK")


def test_a_serializable_transaction_tries_nothing(db):
    db.rows("BEGIN ISOLATION LEVEL SERIALIZABLE")
    assert counts(db, f"{SOUND} LIMIT 900")["Batches"] == 0
    db.rows("ROLLBACK")


def test_a_parallel_plan_raises_no_early_error(db):
    db.set(PARALLEL)
    query = f"""SELECT count(*) FROM (SELECT FROM windows w JOIN boxes b
                ON b.b && {SHIFTED.format(0)} LIMIT 90000) s"""
    assert "Gather" in node_types(db, query)
    assert is_batched(db, query) == (db.connection.server_version >= 170000)
    assert_stock_rows(db, query)


# A STABLE function is never tried, and the filter of `windows` can fail too.
HASHED = """SELECT count(*), sum(n.id) FROM (SELECT b.id FROM windows w JOIN boxes b
    ON b.b && f(w.id, w.b) WHERE 1 / (w.id - {bad}) < 2 OFFSET 0) j
    JOIN names n ON n.id = j.id WHERE n.id % 50 = {rest}"""


@pytest.fixture
def hashed(db):
    function(db, "NULL", "STABLE")
    db.rows("""CREATE TABLE names AS SELECT id FROM boxes; ANALYZE names;
               SET enable_mergejoin = off; SET cpu_tuple_cost = 1""")
    return db


def test_a_hash_join_that_has_its_table_wants_every_row(hashed):
    query = HASHED.format(bad=0, rest=7)
    assert "Hash Join" in node_types(hashed, query)
    assert assert_batched(hashed, query, 0.01)["Batches"] < 12


def test_a_hash_join_with_an_empty_table_reads_nothing_ahead(hashed):
    query = HASHED.format(bad=BAD, rest=77)
    assert 0 < counts(hashed, query)["Probes"] < 20
    assert_stock_rows(hashed, query)


def test_a_hash_join_beneath_a_limit_reads_nothing_ahead(hashed):
    query = HASHED.format(bad=BAD, rest=7).replace("count(*), sum(n.id)", "1") + " LIMIT 3"
    assert "Hash Join" in node_types(hashed, query)
    assert_stock_rows(hashed, query)


def test_a_hash_join_in_a_parallel_plan(hashed):
    hashed.set(PARALLEL)
    query = """SELECT count(*), sum(n.id) FROM windows w JOIN boxes b ON b.b && f(w.id, w.b)
               JOIN names n ON n.id = b.id + w.id"""
    assert {"Gather", "Hash Join"} <= set(node_types(hashed, query))
    assert_batched(hashed, query, 0.05)
