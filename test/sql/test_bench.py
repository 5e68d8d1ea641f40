"""The benchmarks at their smallest: what they report, and what they refuse to time."""

import json
import subprocess
import sys

import pytest

import everyday
import geometry
import jobs
import never_slower
from helpers import DEVICES, PROJECT
from never_slower_queries import SHAPES
from suite import measure, report
from suite.workloads import WORKLOADS

pytestmark = pytest.mark.pocl_host


def bench(*options):
    command = [sys.executable, PROJECT / "bench/run.py", "--size=tiny", "--rounds=1", *options]
    return subprocess.run(command, capture_output=True, text=True)


def results_of(folder, *options):
    done = bench("--output", folder, *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "results.json").read_text())


def test_every_workload_is_raced_and_a_missing_peer_is_not_beaten(tmp_path):
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)
    results = results_of(tmp_path, "--no-sweeps", "--peers", bare)

    assert {"processor", "PostgreSQL", "postgis", "gpugist"} <= results["machine"].keys()
    cases = report.grouped(results["races"], "workload", "distribution")
    assert len(cases) == 2 * len(WORKLOADS)
    for rows in cases.values():
        timed = {row["contestant"] for row in rows if row["status"] == "ok"}
        assert {"stock GiST", "gpugist cpu", "gpugist cpu cold"} <= timed
    assert "| box join, uniform | DuckDB | missing |  |  |" in (tmp_path / "tables.md").read_text()
    assert (tmp_path / "peers.png").read_bytes().startswith(b"\x89PNG")


def test_each_route_is_swept(tmp_path):
    results = results_of(tmp_path, "--only", "box", "--devices", DEVICES[0])
    assert set(report.grouped(results["sweeps"], "contestant", "sweep")) == {
        f"{route}, {sweep}" for route in ("cpu", DEVICES[0]) for sweep in report.SWEEPS
    }
    assert (tmp_path / "sweeps.png").read_bytes().startswith(b"\x89PNG")


def test_every_geometry_join_is_raced():
    command = [sys.executable, PROJECT / "bench/geometry.py", "--scale=0.01", "--rounds=1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" cpu ") == done.stdout.count(" stock ") == len(geometry.RACES)


def test_every_everyday_job_agrees_with_the_stock_plan(tmp_path):
    options = ["--scale=0.01", "--rounds=1", "--profile", "--output", tmp_path / "out.json"]
    command = [sys.executable, PROJECT / "bench/everyday.py", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "out.json").read_text())
    listed = (jobs.SQL / "everyday_jobs.sql").read_text().count("\n-- job: ")
    assert len({row["job"] for row in results if row["gain"] > 0}) == listed >= 60
    assert done.stdout.count("Execution Time") == everyday.WORST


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
