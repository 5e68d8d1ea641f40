"""The rows are those of the snapshot, whatever happens to the index."""

import random
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2.errors
import pytest

from helpers import (
    DEVICE,
    DEVICES,
    FULL,
    PROJECT,
    SEED,
    assert_batched,
    assert_stock_rows_beside_vacuum,
    counts,
    forced,
    make_boxes,
    server,
    stock_rows,
    using,
)

LOTS = "SELECT w.id, l.id FROM windows w JOIN lots l ON l.b && w.b"
KEYS_ONLY = "SELECT w.id, l.b FROM windows w JOIN lots l ON l.b && w.b"


def test_only_a_changed_page_is_imaged_again(db):
    make_boxes(db, "lots", 20000, 15)
    assert counts(db, LOTS)["Pages Imaged"] > 100
    assert counts(db, LOTS)["Pages Imaged"] == 0
    db.rows("INSERT INTO lots SELECT -1, b FROM windows WHERE id = 1")
    assert 1 <= counts(db, LOTS)["Pages Imaged"] <= 4
    assert_batched(db, LOTS)


@pytest.mark.parametrize("kind", ["", "UNLOGGED", "TEMP"])
@pytest.mark.parametrize(
    "rebuild",
    ["REINDEX TABLE lots", "CLUSTER lots USING lots_p", "VACUUM FULL lots", "TRUNCATE lots"],
)
def test_rebuilt_indexes(db, device, kind, rebuild):
    """A sorted build leaves every page at one LSN, and the same number of rows at one size."""
    db.rows(
        f"CREATE {kind} TABLE lots (id int, p point); CREATE INDEX lots_p ON lots USING gist (p)"
    )
    db.set({"gpugist.device": device, "enable_seqscan": "off"})
    for corner in (0, 1):
        db.rows(
            f"DELETE FROM lots; INSERT INTO lots SELECT id, b[{corner}] FROM boxes WHERE id <= 3000"
        )
        db.rows(rebuild)
        db.rows(
            "INSERT INTO lots SELECT id, center(b) FROM boxes WHERE id <= 300 "
            "AND NOT EXISTS (TABLE lots)"
        )
        found = assert_batched(
            db, "SELECT w.id, l.id FROM windows w JOIN lots l ON l.p <@ circle(w.b[0], 20)"
        )
        assert (found["Private Images"] > 0) == (kind == "TEMP")


def points_refill(session, table, corner):
    """Its index gets the same LSNs and page sizes for either corner, on any PostgreSQL."""
    session.rows(f"""
        CREATE UNLOGGED TABLE IF NOT EXISTS {table} (id int, p point);
        CREATE INDEX IF NOT EXISTS {table}_p ON {table} USING gist (p);
        TRUNCATE {table};
        INSERT INTO {table} SELECT id, b[{corner}] FROM boxes WHERE id <= 150;
        REINDEX TABLE {table}""")


def points_join(table):
    return f"SELECT w.id, l.id FROM windows w JOIN {table} l ON l.p <@ circle(w.b[0], 20)"


def test_twin_indexes_of_one_transaction(db):
    db.rows("BEGIN; SET LOCAL enable_seqscan = off")
    for corner, table in enumerate(("lots", "plots")):
        points_refill(db, table, corner)
        assert_batched(db, points_join(table))
    db.rows("ROLLBACK")


def test_a_database_made_again_with_the_same_numbers():
    """pg_resetwal does what a wraparound of OIDs would: two rebuilds get one file number."""
    with server({"enable_seqscan": "off"}, boxes=150) as cluster:
        session = cluster.connect()
        points_refill(session, "lots", 0)
        session.rows("CREATE DATABASE first TEMPLATE postgres")
        session.rows("CREATE DATABASE second TEMPLATE postgres")
        for corner, template in enumerate(("first", "second")):
            cluster.stop()
            cluster.run("pg_resetwal", "--next-oid=50000")
            cluster.start()
            with closing(cluster.connect(template)) as session:
                points_refill(session, "lots", corner)

        admin, files = cluster.connect(), set()
        for template in ("first", "second"):
            admin.rows(f"CREATE DATABASE again OID 60000 TEMPLATE {template} STRATEGY file_copy")
            with closing(cluster.connect("again")) as session:
                files.add(session.value("SELECT pg_relation_filepath('lots_p')"))
                for device in ("cpu", DEVICE):
                    session.set({"gpugist.mode": "force", "gpugist.device": device})
                    assert_batched(session, points_join("lots"))
            admin.rows("DROP DATABASE again")
        assert len(files) == 1


def test_a_file_refilled_within_its_transaction(db):
    db.rows("BEGIN; CREATE TABLE lots (id int, b box); CREATE INDEX ON lots USING gist (b)")
    db.set({"enable_seqscan": "off"})
    for first in (0, 2000):
        db.rows(
            "TRUNCATE lots; INSERT INTO lots SELECT * FROM boxes WHERE id - %s BETWEEN 1 AND 2000",
            first,
        )
        assert_batched(db, LOTS)
    db.rows("ROLLBACK")


@pytest.mark.parametrize("query", [LOTS, KEYS_ONLY])
@pytest.mark.parametrize("evict", [False, True])
def test_a_resting_cursor_sees_neither_splits_nor_vacuum(small_cache, query, evict):
    """Its view has read the root, and pages split, empty and are reused under it."""
    reader = forced(small_cache, settings={"gpugist.batch_size": 16, "enable_bitmapscan": "off"})
    writer = forced(small_cache)
    writer.rows("DROP TABLE IF EXISTS lots")
    make_boxes(writer, "lots", 12000, 20)
    writer.rows("DELETE FROM lots WHERE (b[0])[0] > 600")
    expected = stock_rows(reader, query)

    reader.rows(f"BEGIN; DECLARE c CURSOR FOR {query}")
    rows = reader.rows("FETCH 3 FROM c")
    for change in (
        "INSERT INTO lots SELECT -id, b FROM boxes WHERE id <= 9000 AND (b[0])[1] < 500",
        "VACUUM (INDEX_CLEANUP on, TRUNCATE off) lots",
    ) * 2:
        writer.rows(change)
        if evict:
            writer.rows("SELECT gpugist.prewarm('boxes')")
        rows += reader.rows("FETCH 200 FROM c")
    rows += reader.rows("FETCH ALL FROM c")
    reader.close()
    assert sorted(map(repr, rows)) == sorted(expected.elements())


@pytest.fixture(scope="module")
def small_cache():
    with server(
        {"gpugist.cache_size": "1MB", "gpugist.device_memory": "1MB"}, boxes=40000
    ) as cluster:
        yield cluster


def write_until(cluster, stop, seed):
    session, dice = cluster.connect(), random.Random(seed)
    while not stop.is_set():
        x = dice.randrange(900)
        strip = f"(b[0])[0] BETWEEN {x} AND {x + 100}"
        try:
            session.rows(
                dice.choice(
                    [
                        f"INSERT INTO lots SELECT id, b FROM boxes WHERE {strip} "
                        f"AND id % 4 = {dice.randrange(4)}",
                        f"DELETE FROM lots WHERE {strip}",
                        f"UPDATE lots SET id = id + 1 WHERE {strip} AND id % 7 = 0",
                        f"BEGIN; INSERT INTO lots SELECT id, b FROM boxes WHERE {strip} "
                        "AND id < 9000; ROLLBACK",
                        "VACUUM (INDEX_CLEANUP on, TRUNCATE off) lots",
                    ]
                )
            )
        except psycopg2.errors.DeadlockDetected:
            session.rows("ROLLBACK")


def test_each_snapshot_during_inserts_splits_deletes_and_vacuum(small_cache):
    admin = forced(small_cache)
    admin.rows("DROP TABLE IF EXISTS lots")
    make_boxes(admin, "lots", 20000, 20)
    dice, stop, answers = random.Random(SEED), threading.Event(), set()
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write_until, small_cache, stop, SEED + i) for i in range(2)]
        try:
            reader = forced(
                small_cache, settings={"enable_seqscan": "off", "enable_bitmapscan": "off"}
            )
            for _ in range(600 if FULL else 60):
                reader.set(
                    {
                        "gpugist.device": dice.choice(["cpu", DEVICE]),
                        "gpugist.batch_size": dice.choice([30, 300, 5000]),
                        "work_mem": dice.choice(["64kB", "4MB"]),
                    }
                )
                reader.rows("BEGIN ISOLATION LEVEL REPEATABLE READ")
                query = dice.choice([LOTS, KEYS_ONLY])
                assert_stock_rows_beside_vacuum(reader, query)
                answers.add(counts(reader, query)["Kernel Pairs"])
                reader.rows("COMMIT")
        finally:
            stop.set()
    assert [writer.result() for writer in writers] and len(answers) > 10


@pytest.mark.skipif(not FULL, reason="it takes a minute")
def test_a_short_soak():
    options = ["--minutes=1", "--pace=4", f"--seed={SEED}", f"--devices={','.join(DEVICES)}"]
    output = subprocess.check_output(
        [sys.executable, PROJECT / "bench/soak.py", *options], text=True
    )
    for event in (
        "snapshots compared",
        "whole joins compared",
        "whole joins compared on the standby",
        "DDL commands",
        "cancelled statements",
        "killed services",
    ):
        assert re.search(f"{event}: [1-9]", output), output


@pytest.mark.parametrize("query", [LOTS, KEYS_ONLY])
@pytest.mark.parametrize(
    "write",
    [
        "INSERT INTO lots SELECT -id, b FROM windows WHERE id = 1",
        "DELETE FROM lots WHERE id = {met}",
    ],
)
def test_serializable_finds_write_skew(db, cluster, query, write):
    make_boxes(db, "lots", 3000, 10)
    db.rows("CREATE TABLE notes (n int)")
    met = db.value("SELECT min(l.id) FROM windows w JOIN lots l ON l.b && w.b")
    other = cluster.connect()
    other.rows(
        "SET search_path = test, public; BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM notes"
    )
    with using(db, {"enable_bitmapscan": "off"}):
        db.rows("BEGIN ISOLATION LEVEL SERIALIZABLE")
        found = counts(db, f"SELECT count(s) FROM ({query}) s (a, b)")
        assert found["Probes"] > found["Stock Probes"] == 0
        db.rows("INSERT INTO notes VALUES (1); COMMIT")
    with pytest.raises(psycopg2.errors.SerializationFailure):
        other.rows(write.format(met=met) + "; COMMIT")
    other.close()
