"""Which plans are batched, that reading ahead never shows, and what EXPLAIN says."""

import xml.etree.ElementTree as xml
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import (
    DIGEST,
    JOIN,
    PARALLEL,
    assert_batched,
    assert_stock_rows,
    is_batched,
    make_boxes,
    node_types,
    replays,
    using,
    wait_until,
)


@pytest.mark.parametrize(
    ("kind", "columns", "disabled"),
    [
        ("Index Scan", "b.id", "bitmapscan"),
        ("Index Only Scan", "b.b", "bitmapscan"),
        ("Bitmap Heap Scan", "b.id", "indexscan"),
    ],
)
def test_each_kind_of_scan(db, device, kind, columns, disabled):
    db.set({f"enable_{disabled}": "off", "gpugist.device": device})
    query = f"SELECT w.id, {columns} FROM windows w JOIN boxes b ON b.b && w.b"
    assert kind in node_types(db, query)
    found = assert_batched(db, query)
    assert (found["Heap Fetches Skipped"] > 0) == (kind == "Index Only Scan")


def test_index_only_scan_reads_the_heap_where_the_map_does_not_vouch(db):
    make_boxes(db, "lots", 20000, 15)
    db.rows("DELETE FROM lots WHERE id % 3 = 0 AND id < 9000; SET enable_bitmapscan = off")
    found = assert_batched(db, "SELECT w.id, l.b FROM windows w JOIN lots l ON l.b && w.b")
    assert 0 < found["Heap Fetches Skipped"] < found["Kernel Pairs"]


def test_included_columns(db):
    make_boxes(db, "lots", 5000, 30, index=False)
    db.rows("CREATE INDEX ON lots USING gist (b) INCLUDE (id); SET enable_bitmapscan = off")
    query = "SELECT w.id, l.id, l.b FROM windows w JOIN lots l ON l.b && w.b AND l.id % 2 = 0"
    assert "Index Only Scan" in node_types(db, query)
    assert_batched(db, query)


@pytest.mark.parametrize("work_mem", ["64kB", "64MB"])
@pytest.mark.parametrize(
    "columns", ["l.*, w.*", "l, w", "l.ctid, l.tableoid::regclass, w.ctid", "l.late, l.note", "1"]
)
def test_columns_of_every_kind(db, columns, work_mem):
    db.rows("""
        CREATE TABLE lots AS SELECT 1 AS gone, id, nullif(repeat('x', id % 900), '') AS note, b,
                                    ARRAY[id, NULL] AS list, id::text::name AS label FROM boxes;
        CREATE INDEX ON lots USING gist (b);
        ALTER TABLE lots DROP gone, ADD late text DEFAULT 'added later';
        UPDATE lots SET late = NULL WHERE id % 5 = 0; ANALYZE lots""")
    db.set({"work_mem": work_mem})
    assert_batched(db, f"SELECT {columns} FROM windows w JOIN lots l ON l.b && w.b")


def test_row_header_columns_stay_with_the_stock_scan(db):
    assert_stock_rows(db, "SELECT w.id, b.xmin FROM windows w JOIN boxes b ON b.b && w.b")


@pytest.mark.parametrize("size", [1, 7, 1999, 2000])
def test_batch_size(db, size):
    db.set({"gpugist.batch_size": size})
    assert assert_batched(db, JOIN)["Batches"] == -(-2000 // size)


def test_an_inner_join_never_sees_rows_without_a_match(db):
    (replay,) = replays(db.plan_nodes(JOIN))
    matched = len({window for window, _ in db.rows(JOIN)})
    assert replay["Probes"] == 2000 and matched <= replay["Actual Loops"] <= matched + 1 < 2000


def test_left_join_and_outer_order(db):
    query = """SELECT w.id FROM (SELECT * FROM windows ORDER BY id DESC OFFSET 0) w
               LEFT JOIN boxes b ON b.b && w.b"""
    assert_batched(db, query)
    ids = db.rows(query)
    assert ids == sorted(ids, reverse=True)


def test_rescans_with_a_parameter_from_above(db):
    assert_batched(
        db,
        """SELECT g, (SELECT sum(b.id) FROM windows w JOIN boxes b ON b.b && (w.b + point(g, 0))
                                     WHERE w.id % 4 <> g) FROM generate_series(0, 5) g""",
    )


def test_joins_feeding_joins_and_common_table_expressions(db):
    query = f"""WITH first (w, b) AS MATERIALIZED ({JOIN} WHERE w.id < 500)
                SELECT count(*), sum(d.id) FROM first, windows w, boxes c, boxes d
                WHERE w.id = first.w AND c.b && w.b AND d.b && c.b"""
    assert_batched(db, query)
    assert len(replays(db.plan_nodes(query))) >= 2


def test_memoize_is_replaced(db):
    db.rows("""
        CREATE TABLE plots AS SELECT id, ST_Expand(b[0]::geometry, 7) AS g FROM boxes;
        CREATE INDEX ON plots USING gist (g);
        CREATE TABLE orders AS SELECT id, id % 3 * 300 AS x FROM generate_series(1, 9000) id;
        ANALYZE plots, orders""")
    query = "SELECT o.id, p.id FROM orders o JOIN plots p ON p.g && ST_Point(o.x, 500)"
    with using(db, {"gpugist.mode": "off"}):
        assert "Memoize" in node_types(db, query)
    assert "Memoize" not in node_types(db, query)
    assert_batched(db, query)


def test_parallel_workers_batch_and_report(db, device):
    db.set({**PARALLEL, "gpugist.device": device, "parallel_leader_participation": "off"})
    assert "Gather" in node_types(db, DIGEST)
    assert assert_batched(db, DIGEST)["Probes"] == 2000


def test_auto_probes_the_large_index_with_the_small_table(db):
    make_boxes(db, "few", 500, 1)
    db.set({"gpugist.mode": "auto"})
    for tables in ("few f JOIN boxes b", "boxes b JOIN few f"):
        (replay,) = replays(db.plan_nodes(f"SELECT f.id, b.id FROM {tables} ON b.b && f.b"))
        assert replay["Relation Name"] == "boxes"


def test_auto_prices_a_batched_join_below_a_stock_one(db):
    costs = {}
    for mode in ("off", "auto"):
        db.set({"gpugist.mode": mode})
        costs[mode] = db.plan_nodes(JOIN, "COSTS")[0]["Total Cost"]
    assert costs["auto"] < costs["off"]


def test_auto_leaves_a_few_probes_to_the_stock_scan(db):
    db.set({"gpugist.mode": "auto"})
    assert not is_batched(
        db, "SELECT FROM generate_series(1, 3) i JOIN boxes b ON b.b && box(point(i, i))"
    )


def test_a_guessed_row_count_does_not_switch_jit_on(db):
    db.set({"jit": "on", "jit_above_cost": 1000})
    assert "JIT" not in db.value(f"EXPLAIN (FORMAT JSON) {DIGEST}")[0]
    db.set({"jit_above_cost": 0, "jit_inline_above_cost": 0, "jit_optimize_above_cost": 0})
    assert_batched(db, f"{JOIN} WHERE (b.id + w.id) % 3 = 0")


def test_cached_plans_follow_the_mode(db):
    db.rows(f"SET plan_cache_mode = force_generic_plan; PREPARE near AS {JOIN}")
    for mode, batched in (("force", True), ("off", False), ("auto", True)):
        db.set({"gpugist.mode": mode})
        assert is_batched(db, "EXECUTE near") == batched


FAILS_LATE = (
    "SELECT w.id FROM windows w JOIN boxes b ON b.b && (w.b * point(1 + 0 / (w.id - 1000), 0))"
)


def test_an_error_beyond_a_limit_does_not_show(db):
    assert len(db.rows(f"{FAILS_LATE} LIMIT 5")) == 5
    assert len(db.rows(f"{JOIN} WHERE 1 / (w.id - 40) < 5 LIMIT 5")) == 5
    assert db.value(f"SELECT EXISTS ({FAILS_LATE})")


def test_an_error_beyond_what_is_fetched_does_not_show(db):
    assert is_batched(db, FAILS_LATE)
    db.rows(f"BEGIN; DECLARE c CURSOR FOR {FAILS_LATE}")
    assert len(db.rows("FETCH 5 FROM c")) == 5
    db.rows(f"COMMIT; DO $$ DECLARE n int; BEGIN {FAILS_LATE} INTO n; END $$")


def test_batches_start_small_under_a_limit(db):
    nodes = db.plan_nodes(f"{JOIN} LIMIT 100")
    (replay,) = replays(nodes)
    read = next(node["Actual Rows"] for node in nodes if node.get("Alias") == "w")
    assert replay["Stock Probes"] == 0 and replay["Batches"] > 3 and read < 2 * replay["Probes"]


def test_scrollable_and_held_cursors(db):
    db.set({"gpugist.batch_size": 50})
    db.rows(f"BEGIN; DECLARE c SCROLL CURSOR WITH HOLD FOR {JOIN}")
    first = db.rows("FETCH 300 FROM c")
    assert db.rows("FETCH BACKWARD 299 FROM c") == first[-2::-1]
    db.rows("COMMIT; MOVE ABSOLUTE 0 IN c")
    assert sorted(db.rows("FETCH ALL FROM c")) == sorted(db.rows(JOIN))


@pytest.mark.parametrize(
    "outer",
    [
        "(SELECT id, b, nextval('numbers') FROM windows)",
        "(SELECT id, b FROM windows FOR UPDATE)",
        "(SELECT id, b FROM windows WHERE random() < 2)",
    ],
)
def test_volatile_functions_and_row_locks_do_not_run_early(db, outer):
    db.rows("CREATE SEQUENCE numbers")
    query = f"SELECT count(w) FROM {outer} w JOIN boxes b ON b.b && w.b"
    assert "Nested Loop" in node_types(db, query) and not is_batched(db, query)


def test_row_security_runs_before_the_query_s_own_filter(db):
    make_boxes(db, "secret", 5000, 30)
    db.rows("""
        BEGIN; CREATE ROLE guest; GRANT USAGE ON SCHEMA test TO guest; GRANT SELECT ON secret,
            windows TO guest;
        ALTER TABLE windows ENABLE ROW LEVEL SECURITY; CREATE POLICY own
            ON windows USING (id % 2 = 0);
        SET ROLE guest""")
    assert_batched(
        db,
        "SELECT w.id, s.id FROM windows w JOIN secret s ON s.b && w.b WHERE 1 / (1 - w.id % 2) = 1",
    )
    db.rows("ROLLBACK")


def test_update_rechecks_a_row_that_changed_meanwhile(db, cluster):
    db.rows("""CREATE TABLE lots AS SELECT id, 0 AS visits, b FROM boxes WHERE id <= 3000;
               CREATE INDEX ON lots USING gist (b); ANALYZE lots""")
    update = """UPDATE test.lots l SET visits = visits + 1 FROM windows w
                WHERE l.b && w.b RETURNING l.id, visits"""
    assert is_batched(db, update)
    met = [id for (id,) in db.rows("SELECT DISTINCT l.id FROM windows w JOIN lots l ON l.b && w.b")]
    other = cluster.connect()
    other.rows("BEGIN; UPDATE test.lots SET visits = 10 WHERE id = %s", met[0])
    other.rows("UPDATE test.lots SET b = b + point(5000, 0) WHERE id = %s", met[1])
    with ThreadPoolExecutor() as pool:
        updated = pool.submit(db.rows, update)
        wait_until(lambda: other.value("SELECT pg_blocking_pids(%s)", db.pid))
        other.rows("COMMIT")
    assert dict(updated.result()) == {met[0]: 11} | dict.fromkeys(met[2:], 1)


def test_explain_in_every_format(db, device):
    db.set({"gpugist.device": device})
    explain = {
        form: "\n".join(
            str(line) for (line,) in db.rows(f"EXPLAIN (ANALYZE, VERBOSE, FORMAT {form}) {JOIN}")
        )
        for form in ("TEXT", "YAML", "XML")
    }
    assert (
        "(GpuGistReplay) on public.boxes b" in explain["TEXT"]
        and f"Device: {device}" in explain["TEXT"]
    )
    assert "Index Cond: (b.b && w.b)" in explain["TEXT"]
    assert "Probes: 2000" in explain["YAML"] and f'- Device: "{device}"' in explain["YAML"]
    assert (
        xml.fromstring(explain["XML"]).findtext(".//{*}Devices/{*}Device/{*}Probes-Run") == "2000"
    )

    (replay,) = replays(db.plan_nodes(JOIN, "ANALYZE"))
    assert {
        "Probes",
        "Stock Probes",
        "Device Probes",
        "Kernel Pairs",
        "Exact Pairs",
        "Pages Imaged",
        "Bytes Paged In",
    } <= replay.keys()
    (route,) = replay["Devices"]
    assert route["Device"] == device and route["Batches Run"] == 1 and route["Search Time"] > 0
    assert "Probes" not in replays(db.plan_nodes(JOIN, "VERBOSE"))[0]


def test_index_statistics_keep_counting(db):
    db.rows("BEGIN")
    rows = db.rows(JOIN)
    for counter, expected in (
        ("numscans", 2000),
        ("tuples_returned", len(rows)),
        ("tuples_fetched", len(rows)),
    ):
        assert db.value(f"SELECT pg_stat_get_xact_{counter}('boxes_b'::regclass)") == expected
    db.rows("ROLLBACK")
