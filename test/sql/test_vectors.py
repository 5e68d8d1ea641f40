"""GCC vectorizes the loops over lanes. GPUGIST_GCC names another than the build's own."""

import os
import platform
import re
import shlex
import subprocess

import pytest

from helpers import PROJECT

COMPILER = [f"CC={os.environ['GPUGIST_GCC']}"] if "GPUGIST_GCC" in os.environ else []


def lane_loops(header):
    lines = (PROJECT / header).read_text().splitlines()
    return {f"{header}:{n + 2}" for n, line in enumerate(lines) if "GG_VECTORIZE" in line}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it looks for AVX-512")
@pytest.mark.parametrize(
    ("source", "header", "widths"),
    [
        ("bfs_fused", "gpu/kernels/region.h", [64]),
        ("cpu_relate", "gpu/kernels/geometry.h", [32, 64]),
        ("cpu_validity", "src/engine/cpu_validity.c", [32, 64]),
        ("cpu_sphere", "src/engine/cpu_sphere.c", [32, 64]),
        ("cpu_mesh", "src/engine/ray_packet.h", [64]),
        ("cpu_wide", "src/engine/signature_filter.h", [16, 32, 64]),
    ],
)
def test_lane_loops_are_vectorized(source, header, widths, tmp_path):
    recipe = subprocess.check_output(
        ["make", "-nB", "--no-print-directory", f"build/src/engine/{source}.o", *COMPILER],
        cwd=PROJECT,
        env={**os.environ, "MAKEFLAGS": "", "EXTRA_FLAGS": ""},  # sanitizers stop vectorization
        text=True,
    )
    command = shlex.split(recipe.splitlines()[-1])
    command[-1:] = [tmp_path / "object", "-g0", "-S", "-fopt-info-vec-optimized=/dev/stdout"]
    report = subprocess.check_output(command, cwd=PROJECT, text=True)
    for width in widths:
        pattern = rf"^(\S+:\d+):\d+: optimized: loop vectorized using {width}"
        assert lane_loops(header) and lane_loops(header) <= set(re.findall(pattern, report, re.M))
