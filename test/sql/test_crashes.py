"""Crashes and a full disk leave no stale image and no orphan."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg2.errors
import pytest

from helpers import (
    DEVICE,
    DIGEST,
    FULL,
    JOIN,
    PARALLEL,
    assert_batched,
    forced,
    make_boxes,
    server,
    wait_ready,
    wait_until,
)

SERVICE = "gpugist-service"
CRASH = "terminating any other active server processes"
SETTINGS = {"gpugist.allowed_devices": DEVICE, "enable_seqscan": "off", "bgwriter_lru_maxpages": 0}
LOTS = "SELECT w.id, l.id FROM windows w JOIN lots l ON l.b && w.b"

# By what their titles have.
VICTIMS = ["SELECT waiting", "gpugist device worker", SERVICE]
MORE_VICTIMS = [
    "parallel worker",
    "checkpointer",
    "background writer",
    "walwriter",
    "autovacuum launcher",
    "logical replication launcher",
]


def processes(cluster):
    """The titles, by pid, of all that work in the cluster's folder, whoever their parent is."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(cluster.home):
                found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
    return found


def titled(cluster, words):
    return [pid for pid, title in processes(cluster).items() if words in title]


def answers(cluster):
    with suppress(psycopg2.OperationalError):
        cluster.connect().close()
        return True
    return False


@contextmanager
def crashing_server(settings):
    with server({**SETTINGS, **settings}, boxes=5000, windows=500) as cluster:
        yield cluster
        cluster.log.write_text(cluster.log.read_text().replace(CRASH, ""))


@pytest.fixture(scope="module")
def container():
    """The postmaster is process 1 of a namespace, and all but its WAL is on a small disk."""
    owner = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
    unshare = [
        "unshare",
        "--map-current-user",
        "--keep-caps",
        "--pid",
        "--kill-child",
        "--mount-proc",
    ]
    if subprocess.run([*unshare, "true"], check=False, **owner).returncode != 0:
        pytest.skip("this machine lets no user make namespaces")
    script = """mv data/pg_wal wal && ln -s ../wal data/pg_wal && mkdir disk &&
                mount -t tmpfs -o size=48m,mode=700 disk disk && cp -a data/. disk &&
                exec "$0" -D disk"""
    with (
        crashing_server({"autovacuum": "on", "autovacuum_naptime": "1d"}) as cluster,
        cluster.log.open("a") as log,
    ):
        cluster.stop()
        command = [*unshare, "sh", "-c", script, cluster.bindir / "postgres"]
        with subprocess.Popen(
            command, cwd=cluster.home, env=cluster.environment, stderr=log, **owner
        ) as outside:
            try:
                wait_until(lambda: answers(cluster))
                assert (
                    cluster.connect().value("SELECT pg_read_file('postmaster.pid', 0, 2)") == "1\n"
                )
                yield cluster
                (postmaster,) = titled(cluster, "postgres -D disk ")
                os.kill(postmaster, signal.SIGINT)
                assert outside.wait(60) == 0
            finally:
                outside.kill()


def assert_no_stale_image(cluster, first):
    """A crash empties an unlogged table and starts its LSNs again, so that this page has the same
    version each time, with other keys."""
    session = forced(cluster)
    session.rows("""CREATE UNLOGGED TABLE IF NOT EXISTS fleeting (id int, b box);
                    CREATE INDEX IF NOT EXISTS fleeting_b ON fleeting USING gist (b)""")
    session.rows("INSERT INTO fleeting SELECT * FROM boxes WHERE id - %s BETWEEN 1 AND 50", first)
    for device in ("cpu", DEVICE):
        session.set({"gpugist.device": device})
        assert_batched(session, LOTS.replace("lots", "fleeting"))
        assert_batched(session, JOIN)
    session.close()


@contextmanager
def batch_under_way(cluster, settings):
    """Yields the future rows of a search that holds pins and a link to the service."""
    holder = cluster.connect()
    reader = forced(cluster, DEVICE, {"gpugist.inject_pause": "page", **settings})
    holder.rows("SELECT pg_advisory_lock(5)")
    with ThreadPoolExecutor() as pool:
        try:
            rows = pool.submit(reader.rows, DIGEST)
            wait_until(lambda: holder.rows("SELECT FROM pg_locks WHERE NOT granted"))
            yield rows
        finally:
            holder.close()


@pytest.mark.parametrize("victim", VICTIMS + MORE_VICTIMS if FULL else VICTIMS)
def test_kill_under_process_1(container, victim):
    """The postmaster adopts orphans there, and would take their odd exits for more crashes."""
    crashes, expected = container.log.read_text().count(CRASH), container.connect().rows(DIGEST)
    assert_no_stale_image(container, 100 * crashes)
    (service,) = titled(container, SERVICE)
    parallel = {**PARALLEL, "parallel_leader_participation": "off", "enable_seqscan": "on"}
    with batch_under_way(container, parallel if victim == "parallel worker" else {}) as rows:
        wait_until(lambda: titled(container, victim))
        os.kill(titled(container, victim)[0], signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{service}").exists())
    if victim == SERVICE:
        assert rows.result() == expected
    else:
        assert isinstance(rows.exception(), psycopg2.OperationalError)

    wait_until(lambda: answers(container))
    wait_ready(container.connect())
    assert_no_stale_image(container, 100 * crashes + 100)
    assert len(titled(container, SERVICE)) == 1
    assert container.log.read_text().count(CRASH) == crashes + (victim != SERVICE)

    (postmaster,) = titled(container, "postgres -D disk ")
    assert Path(f"/proc/{postmaster}/maps").read_text().count("gpugist images") == 1


def test_a_full_disk(container):
    session = forced(container, DEVICE)
    make_boxes(session, "lots", 3000, 30)
    session.rows("DELETE FROM lots WHERE id % 3 > 0")
    session.rows("VACUUM (INDEX_CLEANUP on, TRUNCATE off) lots")
    assert_batched(session, LOTS)
    crashes = container.log.read_text().count(CRASH)
    ballast = "COPY (SELECT repeat('x', 4000) FROM generate_series(1, %s)) TO %s"
    path = str(container.home / "disk/ballast")

    # The heap has room, and these need more of one leaf than it has.
    crowd = "INSERT INTO lots SELECT id, box '(9, 9), (90, 90)' FROM generate_series(1, 1500) id"
    with pytest.raises(psycopg2.errors.DiskFull):
        session.rows(ballast, 20000, path)
    with pytest.raises(
        psycopg2.errors.DiskFull, match=session.value("SELECT pg_relation_filepath('lots_b')")
    ):
        session.rows(crowd)
    with pytest.raises(psycopg2.errors.DiskFull):
        session.rows("SELECT gpugist.calibrate()")
    assert_batched(session, LOTS)

    (service,) = titled(container, SERVICE)
    os.kill(service, signal.SIGKILL)
    wait_until(lambda: titled(container, SERVICE) not in ([], [service]))
    wait_ready(session)
    assert_batched(session, LOTS)

    session.rows(ballast, 0, path)
    session.rows(crowd)
    assert_batched(session, LOTS)
    assert container.log.read_text().count(CRASH) == crashes


@pytest.fixture(scope="module")
def plain():
    with crashing_server({}) as cluster:
        yield cluster


def test_kill_of_the_postmaster(plain):
    assert_no_stale_image(plain, 0)
    pid_file = plain.data / "postmaster.pid"
    with batch_under_way(plain, {}):
        os.kill(int(pid_file.read_text().split()[0]), signal.SIGKILL)
        wait_until(lambda: not processes(plain))
    # Until something reaps the postmaster, its lock files seem to be in use.
    for lock in (pid_file, *plain.home.glob(".s.PGSQL.*.lock")):
        lock.unlink()
    plain.start()
    assert_no_stale_image(plain, 100)


def test_a_split_that_a_crash_left_unfinished(plain):
    """No parent leads to its right half.  The WAL is lost from just after the split's record."""
    session = forced(plain)
    make_boxes(session, "lots", 1000, 60)
    session.rows("SELECT pg_switch_wal(); CHECKPOINT")
    start, name = session.rows("SELECT l, pg_walfile_name(l) FROM pg_current_wal_lsn() l")[0]
    session.rows("INSERT INTO lots SELECT id, box '(500, 500), (501, 501)' FROM windows")
    plain.stop("immediate")

    segment = plain.data / "pg_wal" / name
    dump = [plain.bindir / "pg_waldump", "--start", start, segment]
    records = subprocess.run(dump, capture_output=True, text=True, check=False).stdout
    after_split = int(re.search(r"PAGE_SPLIT.*\n.*? lsn: \w+/(\w+)", records)[1], 16)
    size = segment.stat().st_size
    os.truncate(segment, after_split % size)
    os.truncate(segment, size)

    plain.start()
    for device in ("cpu", DEVICE):
        assert_batched(forced(plain, device), LOTS)
