"""Routing, calibration and its file, traces, and the simulator."""

import csv
import os
import signal
import statistics
import struct
import subprocess
import sys
import threading
from collections import Counter

import psycopg2
import pytest

from fused import FUSING, SUMMED
from helpers import (
    DEVICE,
    DIGEST,
    JOIN,
    PROJECT,
    assert_stock_rows,
    counts,
    device_row,
    forced,
    make_boxes,
    server,
    server_with_mock_gpus,
    traced,
    using,
    wait_ready,
)

MAGIC_AND_VERSION = 12
HEADER, HARDWARE, TERMS, CPU, STOCK = 16, 256, 7, 32, 33
TERM_NAMES = ("probes", "pairs", "hits", "pages", "paged_bytes", "pinned_bytes")
PRICES = 2 * 8 * TERMS
RECORD = HARDWARE + PRICES
JOINS_AT = 34 * RECORD
PARALLEL = {
    "max_parallel_workers_per_gather": 2,
    "parallel_setup_cost": 0,
    "min_parallel_table_scan_size": 0,
}


def prediction(session, route, query=DIGEST):
    return next(
        e["args"]["predicted_us"]
        for e in traced(session, query, "decision")
        if e["args"]["route"] == route
    )


@pytest.fixture(scope="module")
def calibrated():
    start = server if DEVICE.startswith("cuda") else server_with_mock_gpus
    with start(
        {"gpugist.allowed_devices": DEVICE, "work_mem": "64MB"}, boxes=50000, windows=60000
    ) as cluster:
        session = cluster.connect()
        session.rows(
            """CREATE ROLE guest LOGIN IN ROLE pg_read_all_stats;
               GRANT EXECUTE ON FUNCTION gpugist.calibrate() TO guest"""
        )
        guest = cluster.connect(user="guest")
        cluster.table = guest.rows("SELECT * FROM gpugist.calibrate()")
        cluster.events = guest.value("SELECT gpugist.trace()")["traceEvents"]
        cluster.notices = guest.connection.notices
        cluster.settings_after = guest.rows(
            "SELECT current_setting('gpugist.mode'), current_setting('work_mem')"
        )
        cluster.file = cluster.data / "gpugist.calibration"
        cluster.contents = cluster.file.read_bytes()
        yield cluster


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def number_of(device):
    return 16 * device.startswith("opencl") + int(device.split(":")[1])


def edited(contents, route, hardware=None, scale=1, prices=None, of_joins=False):
    """The file with one route's hardware or prices changed, by the documented format."""
    number = route if isinstance(route, int) else number_of(route)
    records, at = bytearray(contents[HEADER:]), number * RECORD
    if hardware:
        records[at : at + HARDWARE] = hardware.ljust(HARDWARE, b"\0")
    at = JOINS_AT + number * PRICES if of_joins else at + HARDWARE
    prices = prices or struct.unpack_from(f"={2 * TERMS}d", records, at)
    struct.pack_into(f"={2 * TERMS}d", records, at, *(price * scale for price in prices))
    return contents[:MAGIC_AND_VERSION] + struct.pack("=I", crc32c(records)) + records


def in_first_format(contents):
    records = contents[HEADER : HEADER + JOINS_AT]
    return b"gpugist\0" + struct.pack("=II", 1, crc32c(records)) + records


def restart_with(cluster, contents):
    cluster.stop()
    cluster.file.write_bytes(contents)
    cluster.log.write_text("")
    cluster.start()
    session = forced(cluster, "auto")
    wait_ready(session)
    return session


def test_calibration_returns_a_row_for_each_route_and_leaves_nothing_behind(calibrated):
    assert [row[0] for row in calibrated.table] == ["stock", "cpu", DEVICE]
    assert all(
        latency > 0 and per_probe > 0 and hardware
        for _, latency, per_probe, _, _, hardware in calibrated.table
    )
    assert calibrated.table[1][4] >= 1
    assert all(
        any(f"calibrating {route}" in n for n in calibrated.notices)
        for route in ("cpu", DEVICE, "stock")
    )
    assert calibrated.settings_after == [("auto", "64MB")]
    assert not calibrated.connect().rows("SELECT FROM pg_class WHERE relname LIKE 'calibration%'")
    assert list(calibrated.data.glob("gpugist.*")) == [calibrated.file]


@pytest.mark.parametrize(
    ("prelude", "says"),
    [
        ("CREATE ROLE other; SET ROLE other", "permission denied"),
        ("SET TRANSACTION READ ONLY", "read-only"),
        ("SET LOCAL statement_timeout = 1500", "timeout"),
    ],
)
def test_a_calibration_that_cannot_finish_changes_nothing(calibrated, prelude, says):
    session, before = calibrated.connect(), calibrated.file.read_bytes()
    session.rows(f"BEGIN; {prelude}")
    with pytest.raises(psycopg2.Error, match=says):
        session.rows("SELECT gpugist.calibrate()")
    session.rows("ROLLBACK")
    assert calibrated.file.read_bytes() == before and session.value("SHOW gpugist.mode") == "auto"


def first_figures(cluster, contents):
    session = restart_with(cluster, contents)
    with using(session, {"gpugist.mode": "auto"}):
        cost = session.plan_nodes(JOIN, "COSTS")[0]["Total Cost"]
    return prediction(session, "cpu"), cost


def test_the_file_outlives_a_restart_and_feeds_scheduler_and_planner(calibrated):
    seconds, cost = first_figures(calibrated, calibrated.contents)
    slower_seconds, higher_cost = first_figures(
        calibrated, edited(calibrated.contents, CPU, scale=3)
    )
    assert slower_seconds == pytest.approx(3 * seconds, rel=0.001) and higher_cost > cost
    assert "gpugist ignores" not in calibrated.log.read_text()


def predictions(cluster, contents):
    """Each route's first prediction after a restart: for a search, and for a fused join."""
    session = restart_with(cluster, contents)
    found = {}
    for query, settings in ((DIGEST, {}), (SUMMED, FUSING)):
        session.set(settings)
        for event in traced(session, query, "decision"):
            found.setdefault((event["args"]["route"], query), event["args"]["predicted_us"])
    assert "gpugist ignores" not in cluster.log.read_text()
    return [found[route, query] for query in (DIGEST, SUMMED) for route in ("cpu", DEVICE)]


@pytest.mark.parametrize(("route", "number"), [("cpu", CPU), (DEVICE, number_of(DEVICE))])
def test_the_prices_of_fused_joins_fit_their_timings(calibrated, route, number):
    at = HEADER + JOINS_AT + number * PRICES
    fixed, *prices = struct.unpack_from(f"={TERMS}d", calibrated.contents, at)
    terms = dict(zip(TERM_NAMES, prices, strict=True))
    ratios = [
        (fixed + sum(price * e["args"].get(term, 0) for term, price in terms.items()))
        / (e["dur"] / 1e6)
        for e in calibrated.events
        if e["name"] == "slice"
        and (e["args"]["index"], e["args"]["route"]) == ("calibration_join", route)
    ]
    assert len(ratios) > 9 and 0.67 < statistics.median(ratios) < 1.5


def test_fused_joins_keep_their_own_prices_and_the_first_format_is_still_read(
    calibrated,
):
    """Only a price for each probe is set: searches have 60,000 probes, and so has the join."""
    contents = calibrated.contents
    for route, of_joins, price in (
        (CPU, False, 1e-5),
        (DEVICE, False, 2e-5),
        (CPU, True, 3e-5),
        (DEVICE, True, 4e-5),
    ):
        prices = [1e-9, price] + [0] * (2 * TERMS - 2)
        contents = edited(contents, route, prices=prices, of_joins=of_joins)
    found = predictions(calibrated, contents)
    assert [found[0], *found[2:]] == pytest.approx([0.6e6, 1.8e6, 2.4e6], rel=0.001)
    older = predictions(calibrated, in_first_format(contents))
    assert older[:2] == pytest.approx(found[:2], rel=0.001) and found[1] >= 1.2e6
    assert all(0 < default < 0.1e6 for default in older[2:])


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda data: b"", "not a calibration file"),
        (lambda data: b"some notes of mine\n" * 900, "not a calibration file"),
        (lambda data: data[:-1], "damaged"),
        (lambda data: data[:5000] + b"\1" + data[5001:], "damaged"),
        (lambda data: data[:8] + struct.pack("=I", 3) + data[MAGIC_AND_VERSION:], "newer version"),
        (lambda data: data[: HEADER + JOINS_AT], "damaged"),
        (lambda data: edited(data, CPU, b"abacus", 100), 'route cpu: it was made on "abacus"'),
    ],
)
def test_a_bad_file_gets_one_log_line_and_defaults(calibrated, db, spoil, says):
    session = restart_with(calibrated, spoil(calibrated.contents))
    assert 1000 < prediction(session, "cpu") < 20000
    assert_stock_rows(forced(calibrated, "auto"), DIGEST)
    (line,) = [
        line for line in calibrated.log.read_text().splitlines() if "gpugist ignores" in line
    ]
    assert says in line


def routes_taken(session, query=DIGEST):
    taken = Counter()
    for event in traced(session, query, "slice"):
        taken[event["args"]["route"]] += event["args"]["probes"]
    return taken


def test_wrong_prices_are_corrected_for_every_session(calibrated):
    """The CPU is said to be a thousand times slower than it is."""
    session = restart_with(calibrated, edited(calibrated.contents, CPU, scale=1000))
    wrong = prediction(session, "cpu")
    assert routes_taken(session)[DEVICE] > 50000
    for _ in range(12):
        forced(calibrated, "cpu").rows(DIGEST)
    assert prediction(session, "cpu") < wrong / 100


def evenly_matched(calibrated):
    """Prices by which the CPU and the device each take 10 µs a probe."""
    contents = calibrated.contents
    for route in (CPU, DEVICE):
        contents = edited(contents, route, prices=[1e-6, 1e-5] + [0] * (2 * TERMS - 2))
    return restart_with(calibrated, contents)


def test_the_cpu_takes_over_from_a_stalled_device_and_fetches_rows_meanwhile(calibrated):
    session = evenly_matched(calibrated)
    pid = device_row(session, "pid")
    os.kill(pid, signal.SIGSTOP)
    threading.Timer(1, os.kill, (pid, signal.SIGCONT)).start()
    events = traced(session, DIGEST)
    (batch,) = [e for e in events if e["name"] == "batch"]
    slices = [e for e in events if e["name"] == "slice"]
    assert {e["args"]["route"] for e in slices} == {"cpu", DEVICE}
    assert sum(e["args"]["probes"] for e in slices) == batch["args"]["probes"] == 60000
    assert sum(e["args"]["probes"] for e in slices if e["args"]["route"] == "cpu") > 33000
    early, _ = [e for e in events if e["name"] == "fetch rows"]
    assert early["ts"] < max(e["ts"] for e in slices)


@pytest.mark.parametrize("trouble", [{}, {"gpugist.inject_fault": "kill"}, {"work_mem": "300kB"}])
def test_a_shared_batch_stays_right(calibrated, trouble):
    session = evenly_matched(calibrated)
    session.rows(
        "CREATE TEMP TABLE lots AS TABLE boxes; CREATE INDEX ON lots USING gist (b); ANALYZE lots"
    )
    session.set(trouble)
    assert_stock_rows(session, "SELECT w.id, l.id FROM windows w JOIN lots l ON l.b && w.b")
    assert device_row(session, "probes + fallbacks") > 0


def test_a_cold_index_is_imaged_once_small_joins_have_paid_for_that():
    with server({"gpugist.allowed_devices": "none"}, boxes=100000, windows=40) as cluster:
        session = cluster.connect()
        stock_probes = [counts(session, JOIN)["Stock Probes"] for _ in range(30)]
        assert stock_probes[0] == 40 and 0 in stock_probes
        make_boxes(session, "lots", 100000, 6)
        session.rows("SELECT gpugist.prewarm('lots')")
        assert (
            counts(session, "SELECT FROM windows w JOIN lots l ON l.b && w.b")["Stock Probes"] == 0
        )


def test_a_trace_is_chrome_json_with_predicted_and_real_times(default_prices, db):
    name = 'odd "name\\ é'
    make_boxes(db, "lots", 5000, 30, index=False)
    db.rows('CREATE INDEX "odd ""name\\ é" ON lots USING gist (b)')
    db.set({"gpugist.device": DEVICE, "gpugist.batch_size": 1000})
    events = traced(db, "SELECT FROM windows w JOIN lots l ON l.b && w.b")
    names = Counter(event["name"] for event in events)
    assert names["batch"] == names["slice"] == names["download"] == 2
    assert min(names["upload"], names["kernels"], names["page in"], names["load pages"]) > 0
    assert {e["args"]["name"] for e in events if e["ph"] == "M"} >= {DEVICE, "batches"}
    for event in (e for e in events if e["ph"] != "M"):
        assert (
            event["ts"] >= 0
            and event["dur"] >= 0
            and event["pid"] == db.pid
            and event["args"]["index"] == name
        )
        assert event["name"] != "slice" or event["args"]["predicted_us"] > 0

    db.set({"gpugist.device": "auto", "gpugist.mode": "auto"})
    wait_ready(db)
    assert {e["args"]["route"] for e in traced(db, JOIN, "decision")} >= {"stock", "cpu", DEVICE}


def test_a_trace_shows_a_fused_joins_decisions_slices_and_phases(db):
    make_boxes(db, "lots", 5000, 30)
    db.set({**FUSING, "gpugist.device": DEVICE})
    query = SUMMED.replace("boxes", "lots")
    events = {event["name"]: event for event in traced(db, query) if event["ph"] != "M"}
    assert list(events) == ["upload", "page in", "kernels", "download", "slice", "batch"]
    assert {event["args"]["index"] for event in events.values()} == {"lots_b"}
    facts = events["slice"]["args"]
    assert facts["route"] == DEVICE and facts["probes"] == events["batch"]["args"]["probes"] == 5000
    assert facts["predicted_us"] > 0 and facts["paged_bytes"] > 0
    assert events["batch"]["dur"] >= events["slice"]["dur"] >= events["kernels"]["dur"] > 0

    db.set({"gpugist.device": "auto"})
    decisions = [event["args"] for event in traced(db, query, "decision")]
    assert {facts["route"] for facts in decisions} >= {"cpu", DEVICE}
    assert sum(facts.get("probes", 0) for facts in decisions) == pytest.approx(5000, abs=2)


def test_a_trace_takes_in_a_fused_joins_workers(db):
    db.set({**PARALLEL, **FUSING, "parallel_leader_participation": "off"})
    db.set({"parallel_tuple_cost": 0})
    db.rows("CREATE TABLE lots WITH (parallel_workers = 2) AS TABLE boxes; ANALYZE lots")
    db.rows("CREATE INDEX ON lots USING gist (b)")
    slices = traced(db, SUMMED.replace("boxes", "lots"), "slice")
    assert sum(e["args"]["probes"] for e in slices) >= 20000
    assert db.pid not in {e["pid"] for e in slices}


def test_a_trace_takes_in_parallel_workers(db):
    db.set({**PARALLEL, "parallel_leader_participation": "off"})
    batches = traced(db, DIGEST, "batch")
    assert sum(e["args"]["probes"] for e in batches) == 2000 and db.pid not in {
        e["pid"] for e in batches
    }


def test_a_trace_is_bounded_and_private(db, cluster):
    db.set({"gpugist.batch_size": 1})
    traced(db, "SELECT count(*) FROM boxes a JOIN boxes b ON b.b && a.b")
    trace = db.value("SELECT gpugist.trace()")
    assert len(trace["traceEvents"]) < 20100 and trace["otherData"]["dropped_events"] > 0
    other = forced(cluster)
    other.rows(JOIN)
    with pytest.raises(psycopg2.Error, match="traced no batched query"):
        other.rows("SELECT gpugist.trace()")


def simulated(*job):
    command = [PROJECT / "build/simulator", PROJECT / "bench/simulator/h200.csv", *job]
    return list(csv.DictReader(subprocess.check_output(command, text=True, env={}).splitlines()))


def test_in_simulation_adaptive_is_near_the_oracle():
    rows = simulated("policies", "24")
    assert len(rows) == 24 and min(float(row["adaptive"]) for row in rows) >= 0.95
    for policy in ("cpu", "gpu", "round_robin", "threshold", "calibrated"):
        assert min(float(row[policy]) for row in rows) < 0.9


def test_in_simulation_adaptive_recovers_from_a_slow_device():
    rows = [row for row in simulated("recovery") if int(row["batch"]) >= 20]
    total = {
        policy: sum(float(row[policy]) for row in rows)
        for policy in ("calibrated", "adaptive", "oracle")
    }
    assert (
        total["adaptive"] < 1.05 * total["oracle"] and total["calibrated"] > 1.5 * total["oracle"]
    )


def test_in_simulation_mixing_routes_gains_tenfold_or_nothing():
    mixed, lookups, large = simulated("extremes")
    assert float(mixed["adaptive"]) > 10 * max(float(mixed["cpu"]), float(mixed["gpu"]))
    assert float(lookups["adaptive"]) == pytest.approx(float(lookups["cpu"]), rel=0.05)
    assert float(large["adaptive"]) == pytest.approx(float(large["gpu"]), rel=0.1)


@pytest.mark.pocl_host
def test_the_benchmark_scripts_run(tmp_path):
    def script(name, *arguments):
        command = [sys.executable, PROJECT / "bench" / name, *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, env={**os.environ, "MAKEFLAGS": ""}
        )

    output = script(
        "routes.py", "--rows", "1000", "--rounds", "1", "--calibration", tmp_path
    ).stdout
    assert "break_even" in output and output.count("one hit a probe") == 4
    assert f"\n{DEVICE},1," in (tmp_path / "calibration.csv").read_text()
    assert script("simulate.py", tmp_path / "policies.png", "--scenarios", "2").returncode == 0
    assert all(
        (tmp_path / name).read_bytes().startswith(b"\x89PNG")
        for name in ("calibration.png", "policies.png")
    )
