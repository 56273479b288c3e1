"""Run benchmarks, and print their results as Markdown tables."""

import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

from tests.support.environment import isolate_environment

# Each names a module whose `run_benchmark(footage_directory, work_directory)` yields a title, a
# header and rows for each table. Rows may be lazy, so they are consumed before the next table.
BENCHMARK_NAMES = (
    "unlabelled",
    "doors",
    "accuracy",
    "robustness",
    "surf",
    "speed",
    "commands",
    "scale",
    "recount",
    "queries",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("footage", type=Path, help="the public footage; see docs/accuracy.md")
parser.add_argument(
    "names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARK_NAMES)} (default: all)"
)
parser.add_argument("--work", type=Path, help="keeps generated footage here for the next run")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as temporary_directory:
    isolate_environment(Path(temporary_directory))
    cache_directory = options.work or Path(temporary_directory, "cache")
    os.environ["BENCHMARK_CACHE"] = str(cache_directory.absolute())
    for name in options.names or BENCHMARK_NAMES:
        (work_directory := Path(temporary_directory, name)).mkdir()
        module = import_module(f"benchmarks.{name}")
        for title, header, rows in module.run_benchmark(options.footage.absolute(), work_directory):
            print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
            for row in rows:
                print(f"| {' | '.join(row)} |", flush=True)
