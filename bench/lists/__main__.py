"""Races Relink's lists against a constructor-filled vector, linkme, inventory and a plain array."""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from programs import CONTENDERS, build


def start_up(programs: dict[str, Path], arguments: list[str], rounds: int) -> dict[str, float]:
    """The lower decile of the microseconds from spawning each program to its exit, in shuffled turns."""
    times: dict[str, list[float]] = {name: [] for name in programs}
    order = list(programs)
    shuffler = random.Random(1)
    for _ in range(rounds):
        shuffler.shuffle(order)
        for name in order:
            began = time.perf_counter_ns()
            _, status = os.waitpid(os.posix_spawn(programs[name], [name, *arguments], {}), 0)
            times[name].append((time.perf_counter_ns() - began) / 1000)
            if status != 0:
                raise SystemExit(f"{name} walked the wrong entries")
    return {name: statistics.quantiles(values, n=10)[0] for name, values in times.items()}


def walk(programs: dict[str, Path], rounds: int) -> dict[str, float]:
    """Nanoseconds per entry of each program's fastest batch of walks."""
    best = {name: float("inf") for name in programs}
    for _ in range(rounds):
        for name, program in programs.items():
            best[name] = min(best[name], float(subprocess.check_output([program, "time", "walks"])))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, nargs="+", default=[100, 100_000])
    parser.add_argument("--rounds", type=int, default=500, help="starts of each program")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "relink-bench-lists")
    parser.add_argument("--only", choices=["build", "measure"], help="for measuring when the machine is quiet")
    options = parser.parse_args()
    for count in options.entries:
        folder = options.folder.resolve() / str(count)
        if options.only != "measure":
            build(folder, count)
        if options.only == "build":
            continue
        programs = {one.name: folder / ("target/release" if one.is_rust else "") / one.name for one in CONTENDERS}
        idle = start_up(programs, [], options.rounds)
        first = start_up(programs, ["walk"], options.rounds)
        walks = walk(programs, 15)
        print(f"\n{count:,} entries\n")
        print("| List | Start-up, µs | With a first walk, µs | Walk, ns per entry | Against the array |")
        print("|---|---|---|---|---|")
        for contender in CONTENDERS:
            name = contender.name
            ratio = walks[name] / walks[contender.baseline]
            print(f"| {contender.title} | {idle[name]:.0f} | {first[name]:.0f} | {walks[name]:.2f} | {ratio:.2f} |")


main()
