"""gpugist_scene's searches, batched: the stock scan's rows on every route, ties included."""

import subprocess
import sys

import pytest

import meshes
import render
from helpers import DEVICE, PROJECT, assert_batched, counts, is_batched, using
from scenery import CONDITIONS, NEAREST, PAIRS, scene_create, scene_database

ROUTES = pytest.mark.parametrize("route", ["cpu", DEVICE])
SHOWN = "m.t::text, m.t <-> p.r"


@pytest.fixture(scope="module")
def loaded(cluster):
    with scene_database(cluster) as session:
        session.rows("CREATE EXTENSION btree_gist")
        scene_create(session, 6000, 400)
        session.set({"gpugist.mode": "force", "enable_seqscan": "off", "enable_sort": "off"})
        yield session


@pytest.fixture
def scene(loaded, route):
    loaded.set({"gpugist.device": route})
    loaded.rows("BEGIN")
    yield loaded
    loaded.rows("ROLLBACK")


@ROUTES
def test_joins_give_the_stock_rows(scene):
    for condition in CONDITIONS:
        found = assert_batched(scene, PAIRS.format(condition))
        assert (found["Exact Pairs"] > 0) == ("p.t" in condition or "AND" in condition), condition
        for word in ("", "NOT"):
            exists = f"{word} EXISTS (SELECT FROM mesh m WHERE {condition} AND m.id % 5 = 0)"
            assert_batched(scene, f"SELECT id FROM probes p WHERE {exists}")


@ROUTES
@pytest.mark.parametrize("limit", [1, 3, 40])
def test_nearest_hits_are_the_same_triangles(scene, limit):
    for condition in ("m.t ?# p.r", "m.t ?# p.r AND m.id % 3 = 0", "m.t && p.f AND p.r ?# m.t"):
        assert_batched(scene, NEAREST.format(SHOWN, condition, limit))


@ROUTES
def test_only_a_tie_resumes_a_ray(scene):
    scene.rows("""ALTER TABLE mesh RENAME TO old; CREATE TABLE mesh AS TABLE old;
                  CREATE INDEX ON mesh USING gist (t)""")
    pairs = scene.rows("""SELECT ARRAY(SELECT t <-> r FROM mesh WHERE t ?# r ORDER BY 1 LIMIT 2)
                          FROM probes""")
    ties = [two[1] <= two[0] * 1.00001 for (two,) in pairs if len(two) == 2]
    found = assert_batched(scene, NEAREST.format(SHOWN, "m.t ?# p.r", 1))
    assert 0 < found["Resumed Probes"] <= sum(ties) < len(ties) / 2


@ROUTES
def test_misses_come_last_where_they_are_wanted(scene):
    for condition in ("true", "m.t ?# p.other", "m.t && p.b"):
        query = NEAREST.format("m.t <-> p.r", condition, 2)
        assert float("inf") in {row[1] for row in scene.rows(query)}
        found = assert_batched(scene, query, stock_share=0.99)
        assert found["Resumed Probes"] <= found["Probes"]


@ROUTES
def test_triangles_stand_beside_other_columns(scene):
    scene.rows("""
        ALTER TABLE mesh RENAME TO old; CREATE TABLE mesh AS
        SELECT id, t, nullif(id % 4, 3) AS storey, lag(t) OVER (ORDER BY id) AS twin FROM old;
        CREATE INDEX ON mesh USING gist (storey, t, twin); ANALYZE mesh""")
    same = "m.storey = p.id % 4"
    for condition in ("m.t ?# p.r", "m.twin && p.f", "m.twin && p.f AND m.t && p.b"):
        found = assert_batched(scene, PAIRS.format(f"{same} AND {condition}"))
        assert (found["Exact Pairs"] > 0) == ("AND" in condition)
    assert_batched(scene, PAIRS.format("m.storey = p.id"))
    assert_batched(scene, NEAREST.format(SHOWN, f"{same} AND m.t ?# p.r", 2))
    assert_batched(scene, NEAREST.format(SHOWN, "m.twin && p.f AND m.t ?# p.r", 2))
    by_storey = """SELECT p.id, n.* FROM probes p, LATERAL (SELECT m.storey <-> p.id FROM mesh m
                   WHERE m.t && p.f AND m.storey >= 0 ORDER BY 1 LIMIT 2) n WHERE p.id < 40"""
    assert_batched(scene, by_storey, stock_share=1)


@ROUTES
def test_lone_scans_and_arrays_are_batched(scene):
    for condition in (
        "t && frustum(camera('{0,0,30}', '{0,0,0}'), 1, 100)",
        "t ?# ANY (ARRAY(SELECT r FROM probes))",
    ):
        assert_batched(scene, f"SELECT id FROM mesh WHERE {condition}")


@ROUTES
def test_a_frame_is_identical(scene):
    scene.rows("DROP TABLE mesh; CREATE TABLE mesh (t triangle)")
    meshes.still_life_add(scene, 20)
    scene.rows("CREATE INDEX ON mesh USING gist (t)")
    view = render.View(scene.value("SELECT camera('{9,4,4}', '{0,2,0}')"), [0, 1, 1])
    with using(scene, {"gpugist.mode": "off"}):
        expected = render.frame_trace(scene, view, 96)
    assert len(expected.getcolors()) > 100
    assert render.frame_trace(scene, view, 96).tobytes() == expected.tobytes()
    found = counts(scene, view.query(96))
    assert found["Probes"] > 96 * 96 + 1000 and found["Stock Probes"] == 0


@pytest.mark.parametrize("route", ["auto"])
def test_the_manual_s_examples_run_and_are_batched(scene):
    sql = (PROJECT / "docs/scene.md").read_text().split("```sql\n")[1].split("```")[0]
    scene.rows("CREATE SCHEMA manual; SET LOCAL search_path = manual, public")
    for statement in sql.split(";\n")[1:-1]:
        rows = scene.rows(statement)
        assert "CREATE" in statement or "INSERT" in statement or is_batched(scene, statement)
    assert rows == [(1, 2)]


@pytest.mark.pocl_host
def test_the_benchmarks_compare_and_plot(tmp_path):
    command = [sys.executable, PROJECT / "bench/frame.py", "--size", "48", "--rounds", "1"]
    assert "identical" in subprocess.check_output(command, text=True)
    command = [sys.executable, PROJECT / "bench/flight.py", "--device", DEVICE]
    command += ["--triangles", "160000", "--size", "32", "--frames", "4"]
    table = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    frames = [line.split(",") for line in table if line.startswith(DEVICE)]
    assert len(frames) == 4 and all(float(frame[3]) > 0 for frame in frames)
    assert (tmp_path / "flight.png").read_bytes().startswith(b"\x89PNG")
