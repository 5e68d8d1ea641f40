"""The choices that the build makes, the data loader, and what a killed command leaves behind."""

import gzip
import os
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from helpers import PROJECT, wait_until
from test_programs import run

BEFORE_11_8 = "35 50 60 70 72 75 80 86 87"
CUDA_13 = "75 80 86 87 88 89 90 100 110 103 120 121"


def cuda_targets(folder, script, *variables):
    """What make would have an nvcc compile for, which answers as the script does."""
    nvcc = folder / "nvcc"
    nvcc.write_text(f"#!/bin/sh\n{script}\n")
    nvcc.chmod(0o755)
    make = ["env", "-u", "CUDA_ARCHS", "make", "-nB", "build/cuda.so", f"NVCC={nvcc}", *variables]
    targets = re.findall(r"code=(\w+)", run(make))
    return " ".join(target for target in targets if target != "sm_110")


@pytest.mark.parametrize(
    ("script", "targets"),
    [
        (f"printf 'sm_%s\\n' {CUDA_13}", "sm_75 sm_80 sm_90 sm_100 sm_120 compute_75"),
        (f"printf 'sm_%s\\n' {BEFORE_11_8}", "sm_75 sm_80 compute_75"),
        ("[ $1 = --help ] && echo \"'sm_70','sm_75','sm_80'.\"", "sm_75 sm_80 compute_75"),
    ],
)
def test_cuda_is_compiled_for_each_major_that_nvcc_offers(tmp_path, script, targets):
    assert cuda_targets(tmp_path, script) == targets
    assert cuda_targets(tmp_path, script, "CUDA_ARCHS=61 86") == "sm_61 sm_86 compute_61"


def test_a_named_compiler_need_not_know_the_warnings_of_the_server(tmp_path):
    """COPT stands in for them, on a server that was built with this very compiler."""
    target = tmp_path / "src/opclass/trigram_ops.o"
    variables = ["CC=gcc", "COPT=-O0 -Wof-a-later-compiler", f"SERVER_BUILD={tmp_path}"]
    command = run(["make", *variables, target], {"PG_CONFIG": os.environ["BASE_PG_CONFIG"]})
    assert target.exists() and "-Wmissing-prototypes" in command and "-Wformat-security" in command


def test_data_is_loaded_by_the_names_of_its_columns(db, tmp_path):
    file = tmp_path / "cities.csv.gz"
    file.write_bytes(gzip.compress("\ufefflat,lon,name,country\n48,11,München,DE\n".encode()))
    harness.table_load(db, "cities", tmp_path)
    assert db.rows("SELECT name, lon, lat FROM cities") == [("München", 11, 48)]

    db.rows("DROP TABLE cities")
    file.write_bytes(gzip.compress(b"Bonn,DE,7,50\n"))
    with pytest.raises(RuntimeError, match="must start with a header of name, country, lon, lat"):
        harness.table_load(db, "cities", tmp_path)


# It has a server, a child, and a query that does not end.
BUSY = """
import os, signal, subprocess
from cluster import throwaway_cluster
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup would have it ignored
with throwaway_cluster({}) as cluster:
    session = cluster.connect()
    postmaster = (cluster.data / "postmaster.pid").read_text().split()[0]
    child = subprocess.Popen(["sleep", "600"])
    print("busy", cluster.home, cluster.bindir, child.pid, os.getpid(), postmaster, session.pid)
    session.rows("SELECT pg_sleep(600)")
"""


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes() == b""
    except (FileNotFoundError, ProcessLookupError):
        return True


def start_busy(command, environment):
    """Returns the process, the folders of its cluster and programs, and what it has started."""
    process = subprocess.Popen(
        command, cwd=PROJECT, env={**os.environ, **environment}, stdout=subprocess.PIPE, text=True
    )
    _, home, bindir, *pids = next(line for line in process.stdout if line[:5] == "busy ").split()
    return process, Path(home), Path(bindir), list(map(int, pids))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_cluster_goes_with_its_owner(how):
    owner, home, _, (child, *pids) = start_busy([sys.executable, "-uc", BUSY], {})
    os.kill(child, signal.SIGKILL)
    owner.send_signal(how)
    owner.communicate(timeout=60)
    wait_until(lambda: all(map(has_ended, pids)) and not home.exists())


@pytest.mark.pocl_host
def test_sigterm_to_make_leaves_nothing(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -uc "$BUSY"\n')
    python.chmod(0o755)
    environment = {"BUSY": BUSY, "MAKEFLAGS": "", "PG_CONFIG": os.environ["BASE_PG_CONFIG"]}
    make, home, bindir, pids = start_busy(["make", "demo", f"PYTHON={python}"], environment)
    make.terminate()
    make.communicate(timeout=60)
    assert make.returncode != 0 and not bindir.exists()
    wait_until(lambda: all(map(has_ended, pids)) and not home.exists())


def test_every_mutation_still_finds_the_text_that_it_replaces():
    for mutation in runpy.run_path(str(PROJECT / "test/mutations.py"))["MUTATIONS"]:
        for file, old, _ in mutation.edits:
            assert (PROJECT / file).read_text().count(old) == 1, (mutation.name, old)
