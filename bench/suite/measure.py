"""Times one contestant, once its answer is known to be right, and reads the energy counters."""

from __future__ import annotations

import ctypes
import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

Answer = list[list[int]]
Figures = dict[str, Any]

RAPL = Path("/sys/class/powercap")


def answer_of(rows: Iterable[Sequence[Any]]) -> Answer:
    return sorted([int(value or 0) for value in row] for row in rows)


def joules() -> dict[str, float]:
    """Counters for each processor package and each NVIDIA GPU that has a readable one."""
    counters = {
        path.parent.name: int(path.read_text()) / 1e6
        for path in RAPL.glob("intel-rapl:?/energy_uj")
        if os.access(path, os.R_OK)
    }
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return counters
    if nvml.nvmlInit_v2() == 0:
        gpu, used, number = ctypes.c_void_p(), ctypes.c_ulonglong(), 0
        while nvml.nvmlDeviceGetHandleByIndex_v2(number, ctypes.byref(gpu)) == 0:
            if nvml.nvmlDeviceGetTotalEnergyConsumption(gpu, ctypes.byref(used)) == 0:
                counters[f"nvml:{number}"] = used.value / 1e3
            number += 1
    return counters


def spread(times: Sequence[float]) -> Figures:
    return {
        "seconds": statistics.median(times),
        "least": min(times),
        "most": max(times),
        "rounds": len(times),
    }


def stopwatch(run: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = run()
    return time.perf_counter() - began, result


def measure(
    run: Callable[[], Iterable[Sequence[Any]]],
    expected: Answer | None,
    rounds: int,
    enough: float = 8,
) -> tuple[Figures, Answer]:
    """The first run checks and warms up.  It counts only if it is too slow to repeat.

    There is no further round once all have taken `enough` seconds.
    """
    times: list[float] = []
    for _ in range(rounds + 1):
        if len(times) <= 1:
            before = joules()
        seconds, rows = stopwatch(run)
        answer = answer_of(rows)
        if expected not in (None, answer):
            return {"status": "wrong answer"}, answer
        times.append(seconds)
        if sum(times) > enough:
            break
    times = times[1:] or times
    # One that has wrapped round is left out.
    used = {name: now - before[name] for name, now in joules().items() if now >= before[name]}
    energy = {name: total / len(times) for name, total in used.items()}
    return {"status": "ok", **spread(times), "joules": energy}, answer
