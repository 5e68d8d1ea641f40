"""Reading ahead runs, locks and keeps nothing that PostgreSQL would not."""

import pytest

from helpers import (
    JOIN,
    assert_batched,
    assert_stock_rows,
    counts,
    forced,
    is_batched,
    process_kb,
    using,
)

GAPPED = """CREATE TABLE gapped AS SELECT id, CASE WHEN id <> 3 THEN b END AS b FROM windows;
            CREATE SEQUENCE numbers; ANALYZE gapped"""
SLOTS = """
    CREATE TABLE slots (k int, span int4range) PARTITION BY LIST (k);
    CREATE TABLE slots_1 PARTITION OF slots FOR VALUES IN (1);
    CREATE TABLE slots_2 PARTITION OF slots FOR VALUES IN (2);
    INSERT INTO slots SELECT 1 + i % 2, int4range(i, i + 1) FROM generate_series(0, 3999) i;
    CREATE INDEX ON slots USING gist (k, span); ANALYZE slots;
    SET enable_hashjoin = off; SET enable_mergejoin = off"""


@pytest.mark.parametrize(
    "query",
    [
        "SELECT t.id FROM gapped t LEFT JOIN boxes s ON s.b && coalesce(t.b, {0})",
        """SELECT t.id FROM gapped t LEFT JOIN boxes s ON s.b && t.b
           WHERE t.b IS NOT NULL OR {0} IS NULL""",
    ],
)
def test_an_uncorrelated_sub_select_does_not_run_early(db, query):
    db.rows(GAPPED)
    first = db.value("SELECT count(*) FROM gapped t LEFT JOIN boxes s ON s.b && t.b WHERE t.id < 3")
    for value in ("(SELECT b FROM boxes)", "(SELECT box(point(nextval('numbers'), 0)))"):
        assert len(db.rows(f"{query.format(value)} LIMIT {first}")) == first
    assert db.value("SELECT is_called FROM numbers") is False


def test_a_sub_select_that_the_first_probe_needs_is_no_obstacle(db):
    assert is_batched(
        db,
        """SELECT w.id FROM windows w JOIN boxes b ON b.b && w.b AND b.b && (SELECT b FROM boxes
           LIMIT 1) WHERE w.id > (SELECT min(id) FROM windows) LIMIT 5""",
    )


def test_a_cte_is_read_ahead_only_if_all_its_readers_want_all_of_it(db):
    cte = """WITH c AS MATERIALIZED (SELECT b.id FROM windows w
             JOIN boxes b ON b.b && (w.b * point(1 + 0 / (w.id - {0}), 0)))"""
    assert_stock_rows(
        db,
        cte.format(1000)
        + "SELECT CASE WHEN EXISTS (SELECT FROM c) THEN -1 ELSE (SELECT count(*) FROM c) END",
    )
    assert_batched(db, cte.format(0) + "SELECT count(*), (SELECT max(id) FROM c) FROM c")


@pytest.mark.parametrize("scan", ["indexscan", "bitmapscan", "indexonlyscan"])
def test_a_partition_that_an_index_condition_prunes_makes_no_probe(db, scan):
    db.rows(f"""{SLOTS}; SET enable_{scan} = off; CREATE TABLE wishes AS SELECT 1 + i % 2 AS k,
        i AS lo, i + 1 AS hi FROM generate_series(1, 100) i UNION ALL VALUES (3, 9, 0);
        ALTER TABLE wishes ADD span int4range; UPDATE wishes SET span = int4range(lo, lo + 1)""")
    join = "SELECT count(*) FROM wishes t JOIN slots s ON s.k = t.k AND s.span && "
    assert_stock_rows(db, join + "int4range(t.lo, t.hi)")
    assert assert_batched(db, join + "t.span")["Kernel Pairs"] == 100


def test_a_partition_that_is_named_leaves_its_parent_unlocked(db, cluster):
    db.rows(SLOTS)
    session = forced(cluster, settings={"search_path": "test, public"})
    session.rows("BEGIN")
    counts(session, "SELECT FROM windows w JOIN slots_1 s ON s.span && int4range(w.id, w.id + 3)")
    locks = session.rows("SELECT relation::regclass::text FROM pg_locks WHERE relation > 0")
    session.close()
    assert ("slots_1",) in locks and ("slots",) not in locks


PRIVATE = """
    BEGIN; CREATE ROLE visitor; GRANT USAGE ON SCHEMA test TO visitor;
    CREATE FUNCTION private(b box) RETURNS box IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN b; END';
    REVOKE EXECUTE ON FUNCTION private FROM PUBLIC"""
REPORT = "SELECT count(*) FROM windows w JOIN boxes b ON b.b && private(w.b)"


@pytest.mark.parametrize("opener", ["function", "role"])
def test_execute_is_checked_against_whoever_opened_the_cursor(db, opener):
    expected = len(db.rows(JOIN))
    db.rows(f"""{PRIVATE}; CREATE FUNCTION opened() RETURNS refcursor SECURITY DEFINER
        LANGUAGE plpgsql AS
        $$ DECLARE c refcursor := 'c'; BEGIN OPEN c FOR {REPORT}; RETURN c; END $$""")
    if opener == "function":
        db.rows("SET ROLE visitor; SELECT opened()")
    else:
        db.rows(f"DECLARE c CURSOR FOR {REPORT}; SET ROLE visitor")
    assert db.value("FETCH ALL c") == expected
    db.rows("ROLLBACK")


def test_an_index_only_scan_needs_no_right_to_its_expression(db):
    db.rows("CREATE TABLE lots AS TABLE boxes")
    db.rows(f"""{PRIVATE}; CREATE INDEX ON lots USING gist (private(b)) INCLUDE (b, id);
        GRANT SELECT ON lots, windows TO visitor; SET enable_bitmapscan = off;
        SET random_page_cost = 1; ANALYZE lots; SET ROLE visitor""")
    assert_stock_rows(
        db, "SELECT l.id, private(l.b) FROM windows w JOIN lots l ON private(l.b) && w.b"
    )
    db.rows("ROLLBACK")


def test_a_serializable_search_among_sets_locks_only_what_the_stock_scan_does(db):
    db.rows("""CREATE TABLE baskets AS SELECT ARRAY[i, i + 1] AS items
                 FROM generate_series(1, 5000) i;
               CREATE INDEX ON baskets USING gist (items gist__intbig_ops (siglen = 1024));
               ANALYZE baskets""")
    query = "SELECT count(*) FROM generate_series(1, 9) g JOIN baskets ON items @> ARRAY[g, g + 1]"
    assert is_batched(db, query)
    locks = {}
    for mode in ("off", "force"):
        db.rows(f"BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL gpugist.mode = {mode}; {query}")
        locks[mode] = db.rows("""SELECT locktype, page FROM pg_locks WHERE mode = 'SIReadLock'
            AND relation = 'baskets_items_idx'::regclass ORDER BY 2""")
        db.rows("ROLLBACK")
    assert locks["force"] == locks["off"] and locks["off"][0][0] == "page"


def test_a_chain_of_ctes_is_planned_in_linear_time(db):
    """Forty doublings would outlast any timeout."""
    links = ", ".join(
        f"""c{i + 1} AS (SELECT * FROM c{i} WHERE id % 2 = 0
            UNION ALL SELECT * FROM c{i} WHERE id % 2 = 1)"""
        for i in range(40)
    )
    assert_batched(
        db,
        f"""WITH c0 AS MATERIALIZED (TABLE windows), {links}
            SELECT count(*) FROM c40 w JOIN boxes b ON b.b && w.b""",
    )


def test_partitions_share_their_polygons(db, cluster):
    db.rows("CREATE TABLE pings (day int, g geometry(Point, 4326)) PARTITION BY LIST (day)")
    for day in range(150):
        db.rows(f"CREATE TABLE pings_{day} PARTITION OF pings FOR VALUES IN ({day})")
    db.rows("""
        INSERT INTO pings SELECT i % 150, ST_Point(random() * 90, random() * 9, 4326)
          FROM generate_series(1, 30000) i;
        CREATE INDEX ON pings USING gist (g);
        CREATE TABLE lands AS
          SELECT ST_Segmentize(ST_MakeEnvelope(i, 0, i + 0.5, 0.5, 4326), 0.00004) AS g
          FROM generate_series(1, 3) i; ANALYZE pings, lands""")
    query = "SELECT count(*) FROM lands l JOIN pings p ON ST_DWithin(p.g, l.g, 0.01)"
    session = forced(cluster, settings={"search_path": "test, public", "work_mem": "4MB"})
    with using(session, {"gpugist.mode": "off"}):
        expected = session.value(query)
    stock_kb = process_kb(session.pid, "VmHWM")
    assert counts(session, query)["Polygons Indexed"] == 3
    assert session.value(query) == expected
    assert process_kb(session.pid, "VmHWM") - stock_kb < 60_000
    session.close()
