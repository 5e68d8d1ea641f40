"""Column images beneath the join node: the cases of src/columns/shared_run.h, one by one.

test_races.py has those that need a race.
"""

import io
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2.errors
import pytest

from cluster import throwaway_cluster
from fused import join_nodes
from helpers import FULL, assert_stock_rows, forced, server, stat, wait_until
from test_topology import catch_up

JOINING = {"gpugist.allowed_devices": "none", "gpugist.enable_join": "on"}
RUN_PAGES = 512
MAP_PAGE_COVERS = 32672

# The tiles come as copies, so all pages that are counted are those of the other table.
TILES = """CREATE TABLE tiles AS
           SELECT i AS id, box(point(10 * i - 0.5, -1), point(10 * i + 8.5, 100)) AS b
           FROM generate_series(0, 9) i; ANALYZE tiles"""
FROM = "FROM (SELECT * FROM tiles OFFSET 0) t JOIN lots l ON l.p <@ t.b"
SUMS = f"SELECT t.id, count(*), sum(l.v) {FROM} GROUP BY 1"
COUNTS = {
    "found": "column_images_found",
    "made": "column_images_made",
    "checked": "heap_pages_checked",
    "read": "heap_pages_read",
}


def rows_of(first, last, salt=0):
    return f"SELECT i, i * {1 + salt}, point((i * {7 + salt}) % 100, i % 97) " + (
        f"FROM generate_series({first}, {last}) i"
    )


def lots_create(session, count=2000, kind="", options=""):
    session.rows(f"""CREATE {kind} TABLE lots (id int, v int, p point) {options};
                     INSERT INTO lots {rows_of(1, count)};
                     CREATE INDEX lots_p ON lots USING gist (p)""")
    session.rows("VACUUM (FREEZE, ANALYZE) lots")


def three_runs_create(session):
    lots_create(session, 17000, options="WITH (fillfactor = 10)")
    assert 2 * RUN_PAGES < pages(session) <= 3 * RUN_PAGES


def vacuum(session):
    session.rows("VACUUM (INDEX_CLEANUP on) lots")


def pages(session):
    return session.value("SELECT pg_relation_size('lots') / 8192")


def totals(session):
    row = session.rows(f"SELECT {', '.join(COUNTS.values())} FROM gpugist.stats")[0]
    return Counter(dict(zip(COUNTS, row, strict=True)))


def joined(session, query=SUMS):
    """Checks the rows of one run in the join node, and returns its counts."""
    before = totals(session)
    assert_stock_rows(session, query)
    found = totals(session) - before
    assert found["found"] + found["made"] > 0, "the join node did not run"
    return found


def assert_shared(session, query=SUMS):
    """The next scan needs no heap page.  Only the tiles' images are made again."""
    joined(session, query)
    found = joined(session, query)
    assert found["found"] > 0 and found["checked"] == found["read"] == 0, found
    return found


def assert_private(session, query=SUMS):
    for _ in range(2):
        found = joined(session, query)
        assert found["found"] == 0 and found["read"] == pages(session), found


def copy_frozen(session, table, salt):
    rows = "".join(f"{i}\t{i + salt}\t({(i + salt) % 100},5)\n" for i in range(500))
    with session.connection.cursor() as cursor:
        cursor.copy_expert(f"COPY {table} FROM STDIN (FREEZE)", io.StringIO(rows))


@pytest.fixture(scope="module")
def minimal():
    """Its new tables skip WAL, so that all their pages have LSN 0."""
    settings = {"wal_level": "minimal", "max_wal_senders": 0, "wal_skip_threshold": 0}
    with server({**JOINING, **settings}, boxes=10, windows=10) as cluster:
        with closing(cluster.connect()) as session:
            session.rows(f"{TILES}; CREATE ROLE guest LOGIN; GRANT SELECT ON tiles TO guest")
            session.rows("CREATE EXTENSION postgis")
        yield cluster


@pytest.fixture(scope="module")
def small():
    """Its table `boxes` has an index that is larger than its cache.  Hints move its pages' LSNs."""
    settings = {"gpugist.cache_size": "1MB", "shared_buffers": "2MB", "wal_log_hints": "on"}
    with server({**JOINING, **settings}, boxes=30000, windows=10) as cluster:
        with closing(cluster.connect()) as session:
            session.rows(TILES)
        yield cluster


def session_of(cluster):
    with closing(forced(cluster)) as session:
        yield session
    with closing(cluster.connect()) as cleaner:
        cleaner.rows("DROP TABLE IF EXISTS lots, plots CASCADE")


@pytest.fixture
def db(minimal):
    yield from session_of(minimal)


@pytest.fixture
def tight(small):
    yield from session_of(small)


def test_a_new_session_finds_the_images_and_touches_no_heap_page(minimal, db):
    three_runs_create(db)
    cold = joined(db)
    assert cold["found"] == cold["checked"] == cold["read"] == 0
    with closing(forced(minimal)) as other:
        assert joined(other)["found"] == 3 * 2
        plan = other.plan_nodes(SUMS, "ANALYZE, BUFFERS")[0]
        assert plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 30


def test_a_write_costs_only_its_own_run(db):
    three_runs_create(db)
    joined(db)
    db.rows("DELETE FROM lots WHERE id = 5")
    found = joined(db)
    assert (found["found"], found["read"]) == (2 * 2, 1)
    # Some versions of PostgreSQL give the map a new LSN when they clear a bit, too.
    assert found["checked"] in (0, pages(db) - RUN_PAGES)

    # The map has moved, so the other runs go by the heap, but only once.
    vacuum(db)
    found = joined(db)
    assert (found["found"], found["checked"], found["read"]) == (2 * 2, pages(db) - RUN_PAGES, 0)
    assert assert_shared(db)["found"] == 3 * 2


def test_new_images_take_the_place_of_the_old(db):
    lots_create(db)
    images = []
    for turn in range(4):
        db.rows("DELETE FROM lots WHERE id = %s", turn + 1)
        vacuum(db)
        joined(db)
        images.append(stat(db, "cache_images"))
    assert images[-1] <= images[0] + 3  # a replaced directory is still pinned, and goes later


@pytest.mark.skipif(not FULL, reason="its table has 256MB")
def test_a_run_across_two_pages_of_the_map(db):
    db.rows(f"""CREATE TABLE lots (id int, v int, p point, pad char(500) DEFAULT '')
                    WITH (fillfactor = 10);
                INSERT INTO lots {rows_of(1, MAP_PAGE_COVERS + 50)};
                CREATE INDEX ON lots USING gist (p)""")
    vacuum(db)
    assert pages(db) == MAP_PAGE_COVERS + 50
    for block in (MAP_PAGE_COVERS, MAP_PAGE_COVERS - 1):
        assert_shared(db)
        db.rows(f"UPDATE lots SET v = -v WHERE ctid = '({block},1)'")
        vacuum(db)
        assert joined(db)["checked"] > 0
        db.rows(f"DELETE FROM lots WHERE ctid = '({block},2)'")
        assert joined(db)["read"] == 1
        vacuum(db)


def test_locking_rows_keeps_the_images(db):
    """The first locks clear the pages' all-frozen bits, which may move the map."""
    lots_create(db)
    db.rows("SELECT FROM lots FOR UPDATE")
    joined(db)
    db.rows("SELECT FROM lots FOR UPDATE")
    found = joined(db)
    assert found["found"] == 2 and found["checked"] == found["read"] == 0


@pytest.mark.parametrize("kind", ["UNLOGGED", "TEMP"])
def test_a_table_without_lsns_shares_nothing(db, kind):
    lots_create(db, kind=kind)
    joined(db)
    db.rows("DELETE FROM lots WHERE id % 2 = 0")
    vacuum(db)
    assert_private(db)


def test_a_file_loaded_twice_in_its_transaction(db):
    db.rows(
        "BEGIN; CREATE TABLE lots (id int, v int, p point); CREATE INDEX ON lots USING gist (p)"
    )
    for salt in range(2):
        db.rows("TRUNCATE lots")
        copy_frozen(db, "lots", salt)
        assert_private(db)
    db.rows("COMMIT")
    assert_shared(db)


def test_twin_tables_that_skipped_wal(db):
    db.rows("BEGIN")
    for salt, table in enumerate(("lots", "plots")):
        db.rows(f"CREATE TABLE {table} (id int, v int, p point)")
        copy_frozen(db, table, salt)
        db.rows(f"CREATE INDEX ON {table} USING gist (p)")
    db.rows("COMMIT")
    assert_shared(db)
    assert_shared(db, SUMS.replace("lots", "plots"))
    db.rows("UPDATE lots SET v = 0 WHERE id = 1")
    vacuum(db)
    assert_shared(db)


def test_a_file_number_that_is_used_again(minimal):
    """pg_resetwal does what a wraparound of OIDs would."""
    for salt, template in enumerate(("first", "second")):
        with closing(minimal.connect()) as admin:
            admin.rows(f"CREATE DATABASE {template} TEMPLATE postgres STRATEGY file_copy")
        minimal.stop()
        minimal.run("pg_resetwal", "--next-oid=50000")
        minimal.start()
        with closing(minimal.connect(template)) as session:
            session.rows("BEGIN; CREATE TABLE lots (id int, v int, p point)")
            copy_frozen(session, "lots", salt)
            session.rows("CREATE INDEX ON lots USING gist (p); COMMIT")

    files = set()
    with closing(minimal.connect()) as admin:
        for template in ("first", "second"):
            admin.rows(f"CREATE DATABASE again OID 60000 TEMPLATE {template} STRATEGY file_copy")
            with closing(minimal.connect("again")) as session:
                session.set({"gpugist.mode": "force"})
                files.add(session.value("SELECT pg_relation_filepath('lots')"))
                assert_shared(session)
            admin.rows("DROP DATABASE again")
    assert len(files) == 1


def test_rewrites(db):
    lots_create(db)
    for salt, rewrite in enumerate(
        (
            "VACUUM FULL lots",
            "CLUSTER lots USING lots_p",
            "ALTER TABLE lots ALTER v TYPE bigint USING -v",
            "ALTER TABLE lots SET UNLOGGED; UPDATE lots SET v = 1; ALTER TABLE lots SET LOGGED",
            f"TRUNCATE lots; INSERT INTO lots {rows_of(1, 2000, salt=2)}",
            "BEGIN; TRUNCATE lots; ROLLBACK",
        )
    ):
        assert_shared(db)
        db.rows("UPDATE lots SET v = v + %s", salt)
        db.rows(rewrite)
        vacuum(db)
    assert_shared(db)


@pytest.mark.parametrize("kept", [0, 700])
def test_pages_that_vacuum_cuts_off_and_that_return(db, kept):
    """With no row kept, the map is cut off too."""
    lots_create(db)
    assert_shared(db)
    size = pages(db)
    db.rows("DELETE FROM lots WHERE id > %s", kept)
    vacuum(db)
    assert pages(db) < size / 2
    assert (db.value("SELECT pg_relation_size('lots', 'vm')") == 0) == (kept == 0)
    db.rows(f"INSERT INTO lots {rows_of(kept + 1, 2000, salt=4)}")
    vacuum(db)
    assert pages(db) == size
    assert_shared(db)


def test_added_and_dropped_columns(db):
    query = f"SELECT t.id, sum(l.w), count(l.w) {FROM} GROUP BY 1"
    lots_create(db)
    for default in (1, 2):
        db.rows(f"BEGIN; ALTER TABLE lots ADD w int DEFAULT {default}")
        joined(db, query)
        db.rows("ROLLBACK")
    for change in (
        "ADD w int DEFAULT 3",
        "ALTER w SET DEFAULT 4",
        "DROP v",
        "DROP w, ADD w numeric(9, 2) DEFAULT 5.25",
        "ALTER w TYPE numeric(12, 2)",
        "DROP w, ADD w int",
    ):
        db.rows(f"ALTER TABLE lots {change}")
        assert_shared(db, query)
        db.rows("UPDATE lots SET w = id WHERE id % 500 = 0")
        vacuum(db)
        assert_shared(db, query)


def test_columns_behind_nulls_and_values_of_every_length(db):
    db.rows("""
        CREATE TABLE lots AS
        SELECT nullif(i % 3, 0)::int2 AS a, CASE WHEN i % 5 > 0 THEN repeat('x', i % 300) END AS s,
               i % 2 = 0 AS f, nullif(i % 7, 0)::int8 AS b, round(i / 7.0, 2)::numeric(9, 2) AS n,
               CASE WHEN i % 11 > 0 THEN point(i % 100, 5) END AS p, gen_random_uuid() AS u,
               (i % 64 / 4.0)::float4 AS r, date '2020-01-01' + i AS d, i AS v
        FROM generate_series(1, 3000) i;
        CREATE INDEX ON lots USING gist (p)""")
    vacuum(db)
    assert_shared(db, f"SELECT l.s, sum(a), sum(l.b), sum(n), max(r), min(d) {FROM} GROUP BY 1")
    assert_shared(db, f"SELECT t.id, l.* {FROM}")


def test_hot_redirects_and_pruning(db):
    lots_create(db, options="WITH (fillfactor = 40)")
    size = db.value("SELECT pg_relation_size('lots_p')")
    for step in (2, 3, 5):
        db.rows("UPDATE lots SET v = v + 1 WHERE id %% %s = 0", step)
        assert joined(db)["read"] == pages(db)
        vacuum(db)
        assert_shared(db)
        assert_shared(db, f"SELECT t.id, l.id, l.v {FROM}")
    assert db.value("SELECT pg_relation_size('lots_p')") == size


@pytest.mark.parametrize("storage", ["external", "main"])
def test_toasted_values(db, storage):
    query = f"SELECT l.s, count(*) {FROM} GROUP BY 1"
    lots_create(db, 60)
    db.rows(f"ALTER TABLE lots ADD s text, ALTER s SET STORAGE {storage}")
    for kinds in (3, 4):
        db.rows("UPDATE lots SET s = repeat((id %% %s)::text, 9000)", kinds)
        vacuum(db)
        assert assert_shared(db, query)["found"] == 2


def test_a_cursor_keeps_its_rows_beside_its_own_writes(db):
    query = f"SELECT t.id, l.id, l.v {FROM}"
    three_runs_create(db)
    expected = Counter(db.rows(query))
    before = totals(db)
    db.rows(f"BEGIN; SET LOCAL cursor_tuple_fraction = 1; DECLARE c CURSOR FOR {query}")
    rows = db.rows("FETCH 5 FROM c")
    db.rows(f"UPDATE lots SET v = 0 WHERE id % 9 = 0; INSERT INTO lots {rows_of(1, 500)}")
    assert Counter(rows + db.rows("FETCH ALL FROM c")) == expected
    db.rows("CLOSE c")
    assert (totals(db) - before)["found"] > 0
    joined(db, query)


def test_another_access_method(db):
    """One that only renames the heap has its pages."""
    db.rows("CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler")
    lots_create(db, options="USING other")
    assert_shared(db)
    db.rows("DROP ACCESS METHOD other CASCADE")


def test_cached_images_give_a_role_no_rights(minimal, db):
    lots_create(db)
    with closing(minimal.connect(user="guest")) as guest:
        guest.set({"gpugist.mode": "force"})
        for grant, allowed in (("(id)", False), ("(p)", False), ("(v)", True)):
            db.rows(f"GRANT SELECT {grant} ON lots TO guest")
            assert_shared(db)
            if allowed:
                assert joined(guest)["found"] == 2
            else:
                with pytest.raises(psycopg2.errors.InsufficientPrivilege):
                    guest.rows(SUMS)
        guest.rows(f"PREPARE sums AS {SUMS}; EXECUTE sums")
        db.rows("REVOKE ALL ON lots FROM guest")
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            guest.rows("EXECUTE sums")


@pytest.mark.parametrize("policy", ["id < 900", "id % 3 = 0"])
def test_row_security_hides_rows_of_cached_images(minimal, db, policy):
    lots_create(db)
    db.rows(f"""GRANT SELECT ON lots TO guest; ALTER TABLE lots ENABLE ROW LEVEL SECURITY;
                CREATE POLICY some_rows ON lots USING ({policy});
                CREATE FUNCTION pg_temp.spy(id int) RETURNS bool LANGUAGE plpgsql COST 0.01
                AS $$ BEGIN ASSERT {policy}, 'a hidden row was seen'; RETURN true; END $$""")
    assert_shared(db)
    expected = Counter(db.rows(SUMS.replace("GROUP", f"WHERE l.{policy} GROUP")))
    db.rows("SET ROLE guest")
    assert Counter(db.rows(SUMS)) == expected
    assert Counter(db.rows(SUMS.replace("GROUP", "WHERE pg_temp.spy(l.id) GROUP"))) == expected


def test_a_serializable_scan_locks_the_table_and_goes_by_the_heap(db):
    lots_create(db)
    assert_shared(db)
    before = totals(db)
    db.rows(f"BEGIN ISOLATION LEVEL SERIALIZABLE; {SUMS}")
    locks = (
        "SELECT locktype FROM pg_locks WHERE mode = 'SIReadLock' AND relation = 'lots'::regclass"
    )
    assert db.rows(locks) == [("relation",)]
    found = totals(db) - before
    assert (found["found"], found["checked"]) == (2, pages(db))


def test_statistics_count_a_sequential_scan(db):
    counters = """SELECT seq_scan, seq_tup_read, idx_scan FROM pg_stat_xact_user_tables
                  WHERE relid = 'lots'::regclass"""
    lots_create(db)
    db.rows("DELETE FROM lots WHERE id <= 10")
    db.rows("BEGIN")
    for query in ("SELECT sum(v) FROM lots", SUMS, SUMS):
        before, after = db.rows(counters)[0], db.rows(f"{query}; {counters}")[0]
        assert [b - a for a, b in zip(before, after, strict=True)] == [1, 1990, 0], query


def test_prewarm_makes_the_key_images_of_a_table_and_not_of_its_index(db):
    count = f"SELECT count(*) {FROM}"
    three_runs_create(db)
    db.rows("DELETE FROM lots WHERE id = 1")
    size = db.value("SELECT pg_relation_size('lots_p') / 8192")
    for name, made in (("lots_p", {}), ("lots", {"made": 3}), ("lots", {"found": 3})):
        before = totals(db)
        assert db.value("SELECT gpugist.prewarm(%s)", name) == size
        assert totals(db) - before == made
    assert joined(db, count)["found"] == 3


@pytest.mark.parametrize(
    ("column", "index", "test"),
    [
        ("ST_Point(i % 90, i % 7)::geometry", False, "ST_Intersects(l.k, t.k)"),
        ("ST_Point(i % 90, i % 7)::geography(Point)", False, "ST_DWithin(l.k, t.k, 2e5)"),
        ("box(point(i % 90, 0), point(i % 90 + 1, 1))", True, "l.k && t.k"),
        ("int4range(i % 90, i % 90 + 2)", True, "l.k && t.k"),
    ],
    ids=["geometry", "geography", "box", "range"],
)
def test_prewarm_makes_the_images_that_joins_use(db, column, index, test):
    """A PostGIS column needs no index of its own."""
    for table, count in (("lots", 2000), ("plots", 20)):
        db.rows(f"CREATE TABLE {table} AS SELECT {column} AS k FROM generate_series(1, {count}) i")
    db.rows(f"CREATE INDEX ON {'lots' if index else 'plots'} USING gist (k)")
    db.rows("VACUUM ANALYZE lots")
    db.rows("ANALYZE plots")
    assert (db.value("SELECT gpugist.prewarm('lots')") > 0) == index
    assert joined(db, f"SELECT count(*) FROM lots l JOIN plots t ON {test}")["found"] == 1


def test_a_table_larger_than_the_cache_keeps_its_first_images(tight):
    """Its runs are sparse, so each of their images is small enough for the cache."""
    query = f"SELECT t.id, sum(l.v), sum(l.id) {FROM} GROUP BY 1"
    lots_create(tight, 70000, options="WITH (fillfactor = 10)")
    cold = joined(tight, query)
    for _ in range(2):
        found = joined(tight, query)
        assert cold["made"] / 3 < found["found"] < cold["made"] - 5, (cold, found)
    assert stat(tight, "cache_bytes") <= 1 << 20


def test_images_that_are_too_large_for_the_cache_stay_private(tight):
    lots_create(tight, 40000)
    joined(tight)
    found = joined(tight)
    assert found["found"] == found["read"] == 0


def test_large_images_find_room_among_small_ones(tight):
    lots_create(tight, 5000)
    sweep(tight)
    assert stat(tight, "cache_bytes") > 0.9 * (1 << 20)
    assert assert_shared(tight)["found"] == 2


def sweep(session):
    session.rows("SELECT gpugist.prewarm('boxes_b') FROM generate_series(1, 2)")


@pytest.mark.parametrize("ending", ["error", "pg_cancel_backend", "pg_terminate_backend"])
def test_an_interrupted_join_leaves_no_pin(small, tight, ending):
    """It has a directory and one column when it is stopped.  Pinned, they would outlast a sweep."""
    lots_create(tight)
    tight.rows("SELECT pg_advisory_lock(2)")
    settings = {"gpugist.inject_pause": "column", "lock_timeout": 50 if ending == "error" else 0}
    with closing(forced(small, settings=settings)) as victim, ThreadPoolExecutor() as pool:
        running = pool.submit(victim.rows, f"BEGIN; SAVEPOINT s; {SUMS}")
        if ending != "error":
            wait_until(lambda: tight.rows("SELECT FROM pg_locks WHERE NOT granted"))
            tight.rows(f"SELECT {ending}(%s)", victim.pid)
        assert isinstance(running.exception(30), psycopg2.OperationalError)
        if ending == "pg_terminate_backend":
            gone = "SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = %s"
            wait_until(lambda: tight.value(gone, victim.pid))
        sweep(tight)
        assert joined(tight)["found"] == 0


def test_a_standby_and_its_promotion(small, tight):
    three_runs_create(tight)
    settings = {"gpugist.cache_size": "16MB", "wal_receiver_status_interval": 1}
    with throwaway_cluster(settings, primary=small) as standby:
        reader = forced(standby)
        assert_shared(reader)
        for turn in (1, 2):
            tight.rows("UPDATE lots SET v = -v WHERE id = %s", turn)
            catch_up(tight)
            if turn == 1:
                assert joined(reader)["read"] == 1
            vacuum(tight)
            catch_up(tight)
            found = joined(reader)
            assert found["found"] == 2 * 2 and found["checked"] >= pages(reader) - RUN_PAGES
            assert_shared(reader)

        tight.rows("DELETE FROM lots WHERE id > 5000")
        vacuum(tight)
        tight.rows(f"INSERT INTO lots {rows_of(5001, 17000, salt=4)}")
        vacuum(tight)
        catch_up(tight)
        assert_shared(reader)

        assert reader.value("SELECT pg_promote()")
        assert joined(reader)["found"] == 3 * 2
        reader.rows("UPDATE lots SET v = 0 WHERE id = 3")
        vacuum(reader)
        assert joined(reader)["checked"] > 0
        assert_shared(reader)


def test_version_0_1_works_and_upgrades_under_its_users_views(db):
    lots_create(db)
    db.rows("""BEGIN; DROP EXTENSION gpugist; CREATE EXTENSION gpugist VERSION '0.1';
               CREATE VIEW mine AS SELECT * FROM gpugist.stats;
               CREATE VIEW raw AS SELECT * FROM gpugist.stat_rows();
               CREATE TABLE history AS SELECT s FROM gpugist.stats s;
               REVOKE SELECT ON gpugist.stats FROM PUBLIC""")
    assert "GpuGistJoin" in str(db.plan_nodes(SUMS))
    assert_stock_rows(db, SUMS)
    (old,) = db.rows("TABLE mine")
    assert len(old) == 18 and db.value("SELECT cache_bytes > 2000 FROM mine")

    db.rows("ALTER EXTENSION gpugist UPDATE")
    assert db.rows("TABLE mine") == db.rows("TABLE raw") == [old]
    assert db.rows("TABLE gpugist.stats") == [(*old, *totals(db).values())]
    assert db.value("SELECT (s).cache_bytes >= 0 FROM history")
    assert not db.value("SELECT has_table_privilege('guest', 'gpugist.stats', 'SELECT')")
    assert_shared(db)
    db.rows("ROLLBACK")


def test_a_roles_sessions_are_charged_once_for_the_images_that_they_all_pin():
    query = "SELECT max(gate(w.id + b.id)) FROM windows w JOIN boxes b ON b.b && w.b"
    with server({**JOINING, "gpugist.cache_size": "8MB"}, boxes=40000, windows=40000) as cluster:
        owner, *others = sessions = [cluster.connect() for _ in range(3)]
        owner.rows("""CREATE FUNCTION gate(n int) RETURNS int STABLE LANGUAGE plpgsql AS
                      'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END'""")
        for session in sessions:
            session.set({"gpugist.mode": "force"})
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        for _ in range(2):
            owner.rows("VACUUM FULL boxes")
            owner.rows("VACUUM boxes")
            owner.rows(f"{query}; SELECT pg_advisory_lock(1)")
            with ThreadPoolExecutor() as pool:
                runs = [pool.submit(join_nodes, session, query) for session in others]
                wait_until(lambda: owner.value(waiting) == len(others))
                nodes = join_nodes(owner, query)
                owner.rows("SELECT pg_advisory_unlock(1)")
            nodes += [run.result()[0] for run in runs]
            assert [node.get("Column Images Made", 0) for node in nodes] == [0, 0, 0]
