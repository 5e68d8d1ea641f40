"""The join node's rows: every type of join, key and filter, and what it must leave alone."""

import psycopg2
import pytest

from fused import MEETS, assert_fused, is_fused, join_nodes, tables_make
from helpers import PARALLEL, assert_stock_rows, make_boxes, using


@pytest.fixture(autouse=True)
def tables(db):
    tables_make(db)


TYPES = {
    "Inner": f"SELECT z.id, t.id, t.fleet, t.fare FROM zones z JOIN trips t ON {MEETS}",
    "Left": f"SELECT t.id, z.name FROM trips t LEFT JOIN zones z ON {MEETS} AND z.rank < t.kind",
    "Right": f"SELECT z.id, t.id FROM zones z LEFT JOIN trips t ON {MEETS} AND t.id < z.id",
    "Semi": f"SELECT id FROM trips t WHERE EXISTS (SELECT FROM zones z WHERE {MEETS})",
    "Anti": f"SELECT id FROM trips t WHERE NOT EXISTS (SELECT FROM zones z WHERE {MEETS})",
    "Right Semi": f"""SELECT id FROM zones z
                      WHERE EXISTS (SELECT FROM trips t WHERE {MEETS} AND t.id < 9 * z.id)""",
    "Right Anti": f"""SELECT id FROM zones z
                      WHERE NOT EXISTS (SELECT FROM trips t WHERE {MEETS} AND t.id < z.id)""",
}


@pytest.mark.parametrize("kind", TYPES)
def test_each_type_of_join_lets_the_larger_side_probe(db, device, kind):
    db.set({"gpugist.device": device})
    for query in (TYPES[kind], f"SELECT count(*) FROM ({TYPES[kind]}) s"):
        node = assert_fused(db, query)
        assert (node["Join Type"], node["Probes"]) == (kind, 6000)


def test_the_side_that_probes_does_not_go_by_the_spelling(db):
    db.rows("CREATE INDEX ON trips USING gist (geom)")
    for join in ("zones z JOIN trips t", "trips t JOIN zones z"):
        for test in (MEETS, "ST_Intersects(t.geom, z.geom)", "ST_Within(t.geom, z.geom)"):
            assert assert_fused(db, f"SELECT count(*) FROM {join} ON {test}")["Probes"] == 6000


FILTERS = [
    "t.kind <> 2",
    "3 > t.kind AND t.fare >= 10.5",
    "t.kind IN (1, 3) OR t.tip IS NULL",
    "t.kind NOT IN (1, NULL) OR t.km < 0",
    "t.id IN (1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377, 610, 987, 1597)",
    "t.fleet IN ('zone 1', 'zone 2') AND z.name <> 'zone 3'",
    "t.began >= '2026-03-01' AND t.day BETWEEN '2026-01-05' AND '2026-02-01'",
    "t.clock < '12:00' AND t.length > '1 day' AND t.weight <= 3.5::float8",
    "t.paid AND z.rank IS NOT NULL",
    "t.serial > 0 AND t.tip < 40.125",
    "t.kind = z.rank OR t.id < z.id",
    "t.fleet = z.name",
    "t.fleet < z.name OR t.fleet IS NULL",
    "t.id > t.kind AND t.km <> t.weight",
]


def test_filters_on_plain_columns_read_no_row(db, device):
    db.set({"gpugist.device": device})
    reads = "SELECT pg_stat_get_xact_blocks_fetched('trips'::regclass)"
    for condition in FILTERS:
        query = f"SELECT count(*), sum(t.id) FROM zones z JOIN trips t ON {MEETS} WHERE {condition}"
        assert "Join Filter" not in assert_fused(db, query, aggregates=True), condition
        db.rows("BEGIN")
        before, _, after = db.value(reads), db.rows(query), db.value(reads)
        db.rows("COMMIT")
        assert after - before < 20, condition


@pytest.mark.parametrize(
    "condition",
    [
        "t.id + z.id < 3000",
        "t.fleet LIKE '%3' AND t.id % 2 = t.kind",
        "ST_Area(z.geom) > 50",
        "t.fare > 10.12345",
        "t.id > (SELECT avg(id) FROM trips) AND z.id IN (SELECT id*2 FROM zones OFFSET 0) IS TRUE",
        "t.id < 0 AND 1 / (t.id - 7) > 0 OR t.id > 7",
    ],
)
def test_other_filters_run_on_the_host(db, device, condition):
    db.set({"gpugist.device": device})
    for columns in ("z.id, t.id", "count(*), max(t.fare)"):
        query = f"SELECT {columns} FROM zones z JOIN trips t ON {MEETS} WHERE {condition}"
        assert_fused(db, f"{query} ORDER BY 1")


def test_a_filter_is_not_run_on_values_that_an_earlier_one_rejects(db):
    condition = "t.kind IS NOT NULL AND t.id % 2 = 1 AND 10 / (t.id % 2) * 1 * 1 > 0"
    assert_fused(db, f"SELECT count(*) FROM zones z JOIN trips t ON {MEETS} WHERE {condition}")


def test_a_condition_above_a_left_join_sees_its_nulls(db):
    join = f"zones z LEFT JOIN trips t ON {MEETS} AND t.id < 90"
    for columns in ("z.id, t.id", "count(*)"):
        assert_fused(db, f"SELECT {columns} FROM {join} WHERE coalesce(t.kind, 9) > 2", False)


def test_every_column_can_be_returned(db):
    db.rows("""UPDATE trips SET km = 'NaN', began = '-infinity', serial = -2 ^ 63 WHERE id % 10 = 1;
               UPDATE trips SET fleet = repeat(md5(id::text), 300) WHERE id % 100 = 2""")
    for columns in ("t.km, t.began, t.serial, t.fleet", "t.*, z.*", "t, z.ctid, t.tableoid"):
        assert_fused(db, f"SELECT {columns} FROM zones z JOIN trips t ON {MEETS}")


KEYS = {
    "box": (
        "box(point(x, y), point(x + 9, y + 9))",
        "box(point(x, y), point(x + 1, y))",
        "&& @> ~=",
    ),
    "point": ("point(x, y)", "circle(point(x, y), 3)", "<@"),
    "polygon": ("polygon(circle(point(x, y), 6))", "polygon(circle(point(x, y), 1))", "&& @>"),
    "geometry": ("ST_Expand(ST_Point(x, y), 4)", "ST_Point(x, y)", "&& ~"),
    "range": ("int8range(i * 70, i * 70 + i % 9 * 20)", "int8range(i, i + i % 5)", "&& @> <@ ="),
    "element": ("int4range(i * 70, nullif(i * 70 + 99, 799))", "i", "@>"),
    "numeric": ("numrange(i * 7.5, i * 7.5 + 9, '(]')", "i * 0.5", "@>"),
    "time": (
        "tsrange(date '2026-01-01' + i, date '2026-01-03' + i)",
        "date '2026-01-01' + i * interval '1 hour'",
        "@>",
    ),
    "network": (
        "network(set_masklen('10.0.0.0'::inet + i * 64, 25))",
        "'10.0.0.0'::inet + i",
        ">>= >>",
    ),
    "scalar": ("i * 7", "i", "= >"),
}


@pytest.mark.parametrize("kind", KEYS)
def test_the_operators_of_the_plane_and_of_intervals(db, device, kind):
    key, operand, operators = KEYS[kind]
    rows = (
        "(SELECT i, (random() * 40)::int x, (random() * 40)::int y FROM generate_series(1, {}) i) s"
    )
    db.set({"gpugist.device": device})
    db.rows(f"""CREATE TABLE a AS SELECT i, CASE WHEN i > 1 THEN {key} END k FROM {rows.format(60)};
                CREATE TABLE b AS SELECT i, CASE WHEN i > 1 THEN {operand} END k
                  FROM {rows.format(900)};
                CREATE INDEX ON a USING gist (k {"inet_ops" * (kind == "network")});
                ANALYZE a, b""")
    for operator in operators.split():
        for operands in ("b", "(SELECT * FROM b ORDER BY i LIMIT 20) b"):
            query = f"SELECT a.i, b.i FROM a JOIN {operands} ON a.k {operator} b.k ORDER BY 1"
            assert_fused(db, query, may_be_empty=True)


ODD_SHAPES = """
    INSERT INTO zones (id, geom) VALUES (201, 'POLYGON EMPTY'), (202, 'POINT(5 5)'),
      (203, 'LINESTRING(0 0, 50 50, 90 10)'), (204, 'MULTIPOINT(5 5, 7 7)'),
      (205, 'CURVEPOLYGON(CIRCULARSTRING(0 0, 20 20, 0 0))'),
      (206, 'GEOMETRYCOLLECTION(POINT(7 7), LINESTRING(1 9, 9 1))'),
      (207, 'POLYGON((0 0, 30 0, 30 30, 0 30, 0 0), (5 5, 7 5, 7 7, 5 5))');
    INSERT INTO trips (id, geom) VALUES (-1, 'POINT EMPTY'), (-2, 'POINT(5 5)'), (-3, 'POINT(6 6)'),
      (-4, 'POINT(1e-70 3)'), (-5, 'POINT(1e20 1)'), (-6, 'POINT(-0 0)'), (-7, 'POINT Z (7 7 1)'),
      (-8, 'LINESTRING(5 5, 40 41)'), (-9, 'POLYGON((1 1, 4 1, 4 4, 1 1))')"""


@pytest.mark.parametrize(
    "test",
    [
        MEETS,
        "ST_DWithin(t.geom, z.geom, 1.5)",
        "ST_DWithin(t.geom, z.geom, 0)",
        "ST_Equals(z.geom, t.geom)",
        "z.geom ~= t.geom",
    ],
)
def test_shapes_that_kernels_do_not_take(db, device, test):
    db.set({"gpugist.device": device})
    db.rows(ODD_SHAPES)
    assert_fused(db, f"SELECT z.id, t.id FROM zones z JOIN trips t ON {test}")


def test_mixed_srids_raise_the_functions_error(db):
    db.rows("INSERT INTO trips (geom) SELECT ST_SetSRID(ST_Centroid(geom), 4326) FROM zones")
    query = f"SELECT count(*) FROM zones z JOIN trips t ON {MEETS}"
    assert is_fused(db, query)
    with pytest.raises(psycopg2.InternalError, match=r"mixed SRID.*Point, 4326"):
        db.rows(query)


@pytest.mark.parametrize("arguments", ["9e4", "9e4, false", "0", "3e6"])
def test_points_on_the_sphere(db, device, arguments):
    db.set({"gpugist.device": device})
    db.rows("""
        CREATE TABLE places AS SELECT i AS id, ST_Point(
          CASE i % 2 WHEN 0 THEN random() * 360 - 180
            ELSE (178 + random() * 2) * (-1) ^ (i / 2) END,
          CASE i % 2 WHEN 0 THEN 90 - random() * 3 ELSE 60 + random() * 3 END
          )::geography(Point, 4326) AS geog FROM generate_series(1, 300) i;
        INSERT INTO places VALUES (0, 'POINT EMPTY'), (-1, NULL);
        CREATE INDEX ON places USING gist (geog); ANALYZE places""")
    test = f"ST_DWithin(a.geog, b.geog, {arguments})"
    node = assert_fused(
        db, f"SELECT a.id, count(*) FROM places a JOIN places b ON {test} GROUP BY 1"
    )
    assert node["Kernel Pairs"] > node["Exact Pairs"] or arguments == "0"


NEAREST = """SELECT {columns} FROM trips t {join} LATERAL (SELECT id, rank FROM stops s {where}
             ORDER BY s.geom <-> t.geom LIMIT {keep}) n ON {on} WHERE t.geom IS NOT NULL {rest}"""


@pytest.fixture
def stops(db):
    db.rows("""CREATE TABLE stops AS SELECT id, id % 5 AS rank,
                 ST_Point(random() * 100, random() * 100) AS geom FROM generate_series(1, 700) id;
               CREATE INDEX ON stops USING gist (geom)""")
    db.rows("VACUUM ANALYZE stops")


def nearest(keep=1, columns="t.id, n.id", join="JOIN", where="", on="true", rest=""):
    return NEAREST.format(**locals())


@pytest.mark.usefixtures("stops")
def test_nearest_neighbours(db, device):
    db.set({"gpugist.device": device})
    for query in [
        nearest(),
        nearest(7, where="WHERE rank = 2"),
        nearest(32, "n.rank, count(*), sum(t.fare)", rest="GROUP BY 1"),
        nearest(3, where="WHERE id < 3"),
        nearest(2, join="LEFT JOIN", on="n.rank = t.kind"),
        nearest(1, join="LEFT JOIN", where="WHERE id < 0"),
    ]:
        assert assert_fused(db, query, may_be_empty=True)["Exact Pairs"] < 100


@pytest.mark.usefixtures("stops")
def test_the_host_settles_near_ties_and_other_shapes(db, device):
    db.set({"gpugist.device": device})
    db.rows("""INSERT INTO stops SELECT -id, 0, ST_Translate(geom, 1e-9, 0)
                 FROM stops WHERE id < 99;
               INSERT INTO stops VALUES (0, 0, 'LINESTRING(10 10, 20 30)'), (999, 0, NULL);
               INSERT INTO trips (id, geom) VALUES (0, 'LINESTRING(50 50, 50.1 50)')""")
    assert assert_fused(db, nearest())["Exact Pairs"] > 500
    assert_fused(db, nearest(2, "count(*)").replace("t.geom IS NOT NULL", "true"))


@pytest.mark.usefixtures("stops")
def test_parallel_workers_share_the_probes(db, device):
    db.set({**PARALLEL, "gpugist.device": device})
    db.rows("CREATE TABLE few AS SELECT * FROM zones WHERE id < 100; ANALYZE few")
    for query in [
        f"SELECT z.name, t.kind, avg(t.fare) FROM zones z JOIN trips t ON {MEETS} GROUP BY 1, 2",
        f"SELECT sum(t.id * z.id) FROM trips t LEFT JOIN zones z ON {MEETS}",
        "SELECT z.id, count(*) FROM zones z JOIN few f ON ST_Overlaps(z.geom, f.geom) GROUP BY 1",
        nearest(2),
        nearest(2, "n.rank, count(*)", rest="GROUP BY 1"),
    ]:
        assert assert_fused(db, query)["Parallel Aware"], query


def test_workers_share_out_the_build_sides_images_before_they_read_it(db):
    """With the leader alone, a cold run finds only the images that it has just made so."""
    db.rows("INSERT INTO trips (geom) SELECT geom FROM trips, generate_series(1, 9)")
    db.rows("VACUUM ANALYZE trips")
    db.set({**PARALLEL, "max_parallel_workers": 0})
    (node,) = join_nodes(db, f"SELECT count(*) FROM zones z JOIN trips t ON {MEETS}")
    assert node["Parallel Aware"] and node["Column Images Found"] == 2, "its keys and its shapes"


def test_workers_do_not_each_build_the_tree_of_a_huge_table(db):
    db.rows("UPDATE pg_class SET reltuples = 6e7 WHERE oid = 'trips'::regclass")
    db.set({"gpugist.mode": "auto", "max_parallel_workers_per_gather": 15})
    query = f"""SELECT z.id, stddev(t.km) FROM zones z LEFT JOIN trips t ON {MEETS} GROUP BY 1"""
    db.rows("ALTER TABLE zones SET (parallel_workers = 15)")
    db.rows("UPDATE pg_class SET reltuples = 4e5 WHERE oid = 'zones'::regclass")
    assert [node["Join Type"] for node in join_nodes(db, query, "COSTS OFF")] == ["Right"]


def test_partitions_are_read_through_their_own_images(db):
    db.rows("""
        CREATE TABLE parts (id int, kind int2, geom geometry) PARTITION BY RANGE (id);
        CREATE TABLE early PARTITION OF parts FOR VALUES FROM (0) TO (2000);
        CREATE TABLE late (geom geometry, gone text, kind int2, id int);
        ALTER TABLE late DROP gone; ALTER TABLE parts ATTACH PARTITION late DEFAULT;
        INSERT INTO parts SELECT id, kind, geom FROM trips""")
    db.rows("VACUUM ANALYZE parts")
    query = f"SELECT z.id, sum(t.id) FROM zones z JOIN parts t ON {MEETS} WHERE kind > 1 GROUP BY 1"
    assert assert_fused(db, query, aggregates=True)["Column Images Made"] == 0


def test_sides_that_do_not_fit_in_memory_meet_in_rounds(db, device):
    make_boxes(db, "a", 110000, 2, kind="UNLOGGED")
    make_boxes(db, "b", 120000, 1, kind="UNLOGGED")
    db.set({"work_mem": "64kB", "gpugist.device": device})
    for query in [
        "SELECT a.id % 9, count(*), sum(b.id) FROM a JOIN b ON a.b && b.b GROUP BY 1",
        "SELECT count(*), sum(a.id), sum(b.id) FROM a LEFT JOIN b ON a.b && b.b",
        "SELECT count(*), sum(b.id) FROM b WHERE NOT EXISTS (SELECT FROM a WHERE a.b && b.b)",
    ]:
        assert assert_fused(db, query, aggregates=True)["Batches"] >= 4


def test_a_device_hands_back_a_probe_with_too_many_matches(db, device):
    make_boxes(db, "a", 40000, 1)
    db.rows("""CREATE TABLE b AS SELECT id, box(point(id, id), point(id, id)) AS b
                 FROM generate_series(2000, 50000) id UNION ALL SELECT 0, '(0,0),(999,999)'""")
    db.rows("VACUUM ANALYZE b")
    db.set({"gpugist.device": device})
    for columns in ("count(*), sum(a.id)", "sum(a.id + b.id)"):
        assert assert_fused(db, f"SELECT {columns} FROM a JOIN b ON a.b && b.b")["Probes"] > 48000


def test_a_rescan_sees_new_parameters(db):
    assert_fused(
        db,
        f"""SELECT k, (SELECT sum(t.id) FROM zones z JOIN trips t ON {MEETS} WHERE t.kind = k)
            FROM generate_series(1, 3) k""",
    )
    db.rows("""SET plan_cache_mode = force_generic_plan;
                PREPARE near(float8, int) AS SELECT count(*)
                FROM zones z JOIN trips t ON ST_DWithin(z.geom, t.geom, $1) AND t.kind > $2""")
    for arguments in ("1, 2", "3, 0", "NULL, 1", "2, NULL", "'Infinity', 3"):
        with using(db, {"gpugist.enable_join": "on"}):
            assert_fused(db, f"EXECUTE near({arguments})", may_be_empty=True)


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT z.id FROM zones z JOIN trips t ON {MEETS} LIMIT 5",
        f"WITH w AS MATERIALIZED (SELECT FROM zones z JOIN trips t ON {MEETS}) TABLE w LIMIT 5",
        f"SELECT z.id FROM zones z JOIN trips t ON {MEETS} FOR UPDATE",
        f"UPDATE trips t SET kind = 0 FROM zones z WHERE {MEETS}",
        f"SELECT count(*) FROM zones z JOIN trips t ON {MEETS} WHERE random() < t.id",
        f"SELECT t.id FROM zones z JOIN trips t ON {MEETS} WHERE 1 / (t.id - 5999) < 9",
    ],
)
def test_it_is_not_planned_where_reading_ahead_could_show(db, query):
    assert not is_fused(db, query)


def test_a_later_join_is_still_batched(db):
    db.rows("CREATE INDEX ON trips USING gist (geom)")
    query = f"""SELECT z.id, sum((SELECT count(*) FROM trips o WHERE ST_DWithin(o.geom, t.geom, 1)))
                FROM zones z JOIN trips t ON {MEETS} GROUP BY 1"""
    assert_fused(db, query)
    assert "GpuGistReplay" in [node.get("Custom Plan Provider") for node in db.plan_nodes(query)]


def test_a_sub_query_in_a_sides_filter_is_still_batched(db):
    query = f"""SELECT z.id, sum(t.id) FROM zones z JOIN trips t ON {MEETS}
                WHERE t.kind > (SELECT count(*) FROM zones o WHERE o.geom && t.geom) GROUP BY 1"""
    assert_fused(db, query)
    assert "GpuGistReplay" in [node.get("Custom Plan Provider") for node in db.plan_nodes(query)]


def test_equal_empties_match_unless_an_index_is_searched(db):
    db.rows(ODD_SHAPES)
    assert_stock_rows(
        db, "SELECT z.id, t.id FROM zones z JOIN trips t ON ST_Equals(t.geom, z.geom)"
    )


def test_why_says_that_it_is_batched(db):
    rows = db.rows("SELECT index_name::text, alias, batched FROM gpugist.why(%s)", TYPES["Inner"])
    assert rows == [("zones_geom_idx", "z", True)]


def test_auto_mode_reads_a_whole_table_only_where_that_beats_a_search(db):
    db.rows("""CREATE TABLE many AS SELECT id, id % 9 AS kind,
                 ST_Point(random() * 100, random() * 100) AS geom
                 FROM generate_series(1, 200000) id;
               CREATE INDEX ON many USING gist (geom);
               CREATE TABLE plots AS SELECT id, ST_Expand(ST_Centroid(geom), 0.05) AS geom
                 FROM zones""")
    db.rows("VACUUM ANALYZE many, plots")
    db.set({"gpugist.mode": "auto"})
    query = "SELECT sum(t.kind) FROM {} z JOIN many t ON ST_Intersects(z.geom, t.geom) {}"
    assert is_fused(db, query.format("zones", ""))
    (node,) = join_nodes(db, query.format("zones", "AND z.geom && t.geom"), "COSTS OFF")
    assert "Join Filter" not in node
    for table, rest in [("plots", ""), ("zones", "WHERE z.id = 7"), ("zones", "AND z.id = t.id")]:
        assert not is_fused(db, query.format(table, rest)), (table, rest)
    with using(db, {"gpugist.enable_join": "off"}):
        assert not join_nodes(db, query.format("zones", ""))
    assert_stock_rows(db, query.format("zones", ""))


def test_auto_mode_counts_the_hits_of_clustered_rows_and_of_a_distance(db):
    db.rows("""CREATE TABLE hubs AS SELECT id, ST_Point(random() * 1e4, random() * 1e4) AS geom
                 FROM generate_series(1, 100) id;
               CREATE TABLE near AS SELECT i AS id, ST_Translate(geom, random(), random()) AS geom
                 FROM generate_series(1, 600) i, hubs ORDER BY random();
               CREATE INDEX ON near USING gist (geom)""")
    db.rows("VACUUM ANALYZE hubs, near")
    db.set({"gpugist.mode": "auto"})
    query = "SELECT sum(n.id) FROM hubs h JOIN near n ON ST_DWithin(h.geom, n.geom, {})"
    assert is_fused(db, query.format(2)) and not is_fused(db, query.format(0.01))


@pytest.mark.parametrize("origin", [0, 5e6])
def test_rectangles_and_shapes_that_only_have_their_corners(db, device, origin):
    db.set({"gpugist.device": device})
    db.rows(f"""
        CREATE TABLE tiles AS SELECT id, CASE id % 4
            WHEN 0 THEN ST_MakePolygon(ST_MakeLine(
              ARRAY[a, ST_Point(x + w, y), b, ST_Point(x + w - 0.25, y + 1), a]))
            WHEN 1 THEN ST_Multi(ST_Reverse(e)) ELSE e END AS geom
        FROM (SELECT id, {origin} + floor(random() * 20) + id % 3 * 1e-9 AS x,
                floor(random() * 20) AS y, 1 + floor(random() * 4) AS w
              FROM generate_series(1, 150) id) s,
          ST_Point(x, y) a, ST_Point(x + w, y + 2) b, ST_Envelope(ST_Collect(a, b)) e""")
    for test in ("ST_Intersects", "ST_Touches", "ST_Overlaps", "ST_Covers"):
        assert_fused(db, f"SELECT a.id, b.id FROM tiles a JOIN tiles b ON {test}(a.geom, b.geom)")


@pytest.mark.parametrize("function", ["ST_Overlaps", "ST_Touches", "ST_Crosses"])
def test_it_prepares_the_shape_that_a_nested_loop_would(db, function):
    """The lots meet only a stray hole, which PostGIS 3.6 reads differently once it is prepared."""
    db.rows("""
        CREATE TABLE strays AS SELECT i AS id, ST_Translate(
            'POLYGON((0 0,30 0,30 30,0 0),(38 38,49 38,49 49,38 38))', i / 100.0, 0) AS geom
          FROM generate_series(0, 19) i;
        CREATE TABLE lots AS SELECT i AS id, ST_Translate(CASE WHEN i < 2 THEN 'POINT(20 5)'
            ELSE ST_Segmentize('POLYGON((17 27,-3 47,47 47,27 27.5,17 27))'::geometry, 9) END,
            i / 1e3, 0) AS geom
          FROM generate_series(0, 59) i;
        CREATE INDEX ON lots USING gist (geom);
        ANALYZE strays, lots""")
    query = f"SELECT a.id, b.id FROM strays a JOIN lots b ON {function}(a.geom, b.geom)"
    assert assert_fused(db, query, may_be_empty=True)["Priming Calls"] >= 20 * 58
