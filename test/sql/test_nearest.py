"""Nearest neighbours, and searches that stop at their first matches."""

import psycopg2
import pytest

from helpers import (
    DEVICE,
    assert_batched,
    assert_first_run_batched,
    assert_stock_rows,
    counts,
    forced,
    is_batched,
    server,
)


@pytest.fixture
def db(db):
    db.rows("""
        CREATE TABLE sites AS SELECT id, b[0] AS p, b, circle(b) AS c, polygon(b) AS poly,
               ST_MakeLine(b[0]::geometry, b[1]::geometry) AS g FROM boxes WHERE id <= 6000;
        CREATE TABLE asks AS SELECT id, b[0] AS p, b[0]::geometry AS g FROM windows WHERE id <= 600;
        CREATE INDEX ON sites USING gist (p); CREATE INDEX ON sites USING gist (g);
        ANALYZE sites, asks""")
    return db


def nearest(distance, limit, where="true", table="sites", value=None):
    return f"""SELECT a.id, ARRAY(SELECT {value or distance} FROM {table} s WHERE {where}
                                  ORDER BY {distance} LIMIT {limit}) FROM asks a"""


@pytest.mark.parametrize(
    "distance",
    ["s.p <-> a.p", "s.b <-> a.p", "s.c <-> a.p", "s.poly <-> a.p", "s.g <-> a.g", "s.g <#> a.g"],
)
def test_each_distance(db, device, distance):
    db.rows(f"CREATE INDEX ON sites USING gist ({distance.split()[0][2:]})")
    db.set({"gpugist.device": device})
    for limit in (1, 20):
        found = assert_batched(db, nearest(distance, limit))
        assert found["Resumed Probes"] < 200


def test_distances_between_points_are_those_of_postgis_without_calling_it(db):
    db.rows("UPDATE sites SET g = ST_Force3D(p::geometry); SET track_functions = 'all'")
    query = nearest("s.g <-> a.g", 5)
    assert_batched(db, query)
    calls = "SELECT pg_stat_get_xact_function_calls('geometry_distance_centroid'::regproc)"
    db.rows("BEGIN")
    before = db.value(calls) or 0
    db.rows(query)
    assert 0 < db.value(calls) - before < 600
    db.rows("ROLLBACK")


def test_a_rare_filter_resumes_and_then_keeps_more(db, device):
    db.set({"gpugist.device": device})
    found = assert_batched(db, nearest("s.g <-> a.g", 2, "s.id % 20 < 1", value="s.id"))
    assert 50 < found["Resumed Probes"] < 200


def test_a_very_rare_filter_ends_in_the_stock_scan(db):
    db.rows("DELETE FROM asks WHERE id > 30")
    query = nearest("s.g <-> a.g", 3, "s.id % 2000 < 1", value="s.id")
    assert assert_batched(db, query, stock_share=1)["Stock Probes"] > 0


@pytest.mark.usefixtures("default_prices")
def test_auto_gives_up_diving_where_that_is_the_rule(db):
    db.set({"gpugist.mode": "auto", "enable_seqscan": "off"})
    db.rows("DELETE FROM asks WHERE id > 200; SELECT gpugist.prewarm('sites_p_idx')")
    query = nearest("s.p <-> a.p", 3, "s.id % 2000 < 1")
    assert 0 < assert_first_run_batched(db, query, stock_share=1)["Resumed Probes"] < 100


def test_thousands_of_ties(db):
    db.rows("INSERT INTO sites (id, p) SELECT -i, point(500, 500) FROM generate_series(1, 3000) i")
    query = """SELECT a.id, count(*), count(DISTINCT n.id) FROM asks a, LATERAL (SELECT id
               FROM sites s
               ORDER BY s.p <-> point(500 + a.id / 1e6::float8, 500) FETCH FIRST 2 ROWS WITH TIES) n
               WHERE a.id < 5 GROUP BY 1"""
    assert_batched(db, query, stock_share=1)
    assert db.rows(query)[0][1:] == (3000, 3000)


def test_an_index_only_scan_resumes(db):
    db.rows(
        """DELETE FROM sites WHERE id % 4 > 0 AND id < 3000; CREATE INDEX
           ON sites USING gist ((b[1]))"""
    )
    query = nearest("s.p <-> a.p", 4, "s.p[0]::int % 9 < 1", value="s.p::text")
    db.rows("VACUUM (INDEX_CLEANUP off) sites")
    assert "Index Only Scan" in [node["Node Type"] for node in db.plan_nodes(query)]
    found = assert_batched(db, query)
    assert found["Resumed Probes"] > 0 and found["Heap Fetches Skipped"] > 0


@pytest.mark.parametrize("where", ["true", "s.g IS NOT NULL", "s.g ~ a.g"])
def test_empty_and_null_keys_come_last(db, where):
    db.rows("DELETE FROM sites WHERE id > 20")
    db.rows("""SET enable_seqscan = off; REINDEX TABLE sites;
               INSERT INTO sites (id, g) VALUES (-1, NULL), (-2, 'POINT EMPTY'), (-3, NULL)""")
    for distance in ("s.g <-> a.g", "s.g <#> a.g"):
        assert_batched(db, nearest(distance, 30, where), stock_share=1)


@pytest.mark.parametrize("wild", ["NaN,NaN", "Infinity,3", "1e300,3"])
def test_a_wild_built_in_key_leaves_the_order_to_the_stock_scan(db, wild):
    db.rows("INSERT INTO sites (p) VALUES (%s)", wild)
    assert_stock_rows(db, nearest("s.p <-> a.p", 3))
    assert counts(db, nearest("s.p <-> a.p", 3))["Stock Probes"] == 600


def test_a_distance_that_is_not_reached_raises_no_error(db):
    db.rows("INSERT INTO sites (g) VALUES (ST_Point(5000, 5000, 4326))")
    assert_batched(db, nearest("s.g <-> a.g", 3))
    db.rows("INSERT INTO asks (g) VALUES (ST_Point(5000, 5000))")
    with pytest.raises(psycopg2.InternalError, match="mixed SRID"):
        db.rows(nearest("s.g <-> a.g", 3))


EXISTS = """SELECT a.id FROM asks a WHERE {} EXISTS (SELECT FROM sites s
            WHERE s.p <@ circle(a.p, {}) AND {})"""


@pytest.mark.parametrize("negation", ["", "NOT"])
def test_a_semi_or_anti_join_stops_at_its_first_matches(db, device, negation):
    db.set({"gpugist.device": device})
    found = assert_batched(db, EXISTS.format(negation, 300, "a.id + s.id > 0"), may_be_empty=True)
    assert found["Kernel Pairs"] + found["Exact Pairs"] < 20 * found["Probes"]


def test_it_goes_on_to_the_first_visible_match(db, device):
    db.set({"gpugist.device": device})
    db.rows("DELETE FROM sites WHERE id % 100 > 0")
    assert assert_batched(db, EXISTS.format("", 80, "true"))["Resumed Probes"] > 0


def test_few_matches_are_all_found_at_once(db):
    found = assert_batched(db, EXISTS.format("", 5, "s.id % 2 = 0"))
    assert found["Resumed Probes"] < 10


def test_dives_with_little_memory_anywhere():
    small = {
        "gpugist.cache_size": "1MB",
        "gpugist.device_memory": "1MB",
        "work_mem": "4MB",
        "enable_seqscan": "off",
    }
    query = (
        "SELECT w.id, ARRAY(SELECT b.b <-> w.b[0] FROM boxes b ORDER BY 1 LIMIT 3) FROM windows w"
    )
    with server(small, boxes=80000, windows=500) as cluster:
        assert assert_batched(forced(cluster), query, 0.01)["Private Images"] > 0
        assert (
            assert_batched(forced(cluster, DEVICE, {"work_mem": "64MB"}), query)["Device Evictions"]
            > 0
        )


def test_auto_leaves_an_unlimited_order_to_the_stock_scan(db):
    db.set({"gpugist.mode": "auto", "enable_sort": "off"})
    assert is_batched(db, nearest("s.p <-> a.p", 1000))
    assert not is_batched(db, nearest("s.p <-> a.p", "ALL"))
    assert not is_batched(db, nearest("s.p <-> a.p", 5000))


@pytest.mark.parametrize("key", ["circle(b[0], 1)", "polygon(b)"])
def test_an_index_only_scan_by_a_lossy_distance_fails_as_the_stock_scan_does(db, key):
    db.rows("CREATE TABLE few AS TABLE windows")
    db.rows(f"CREATE INDEX ON few USING gist ({key}) INCLUDE (b)")
    db.rows("VACUUM ANALYZE few")
    for mode in ("off", "force"):
        db.set({"gpugist.mode": mode, "enable_seqscan": "off"})
        with pytest.raises(psycopg2.errors.FeatureNotSupported, match="lossy distance"):
            db.rows(f"SELECT b FROM few ORDER BY {key} <-> point(0, 0) LIMIT 1")
