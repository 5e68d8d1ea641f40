"""Times one ray-traced frame with gpugist off and on each device, and compares the pictures."""

from __future__ import annotations

import statistics
import sys
import time
from pathlib import Path

import render
from cluster import Session


def backend_seconds(session: Session) -> float:
    return int(Path(f"/proc/{session.pid}/schedstat").read_text().split()[0]) / 1e9


def main() -> int:
    parser = render.scene_parser(__doc__)
    parser.add_argument("devices", nargs="*", help="besides the CPU, such as cuda:0")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median counts")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    routes = ["off", "cpu", *options.devices]
    times: dict[str, list[tuple[float, float]]] = {route: [] for route in routes}
    pictures = set()
    allowed = {"gpugist.allowed_devices": ",".join(options.devices) or "none"}
    with render.scene_server("cpu", allowed) as session:
        view = render.scene_load(session, options.mesh, options.turn)
        # The first pass only warms the caches.
        for route in routes[1:] + routes * options.rounds:
            session.set({"gpugist.mode": "off" if route == "off" else "auto"})
            session.set({"gpugist.device": "cpu" if route == "off" else route})
            began, used = time.perf_counter(), backend_seconds(session)
            pictures.add(render.frame_trace(session, view, options.size).tobytes())
            times[route].append((time.perf_counter() - began, backend_seconds(session) - used))

    medians = {
        route: [statistics.median(column) for column in zip(*runs[-options.rounds :], strict=True)]
        for route, runs in times.items()
    }
    print("route,seconds,times_as_fast,backend_cpu_seconds,times_less")
    for route, (seconds, used) in medians.items():
        off_seconds, off_used = medians["off"]
        print(f"{route},{seconds:.2f},{off_seconds / seconds:.1f},{used:.2f},{off_used / used:.1f}")
    print("The pictures are identical." if len(pictures) == 1 else "THE PICTURES DIFFER")
    return len(pictures) - 1


if __name__ == "__main__":
    sys.exit(main())
