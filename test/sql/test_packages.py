"""Each way to get gpugist, installed away from this checkout and put to its main job."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from helpers import FULL, PROJECT
from test_programs import run

pytestmark = pytest.mark.pocl_host
builds = pytest.mark.skipif(not FULL, reason="a build from nothing: set GPUGIST_FULL=1")

META = json.loads((PROJECT / "META.json").read_text())
RELEASE = f"gpugist-{META['version']}"

# Optimizing, and CUDA, would make these builds much longer.
QUICK = {"COPT": "-O0 -g0", "EXTRA_FLAGS": "-O0 -g0", "WITH_CUDA": "no"}

MAIN_JOB = f"""
from helpers import *
with server(boxes=2000, windows=500) as cluster:
    for device in ("cpu", DEVICE) if DEVICE.startswith("opencl") else ("cpu",):
        assert_batched(forced(cluster, device), JOIN)
    for name in {list(META["provides"])}:
        cluster.connect().rows(f"CREATE EXTENSION IF NOT EXISTS {{name}} CASCADE")
        cluster.connect().rows(f"LOAD '{{name}}'")
print("joined")
"""


def main_job(*sandbox):
    environment = {
        **QUICK,
        "PG_CONFIG": os.environ["BASE_PG_CONFIG"],
        "PYTHONPATH": str(PROJECT / "test/sql"),
    }
    assert "joined" in run([*sandbox, sys.executable, "-c", MAIN_JOB], environment, "/")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """This tree as a commit, whether or not it is one."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder}/.git", "-c", "user.name=test", "-c", "user.email=test"]
    run(["git", "init", "--quiet", folder])
    run([*git, "--work-tree=.", "add", "."])
    run([*git, "commit", "--quiet", "--no-gpg-sign", "--message=test"], cwd=folder)
    run([*git, "checkout", "--quiet", "."], cwd=folder)
    return folder


def test_every_file_names_the_same_extensions_and_version():
    controls = [*PROJECT.glob("*.control"), *PROJECT.glob("*/*.control")]
    assert {control.stem for control in controls} == set(META["provides"])
    for control in controls:
        provided = META["provides"][control.stem]
        version = re.search(r"default_version = '(.*)'", control.read_text())[1]
        assert provided["version"].startswith(f"{version}.")
        script = PROJECT / provided["file"]
        reached = script.stem.removeprefix(f"{control.stem}--")
        while reached != version:
            (upgrade,) = script.parent.glob(f"{control.stem}--{reached}--*.sql")
            reached = upgrade.stem.split("--")[-1]
        assert all((PROJECT / provided[key]).is_file() for key in ("file", "docfile"))
    assert META["provides"]["gpugist"]["version"] == META["version"]
    assert (PROJECT / "debian/changelog").read_text().startswith(f"gpugist ({META['version']})")


@builds
def test_from_a_git_url_with_no_back_end_and_then_with_one(repository, tmp_path):
    run(["git", "clone", "--quiet", repository.as_uri(), tmp_path])
    bare = {**QUICK, "WITH_OPENCL": "no", "PG_CONFIG": os.environ["BASE_PG_CONFIG"]}
    demo = ["tools/sandbox", sys.executable, "bench/demo.py", "--rows", "5000"]
    output = run(demo, bare, tmp_path)
    assert "CUDA no, OpenCL no" in output and "same rows" in output
    assert not list((tmp_path / "build").glob("*.so"))
    main_job(tmp_path / "tools/sandbox")


@builds
def test_from_the_pgxn_archive(repository, tmp_path):
    run(["make", "dist"], {"PG_CONFIG": "false"}, repository)
    run(["unzip", "-q", repository / f"build/{RELEASE}.zip"], cwd=tmp_path)
    assert json.loads((tmp_path / RELEASE / "META.json").read_text()) == META
    main_job(tmp_path / RELEASE / "tools/sandbox")


@builds
def test_from_the_debian_package(repository):
    bindir = Path(run([os.environ["BASE_PG_CONFIG"], "--bindir"]).strip())
    if bindir.parents[1] != Path("/usr/lib/postgresql"):
        pytest.skip("the package is for Debian's builds of PostgreSQL")
    major = bindir.parent.name
    quick = {**QUICK, "DEB_BUILD_OPTIONS": "noopt nostrip", "PG_SUPPORTED_VERSIONS": major}
    run(["make", "deb"], {**quick, "PG_CONFIG": os.environ["BASE_PG_CONFIG"]}, repository)
    (package,) = repository.glob(f"build/postgresql-{major}-gpugist_*.deb")
    assert f"postgresql-{major}" in run(["dpkg-deb", "--field", package, "Depends"]).split()
    main_job(PROJECT / "tools/sandbox", "--deb", package)
