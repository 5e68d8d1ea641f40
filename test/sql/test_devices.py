"""Paging to devices, several devices at once, and many sessions on one."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg2
import pytest

from helpers import (
    DEVICE,
    DEVICES,
    DIGEST,
    JOIN,
    PROJECT,
    assert_batched,
    counts,
    device_row,
    forced,
    make_boxes,
    replays,
    server,
    server_with_mock_gpus,
    stat,
    wait_ready,
    wait_until,
)

BOTH = ",".join(DEVICES)
MB = 1 << 20


@pytest.fixture(scope="module")
def large():
    """Its index takes about 4.5 MB on a device."""
    settings = {"gpugist.device_memory": "3MB", "max_connections": 120, "work_mem": "32MB"}
    with server(settings, boxes=160000, windows=20000) as cluster:
        yield cluster


def test_images_stay_for_the_next_query_of_any_session(db, cluster):
    make_boxes(db, "lots", 20000, 15)
    query = "SELECT w.id, l.id FROM windows w JOIN test.lots l ON l.b && w.b"
    db.set({"gpugist.device": DEVICE})
    first = counts(db, query)
    assert first["Page-Ins"] == first["Pages Checked"] and first["Bytes Paged In"] > 0
    assert counts(forced(cluster, DEVICE), query)["Bytes Paged In"] == 0

    resident = device_row(db, "resident_bytes")
    db.rows("INSERT INTO lots SELECT -1, b FROM windows WHERE id = 1")
    changed = counts(db, query)
    assert 1 <= changed["Page-Ins"] == changed["Pages Imaged"] <= 4
    assert (
        changed["Device Evictions"] >= 1 and abs(device_row(db, "resident_bytes") - resident) < 8192
    )


def test_probes_in_a_corner_page_in_little_and_only_once(large):
    session = forced(large, DEVICES[1])
    query = f"{JOIN} WHERE w.b <@ box '(450,450),(550,550)'"
    assert (
        0
        < counts(session, query)["Page-Ins"]
        <= 0.03 * session.value("SELECT pg_relation_size('boxes_b') / 8192")
    )
    assert counts(session, query)["Page-Ins"] == 0


def test_an_image_crosses_the_link_once_a_batch(large):
    session = forced(large, DEVICE)
    for _ in range(3):
        (replay,) = replays(session.plan_nodes(DIGEST))
        assert replay["Batches"] == 1 and 0 < replay["Page-Ins"] <= replay["Pages Checked"]
        assert (
            replay["Device Evictions"] > 0
            and 2 * MB < replay["Devices"][0]["Resident Bytes"] <= 3 * MB
        )
    assert device_row(session, "evictions") > 0 and stat(session, "page_ins") > 0


def shares(session, query):
    (replay,) = replays(session.plan_nodes(query))
    return {route["Device"]: route["Probes Run"] for route in replay["Devices"]}


def test_an_index_that_fits_is_replicated(db):
    db.set({"gpugist.device": BOTH})
    assert_batched(db, JOIN)
    assert shares(db, JOIN) == dict.fromkeys(DEVICES, 1000)
    for name in DEVICES:
        db.set({"gpugist.device": name})
        found = counts(db, JOIN)
        assert found["Page-Ins"] < found["Pages Checked"] / 10


def test_a_larger_index_is_split_by_region_so_that_memories_add_up(large):
    session = forced(large, BOTH)
    for _ in range(3):
        assert_batched(session, DIGEST)
    assert all(7000 < probes < 13000 for probes in shares(session, DIGEST).values())
    assert counts(forced(large, BOTH), DIGEST)["Page-Ins"] == 0
    assert counts(forced(large, DEVICE), DIGEST)["Page-Ins"] > 100


def reconfigure(cluster, session, allowed, expected):
    cluster.configure({"gpugist.allowed_devices": allowed})
    session.rows("SELECT pg_reload_conf()")
    wait_until(lambda: [device_row(session, "state", name) for name in DEVICES] == expected)


def test_devices_are_allowed_and_barred_by_a_reload():
    with server({"gpugist.allowed_devices": DEVICE}, boxes=2000) as cluster:
        session = forced(cluster, "gpu")
        assert shares(session, JOIN) == {DEVICE: 2000}
        with pytest.raises(psycopg2.Error, match="is not allowed"):
            session.set({"gpugist.device": DEVICES[1]})

        pid = device_row(session, "pid")
        reconfigure(cluster, session, f"{BOTH},-{DEVICE}", ["not allowed", "ready"])
        assert shares(session, JOIN) == {DEVICES[1]: 2000}
        wait_until(lambda: not Path(f"/proc/{pid}").exists())
        reconfigure(cluster, session, "none", ["not allowed"] * 2)
        session.set({"gpugist.device": "auto"})
        assert shares(session, JOIN) == {"cpu": 2000}


def wait_for_states(session, *expected):
    """Of all devices but the CPU, in the order of their names."""
    query = "SELECT array_agg(state ORDER BY name) FROM gpugist.devices WHERE name ~ ':'"
    wait_until(lambda: session.value(query) == list(expected))


@pytest.fixture
def twins():
    with server_with_mock_gpus({"gpugist.allowed_devices": "gpu"}, 2000, 2000) as cluster:
        yield cluster


@pytest.mark.pocl_host
def test_a_gpu_under_two_names_is_used_once(twins):
    session = forced(twins, "gpu")

    def allow(devices, *expected):
        twins.configure({"gpugist.allowed_devices": devices})
        session.rows("SELECT pg_reload_conf()")
        wait_for_states(session, *expected)

    allow("gpu", "ready", "ready", "duplicate", "duplicate")
    allow("-opencl:1", "ready", "not allowed", "duplicate", "not allowed")
    allow("cuda:0,opencl:0", "ready", "not allowed", "ready", "not allowed")
    assert shares(session, JOIN) == {"cuda:0": 2000}


@pytest.mark.pocl_host
def test_a_gpu_that_cuda_refuses_is_used_through_opencl(monkeypatch):
    monkeypatch.setenv("GPUGIST_MOCK_CUDA", "refuses")
    with server_with_mock_gpus({"gpugist.allowed_devices": "gpu"}, 2000, 2000) as cluster:
        session = forced(cluster, "gpu")
        wait_for_states(session, "refused", "ready", "ready", "duplicate")
        assert shares(session, JOIN).keys() == {"cuda:1", "opencl:0"}
        assert device_row(session, "last_error", "cuda:0") == "the mock has no code for it"
        assert device_row(session, "failures", "cuda:0") == 0


@pytest.mark.pocl_host
def test_opencl_stands_in_while_cuda_is_barred(monkeypatch, folder):
    fault = Path(folder, "broken")
    fault.touch()
    monkeypatch.setenv("GPUGIST_MOCK_CUDA", str(fault))
    with server_with_mock_gpus({"gpugist.allowed_devices": "gpu"}, 2000, 2000) as cluster:
        session = forced(cluster, "gpu")
        wait_for_states(session, "barred", "ready", "ready", "duplicate")
        assert shares(session, JOIN).keys() == {"cuda:1", "opencl:0"}
        assert_batched(session, JOIN)

        fault.unlink()
        assert session.value("SELECT gpugist.enable_device('cuda:0')")
        wait_for_states(session, "ready", "ready", "duplicate", "duplicate")
        assert shares(session, JOIN).keys() == {"cuda:0", "cuda:1"}


def server_with_two_platforms(folder, allowed, **mock):
    """Each of its two GPUs is under both; see test/mock/platforms.c."""
    environment = {f"GPUGIST_MOCK_{name.upper()}": value for name, value in mock.items()}
    environment["LD_PRELOAD"] = shutil.copy(PROJECT / "build/test/mock/platforms.so", folder)
    return server({"gpugist.allowed_devices": allowed}, 2000, 2000, environment)


@pytest.mark.pocl_host
@pytest.mark.parametrize("identity", ["uuid", "khronos", "nvidia", "amd"])
def test_a_gpu_under_two_opencl_platforms_gets_one_service(folder, identity):
    with server_with_two_platforms(folder, "gpu", identity=identity) as cluster:
        session = forced(cluster, "gpu")
        wait_for_states(session, "ready", "ready", "duplicate", "duplicate")
        assert session.value("SELECT count(pid) FROM gpugist.devices") == 2


@pytest.mark.pocl_host
@pytest.mark.parametrize(
    ("query", "cause"),
    [("0x101B", "flushes tiny floats"), ("0x1028", "no compiler"), ("0x1004", "work groups")],
)
def test_an_unfit_opencl_device_is_refused_and_never_started(folder, query, cause):
    with server_with_two_platforms(folder, "opencl:1", lacks=query) as cluster:
        session = forced(cluster)
        wait_for_states(session, "not allowed", "refused", "not allowed", "not allowed")
        assert cause in device_row(session, "last_error", "opencl:1")
        with pytest.raises(psycopg2.Error, match=r"opencl:1 \(refused\)"):
            session.set({"gpugist.device": "opencl:1"})
        log = cluster.log.read_text()
        assert "opencl:1 is allowed but refused: " in log and "restarts" not in log


def test_a_hundred_sessions_share_one_service(large):
    query = DIGEST + " WHERE w.id % 100 = {}"
    admin = forced(large)
    admin.set({"gpugist.mode": "off"})
    expected = [admin.rows(query.format(i)) for i in range(100)]
    sessions = [forced(large, DEVICE, {"work_mem": "1MB"}) for _ in range(100)]
    wait_ready(admin)
    pid, probes = device_row(admin, "pid"), device_row(admin, "probes")
    descriptors = Path(f"/proc/{pid}/fd")
    before = len(list(descriptors.iterdir()))

    with ThreadPoolExecutor(100) as pool:
        answers = list(
            pool.map(lambda i: [sessions[i].rows(query.format(i)) for _ in range(3)], range(100))
        )
    assert answers == [[rows] * 3 for rows in expected]
    assert (
        device_row(admin, "probes") - probes == 60000
        and device_row(admin, "resident_bytes") <= 3 * MB
    )
    assert len(list(descriptors.iterdir())) >= before + 90
    for session in sessions:
        session.close()
    wait_until(lambda: len(list(descriptors.iterdir())) <= before)
    assert device_row(admin, "pid") == pid


def test_a_backend_waiting_for_a_service_can_be_cancelled(db, cluster):
    db.set({"gpugist.device": DEVICE})
    db.rows(JOIN)
    pid = device_row(db, "pid")
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(psycopg2.errors.QueryCanceled):
            db.rows(f"SET LOCAL statement_timeout = 100; {JOIN}")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert_batched(db, JOIN)
    assert device_row(db, "pid") == pid
