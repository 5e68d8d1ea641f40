"""EXPLAIN ANALYZE says where a node's time went, and why probes went to the stock scan."""

import pytest

from fused import FUSING, SUMMED, join_nodes
from helpers import JOIN, PARALLEL, replays

STAGES = ("Read", "Build", "Probe", "Traversal", "Fetch", "Kernel", "Exact", "Stock", "Output")
NEAREST = """SELECT FROM windows w, LATERAL (SELECT FROM boxes b WHERE {}
             ORDER BY b.b <-> w.b[0] LIMIT 1) n WHERE w.id <= 20"""


def timed_stages(node):
    """Returns the stages that took time, and checks that together they took the node's."""
    times = {stage: node[f"{stage} Time"] for stage in STAGES}
    loops = node["Actual Loops"]
    assert sum(times.values()) == pytest.approx(
        node["Actual Total Time"] * loops, abs=0.001 * loops + 0.01
    )
    return {stage for stage, time in times.items() if time > 0}


@pytest.mark.parametrize("settings", [{}, {**PARALLEL, "parallel_leader_participation": "off"}])
def test_stage_times(db, settings):
    db.set(settings)
    (scan,) = replays(db.plan_nodes(f"{JOIN} AND b.id % 3 <> w.id % 3", "ANALYZE"))
    assert timed_stages(scan) == {"Probe", "Traversal", "Fetch", "Exact", "Output"}
    db.set(FUSING)
    (join,) = join_nodes(db, f"{SUMMED} AND b.id % 3 <> w.id % 3", "ANALYZE")
    assert timed_stages(join) == {"Read", "Build", "Traversal", "Exact", "Output"}
    assert ("Workers" in scan) == ("Workers" in join) == bool(settings)


def test_a_tree_scan_reads_its_source_apart_from_its_stock_scan(db):
    query = "SELECT (SELECT count(*) FROM windows w WHERE w.b && p) FROM unnest('{{{}}}'::box[]) p"
    for probes, has_stock_time in (("1,1,99,99", False), ("1,1,99,99;NaN,1,2,2", True)):
        (scan,) = [n for n in db.plan_nodes(query.format(probes), "ANALYZE") if "Tree Key" in n]
        stages = timed_stages(scan)
        assert {"Read", "Build"} <= stages and ("Stock" in stages) == has_stock_time


def test_kernels_have_their_own_time_and_none_is_shown_unasked(db):
    db.rows("""CREATE TABLE shapes AS SELECT polygon(b)::geometry AS geom FROM boxes LIMIT 3000;
               CREATE INDEX ON shapes USING gist (geom); ANALYZE shapes""")
    query = "SELECT FROM shapes a JOIN shapes b ON ST_Overlaps(a.geom, b.geom)"
    assert "Kernel" in timed_stages(*replays(db.plan_nodes(query, "ANALYZE")))
    (scan,) = replays(db.plan_nodes(query, "ANALYZE, TIMING OFF"))
    assert not [name for name in scan if name.endswith(" Time")]


@pytest.mark.parametrize(
    ("settings", "query", "reason"),
    [
        (
            {},
            "SELECT FROM boxes WHERE b && ANY ('{1,1,2,2;NaN,1,2,2}'::box[])",
            "Unsupported Value",
        ),
        (
            {},
            "SELECT FROM unnest('{1,1,2,2;NaN,1,2,2}'::box[]) w JOIN boxes ON b && w",
            "Unsupported Value",
        ),
        (
            {"work_mem": "64kB"},
            "SELECT id FROM unnest('{0,0,2000,2000}'::box[]) w JOIN boxes ON b && w",
            "Out of work_mem",
        ),
        ({}, NEAREST.format("b.id % 5000 = w.id"), "Resumed Too Far"),
        ({"gpugist.mode": "auto", "gpugist.device": "auto"}, f"{JOIN} LIMIT 1", "Not Read Ahead"),
    ],
)
def test_stock_reasons(db, settings, query, reason):
    db.set({"enable_seqscan": "off", **settings})
    (scan,) = replays(db.plan_nodes(query, "ANALYZE"))
    reasons = {name: count for name, count in scan["Stock Reasons"].items() if count}
    assert reasons == {reason: scan["Stock Probes"]}
    assert "Stock" in timed_stages(scan) or reason == "Resumed Too Far"
    assert f"  {reason}: " in "\n".join(line for (line,) in db.rows(f"EXPLAIN ANALYZE {query}"))
