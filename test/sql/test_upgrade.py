"""Taking a database elsewhere: pg_dump, pg_upgrade, and doing without the extension."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import psycopg2
import pytest

from cluster import throwaway_cluster
from helpers import (
    DIGEST,
    JOIN,
    PROJECT,
    assert_batched,
    assert_stock_rows,
    forced,
    is_batched,
    server,
)
from kinds import KINDS, asks_create, kind_create
from test_scheduler import prediction

CPU_ONLY = {
    "shared_preload_libraries": "gpugist",
    "gpugist.allowed_devices": "none",
    "gpugist.enable_join": "off",
}
INDEX_PLANS = {"enable_seqscan": "off", "enable_hashjoin": "off", "enable_mergejoin": "off"}

# What a user may hang on the extension.
USERS_OWN = """
    CREATE ROLE aide; GRANT EXECUTE ON FUNCTION gpugist.calibrate() TO aide;
    REVOKE SELECT ON gpugist.stats FROM PUBLIC;
    CREATE VIEW fast_indexes AS SELECT * FROM gpugist.indexes WHERE accelerated"""


def assert_users_own(session):
    assert session.value("SELECT has_function_privilege('aide', 'gpugist.calibrate()', 'EXECUTE')")
    assert not session.value("SELECT has_table_privilege('aide', 'gpugist.stats', 'SELECT')")
    assert session.rows("TABLE fast_indexes")


def client(cluster, program, *arguments):
    command = [cluster.bindir / program, "-h", cluster.home, "-U", "postgres", *arguments]
    return subprocess.check_output(command, text=True)


def test_a_dump_restores_with_its_grants_and_settings(tmp_path):
    with server(CPU_ONLY, 2000, 500) as cluster:
        source = forced(cluster)
        source.rows(USERS_OWN)
        source.rows("CREATE DATABASE copy TEMPLATE template0")
        source.rows(f"""CREATE MATERIALIZED VIEW pairs AS {DIGEST};
                        CREATE FUNCTION pair_count() RETURNS bigint SET gpugist.mode = force
                        AS 'SELECT count(*) FROM ({DIGEST}) s' LANGUAGE sql""")
        client(cluster, "pg_dump", "-Fc", "-f", tmp_path / "dump", "postgres")
        client(cluster, "pg_restore", "--exit-on-error", "-j2", "-d", "copy", tmp_path / "dump")
        copy = cluster.connect("copy")
        copy.set({"gpugist.mode": "force"})
        assert_users_own(copy)
        assert_batched(copy, JOIN)
        assert copy.rows("TABLE pairs") == source.rows(DIGEST)
        assert copy.value("SELECT proconfig FROM pg_proc WHERE proname = 'pair_count'") == [
            "gpugist.mode=force"
        ]


def test_dropping_the_extension_ends_batching_and_leaves_nothing():
    with server(CPU_ONLY, 2000, 500) as cluster:
        admin, other = forced(cluster), forced(cluster)
        expected = other.rows(DIGEST)
        other.rows(f"PREPARE digest AS {DIGEST}")
        assert_batched(other, "EXECUTE digest")
        reader = forced(cluster)
        reader.rows(f"BEGIN; DECLARE pairs CURSOR FOR {JOIN}")
        first = reader.rows("FETCH 10 FROM pairs")

        admin.rows(USERS_OWN)
        with pytest.raises(psycopg2.errors.DependentObjectsStillExist):
            admin.rows("DROP EXTENSION gpugist")
        admin.rows("DROP EXTENSION gpugist CASCADE; DROP SCHEMA gpugist; DROP ROLE aide")
        assert len(first + reader.rows("FETCH ALL FROM pairs")) == expected[0][0]
        for query in (DIGEST, "EXECUTE digest"):
            assert not is_batched(other, query) and other.rows(query) == expected, query
        assert "gpugist" not in client(cluster, "pg_dump", "postgres")

        admin.rows("CREATE EXTENSION gpugist")
        assert_batched(other, JOIN)
        admin.rows("DROP EXTENSION gpugist")
        cluster.configure({"shared_preload_libraries": ""})
        cluster.stop()
        cluster.start()
        assert cluster.connect().rows(DIGEST) == expected


@contextmanager
def installation(source, environment):
    """Builds a source tree into a sandbox of its own, and yields the pg_config of that."""
    with subprocess.Popen(
        [source / "tools/sandbox", "sh", "-c", 'echo "$PG_CONFIG"; cat'],
        env={**os.environ, **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as sandbox:
        yield next(line.strip() for line in sandbox.stdout if line.endswith("/pg_config\n"))


@contextmanager
def older_installation(folder):
    """Yields the pg_config of the server that GPUGIST_UPGRADE_FROM names, or else of this one."""
    if "GPUGIST_UPGRADE_FROM" not in os.environ:
        yield os.environ["PG_CONFIG"]
        return
    copy = shutil.copytree(PROJECT, folder / "copy", ignore=shutil.ignore_patterns(".*"))
    with installation(copy, {"PG_CONFIG": os.environ["GPUGIST_UPGRADE_FROM"]}) as pg_config:
        yield pg_config


def first_prediction(cluster):
    cluster.stop()
    cluster.start()
    return prediction(forced(cluster, "auto"), "cpu")


def upgrade(old, new):
    # 15.20 gives every column an option, pg_attver, which the earlier 18.6 refuses.
    old.connect().rows(
        "UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text ~ '^{pg_attver=[0-9]+}$'"
    )
    sums = [cluster.connect().value("SHOW data_checksums") for cluster in (old, new)]
    old.stop()
    new.stop()
    if sums == ["off", "on"]:
        new.run("pg_checksums", "--disable", "--no-sync")
    try:
        new.run(
            "pg_upgrade", "-d", old.data, "-b", old.bindir, "-B", new.bindir, "-Upostgres", "-N"
        )
    finally:
        for log in new.data.glob("pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log"):
            print(log.read_text()[-2000:])
    new.start()
    new.connect().rows("ANALYZE")


def test_pg_upgrade_keeps_indexes_batched_and_the_calibration_whole(tmp_path, monkeypatch):
    with older_installation(tmp_path) as older, throwaway_cluster(CPU_ONLY) as new:
        monkeypatch.setenv("PG_CONFIG", older)
        with server(CPU_ONLY, extensions=True) as old:
            session = forced(old)
            session.rows(USERS_OWN)
            session.rows("SELECT gpugist.calibrate()")
            asks_create(session, 40)
            for kind in KINDS:
                kind_create(session, kind, 400)
            calibrated = first_prediction(old)
            upgrade(old, new)

            assert first_prediction(new) != pytest.approx(calibrated, rel=0.001)
            shutil.copy(old.data / "gpugist.calibration", new.data)
            shutil.chown(new.data / "gpugist.calibration", new.data.owner())
            assert first_prediction(new) == pytest.approx(calibrated, rel=0.001)
            assert "gpugist ignores" not in new.log.read_text()

        session = forced(new, "cpu", INDEX_PLANS)
        assert_users_own(session)
        for kind in KINDS:
            query = f"SELECT a.id, t.id FROM asks a JOIN {kind.name} t ON {kind.tests[0]}"
            assert_batched(session, query, stock_share=0.7, may_be_empty=True)
        assert_stock_rows(session, JOIN)
