"""A device that fails costs time, and never a row or the cluster."""

import os
import random
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg2
import pytest

from fused import FUSING, SUMMED, assert_fused, join_nodes
from helpers import (
    DEVICE,
    DEVICES,
    DIGEST,
    FULL,
    JOIN,
    SEED,
    assert_batched,
    assert_rows,
    assert_stock_rows,
    counts,
    device_row,
    forced,
    server,
    stat,
    stock_rows,
    stopped,
    using,
    wait_for_event,
    wait_ready,
    wait_until,
)

CAUSES = {
    "kill": "signal 9",
    "late_kill": "signal 9",
    "hang": "did not answer",
    "allocation": "allocating device memory failed",
    "kernel": "a kernel launch failed",
}


@pytest.fixture(scope="module")
def fragile():
    with server(
        {"gpugist.device_timeout": "1s", "gpugist.device_memory": "1MB"}, boxes=50000
    ) as cluster:
        yield cluster


def heal(session, names=(DEVICE,)):
    for name in names:
        wait_until(lambda name=name: device_row(session, "state", name) in ("ready", "barred"))
        session.rows("SELECT gpugist.enable_device(%s)", name)
        wait_ready(session, name)


def fail_once(session, fault, names=(DEVICE,)):
    """Returns the query's rows, once the worker has seen the failure."""
    pids = {name: device_row(session, "pid", name) for name in names}
    with using(session, {"gpugist.inject_fault": fault}):
        rows = session.rows(DIGEST)
    wait_until(lambda: all(device_row(session, "pid", name) != pid for name, pid in pids.items()))
    return rows


def log_lines(cluster):
    return [line for line in cluster.log.read_text().splitlines() if "LOG:  gpugist device" in line]


@pytest.mark.parametrize("fault", CAUSES)
def test_the_cpu_finishes_the_batch_and_one_line_names_the_cause(fragile, fault):
    session = forced(fragile, DEVICE)
    heal(session)
    expected, lines = session.rows(DIGEST), len(log_lines(fragile))
    fallbacks = stat(session, "fallbacks"), device_row(session, "fallbacks")

    assert fail_once(session, fault) == expected
    wait_ready(session)
    (line,) = log_lines(fragile)[lines:]
    assert (
        DEVICE in line
        and CAUSES[fault] in line
        and CAUSES[fault] in device_row(session, "last_error")
    )
    assert (stat(session, "fallbacks") - 1, device_row(session, "fallbacks") - 1) == fallbacks
    assert_batched(session, JOIN)


@pytest.mark.parametrize("fault", CAUSES)
def test_the_cpu_finishes_a_fused_join(fragile, fault):
    session = forced(fragile, DEVICE, {**FUSING, "gpugist.inject_fault": fault})
    heal(session)
    pid, fallbacks = device_row(session, "pid"), device_row(session, "fallbacks")
    assert join_nodes(session, SUMMED, "COSTS OFF")
    assert_stock_rows(session, SUMMED)
    assert device_row(session, "fallbacks") == fallbacks + 1
    wait_until(lambda: device_row(session, "pid") != pid)
    assert CAUSES[fault] in device_row(session, "last_error")


def test_a_fused_join_is_cancelled_while_a_device_has_its_request(fragile):
    """The service reads the request only afterwards, when its images are no longer pinned."""
    session, admin = forced(fragile, DEVICE, FUSING), fragile.connect()
    heal(admin)
    session.rows("CREATE TABLE cancelled AS TABLE boxes LIMIT 9000")
    session.rows("VACUUM ANALYZE cancelled")
    session.rows("CREATE INDEX ON cancelled USING gist (b)")
    query, pid = SUMMED.replace("boxes", "cancelled"), device_row(admin, "pid")
    with ThreadPoolExecutor() as pool, stopped(pid):
        running = pool.submit(session.rows, query)
        wait_for_event(admin, session, "Extension")
        session.connection.cancel()
        assert isinstance(running.exception(), psycopg2.errors.QueryCanceled)
    assert join_nodes(session, query)[0]["Bytes Paged In"] > 9000 * 24
    assert assert_fused(session, query)["Bytes Paged In"] == 0
    assert device_row(admin, "pid") == pid


def test_a_fused_join_needs_no_room_for_its_images(fragile):
    """The keys of the boxes alone are more than the device's 1MB."""
    session = forced(fragile, DEVICE, FUSING)
    heal(session)
    for query in (SUMMED, JOIN):
        assert assert_fused(session, query)["Bytes Paged In"] > 0
    assert 0 < device_row(session, "resident_bytes") <= 2**20


@pytest.mark.pocl_host
def test_a_service_that_compiles_a_kernel_is_not_taken_for_hung(fragile):
    """PoCL takes longer over the kernel than the timeout, once its cache has lost that."""
    session = forced(fragile, DEVICE, FUSING)
    heal(session)
    expected, pid = stock_rows(session, SUMMED), device_row(session, "pid")
    for folder in Path(os.environ["GPUGIST_KERNEL_CACHE"]).glob("*/*/gg_join_points"):
        shutil.rmtree(folder)
    os.kill(pid, signal.SIGTERM)
    wait_until(lambda: device_row(session, "pid") not in (pid, None))
    wait_ready(session)
    pid, fallbacks = device_row(session, "pid"), device_row(session, "fallbacks")
    session.rows("ALTER SYSTEM SET gpugist.device_timeout = '400ms'")
    session.rows("SELECT pg_reload_conf()")
    try:
        wait_until(lambda: session.value("SHOW gpugist.device_timeout") == "400ms")
        assert_rows(session, SUMMED, expected)
    finally:
        session.rows("ALTER SYSTEM RESET gpugist.device_timeout")
        session.rows("SELECT pg_reload_conf()")
    assert (device_row(session, "pid"), device_row(session, "fallbacks")) == (pid, fallbacks)


def test_a_device_that_keeps_failing_is_barred_until_it_is_let_back(fragile):
    session = forced(fragile, DEVICE)
    heal(session)
    lines = len(log_lines(fragile))
    for _ in range(5):
        wait_ready(session)
        fail_once(session, "kill")
    wait_until(
        lambda: device_row(session, "state") == "barred" and len(log_lines(fragile)) == lines + 5
    )
    for line, words in zip(
        log_lines(fragile)[lines:],
        ["in 0.1 s", "in 0.2 s", "in 0.4 s", "in 0.8 s", "barred"],
        strict=True,
    ):
        assert words in line

    assert_stock_rows(session, JOIN)
    found = counts(session, JOIN)
    assert (
        found["Fallbacks"] == 1
        and found["Device Probes"] == 0
        and device_row(session, "pid") is None
    )
    session.set({"gpugist.device": ",".join(DEVICES)})
    assert_stock_rows(session, JOIN)
    assert 0 < counts(session, JOIN)["Device Probes"] < 2000

    assert session.value("SELECT gpugist.enable_device(%s)", DEVICE) is True
    assert_batched(session, JOIN)
    assert session.value("SELECT gpugist.enable_device(%s)", DEVICE) is False


def test_a_small_request_goes_before_one_from_a_heavy_session(fragile):
    """The heavy session's request kills the service, so the small one is served first or never."""
    heavy, light, admin = forced(fragile, DEVICE), forced(fragile, DEVICE), fragile.connect()
    light.rows("CREATE TEMP TABLE one_page AS TABLE boxes LIMIT 9")
    light.rows("CREATE INDEX ON one_page USING gist (b); SET enable_seqscan = off")
    small = "SELECT FROM generate_series(1, 9) i JOIN one_page p ON p.b && box(point(i, i))"
    heal(admin)
    for session, query in ((heavy, DIGEST), (light, small), (heavy, DIGEST)):
        session.rows(query)
    heavy.set({"gpugist.inject_fault": "kill"})
    pid = device_row(admin, "pid")

    with ThreadPoolExecutor() as pool, stopped(pid):
        answers = []
        for session, query in ((heavy, DIGEST), (light, small)):
            answers.append(pool.submit(counts, session, query))
            wait_for_event(admin, session, "Extension")
    assert [answer.result()["Fallbacks"] for answer in answers] == [1, 0]
    wait_until(lambda: device_row(admin, "pid") != pid)


def test_seeded_faults_give_no_wrong_row(fragile):
    dice, session = random.Random(SEED), forced(fragile, settings={"gpugist.mode": "off"})
    expected = session.rows(DIGEST)
    for _ in range(200 if FULL else 8):
        names = dice.choice([DEVICES[:1], DEVICES[1:], DEVICES])
        heal(session, names)
        workers = dice.choice([0, 2])
        session.set(
            {
                "gpugist.mode": "force",
                "gpugist.device": ",".join(names),
                "gpugist.batch_size": dice.choice([50, 700, 5000]),
                "max_parallel_workers_per_gather": workers,
                "parallel_setup_cost": 0,
                "min_parallel_table_scan_size": 0,
            }
        )
        if dice.random() < 0.5:
            assert session.rows(DIGEST) == expected
        assert fail_once(session, dice.choice(list(CAUSES)), names) == expected


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV, signal.SIGSTOP])
def test_an_idle_service_that_dies_or_hangs_is_replaced(fragile, how):
    session = forced(fragile, DEVICE)
    heal(session)
    session.rows(JOIN)
    pid = device_row(session, "pid")
    os.kill(pid, how)
    wait_until(lambda: device_row(session, "pid") not in (pid, None))
    wait_ready(session)
    assert_batched(session, JOIN)


def gone(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_no_service_outlives_the_server(mode):
    with server(boxes=100) as cluster:
        session = cluster.connect()
        wait_ready(session)
        pid = device_row(session, "pid")
        cluster.stop(mode)
        wait_until(lambda: gone(pid))


def test_a_stopped_worker_comes_back_with_its_services(fragile):
    session = forced(fragile, DEVICE)
    heal(session)
    pid = device_row(session, "pid")
    worker = int(Path(f"/proc/{pid}/stat").read_text().split()[3])
    # An orphaned service's parent would be process 1.
    assert "gpugist device worker" in Path(f"/proc/{worker}/cmdline").read_text()
    os.kill(worker, signal.SIGTERM)
    wait_until(lambda: gone(pid))
    assert_stock_rows(session, JOIN)
    wait_ready(session)
    assert_batched(session, JOIN)


@pytest.mark.pocl_host
def test_a_driver_that_goes_missing():
    with server({"gpugist.allowed_devices": "none"}, boxes=2000) as cluster:
        drivers = cluster.home / "drivers"
        drivers.mkdir()
        cluster.environment["OCL_ICD_VENDORS"] = str(drivers)
        cluster.configure({"gpugist.allowed_devices": DEVICE})
        cluster.stop()
        cluster.start()
        session = cluster.connect()
        assert_batched(session, JOIN)
        assert device_row(session, "state") == "absent"
        assert ["no OpenCL driver" in line for line in log_lines(cluster)] == [True]

        driver = shutil.copy("/etc/OpenCL/vendors/pocl.icd", drivers)
        session.rows("SELECT pg_reload_conf()")
        wait_ready(session)
        session.set({"gpugist.device": DEVICE})
        os.unlink(driver)
        expected = session.rows(DIGEST)
        assert fail_once(session, "kill") == expected
        wait_until(lambda: device_row(session, "state") == "barred")
        assert (
            "no OpenCL driver" in device_row(session, "last_error")
            and session.rows(DIGEST) == expected
        )
