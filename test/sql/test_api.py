"""Another extension's adapter: examples/ip4r, built against the installed headers alone."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import DEVICE, PROJECT, assert_batched, forced, is_batched, server

pytestmark = pytest.mark.pocl_host

TABLES = """
    CREATE EXTENSION ip4r; SET enable_seqscan = off;
    CREATE TABLE blocks AS SELECT id, ip4r(ip4(first), ip4(first + id % 9)) AS k
    FROM (SELECT id, 2147483000 + (random() * 5000)::bigint AS first
    FROM generate_series(1, 5000) id) s;
    CREATE INDEX blocks_k ON blocks USING gist (k); ANALYZE blocks"""
QUERY = "SELECT a.id, b.id FROM blocks a JOIN blocks b ON b.k {} a.k WHERE a.id < 500"


def example_build(folder, later_api=False):
    """Returns the library, which the server's user can read."""
    installed = Path(
        subprocess.check_output(["pg_config", "--includedir-server"], text=True).strip()
    )
    home = shutil.copytree(
        PROJECT / "examples/ip4r", Path(folder, "later" if later_api else "example")
    )
    header = shutil.copytree(installed / "extension/gpugist", home / "gpugist") / "opclass.h"
    if later_api:
        header.write_text(
            re.sub(r"(define GPUGIST_API_VERSION) \d+", r"\1 9999", header.read_text())
        )
    command = [
        "make",
        "-s",
        "--file=Makefile",
        f"--file={PROJECT}/tools/compiler.mk",
        "with_llvm=no",
        f"PG_CONFIG={os.environ['BASE_PG_CONFIG']}",
        f"GPUGIST_HEADERS={home}",
    ]
    subprocess.run(command, cwd=home, check=True, env={**os.environ, "MAKEFLAGS": ""})
    return str(home / "gpugist_ip4r.so")


@pytest.fixture(scope="module")
def library(folder, cluster):
    built = example_build(folder)
    if not cluster.connect().rows("SELECT FROM pg_available_extensions WHERE name = 'ip4r'"):
        pytest.skip("this server has no ip4r")
    return built


def test_every_operator_of_the_example_runs_on_every_route(library):
    with server({"shared_preload_libraries": f"{library},gpugist"}, 10, 10) as cluster:
        db = forced(cluster)
        db.rows(TABLES)
        db.set({"enable_hashjoin": "off", "enable_mergejoin": "off"})
        assert db.value(
            "SELECT accelerated FROM gpugist.indexes WHERE index_name = 'blocks_k'::regclass"
        )
        for device in ("cpu", DEVICE):
            db.set({"gpugist.device": device})
            for operator in (">>=", "<<=", ">>", "<<", "&&", "="):
                assert_batched(db, QUERY.format(operator))


def test_either_may_be_loaded_first_and_a_later_api_is_not_read(folder, library):
    with server({"shared_preload_libraries": ""}, 10, 10) as cluster:
        cluster.connect().rows(TABLES)
        for first, second in (
            (library, "gpugist"),
            ("gpugist", library),
            ("gpugist", example_build(folder, True)),
        ):
            db = forced(cluster)
            db.rows("LOAD %s", first)
            assert not is_batched(db, QUERY.format("&&"))
            db.rows("LOAD %s", second)
            assert is_batched(db, QUERY.format("&&")) == (library in (first, second))
        assert "later gpugist" in db.value("SELECT gpugist.why_not_accelerated('blocks_k')")


def test_the_manual_quotes_the_example():
    source = "".join((PROJECT / "examples/ip4r/gpugist_ip4r.c").read_text().split())
    blocks = re.findall(r"```c\n(.*?)```", (PROJECT / "docs/opclasses.md").read_text(), re.S)
    assert blocks and all("".join(block.split()) in source for block in blocks)
