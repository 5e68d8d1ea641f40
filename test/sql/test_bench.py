"""The benchmarks at their smallest: what they report, and what they refuse to time."""

import json
import re
import subprocess
import sys

import pytest

import jobs
import never_slower
from helpers import DEVICES, PROJECT
from never_slower_queries import SHAPES
from suite import measure, peer, report
from suite.workloads import WORKLOADS

pytestmark = pytest.mark.pocl_host


def bench(*options):
    command = [sys.executable, PROJECT / "bench/run.py", "--size=tiny", "--rounds=1", *options]
    return subprocess.run(command, capture_output=True, text=True)


def results_of(folder, *options):
    done = bench("--output", folder, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "results.json").read_text())


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


# Prints what spatialbench-cli does, for the options that it is given.
GENERATOR = f"""#!{sys.executable}
import random, sys
random.seed(1)
print("header")
for key in range(1, 2001):
    x, y = random.uniform(-113, -110), random.uniform(34, 36)
    if "--tables=building" in sys.argv:
        corners = [(x, y), (x + 0.04, y), (x, y + 0.04), (x, y)]
        print(key, "name", '"POLYGON((%s))"' % ",".join("%s %s" % c for c in corners), sep=",")
    else:
        times = "1997-07-24 06:00", f"1997-07-24 07:{{key % 60}}"
        points = f"POINT({{x}} {{y}})", f"POINT({{x + 0.03}} {{y}})"
        print(key, 1, 1, 1, *times, 1, key % 7, 1, key % 9, *points, sep=",")
"""


def test_every_part_is_run_and_a_missing_peer_is_not_beaten(tmp_path):
    bare = script(tmp_path / "python", f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    script(tmp_path / "spatialbench-cli", GENERATOR)
    results = results_of(tmp_path, "--no-sweeps", "--peers", bare)

    assert {"processor", "PostgreSQL", "postgis", "gpugist"} <= results["machine"].keys()
    cases = report.cases_of(results)
    assert len(cases) == len(WORKLOADS)
    for workload in WORKLOADS:
        timed = {name for name, row in cases[workload.name].items() if row["status"] == "ok"}
        assert {"gpugist cpu", "gpugist cpu cold"} <= timed
        assert ("stock GiST" in timed) == workload.stock
    tables = (tmp_path / "tables.md").read_text()
    assert re.search(r"^\| box join \| \S+ \| missing \| missing .* \|  \|$", tables, re.M)
    assert (tmp_path / "peers.png").read_bytes().startswith(b"\x89PNG")

    listed = (jobs.SQL / "everyday_jobs.sql").read_text().count("\n-- job: ")
    assert len({row["job"] for row in results["everyday"] if row["gain"] > 0}) == listed >= 60
    ours = [row for row in results["spatialbench"] if row["route"] == "cpu"]
    assert [row["checked against"] for row in ours if row["rows"]] == ["stock"] * 8


def test_each_route_is_swept_and_a_device_is_plotted_beside_another_run(tmp_path):
    options = ["--only", "box", "--sweeps", "--no-stock", "--devices", DEVICES[0]]
    results = results_of(tmp_path, *options)
    assert set(report.grouped(results["sweeps"], "contestant", "sweep")) == {
        f"{route}, {sweep}" for route in ("cpu", DEVICES[0]) for sweep in report.SWEEPS
    }
    assert (tmp_path / "sweeps.png").read_bytes().startswith(b"\x89PNG")
    assert f"| cpu | {DEVICES[0]} | {DEVICES[0]} cold |" in (tmp_path / "tables.md").read_text()

    other = {**results, "devices": []}
    device = report.race_plot(other, results).axes[0].lines[-1]
    seconds = report.cases_of(results)["box join"][f"gpugist {DEVICES[0]}"]["seconds"]
    assert list(device.get_xdata()) == [seconds * 1000]
    other["races"] = [{**row, "probes": 1} for row in results["races"]]
    with pytest.raises(ValueError, match="no workload of the same size"):
        report.race_plot(other, results)


def test_a_peer_has_its_better_order_and_outlives_one_that_hangs(tmp_path):
    """This peer sleeps for as long as its query says."""
    python = script(
        tmp_path / "python",
        f"""#!{sys.executable}
import json, sys, time
sys.path.insert(0, ".")
from suite import peer
peer.PEERS["Idle"] = lambda job: lambda query, _: lambda: time.sleep(query) or [], "pytest"
for line in peer.forms_time(json.load(sys.stdin)):
    print(json.dumps(line), flush=True)
""",
    )
    forms = [("", 600), ("", 0), ("hangs", 600)]
    job = {"peer": "Idle", "expected": [], "rounds": 1, "enough": 1, "limit": 0.3}
    job |= {"unindexed": False, "forms": [{"name": n, "query": q, "index": ""} for n, q in forms]}
    found = peer.peer_run(python, job)
    assert {name: row["status"] for name, row in found.items()} == {"": "ok", "hangs": "over 0.3 s"}


def test_the_worst_everyday_jobs_are_explained(tmp_path):
    options = [
        "--scale=0.01",
        "--only",
        "CREATE",
        "UPDATE",
        "--profile",
        "--output",
        tmp_path / "o",
    ]
    command = [sys.executable, PROJECT / "bench/everyday.py", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("Execution Time") == len(json.loads((tmp_path / "o").read_text())) == 3


@pytest.mark.parametrize(
    ("other", "same"),
    [
        ([(2, None), (1, 0.1 + 0.2)], True),
        ([(1, 0.3001), (2, None)], False),
        ([(1, 0.3), (2, 0.0)], False),
        ([(1, 0.3), (2, None), (2, None)], False),
    ],
)
def test_answers_may_differ_only_in_order_and_last_bits(other, same):
    assert jobs.same_rows([(1, 0.3), (2, None)], other) == same


def test_a_wrong_answer_is_not_timed():
    answers = iter([[(1,)], [(1,)], [(2,)]])
    assert measure.measure(lambda: next(answers), [[1]], 5)[0] == {"status": "wrong answer"}


def test_energy_is_that_of_a_timed_round(tmp_path, monkeypatch):
    counter = tmp_path / "intel-rapl:0/energy_uj"
    counter.parent.mkdir()
    counter.write_text("0")
    monkeypatch.setattr(measure, "RAPL", tmp_path)
    costs = iter([50, 2, 4])

    def run():
        counter.write_text(str(int(counter.read_text()) + next(costs) * 10**6))
        return []

    assert measure.measure(run, None, 2)[0]["joules"]["intel-rapl:0"] == 3


@pytest.mark.parametrize(
    ("option", "cause"),
    [("--only=none", "fits none of"), ("--cores=9999", "must have"), ("--data=/", "has no cities")],
)
def test_a_bad_option_is_named(option, cause):
    done = bench(option)
    assert done.returncode == 2 and cause in done.stderr


def test_never_slower_runs_every_shape():
    queries = 2 * len(SHAPES)
    script = PROJECT / "bench/never_slower.py"
    command = [sys.executable, script, "--scale=0.01", f"--queries={queries}", "--plans"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert f" of {queries} queries timed" in done.stdout, done.stdout + done.stderr
    assert done.returncode == ("\n0 are slower" not in done.stdout)


@pytest.mark.parametrize(
    ("off", "auto", "slower"),
    [
        ([10], [13], True),
        ([10], [12], False),
        ([1], [2.5], False),
        ([10], [90, 90, 10], False),  # a spike
        ([10, 90, 10], [20], True),  # a spike that would hide it
    ],
)
def test_never_slower_needs_a_lasting_ratio_and_margin(off, auto, slower):
    """Each list has the milliseconds of successive runs, and its last repeats."""
    runs = {"off": iter(off + off[-1:] * 30), "auto": iter(auto + auto[-1:] * 30)}
    pairs = never_slower.race(lambda mode: next(runs[mode]) / 1000)
    assert never_slower.behind(pairs) == slower
