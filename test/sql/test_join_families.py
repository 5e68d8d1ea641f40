"""The join node among boxes of any dimension, sets and triangles; and the nearest of any kind."""

import re
import time
from pathlib import Path

import psycopg2
import pytest

from fused import is_fused, join_nodes
from helpers import (
    NO_INDEX,
    ONE_OF_EACH_BACK_END,
    PARALLEL,
    assert_rows,
    process_kb,
    stock_rows,
    using,
)
from kinds import EXTENSIONS, KINDS, Kind, asks_create, kind_create
from scenery import scene_create, scene_database

OF_WIDE_FAMILIES = [
    "cubes",
    "vectors",
    "raggeds",
    "solids",
    "clouds",
    "places",
    "names",
    "tagged",
    "signed",
    "articles",
    "paths",
    "forests",
    "maps",
]
SCALARS = {"integers": "n", "dates": "day", "moments": "at"}
WITH_DISTANCES = ["rectangles", "circles", "geometries", "mixtures", *SCALARS]
BY_NAME = {kind.name: kind for kind in KINDS if kind.name in OF_WIDE_FAMILIES + WITH_DISTANCES}
MESH = Kind("mesh", "", ("k ?# a.r", "a.t ?# k", "k && a.b", "k && a.f"), ("k <-> a.r",))

# What an index finds of NaN, and of texts without trigrams, depends on its inner pages.
BY_OPERATOR = {**NO_INDEX, "enable_bitmapscan": "off"}

TYPES = {
    "Inner": "SELECT a.id, t.id FROM {asks} a JOIN {table} t ON {test}",
    "Left": "SELECT a.id, t.id FROM {asks} a LEFT JOIN {table} t ON {test} AND t.id > a.id",
    "Right": "SELECT a.id, t.id FROM {table} t LEFT JOIN {asks} a ON {test} AND a.id <> t.id",
    "Semi": """SELECT id FROM {asks} a
               WHERE EXISTS (SELECT FROM {table} t WHERE {test} AND t.id > 9)""",
    "Anti": "SELECT id FROM {asks} a WHERE NOT EXISTS (SELECT FROM {table} t WHERE {test})",
    "Right Semi": """SELECT id FROM {table} t
                     WHERE EXISTS (SELECT FROM {asks} a WHERE {test} AND a.id + t.id > 99)""",
    "Right Anti": "SELECT id FROM {table} t WHERE NOT EXISTS (SELECT FROM {asks} a WHERE {test})",
}


@pytest.fixture(scope="module")
def loaded(cluster):
    with scene_database(cluster, "families") as session:
        for extension in EXTENSIONS:
            session.rows(f"CREATE EXTENSION {extension}")
        asks_create(session, 60)
        for kind in BY_NAME.values():
            kind_create(session, kind, 400)
        scene_create(session, 500, 60)
        session.rows("""ALTER TABLE mesh RENAME t TO k; ALTER TABLE mesh ADD tag int;
                        UPDATE mesh SET tag = id % 10; ALTER TABLE asks ADD day date;
                        UPDATE asks SET day = lower(days)""")
        session.rows("VACUUM ANALYZE")
        yield session


@pytest.fixture
def families(loaded):
    """What a test changes in a transaction is undone."""
    loaded.set({"gpugist.mode": "force", "gpugist.enable_join": "on", "gpugist.device": "cpu"})
    # A merge join loses rows among cubes of mixed dimensions.
    loaded.set({"enable_mergejoin": "off"})
    yield loaded
    loaded.rows("ROLLBACK")
    loaded.rows("RESET ALL")


def assert_joined(session, query, expected=None, may_be_empty=False):
    """The rows are PostgreSQL's on every route, from one join node.  Returns that of the last."""
    expected = stock_rows(session, query) if expected is None else expected
    for device in ("cpu", *ONE_OF_EACH_BACK_END):
        with using(session, {"gpugist.device": device}):
            assert_rows(session, query, expected, may_be_empty)
    with using(session, {"gpugist.device": ONE_OF_EACH_BACK_END[-1]}):
        (node,) = join_nodes(session, query)
    assert node["Fallbacks"] == 0 and (node["Device Probes"] > 0 or may_be_empty), query
    return node


def kind_of(name):
    return (MESH, "probes") if name == "mesh" else (BY_NAME[name], "asks")


def between_columns(clauses):
    """The node takes no condition on an expression, and no wide test that kernels know."""
    plain = r"(k \S+ a\.\w+|a\.\w+ \S+ k|ST_3D\w+\(k, a\.\w+, [\w, ]+\))"
    return [clause for clause in clauses if re.fullmatch(plain, clause)]


def nearest(table, distance, keep, asks="asks", where="", shown="float4"):
    """Ties leave the rows open, but not their distances."""
    return f"""SELECT a.id, ({distance})::{shown} FROM {asks} a LEFT JOIN LATERAL
               (SELECT k FROM {table} {where} ORDER BY {distance} LIMIT {keep}) n ON true"""


@pytest.mark.parametrize("name", [*OF_WIDE_FAMILIES, "mesh"])
def test_every_operator_of_a_class(families, name):
    kind, asks = kind_of(name)
    tests = between_columns(kind.tests)
    assert tests
    for test in tests:
        assert_joined(families, TYPES["Inner"].format(asks=asks, table=name, test=test))


@pytest.mark.parametrize(
    ("name", "test"), [("solids", "a.nd &&& k"), ("signed", "k && a.tags"), ("mesh", "k ?# a.r")]
)
def test_every_type_of_join_and_its_aggregates(families, name, test):
    for join_type, template in TYPES.items():
        asks = kind_of(name)[1]
        # No index serves these, so the larger side probes.
        if join_type.startswith("Right"):
            asks = f"(SELECT {asks}.* FROM {asks}, generate_series(1, 12) OFFSET 0)"
        query = template.format(asks=asks, table=name, test=test)
        assert assert_joined(families, query)["Join Type"] == join_type
        grouped = f"SELECT count(*), sum(n), max(n) FROM ({query}) s (n)"
        assert assert_joined(families, grouped)["Fused Aggregates"], join_type


@pytest.mark.parametrize(
    "name", [name for name, kind in {**BY_NAME, "mesh": MESH}.items() if kind.distances]
)
def test_the_nearest_by_every_distance(families, name):
    kind, asks = kind_of(name)
    for distance in between_columns(kind.distances) or [f"k <-> a.{SCALARS[name]}"]:
        for keep, where in ((1, ""), (7, "WHERE tag > 2"), (32, "WHERE id < 30")):
            node = assert_joined(families, nearest(name, distance, keep, asks, where, kind.shown))
            assert node["Nearest"] == keep


def test_the_nearest_among_ties_and_at_the_ends_of_a_type(families):
    """An operator that is called for a far row would overflow."""
    families.rows("""
        BEGIN; CREATE TABLE ties AS SELECT CASE WHEN id < 9 THEN -2147483647 WHEN id < 300 THEN 0
          ELSE 7000000 END AS k FROM generate_series(1, 1800) id;
        CREATE INDEX ON ties USING gist (k);
        CREATE TABLE ends AS SELECT id, (ARRAY[2147483647, 3, -2147483640, NULL])[id] AS n
          FROM generate_series(1, 4) id""")
    node = assert_joined(families, nearest("ties", "k <-> a.n", 8, "ends", shown="text"))
    assert node["Resumed Probes"] > 0 and 1500 <= node["Exact Pairs"] < 4000


def test_aggregates_of_the_nearest_in_parallel(families):
    query = """SELECT a.tag, count(*), count(n.id) FROM asks a,
               LATERAL (SELECT id FROM cubes ORDER BY k <-> a.cube3 LIMIT 5) n GROUP BY 1"""
    with using(families, PARALLEL):
        node = assert_joined(families, query)
        assert node["Fused Aggregates"] and node["Parallel Aware"]
        query = TYPES["Left"].format(asks="asks", table="cubes", test="k && a.cube3")
        assert assert_joined(families, query)["Parallel Aware"]


def test_refused_values_meet_every_row(families):
    families.rows("""
        BEGIN;
        INSERT INTO cubes (id, k) VALUES (-1, '(NaN, 5, 1)'), (-2, '(-Inf, 0, 0), (Inf, 9, 9)');
        INSERT INTO asks (id, cube3, tags, name)
          VALUES (-1, '(1, 1, 0), (1e40, 30, 9)', '{}', '...');
        INSERT INTO tagged (id, k) VALUES (-1, '{}'); INSERT INTO names (id, k) VALUES (-1, '')""")
    for table, test in [
        ("cubes", "k && a.cube3"),
        ("tagged", "k @> a.tags"),
        ("names", "k % a.name"),
    ]:
        for join_type in ("Inner", "Right Anti"):
            query = TYPES[join_type].format(asks="asks", table=table, test=test)
            with using(families, BY_OPERATOR):
                expected = stock_rows(families, query)
            assert_joined(families, query, expected, may_be_empty=join_type != "Inner")
    for table, distance in [("cubes", "k <#> a.cube3"), ("names", "k <-> a.name")]:
        query = nearest(table, distance, 3)
        with using(families, BY_OPERATOR):
            expected = stock_rows(families, query)
        assert_joined(families, query, expected)


def test_a_function_gets_only_the_pairs_that_its_index_would_find(families):
    """It would raise an error for the other SRID."""
    families.rows("""
        BEGIN; CREATE TABLE areas AS SELECT id, x / 9 AS reach, xyz AS shape FROM asks
          WHERE y BETWEEN 9 AND 90;
        INSERT INTO areas VALUES (0, 5, 'SRID=4269;POINT(-900 -900 0)'),
          (-1, NULL, 'POINT(0 0 0)')""")
    for test in ("ST_3DIntersects(a.shape, k)", "ST_3DDWithin(k, a.shape, a.reach)"):
        query = TYPES["Inner"].format(asks="areas", table="clouds", test=test)
        with using(families, {"enable_seqscan": "off"}):
            expected = stock_rows(families, query)
        assert_joined(families, query, expected)


def test_kernels_still_decide_geography_that_the_node_cannot_image(families):
    query = TYPES["Inner"].format(asks="asks", table="places", test="ST_DWithin(k, a.geog, 3e5)")
    assert sum(node.get("Kernel Pairs", 0) for node in families.plan_nodes(query)) > 0


def test_values_that_are_not_finite_match_as_in_the_index(families):
    families.rows("""
        BEGIN; CREATE TABLE odd AS SELECT id, ST_MakeLine(ST_MakePoint(0, 0, 0),
          ST_MakePoint(50, 50, (ARRAY['Inf', '-Inf', 'NaN', '9'])[id]::float8)) AS nd
          FROM generate_series(1, 4) id;
        INSERT INTO solids (id, k) SELECT -id, nd FROM odd""")
    for operator in ("&&&", "~~", "@@", "~~="):
        query = f"SELECT a.id, t.id FROM odd a LEFT JOIN solids t ON k {operator} a.nd"
        with using(families, {"enable_seqscan": "off"}):
            expected = stock_rows(families, query)
        assert_joined(families, query, expected)


def test_the_probes_may_come_from_any_plan(families):
    asks = "(SELECT min(id) AS id, day FROM asks GROUP BY day)"
    assert_joined(families, nearest("dates", "k <-> a.day", 3, asks, shown="text") + " ORDER BY 1")
    asks = "(SELECT id, cube_enlarge(cube3, 2, 0) AS near FROM asks OFFSET 0)"
    query = TYPES["Left"].format(asks=asks, table="cubes", test="k && a.near")
    assert_joined(families, f"{query} ORDER BY 1")


def test_a_rescan_sees_new_parameters(families):
    test = "ST_3DDWithin(k, a.xyz, s.n) AND t.tag < s.n"
    query = TYPES["Inner"].format(asks="asks", table="clouds", test=test)
    assert_joined(
        families, f"SELECT (SELECT count(*) FROM ({query}) q) FROM generate_series(2, 5) s (n)"
    )


def test_values_that_no_index_has_taken_are_made_no_keys(families):
    families.rows("""
        BEGIN; CREATE TABLE lists (id int, k int[]) PARTITION BY RANGE (id);
        CREATE TABLE short PARTITION OF lists FOR VALUES FROM (0) TO (200);
        CREATE TABLE long PARTITION OF lists DEFAULT;
        INSERT INTO lists SELECT id, k FROM tagged;
        CREATE INDEX ON short USING gist (k); ANALYZE lists""")
    query = TYPES["Inner"].format(asks="asks", table="lists", test="k && a.tags")
    assert not is_fused(families, query)
    families.rows("CREATE INDEX ON long USING gist (k gist__int_ops (numranges = 200))")
    assert not is_fused(families, query)
    families.rows("CREATE INDEX ON long USING gist (k)")
    assert_joined(families, query)


def test_a_cached_tree_serves_only_its_own_rows_and_thresholds(families):
    families.rows("VACUUM names, asks")
    query = TYPES["Inner"].format(asks="asks", table="names", test="k % a.name AND t.tag < {}")
    for tag, threshold in ((3, 0.6), (8, 0.6), (8, 0.2)):
        with using(families, {"pg_trgm.similarity_threshold": threshold}):
            node = assert_joined(families, query.format(tag))
        assert node["Column Images Made"] == 0 and node["Page-Ins"] == 0


@pytest.fixture
def crowd(families):
    """Every tenth box of `wide` meets all of `many`."""
    families.rows("""
        BEGIN; SET LOCAL work_mem = '64kB';
        CREATE TABLE many AS SELECT id, ST_MakePoint(id % 200, id / 200, id % 7) AS k
          FROM generate_series(1, 70000) id;
        CREATE INDEX ON many USING gist (k gist_geometry_ops_nd);
        CREATE TABLE wide AS SELECT id, ST_Expand(ST_MakePoint(id, id * 9, 3),
          CASE WHEN id % 10 = 0 THEN 999 ELSE 9 END) AS k FROM generate_series(1, 30) id;
        ANALYZE many, wide""")
    return families


def test_rounds_under_a_small_work_mem(crowd):
    for query in [
        "SELECT a.id, count(*), sum(t.id) FROM wide a LEFT JOIN many t ON a.k &&& t.k GROUP BY 1",
        TYPES["Anti"].format(asks="wide", table="many", test="a.k &&& t.k AND a.id + 0 < 20"),
        """SELECT count(*), sum(t.id) FROM many t
           WHERE EXISTS (SELECT FROM wide a WHERE a.k &&& t.k AND a.id < t.id)""",
    ]:
        assert assert_joined(crowd, query)["Probes"] > 30


def test_many_hits_take_no_more_memory_and_can_be_cancelled(crowd):
    query = "SELECT count(*) FROM many a JOIN many t ON a.k &&& t.k"
    crowd.rows("UPDATE many SET k = ST_Expand(k, 999) WHERE id % 1000 = 0")
    Path(f"/proc/{crowd.pid}/clear_refs").write_text("5")
    before = process_kb(crowd.pid, "VmHWM")
    assert is_fused(crowd, query) and crowd.value(query) > 9e6
    assert process_kb(crowd.pid, "VmHWM") - before < 32 * 1024
    crowd.rows("SET LOCAL statement_timeout = '200ms'")
    began = time.monotonic()
    with pytest.raises(psycopg2.errors.QueryCanceled):
        crowd.rows("SELECT count(*) FROM many a JOIN many t ON ST_3DDWithin(a.k, t.k, 999)")
    assert time.monotonic() - began < 2


def test_a_tree_of_three_levels(crowd):
    crowd.rows("SET LOCAL work_mem = '64MB'")
    query = "SELECT a.id, count(*), sum(t.id) FROM wide a JOIN many t ON a.k &&& t.k GROUP BY 1"
    assert assert_joined(crowd, query)["Probes"] == 30
    asks = "(SELECT id, k AS spot FROM many ORDER BY id DESC LIMIT 50)"
    assert_joined(crowd, nearest("many", "k <<->> a.spot", 9, asks) + " ORDER BY 1")


def test_an_empty_geometry_meets_no_row(crowd):
    crowd.rows("UPDATE wide SET k = CASE WHEN id > 1 THEN 'POINT EMPTY' ELSE k END")
    query = TYPES["Inner"].format(asks="wide", table="many", test="a.k &&& t.k")
    assert assert_joined(crowd, query)["Exact Pairs"] == 0


def test_auto_mode_takes_only_certain_hits_of_many_probes(crowd):
    crowd.rows("""SET LOCAL gpugist.mode = auto; SET LOCAL work_mem = '4MB'; DROP INDEX many_k_idx;
                  CREATE TABLE few AS SELECT * FROM many WHERE id < 9000;
                  CREATE INDEX ON few USING gist (k gist_geometry_ops_nd); ANALYZE few""")
    query = "SELECT sum(t.id) FROM {} a JOIN few t ON {}"
    assert is_fused(crowd, query.format("many", "a.k &&& t.k"))
    for asks, test in [
        ("wide", "a.k &&& t.k"),
        ("many", "a.k &&& t.k AND a.id + 0 > 0"),
        ("many", "ST_3DDWithin(a.k, t.k, 1)"),
    ]:
        assert not is_fused(crowd, query.format(asks, test)), (asks, test)
