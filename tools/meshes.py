"""Puts triangles into the table `mesh`: from a CSV or OBJ file, or made up."""

from __future__ import annotations

import csv
import gzip
import io
from pathlib import Path
from typing import IO

from cluster import Session

CORNERS = "x1, y1, z1, x2, y2, z2, x3, y3, z3"


class MeshError(Exception):
    pass


def mesh_create(session: Session) -> None:
    session.rows("CREATE TABLE mesh (t triangle NOT NULL)")


def mesh_index(session: Session) -> None:
    session.rows("CREATE INDEX ON mesh USING gist (t)")
    session.rows("VACUUM ANALYZE mesh")


def obj_as_csv(path: Path) -> IO[str]:
    import tinyobjloader  # only here, so that a host without it can trace other meshes

    reader = tinyobjloader.ObjReader()
    if not reader.ParseFromString(path.read_text(errors="replace"), ""):
        raise MeshError(f"{path} is not valid OBJ: {reader.Error().strip()}")
    numbers = reader.GetAttrib().vertices
    corners = [each.vertex_index for shape in reader.GetShapes() for each in shape.mesh.indices]
    if "out of bounds" in reader.Warning() or min(corners, default=0) < 0:
        raise MeshError(f"{path} has a face with a vertex that it does not define")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(CORNERS.split(", "))
    for at in range(0, len(corners), 3):
        writer.writerow(
            numbers[3 * each + axis] for each in corners[at : at + 3] for axis in range(3)
        )
    text.seek(0)
    return text


def mesh_open(path: Path) -> IO[str]:
    name = path.name.lower()
    if name.endswith(".obj"):
        return obj_as_csv(path)
    if name.endswith((".csv", ".csv.gz")):
        return gzip.open(path, "rt") if name.endswith(".gz") else path.open()
    raise MeshError(f"{path} must end in .csv, .csv.gz or .obj")


def file_add(session: Session, path: Path) -> None:
    """A CSV file has a header, and the nine coordinates of a triangle in each row."""
    columns = ", ".join(f"{name} float8 NOT NULL" for name in CORNERS.split(", "))
    session.rows(f"CREATE TEMP TABLE corners ({columns})")
    with mesh_open(path) as file, session.connection.cursor() as cursor:
        cursor.copy_expert("COPY corners FROM STDIN CSV HEADER", file)
        if cursor.rowcount == 0:
            raise MeshError(f"{path} has no triangles")
    session.rows(f"INSERT INTO mesh SELECT triangle({CORNERS}) FROM corners; DROP TABLE corners")


def surface_add(session: Session, point: str, across: int, along: int) -> None:
    """`point` is SQL for x, y and z from {u} and {v}, which run from 0 to 1."""

    def corner(i: str, j: str) -> str:
        return point.format(u=f"(({i})::float8 / {across})", v=f"(({j})::float8 / {along})")

    session.rows(f"""
        INSERT INTO mesh
        SELECT triangle({corner("i", "j")}, {corner("i + half", "j + 1 - half")},
                        {corner("i + 1", "j + 1")})
        FROM generate_series(0, {across} - 1) i, generate_series(0, {along} - 1) j,
             generate_series(0, 1) half""")


def still_life_add(session: Session, fineness: int = 100) -> None:
    """A ring and two balls, of 10 * fineness ** 2 triangles."""
    tube = "(2 + 0.7 * cosd(360 * {v}))"
    ring = f"0.7 * sind(360 * {{v}}), 2.7 + {tube} * sind(360 * {{u}}), {tube} * cosd(360 * {{u}})"
    surface_add(session, ring, 3 * fineness, fineness)
    for x, z, radius in ((2.6, 0.2, 1.1), (0.8, 3, 0.8)):
        girth = f"{radius} * sind(180 * {{v}})"
        ball = f"""{x} + {girth} * cosd(360 * {{u}}), {radius} * (1 - cosd(180 * {{v}})),
                   {z} + {girth} * sind(360 * {{u}})"""
        surface_add(session, ball, fineness, fineness)


def mesh_bounds(session: Session) -> tuple[list[float], list[float]]:
    sides = ", ".join(f"{'min' if i <= 3 else 'max'}(c[{i}])" for i in range(1, 7))
    (row,) = session.rows(f"SELECT {sides} FROM mesh, coordinates(box3(t)) c")
    return list(row[:3]), list(row[3:])
