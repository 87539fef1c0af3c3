"""Races each of the linker's costlier features against the fastest peer that has it."""

import argparse
import os
import random
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "link"))

import cases
from race import Linker, Result, add_linker_options, adopt_orphans, find_peers, find_relink, run_alone
from tables import MIB, figure, machine, table

GOAL = 1.25


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 bench/features", description=__doc__)
    add = parser.add_argument
    add(
        "saved",
        nargs="*",
        type=Path,
        metavar="REPLAY",
        help="further programs, from bench/link --save-replay",
    )
    add(
        "--folder",
        type=Path,
        default=Path.home() / ".cache/relink-bench/features",
        help="for inputs and outputs",
    )
    add_linker_options(parser)
    add("--rounds", type=int, default=5, help="timings of each linker on each case (default: %(default)s)")
    add("--only", action="append", metavar="TEXT", help="only the cases with this in their names")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def link(linker: Linker, case: cases.Case, folder: Path) -> float:
    (folder / "output").unlink(missing_ok=True)
    # No run pays for writing back the output of the one before it.
    os.sync()
    command = [*linker.command, *case.arguments, "-o", str(folder / "output")]
    return run_alone(command, folder, folder / "log", case.exit_code)[0]


def race(case: cases.Case, linkers: list[Linker], rounds: int, folder: Path) -> tuple[list[str], bool]:
    """A row of the table, and whether Relink met the goal. A first run shows who has the feature."""
    output = folder / "output"
    sizes = {}
    for linker in linkers:
        try:
            link(linker, case, folder)
            if case.has_effect(output, (folder / "messages").read_text(errors="replace")):
                sizes[linker.name] = output.stat().st_size if output.exists() else 0
        except (RuntimeError, subprocess.CalledProcessError) as error:
            if not linker.is_peer:
                print(error, file=sys.stderr)
    able = [linker for linker in linkers if linker.name in sizes]
    results = {linker.name: Result() for linker in able}
    shuffler = random.Random(1)
    for _ in range(rounds):
        for linker in shuffler.sample(able, len(able)):
            results[linker.name].times.append(link(linker, case, folder))
    (folder / "map").unlink(missing_ok=True)
    row = [case.name, *(figure(results[linker.name].ms) if linker in able else "-" for linker in linkers)]
    ours = linkers[0].name
    fastest = min(results.keys() - {ours}, key=lambda name: results[name].ms, default=None)
    if ours not in results or not fastest:
        return [*row, "-", "-"], ours in results
    ratio = results[ours].ms / results[fastest].ms
    return [
        *row,
        figure(ratio),
        f"{figure(sizes[ours] / MIB)} / {figure(sizes[fastest] / MIB)}",
    ], ratio <= GOAL


def main() -> int:
    options = parse_arguments()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    adopt_orphans()
    print(machine())
    linkers = [Linker("relink", find_relink(options.relink)), *find_peers(options.peers)]
    programs = [
        cases.generated_program(folder, "small", 2),
        cases.generated_program(folder, "large", cases.UNITS),
        cases.generated_program(folder, "small AArch64", 2, cases.AARCH64),
        cases.generated_program(folder, "large AArch64", cases.UNITS, cases.AARCH64),
    ]
    programs += [cases.saved_program(saved.resolve()) for saved in options.saved]
    chosen = [*cases.generated(folder), *cases.layouts(folder)]
    for program in programs:
        plain = folder / f"{program.name}.plain"
        run_alone([*linkers[0].command, *program.arguments, "-o", str(plain)], folder, folder / "log")
        chosen += cases.of_program(program, folder, plain)

    rows = [["Case", *(f"{linker.name}, ms" for linker in linkers), "Ratio", "MiB / the peer's"]]
    misses = []
    for case in chosen:
        if not options.only or any(text in case.name for text in options.only):
            row, is_met = race(case, linkers, options.rounds, folder)
            print("  ".join(row), file=sys.stderr)
            rows.append(row)
            misses += [] if is_met else [case.name]
    table(rows)
    print(f"Failed, or over {GOAL} times the fastest peer: {'; '.join(misses) or 'none'}")
    return 1 if misses else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LookupError, OSError, RuntimeError) as error:
        sys.exit(f"error: {error}")
