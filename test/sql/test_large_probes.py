"""In `auto`, one probe is searched for if its exact tests are dear, whatever rows were expected."""

import pytest

from helpers import PARALLEL, assert_stock_rows, counts, is_batched, node_types, server, using

SHAPE = "(SELECT g FROM lands WHERE id = {})"
DETAILED, WIDE, SMALL = (SHAPE.format(id) for id in (1, 2, 3))


@pytest.fixture(scope="module")
def world():
    with server(boxes=100, windows=10) as cluster:
        session = cluster.connect()
        session.rows("""
            CREATE EXTENSION postgis;
            CREATE TABLE spots AS SELECT id, ST_Point(random() * 60, random() * 60, 4326)
              ::geometry(Point, 4326) AS g FROM generate_series(1, 8000) id;
            CREATE TABLE plots AS SELECT id, ST_Expand(g, 0.1) AS g FROM spots WHERE id <= 2000;
            CREATE TABLE lanes AS SELECT id, ST_MakeLine(g, ST_Translate(g, 1, 1)) AS g FROM spots
              WHERE id <= 2000;
            CREATE TABLE places AS SELECT id, g::geography AS g FROM spots WHERE id <= 2000;
            CREATE TABLE lands (id int PRIMARY KEY, g geometry);
            INSERT INTO lands VALUES (1, ST_Buffer(ST_Point(30, 30, 4326), 15, 300)),
              (2, ST_MakeEnvelope(5, 5, 50, 50, 4326)), (3, ST_MakeEnvelope(1, 1, 3, 3, 4326));
            CREATE INDEX ON spots USING gist (g); CREATE INDEX ON plots USING gist (g);
            CREATE INDEX ON lanes USING gist (g); CREATE INDEX ON places USING gist (g);
            CREATE INDEX ON spots (id); ANALYZE""")
        session.close()
        yield cluster


@pytest.fixture
def auto(world):
    session = world.connect()
    yield session
    session.close()


def assert_searched(session, query):
    found = counts(session, query)
    assert found["Probes"] == 1 and found["Stock Probes"] == 0, (query, found)
    assert found["Kernel Pairs"] > 10 * found["Exact Pairs"]
    assert_stock_rows(session, query)


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id FROM spots WHERE ST_Intersects(g, {DETAILED})",
        f"SELECT count(*) FROM spots WHERE ST_Within(g, {WIDE})",
        f"SELECT id FROM spots WHERE ST_DWithin(g, {DETAILED}, 1)",
        f"SELECT id FROM plots WHERE ST_Contains({DETAILED}, g)",
        f"SELECT id FROM lanes WHERE ST_Crosses(g, {DETAILED})",
        f"SELECT id FROM places WHERE ST_Intersects(g, {DETAILED}::geography)",
        f"SELECT id FROM spots WHERE ST_Intersects(g, {DETAILED}) LIMIT 100000",
        "SELECT id FROM spots WHERE ST_Within(g, ST_MakeEnvelope(5, 5, 50, 50, 4326))",
        "SELECT id FROM plots WHERE ST_Within(g, ST_Buffer(ST_Point(9, 9, 4326), 5, 300))",
        "SELECT s.id FROM lands l JOIN spots s ON ST_DWithin(s.g, l.g, 1) WHERE l.id = 1",
    ],
)
def test_each_spelling_is_searched(auto, query):
    assert_searched(auto, query)


def test_a_generic_plan_goes_by_each_shape(auto):
    auto.rows("""SET plan_cache_mode = force_generic_plan;
                 PREPARE inside(geometry) AS SELECT id FROM spots WHERE ST_Intersects(g, $1)""")
    detailed, wide, small = (
        f"EXECUTE inside('{auto.value(f'SELECT {shape}')}')" for shape in (DETAILED, WIDE, SMALL)
    )
    for _ in range(6):
        assert counts(auto, small)["Stock Probes"] == 1
    # After light lookups a small shape is not weighed, until the stock scan has found it heavy.
    assert counts(auto, wide)["Stock Probes"] == 1
    assert counts(auto, wide)["Stock Probes"] == 0
    for _ in range(6):
        assert counts(auto, small)["Pages Checked"] == 0
    assert_searched(auto, detailed)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM spots WHERE ST_DWithin(g, ST_Point(9, 9, 4326), 1)",
        f"SELECT id FROM spots WHERE g && {DETAILED}",
        f"SELECT id FROM spots WHERE ST_Intersects(g, {DETAILED}) LIMIT 3",
        "SELECT id FROM spots WHERE ST_Within(g, ST_MakeEnvelope(5, 5, 50, 50, 4326)) LIMIT 3",
        "SELECT xmin FROM spots WHERE ST_Within(g, ST_MakeEnvelope(5, 5, 50, 50, 4326))",
        "SELECT FROM spots WHERE ST_Within(g, ST_MakeEnvelope(5, 5, 50, 50, 4326)) AND id < 20",
    ],
)
def test_other_lone_scans_keep_their_plans(auto, query):
    with using(auto, {"gpugist.mode": "off"}):
        expected = auto.rows(f"EXPLAIN {query}")
    assert auto.rows(f"EXPLAIN {query}") == expected


def test_workers_do_not_take_a_scan_that_kernels_can_test(auto):
    query = """SELECT sum(id) FROM spots
               WHERE ST_Intersects(g, ST_Buffer(ST_Point(30, 30, 4326), 20, 300))"""
    auto.set(PARALLEL)
    with using(auto, {"gpugist.mode": "off"}):
        assert "Gather" in node_types(auto, query)
    assert_searched(auto, query)


def test_a_tentative_scan_keeps_its_stand_in(auto):
    auto.rows("""
        CREATE TEMP TABLE zones AS SELECT id, ST_Buffer(g, 0.5, 20) AS g
          FROM spots WHERE id <= 1000;
        CREATE INDEX ON zones USING gist (g); ANALYZE zones""")
    query = "SELECT id FROM zones WHERE ST_Intersects(g, (SELECT g FROM spots WHERE id = 5))"
    assert is_batched(auto, query)
    found = [counts(auto, query) for _ in range(3)][-1]
    assert found["Stock Probes"] == 1 and found["Kernel Pairs"] + found["Exact Pairs"] > 0
