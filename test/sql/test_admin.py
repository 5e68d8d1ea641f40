"""Settings, views, functions, and the ways of loading the library."""

import json
import re

import psycopg2
import pytest

from cluster import throwaway_cluster
from helpers import (
    DEVICE,
    DEVICES,
    JOIN,
    PROJECT,
    assert_batched,
    counts,
    device_row,
    forced,
    is_batched,
    make_boxes,
    server,
    stat,
    wait_ready,
)


def error_of(session, sql, *values):
    with pytest.raises(psycopg2.Error) as raised:
        session.rows(sql, *values)
    return raised.value.pgerror


def test_defaults():
    with throwaway_cluster({"shared_preload_libraries": "gpugist"}) as cluster:
        session = cluster.connect()
        expected = {
            "mode": "auto",
            "device": "auto",
            "allowed_devices": "gpu",
            "cache_size": "1GB",
            "device_memory": "1GB",
        }
        assert {name: session.value(f"SHOW gpugist.{name}") for name in expected} == expected
        session.rows("CREATE EXTENSION gpugist")
        assert stat(session, "cache_bytes") == 0
        assert device_row(session, "state", "cpu") == "ready"
        assert not session.rows(
            "SELECT FROM gpugist.devices WHERE model ~ 'pthread' AND state <> 'not allowed'"
        )
        assert "gpugist" not in cluster.log.read_text().replace(str(cluster.home), "")


@pytest.mark.parametrize(
    ("setting", "value", "says"),
    [
        ("mode", "fast", "auto, off, force"),
        ("batch_size", "0", "outside the valid range"),
        *(
            ("device", value, f"The devices are: cpu, {DEVICE}")
            for value in ("tpu", "", "cpu,gpu", "cuda:x", "cuda:99", "-cuda:0", "none")
        ),
        ("device", "cuda:15", 'device "cuda:15" is not present'),
        ("device", f"{DEVICE},opencl:9", f"The devices are: cpu, {DEVICE}"),
        ("cache_size", "2MB", "without restarting"),
        ("mdoe", "off", "invalid configuration parameter name"),
    ],
)
def test_a_wrong_setting_says_what_there_is(db, setting, value, says):
    assert says in error_of(db, "SELECT set_config(%s, %s, false)", f"gpugist.{setting}", value)


@pytest.mark.parametrize("value", ["cpu", "none,cuda:0", "cuda", "cuda:0;"])
def test_wrong_allowed_devices(db, value):
    assert "Use gpu, none, or a list" in error_of(
        db, "ALTER SYSTEM SET gpugist.allowed_devices = %s", value
    )


def test_an_absent_device_from_the_configuration_fails_only_batched_queries():
    with server(
        {"gpugist.device": "cuda:15", "gpugist.allowed_devices": "none"}, boxes=2000
    ) as cluster:
        session = cluster.connect()
        assert session.value("SELECT count(*) FROM boxes") == 2000
        assert '"cuda:15" is not present' in error_of(session, JOIN)
        assert "no device other than the CPU" in error_of(session, "SET gpugist.device = gpu")


def test_a_query_waits_for_its_device_to_start():
    with server({"gpugist.device": DEVICE}, boxes=2000) as cluster:
        cluster.stop()
        cluster.start()
        assert counts(cluster.connect(), JOIN)["Device Probes"] == 2000


@pytest.mark.parametrize("settings", [{}, {"session_preload_libraries": "gpugist"}])
def test_without_preloading_the_cpu_path_works(settings):
    with server({"shared_preload_libraries": "", **settings}, boxes=5000) as cluster:
        session = cluster.connect()
        assert is_batched(session, JOIN) == bool(settings)
        session.rows("LOAD 'gpugist'")
        assert_batched(session, JOIN)
        assert counts(session, JOIN)["Pages Imaged"] == 0 and stat(session, "probes") > 0
        assert "shared_preload_libraries" in error_of(session, "SET gpugist.device = %s", DEVICE)
        session.set(
            {
                "max_parallel_workers_per_gather": 2,
                "parallel_setup_cost": 0,
                "parallel_tuple_cost": 0,
                "min_parallel_table_scan_size": 0,
            }
        )
        assert_batched(session, JOIN)


def test_it_acts_only_where_the_extension_is(db):
    assert is_batched(db, JOIN)
    db.rows("BEGIN; DROP EXTENSION gpugist")
    assert not is_batched(db, JOIN)
    db.rows("ROLLBACK")
    assert is_batched(db, JOIN)


def test_it_stands_aside_for_old_snapshot_threshold(db):
    if db.connection.server_version >= 170000:
        pytest.skip("PostgreSQL 17 dropped the setting")
    with server(
        {"old_snapshot_threshold": 60, "gpugist.allowed_devices": "none"}, boxes=2000
    ) as cluster:
        session = forced(cluster)
        assert not is_batched(session, JOIN)
        assert (
            session.value("SELECT reason FROM gpugist.indexes") == "old_snapshot_threshold is set"
        )


def test_indexes_view(db):
    db.rows("""
        CREATE TABLE t (b box, p point, y polygon, c circle, g geometry, r int4range, n int,
                        q tsquery, words text);
        CREATE INDEX query ON t USING gist (q); CREATE INDEX words ON t USING gist (words);
        CREATE INDEX box ON t USING gist (b); CREATE INDEX point ON t USING gist (p);
        CREATE INDEX poly ON t USING gist (y); CREATE INDEX circle ON t USING gist (c);
        CREATE INDEX geometry ON t USING gist (g); CREATE INDEX range ON t USING gist (r);
        CREATE INDEX two ON t USING gist (b, p); CREATE INDEX plain ON t (n);
        CREATE INDEX invalid ON t USING gist (b);
        UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'invalid'::regclass;

        CREATE FUNCTION own_union(internal, internal) RETURNS box AS '$libdir/postgis-3',
            'gserialized_gist_union_2d' LANGUAGE C;
        CREATE OPERATOR CLASS test.box_ops FOR TYPE box USING gist AS OPERATOR 3 &&,
            FUNCTION 1 pg_catalog.gist_box_consistent(internal, box, smallint, oid, internal),
            FUNCTION 2 own_union, FUNCTION 5 gist_box_penalty, FUNCTION 6 gist_box_picksplit,
                FUNCTION 7 gist_box_same;
        CREATE INDEX impostor ON t USING gist (b test.box_ops)""")
    rows = db.rows(
        "SELECT index_name::text, accelerated, reason FROM gpugist.indexes "
        "WHERE table_name = 't'::regclass"
    )
    assert all(accelerated is (reason is None) for _, accelerated, reason in rows)
    assert {name: reason for name, _, reason in rows} == {
        **dict.fromkeys(["box", "point", "poly", "circle", "geometry", "range", "two"]),
        "query": "its operator class is not supported",
        "words": "its text is not in the C collation",
        "invalid": "it is not valid",
        "impostor": "its operator class mixes in other support functions",
    }


def test_devices_view(db):
    for name in DEVICES:
        wait_ready(db, name)
        ((pid, vendor, memory, error),) = db.rows(
            "SELECT pid, vendor, memory, last_error FROM gpugist.devices WHERE name = %s", name
        )
        assert pid > 0 and vendor and memory > 0 and error is None
    assert device_row(db, "model", "cpu") in ("avx512", "avx2", "portable")


def test_stats_add_up_what_explain_shows(db, device):
    db.set({"gpugist.device": device})
    names = {
        "probes": "Probes",
        "device_probes": "Device Probes",
        "kernel_pairs": "Kernel Pairs",
        "batches": "Batches",
        "pages_checked": "Pages Checked",
        "bytes_paged_in": "Bytes Paged In",
    }
    before = {column: stat(db, column) for column in names}
    found = counts(db, JOIN)
    assert {column: stat(db, column) - before[column] for column in names} == {
        column: found[label] for column, label in names.items()
    }


@pytest.mark.parametrize("name", ["lots", "lots_b"])
def test_prewarm(db, name):
    make_boxes(db, "lots", 5000, 30)
    assert db.value("SELECT gpugist.prewarm(%s) * 8192 = pg_relation_size('lots_b')", name)
    found = counts(db, "SELECT FROM windows w JOIN lots l ON l.b && w.b")
    assert found["Pages Checked"] > found["Pages Imaged"] == 0


def test_prewarm_takes_in_partitions(db):
    db.rows("""CREATE TABLE lots (id int, b box) PARTITION BY LIST (id); CREATE INDEX lots_b
        ON lots USING gist (b);
               CREATE TABLE one PARTITION OF lots FOR VALUES IN (1); CREATE TABLE two
                   PARTITION OF lots DEFAULT""")
    assert db.rows("SELECT gpugist.prewarm('lots'), gpugist.prewarm('lots_b')") == [(2, 2)]


def test_prewarm_refuses_what_it_cannot_or_may_not(db):
    db.rows("CREATE TABLE t (n int PRIMARY KEY); CREATE VIEW v AS TABLE t; CREATE SEQUENCE s")
    assert "it is not a GiST index" in error_of(db, "SELECT gpugist.prewarm('t_pkey')")
    for name in "tvs":
        assert "no index that is accelerated" in error_of(db, "SELECT gpugist.prewarm(%s)", name)
    assert "does not exist" in error_of(db, "SELECT gpugist.prewarm(0)")
    for sql in (
        "SELECT gpugist.prewarm('boxes_b')",
        "SELECT gpugist.enable_device('cuda:0')",
        "SET gpugist.inject_fault = kill",
    ):
        db.rows(
            "BEGIN; CREATE ROLE guest; SET ROLE guest; SELECT "
            "FROM gpugist.devices, gpugist.indexes, gpugist.stats"
        )
        assert "permission denied" in error_of(db, sql)
        db.rows("ROLLBACK")


def test_the_manual_explains_every_log_message():
    logged = set()
    for source in PROJECT.glob("src/*/*.c"):
        for call in re.findall(
            r"\be(?:report|log)\(\s*(?:LOG|WARNING|FATAL|PANIC)\w*,(.*?)\);\n",
            source.read_text(),
            re.S,
        ):
            literals = re.search(r'(?:"(?:[^"\\]|\\.)*"\s*)+', call)[0]
            text = "".join(map(json.loads, literals.strip().splitlines()))
            logged.add(re.sub(r"%[.\d]*z?[a-z]", "*", text))
    table = (PROJECT / "docs/operations.md").read_text().partition("## The log")[2]
    listed = re.findall(r"^\| `(.*?)` \|", table, re.M)
    assert {re.sub(r"\b[A-Z]+\b", "*", line) for line in listed} == logged != set()
