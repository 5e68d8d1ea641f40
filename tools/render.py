"""Ray-traces a mesh in a throwaway cluster.  Its primary and shadow rays are SQL joins."""

from __future__ import annotations

import argparse
import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy
import psycopg2
from PIL import Image, ImageOps

import meshes
from cluster import Session, throwaway_cluster

# For each pixel that sees a triangle: its number, and in the low byte the light that falls on it.
FRAME = """
SELECT array_send(array_agg(CASE WHEN shaded THEN in_shade ELSE in_shade + sunlight END))
FROM (SELECT pixel * 256 + (incidence(t, sight) * 85)::int AS in_shade,
             (incidence(t, ray(0, 0, 0, {sun})) * 140)::int AS sunlight,
             bounce(t, sight, {sun}) AS to_sun
      FROM (SELECT pixel, ray('{camera}'::camera, pixel % {size}, pixel / {size}, {size}, {size})
                   AS sight
            FROM (SELECT generate_series(0, {size} * {size} - 1) AS pixel) pixels OFFSET 0) rays,
           LATERAL (SELECT t FROM mesh WHERE t ?# sight ORDER BY t <-> sight LIMIT 1) nearest
      OFFSET 0) hits
LEFT JOIN LATERAL (SELECT true AS shaded FROM mesh WHERE t ?# to_sun LIMIT 1) blocker ON true
"""

AMBIENT, SKY = 30, 235
LARGEST_SIZE = 2048
FLOOR_TILES = 32
SETTINGS = {
    "shared_preload_libraries": "gpugist",
    "work_mem": "16MB",
    "jit": "off",
    "gpugist.device_timeout": "2min",  # an OpenCL driver may compile a kernel on its first use
}


@dataclass
class View:
    camera: str
    sun: Sequence[float]

    def query(self, size: int) -> str:
        return FRAME.format(camera=self.camera, size=size, sun=", ".join(map(str, self.sun)))


def compass(degrees: float, rise: float) -> list[float]:
    """A direction, with y up; 0 degrees is along x."""
    return [math.cos(math.radians(degrees)), rise, math.sin(math.radians(degrees))]


def stage_set(session: Session, degrees: float) -> View:
    """Lays a floor under the mesh, indexes both, and aims a camera at them."""
    low, high = meshes.mesh_bounds(session)
    middle = [(a + b) / 2 for a, b in zip(low, high, strict=True)]
    span = math.dist(low, high) or 1
    floor = f"""{middle[0]} + {6 * span} * ({{u}} - 0.5), {low[1]},
                {middle[2]} + {6 * span} * ({{v}} - 0.5)"""
    meshes.surface_add(session, floor, FLOOR_TILES, FLOOR_TILES)
    meshes.mesh_index(session)
    eye = [at + 1.15 * span * step for at, step in zip(middle, compass(degrees, 0.4), strict=True)]
    camera = session.value("SELECT camera(%s, %s, field_of_view => 40)", eye, middle)
    return View(camera, compass(degrees + 55, 1.1))


def frame_trace(session: Session, view: View, size: int) -> Image.Image:
    # An array's binary form has five words of header, and a length before each element.
    pixels = numpy.frombuffer(session.value(view.query(size)) or b"", ">u4")[6::2]
    greys = numpy.full(size * size, SKY, numpy.uint8)
    greys[pixels >> 8] = AMBIENT + (pixels & 255)
    return Image.fromarray(greys.reshape(size, size))


@contextmanager
def scene_server(device: str, settings: Mapping[str, object] | None = None) -> Iterator[Session]:
    """A session with an empty mesh, on a server that allows the device."""
    allowed = {"gpugist.allowed_devices": device} if ":" in device else {}
    with throwaway_cluster({**SETTINGS, **allowed, **(settings or {})}) as cluster:
        session = cluster.connect()
        session.rows("CREATE EXTENSION gpugist; CREATE EXTENSION gpugist_scene")
        # Only a scan by distance breaks ties by the triangles themselves.
        session.set({"gpugist.device": device, "enable_sort": "off"})
        meshes.mesh_create(session)
        yield session


def scene_load(session: Session, mesh: Path | None, degrees: float) -> View:
    if mesh is None:
        meshes.still_life_add(session)
    else:
        meshes.file_add(session, mesh)
    return stage_set(session, degrees)


def scene_parser(description: str | None) -> argparse.ArgumentParser:
    def side(text: str) -> int:
        if not 1 <= int(text) <= LARGEST_SIZE:
            raise argparse.ArgumentTypeError(f"must be from 1 to {LARGEST_SIZE}")
        return int(text)

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--mesh", type=Path, help="a .csv, .csv.gz or .obj file, with y up")
    parser.add_argument("--size", type=side, default=1024, help="pixels along each side")
    parser.add_argument("--turn", type=int, default=30, help="degrees to move the camera round by")
    return parser


def main() -> int:
    parser = scene_parser(__doc__)
    parser.add_argument("--picture", type=Path, default=Path("scene.png"), help="the PNG to write")
    parser.add_argument("--device", default="auto", help="gpugist.device, such as cuda:0")
    options = parser.parse_args()
    try:
        with scene_server(options.device) as session:
            view = scene_load(session, options.mesh, options.turn)
            began = time.perf_counter()
            greys = frame_trace(session, view, options.size)
            seconds = time.perf_counter() - began
            count = session.value("SELECT count(*) FROM mesh")
        ImageOps.colorize(greys, "#10131f", "#fff8ec", "#8d8790").save(options.picture, "PNG")
    except (meshes.MeshError, psycopg2.Error, RuntimeError, OSError, UnicodeError) as error:
        print(f"No picture was made: {str(error).strip()}", file=sys.stderr)
        return 1
    print(f"Traced {count:,} triangles in {seconds:.2f} s, and wrote {options.picture}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
