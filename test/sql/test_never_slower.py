"""What keeps `auto` from being slower than `off`, by the work that is done and never by the clock.

bench/never_slower.py does the timing.
"""

import pytest

from helpers import (
    DEVICE,
    DIGEST,
    JOIN,
    assert_batched,
    assert_stock_rows,
    counts,
    is_batched,
    make_boxes,
    node_types,
    server,
    stat,
    using,
    wait_ready,
)


@pytest.fixture
def auto(db):
    db.set({"gpugist.mode": "auto"})
    return db


def assert_stock_plan(db, query):
    with using(db, {"gpugist.mode": "off"}):
        expected = db.rows(f"EXPLAIN {query}")
    assert db.rows(f"EXPLAIN {query}") == expected


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM few p JOIN lots l ON l.id = p.id AND l.g && ST_Expand(p.g, 300)",
        "SELECT count(*) FROM few p JOIN lots l ON l.name = p.name",
        "SELECT count(*) FROM few p JOIN lots l ON l.k = p.k",
    ],
)
def test_a_guess_displaces_no_hash_join(auto, query):
    auto.rows("""
        CREATE TABLE lots AS SELECT id, id AS k, b[0]::geometry AS g, md5(id::text) AS name
          FROM boxes;
        CREATE TABLE few AS SELECT * FROM lots WHERE id % 40 = 0;
        CREATE INDEX ON lots USING gist (g); CREATE INDEX ON lots USING gist (k);
        CREATE INDEX ON lots USING gist (name gist_trgm_ops); ANALYZE lots, few""")
    assert "Hash Join" in node_types(auto, query)
    assert_stock_plan(auto, query)


def test_a_guess_displaces_no_btree_lookup(auto):
    auto.rows("""
        CREATE TABLE lots AS SELECT id, id / 40 AS k, b[0]::geometry AS g FROM boxes;
        CREATE TABLE spots AS TABLE lots;
        CREATE INDEX ON lots USING gist (g); CREATE INDEX ON lots (id); ANALYZE lots, spots""")
    query = """SELECT count(*) FROM spots p JOIN lots l ON l.g && ST_Expand(p.g, 300)
               WHERE l.id BETWEEN 1 AND 2"""
    assert not is_batched(auto, query)
    assert_stock_plan(auto, query)


@pytest.mark.parametrize(
    "query",
    [
        JOIN.replace("b.id", "b.xmin"),
        JOIN + " WHERE 1 / w.id < 9 LIMIT 100000",
        JOIN + " AND random() * b.id < 9",
    ],
)
def test_a_path_that_is_not_batched_keeps_its_cost(auto, query):
    assert_stock_plan(auto, query)


def test_memoize_stays_and_each_key_is_searched_for_once(auto):
    auto.rows("""
        CREATE TABLE nets AS SELECT id, int4range(id, id + 20) AS span FROM boxes;
        CREATE INDEX ON nets USING gist (span);
        CREATE TABLE hits AS SELECT i % 400 * 40 AS address, '{"k": "a"}'::jsonb AS extra
          FROM generate_series(1, 40000) i; ANALYZE nets, hits; SELECT gpugist.prewarm('nets')""")
    query = """SELECT sum(n) FROM hits h, LATERAL (SELECT count(DISTINCT id) AS n FROM nets
               WHERE span @> h.address) n WHERE extra ->> 'k' = 'a'"""
    assert "Memoize" in node_types(auto, query)
    found = counts(auto, query)
    assert found["Probes"] == 400 and 0 < found["Kernel Pairs"] < 3 * 400 * 20
    assert_stock_rows(auto, query)


@pytest.mark.parametrize("limit", ["30", "20 OFFSET 10", "(SELECT 30)"])
def test_a_limit_still_bounds_its_sort(db, limit):
    query = f"""SELECT id, (SELECT count(*) FROM boxes b WHERE b.b && w.b) FROM windows w
                ORDER BY id * 7919 % 2003 LIMIT {limit}"""
    assert assert_batched(db, query)["Probes"] == 30
    assert [n["Sort Method"] for n in db.plan_nodes(query) if "Sort Method" in n] == [
        "top-N heapsort"
    ]


def test_a_bound_follows_its_parameter(db):
    assert_batched(
        db,
        """SELECT n, sum(c) FROM unnest(ARRAY[3, 40, NULL, 9]) n, LATERAL
           (SELECT (SELECT count(*) FROM boxes b WHERE b.b && w.b) AS c FROM windows w
            ORDER BY id * 7919 % 2003 LIMIT n) s GROUP BY 1""",
    )


def test_a_cursor_waits_for_few_more_hits_than_it_has_had(auto):
    make_boxes(auto, "large", 100, 0, index=False)
    auto.rows("UPDATE large SET b = '0,0,999,999' WHERE id > 20; SELECT gpugist.prewarm('boxes')")
    small = len(auto.rows("SELECT FROM large w JOIN boxes b ON b.b && w.b WHERE w.id <= 20"))
    for rows in (1, small + 1):
        before = stat(auto, "kernel_pairs + exact_pairs")
        auto.rows(f"BEGIN; DECLARE c CURSOR FOR {JOIN.replace('windows', 'large')}")
        assert len(auto.rows(f"FETCH {rows} FROM c")) == rows
        auto.rows("COMMIT")
        assert stat(auto, "kernel_pairs + exact_pairs") - before < rows + 1000 * (rows > 1)


@pytest.mark.usefixtures("default_prices")
def test_the_stock_scan_of_sets_is_measured_before_the_index_is_read_whole(auto):
    auto.rows("""
        CREATE TABLE baskets AS SELECT ARRAY[i, i + 1, i + 2] AS items
          FROM generate_series(1, 60000) i;
        CREATE INDEX ON baskets USING gist (items gist__intbig_ops (siglen = 1024));
        ANALYZE baskets""")
    query = "SELECT count(*) FROM generate_series(1, 20) g JOIN baskets ON items @> ARRAY[g, g + 2]"
    found = counts(auto, query)
    assert found["Stock Probes"] == found["Probes"] == 20 and found["Pages Checked"] == 0


@pytest.mark.parametrize("wanted", ["", "LIMIT 1"])
def test_sets_that_do_not_fit_the_cache_are_imaged_about_once(wanted):
    with server({"gpugist.cache_size": "1MB"}) as cluster:
        session = cluster.connect()
        session.rows("""
            CREATE TABLE texts AS SELECT to_tsvector('simple', format('w%s v%s', i, i / 3)) AS words
              FROM generate_series(1, 30000) i;
            CREATE INDEX ON texts USING gist (words); ANALYZE texts""")
        wait_ready(session)
        session.set({"gpugist.device": DEVICE, "work_mem": "1MB", "enable_seqscan": "off"})
        pages = session.value("SELECT pg_relation_size('texts_words_idx') / 8192")
        query = f"""SELECT count(*) FROM generate_series(1, 100) g, LATERAL (SELECT FROM texts
                    WHERE words @@ to_tsquery('simple', 'w' || g) OFFSET 0 {wanted}) s"""
        assert 0 < counts(session, query)["Pages Imaged"] < 4 * pages
        assert_stock_rows(session, query)


def entries_read(db, query):
    db.rows("BEGIN; SET LOCAL enable_bitmapscan = off")
    returned = "SELECT pg_stat_get_xact_tuples_returned('lots_b'::regclass)"
    before = db.value(returned)
    db.rows(query)
    after = db.value(returned)
    db.rows("COMMIT")
    return after - before


@pytest.mark.parametrize(
    ("marker", "reader"), [("force", "off"), ("off", "force"), ("force", "force")]
)
def test_dead_entries_are_marked_and_skipped(db, marker, reader):
    make_boxes(db, "lots", 20000, 15)
    query = """SELECT w.id, l.id FROM windows w JOIN lots l ON l.b && box(circle(w.b[0], 30))
               WHERE w.id < 900"""
    whole = entries_read(db, query)
    db.rows("DELETE FROM lots WHERE id % 10 > 0")
    with using(db, {"gpugist.mode": marker}):
        db.rows("SET enable_bitmapscan = off")
        db.rows(query)
    with using(db, {"gpugist.mode": reader}):
        assert entries_read(db, query) < 0.3 * whole
    assert_batched(db, query)


def test_rows_that_a_snapshot_still_sees_are_not_marked(db, cluster):
    make_boxes(db, "lots", 5000, 30)
    query = "SELECT w.id, l.id FROM windows w JOIN test.lots l ON l.b && w.b ORDER BY 1, 2"
    old = cluster.connect()
    old.rows("BEGIN ISOLATION LEVEL REPEATABLE READ; SET enable_bitmapscan = off")
    expected = old.rows(query)
    db.rows("DELETE FROM lots WHERE id % 10 > 0")
    assert_batched(db, query)
    found = old.rows(query)
    old.close()
    assert found == expected


def test_a_change_of_mode_keeps_the_plans_that_it_does_not_concern(auto):
    """Folding an immutable function shows each time that a statement is planned."""
    auto.rows("""
        CREATE SEQUENCE plannings;
        CREATE FUNCTION planned() RETURNS bigint IMMUTABLE LANGUAGE plpgsql
          AS $$ BEGIN RETURN nextval('plannings'); END $$;
        CREATE FUNCTION opted_out() RETURNS bigint LANGUAGE plpgsql SET gpugist.mode = off
          AS $$ BEGIN
            RETURN (SELECT count(*) * 0 + planned() FROM boxes WHERE b && '1,1,2,2'); END $$;
        PREPARE other AS SELECT planned() FROM windows LIMIT 1""")
    first = auto.value("EXECUTE other")
    assert auto.value("SELECT count(DISTINCT opted_out()) FROM generate_series(1, 9)") == 1
    auto.set({"gpugist.mode": "force"})
    assert auto.value("EXECUTE other") == first


def test_a_backend_s_first_tiny_join_images_nothing(cluster):
    session = cluster.connect()
    session.rows("SELECT gpugist.prewarm('boxes')")
    assert counts(session, f"{JOIN} LIMIT 10")["Batches"] == 0
    assert counts(session, DIGEST)["Batches"] > 0
    session.close()


def test_wasted_dives_go_to_the_stock_scan(auto):
    auto.rows("SELECT gpugist.prewarm('boxes')")
    query = """SELECT count(*) FROM windows w WHERE w.id < 600 AND EXISTS (SELECT FROM boxes b
               WHERE b.b && box(circle(w.b[0], 150)) AND (b.id + w.id) % 500 = 0)"""
    auto.set({"enable_seqscan": "off", "enable_bitmapscan": "off"})
    found = counts(auto, query)
    assert found["Batches"] > 0 and found["Resumed Probes"] < found["Probes"] / 8
    assert_stock_rows(auto, query)
