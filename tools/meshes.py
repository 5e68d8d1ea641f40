"""Puts triangles into the table `mesh`: from a CSV or OBJ file, or made up."""

from __future__ import annotations

import csv
import gzip
import io
import re
import zlib
from pathlib import Path

from cluster import Session

CORNERS = "x1, y1, z1, x2, y2, z2, x3, y3, z3"
COLUMNS = CORNERS.split(", ")

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
ROW_OR_COMMENT = re.compile(r'^[ \t",;]*#[^\s#].*[,;\t].*', re.MULTILINE)  # such as #DIV/0!,1,2
OBJ_STATEMENTS = {
    "v": (NUMBER, "a vertex needs three numbers, with decimal points and no commas"),
    "f": (re.compile(r"[-+]?\d+(/[-+]?\d*){0,2}", re.ASCII), "a face needs three or more indexes"),
}

Triangle = list[float]  # its coordinates, in the order of CORNERS


class MeshError(Exception):
    pass


def mesh_create(session: Session) -> None:
    session.rows("CREATE TABLE mesh (t triangle NOT NULL)")


def mesh_index(session: Session) -> None:
    session.rows("CREATE INDEX ON mesh USING gist (t)")
    session.rows("VACUUM ANALYZE mesh")


def text_read(path: Path) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MeshError(f"{path} is not whole gzip: {error}") from error


def obj_triangles(path: Path) -> list[Triangle]:
    import tinyobjloader  # only here, so that a host without it can trace other meshes

    # The library takes a comment after a face for a vertex, and whatever is no number for 0.
    lines = text_read(path).split("\n")
    text = re.sub(r"\\\n", " ", "\n".join(line.partition("#")[0].rstrip() for line in lines))
    for line in text.split("\n"):
        keyword, *values = line.split() or [""]
        if keyword in OBJ_STATEMENTS:
            form, rule = OBJ_STATEMENTS[keyword]
            if len(values) < 3 or not all(map(form.fullmatch, values)):
                raise MeshError(f'{path} has "{line.strip()}": {rule}')

    reader = tinyobjloader.ObjReader()
    if not reader.ParseFromString(text, ""):
        raise MeshError(f"{path} is not valid OBJ: {reader.Error().strip()}")
    numbers = reader.GetAttrib().vertices
    corners = [each.vertex_index for shape in reader.GetShapes() for each in shape.mesh.indices]
    if re.search("out of bounds|invalid vertex", reader.Warning()) or min(corners, default=0) < 0:
        raise MeshError(f"{path} has a face with a vertex that it does not define")
    return [
        [numbers[3 * each + axis] for each in corners[at : at + 3] for axis in range(3)]
        for at in range(0, len(corners), 3)
    ]


def csv_cells(path: Path) -> list[list[str]]:
    """For each row that is not blank, the text in the columns that CORNERS names."""
    import pandas  # only here, so that a host without it can trace other meshes

    text = text_read(path).lstrip("\n")
    if doubtful := ROW_OR_COMMENT.search(text):
        raise MeshError(
            f'{path} has "{doubtful[0]}", which may be a row or a comment: '
            'mend its first value, or start it with "# "'
        )
    try:
        # With a header of its own, pandas would rename repeated columns and shift long rows.
        table = pandas.read_csv(
            io.StringIO(text),
            sep=None,
            engine="python",
            header=None,
            dtype=str,
            keep_default_na=False,
            comment="#",
        )
    except (ValueError, csv.Error) as error:
        raise MeshError(
            f"{path} is not a table under a header in UTF-8: {error}. "
            "Is there a title above it, or are there decimal commas between commas?"
        ) from error
    header, *rows = table.fillna("").to_numpy().tolist()
    names = [name.strip().lower() for name in header]
    for name in COLUMNS:
        if names.count(name) != 1:
            raise MeshError(
                f"{path} has {names.count(name) or 'no'} columns named {name}: "
                f"its first line must be a header in UTF-8 that names each of {CORNERS} once"
            )
    places = [names.index(name) for name in COLUMNS]
    return [[row[place].strip() for place in places] for row in rows if "".join(row).strip()]


def csv_triangles(path: Path) -> list[Triangle]:
    """Commas are decimal if no value has a point, and some comma cannot be one for thousands."""
    rows = csv_cells(path)
    decimal_commas = not any("." in cell for row in rows for cell in row) and any(
        "," in cell and not THOUSANDS.fullmatch(cell) for row in rows for cell in row
    )

    def number(cell: str, column: str, row: int) -> float:
        text = cell.replace(",", ".") if decimal_commas else cell
        if NUMBER.fullmatch(text):
            return float(text)
        cause = (
            "whose comma may be decimal or mark thousands: write it with a decimal point alone"
            if "," in cell
            else "which is no finite number"
        )
        raise MeshError(f'{path} has "{cell}" for {column} of triangle {row}, {cause}')

    return [
        [number(cell, column, place) for cell, column in zip(row, COLUMNS, strict=True)]
        for place, row in enumerate(rows, 1)
    ]


def triangles_read(path: Path) -> list[Triangle]:
    name = path.name.lower()
    if not name.endswith((".obj", ".csv", ".csv.gz")):
        raise MeshError(f"{path} must end in .csv, .csv.gz or .obj")
    triangles = obj_triangles(path) if name.endswith(".obj") else csv_triangles(path)
    if not triangles:
        raise MeshError(f"{path} has no triangles, or is not in UTF-8")
    return triangles


def file_add(session: Session, path: Path) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(triangles_read(path))
    text.seek(0)
    session.rows(f"CREATE TEMP TABLE corners ({', '.join(f'{name} float8' for name in COLUMNS)})")
    with session.connection.cursor() as cursor:
        cursor.copy_expert("COPY corners FROM STDIN CSV", text)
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
