"""Every tier of memory keeps to its cap, and the rows stay right when all are short."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg2.errors
import pytest

from helpers import (
    DEVICE,
    DIGEST,
    JOIN,
    assert_batched,
    counts,
    device_row,
    forced,
    process_kb,
    server,
    stat,
    wait_until,
)

MB = 1 << 20
SHORT = {"gpugist.cache_size": "1MB", "gpugist.device_memory": "1MB", "shared_buffers": "1MB"}


@pytest.fixture(scope="module")
def short():
    with server(SHORT, boxes=100000, windows=5000) as cluster:
        yield cluster


@pytest.mark.parametrize("work_mem", ["64kB", "1MB", "64MB"])
def test_every_tier_short_at_once(short, device, work_mem):
    session = forced(short, device, {"work_mem": work_mem})
    found = assert_batched(session, JOIN)
    assert found["Private Images"] > 0 or work_mem == "64kB"
    assert 0 < stat(session, "cache_bytes") <= MB and stat(session, "cache_evictions") > 0
    if device != "cpu":
        assert found["Device Probes"] > 0.9 * found["Probes"] and found["Device Evictions"] > 0
        assert 0 < device_row(session, "resident_bytes", device) <= MB


def test_images_are_no_larger_than_their_index():
    with server(boxes=60000, windows=30000) as cluster:
        session = forced(cluster, DEVICE, {"work_mem": "64MB"})
        session.rows("""
            CREATE EXTENSION postgis;
            CREATE TABLE packed AS SELECT id, b[0] AS p, b[0]::geometry AS g FROM boxes;
            CREATE INDEX packed_p ON packed USING gist (p) WITH (fillfactor = 100);
            CREATE INDEX packed_g ON packed USING gist (g) WITH (fillfactor = 100);
                ANALYZE packed""")
        for index, join in (
            ("boxes_b", "boxes k ON k.b && w.b"),
            ("packed_p", "packed k ON k.p <@ w.b"),
            ("packed_g", "packed k ON k.g && w.b[0]::geometry"),
        ):
            size = session.value("SELECT pg_relation_size(%s)", index)
            host, card = stat(session, "cache_bytes"), device_row(session, "resident_bytes")
            assert session.value("SELECT gpugist.prewarm(%s)", index) == size / 8192
            session.rows(f"SELECT count(*) FROM windows w JOIN {join}")
            assert size / 3 < stat(session, "cache_bytes") - host <= 1.5 * size
            assert size / 4 < device_row(session, "resident_bytes") - card <= size


@pytest.mark.parametrize(
    "window",
    [
        "w.b",
        "CASE w.id WHEN 900 THEN box '(-9,-9),(2000,2000)' ELSE w.b END",
        "box(circle(w.b[0], 30))",
    ],
)
def test_a_backend_stays_near_work_mem(short, device, window):
    session = forced(short, device, {"work_mem": "2MB"})
    query = f"SELECT count(*), max(b.id + area(b.b)) FROM windows w JOIN boxes b ON b.b && {window}"
    session.rows(f"{query} WHERE w.id < 20")
    before = process_kb(session.pid, "VmRSS")
    assert_batched(session, query, stock_share=0.001)
    shared_kb = 2048  # the image cache and shared buffers
    assert process_kb(session.pid, "VmHWM") - before < 2 * 2048 + shared_kb


def assert_nothing_is_pinned(cluster):
    """A pinned image would hold a corner of the cache, and outlast a sweep of another index."""
    session = forced(cluster)
    session.rows("CREATE TABLE IF NOT EXISTS sweep AS TABLE boxes")
    session.rows("CREATE INDEX IF NOT EXISTS sweep_b ON sweep USING gist (b)")
    session.rows("SELECT gpugist.prewarm('sweep') FROM generate_series(1, 2)")
    found = counts(session, f"{JOIN} WHERE w.id <= 20")
    assert found["Pages Imaged"] == found["Pages Checked"] > 0 and found["Private Images"] == 0


def test_an_idle_cursor_pins_nothing(short):
    idle = forced(short)
    idle.rows(f"BEGIN; DECLARE c CURSOR FOR {JOIN}; FETCH 100 FROM c")
    assert_nothing_is_pinned(short)
    idle.close()


ENDLESS = """SELECT count(*) FROM (SELECT generate_series(1, 1e12::bigint) AS g) s
             JOIN boxes b ON b.b <@ box(point(g % 900, 0), point(g % 900, 1000))"""


@pytest.mark.parametrize("signal", ["pg_cancel_backend", "pg_terminate_backend"])
def test_an_interrupted_search_ends_and_leaks_nothing(short, device, signal):
    admin = short.connect()
    for delay in (0.02, 0.1, 0.3):
        victim = forced(short, device, {"work_mem": "16MB"})
        victim.rows(DIGEST)
        victim.rows("BEGIN")
        with ThreadPoolExecutor() as pool:
            running = pool.submit(victim.rows, ENDLESS)
            wait_until(
                lambda pid=victim.pid: admin.rows(
                    "SELECT FROM pg_stat_activity WHERE pid = %s AND state = 'active'", pid
                )
            )
            time.sleep(delay)
            admin.rows(f"SELECT {signal}(%s)", victim.pid)
            assert isinstance(running.exception(30), psycopg2.OperationalError)
        assert_nothing_is_pinned(short)
        if signal == "pg_cancel_backend":
            victim.rows("ROLLBACK")
            assert_batched(victim, DIGEST)
        victim.close()
