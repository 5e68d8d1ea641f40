"""Prepared geometries are shared by all sessions, and none outlives its value."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest

from helpers import (
    ONE_OF_EACH_BACK_END,
    assert_batched,
    assert_stock_rows,
    counts,
    device_row,
    forced,
    is_batched,
    server,
    stat,
    wait_until,
)

# Every `turn` gives values of one size and nearly one box, which hold other points.
FLOWER = """
    CREATE FUNCTION flower(x float8, turn float8, vertices int) RETURNS geometry LANGUAGE sql AS $$
      SELECT ST_SetSRID(ST_MakePolygon(ST_AddPoint(l, ST_StartPoint(l))), 4326) FROM (
        SELECT ST_MakeLine(ST_Point(x + r * cos(t), r * sin(t)) ORDER BY t) AS l
        FROM generate_series(1, vertices) i, LATERAL (SELECT 2 * pi() * i / vertices AS t) t,
          LATERAL (SELECT 0.7 + 0.3 * sin(9 * t + turn) AS r) r) s $$"""
ZONES = """
    CREATE TABLE zones (id int, geom geometry);
    ALTER TABLE zones ALTER geom SET STORAGE {storage};
    INSERT INTO zones SELECT i, flower(2 * i, {turn}, {vertices})
      FROM generate_series(1, {count}) i;
    CREATE INDEX ON zones USING gist (geom); ANALYZE zones"""
SPOTS = """
    CREATE TABLE spots AS SELECT i AS id,
      ST_Point(1 + random() * 2 * {count}, random() * 2 - 1, 4326) AS geom
    FROM generate_series(1, 1500) i;
    CREATE TABLE lots AS SELECT id, ST_Expand(geom, 0.01) AS geom FROM spots;
    CREATE INDEX ON spots USING gist (geom); CREATE INDEX ON lots USING gist (geom); ANALYZE"""
JOIN = """SELECT a.id, b.id FROM {} a, LATERAL (SELECT id FROM {} b
          WHERE ST_Intersects(a.geom, b.geom) OFFSET 0) b"""
BY_SPOT, BY_LOT, BY_ZONE = (
    JOIN.format(*tables) for tables in [("spots", "zones"), ("lots", "zones"), ("zones", "lots")]
)
LOOKUP = "SELECT id FROM zones WHERE ST_Contains(geom, ST_Point(2.1, 0.1, 4326))"
FUNCTION = """CREATE FUNCTION zone_of(at geometry) RETURNS int LANGUAGE plpgsql AS
              'BEGIN RETURN (SELECT min(id) FROM zones WHERE ST_Intersects(geom, at)); END'"""
BY_FUNCTION = "SELECT id, zone_of(geom) FROM spots WHERE id <= 200"
STORAGES = {"in its row": ("MAIN", 200), "toasted": ("EXTERNAL", 3000)}

# Values that lie in their rows are known by their bytes, so each test makes other ones.
TURNS = itertools.count(step=0.01)


def tables_make(db, storage="EXTERNAL", vertices=3000, count=4):
    db.set({"enable_seqscan": "off"})
    db.rows(FLOWER)
    turn = next(TURNS)
    db.rows(ZONES.format(storage=storage, turn=turn, vertices=vertices, count=count))
    db.rows(SPOTS.format(count=count))


@pytest.mark.parametrize("storage", STORAGES)
def test_another_session_finds_them_prepared(db, cluster, storage):
    tables_make(db, *STORAGES[storage])
    assert [counts(db, query)["Polygons Indexed"] for query in (BY_SPOT, BY_LOT)] == [4, 4]
    other = forced(cluster, settings={"search_path": "test, public", "enable_seqscan": "off"})
    for query in (BY_SPOT, BY_LOT, BY_ZONE):
        found = counts(other, query)
        assert found["Polygons Indexed"] == 0 and found["Kernel Pairs"] > 1000
    other.close()


TURNED = "flower(2 * id, 3, {vertices})"
REFILL = f"INSERT INTO zones SELECT id, {TURNED} FROM generate_series(1, 4) id"
CHANGES = {
    "updated": [f"UPDATE zones SET geom = {TURNED}"],
    "one vertex moved": [
        """UPDATE zones SET geom = ST_MakePolygon(ST_SetPoint(ST_ExteriorRing(geom),
             {vertices} / 2, ST_Point(2 * id - 3, 0, 4326)))"""
    ],
    "deleted": ["DELETE FROM zones", "VACUUM zones", REFILL],
    "truncated": ["TRUNCATE zones", REFILL],
    "rewritten": [f"ALTER TABLE zones ALTER geom TYPE geometry USING {TURNED}"],
    "vacuumed in full": [f"UPDATE zones SET geom = {TURNED}", "VACUUM FULL zones"],
    "re-created": ["DROP TABLE zones", ZONES],
    "in a transaction": ["BEGIN", f"UPDATE zones SET geom = {TURNED}"],
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_new_value_never_gets_an_old_ones(db, storage, change):
    storage, vertices = STORAGES[storage]
    tables_make(db, storage, vertices)
    db.rows(FUNCTION)
    before = [sorted(db.rows(query)) for query in (BY_SPOT, BY_LOT, BY_FUNCTION)]
    for statement in CHANGES[change]:
        db.rows(statement.format(storage=storage, vertices=vertices, turn=3, count=4))
    assert sorted(db.rows(BY_LOT)) != before[1]
    for query in (BY_SPOT, BY_LOT, BY_ZONE, BY_FUNCTION):
        assert_stock_rows(db, query)
    db.rows("ROLLBACK")
    assert_stock_rows(db, BY_SPOT)


def test_a_toast_pointer_that_is_given_out_again_names_another_value(db):
    """It takes 2^32 OIDs for that to happen, so this gives an old pointer new chunks by hand."""
    tables_make(db, count=1)
    db.rows("""CREATE TABLE turned (LIKE zones INCLUDING STORAGE);
               INSERT INTO turned SELECT 1, flower(2, 3, 3000)""")
    toast, donor = (
        db.value(
            "SELECT reltoastrelid::regclass::text FROM pg_class WHERE oid = %s::regclass", name
        )
        for name in ("zones", "turned")
    )
    before = sorted(db.rows(BY_SPOT))
    db.rows(f"""
        UPDATE pg_class SET relkind = 'r' WHERE oid = '{toast}'::regclass;
        UPDATE {toast} own
          SET chunk_data = (SELECT chunk_data FROM {donor} WHERE chunk_seq = own.chunk_seq);
        UPDATE pg_class SET relkind = 't' WHERE oid = '{toast}'::regclass""")
    db.rows("VACUUM zones")
    assert sorted(db.rows(BY_SPOT)) != before
    assert_stock_rows(db, BY_SPOT)


@pytest.mark.parametrize("device", ONE_OF_EACH_BACK_END)
def test_a_device_keeps_them(db, device):
    tables_make(db, vertices=20000)
    db.rows(BY_ZONE)
    db.set({"gpugist.device": device})
    assert counts(db, BY_ZONE)["Bytes Paged In"] > 4 * 20000 * 16
    assert assert_batched(db, BY_ZONE)["Bytes Paged In"] == 0


@pytest.fixture(scope="module")
def small():
    caps = {"gpugist.cache_size": "2MB", "gpugist.device_memory": "1MB"}
    with server(caps, 10, 10, extensions=True) as cluster:
        session = cluster.connect()
        tables_make(session, vertices=6000, count=24)
        session.close()
        yield cluster


def test_more_of_them_than_the_caps_allow_take_turns(small, device):
    db = forced(small, device, {"enable_seqscan": "off"})
    evictions = stat(db, "cache_evictions")
    for query in (BY_SPOT, BY_LOT, BY_ZONE):
        found = assert_batched(db, query)
        assert found["Kernel Pairs"] > 9 * found["Exact Pairs"]
    assert stat(db, "cache_evictions") > evictions and stat(db, "cache_bytes") <= 2 << 20
    assert device == "cpu" or device_row(db, "resident_bytes", device) <= 1 << 20


@pytest.mark.parametrize("end", ["error", "termination"])
def test_a_query_that_fails_leaves_none_pinned(small, end):
    db = forced(small, settings={"enable_seqscan": "off"})
    other = forced(small, settings={"enable_seqscan": "off", "work_mem": "64MB"})
    pid = other.value("SELECT pg_backend_pid()")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(other.rows, f"SELECT pg_sleep(60) FROM ({BY_ZONE}) s")
        sleeps = "SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = %s"
        wait_until(lambda: db.value(sleeps, pid))
        db.rows(f"SELECT pg_{'cancel' if end == 'error' else 'terminate'}_backend(%s)", pid)
        assert isinstance(running.exception(), psycopg2.Error)
    wait_until(
        lambda: (
            not db.value(
                "SELECT count(*) FROM pg_stat_activity WHERE pid = %s AND state = 'active'", pid
            )
        )
    )
    db.rows("""DROP TABLE IF EXISTS late; CREATE TABLE late (LIKE zones INCLUDING STORAGE);
               INSERT INTO late SELECT id, ST_Reverse(geom) FROM zones WHERE id <= 3""")
    query = JOIN.format("late", "lots")
    assert counts(db, query)["Polygons Indexed"] > 0 == counts(db, query)["Polygons Indexed"]


@pytest.mark.parametrize("scan", ["enable_bitmapscan", "enable_indexscan"])
def test_one_lookup_is_answered_from_a_shape_that_is_asked_for_again(db, scan):
    tables_make(db)
    db.set({"gpugist.mode": "auto", scan: "off"})
    runs = [counts(db, LOOKUP) for _ in range(3)]
    assert [(run["Polygons Indexed"], run["Kernel Pairs"], run["Exact Pairs"]) for run in runs] == [
        *[(0, 0, 1), (1, 1, 0), (0, 1, 0)]
    ]
    assert db.rows(LOOKUP) == [(1,)]


@pytest.mark.parametrize("kind", ["geometry", "geography"])
@pytest.mark.parametrize(
    "test", ["ST_Intersects(geom, at)", "ST_CoveredBy(at, geom)", "ST_DWithin(at, geom, 0.05)"]
)
def test_a_function_that_looks_up_one_point_gains(db, kind, test):
    tables_make(db, vertices=600)
    db.rows(f"""
        INSERT INTO spots SELECT -id, ST_PointN(ST_ExteriorRing(geom), 7) FROM zones
          UNION ALL SELECT -9, 'SRID=4326;POINT EMPTY' UNION ALL SELECT -10, NULL;
        ALTER TABLE zones ALTER geom TYPE {kind} USING geom::{kind}; ANALYZE zones;
        CREATE FUNCTION zone_of(at {kind}) RETURNS int LANGUAGE plpgsql AS
          'BEGIN RETURN (SELECT min(id) FROM zones WHERE {test}); END'""")
    db.set({"gpugist.mode": "auto"})
    before = stat(db, "kernel_pairs")
    assert_stock_rows(db, BY_FUNCTION)
    assert stat(db, "kernel_pairs") - before > 150


def test_a_lookup_among_small_shapes_keeps_its_plan(db):
    tables_make(db, "MAIN", 20)
    db.set({"gpugist.mode": "auto"})
    assert not is_batched(db, LOOKUP)


def test_a_lookup_raises_the_error_of_postgis_for_unequal_srids(db):
    tables_make(db)
    db.set({"gpugist.mode": "auto"})
    assert [db.rows(LOOKUP) for _ in range(3)] == [[(1,)]] * 3
    with pytest.raises(psycopg2.Error, match="mixed SRID"):
        db.rows(LOOKUP.replace("4326", "3857"))
