"""A cluster that release 0.1 made, under today's libraries and that release's ip4r adapter."""

import os
import subprocess
import warnings
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from cluster import throwaway_cluster
from fused import is_fused
from helpers import PROJECT, assert_rows, batched_counts, forced, make_boxes, stock_rows, using
from scenery import CONDITIONS, NEAREST, PAIRS, scene_create
from test_api import QUERY, TABLES
from test_scheduler import CPU, edited
from test_upgrade import (
    INDEX_PLANS,
    USERS_OWN,
    assert_users_own,
    first_prediction,
    installation,
)

pytestmark = pytest.mark.pocl_host

RELEASE = "68ffbecede9104c589de01577809d5f5e1a707b7"
QUICK_BUILD = {"WITH_CUDA": "no", "WITH_OPENCL": "no", "COPT": "-O0 -g0", "EXTRA_FLAGS": "-O0 -g0"}

JOINS = (
    *(PAIRS.format(condition) for condition in CONDITIONS),
    *(QUERY.format(operator) for operator in (">>=", "<<=", ">>", "<<", "&&", "=")),
    NEAREST.format("m.t <-> p.r", "m.t ?# p.r", 1),
)
VALUES = ("SELECT id, t::text FROM mesh", "SELECT p::text FROM probes p")


def release_unpack(folder):
    """A shallow clone or a tarball lacks the release, which is then said aloud."""
    archive = Path(folder, "release.tar")
    try:
        subprocess.run(["git", "-C", PROJECT, "archive", "-o", archive, RELEASE], check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        reason = f"the upgrade from 0.1 is not tested, as git cannot read commit {RELEASE:.7} here"
        warnings.warn(reason, stacklevel=1)
        pytest.skip(reason)
    subprocess.run(["tar", "-xf", archive, "--one-top-level"], cwd=folder, check=True)
    return archive.with_suffix("")


@contextmanager
def release_installed(folder):
    """Yields the pg_config of a copy of this server that has the release, and its adapter."""
    source, base = release_unpack(folder), os.environ["BASE_PG_CONFIG"]
    settings = {**QUICK_BUILD, "PG_CONFIG": base, "WERROR": "", "MAKEFLAGS": ""}
    with installation(source, settings) as pg_config:
        make = ["make", "-s", "with_llvm=no", f"GPUGIST_HEADERS={source}/include"]
        subprocess.run(
            make, cwd=source / "examples/ip4r", env={**os.environ, **settings}, check=True
        )
        yield pg_config, source / "examples/ip4r/gpugist_ip4r.so"


def version(session):
    return session.value("SELECT extversion FROM pg_extension WHERE extname = 'gpugist'")


@pytest.fixture(scope="module")
def upgraded(cluster, folder):
    """The cluster has today's libraries, but its extensions have not been updated."""
    if not cluster.connect().rows("SELECT FROM pg_available_extensions WHERE name = 'ip4r'"):
        pytest.skip("this server has no ip4r")
    with release_installed(folder) as (pg_config, adapter), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PG_CONFIG", pg_config)
        settings = {"shared_preload_libraries": f"gpugist,{adapter}", "fsync": "off", "jit": "off"}
        with throwaway_cluster({**settings, "gpugist.allowed_devices": "none"}) as old:
            patch.undo()
            session = forced(old, "cpu", INDEX_PLANS)
            session.rows("CREATE EXTENSION gpugist; CREATE EXTENSION gpugist_scene")
            assert version(session) == "0.1"
            session.rows(USERS_OWN)
            session.rows(TABLES)
            scene_create(session, 500, 60)
            make_boxes(session, "boxes", 5000, 20)
            make_boxes(session, "windows", 500, 1, index=False)
            old.connect().rows("SELECT gpugist.calibrate()")
            rows = {query: stock_rows(session, query) for query in JOINS + VALUES}
            assert_as_before(session, rows)

            old.stop()
            old.bindir = cluster.bindir
            old.start()
            yield SimpleNamespace(cluster=old, rows=rows)


def assert_as_before(session, rows):
    for query in JOINS:
        assert_rows(session, query, rows[query])
        batched_counts(session, query, 0.1)
    for query in rows:
        assert stock_rows(session, query) == rows[query], query


def assert_works(upgraded):
    session = forced(upgraded.cluster, "cpu", INDEX_PLANS)
    with using(session, {"gpugist.enable_join": "off"}):
        assert_as_before(session, upgraded.rows)
    session.set({"enable_seqscan": "on"})
    for query in (PAIRS.format("m.t ?# p.r"), QUERY.format("&&")):
        assert is_fused(session, query)
        assert_rows(session, query, upgraded.rows[query])
    assert_users_own(session)
    assert {("mesh_t",), ("blocks_k",)} < set(session.rows("SELECT index_name FROM fast_indexes"))
    assert session.value("SELECT probes FROM gpugist.stats") > 0


def test_it_works_before_and_after_the_update(upgraded):
    session = upgraded.cluster.connect()
    assert version(session) == "0.1"
    assert_works(upgraded)

    session.rows("ALTER EXTENSION gpugist UPDATE; ALTER EXTENSION gpugist_scene UPDATE")
    assert version(session) != "0.1"
    assert_works(upgraded)
    assert session.value("SELECT column_images_made FROM gpugist.stats") > 0

    session.rows("""INSERT INTO mesh (t) SELECT t FROM probes;
                    INSERT INTO blocks SELECT -id, k FROM blocks WHERE id < 900""")
    assert_as_before(
        forced(upgraded.cluster, "cpu", {**INDEX_PLANS, "gpugist.enable_join": "off"}),
        {query: stock_rows(session, query) for query in JOINS},
    )


def test_its_calibration_gives_the_prices(upgraded):
    cluster = upgraded.cluster
    cluster.configure({"gpugist.enable_join": "off"})
    file = cluster.data / "gpugist.calibration"
    contents, calibrated = file.read_bytes(), first_prediction(cluster)

    file.write_bytes(edited(contents, CPU, scale=3))
    assert first_prediction(cluster) == pytest.approx(3 * calibrated, rel=0.001)
    assert "gpugist ignores" not in cluster.log.read_text()
