"""A server that can load modules built with sanitizers."""

import os
import shutil
import subprocess
from contextlib import contextmanager

from helpers import PROJECT, server


@contextmanager
def sanitized_server(module, folder, extensions=False):
    """Builds the module.  Yields the cluster, and a copy of the module that it can read."""
    build = ["make", "-s", "-C", PROJECT, f"build/{module}", "build/asan-first.so"]
    build.append(f"PG_CONFIG={os.environ['BASE_PG_CONFIG']}")
    subprocess.run(build, check=True, env={**os.environ, "MAKEFLAGS": ""})
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    first = shutil.copy(PROJECT / "build/asan-first.so", folder)
    environment = {
        "LD_PRELOAD": f"{runtime} {first}",
        "ASAN_OPTIONS": "detect_leaks=0",
        "UBSAN_OPTIONS": "halt_on_error=1",
    }
    with server({"shared_preload_libraries": ""}, 10, 10, environment, extensions) as cluster:
        yield cluster, shutil.copy(PROJECT / "build" / module, folder)
        assert "runtime error" not in cluster.log.read_text()
