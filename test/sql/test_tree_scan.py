"""The tree scan: a tree built for the query, beneath sub-selects and plain nested loops."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pytest

from helpers import PARALLEL, assert_rows, assert_stock_rows, stock_rows, using, wait_until
from kinds import KINDS, OPERANDS, asks_create, scattered

DISTANCE = "ST_Distance(s.geom, t.geom)"
NEAR = "ST_DWithin(s.geom, t.geom, 4)"
SMALL = {"work_mem": "64kB", "hash_mem_multiplier": 1}


@pytest.fixture
def tables(db):
    """Half of the sites lie on a grid, so that distances tie."""
    db.rows("""
        CREATE TABLE sites AS SELECT id, id % 7 AS kind, 'site ' || id AS name,
          CASE WHEN id % 97 = 0 THEN NULL WHEN id % 89 = 0 THEN 'SRID=4326;POINT EMPTY'
               WHEN id % 2 = 0 THEN ST_SnapToGrid(g, 5) WHEN id % 5 = 0 THEN ST_Buffer(g, 2, 2)
               ELSE g END AS geom
          FROM (SELECT id, ST_Point(random() * 60, random() * 60, 4326) AS g
                FROM generate_series(1, 700) id) s;
        CREATE TABLE trips AS SELECT id, id % 7 AS kind,
          CASE id WHEN 20 THEN NULL WHEN 30 THEN 'SRID=4326;POINT EMPTY'::geometry
               ELSE ST_Point(floor(random() * 60), floor(random() * 60), 4326) END AS geom
          FROM generate_series(1, 60) id;
        ANALYZE sites, trips""")


def tree_counts(session, query):
    """Runs the query, and sums the numbers on its tree scans."""
    total = Counter()
    for node in session.plan_nodes(query, "ANALYZE, VERBOSE, TIMING OFF"):
        if node.get("Custom Plan Provider") == "GpuGistTreeScan":
            total.update({key: value for key, value in node.items() if type(value) is int})
            total["nodes"] += 1
    return total


def assert_tree(session, query, stock_share=0.1, expected=None):
    """The rows are PostgreSQL's, and came from a tree on the device that was asked for."""
    assert_rows(session, query, expected or stock_rows(session, query))
    found = tree_counts(session, query)
    assert found["Trees Built"] > 0, query
    assert found["Stock Probes"] <= stock_share * found["Probes"], (query, found)
    on_device = session.value("SHOW gpugist.device") not in ("cpu", "auto")
    assert (found["Device Probes"] > 0) == on_device and found["Fallbacks"] == 0
    return found


def assert_stock_error(session, query, message):
    for mode in ("off", "force"):
        with using(session, {"gpugist.mode": mode}), pytest.raises(psycopg2.Error, match=message):
            session.rows(query)


def nearest(order=DISTANCE, ending="LIMIT 3", source="sites s", where="true", trips="trips"):
    return f"""SELECT t.id, ARRAY(SELECT (s.id, {order})::text FROM {source} WHERE {where}
               ORDER BY {order}, s.id DESC {ending}) FROM {trips} t"""


def each_trip(sub_select):
    return f"SELECT t.id, ({sub_select}) FROM trips t"


NEAREST = [
    nearest(),
    nearest("ST_Distance(t.geom, s.geom)", "OFFSET t.kind LIMIT t.id % 4 + 1"),
    nearest("s.geom <-> t.geom", where="s.kind = t.kind AND s.name LIKE '%1%'"),
    nearest("ST_Distance(s.geom::geography, t.geom::geography)", where="s.id % 4 = 3"),
    nearest("ST_DistanceSphere(t.geom, s.geom)", where="s.id % 4 = 3"),
    nearest("t.geom::geography <-> s.geom::geography", where="s.id % 4 = 3"),
    nearest(where="s.id IN (89, 97, 178, 194, 5, 6)", ending="LIMIT 5"),
    nearest(source="(SELECT * FROM sites ORDER BY id LIMIT 300) s"),
    nearest(source="(SELECT s.* FROM sites s JOIN trips o USING (id)) s"),
    "WITH c AS MATERIALIZED (SELECT *, random() FROM sites) " + nearest(source="c s"),
    f"""SELECT t.id, n.* FROM trips t LEFT JOIN LATERAL (SELECT s.id, {DISTANCE} FROM sites s
        ORDER BY 2 FETCH FIRST 2 ROWS WITH TIES) n ON true""",
    each_trip(f"SELECT min({DISTANCE}) FROM sites s WHERE s.id <> t.id"),
    each_trip(f"SELECT min({DISTANCE}) FROM (TABLE sites UNION ALL TABLE sites) s"),
    each_trip(f"SELECT min({DISTANCE}) FROM sites s"),
]
MATCHES = [
    each_trip(f"SELECT count(*) FROM sites s WHERE {NEAR}"),
    each_trip("SELECT sum(id) FROM sites s WHERE ST_DWithin(t.geom, s.geom, s.kind)"),
    each_trip("SELECT name FROM sites s WHERE ST_Intersects(s.geom, t.geom) LIMIT 1"),
    each_trip(f"EXISTS (SELECT FROM sites s WHERE {NEAR} AND s.kind = t.kind)"),
    each_trip(f"ARRAY(SELECT (s, s.ctid)::text FROM sites s WHERE {NEAR} AND name LIKE '%2%')"),
    each_trip(
        """SELECT count(*) FROM sites s WHERE id % 4 = 3
           AND ST_DWithin(s.geom::geography, t.geom::geography, t.kind * 1e5)"""
    ),
    nearest(where=NEAR),
    f"SELECT t.id, s.id FROM trips t LEFT JOIN sites s ON {NEAR} LIMIT 5000",
    f"SELECT id FROM trips t WHERE NOT EXISTS (SELECT FROM sites s WHERE {NEAR} AND s.kind = 1)",
]


def test_rows_are_those_of_the_stock_scan(db, tables, device):
    db.set({"gpugist.device": device})
    for query in NEAREST + MATCHES:
        assert assert_tree(db, query)["Batches"] > 0, query


def test_each_class_needs_no_index(db):
    asks_create(db, 25)
    db.rows("ANALYZE asks")
    searched = 0
    for kind in [kind for kind in KINDS if not kind.more]:
        db.rows(f"CREATE TABLE {kind.name} AS {scattered(120, {'k': kind.key}, 6)}")
        for operand in (name for name, value in OPERANDS.items() if value == kind.key):
            db.rows(f"INSERT INTO {kind.name} (id, k) SELECT -id, {operand} FROM asks")
        for test in kind.tests:
            query = f"SELECT ARRAY(SELECT id FROM {kind.name} t WHERE {test}) FROM asks a"
            assert_stock_rows(db, query)
            searched += tree_counts(db, query)["Trees Built"]
        # The distance between two extremes overflows.
        for distance in kind.distances if kind.name != "extremes" else ():
            order = f"ORDER BY {distance}, id LIMIT 2"
            query = f"SELECT ARRAY(SELECT id FROM {kind.name} {order}) FROM asks a"
            assert_tree(db, query, stock_share=0.3)
    assert searched > 50


def test_a_source_beyond_work_mem_is_searched_in_parts(db, tables, device):
    db.set({"gpugist.device": device, **SMALL})
    for query in (NEAREST[0], NEAREST[-1], MATCHES[0], MATCHES[2], MATCHES[-2]):
        assert assert_tree(db, query, stock_share=0.4)["Trees Built"] > 1


def test_memory_does_not_grow_with_the_source(db, tables):
    db.set(SMALL)
    db.rows("""CREATE FUNCTION used(int) RETURNS numeric STABLE LANGUAGE sql
               AS 'SELECT sum(total_bytes) FROM pg_backend_memory_contexts'""")
    used = []
    for rows in (500, 500, 20000):
        db.rows(f"""DROP TABLE sites; CREATE TABLE sites AS SELECT id,
                    ST_Point(random() * 60, random() * 60, 4326) AS geom
                    FROM generate_series(1, {rows}) id""")
        least = f"(SELECT min({DISTANCE}) FROM sites s)::int"
        used.append(db.value(f"SELECT max(used({least})) FROM trips t WHERE id > 30"))
    assert used[2] - used[1] < 300_000


def test_a_probe_with_too_many_matches_goes_to_the_stock_scan(db, tables):
    db.rows(
        "INSERT INTO sites SELECT id, 0, '', ST_Point(0, 0, 4326) FROM generate_series(1, 1200) id"
    )
    db.set({"work_mem": "64kB", "hash_mem_multiplier": 100})
    query = each_trip(
        "SELECT count(*) FROM sites s WHERE ST_DWithin(s.geom, t.geom, t.id / 60 * 99)"
    )
    assert assert_tree(db, query)["Stock Probes"] == 2  # the other is empty
    db.rows("UPDATE trips SET geom = ST_Point(0, 0, 4326) WHERE id = 1")
    assert assert_tree(db, nearest())["Resumed Probes"] > 0


def test_partitions_each_get_a_tree(db, tables):
    db.rows("""CREATE TABLE split (LIKE sites) PARTITION BY HASH (id);
               CREATE TABLE split_0 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 0);
               CREATE TABLE split_1 PARTITION OF split FOR VALUES WITH (MODULUS 2, REMAINDER 1);
               INSERT INTO split TABLE sites; ANALYZE split""")
    for query in (nearest(source="split s"), nearest(source="split s", where=NEAR)):
        assert assert_tree(db, query)["Trees Built"] == 2


@pytest.mark.parametrize(
    "where", ["s.id % 50 = 3", "s.name LIKE '%77%' AND s.id <> t.id", "s.id = 97"]
)
def test_a_rare_filter_gets_a_tree_beside_the_index(db, tables, where):
    db.rows("CREATE INDEX ON sites USING gist (geom); DELETE FROM trips WHERE id IN (20, 30)")
    db.set({"enable_sort": "off"})
    order = "s.geom <-> t.geom"
    query = each_trip(f"ARRAY(SELECT {order} FROM sites s WHERE {where} ORDER BY {order} LIMIT 3)")
    assert_stock_rows(db, query)
    assert tree_counts(db, query)["Probes"] == 58
    db.rows("BEGIN ISOLATION LEVEL SERIALIZABLE")
    assert tree_counts(db, query)["Trees Built"] == 0
    db.rows("COMMIT")


def test_a_partial_index_keeps_its_predicate(db, tables):
    db.rows("CREATE INDEX ON sites USING gist (geom) WHERE kind = 1")
    db.set({"enable_sort": "off"})
    rest = "FROM sites s WHERE kind = 1 AND id % 10 = 3 ORDER BY 1 LIMIT 1"
    assert_stock_rows(db, each_trip(f"SELECT s.geom <-> t.geom {rest}"))


def test_the_calls_errors_come_where_the_stock_scan_raises_them(db, tables):
    first = each_trip("SELECT id FROM sites s WHERE ST_DWithin(s.geom, t.geom, 20) LIMIT 1")
    negative = each_trip("SELECT count(*) FROM sites s WHERE ST_DWithin(s.geom, t.geom, 50 - t.id)")
    assert_stock_error(db, negative, "less than zero")
    db.rows("INSERT INTO sites VALUES (701, 1, '', ST_Point(1000, 1000, 3857))")
    for query in (NEAREST[0], MATCHES[0], MATCHES[-2]):
        assert_stock_error(db, query, "mixed SRID")
    assert_tree(db, nearest(where="s.id < t.id + 600"))
    assert_tree(db, f"{first} WHERE t.id <> 30")
    db.rows("DELETE FROM sites WHERE id = 701")
    db.rows("INSERT INTO trips VALUES (61, 1, ST_Point(1000, 1000, 3857))")
    for query in (NEAREST[0], MATCHES[0], MATCHES[-2]):
        assert_stock_error(db, query, "mixed SRID")


def test_a_distance_overflows_as_in_the_stock_scan(db, tables):
    db.rows("INSERT INTO sites (id) VALUES (-2147483640)")
    assert_stock_error(db, nearest("s.id <-> t.id"), "out of range")


@pytest.mark.parametrize(
    "where",
    [
        "s.id < t.id * 5 AND ST_DWithin(ST_Translate(s.geom, 1 / (s.id - 600), 0), t.geom, 4)",
        "s.id < 60 - t.id AND ST_DWithin(s.geom, ST_Translate(t.geom, 1 / (t.id - 60), 0), 4)",
        "1 / (s.id - 700) < 9 AND ST_DWithin(s.geom, t.geom, 30)",
        "(SELECT 1 / (s.id - 700)) < 9 AND ST_DWithin(s.geom, t.geom, 30)",
        "s.id < -t.id AND ST_DWithin(s.geom, t.geom, (SELECT id FROM sites))",
    ],
)
def test_what_the_stock_scan_does_not_reach_raises_no_error(db, tables, where):
    query = each_trip(f"SELECT id FROM sites s WHERE {where} LIMIT 1") + " WHERE id NOT IN (20, 30)"
    assert_stock_rows(db, query)
    assert tree_counts(db, query)["nodes"] == 1


def test_a_timeout_is_not_swallowed(db, tables):
    db.rows("""CREATE FUNCTION slow(g geometry) RETURNS geometry IMMUTABLE LANGUAGE plpgsql
               AS 'BEGIN PERFORM pg_sleep(0.2); RETURN g; END'""")
    db.set({"statement_timeout": "50ms"})
    with pytest.raises(psycopg2.errors.QueryCanceled):
        db.rows(
            each_trip("EXISTS (SELECT FROM sites s WHERE s.id < -t.id AND slow(s.geom) && t.geom)")
        )
    db.set({"statement_timeout": 0})


def test_a_key_is_not_computed_from_a_hidden_row(db, tables):
    db.rows("""
        CREATE FUNCTION spy(g geometry, id int) RETURNS geometry IMMUTABLE LANGUAGE plpgsql
          AS $$BEGIN IF id % 2 = 0 THEN RAISE NOTICE 'seen'; END IF; RETURN g; END$$;
        ALTER TABLE sites ENABLE ROW LEVEL SECURITY;
        CREATE POLICY odd ON sites USING (true)""")
    query = each_trip(
        "EXISTS (SELECT FROM sites s WHERE s.id > t.id AND spy(s.geom, s.id) && t.geom)"
    )
    for policy in ("id % 2 = 1", "id IN (SELECT generate_series(1, 700, 2))"):
        db.rows(f"ALTER POLICY odd ON sites USING ({policy})")
        db.connection.notices.clear()
        with using(db, {"role": "pg_read_all_data"}):
            assert_stock_rows(db, f"{query} WHERE id < 9")
        assert not db.connection.notices


def test_a_volatile_or_changing_source_gets_no_tree(db, tables):
    for source in (
        "(SELECT * FROM sites WHERE random() < 2) s",
        "(SELECT * FROM sites ORDER BY id LIMIT t.id) s",
    ):
        assert_stock_rows(db, nearest(source=source))
        assert tree_counts(db, nearest(source=source))["nodes"] == 0


def test_only_the_nearest_may_be_left_out(db, tables):
    for rest in (
        f"{DISTANCE} FROM sites s ORDER BY 1 DESC LIMIT 1",
        f"{DISTANCE} FROM sites s ORDER BY 1 NULLS FIRST LIMIT 1",
        f"{DISTANCE} FROM sites s ORDER BY s.id, 1 LIMIT 1",
        f"min({DISTANCE}) + count(*) FROM sites s",
        f"min({DISTANCE}) FILTER (WHERE s.kind = 2) FROM sites s",
        f"max({DISTANCE}) FROM sites s",
        f"max(d) FROM (SELECT DISTINCT {DISTANCE} AS d FROM sites s ORDER BY 1 LIMIT 4) s",
        f"d FROM (SELECT {DISTANCE} AS d FROM sites s ORDER BY 1 OFFSET 0) s WHERE d > 9 LIMIT 1",
    ):
        assert_stock_rows(db, each_trip(f"SELECT {rest}"))


def test_rows_that_cannot_be_read_ahead_are_searched_one_by_one(db, tables):
    assert assert_tree(db, f"{NEAREST[0]} WHERE random() < 2")["Batches"] == 0
    window = f"SELECT sum((SELECT count(*) FROM sites s WHERE {NEAR})) OVER () FROM trips t"
    assert assert_tree(db, window)["Trees Built"] == 1


def test_statements_that_change_rows(db, tables):
    for statement in (
        f"UPDATE trips t SET kind = (SELECT id FROM sites s ORDER BY {DISTANCE}, id LIMIT 1)",
        f"UPDATE sites t SET kind = (SELECT count(*) FROM sites s WHERE {NEAR}) WHERE id < 50",
        f"UPDATE sites s SET kind = 9 FROM trips t WHERE {NEAR}",
        f"DELETE FROM trips t USING sites s WHERE {NEAR} AND s.kind = 1",
    ):
        results = []
        for mode in ("off", "force"):
            db.rows(f"BEGIN; SET LOCAL gpugist.mode = {mode}")
            assert tree_counts(db, statement)["Trees Built"] == (mode == "force")
            results.append(
                db.rows("SELECT id, kind FROM trips UNION ALL SELECT id, kind FROM sites")
            )
            db.rows("ROLLBACK")
        assert sorted(results[0]) == sorted(results[1])


def test_a_row_that_changed_meanwhile_is_tested_again(cluster, db, tables):
    """Both rows match at first, and only the second still does once the other session commits."""
    db.rows("UPDATE sites SET geom = (SELECT geom FROM trips WHERE id = 9) WHERE id IN (1, 3)")
    with closing(cluster.connect()) as other, ThreadPoolExecutor() as pool:
        other.rows("""BEGIN; UPDATE test.sites SET geom = ST_Point(-99, 0, 4326) WHERE id = 1;
                      UPDATE test.sites SET name = 'changed' WHERE id = 3""")
        update = f"UPDATE sites s SET kind = 9 FROM trips t WHERE {NEAR}"
        counted = pool.submit(tree_counts, db, update)
        wait_until(lambda: other.value("SELECT pg_blocking_pids(%s)", db.pid))
        other.rows("COMMIT")
        assert counted.result()["Trees Built"] == 1
    assert db.rows("SELECT id, name FROM sites WHERE id IN (1, 3) AND kind = 9") == [(3, "changed")]


def test_workers_each_build_a_tree(db, tables):
    db.set(PARALLEL)
    query = f"SELECT t.id, s.id FROM sites t JOIN sites s ON {NEAR} AND s.id < 99"
    assert any(node["Node Type"] == "Gather" for node in db.plan_nodes(query, "COSTS OFF"))
    assert assert_tree(db, query)["Probes"] in (98, 700)


def test_large_shapes_are_prepared(db, tables):
    db.rows("UPDATE sites SET geom = ST_Buffer(geom, 9, 60) WHERE id < 30")
    assert assert_tree(db, MATCHES[2])["Kernel Pairs"] > 0


def test_auto_builds_a_tree_only_for_many_probes(db, tables):
    db.set({"gpugist.mode": "auto"})
    assert tree_counts(db, f"{NEAREST[0]} WHERE id + 0 = 1")["Trees Built"] == 0
    assert_tree(db, nearest(trips="(SELECT * FROM sites WHERE id < 400)"), stock_share=0.5)


def test_auto_leaves_a_scan_that_stops_at_once(db, tables):
    """Each probe would have 20,000 matches."""
    db.set({"gpugist.mode": "auto"})
    db.rows(
        "CREATE TABLE boxed AS SELECT box(point(0, 0), point(id, id)) AS b "
        "FROM generate_series(1, 20000) id; ANALYZE boxed"
    )
    query = each_trip("SELECT 1 FROM boxed WHERE b && box(point(0, t.kind / 9)) LIMIT 1")
    found = tree_counts(db, query)
    assert found["Stock Probes"] == found["Probes"] == 60 and found["Trees Built"] == 0


def test_a_cached_plan_follows_the_mode(db, tables):
    db.set({"gpugist.mode": "off"})
    db.rows(f"PREPARE near AS {NEAREST[0]}")
    for mode in ("off", "force", "off"):
        db.set({"gpugist.mode": mode})
        assert tree_counts(db, "EXECUTE near")["nodes"] == (mode == "force")
