"""What keeps time and memory level as an index grows, and the benchmarks that show it."""

import subprocess
import sys

import pytest

from helpers import FULL, JOIN, PROJECT, assert_batched, counts, make_boxes, traced


def test_a_view_is_trimmed_only_where_one_search_would_not_refill_it(db):
    make_boxes(db, "lots", 8000, 12, index=False)
    db.rows("CREATE INDEX ON lots USING gist (b) WITH (fillfactor = 10)")
    query = "SELECT w.id, l.id FROM windows w JOIN lots l ON l.b && w.b"
    pages = db.value("SELECT gpugist.prewarm('lots')")
    db.set({"work_mem": "64kB"})
    found = assert_batched(db, query)
    assert found["Batches"] > 5 and found["Pages Checked"] <= pages
    db.set({"gpugist.batch_size": 1})
    assert assert_batched(db, query)["Pages Checked"] > 1.2 * pages


def test_batches_make_way_for_the_view_of_a_large_index(db):
    db.rows("BEGIN; SET LOCAL work_mem = '64kB'")
    before = counts(db, JOIN)["Batches"]
    db.rows("UPDATE pg_class SET relpages = 100000 WHERE oid = 'boxes_b'::regclass")
    assert 1.3 * before < assert_batched(db, JOIN)["Batches"] < 1.7 * before


def test_a_large_first_batch_with_many_hits_is_searched_only_once(db):
    make_boxes(db, "many", 40000, 20, index=False)
    db.set({"gpugist.mode": "auto", "work_mem": "16MB"})
    query = "SELECT sum(b.id) FROM many m LEFT JOIN boxes b ON b.b && m.b"
    sizes = [event["args"]["probes"] for event in traced(db, query, "batch")]
    assert sum(sizes) == 40000 and sizes[0] < sizes[1]


def benchmark(name, *arguments):
    command = [sys.executable, PROJECT / "bench" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.skipif(not FULL, reason="needs GPUGIST_FULL")
def test_the_scale_benchmark_runs():
    done = benchmark("scale.py", "--rows", "50000", "--shared-buffers", "128MB")
    assert "500,000" in done.stdout and "ratio" in done.stdout, done.stderr


@pytest.mark.skipif(not FULL, reason="needs GPUGIST_FULL, and Valgrind")
def test_other_queries_run_at_most_a_hundredth_more_instructions():
    done = benchmark("overhead.py", "--transactions", "3000")
    assert done.returncode == 0 and "prepared" in done.stdout, done.stdout + done.stderr
