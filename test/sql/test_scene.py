"""gpugist_scene with gpugist off: its types, its operators and its index."""

import io
import math
import struct
import subprocess
import sys
from collections import Counter

import psycopg2
import pytest
from PIL import Image

import meshes
import render
from helpers import FULL, PROJECT, SEED, node_types, using
from sanitized import sanitized_server
from scenery import (
    CONDITIONS,
    NEAREST,
    PAIRS,
    exact_distance,
    exactly_meet,
    points,
    scene_create,
    scene_database,
)

BRUTE_FORCE = {"enable_indexscan": "off", "enable_bitmapscan": "off", "enable_seqscan": "on"}
INDEXED = {"enable_indexscan": "on", "enable_bitmapscan": "off", "enable_seqscan": "off"}
VALUES = {
    "triangle": "((0,-1.5,1e+10),(0.1,1e-12,3),(7.038531e-06,1.6777215e+07,9))",
    "ray": "((1,2,3),(0,-0.3,4),Infinity)",
    "box3": "((-1,0,2),(1,0,2.5))",
    "frustum": "((1,0,0,0),(-1,0,0,1),(0,1,0,0),(0,-1,0,1),(0,0,1,0),(0,0,-1,1))",
    "camera": "((0,0,5),(0,0,-1),(1,0,0),(0,1,0))",
}


@pytest.fixture(scope="module")
def loaded(cluster):
    with scene_database(cluster) as session:
        session.set({"gpugist.mode": "off"})
        scene_create(session, 3000, 200)
        yield session


@pytest.fixture
def scene(loaded):
    """What a test changes in a transaction is undone."""
    yield loaded
    loaded.rows("ROLLBACK")


def uses_index(session, query):
    return any("Index" in node for node in node_types(session, query))


def binary_dump(session, table):
    data = io.BytesIO()
    session.connection.cursor().copy_expert(f"COPY {table} TO STDOUT BINARY", data)
    return data.getvalue()


def binary_load(session, kind, field):
    data = b"PGCOPY\n\xff\r\n\0" + struct.pack(">iihi", 0, 0, 1, len(field)) + field + b"\xff\xff"
    session.rows(f"DROP TABLE IF EXISTS loaded; CREATE TEMP TABLE loaded (value {kind})")
    session.connection.cursor().copy_expert("COPY loaded FROM STDIN BINARY", io.BytesIO(data))
    return session.value("SELECT value FROM loaded")


@pytest.mark.parametrize("kind", VALUES)
def test_text_and_binary_forms_are_fixed(scene, kind):
    text = VALUES[kind]
    numbers = [float(each.strip("()")) for each in text.split(",")]
    field = struct.pack(f">I{len(numbers)}f", 1, *numbers)
    with using(scene, {"extra_float_digits": -5}):
        assert scene.value(f"SELECT %s::{kind}", f" {text.replace(',', ' , ')}\n") == text
    assert scene.value(f"SELECT coordinates(%s::{kind})", text) == numbers
    assert bytes(scene.value(f"SELECT scene_{kind}_send(%s)", text)) == field
    assert scene.value(f"SELECT pg_column_size(%s::{kind})", text) == len(field)
    assert binary_load(scene, kind, field) == text
    for spoilt, message in (
        (field[:-1], "insufficient data"),
        (field + b"\0", "incorrect binary data"),
        (b"\0\0\0\2" + field[4:], "format version 2"),
        (field[:-4] + struct.pack(">f", math.nan), "NaN is out of range"),
    ):
        with pytest.raises(psycopg2.Error, match=message):
            binary_load(scene, kind, spoilt)
    for spoilt in ("", text[:-1], text + "x", text.replace(",", "", 1), text.replace("(", "(,")):
        with pytest.raises(psycopg2.errors.InvalidTextRepresentation, match=f"type {kind}"):
            scene.value(f"SELECT %s::{kind}", spoilt)
    if scene.connection.server_version >= 160000:
        for spoilt in (text[:-1], text.replace("1", "NaN", 1)):
            assert not scene.value("SELECT pg_input_is_valid(%s, %s)", spoilt, kind)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("'((0,0,0),(1,1,NaN),(2,2,2))'::triangle", "NaN is out of range for type triangle"),
        ("'((0,0,0),(1,1,1e60),(2,2,2))'::triangle", r"1e\+60 is out of range"),
        ("triangle(0, 0, 0, 1, 1, 1, 2, 2, 2e10)", "between -1e10 and 1e10"),
        ("ray('Infinity', 0, 0, 1, 0, 0)", "Infinity is out of range for type ray"),
        ("ray(0, 0, 0, 0, 1e-20, 0)", "direction is zero"),
        ("ray(0, 0, 0, 1, 0, 0, -1)", "length is negative"),
        ("box3(0, 1, 0, 1, 0, 1)", "the low one"),
        ("frustum('{1,2}'::float8[])", "24 numbers"),
        ("frustum(array_fill(0.0, ARRAY[6, 4]))", "normal"),
        ("'((0,0,0),(0,0,1),(1,0,0),(1,0,1))'::camera", "one plane"),
        ("camera('{0,0,NULL}', '{1,0,0}')", "eye must be an array of 3"),
        ("camera('{0,0,0}', '{1,NaN,0}')", "out of range for target"),
        ("camera('{1,0,0}', '{1,0,0}')", "differ from its eye"),
        ("camera('{0,0,0}', '{0,2,0}')", "line of sight"),
        ("camera('{0,0,0}', '{1,0,0}', field_of_view => 180)", "field of view"),
        ("camera('{0,0,0}', '{1,0,0}', aspect => 0)", "aspect"),
        ("frustum(camera('{0,0,0}', '{1,0,0}'), 2, 1)", "near <= far"),
        ("ray(camera('{0,0,0}', '{1,0,0}'), 0, 0, 0, 1)", "width and height"),
    ],
)
def test_bad_values_are_named(scene, value, message):
    with pytest.raises(psycopg2.DataError, match=message):
        scene.value(f"SELECT {value}")


def test_a_stored_value_of_another_version_is_refused(scene):
    scene.rows("BEGIN; CREATE FUNCTION as_ray(name) RETURNS ray LANGUAGE internal AS 'int8up'")
    stored = "\x02" + "a" * 31
    with pytest.raises(psycopg2.errors.FeatureNotSupported, match="format version"):
        scene.value("SELECT t ?# as_ray(%s) FROM mesh LIMIT 1", stored)


def test_a_camera_sees_what_its_frustum_holds(scene):
    camera = "camera('{0,0,5}', '{0,0,0}', field_of_view => 90, aspect => 2)"
    corner = scene.value(f"SELECT coordinates(ray({camera}, 0, 0, 2, 2))")
    assert corner == [0, 0, 5, -1, 0.5, -1, math.inf]
    for x, y, z, seen in (
        *((x, 0, 0, abs(x) < 10) for x in (-10.1, -9.9, 9.9, 10.1)),
        *((0, y, 0, abs(y) < 5) for y in (-5.1, -4.9, 4.9, 5.1)),
        *((0, 0, z, -3 < z < 4) for z in (-3.1, -2.9, 3.9, 4.1)),
    ):
        speck = f"triangle({x}, {y}, {z}, {x}, {y}, {z}, {x}, {y}, {z})"
        assert scene.value(f"SELECT {speck} && frustum({camera}, 1, 8)") == seen, (x, y, z)


def test_rays_agree_with_exact_arithmetic(scene):
    rays = scene.rows("SELECT id, coordinates(r)::float8[] FROM probes WHERE r IS NOT NULL")
    hits = 0
    for probe, numbers in rays[:: 1 if FULL else 2]:
        near = """SELECT coordinates(m.t)::float8[], m.t <-> p.r, m.t ?# p.r FROM probes p, mesh m
                  WHERE p.id = %s AND m.id <= 3000 AND (m.t ?# p.r OR m.t && box3(%s, %s, %s, %s,
                  %s, %s))"""
        sides = [at + step for step in (-3, 3) for at in numbers[:3]]
        for corners, distance, meets in scene.rows(near, probe, *sides):
            exact = exact_distance(points(corners), *points(numbers[:6]))
            assert meets == (distance < math.inf)
            # Rounding may decide at the very ends of a ray that is not on the grid.
            if exact is None or exact > numbers[6] + 1e-5:
                assert not meets or (probe % 3 == 0 and distance < 1e-5), (corners, numbers)
            elif meets or 1e-5 < exact < numbers[6] - 1e-5:
                assert distance == pytest.approx(exact, rel=1e-5, abs=1e-4), (corners, numbers)
                hits += 1
    assert hits > 100


def test_collisions_agree_with_exact_arithmetic(scene):
    pairs = scene.rows(f"""
        SELECT coordinates(a.t), coordinates(b.t), a.t ?# b.t, b.t ?# a.t
        FROM mesh a JOIN mesh b ON b.t && box3(a.t) AND a.id < b.id
        WHERE b.id <= 3000 AND (a.id % 9 = 0 OR a.id % 5 = 0) LIMIT {10000 if FULL else 1500}""")
    for first, second, meet, swapped in pairs:
        assert meet == swapped == exactly_meet(points(first), points(second)), (first, second)
    assert 50 < sum(pair[2] for pair in pairs) < len(pairs) - 50


@pytest.mark.parametrize(("centre", "radius"), [(0, 1), (1e5, 30), (0, 1e-7), (-3e9, 5e9)])
def test_no_ray_leaks_from_a_closed_mesh(scene, centre, radius):
    """They aim at its corners, and at points of its edges."""
    girth = f"{radius} * sind(180 * {{v}})"
    ball = f"""{centre} + {girth} * cosd(360 * {{u}}), {centre} + {radius} * cosd(180 * {{v}}),
               {centre} + {girth} * sind(360 * {{u}})"""
    scene.rows("BEGIN; CREATE TEMP TABLE mesh (t triangle)")
    meshes.surface_add(scene, ball, 24, 12)
    scene.rows("CREATE INDEX ON mesh USING gist (t); SET LOCAL enable_seqscan = off")
    leaks = scene.value(f"""
        SELECT count(*) FILTER (WHERE NOT EXISTS (SELECT FROM mesh WHERE t ?# r))
        FROM (SELECT ray(o, o, o, c[1] + (c[7] - c[1]) * share - o,
                         c[2] + (c[8] - c[2]) * share - o, c[3] + (c[9] - c[3]) * share - o) r
              FROM mesh, coordinates(t) c, unnest(ARRAY[0, 0.5, 0.3]) share,
                   unnest(ARRAY[{centre}, {centre + 0.1234 * radius}]::float4[]) o OFFSET 0) s""")
    assert leaks == 0


@pytest.mark.parametrize("build", ["sorted", "buffered", "grown"])
def test_the_index_agrees_with_brute_force(scene, build):
    queries = [PAIRS.format(condition) for condition in CONDITIONS]
    queries += [NEAREST.format("m.t <-> p.r", test, 3) for test in ("m.t ?# p.r", "true")]
    scene.rows("BEGIN; DELETE FROM probes WHERE id % 4 > 0")
    if build != "sorted":
        scene.rows("""DROP INDEX mesh_t; CREATE INDEX ON mesh USING gist (t) WITH (buffering = on);
                      CREATE TEMP TABLE copy AS TABLE mesh""")
    if build == "grown":
        scene.rows("TRUNCATE mesh; INSERT INTO mesh SELECT * FROM copy ORDER BY random()")
    for query in queries:
        with using(scene, BRUTE_FORCE):
            assert not uses_index(scene, query)
            expected = Counter(scene.rows(query))
        with using(scene, INDEXED):
            assert uses_index(scene, query)
            assert len(expected) > 20 and Counter(scene.rows(query)) == expected, query


def test_ties_fall_the_same_way_in_any_index(scene):
    query = NEAREST.format("m.t::text, m.t <-> p.r", "m.t ?# p.r", 4)
    with using(scene, INDEXED):
        before = scene.rows(query)
        scene.rows(
            "BEGIN; DROP INDEX mesh_t; CREATE INDEX ON mesh USING gist (t) WITH (buffering = on)"
        )
        assert scene.rows(query) == before
    assert len({(probe, distance) for probe, _, distance in before}) < len(before) - 5


def test_the_class_is_valid_and_builds_by_sorting(scene):
    assert scene.value("SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'gist_triangle_ops'")
    with using(scene, {"trace_sort": "on", "client_min_messages": "log"}):
        scene.rows("REINDEX INDEX mesh_t")
    assert any("performsort" in notice for notice in scene.connection.notices)


def test_dump_and_restore_keep_every_bit(cluster, scene):
    scene.rows(f"CREATE TABLE cameras AS SELECT '{VALUES['camera']}'::camera")
    place = ["-h", cluster.home, "-U", "postgres"]
    dump = subprocess.check_output(
        [cluster.bindir / "pg_dump", *place, "-c", "--if-exists", "scene"]
    )
    with scene_database(cluster, "restored") as copy:
        restore = [cluster.bindir / "psql", *place, "-Xq", "-v", "ON_ERROR_STOP=1", "restored"]
        subprocess.run(restore, input=dump, check=True, stdout=subprocess.DEVNULL)
        for table in ("mesh", "probes", "cameras"):
            assert binary_dump(copy, table) == binary_dump(scene, table)
        copy.set({"gpugist.mode": "off", **INDEXED})
        query = PAIRS.format(CONDITIONS[0])
        assert uses_index(copy, query)
        assert sorted(copy.rows(query)) == sorted(scene.rows(query))


@pytest.mark.pocl_host
def test_no_input_breaks_a_type(folder):
    tries = 3_000_000 if FULL else 20_000
    with sanitized_server("scene-fuzz.so", folder) as (cluster, library):
        db = cluster.connect()
        db.rows(
            "CREATE FUNCTION fuzz(cstring, cstring, int, int) RETURNS int LANGUAGE C AS %s, %s",
            library,
            "scene_fuzz",
        )
        db.set({"statement_timeout": 0})
        for kind, text in VALUES.items():
            refused = db.value("SELECT fuzz(%s, %s, %s, %s)", kind, text, tries, SEED)
            assert tries / 20 < refused < tries - tries / 20, kind


WALL = "x1,y1,z1,x2,y2,z2,x3,y3,z3\n0,0,0,0,1,0,0,1,1\n0,0,0,0,1,1,0,0,1\n"
WALL_OBJ = "v 0 0 0\nv 0 1 0\nv 0 1 1\nv 0 0 1\nf 1 2 3 4\n"


@pytest.mark.pocl_host
def test_the_tracer_draws_a_wall_and_its_shadow(cluster, tmp_path):
    (tmp_path / "wall.csv").write_text(WALL)
    (tmp_path / "wall.obj").write_text(WALL_OBJ)
    command = [sys.executable, PROJECT / "tools/render.py", "--size", "64", "--mesh", "wall.obj"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert Image.open(tmp_path / "scene.png").size == (64, 64)
    with scene_database(cluster, "wall") as session:
        meshes.mesh_create(session)
        view = render.scene_load(session, tmp_path / "wall.csv", 0)
        lit = render.frame_trace(session, view, 64)
        shaded = render.frame_trace(session, render.View(view.camera, [-1, 1, 0]), 64)
    # The wall faces the camera at a cosine of 0.93, and the first sun at 0.39.
    assert abs(lit.getpixel((32, 32)) - (30 + 85 * 0.93 + 140 * 0.386)) <= 2
    assert abs(shaded.getpixel((32, 32)) - (30 + 85 * 0.93)) < 2
    assert shaded.getpixel((32, 62)) < 100 < 150 < lit.getpixel((32, 62))
    assert lit.getpixel((0, 0)) == 235


@pytest.mark.pocl_host
@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.stl", "", "must end in"),
        ("a.obj", "v 0 0 0\n", "no triangles"),
        ("a.obj", "v 0 0 0\nf 1 2 3\n", "does not define"),
        ("a.obj", "v 0 0 0\nf 1 0 1\n", "not valid OBJ"),
        ("a.obj", WALL_OBJ.replace("v 0 1 0", "v 0,5 1 0"), '"v 0,5 1 0".* decimal points'),
        ("a.obj", WALL_OBJ.replace("v 0 1 0", "v 0 1"), "three numbers"),
        ("a.obj", WALL_OBJ + "f 1 2\n", "three or more"),
        ("a.obj", WALL_OBJ + "f 1 2 3 9\n", "does not define"),
        ("a.csv", "", "not a table"),
        ("a.csv", WALL + "#DIV/0!,0,0,0,1,0,0,1,1\n", "may be a row or a comment"),
        ("a.csv", WALL + "1,2\n", '"" for z1 of triangle 3'),
        ("a.csv", WALL.replace("1\n0", "NaN\n0"), '"NaN" for z3 of triangle 1'),
        ("a.csv", WALL.replace("1\n0", "1e300\n0"), "out of range"),
        ("a.csv", WALL.partition("\n")[2], "no columns named x1.* header"),
        ("a.csv", WALL.replace("y1", "x1"), "2 columns named x1"),
        ("a.csv", WALL.replace("1\n", "1,5\n"), "decimal commas"),
        ("a.csv", WALL.replace(",", ";").replace("1\n", "1,234\n"), "mark thousands"),
    ],
)
def test_a_bad_mesh_is_named(scene, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    scene.rows("BEGIN")
    with pytest.raises((meshes.MeshError, psycopg2.DataError), match=message):
        meshes.file_add(scene, tmp_path / name)


SLOPE = [[0.5, 1, 2, 3, 4, 5, 6, 7, -8.25]]
HEADER, ROW = "x1,y1,z1,x2,y2,z2,x3,y3,z3", "0.5,1,2,3,4,5,6,7,-8.25"
SLOPE_CSV = f"{HEADER}\n{ROW}\n"
SLOPE_OBJ = "v 0.5 1 2\nv 3 4 5\nv 6 7 -8.25\nf 1 2 3\n"
SAME_MESH = {
    "byte-order mark.obj": f"\ufeff{SLOPE_OBJ}v 9 9 9\n",
    "comments.obj": SLOPE_OBJ.replace("\n", " # 1 2\r\n"),
    "continued line.obj": SLOPE_OBJ.replace("4 5", "4 \\\n5"),
    "relative indexes.obj": SLOPE_OBJ.replace("f 1 2 3", "vn 0 0 1\nf -3//1 -2//1 -1//1"),
    "byte-order mark.csv": f"\ufeff{SLOPE_CSV}",
    "reordered.csv": "\n".join(",".join(line.split(",")[::-1]) for line in (HEADER, ROW)),
    "semicolons.csv": SLOPE_CSV.replace(",", ";"),
    "decimal commas.csv": SLOPE_CSV.replace(",", ";").replace(".", ","),
    "tabs.csv": SLOPE_CSV.replace(",", "\t"),
    "blank lines.csv": f"\n{SLOPE_CSV},,,,,,,,\n\n",
    "extra columns.csv": f'id,{HEADER.upper()},note\n7,{ROW},"a, b"\n',
    "comments.csv": f"# a slope\n{HEADER}\n{ROW} # steep\n# the end\n",
}


@pytest.mark.pocl_host
@pytest.mark.parametrize("name", SAME_MESH)
def test_a_mesh_is_read_as_its_writer_meant_it(tmp_path, name):
    (tmp_path / name).write_bytes(SAME_MESH[name].encode())
    assert meshes.triangles_read(tmp_path / name) == SLOPE
