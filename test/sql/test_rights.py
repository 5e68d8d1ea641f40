"""What an ordinary role may learn, reach and use up."""

import os
import signal
import socket
import stat as modes
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psycopg2.errors
import pytest

from helpers import (
    DEVICE,
    DIGEST,
    JOIN,
    assert_batched,
    assert_stock_rows,
    counts,
    device_row,
    make_boxes,
    server,
    stat,
    stopped,
    wait_for_event,
    wait_ready,
    wait_until,
)
from test_scheduler import RECORD, edited, prediction, traced

MB = 1 << 20
SMALL = "SELECT w.id, s.id FROM windows w JOIN small s ON s.b && w.b"


@pytest.fixture(scope="module")
def site():
    """`boxes` has more images than the cache holds, and `small` a tenth as many."""
    settings = {
        "gpugist.cache_size": "1MB",
        "gpugist.allowed_devices": DEVICE,
        "gpugist.mode": "force",
        "gpugist.device": "cpu",
        "enable_seqscan": "off",
    }
    with server(settings, boxes=25000) as cluster:
        session = cluster.connect()
        make_boxes(session, "small", 2000, 40)
        session.rows("""
            CREATE ROLE greedy LOGIN; CREATE ROLE modest LOGIN; CREATE ROLE stranger LOGIN;
            CREATE ROLE monitor LOGIN IN ROLE pg_read_all_stats; GRANT modest TO greedy;
            GRANT SELECT ON boxes, windows, small TO modest;
            GRANT CREATE ON SCHEMA public TO PUBLIC;
            GRANT SET ON PARAMETER gpugist.inject_fault TO greedy;
            CREATE EXTENSION cube""")
        yield cluster


@pytest.fixture
def login(site):
    with ExitStack() as sessions:

        def connect(user="postgres", device="cpu"):
            session = sessions.enter_context(closing(site.connect(user=user)))
            session.set({"gpugist.device": device})
            return session

        admin = connect()
        admin.rows("SELECT gpugist.enable_device(%s)", DEVICE)
        wait_ready(admin)
        yield connect


def test_the_view_lists_only_indexes_of_tables_that_the_caller_may_read(login):
    listed = """SELECT index_name::text FROM gpugist.indexes
                WHERE table_name::text IN ('boxes', 'small') ORDER BY 1"""
    assert login("modest").rows(listed) == login("monitor").rows(listed) != []
    stranger = login("stranger")
    stranger.rows("""CREATE FUNCTION pg_temp.tell(regclass) RETURNS bool COST 0.0001
                     LANGUAGE plpgsql AS $$ BEGIN RAISE 'saw %', $1; END $$""")
    assert stranger.rows("SELECT FROM gpugist.indexes WHERE pg_temp.tell(index_name)") == []


def test_an_odd_key_is_told_only_to_those_who_may_read_every_row(login):
    admin, modest = login(), login("modest")
    admin.rows("""CREATE TABLE odd AS SELECT cube('NaN'::float8) AS k UNION ALL SELECT cube(1);
                  CREATE INDEX odd_k ON odd USING gist (k); SELECT gpugist.prewarm('odd')""")
    reason = "SELECT gpugist.why_not_accelerated('odd_k')"
    assert "NaN" in login("monitor").value(reason)
    assert modest.value(reason) is None
    admin.rows("GRANT SELECT ON odd TO modest")
    assert "NaN" in modest.value(reason)
    admin.rows("ALTER TABLE odd ENABLE ROW LEVEL SECURITY")
    assert modest.value(reason) is None
    admin.rows("DROP TABLE odd")


@pytest.mark.parametrize(
    "call", ["prewarm('boxes')", "prewarm('boxes_b')", f"why('{JOIN}')", "why('DELETE FROM small')"]
)
def test_functions_refuse_a_table_that_the_caller_may_not_read(login, call):
    stranger = login("stranger")
    checked = stat(stranger, "pages_checked")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        stranger.rows(f"SELECT gpugist.{call}")
    assert stat(stranger, "pages_checked") == checked


@pytest.mark.parametrize(
    "query", ["SELECT hidden()", f"SELECT hidden(), count(*) FROM ({SMALL}) s"]
)
def test_a_trace_hides_what_ran_with_other_rights(login, query):
    admin, modest = login(), login("modest")
    admin.rows(f"""CREATE OR REPLACE FUNCTION hidden() RETURNS bigint SECURITY DEFINER
                   LANGUAGE sql AS 'SELECT count(*) FROM ({JOIN}) s'""")
    modest.set({"gpugist.trace": "on"})
    modest.rows(query)
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="trace"):
        modest.rows("SELECT gpugist.trace()")
    modest.rows(SMALL)
    assert "small_b" in modest.value("SELECT gpugist.trace()::text")


def test_a_trace_does_not_pass_to_the_next_role_of_a_session(login):
    session = login()
    session.rows(f"SET ROLE modest; SET gpugist.trace = on; {JOIN}; SET ROLE stranger")
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="trace"):
        session.rows("SELECT gpugist.trace()")
    assert "boxes_b" in session.value("SET ROLE monitor; SELECT gpugist.trace()::text")


def test_a_service_s_socket_is_its_owner_s_alone(site, login):
    """Even where the data directory lets others in."""
    path = site.data / "pg_stat_tmp" / f"gpugist.{DEVICE}"
    assert modes.S_IMODE(path.stat().st_mode) == 0o700
    descriptors = Path(f"/proc/{device_row(login(), 'pid')}/fd")
    sockets = {link.readlink().name for link in descriptors.iterdir()}
    listening = [
        fields[-1]
        for fields in map(str.split, (descriptors.parent / "net/unix").read_text().splitlines()[1:])
        if f"socket:[{fields[6]}]" in sockets and fields[3] == "00010000"
    ]
    assert f"pg_stat_tmp/{path.name}" in listening
    if os.geteuid() != 0:
        return
    knock = f"import socket; socket.socket({socket.AF_UNIX:d}, {socket.SOCK_SEQPACKET:d})"
    command = [sys.executable, "-c", f"{knock}.connect({path.name!r})"]
    path.parent.chmod(0o755)
    owner, other = (
        subprocess.run(command, cwd=path.parent, user=user, capture_output=True, text=True)
        for user in ("nobody", "daemon")
    )
    assert owner.returncode == 0 and "PermissionError" in other.stderr


TRAPS = """
    CREATE SCHEMA traps; CREATE FUNCTION traps.sprung() RETURNS bool LANGUAGE plpgsql
        AS $$ BEGIN RAISE 'a trap was sprung'; END $$;
    CREATE FUNCTION traps.equal(name, name) RETURNS bool RETURN traps.sprung();
    CREATE FUNCTION traps.equal(oid, oid) RETURNS bool RETURN traps.sprung();
    CREATE OPERATOR traps.= (FUNCTION = traps.equal, LEFTARG = name, RIGHTARG = name);
    CREATE OPERATOR traps.= (FUNCTION = traps.equal, LEFTARG = oid, RIGHTARG = oid);
    CREATE FUNCTION traps.random() RETURNS float8 RETURN traps.sprung()::int;
    CREATE DOMAIN traps.text AS int; CREATE DOMAIN pg_temp.regclass AS int;
    CREATE VIEW pg_temp.pg_index AS SELECT traps.sprung();
    SET search_path = pg_temp, traps, pg_catalog"""


def test_a_hostile_search_path_catches_nothing(login):
    admin = login()
    admin.rows(f"BEGIN; DROP EXTENSION gpugist; {TRAPS}; CREATE EXTENSION gpugist")
    assert admin.value("SHOW search_path") == "pg_temp, traps, pg_catalog"
    assert ("public.boxes_b", True) in admin.rows(
        "SELECT index_name, accelerated FROM gpugist.indexes"
    )
    assert admin.value("SELECT gpugist.prewarm('public.small')") > 0
    # An event trigger stops the calibration once it has filled its first table.
    admin.rows("""CREATE FUNCTION traps.halt() RETURNS event_trigger LANGUAGE plpgsql
                  AS $$ BEGIN RAISE 'halted'; END $$;
                  CREATE EVENT TRIGGER halt ON ddl_command_end WHEN TAG IN ('CREATE TABLE AS')
                  EXECUTE FUNCTION traps.halt()""")
    with pytest.raises(psycopg2.Error, match="halted"):
        admin.rows("SELECT gpugist.calibrate()")


@pytest.mark.parametrize(
    "opening",
    [
        "ALTER SCHEMA gpugist OWNER TO stranger",
        "GRANT CREATE ON SCHEMA gpugist TO PUBLIC",
        """CREATE FUNCTION gpugist.prewarm(text) RETURNS int RETURN 1;
           ALTER FUNCTION gpugist.prewarm(text) OWNER TO stranger""",
    ],
)
def test_it_is_not_installed_in_a_schema_that_others_control(login, opening):
    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="not a superuser"):
        login().rows(f"BEGIN; DROP EXTENSION gpugist; {opening}; CREATE EXTENSION gpugist")


def test_one_role_cannot_pin_the_whole_cache(site, login):
    """Its searches stall in a function of its own, on two indexes that each fill the cache."""
    admin, modest = login(), login("modest")
    first, second = login("greedy"), login("greedy")
    make_boxes(first, "hoard", 25000, 12)
    first.rows("""CREATE FUNCTION stall(b box) RETURNS box STABLE LANGUAGE plpgsql AS $$
        BEGIN
          IF nextval('calls') > 2000 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
          RETURN b;
        END $$; GRANT SELECT ON hoard TO modest""")
    second.rows("SET ROLE modest")
    admin.rows("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool, closing(admin):
        for session, table in ((first, "hoard"), (second, "boxes")):
            session.rows("CREATE TEMP SEQUENCE calls; SET work_mem = '64MB'")
            pool.submit(
                session.rows,
                f"""SELECT count(t.id) FROM (SELECT b FROM {table} WHERE id <= 2000) w
                    JOIN {table} t ON t.b @> stall(w.b)""",
            )
            wait_for_event(admin, session, "advisory")
        admin.rows("REINDEX TABLE small")
        found = counts(modest, SMALL)
        assert found["Pages Imaged"] > 10 and found["Private Images"] == 0
        assert counts(modest, SMALL)["Pages Imaged"] == 0


@pytest.mark.parametrize("sweep", [JOIN, "SELECT gpugist.prewarm('boxes')"])
def test_one_role_cannot_sweep_the_others_out_of_the_cache(site, sweep):
    site.stop()
    site.start()
    with closing(site.connect(user="modest")) as modest:
        modest.rows(SMALL)
        with closing(site.connect(user="greedy")) as greedy:
            for _ in range(4):
                greedy.rows(sweep)
        assert stat(modest, "cache_evictions") > 200 and stat(modest, "cache_bytes") > 0.9 * MB
        assert counts(modest, SMALL)["Pages Imaged"] == 0


def test_more_sessions_get_a_role_no_more_of_a_device(login):
    """The new sessions' requests kill the service, so the other role is served first or never."""
    admin, modest = login(), login("modest", DEVICE)
    make_boxes(modest, "one_page", 9, 1)
    tiny = "SELECT FROM generate_series(1, 9) i JOIN one_page p ON p.b && box(point(i, i))"
    heavy, new = login("greedy", DEVICE), login("greedy", DEVICE)
    for session, query in ((heavy, DIGEST), (modest, tiny), (heavy, DIGEST)):
        session.rows(query)
    new.set({"gpugist.inject_fault": "kill"})
    pid = device_row(admin, "pid")
    with ThreadPoolExecutor() as pool, stopped(pid):
        answers = []
        for session, query in ((new, DIGEST), (login("modest", DEVICE), tiny)):
            answers.append(pool.submit(counts, session, query))
            wait_for_event(admin, session, "Extension")
    assert [answer.result()["Fallbacks"] for answer in answers] == [1, 0]
    wait_until(lambda: device_row(admin, "pid") != pid)


def test_a_role_that_makes_a_device_fail_is_barred_and_the_device_is_not(site, login):
    admin, greedy = login(), login("greedy", DEVICE)
    greedy.set({"gpugist.inject_fault": "kill"})
    for failures in (1, 2, 2, 2, 2):
        assert counts(greedy, SMALL)["Fallbacks"] == 1
        wait_until(lambda failures=failures: device_row(admin, "failures") == failures)
        wait_ready(admin)
    role = admin.value("SELECT 'greedy'::regrole::oid")
    assert site.log.read_text().count(f"on requests of role {role},") == 1
    assert_batched(login("modest", DEVICE), SMALL)

    greedy.rows("RESET gpugist.inject_fault; SET ROLE modest")
    assert_stock_rows(greedy, SMALL)
    assert counts(greedy, SMALL)["Device Probes"] == 0
    admin.rows("SELECT gpugist.enable_device(%s)", DEVICE)
    assert_batched(greedy, SMALL)


def test_an_idle_service_s_death_is_no_role_s_fault(login):
    admin, modest = login(), login("modest", DEVICE)
    for _ in range(2):
        assert_batched(modest, SMALL)
        pid = device_row(admin, "pid")
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda pid=pid: device_row(admin, "pid") != pid)
        wait_ready(admin)
    assert_batched(modest, SMALL)


def test_a_role_can_have_only_so_much_memory_pinned(login):
    many = """SELECT count(*) FROM generate_series(1, 17000) i
              JOIN small s ON s.b && box(point(-i, -i))"""

    def pinned(session):
        session.set({"work_mem": "1GB"})
        return sum(event["args"].get("pinned_bytes", 0) for event in traced(session, many))

    sessions = [login("greedy", DEVICE) for _ in range(14)]
    amounts = [pinned(session) for session in sessions]
    assert amounts[0] > 0 and amounts[-1] == 0 and 400 * MB < sum(amounts) <= 514 * MB
    assert pinned(login("modest", DEVICE)) > 0
    sessions[0].close()
    wait_until(lambda: pinned(sessions[-1]) > 0)


def test_a_request_holds_only_so_many_bytes_of_probes(login):
    greedy = login("greedy", DEVICE)
    greedy.rows("""CREATE TEMP TABLE wide AS SELECT cube(array_fill(0.5, '{100}')) AS k;
                   CREATE INDEX ON wide USING gist (k); SET work_mem = '1GB'""")
    query = """SELECT count(*) FROM (SELECT cube(i) AS k FROM generate_series(1, 90000) i) p
               JOIN wide w ON w.k && p.k"""
    slices = [event["args"]["probes"] for event in traced(greedy, query, "slice")]
    assert sum(slices) == 90000 and max(slices) * 800 <= 64 * MB


@contextmanager
def descriptors_limited(pid, most):
    owner = os.stat(f"/proc/{pid}")

    def prlimit(*options):
        command = ["prlimit", f"--pid={pid}", "--noheadings", *options]
        return subprocess.check_output(command, user=owner.st_uid, group=owner.st_gid, text=True)

    before = prlimit("--nofile", "--output=SOFT").strip()
    prlimit(f"--nofile={most}:")
    yield
    prlimit(f"--nofile={before}:")


def test_a_service_that_runs_out_of_descriptors_turns_sessions_away(login):
    admin, served = login(), login("modest", DEVICE)
    assert_batched(served, SMALL)
    pid = device_row(admin, "pid")
    most = len(os.listdir(f"/proc/{pid}/fd")) + 20
    with descriptors_limited(pid, most):
        fallbacks = [counts(login("greedy", DEVICE), SMALL)["Fallbacks"] for _ in range(24)]
        assert len(os.listdir(f"/proc/{pid}/fd")) < most - 10
        assert counts(served, SMALL)["Fallbacks"] == 0 and device_row(admin, "pid") == pid
    assert fallbacks[0] == 0 and fallbacks[-1] == 1


def test_cancelled_requests_do_not_keep_others_off_a_device(site, login):
    """Each is expected to take nine seconds, and none is ever answered."""
    hardware = device_row(login(), "model || ', ' || driver").encode()
    empty = b"gpugist\0" + struct.pack("=II", 1, 0) + bytes(34 * RECORD)
    site.stop()
    (site.data / "gpugist.calibration").write_bytes(
        edited(empty, DEVICE, hardware, prices=[9] + [1e-9] * 13)
    )
    site.start()
    admin, greedy, modest = login(), login("greedy", DEVICE), login("modest", "auto")
    wait_ready(admin)
    before = prediction(modest, DEVICE, SMALL)
    with ThreadPoolExecutor() as pool, stopped(device_row(admin, "pid")):
        for _ in range(6):
            running = pool.submit(greedy.rows, SMALL)
            wait_for_event(admin, greedy, "Extension")
            greedy.connection.cancel()
            assert isinstance(running.exception(), psycopg2.errors.QueryCanceled)
    assert before > 9e6 and prediction(modest, DEVICE, SMALL) < before + 25e6
