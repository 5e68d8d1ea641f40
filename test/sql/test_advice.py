"""What gpugist.why() says of each stage is what then happens, and its statements help."""

from collections import namedtuple

import pytest

from fused import join_nodes
from helpers import PARALLEL, counts, forced, stat

Finding = namedtuple("Finding", "index alias condition stage batched reason advice statement")

TABLES = """
    CREATE TABLE zones AS SELECT id, 'zone ' || id % 7 AS name,
      ST_Buffer(ST_Point(id % 20, id / 20, 4326), 0.7, 2)::geometry(Polygon, 4326) AS geom
      FROM generate_series(1, 400) id;
    CREATE TABLE trips AS SELECT id, id % 9 AS kind, int4range(id, id + 3) AS span,
      ST_Point(random() * 20, random() * 20, 4326)::geometry(Point, 4326) AS geom
      FROM generate_series(1, 6000) id;
    CREATE INDEX ON zones USING gist (geom)"""
MEETS = "ST_Intersects(z.geom, t.geom)"
PAIRS = f"FROM trips t JOIN zones z ON {MEETS}"


@pytest.fixture(scope="module")
def tables(cluster):
    session = forced(cluster)
    session.rows("CREATE SCHEMA advice; SET search_path = advice, public")
    session.rows(TABLES)
    session.rows("VACUUM ANALYZE zones, trips")
    yield
    session.rows("DROP SCHEMA advice CASCADE")
    session.close()


@pytest.fixture
def db(db, tables):
    db.rows("SET search_path = test, advice, public; SET gpugist.enable_join = on")
    return db


def findings(db, query, stage=None):
    rows = db.rows("SELECT * FROM gpugist.why_stages(%s)", query)
    return [finding for finding in map(Finding._make, rows) if stage in (None, finding.stage)]


def verdicts(db, query):
    return {f.stage: f.batched for f in findings(db, query) if f.batched is not None}


def follow(db, query, stage):
    """Runs the one statement that is given for a stage, which the advice of why() has too."""
    (finding,) = findings(db, query, stage)
    assert f"{finding.statement};" in db.value("SELECT advice FROM gpugist.why(%s)", query)
    db.rows(finding.statement)
    return finding.statement


@pytest.mark.parametrize("joins", ["on", "off"])
def test_each_stage_s_verdict_is_what_explain_shows(db, joins):
    db.set({"gpugist.enable_join": joins})
    for outputs, condition in [
        ("count(*)", MEETS),
        ("sum(t.kind)", MEETS),
        ("max(z.name)", f"z.geom && t.geom AND {MEETS}"),
        ("string_agg(z.name, '')", "ST_DWithin(z.geom, t.geom, 0.1)"),
        ("count(*)", "ST_3DDWithin(z.geom, t.geom, 0.1)"),
        ("count(*)", "z.geom && t.geom AND ST_Relate(z.geom, t.geom, 'T********')"),
    ]:
        query = f"SELECT {outputs} FROM trips t JOIN zones z ON {condition} WHERE t.id < 300"
        (node,) = [n for n in db.plan_nodes(query) if "Probes" in n]
        assert verdicts(db, query) == {
            "search": node["Stock Probes"] == 0,
            "exact test": node["Kernel Pairs"] > 0 and "relate" not in node.get("Join Filter", ""),
            "aggregate": node.get("Fused Aggregates") or node.get("Counts Only", False),
        }, query


@pytest.mark.parametrize(
    ("query", "stage", "said"),
    [
        (f"SELECT count(DISTINCT t.kind) {PAIRS}", "aggregate", "count(DISTINCT t.kind)"),
        (f"SELECT max(t.id), min(z.name) {PAIRS}", "aggregate", "min(z.name)"),
        (f"SELECT sum(t.id) {PAIRS} GROUP BY ROLLUP (z.id)", "aggregate", "grouping sets"),
        (f"SELECT sum(id) FROM (SELECT t.id {PAIRS} LIMIT 9) s", "aggregate", "the Limit node"),
        (
            f"""SELECT count(*) FILTER (WHERE n IS DISTINCT FROM 1)
                FROM (SELECT rank() OVER (ORDER BY t.id) AS n {PAIRS}) s""",
            "aggregate",
            "the WindowAgg node",
        ),
        (f"SELECT {PAIRS} AND ST_Disjoint(z.geom, t.geom)", "exact test", "st_disjoint(z.geom"),
        (f"SELECT ST_Intersection(z.geom, t.geom) {PAIRS}", "elsewhere", "st_intersection()"),
        (f"SELECT ST_Union(t.geom) {PAIRS} GROUP BY z.id", "elsewhere", "st_union()"),
        (
            "SELECT FROM trips t JOIN zones z ON ST_Disjoint(z.geom, t.geom)",
            "search",
            "Nested Loop node tests st_disjoint(z.geom, t.geom)",
        ),
        (
            "SELECT FROM trips a JOIN trips b ON a.id = b.kind AND a.span && b.span LIMIT 1",
            "search",
            "Join node tests (a.span && b.span)",
        ),
        (
            "SELECT FROM zones z FULL JOIN trips t ON t.id = z.id AND t.id BETWEEN z.id AND z.id",
            "search",
            "Join node tests ((t.id >= z.id) AND",
        ),
        (
            "SELECT t.id, min(ST_Distance(z.geom, t.geom)) FROM trips t, zones z GROUP BY 1",
            "search",
            "makes every pair",
        ),
        (
            "SELECT DISTINCT ON (t.id) z.id FROM trips t, zones z ORDER BY t.id, z.geom <-> t.geom",
            "search",
            "measures (z.geom <-> t.geom)",
        ),
        (
            "SELECT id FROM trips ORDER BY ST_Distance(geom, ST_Point(1, 1, 4326))",
            "search",
            "Sort node measures st_distance(trips.geom, ...)",
        ),
    ],
)
def test_it_names_what_is_in_the_way(db, query, stage, said):
    (finding,) = findings(db, query, stage)
    assert not finding.batched and said in finding.reason
    assert said in db.value("SELECT concat(reason, advice) FROM gpugist.why(%s)", query)


def test_a_search_has_one_row_however_many_nodes_test_or_sort_its_rows(db):
    for query in (
        f"SELECT {PAIRS} ORDER BY ST_Distance(z.geom, t.geom)",
        f"SELECT FROM trips t LEFT JOIN zones z ON {MEETS} WHERE z.geom ~= t.geom IS NULL",
    ):
        assert db.rows("SELECT batched FROM gpugist.why(%s)", query) == [(True,)]
    assert not findings(db, "SELECT ST_Buffer(geom, 1) FROM trips WHERE ST_Equals(geom, geom)")


@pytest.mark.parametrize(
    ("query", "index", "condition"),
    [
        (f"SELECT (SELECT count(*) FROM trips t WHERE {MEETS}) FROM zones z", None, "st_inter"),
        (f"SELECT FROM zones z LEFT JOIN trips t ON {MEETS} FOR UPDATE OF z", None, "st_inter"),
        (
            "SELECT (SELECT min(ST_Distance(t.geom, z.geom)) FROM trips t) FROM zones z",
            None,
            "st_distance(t.geom, z.geom)",
        ),
        (
            """SELECT FROM trips z, LATERAL (SELECT FROM zones t WHERE id % 50 = 0
               ORDER BY t.geom <-> z.geom LIMIT 1) n WHERE z.id < 99""",
            "zones_geom_idx",
            "(t.geom <-> z.geom)",
        ),
    ],
)
def test_a_tree_scan_has_one_row(db, query, index, condition):
    db.set({"gpugist.enable_join": "off"})
    assert "GpuGistTreeScan" in str(db.plan_nodes(query, "COSTS OFF"))
    (search,) = findings(db, query, "search")
    assert (search.index, search.alias, search.batched) == (index, "t", True)
    assert search.condition.startswith(condition)


def test_an_index_gives_a_tree_scan_s_exact_test_to_kernels(db):
    db.rows("BEGIN")
    query = f"SELECT (SELECT count(*) FROM trips t WHERE {MEETS}) FROM zones z"
    assert follow(db, query, "exact test") == "CREATE INDEX ON advice.trips USING gist (geom)"
    assert all(verdicts(db, query).values()) and counts(db, query)["Kernel Pairs"] > 0
    db.rows("ROLLBACK")


@pytest.mark.parametrize(
    ("condition", "shown"),
    [
        ("a.id BETWEEN b.id AND b.id + 2", "((a.id >= b.id) AND (a.id <= (b.id + ...)))"),
        ("ST_Distance(a.geom, b.geom) < 0.1", "(st_distance(a.geom, b.geom) < ...)"),
        ("ST_Within(a.geom, ST_Expand(b.geom, 0.1))", "st_within(a.geom, st_expand(b.geom, ...))"),
    ],
)
def test_a_join_node_without_an_index(db, condition, shown):
    total = "sum(CASE WHEN a.kind > 3 THEN 1 ELSE 0 END)"
    query = f"SELECT {total} FROM trips a JOIN trips b ON {condition}"
    (search,) = findings(db, query, "search")
    assert (search.index, search.condition) == (None, shown) and all(verdicts(db, query).values())
    assert join_nodes(db, query, "COSTS OFF")[0]["Fused Aggregates"]
    db.set({"gpugist.enable_join": "off"})
    assert "SET gpugist.enable_join = on" in [f.statement for f in findings(db, query)]


def test_a_function_that_hides_the_loop(db):
    search = "SELECT name FROM zones z WHERE ST_Intersects(z.geom, g)"
    db.rows(f"""
        CREATE FUNCTION procedural(g geometry) RETURNS text LANGUAGE plpgsql
          AS 'BEGIN RETURN ({search} LIMIT 1); END';
        CREATE FUNCTION atomic(g geometry) RETURNS text BEGIN ATOMIC {search}; END;
        CREATE FUNCTION names(g geometry) RETURNS SETOF text LANGUAGE sql AS '{search}';
        CREATE FUNCTION unrelated(g geometry) RETURNS text LANGUAGE sql
          AS 'SELECT name AS last_name FROM zones'""")
    for name, query in [
        ("procedural", "SELECT procedural(geom) FROM trips"),
        ("atomic", "SELECT FROM trips WHERE atomic(geom) = ''"),
        ("names", "SELECT FROM trips, names(geom)"),
    ]:
        (finding,) = findings(db, query)
        assert (finding.alias, finding.batched) == (name, False)
        assert f"{name}(trips.geom)" in finding.reason and "hides the loop" in finding.reason
    assert [f.batched for f in findings(db, "SELECT procedural(NULL)")] == [None]
    assert not findings(db, "SELECT unrelated(geom) FROM trips")
    db.rows("ALTER FUNCTION names STABLE")
    assert verdicts(db, "SELECT FROM trips, names(geom)") == {"search": True, "exact test": True}


ODD = '"a ""b""; c"."Odd Table"'


@pytest.mark.parametrize(
    "rest",
    [
        """WHERE ST_Intersects("the 'Geom'", ST_MakeEnvelope(1, 1, 2, 2, 4326))""",
        """WHERE ST_DWithin("the 'Geom'"::geography, ST_Point(1, 1, 4326), 1000)""",
        """ORDER BY ST_Transform("the 'Geom'", 3857) <-> ST_Point(1, 1, 3857) LIMIT 1""",
        """WHERE "the 'Geom'" &&& ST_MakeEnvelope(1, 1, 2, 2, 4326)""",
        'WHERE 7 <@ "order"',
    ],
)
def test_create_index_runs_as_given_and_helps(db, rest):
    db.rows(f"""BEGIN; CREATE SCHEMA "a ""b""; c"; CREATE TABLE {ODD} AS
                SELECT geom AS "the 'Geom'", span AS "order" FROM trips; ANALYZE {ODD}""")
    query = f"SELECT FROM {ODD} {rest}"
    assert not verdicts(db, query)["search"]
    assert follow(db, query, "search").startswith("CREATE INDEX")
    assert verdicts(db, query)["search"] and counts(db, query)["Batches"] > 0
    db.rows("ROLLBACK")


def test_the_index_goes_on_the_side_that_can_be_searched_and_on_all_its_partitions(db):
    db.rows("""CREATE TABLE parts (LIKE zones) PARTITION BY HASH (id);
               CREATE TABLE parts_0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
               CREATE TABLE parts_1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
               INSERT INTO parts TABLE zones; ANALYZE parts""")
    query = f"SELECT FROM trips t LEFT JOIN parts z ON {MEETS} FOR UPDATE OF t"
    assert follow(db, query, "exact test") == "CREATE INDEX ON test.parts USING gist (geom)"
    assert [f.batched for f in findings(db, query, "exact test")] == [True, True]


def test_vacuum_helps(db):
    db.rows('CREATE TABLE "New Trips" AS TABLE trips')
    query = f'SELECT count(*) FROM "New Trips" t JOIN zones z ON {MEETS}'
    before = join_nodes(db, query)[0]["Heap Pages Read"]
    assert follow(db, query, "reading") == 'VACUUM ANALYZE test."New Trips"'
    assert join_nodes(db, query)[0]["Heap Pages Read"] < before / 10
    assert not findings(db, query, "reading")


def test_analyze_helps(db):
    db.rows("CREATE TABLE fresh AS SELECT id, span, id % 2 AS kind FROM trips WHERE id <= 500")
    db.rows("CREATE TABLE spans AS SELECT span FROM trips; CREATE INDEX ON spans USING gist (span)")
    db.set({"gpugist.mode": "auto", "gpugist.enable_join": "off"})
    query = "SELECT FROM fresh f JOIN spans s ON s.span && f.span WHERE f.kind = 1"
    assert not verdicts(db, query)["search"]
    assert follow(db, query, "search").startswith("ANALYZE test.fresh")
    assert verdicts(db, query)["search"]


@pytest.mark.parametrize(
    ("settings", "query", "stage"),
    [
        ({"gpugist.mode": "off"}, f"SELECT {PAIRS}", "search"),
        ({"gpugist.enable_join": "off"}, f"SELECT sum(t.id) {PAIRS}", "aggregate"),
        ({"enable_seqscan": "off"}, f"SELECT sum(t.id) {PAIRS}", "aggregate"),
        (
            {"enable_indexscan": "off", "enable_bitmapscan": "off"},
            "SELECT FROM boxes WHERE b && '0,0,99,99'",
            "search",
        ),
        (
            {
                **PARALLEL,
                "gpugist.mode": "auto",
                "enable_indexscan": "off",
                "enable_seqscan": "off",
                "min_parallel_index_scan_size": 0,
                "cpu_tuple_cost": 10,
            },
            "SELECT count(md5(id::text)) FROM boxes WHERE b && ANY (ARRAY(SELECT b FROM windows))",
            "search",
        ),
    ],
)
def test_a_setting_helps_and_trying_it_leaves_no_trace(db, settings, query, stage):
    db.set(settings)
    before = db.rows("SELECT name, setting, source FROM pg_settings"), stat(db, "probes")
    assert not verdicts(db, query)[stage]
    assert (db.rows("SELECT name, setting, source FROM pg_settings"), stat(db, "probes")) == before
    assert follow(db, query, stage).startswith("SET ")
    assert verdicts(db, query)[stage]
