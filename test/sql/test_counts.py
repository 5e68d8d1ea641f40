"""Counts that make no rows."""

import pytest

from helpers import DEVICE, PARALLEL, assert_batched, assert_stock_rows, counts, replays
from test_exact import areas_make, points_make

INSIDE = "ST_Intersects(a.geom, p.geom)"
JOIN = f"areas a JOIN points p ON {INSIDE}"
BY_AREA = f"SELECT a.id, count(*) FROM {JOIN} GROUP BY 1"


@pytest.fixture
def tables(db):
    areas_make(db)
    points_make(db, count=3000)
    db.rows("INSERT INTO areas VALUES (0, NULL), (-1, ST_MakeEnvelope(90, 0, 91, 1, 4326))")


def only_counts(db, query):
    nodes = replays(db.plan_nodes(query, "VERBOSE"))
    assert nodes, query
    return all(node["Counts Only"] for node in nodes)


def rows_returned(db, query):
    return sum(node["Actual Rows"] * node["Actual Loops"] for node in replays(db.plan_nodes(query)))


@pytest.mark.parametrize("route", ["cpu", DEVICE])
def test_counts_skip_the_rows_and_the_heap(db, tables, route):
    db.set({"gpugist.device": route})
    for query in (
        f"SELECT count(*) FROM {JOIN}",
        BY_AREA,
        f"SELECT a.id % 4, count(*) + 1, count(*) FROM {JOIN} GROUP BY 1 HAVING count(*) > 5",
        f"SELECT a.id, count(*) FROM areas a LEFT JOIN points p ON {INSIDE} GROUP BY 1",
        f"SELECT id, (SELECT count(*) FROM points p WHERE {INSIDE}) FROM areas a",
        f"SELECT id, n FROM areas a, LATERAL (SELECT count(*) FROM points p WHERE {INSIDE}) s (n)",
        "SELECT count(*) FROM areas a JOIN points p ON ST_DWithin(p.geom, ST_Centroid(a.geom), 3)",
        "SELECT count(*) FROM areas a JOIN points p ON a.geom && p.geom",
        "SELECT count(*) FROM points WHERE ST_Within(geom, ST_MakeEnvelope(1, 1, 20, 9, 4326))",
    ):
        found = assert_batched(db, query)
        assert only_counts(db, query) and rows_returned(db, query) <= 48, query
        assert found["Heap Fetches Skipped"] > 4 * found["Exact Pairs"], query


@pytest.mark.parametrize(
    "settings",
    [
        {"enable_hashagg": "off"},
        {"gpugist.batch_size": 3},
        {"work_mem": "64kB"},
        {"default_transaction_isolation": "serializable"},
        {"jit": "on", "jit_above_cost": 0},
        PARALLEL,
    ],
)
def test_counts_under_other_plans(db, tables, settings):
    db.set(settings)
    for query in (
        BY_AREA,
        f"SELECT count(*) FROM {JOIN}",
        f"SELECT count(*) FROM {JOIN} AND a.id < 0",
    ):
        assert_stock_rows(db, query)
        assert only_counts(db, query)


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT count(*) FROM {JOIN} AND p.id % 2 = 0",
        f"SELECT count(*), sum(a.id) FROM {JOIN}",
        f"SELECT count(*) FILTER (WHERE a.id > 3) FROM {JOIN}",
        f"SELECT count(p.id) FROM {JOIN}",
        f"SELECT p.id % 2, count(*) FROM {JOIN} GROUP BY 1",
        f"SELECT a.id, count(*) FROM {JOIN} GROUP BY ROLLUP (1)",
        f"SELECT count(*) > 0 FROM {JOIN} GROUP BY a.id * 2 + random() < 0",
        f"SELECT count(*) FROM areas a WHERE EXISTS (SELECT FROM points p WHERE {INSIDE})",
        f"SELECT count(*) FROM (SELECT FROM {JOIN} LIMIT 50) s",
        f"SELECT count(*) FROM areas a LEFT JOIN points p ON {INSIDE} WHERE p.id IS NULL",
    ],
)
def test_anything_more_than_a_count_gets_rows(db, tables, query):
    assert_stock_rows(db, query)
    assert not only_counts(db, query)


def test_row_security_turns_the_shortcut_off(db):
    db.rows("""
        CREATE TABLE stays AS SELECT g % 50 AS room, g AS guest FROM generate_series(1, 3000) g;
        CREATE INDEX ON stays USING gist (room); ANALYZE stays;
        CREATE POLICY some_rooms ON stays USING (room < 20);
        GRANT USAGE ON SCHEMA test TO pg_monitor; GRANT SELECT ON stays TO pg_monitor;
        SET enable_hashjoin = off; SET enable_mergejoin = off; SET ROLE pg_monitor""")
    query = "SELECT count(*) FROM generate_series(0, 49) r JOIN stays ON room = r"
    assert only_counts(db, query) and db.value(query) == 3000
    db.rows("RESET ROLE; ALTER TABLE stays ENABLE ROW LEVEL SECURITY; SET ROLE pg_monitor")
    assert not only_counts(db, query) and db.value(query) == 1200


@pytest.mark.parametrize("route", ["cpu", DEVICE])
def test_the_heap_answers_where_the_map_does_not(db, cluster, tables, route, request):
    db.set({"gpugist.device": route})
    db.rows("SELECT gpugist.prewarm('points')")
    all_visible = counts(db, BY_AREA)["Heap Fetches Skipped"]
    other = cluster.connect()
    request.addfinalizer(other.close)
    other.rows("BEGIN; INSERT INTO test.points SELECT -id, geom FROM test.points WHERE id % 9 = 0")
    db.rows("""DELETE FROM points WHERE id BETWEEN 500 AND 900;
               UPDATE points SET geom = ST_Translate(geom, 1, 0) WHERE id BETWEEN 2000 AND 2100""")
    assert 0 < assert_batched(db, BY_AREA)["Heap Fetches Skipped"] < 0.9 * all_visible
    db.rows("DELETE FROM points WHERE id % 20 = 0")
    assert assert_batched(db, BY_AREA)["Heap Fetches Skipped"] == 0


def test_a_whole_subtree_is_decided_at_once(db):
    """So the points of a leaf that is wholly outside are no pairs of ours or of PostGIS."""
    areas_make(db, ["POLYGON((-2 -2,40 -2,-2 20,-2 -2))"])
    points_make(db, count=30000)
    found = assert_batched(db, f"SELECT count(*) FROM {JOIN} AND a.id = 1")
    matches = db.value(f"SELECT count(*) FROM {JOIN} AND a.id = 1")
    assert found["Kernel Pairs"] + found["Exact Pairs"] < 1.1 * matches < 25000


def test_partitions_are_counted(db, tables):
    db.rows("""
        CREATE TABLE parts (LIKE points) PARTITION BY RANGE (id);
        CREATE TABLE first PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (1500);
        CREATE TABLE second PARTITION OF parts FOR VALUES FROM (1500) TO (2990);
        CREATE TABLE unindexed PARTITION OF parts DEFAULT;
        INSERT INTO parts TABLE points;
        CREATE INDEX ON first USING gist (geom); CREATE INDEX
            ON second USING gist (geom); ANALYZE""")
    query = f"SELECT a.id, (SELECT count(*) FROM parts p WHERE {INSIDE}) FROM areas a"
    assert_batched(db, query)
    assert only_counts(db, query)


def test_a_cached_plan_counts_with_gpugist_off(db, tables):
    db.rows(f"PREPARE counted AS {BY_AREA}")
    batched = sorted(db.rows("EXECUTE counted"))
    db.set({"gpugist.mode": "off"})
    assert sorted(db.rows("EXECUTE counted")) == batched == sorted(db.rows(BY_AREA))
