"""The unit tests, the benchmarks and the build, each run as its user would."""

import csv
import os
import subprocess
import sys

import pytest

import demo
from helpers import DEVICES, FULL, ONE_OF_EACH_BACK_END, PROJECT

UNIT_TESTS = sorted(path.stem for path in (PROJECT / "test/unit").glob("test_*.c"))


def run(command, environment=None, cwd=PROJECT):
    environment = {**os.environ, "MAKEFLAGS": "", **(environment or {})}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("device", ONE_OF_EACH_BACK_END)
@pytest.mark.parametrize("program", UNIT_TESTS)
def test_unit(program, device):
    assert "[  PASSED  ]" in run([f"build/{program}"], {"GPUGIST_DEVICE": device})


@pytest.mark.pocl_host
@pytest.mark.parametrize("program", sorted({*UNIT_TESTS} - {"test_scheduler", "test_sphere"}))
def test_oclgrind_finds_nothing(program, tmp_path):
    if program.endswith(("_paging", "_relate", "_traversal")) and not FULL:
        pytest.skip("it takes minutes; set GPUGIST_FULL")
    log = tmp_path / "log"
    checker = [
        "oclgrind",
        "--num-threads",
        "1",
        "--check-api",
        "--data-races",
        "--build-options",
        "-cl-opt-disable -DGG_CHECKING_RACES",
        "--log",
        log,
    ]
    assert "[  PASSED  ]" in run([*checker, f"build/{program}"], {"GPUGIST_SMALL": "1"})
    assert not log.exists() or log.read_text() == ""


@pytest.mark.pocl_host
def test_engine_benchmark_checks_its_contestants_and_plots(tmp_path):
    small = {"GPUGIST_SMALL": "1"}
    table = run(["build/engine-bench", "search", DEVICES[0]], small)
    assert all(f"\n{route}," in table for route in ("portable", "boost", DEVICES[0]))
    *_, on_device = csv.DictReader(line for line in table.splitlines() if "," in line)
    assert float(on_device["ns_in_kernels"]) > 0
    assert f"\n{DEVICES[0]}," in run(["build/engine-bench", "nearest", DEVICES[0]], small)
    table = run(["build/engine-bench", "primitives", DEVICES[0]], small)
    assert all(f"\n{DEVICES[0]},compaction,{n}," in table for n in (2**15, 2**15 - 3))
    table = run(["build/engine-bench", "rays", DEVICES[0]], small)
    assert f"\n{DEVICES[0]}," in table
    assert "\nembree," in table or not os.path.exists("/usr/include/embree3")
    assert f"\n{DEVICES[0]},scan," in run(["build/engine-bench", "join", DEVICES[0]], small)
    assert "\ntogether," in run(["build/engine-bench", "hybrid", DEVICES[0]], small)
    with (tmp_path / "paging.csv").open("w") as file:
        command = [PROJECT / "build/engine-bench", "paging", DEVICES[0]]
        subprocess.run(command, env={**os.environ, **small}, stdout=file, check=True)
    run([sys.executable, "bench/plot_paging.py", tmp_path / "paging.csv", tmp_path / "paging.png"])
    assert (tmp_path / "paging.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.pocl_host
def test_demo_compares_and_does_not_take_pocl_for_a_gpu():
    output = run([sys.executable, "bench/demo.py", "--rows", "2000"])
    assert output.count("gpugist on ") == output.count("gpugist on cpu ") == len(demo.SHOWN)
    assert "No GPU was found" in output and "same rows" in output


def test_demo_finds_an_allowed_device(db):
    assert demo.devices_choose(db, "auto") == ["cpu", min(DEVICES)]


def test_the_exact_benchmark_compares_every_route():
    options = ["--points", "20000", "--rounds", "1", "--processes", "2", "--devices", DEVICES[0]]
    assert run([sys.executable, "bench/exact.py", *options]).count(f" {DEVICES[0]} ") == 3


def test_demo_names_a_missing_file(tmp_path):
    command = [sys.executable, PROJECT / "bench/demo.py", "--data", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "has no countries.csv.gz" in done.stderr


def test_the_library_links_no_gpu_runtime():
    libraries = run(["ldd", "gpugist.so"]).lower()
    assert "libc.so" in libraries and "cuda" not in libraries and "opencl" not in libraries


def test_no_prefetch_can_be_optimized_away():
    sources = [path for path in (PROJECT / "src").rglob("*.[ch]") if path.name != "prefetch.h"]
    assert [path.name for path in sources if "__builtin_prefetch" in path.read_text()] == []
