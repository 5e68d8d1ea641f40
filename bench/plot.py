"""Draws the plot of `make bench` from two runs: one with the peers, and one with a GPU."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from suite import report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cpu", type=Path, help="results.json, for stock, the peers and the CPU")
    parser.add_argument("gpu", type=Path, help="results.json, for its first device")
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    try:
        cpu, gpu = (json.loads(path.read_text()) for path in (options.cpu, options.gpu))
        if not gpu.get("devices"):
            parser.error(f"{options.gpu} is of a run with no device")
        report.race_plot(cpu, gpu).savefig(options.picture, dpi=100)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
