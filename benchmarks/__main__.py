"""Run benchmarks, on a machine that does nothing else. Each checks its results, and prints Markdown tables."""

import argparse
import importlib
import os
import shlex
import tempfile
from pathlib import Path

AREAS = [
    "converting",
    "tables",
    "opening",
    "loading",
    "sequences",
    "fitting",
    "generalized",
    "scoring",
    "networks",
    "inspecting",
    "shaping",
    "features",
    "calls",
    "release",
]


def all_cases():
    """Each area lists in CASES its functions, which take the parsed options."""
    modules = {area: importlib.import_module(f"benchmarks.{area}") for area in AREAS}
    return {f"{area}.{case.__name__}": case for area, module in modules.items() for case in module.CASES}


def main():
    cases = all_cases()
    listing = "\n".join(f"  {name:35}{case.__doc__.splitlines()[0]}" for name, case in cases.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"cases:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "names",
        nargs="+",
        choices=[*AREAS, *cases],
        metavar="CASE",
        help="a case, or an area for all of its cases",
    )
    add(
        "--folder",
        type=Path,
        default=Path(tempfile.gettempdir(), "mmapmatrix-benchmarks"),
        help="keeps the inputs",
    )
    add("--repeats", type=int, default=5, help="runs of each contender, or seeds")
    add("--scale", type=float, default=1, help="multiplies the size of every input")
    add(
        "--only",
        nargs="+",
        default=[""],
        metavar="TEXT",
        help="only the shapes, peers or tasks with such a name",
    )
    add(
        "--cap",
        type=shlex.split,
        default=[],
        help="limits memory, as 'systemd-run --user --scope -p MemoryMax=1G'",
    )
    add("--release", metavar="PYTHON", help="a Python that has an earlier release, which then takes part")
    add(
        "--pythons",
        nargs="+",
        default=[],
        metavar="PYTHON",
        help="others, in which to look for the loaders' peers",
    )
    add("--chart", metavar="PNG", help="draw the rates of converting.peers")
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    options.folder.mkdir(parents=True, exist_ok=True)
    print(f"{len(os.sched_getaffinity(0))} cores, medians of {options.repeats}")
    for name, case in cases.items():
        if name in options.names or name.partition(".")[0] in options.names:
            if (needed := getattr(case, "needs", None)) and not getattr(options, needed):
                print(f"\n{name} is left out, as it needs --{needed}")
            else:
                case(options)


main()
