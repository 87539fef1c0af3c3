#!/usr/bin/env python3
"""Times the way from an edit's link to a breakpoint: each linker, with and without an index, and then gdb."""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import memory
import replay
from race import add_linker_options, adopt_orphans, find_peers, find_relink, run_alone
from workload import capture

# The program is gdb itself. It calls this function as it starts, and one of the edits changes it.
FUNCTION = "init_page_info"
# A type that the unit of that function does not describe. Only an index that has names can give it.
TYPE = "struct macro_source_file"
# Relink reads the names from the debug info. The peers copy them from the compiler's lists.
USUAL, WITH_LISTS = "gdb", "gdb-pubnames"


@dataclass
class Way:
    """One linker with its options, and its milliseconds for each edit."""

    name: str
    command: list[str]
    inputs: str = USUAL
    links: list[float] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)

    @property
    def total(self) -> float:
        return median(link + start for link, start in zip(self.links, self.starts))

    @property
    def is_update(self) -> bool:
        return "--incremental" in self.command

    def link(self, replays: Path, program: Path) -> float:
        inputs = replays / self.inputs
        program.parent.mkdir(parents=True, exist_ok=True)
        # As gdb's own build does.
        program.unlink(missing_ok=True)
        os.sync()
        folders = [inputs / "inputs", program.parent]
        memory.warm([path for folder in folders for path in folder.rglob("*") if path.is_file()])
        command = [*self.command, f"@{inputs / 'args'}", "-o", str(program)]
        return run_alone(command, inputs, program.with_name("log"))[0]


def debug(gdb: str, program: Path, commands: list[str], answer: str) -> float:
    """The milliseconds that gdb takes over `commands`, which must print `answer`."""
    words = [word for command in commands for word in ("-ex", command)]
    options = ["-nx", "-batch", "-iex", "set debuginfod enabled off"]
    started = time.perf_counter()
    said = capture(gdb, *options, *words, "--args", program, "-nx", "-batch")
    ms = (time.perf_counter() - started) * 1e3
    if answer not in said:
        raise RuntimeError(f"gdb did not say {answer!r} of {program}:\n{said[-2000:]}")
    return ms


def find_ways(options: argparse.Namespace) -> list[Way]:
    relink = find_relink(options.relink)
    ways = [
        Way("Relink, update, index", [*relink, "--incremental", "--gdb-index"]),
        Way("Relink, update", [*relink, "--incremental"]),
        Way("Relink, plain, index", [*relink, "--gdb-index"]),
    ]
    for peer in find_peers(options.peers):
        ways.append(Way(peer.name, peer.command))
        ways.append(Way(f"{peer.name}, index", [*peer.command, "--gdb-index"], WITH_LISTS))
    return ways


def measure(ways: list[Way], gdb: str, replays: Path, outputs: Path, edits: int) -> None:
    programs = {way.name: outputs / str(number) / "program" for number, way in enumerate(ways)}
    shuffler = random.Random(1)
    for edit in range(edits + 1):
        print(f"edit {edit}", file=sys.stderr)
        for inputs in (USUAL, WITH_LISTS):
            replay.switch(replays / inputs, edit)
        for way in shuffler.sample(ways, len(ways)):
            program = programs[way.name]
            if edit == 0:
                if way.is_update:
                    way.link(replays, program)
                continue
            way.links.append(way.link(replays, program))
            if way.is_update:
                record = json.loads(program.with_name("log").read_text().splitlines()[-1])
                if record["mode"] != "update":
                    raise RuntimeError(f"edit {edit} was no update: {record['reason']}")
            way.starts.append(debug(gdb, program, [f"break {FUNCTION}", "run"], f"1, {FUNCTION} () at "))
    for way in ways:
        if "--gdb-index" in way.command:
            debug(gdb, programs[way.name], [f"ptype {TYPE}"], f"type = {TYPE} {{")
            if ".gdb_index" not in capture("readelf", "-SW", programs[way.name]):
                way.name += " (it wrote none)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folder = Path.home() / ".cache/relink-bench"
    parser.add_argument("--folder", type=Path, default=folder, help="where the replays were saved")
    parser.add_argument("--gdb", default="gdb", help="the debugger (default: %(default)s)")
    parser.add_argument("--edits", type=int, choices=range(1, 6), default=5, help="stop after so many")
    add_linker_options(parser)
    options = parser.parse_args()
    replays, outputs = (options.folder.resolve() / name for name in ("replay", "outputs/breakpoint"))
    if not all((replays / inputs / "args").exists() for inputs in (USUAL, WITH_LISTS)):
        raise LookupError(f"first run: python3 bench/link --save-replay {USUAL} {WITH_LISTS}")

    print(f"- {capture(options.gdb, '--version').splitlines()[0]}")
    ways = find_ways(options)
    adopt_orphans()
    shutil.rmtree(outputs, ignore_errors=True)
    measure(ways, options.gdb, replays, outputs, options.edits)
    shutil.rmtree(outputs)
    print("\n| Way | Link | gdb | Together | Against the first |\n|---|--:|--:|--:|--:|")
    for way in ways:
        times = f"{median(way.links):.1f} | {median(way.starts):.0f} | {way.total:.0f}"
        print(f"| {way.name} | {times} | {way.total / ways[0].total:.2f}x |")
    costs = (f"{indexed / bare:.2f}x" for indexed, bare in zip(ways[0].links, ways[1].links))
    print(f"\nAn update with the index against one without, for each edit: {', '.join(costs)}")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error}\n{error.stderr or ''}")
    except (RuntimeError, LookupError, OSError) as error:
        sys.exit(f"error: {error}")
