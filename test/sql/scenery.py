"""Seeded meshes and probes for gpugist_scene, and answers to them in exact arithmetic."""

from contextlib import contextmanager
from fractions import Fraction
from itertools import combinations
from math import sqrt

import meshes
from helpers import SEED

# On a grid, so that rays run along edges and axes, and triangles touch, tie and collapse.
STEP = "floor(random() * 5 - 2)"
HEAP = f"""
    INSERT INTO mesh
    SELECT triangle(x, y, z, x + a, y + b, z + c,
                    x + CASE WHEN id % 9 = 0 THEN 2 * a ELSE {STEP} END,
                    y + CASE WHEN id % 9 = 0 THEN 2 * b ELSE {STEP} END,
                    z + CASE WHEN id % 9 = 0 THEN 2 * c ELSE {STEP} END)
    FROM (SELECT id, floor(random() * 24 - 12) x, floor(random() * 24 - 12) y,
                 floor(random() * 24 - 12) z, {STEP} * sign(id % 45) a, {STEP} * sign(id % 45) b,
                 {STEP} * sign(id % 45) c
          FROM generate_series(1, {{count}}) id) s"""

PROBES = f"""
    CREATE TABLE probes AS
    SELECT id, CASE WHEN id % 50 > 0 THEN ray(x, y, z, CASE WHEN (a, b, c) = (0, 0, 0) THEN 1
                    ELSE a END, b, c, (ARRAY['Infinity', 0, 2, 7.5])[1 + id % 7 % 4]::float8) END r,
           ray(x, z, y, 1, b, a) other,
           triangle(x, y, z, x + a, y + b, z + c, x + {STEP}, y, z + {STEP}) t,
           box3(x, y, z, x + abs(a), y + abs(b), z + abs(c)) b,
           frustum(camera(ARRAY[x, y, z], ARRAY[x + 1, y + b, z + c],
                          field_of_view => 20 + id % 70), id % 2, 5) f
    FROM (SELECT id, floor(random() * 24 - 12) + rough * random() x, floor(random() * 24 - 12) y,
                 floor(random() * 24 - 12) + rough * random() z, {STEP} + rough * random() a,
                 {STEP} + rough * random() b, {STEP} c
          FROM (SELECT id, (id % 3 = 0)::int rough FROM generate_series(1, {{count}}) id) s) s"""

CONDITIONS = (
    "m.t ?# p.r",
    "p.r ?# m.t",
    "m.t ?# p.t",
    "m.t && p.b",
    "p.b && m.t",
    "m.t && p.f",
    "p.f && m.t",
    "m.t && p.f AND m.t ?# p.r",
)
PAIRS = "SELECT p.id, m.id FROM probes p JOIN mesh m ON {}"
NEAREST = """SELECT p.id, n.* FROM probes p LEFT JOIN LATERAL
             (SELECT {} FROM mesh m WHERE {} ORDER BY m.t <-> p.r LIMIT {}) n ON true"""


@contextmanager
def scene_database(cluster, name="scene"):
    """Yields a session in a new database with both extensions."""
    owner = cluster.connect()
    owner.rows(f"CREATE DATABASE {name}")
    session = cluster.connect(name)
    session.rows("CREATE EXTENSION gpugist; CREATE EXTENSION gpugist_scene")
    session.rows("SELECT setseed(%s)", SEED % 1000 / 1000)
    yield session
    session.close()
    owner.rows(f"DROP DATABASE {name} WITH (FORCE)")
    owner.close()


def scene_create(session, triangles, probes):
    """A heap of small triangles among smooth shapes; a few are NULL, and a few dead."""
    session.rows("CREATE TABLE mesh (t triangle, id serial)")
    session.rows(HEAP.format(count=triangles))
    meshes.still_life_add(session, 8)
    session.rows("INSERT INTO mesh SELECT NULL FROM generate_series(1, 20)")
    session.rows(PROBES.format(count=probes))
    session.rows("CREATE INDEX mesh_t ON mesh USING gist (t) WITH (fillfactor = 15)")
    session.rows("DELETE FROM mesh WHERE id % 13 = 0; ANALYZE")


def minus(a, b):
    return (a[0] - b[0], a[1] - b[1], a[2] - b[2])


def dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a, b):
    return (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


def points(numbers):
    exact = [int(each) if each == int(each) else Fraction(each) for each in numbers]
    return [tuple(exact[at : at + 3]) for at in range(0, len(exact), 3)]


def exact_distance(corners, origin, direction):
    """By Cramer's rule; None for a miss, and for a triangle that is seen edge on."""
    a, b, c = (minus(corner, origin) for corner in corners)
    weights = [dot(direction, cross(*edge)) for edge in ((b, c), (c, a), (a, b))]
    if sum(weights) == 0 or min(weights) < 0 < max(weights):
        return None
    along = dot(a, cross(b, c)) / sum(weights)
    return along * sqrt(dot(direction, direction)) if along >= 0 else None


def simplex_holds_zero(corners):
    if len(corners) < 3:
        a, b = corners[0], corners[-1]
        return cross(a, b) == (0, 0, 0) and dot(a, b) <= 0
    a, b, c = corners[:3]
    if len(corners) == 3:
        normal = cross(minus(b, a), minus(c, a))
        weights = [dot(normal, cross(*edge)) for edge in ((b, c), (c, a), (a, b))]
        return dot(normal, a) == 0 and min(weights) > 0
    d = corners[3]
    weights = [dot(p, cross(q, r)) for p, q, r in ((b, c, d), (a, d, c), (a, b, d), (a, c, b))]
    return min(weights) > 0 or max(weights) < 0


def exactly_meet(first, second):
    """Zero then lies among the differences of their corners, and so within four of them."""
    differences = {minus(a, b) for a in first for b in second}
    return any(
        simplex_holds_zero(some)
        for size in (1, 2, 3, 4)
        for some in combinations(differences, size)
    )
