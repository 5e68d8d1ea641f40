import os
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import psycopg2

from cluster import throwaway_cluster
from kinds import EXTENSIONS

PROJECT = Path(__file__).resolve().parents[2]
SEED = int(os.environ.get("GPUGIST_SEED", "1"))
DEVICES = os.environ.get("GPUGIST_DEVICES", "opencl:0,opencl:1").split(",")
DEVICE = DEVICES[0]
ONE_OF_EACH_BACK_END = list({name.split(":")[0]: name for name in reversed(DEVICES)}.values())
FULL = "GPUGIST_FULL" in os.environ

# Every database of a test cluster has these two tables; see server().
JOIN = "SELECT w.id, b.id FROM windows w JOIN boxes b ON b.b && w.b"
DIGEST = "SELECT count(*), sum(w.id::bigint * b.id) FROM windows w JOIN boxes b ON b.b && w.b"

# The stock scan fails so where PostGIS rounds a bound above its distance.  A sort then judges.
WRONG_ORDER = "index returned tuples in wrong order"
NO_INDEX = {"enable_indexscan": "off", "enable_indexonlyscan": "off", "enable_seqscan": "on"}

PARALLEL = {
    "max_parallel_workers_per_gather": 2,
    "parallel_setup_cost": 0,
    "parallel_tuple_cost": 0,
    "min_parallel_table_scan_size": 0,
}


def make_boxes(session, name, count, size, side=1000, index=True, kind=""):
    session.rows(f"""
        CREATE {kind} TABLE {name} AS
        SELECT id, box(point(x, y), point(x + random() * {size}, y + random() * {size})) AS b
        FROM (SELECT id, random() * {side} AS x, random() * {side} AS y
              FROM generate_series(1, {count}) id) s""")
    if index:
        session.rows(f"CREATE INDEX {name}_b ON {name} USING gist (b)")
    session.rows(f"VACUUM ANALYZE {name}")


@contextmanager
def server(settings=None, boxes=20000, windows=2000, environment=None, extensions=False):
    defaults = {
        "shared_preload_libraries": "gpugist",
        "gpugist.allowed_devices": ",".join(DEVICES),
        # Most tests are of look-ahead and replay.  Those of the join node turn it on.
        "gpugist.enable_join": "off",
        "fsync": "off",
        "autovacuum": "off",
        "jit": "off",
        "max_parallel_workers_per_gather": 0,
        "statement_timeout": "60s",
    }
    environment = {"POCL_CACHE_DIR": os.environ["GPUGIST_KERNEL_CACHE"], **(environment or {})}
    with throwaway_cluster({**defaults, **(settings or {})}, environment) as cluster:
        session = cluster.connect()
        session.rows("CREATE EXTENSION gpugist; SELECT setseed(%s)", SEED % 1000 / 1000)
        for extension in EXTENSIONS if extensions else ():
            session.rows(f"CREATE EXTENSION {extension}")
        make_boxes(session, "boxes", boxes, 2000 / boxes**0.5)
        make_boxes(session, "windows", windows, 1, index=False)
        session.close()
        yield cluster
        assert "terminating any other active server processes" not in cluster.log.read_text()


@contextmanager
def server_with_mock_gpus(settings, boxes, windows):
    """It loads a copy of the library, beside back ends that pass PoCL's devices off as GPUs."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        runtime = Path(folder, "gpugist-runtime")
        runtime.mkdir()
        library = shutil.copy(PROJECT / "gpugist.so", folder)
        shutil.copy(PROJECT / "build/gpugist-service", runtime)
        for name in ("cuda.so", "opencl.so"):
            shutil.copy(PROJECT / "build/test/mock/twin.so", runtime / name)
        real = shutil.copy(PROJECT / "build/opencl.so", f"{folder}/real.so")
        settings = {**settings, "shared_preload_libraries": ""}
        with server(settings, boxes, windows, {"GPUGIST_REAL_BACKEND": real}) as cluster:
            session = cluster.connect()
            session.rows("UPDATE pg_proc SET probin = %s WHERE probin = '$libdir/gpugist'", library)
            cluster.configure(
                {"shared_preload_libraries": "gpugist", "dynamic_library_path": f"{folder}:$libdir"}
            )
            cluster.stop()
            cluster.start()
            yield cluster


def forced(cluster, device="cpu", settings=None):
    session = cluster.connect()
    session.set({"gpugist.mode": "force", "gpugist.device": device, **(settings or {})})
    session.rows("SELECT setseed(%s)", SEED % 1000 / 1000)
    return session


@contextmanager
def using(session, settings):
    before = {name: session.value("SELECT current_setting(%s)", name) for name in settings}
    session.set(settings)
    yield
    session.set(before)


def stock_rows(session, query):
    with using(session, {"gpugist.mode": "off"}):
        try:
            return Counter(map(repr, session.rows(query)))
        except psycopg2.InternalError as error:
            if error.diag.message_primary != WRONG_ORDER:
                raise
        with using(session, NO_INDEX):
            return Counter(map(repr, session.rows(query)))


def assert_rows(session, query, expected, may_be_empty=False):
    assert expected or may_be_empty, query
    got = Counter(map(repr, session.rows(query)))
    assert got == expected, f"{query}\nMissing: {expected - got}\nExtra: {got - expected}"


def assert_stock_rows(session, query, may_be_empty=False):
    assert_rows(session, query, stock_rows(session, query), may_be_empty)


def assert_stock_rows_beside_vacuum(session, query):
    """PostgreSQL's own index-only scan of a GiST index can then return deleted rows."""
    with using(session, {"enable_indexonlyscan": "off"}):
        expected = stock_rows(session, query)
    assert_rows(session, query, expected)


def replays(nodes):
    return [node for node in nodes if node.get("Custom Plan Provider") == "GpuGistReplay"]


def counts(session, query):
    """Runs the query, and sums the numbers on its replay nodes."""
    total = Counter()
    for node in replays(session.plan_nodes(query)):
        total.update({key: value for key, value in node.items() if type(value) is int})
    return total


def batched_counts(session, query, stock_share):
    """Runs the query once, and checks that it went to the device that was asked for."""
    found = counts(session, query)
    assert found["Probes"] > 0
    assert found["Stock Probes"] <= stock_share * found["Probes"], (query, found)
    on_device = session.value("SHOW gpugist.device") not in ("cpu", "auto")
    assert (found["Device Probes"] > 0) == on_device and found["Fallbacks"] == 0
    return found


def assert_batched(session, query, stock_share=0.0, may_be_empty=False):
    """The rows are PostgreSQL's, and they came from the device that was asked for."""
    assert_stock_rows(session, query, may_be_empty)
    return batched_counts(session, query, stock_share)


def assert_first_run_batched(session, query, stock_share=0.0):
    """For `auto`, whose choice in a later run goes by how long the first one took."""
    found = batched_counts(session, query, stock_share)
    assert found["Batches"] > 0
    assert_stock_rows(session, query)
    return found


def traced(session, query, name=None):
    with using(session, {"gpugist.trace": "on"}):
        session.rows(query)
    events = session.value("SELECT gpugist.trace()")["traceEvents"]
    return [event for event in events if name in (None, event["name"])]


def node_types(session, query):
    return [node["Node Type"] for node in session.plan_nodes(query, "COSTS OFF")]


def is_batched(session, query):
    return bool(replays(session.plan_nodes(query, "COSTS OFF")))


def stat(session, column):
    return session.value(f"SELECT {column} FROM gpugist.stats")


def device_row(session, column, name=DEVICE):
    return session.value(f"SELECT {column} FROM gpugist.devices WHERE name = %s", name)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)


def wait_ready(session, name=DEVICE):
    wait_until(lambda: device_row(session, "state", name) == "ready")


def wait_for_event(admin, session, event):
    query = "SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event = %s"
    wait_until(lambda: admin.rows(query, session.pid, event))


@contextmanager
def stopped(pid):
    """It waits for the stop, as a process that has yet to get a core could still see a request."""
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_until(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text())
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def process_kb(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return int(dict(line.split(":", 1) for line in lines)[field].split()[0])
