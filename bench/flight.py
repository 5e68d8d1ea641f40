"""Flies a camera over hills of which a device can hold a tenth, and plots each frame.

It flies twice: on the device alone, and then with the scheduler choosing.  It prints CSV.
"""

from __future__ import annotations

import argparse
import math
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

import meshes
import render
from cluster import Session

SIDE = 1000
HILLS = f"""{SIDE} * {{u}},
            14 * sin(37 * {{u}}) * cos(29 * {{v}}) + 4 * sin(151 * {{u}} + 97 * {{v}})
            + 0.6 * sin(907 * {{u}}) * sin(1013 * {{v}}), {SIDE} * {{v}}"""
SUN = (0.6, 0.5, 0.3)

# A little less than a triangle's rows and target, with its share of bounds and unused lanes.
DEVICE_BYTES_A_TRIANGLE = 55
MEGABYTE = 1 << 20


@dataclass
class Frame:
    seconds: float
    paged_bytes: int
    probes: Counter[str]  # by route


def view_at(session: Session, share: float) -> render.View:
    """The camera goes once round a circle, and looks ahead and down."""

    def point(turns: float, height: float) -> list[float]:
        x, _, z = render.compass(360 * turns, 0)
        return [SIDE * (0.5 + 0.35 * x), height, SIDE * (0.5 + 0.35 * z)]

    camera = session.value("SELECT camera(%s, %s)", point(share, 70), point(share + 0.035, 0))
    return render.View(camera, SUN)


def frame_measure(session: Session, query: str) -> Frame:
    began = time.perf_counter()
    nodes = [node for node in session.plan_nodes(query) if "Probes" in node]
    frame = Frame(time.perf_counter() - began, 0, Counter())
    for node in nodes:
        frame.paged_bytes += node["Bytes Paged In"]
        frame.probes["stock"] += node["Stock Probes"]
        for route in node.get("Devices", []):
            frame.probes[route["Device"]] += route["Probes Run"]
    return frame


def plot(flights: dict[str, list[Frame]], routes: list[str], title: str) -> Figure:
    figure = Figure(figsize=(7, 7), layout="constrained")
    times, paging, shares = figure.subplots(3, sharex=True)
    for name, frames in flights.items():
        times.plot([frame.seconds for frame in frames], label=name)
        paging.plot([frame.paged_bytes / MEGABYTE for frame in frames], label=name)
    chosen = flights["auto"]
    parts = [
        [100 * each.probes[route] / each.probes.total() for each in chosen] for route in routes
    ]
    shares.stackplot(range(len(chosen)), parts, labels=routes, step="mid")
    times.set(title=title, ylabel="seconds")
    paging.set(ylabel="MB paged in")
    shares.set(ylabel="auto: rays by route (%)", xlabel="frame")
    for axes in (times, paging, shares):
        axes.set_ylim(bottom=0)
        axes.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", required=True, help="such as cuda:0")
    parser.add_argument("--triangles", type=int, default=10_000_000)
    parser.add_argument("--frames", type=int, default=48)
    parser.add_argument("--size", type=int, default=512, help="pixels along each side")
    parser.add_argument("--picture", type=Path, default=Path("flight.png"))
    options = parser.parse_args()

    cells = math.isqrt(options.triangles // 2 - 1) + 1
    whole = 2 * cells**2 * DEVICE_BYTES_A_TRIANGLE // MEGABYTE + 1
    room = max(whole // 10, 1)
    settings = {
        "gpugist.device_memory": f"{room}MB",
        "gpugist.cache_size": f"{3 * whole}MB",
        "shared_buffers": f"{3 * whole}MB",
        "work_mem": "256MB",
        "maintenance_work_mem": "1GB",
        "wal_level": "minimal",
        "max_wal_senders": 0,
    }
    routes = [options.device, "cpu", "stock"]
    flights: dict[str, list[Frame]] = {options.device: [], "auto": []}
    with render.scene_server(options.device, settings) as session:
        meshes.surface_add(session, HILLS, cells, cells)
        meshes.mesh_index(session)
        session.rows("SELECT gpugist.prewarm('mesh_t_idx')")
        print(f"setting,frame,seconds,mb_paged_in,{','.join(routes)}")
        for name, frames in flights.items():
            session.set({"gpugist.device": name})
            for number in range(options.frames):
                query = view_at(session, number / options.frames).query(options.size)
                frames.append(frame := frame_measure(session, query))
                figures = f"{frame.seconds:.3f},{frame.paged_bytes / MEGABYTE:.3f}"
                rays = ",".join(str(frame.probes[route]) for route in routes)
                print(f"{name},{number},{figures},{rays}", flush=True)
    title = f"{2 * cells**2:,} triangles, {room} MB on the device, {options.size}² pixels"
    plot(flights, routes, title).savefig(options.picture, dpi=100)


if __name__ == "__main__":
    main()
