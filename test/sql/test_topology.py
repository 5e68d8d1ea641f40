"""Hot standbys and shards, each with a device of its own, as tools/topology.py starts them."""

import os
import random
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg2.errors
import pytest

import topology
from cluster import Session
from helpers import (
    DEVICES,
    DIGEST,
    FULL,
    JOIN,
    PROJECT,
    SEED,
    assert_batched,
    assert_stock_rows_beside_vacuum,
    batched_counts,
    counts,
    device_row,
    forced,
    make_boxes,
    stat,
    stock_rows,
    using,
    wait_until,
)

SETTINGS = {"fsync": "off", "autovacuum": "off", "jit": "off", "statement_timeout": "60s"}
LOTS = "SELECT w.id, l.id FROM windows w JOIN lots l ON l.b && w.b"
KEYS_ONLY = "SELECT w.id, l.b FROM windows w JOIN lots l ON l.b && w.b"
NEAREST = """SELECT w.id, n.d FROM windows w, LATERAL
             (SELECT l.b <-> w.b[0] AS d FROM lots l ORDER BY 1 LIMIT 3) n WHERE w.id <= 200"""
VACUUM = "VACUUM (INDEX_CLEANUP on, TRUNCATE off) lots"


@contextmanager
def started(arrangement, settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POCL_CACHE_DIR", os.environ["GPUGIST_KERNEL_CACHE"])
        with arrangement(DEVICES, 10000, SETTINGS | settings) as clusters:
            yield clusters
            assert not any("terminating any other" in c.log.read_text() for c in clusters)


@pytest.fixture(scope="module")
def pair():
    settings = {
        "gpugist.cache_size": "1MB",
        "max_standby_streaming_delay": 0,
        "wal_receiver_status_interval": 1,
        "max_parallel_workers_per_gather": 0,
        "enable_seqscan": "off",
        "enable_bitmapscan": "off",
    }
    with started(topology.standbys, settings) as clusters:
        yield clusters


@pytest.fixture
def writer(pair):
    with closing(forced(pair[0], DEVICES[0])) as session:
        session.rows("DROP TABLE IF EXISTS lots")
        yield session


@pytest.fixture(params=["cpu", DEVICES[1]])
def reader(pair, request):
    with closing(forced(pair[1], request.param)) as session:
        yield session


def catch_up(writer):
    """Asks the primary, as replay may cancel any query on the standby."""
    # A commit flushes what came before it.
    writer.rows("SELECT pg_logical_emit_message(true, '', '')")
    end = writer.value("SELECT pg_current_wal_flush_lsn()")
    replayed = "SELECT bool_and(replay_lsn >= %s) FROM pg_stat_replication"
    wait_until(lambda: writer.value(replayed, end))


@contextmanager
def feedback(standby, writer):
    """The primary keeps what the standby's snapshots need, and replay waits for its queries."""

    def change(on, delay):
        standby.configure({"hot_standby_feedback": on, "max_standby_streaming_delay": delay})
        standby.run("pg_ctl", "reload")
        sent = "SELECT backend_xmin IS NOT NULL FROM pg_stat_replication"
        wait_until(lambda: writer.value(sent) == on)

    change(True, -1)
    try:
        yield
    finally:
        change(False, 0)


def test_a_standby_has_its_own_device_and_images(pair, writer):
    reader = forced(pair[1], DEVICES[1])
    before = stat(writer, "probes")
    assert_batched(reader, JOIN)
    assert stat(writer, "probes") == before
    assert [device_row(reader, "state", name) for name in DEVICES] == ["not allowed", "ready"]
    assert reader.rows(DIGEST) == writer.rows(DIGEST)
    assert reader.value("SELECT gpugist.prewarm('boxes')") > 50
    assert reader.value("SELECT batched FROM gpugist.why(%s)", JOIN)
    with pytest.raises(psycopg2.errors.ReadOnlySqlTransaction, match="copy its file"):
        reader.rows("SELECT gpugist.calibrate()")


def test_a_standby_computes_no_probe_in_a_subtransaction(pair, writer, reader):
    query = f"{JOIN} + point(1, 1)"
    assert counts(writer, f"{query} LIMIT 90000")["Batches"] > 0
    assert counts(reader, f"{query} LIMIT 90000")["Batches"] == 0
    assert_batched(reader, query)


def test_replay_replaces_only_the_images_of_changed_pages(pair, writer, reader):
    make_boxes(writer, "lots", 5000, 30)
    catch_up(writer)
    reader.rows(LOTS)
    writer.rows("INSERT INTO lots SELECT -1, b FROM windows WHERE id = 1")
    catch_up(writer)
    assert 1 <= counts(reader, LOTS)["Pages Imaged"] <= 4
    assert (1, -1) in reader.rows(LOTS)


@pytest.mark.parametrize("query", [LOTS, KEYS_ONLY])
def test_a_resting_cursor_sees_no_replayed_split(pair, writer, reader, query):
    make_boxes(writer, "lots", 5000, 30)
    catch_up(writer)
    expected = stock_rows(reader, query)
    reader.set({"gpugist.batch_size": 16})
    before = stat(reader, "batches")
    reader.rows(f"BEGIN; DECLARE c CURSOR FOR {query}")
    rows = reader.rows("FETCH 3 FROM c")
    for half in (0, 1):
        writer.rows("INSERT INTO lots SELECT -id, b FROM boxes WHERE id %% 2 = %s", half)
        catch_up(writer)
        rows += reader.rows("FETCH 100 FROM c")
    rows += reader.rows("FETCH ALL FROM c")
    assert sorted(map(repr, rows)) == sorted(expected.elements())
    assert stat(reader, "batches") - before > 50


def test_pages_that_are_emptied_and_reused(pair, writer, reader):
    make_boxes(writer, "lots", 8000, 30)
    size = writer.value("SELECT pg_relation_size('lots_b')")
    for changes in (
        [],
        ["DELETE FROM lots WHERE (b[0])[0] > 200", VACUUM, "SELECT txid_current()", VACUUM],
        ["INSERT INTO lots SELECT -id, b FROM boxes WHERE (b[0])[0] < 200", VACUUM],
    ):
        for change in changes:
            writer.rows(change)
        catch_up(writer)
        assert assert_batched(reader, KEYS_ONLY)["Heap Fetches Skipped"] > 0
        assert_batched(reader, NEAREST)
    assert writer.value("SELECT pg_relation_size('lots_b')") == size


def test_rebuilt_indexes(pair, writer, reader):
    """Each has as many pages as the one before, and other keys."""
    query = "SELECT w.id, l.id FROM windows w JOIN lots l ON l.p <@ circle(w.b[0], 20)"
    create = "CREATE INDEX lots_p ON lots USING gist (p)"
    fill = "INSERT INTO lots SELECT id, point(random(), random()) * point(999, 0) FROM windows"
    writer.rows("CREATE TABLE lots (id int, p point)")
    for rebuild in (
        create,
        f"DROP INDEX lots_p; {create}",
        "REINDEX INDEX CONCURRENTLY lots_p",
        "CLUSTER lots USING lots_p",
        f"TRUNCATE lots; {fill}; TRUNCATE lots; {fill}",
    ):
        writer.rows(f"DELETE FROM lots; {fill}")
        writer.rows(rebuild)
        catch_up(writer)
        assert_batched(reader, query)


def write_a_while(writer, rounds):
    dice = random.Random(SEED)
    for _ in range(rounds):
        x = dice.randrange(700)
        strip = f"(b[0])[0] BETWEEN {x} AND {x + 300}"
        writer.rows(f"DELETE FROM lots WHERE {strip}")
        writer.rows(VACUUM)
        writer.rows(f"INSERT INTO lots SELECT id, b FROM boxes WHERE {strip}")
        writer.rows("UPDATE lots SET id = id + 1 WHERE id %% 20 = %s", dice.randrange(20))
        yield


def test_each_snapshot_during_replay(pair, writer, reader):
    make_boxes(writer, "lots", 8000, 30)
    catch_up(writer)
    seen, rounds = set(), 200 if FULL else 6
    with feedback(pair[1], writer), ThreadPoolExecutor(1) as pool:
        writes = write_a_while(writer, rounds)
        for turn in range(rounds):
            writing = pool.submit(next, writes)
            while True:
                reader.rows("BEGIN ISOLATION LEVEL REPEATABLE READ")
                seen.add(reader.value("SELECT pg_current_snapshot()::text"))
                query = (LOTS, KEYS_ONLY, NEAREST)[turn % 3]
                assert_stock_rows_beside_vacuum(reader, query)
                batched_counts(reader, query, stock_share=0.2)
                reader.rows("COMMIT")
                if writing.done():
                    break
            writing.result()
            catch_up(writer)
    assert len(seen) >= rounds


@pytest.mark.parametrize("conflict", [["DELETE FROM lots", VACUUM], ["TRUNCATE lots"]])
def test_a_recovery_conflict_ends_a_search_and_leaves_no_pin(pair, writer, reader, conflict):
    make_boxes(writer, "lots", 12000, 30)
    catch_up(writer)
    with closing(forced(pair[1])) as other, ThreadPoolExecutor() as pool:
        other.rows("SELECT pg_advisory_lock(80)")
        reader.set({"gpugist.inject_pause": "page"})
        running = pool.submit(reader.rows, LOTS)
        wait_until(lambda: other.rows("SELECT FROM pg_locks WHERE NOT granted"))
        for change in conflict:
            writer.rows(change)
        catch_up(writer)
        assert "conflict with recovery" in str(running.exception())
        assert assert_batched(other, JOIN)["Private Images"] == 0


def test_promotion(pair, writer):
    """An unlogged index has no pages on a standby, and starts empty once that is promoted."""
    make_boxes(writer, "lots", 5000, 30, kind="UNLOGGED")
    settings = topology.settings_for(DEVICES[1])
    with topology.throwaway_cluster(settings, primary=pair[0]) as standby:
        session = forced(standby, DEVICES[1])
        assert session.value("SELECT gpugist.prewarm('lots')") == 0
        assert session.value("SELECT bool_and(accelerated) FROM gpugist.indexes")
        with pytest.raises(psycopg2.Error, match="during recovery"):
            session.rows(LOTS)
        expected = stock_rows(session, JOIN)
        session.rows(f"BEGIN; SET LOCAL gpugist.batch_size = 16; DECLARE c CURSOR FOR {JOIN}")
        rows = session.rows("FETCH 3 FROM c")
        promoted = forced(standby, DEVICES[1])
        promoted.rows(JOIN)
        service = device_row(promoted, "pid", DEVICES[1])

        assert promoted.value("SELECT pg_promote()")
        assert counts(promoted, JOIN)["Pages Imaged"] == 0
        promoted.rows("INSERT INTO boxes SELECT -id, region, b FROM boxes")
        rows += session.rows("FETCH ALL FROM c")
        assert sorted(map(repr, rows)) == sorted(expected.elements())
        assert_batched(promoted, JOIN)
        assert promoted.rows(LOTS) == []
        promoted.rows("INSERT INTO lots SELECT id, b FROM boxes WHERE id <= 2000 AND id > 0")
        assert_batched(promoted, LOTS)
        assert device_row(promoted, "pid", DEVICES[1]) == service


@pytest.fixture(scope="module")
def sharded():
    with started(topology.shards, {}) as clusters:
        yield [cluster.connect() for cluster in clusters]


PAIRS = "FROM windows w JOIN boxes b ON b.region = w.region AND b.b && w.b"


@pytest.mark.parametrize(
    "query",
    [
        topology.JOIN,
        f"SELECT w.region, w.id, b.id {PAIRS}",
        f"SELECT count(*) {PAIRS}",
        f"SELECT w.region, w.id, b.id {PAIRS.replace('JOIN', 'LEFT JOIN')}",
    ],
    ids=["grouped", "rows", "counted", "left"],
)
def test_each_shard_batches_its_part_of_a_join_on_its_own_device(sharded, query):
    coordinator, *shards = sharded

    def probes():
        return [
            device_row(shard, "probes", name) for shard, name in zip(shards, DEVICES, strict=True)
        ]

    before = probes()
    rows = sorted(coordinator.rows(query), key=repr)
    assert [after - first for after, first in zip(probes(), before, strict=True)] == [1000, 1000]
    expected = []
    for shard in shards:
        with using(shard, {"gpugist.mode": "off"}):
            expected += shard.rows(query)
    if query.startswith("SELECT count"):
        expected = [(sum(count for (count,) in expected),)]
    assert rows == sorted(expected, key=repr) != []


@pytest.mark.skipif(not FULL, reason="needs GPUGIST_FULL")
def test_a_postgis_join_is_pushed_down_once_the_extension_is_named(sharded):
    coordinator, *shards = sharded
    for session in sharded:
        session.rows("""CREATE EXTENSION postgis; ALTER TABLE boxes ADD g geometry;
                        ALTER TABLE windows ADD g geometry""")
    for number, shard in enumerate(shards):
        shard.rows("""UPDATE boxes SET g = b[0]::geometry; UPDATE windows SET g = b[0]::geometry;
                      CREATE INDEX ON boxes USING gist (g); ANALYZE""")
        coordinator.rows(f"ALTER SERVER shard_{number} OPTIONS (ADD extensions 'postgis')")
    query = f"SELECT w.region, w.id, b.id {PAIRS.replace('b.b && w.b', 'ST_DWithin(b.g, w.g, 5)')}"
    before = [stat(shard, "device_probes") for shard in shards]
    rows = coordinator.rows(query)
    assert [stat(shard, "device_probes") - 1000 for shard in shards] == before
    assert Counter(map(repr, rows)) == stock_rows(shards[0], query) + stock_rows(shards[1], query)


@pytest.mark.parametrize("arrangement", topology.ARRANGEMENTS if FULL else ["standbys"])
def test_the_script_starts_and_stops_an_arrangement(arrangement):
    command = [sys.executable, PROJECT / "tools/topology.py", arrangement, "--rows", "100"]
    with subprocess.Popen(
        [*command, "--devices", "none"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as script:
        home = script.stdout.readline().split()[-1]
        assert Session(home, "postgres", "postgres").value("SELECT count(*) FROM boxes") == 100
        script.communicate()
    assert script.returncode == 0 and not os.path.exists(home)
