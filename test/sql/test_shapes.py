"""Sub-selects, arrays, lone scans, partitions and statements that write."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import (
    PARALLEL,
    assert_batched,
    assert_first_run_batched,
    assert_stock_rows,
    counts,
    is_batched,
    node_types,
    replays,
    stock_rows,
    using,
    wait_until,
)

COUNT = "(SELECT count(b.id) FROM boxes b WHERE b.b && w.b)"
FAILING = "(SELECT count(b.id) FROM boxes b WHERE b.b && (w.b * point(1 + 0 / (w.id % 5), 0)))"


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT w.id, {COUNT} FROM windows w",
        f"SELECT w.id FROM windows w WHERE w.id % 2 = 0 AND {COUNT} > 1 AND w.id > 9",
        f"SELECT w.id % 7, sum({COUNT}) FROM windows w GROUP BY 1",
        f"SELECT {COUNT}, count(*) FROM windows w GROUP BY 1",
        f"""SELECT w.id, {COUNT} + {COUNT.replace("count", "max")} FROM windows w ORDER BY 2, 1
            LIMIT 50""",
        f"SELECT w.id, {COUNT} FROM windows w JOIN windows v USING (id)",
        """SELECT w.id FROM windows w JOIN windows v USING (id) WHERE (SELECT count(*)
           FROM boxes b WHERE b.b && box(w.b[0], v.b[1])) > 1""",
        """SELECT id % 500, (SELECT count(*) FROM boxes b
           WHERE b.b && box(point(min(w.id), 500))) FROM windows w GROUP BY 1""",
        """SELECT w.id, s.* FROM windows w, LATERAL (SELECT count(*), array_agg(b.id
           ORDER BY b.id) FROM boxes b WHERE b.b && w.b) s""",
        f"SELECT w.id, s.* FROM windows w, LATERAL (SELECT {COUNT} OFFSET 0) s",
        """SELECT u.n, b.id FROM unnest(ARRAY(SELECT b FROM windows)) WITH ORDINALITY u (w, n)
           JOIN boxes b ON b.b && u.w""",
        """SELECT w.id, s.* FROM windows w, LATERAL (SELECT count(*) FROM boxes b
           WHERE b.b && (w.b + (SELECT point(1, 1)))) s""",
    ],
)
def test_sub_selects(db, device, query):
    db.set({"gpugist.device": device})
    assert_batched(db, query)
    assert "Probes" in str(db.rows(f"EXPLAIN (ANALYZE, VERBOSE) {query}"))


def test_rows_that_an_aggregate_put_by_get_their_own_answers(db):
    db.set({"work_mem": "64kB", "enable_sort": "off"})
    found = assert_batched(
        db, f"SELECT w.id, sum({COUNT}), array_agg(w.id) FROM windows w GROUP BY 1", stock_share=1
    )
    assert 0 < found["Stock Probes"] < found["Probes"]


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT CASE WHEN w.id % 5 > 0 THEN {FAILING} END FROM windows w",
        f"SELECT w.id FROM windows w WHERE w.id % 5 = 0 OR {FAILING} > 0",
        f"SELECT sum({FAILING}) FILTER (WHERE w.id % 5 > 0) FROM windows w",
        f"SELECT {FAILING} FROM windows w WHERE (SELECT w.id % 5 > 0)",
        f"SELECT {FAILING} FROM windows w LIMIT 4",
        f"SELECT s.* FROM windows w, LATERAL (SELECT * FROM {FAILING} f LIMIT w.id % 5) s",
        f"""SELECT s.* FROM windows w, LATERAL (SELECT * FROM {FAILING} f
            WHERE w.id % 5 > 0 OFFSET 0) s""",
        """SELECT w.id FROM windows w WHERE EXISTS (SELECT FROM boxes b
           WHERE b.b && box(w.b[0], point(0, 0)) AND 1 / (1 - (nextval('n') > w.id)::int) = 1)""",
    ],
)
def test_what_is_not_reached_raises_no_error(db, query):
    db.rows("CREATE SEQUENCE n")
    expected = stock_rows(db, query)
    db.rows("ALTER SEQUENCE n RESTART")
    assert sorted(map(repr, db.rows(query))) == sorted(expected.elements())


def test_a_volatile_target_runs_once_for_each_row_returned(db):
    db.rows("CREATE SEQUENCE n")
    query = f"SELECT nextval('n'), {COUNT} FROM windows w LIMIT 100"
    assert counts(db, query)["Batches"] > 3 and db.value("SELECT currval('n')") == 100


@pytest.mark.usefixtures("default_prices")
def test_auto_searches_for_a_sub_select_only_while_it_is_used(db):
    db.set({"gpugist.mode": "auto"})
    query = f"SELECT CASE WHEN w.id % {{}} = 0 THEN {COUNT} END FROM windows w"
    db.rows("SELECT gpugist.prewarm('boxes_b')")
    assert counts(db, query.format(100))["Batches"] == 0
    assert_first_run_batched(db, query.format(2), stock_share=0.1)


def test_serializable_takes_the_locks_of_the_stock_scan_alone(db):
    query = """SELECT w.id FROM windows w WHERE w.id < 12 AND EXISTS (SELECT FROM boxes b
               WHERE b.b && box(w.b[0], point(0, 0)))"""
    db.rows("BEGIN ISOLATION LEVEL SERIALIZABLE")
    assert counts(db, query)["Stock Probes"] == 11
    assert_batched(db, f"SELECT {COUNT} FROM windows w")
    db.rows("ROLLBACK")


def test_a_cursor_still_goes_back_and_points_at_its_row(db):
    db.rows("CREATE TABLE notes AS SELECT *, 0 AS seen FROM windows; ANALYZE notes")
    db.rows(f"BEGIN; DECLARE c CURSOR FOR SELECT w.id, {COUNT} FROM notes w")
    rows = db.rows("FETCH 100 FROM c")
    assert db.rows("FETCH BACKWARD 1 FROM c") == [rows[-2]]
    assert db.rows("UPDATE notes SET seen = 1 WHERE CURRENT OF c RETURNING id") == [(99,)]
    db.rows("ROLLBACK")


def test_a_held_scrollable_cursor_over_nearest_neighbours(db):
    query = """SELECT w.id, n.* FROM windows w, LATERAL (SELECT b.b <-> point(w.id, 7)
               FROM boxes b ORDER BY 1 LIMIT 2) n"""
    declare = f"DECLARE c SCROLL CURSOR WITH HOLD FOR {query}"
    assert is_batched(db, declare)
    db.rows(f"BEGIN; {declare}; MOVE 300 IN c; COMMIT; MOVE ABSOLUTE 0 IN c")
    assert sorted(map(repr, db.rows("FETCH ALL FROM c"))) == sorted(
        stock_rows(db, query).elements()
    )


def test_a_generic_plan_with_its_limit_as_a_parameter(db):
    db.rows("""SET plan_cache_mode = force_generic_plan; PREPARE near AS SELECT w.id,
               ARRAY(SELECT b.b <-> w.b[0] FROM boxes b ORDER BY 1 LIMIT $1) FROM windows w""")
    for limit in (1, 30):
        assert counts(db, f"EXECUTE near({limit})")["Stock Probes"] == 0
        assert {len(found) for _, found in db.rows(f"EXECUTE near({limit})")} == {limit}


@pytest.fixture
def plots(db):
    db.rows("""CREATE TABLE plots AS SELECT id, 0 AS visits, b[0]::geometry AS g FROM boxes;
               CREATE INDEX plots_g ON plots USING gist (g); ANALYZE plots""")


ELEMENTS = "ARRAY(SELECT ST_Expand(b[0]::geometry, 6) FROM windows)"


@pytest.mark.parametrize("work_mem", ["64kB", "64MB"])
def test_any_of_an_array(db, plots, device, work_mem):
    db.set({"gpugist.device": device, "work_mem": work_mem})
    query = f"""SELECT id FROM plots WHERE g && ANY ({ELEMENTS} || ARRAY[NULL,
                'POINT EMPTY']::geometry[]) AND id % 2 = 0"""
    found = assert_batched(db, query, stock_share=0.01)
    assert (found["Probes"], found["Stock Probes"]) == (2001, 1)


@pytest.mark.parametrize("array", ["NULL", "'{}'", "ARRAY[ST_MakeEnvelope(0, 0, 999, 999)]"])
def test_odd_arrays(db, plots, array):
    db.set({"work_mem": "64kB"})
    assert_stock_rows(
        db, f"SELECT count(*) FROM plots WHERE g && ANY ((SELECT {array}::geometry[])::geometry[])"
    )


def test_an_array_for_each_outer_row(db, plots):
    assert_batched(
        db,
        """SELECT n, (SELECT count(*) FROM plots WHERE g && ANY (ARRAY(
        SELECT ST_Expand(b[0]::geometry, 6) FROM windows WHERE id % 5 = n)))
        FROM generate_series(0, 5) n""",
    )


@pytest.mark.usefixtures("default_prices")
def test_a_lone_scan_is_taken_for_a_wide_window_alone(db, plots):
    db.rows("SET work_mem = '64MB'; SET enable_seqscan = off; SELECT gpugist.prewarm('plots_g')")
    query = "SELECT id FROM plots WHERE g && ST_MakeEnvelope(0, 0, {0}, {0})"
    db.set({"gpugist.mode": "auto"})
    assert not is_batched(db, query.format(20))
    assert_first_run_batched(db, query.format(700))
    assert not is_batched(db, query.format(700) + " LIMIT 5")
    db.set({"work_mem": "64kB"})
    assert counts(db, query.format(700))["Pages Checked"] == 0
    db.set({"gpugist.mode": "force", "work_mem": "64MB"})
    assert assert_batched(db, query.format(20))["Probes"] == 1


def test_a_lone_scan_with_a_parameter(db, device):
    db.set({"gpugist.device": device, "plan_cache_mode": "force_generic_plan"})
    db.rows("PREPARE near AS SELECT id FROM boxes WHERE b && $1")
    assert counts(db, "EXECUTE near('0,0,99,99')")["Stock Probes"] == 0
    for window in ("'0,0,99,99'", "'5,5,60,60'", "NULL"):
        assert sorted(db.rows(f"EXECUTE near({window})")) == sorted(
            db.rows(f"SELECT id FROM boxes WHERE (b && {window}) IS TRUE")
        )
    assert_batched(db, "SELECT b <-> point(3, 4) FROM boxes ORDER BY 1 LIMIT 20")


def partition(db, name, source, method):
    db.rows(f"CREATE TABLE {name} (id int, day int, b box) PARTITION BY {method} (day)")
    for part in range(4):
        bounds = {
            "HASH": f"WITH (MODULUS 4, REMAINDER {part})",
            "RANGE": f"FROM ({part * 5}) TO ({part * 5 + 5})",
        }
        db.rows(f"CREATE TABLE {name}_{part} PARTITION OF {name} FOR VALUES {bounds[method]}")
    db.rows(f"""INSERT INTO {name} SELECT id, id % 20, b FROM {source};
                CREATE INDEX ON {name} USING gist (b); CREATE INDEX
                ON {name} (id); ANALYZE {name}""")


@pytest.mark.parametrize("method", ["RANGE", "HASH"])
def test_a_partition_searches_only_for_the_rows_that_pruning_leaves_it(db, method):
    partition(db, "lots", "boxes", method)
    db.rows("CREATE TABLE asks AS SELECT id, id % 20 AS day, b FROM windows; ANALYZE asks; BEGIN")
    query = (
        "SELECT a.id, (SELECT count(*) FROM lots l WHERE l.b && a.b AND l.day = a.day) FROM asks a"
    )
    assert counts(db, query)["Probes"] == 2000
    assert (
        db.value(
            """SELECT sum(pg_stat_get_xact_numscans(relid)) FROM pg_partition_tree('lots_b_idx')
               WHERE isleaf"""
        )
        == 2000
    )
    assert_batched(db, query)
    db.rows("ROLLBACK")


def test_a_pruned_partition_s_probe_raises_no_error(db):
    partition(db, "lots", "boxes", "RANGE")
    assert_stock_rows(
        db,
        """SELECT (SELECT count(*) FROM lots l WHERE l.day = w.id
                             AND l.b && (w.b * point(1 + 0 / (w.id - 500), 0))) FROM windows w""",
    )


def test_partitions_on_both_sides(db, device):
    db.set({"gpugist.device": device})
    partition(db, "lots", "boxes", "RANGE")
    partition(db, "asks", "windows", "HASH")
    nearest = "ARRAY(SELECT l.b <-> w.b[0] FROM lots l ORDER BY 1 LIMIT 3)"
    assert "Merge Append" in node_types(db, f"SELECT {nearest} FROM asks w")
    assert_batched(db, f"SELECT w.id, {nearest} FROM asks w")
    assert_batched(db, "SELECT w.id, l.id FROM asks w LEFT JOIN lots l ON l.b && w.b")
    db.set({"enable_sort": "off"})
    found = assert_batched(db, f"SELECT w.id, {COUNT} FROM asks w ORDER BY w.id", stock_share=0.8)
    assert found["Batches"] < 20


def test_parallel_semi_joins_over_partitions(db, device):
    partition(db, "lots", "boxes", "RANGE")
    db.set({**PARALLEL, "gpugist.device": device, "parallel_leader_participation": "off"})
    query = """SELECT count(*), sum(w.id) FROM windows w WHERE NOT EXISTS (SELECT FROM lots l
               WHERE l.b && w.b)"""
    assert "Gather" in node_types(db, query) and len(replays(db.plan_nodes(query))) == 4
    assert_batched(db, query)


NEAR = "ST_DWithin(p.g, w.g, 3)"


@pytest.mark.parametrize(
    "statement",
    [
        f"UPDATE plots p SET visits = p.visits + 1 FROM asks w WHERE {NEAR}",
        f"DELETE FROM plots p USING asks w WHERE {NEAR} AND p.visits = 0",
        f"""MERGE INTO plots p USING asks w ON {NEAR} WHEN MATCHED
            THEN UPDATE SET visits = visits + 1
            WHEN NOT MATCHED THEN INSERT VALUES (-w.id, 0, w.g)""",
        f"""WITH locked AS (SELECT p.* FROM asks w JOIN plots p ON {NEAR} FOR UPDATE OF p)
            INSERT INTO plots SELECT -id, visits, g FROM locked""",
        """UPDATE plots p SET visits = visits + (SELECT w.id FROM asks w ORDER BY w.g <-> p.g
           LIMIT 1)""",
        f"UPDATE plots p SET visits = visits + 1 WHERE EXISTS (SELECT FROM asks w WHERE {NEAR})",
        """UPDATE plots SET visits = visits + 1 WHERE g && ANY (ARRAY(SELECT ST_Expand(g, 3)
           FROM asks))""",
        "UPDATE plots SET visits = visits + 1 WHERE g && ST_MakeEnvelope(0, 0, 999, 999)",
    ],
)
def test_writes_under_a_concurrent_update(db, cluster, statement):
    db.rows("""CREATE TABLE asks AS SELECT x * 100 + y AS id, ST_Point(x * 30, y * 30) AS g
               FROM generate_series(1, 30) x, generate_series(1, 30) y;
               CREATE INDEX ON asks USING gist (g); ANALYZE asks; SET enable_seqscan = off""")
    other = cluster.connect()
    outcomes = []
    for mode in ("off", "force"):
        db.rows("""DROP TABLE IF EXISTS plots;
                   CREATE TABLE plots AS SELECT id, 0 AS visits, b[0]::geometry AS g FROM boxes
                   WHERE id < 6000;
                   CREATE INDEX ON plots USING gist (g); ANALYZE plots""")
        other.rows("""BEGIN; UPDATE test.plots SET visits = 10 WHERE id % 3 = 0;
                      UPDATE test.plots SET g = ST_Translate(g, 12, 12) WHERE id % 5 = 0;
                      DELETE FROM test.plots WHERE id % 7 = 0""")
        with using(db, {"gpugist.mode": mode}), ThreadPoolExecutor() as pool:
            found = pool.submit(counts, db, statement)
            wait_until(lambda: other.value("SELECT pg_blocking_pids(%s)", db.pid))
            other.rows("COMMIT")
        outcomes.append(sorted(db.rows("SELECT * FROM plots")))
    assert outcomes[0] == outcomes[1]
    assert found.result()["Probes"] > 0 == found.result()["Stock Probes"]
