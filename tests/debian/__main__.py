"""Rebuilds Debian source packages with Relink and with GNU ld, and compares the results.

Needs root, the Debian packages mmdebstrap, bubblewrap and binutils, and a Debian archive among apt's sources.
Finished builds are kept, so the same command resumes.
"""

import argparse
import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import catalog
from build import Relink, build, is_finished
from catalog import RUNS, Package, Run
from judge import judge, load_explanations
from outcome import Outcome
from planted import PLANTED, unnoticed
from system import System, output_of

CHECKOUT = catalog.HERE.parents[1]
STEPS = ["gnu", "relink", "compare"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 tests/debian", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="for the Debian systems and the results, outside the checkout")
    add("packages", nargs="*", metavar="package", help="by default, all those of packages.toml")
    add("--run", action="append", choices=[run.name for run in RUNS], help="only this run")
    add("--step", action="append", choices=STEPS, help="only this step")
    add("--again", action="store_true", help="repeat the builds by Relink that have finished")
    add("--relink", type=Path, metavar="PATH", help="by default, this checkout's release build")
    add("--commit", default="unknown", help="what that binary was built from, for the record")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.packages) - {package.name for package in catalog.load()}:
        parser.error(f"not in packages.toml: {' '.join(sorted(unknown))}")
    if os.geteuid() != 0 and arguments.step != ["compare"]:
        parser.error("building needs root")
    return arguments


def copy_relink(arguments: argparse.Namespace, folder: Path) -> tuple[Path, str]:
    """The binary and its commit. It is a copy, since the original may be rebuilt meanwhile."""
    binary, commit = arguments.relink, arguments.commit
    if not binary:
        subprocess.run(["cargo", "build", "--release"], cwd=CHECKOUT, check=True)
        binary = CHECKOUT / "target/release/relink"
        commit = output_of("git", "-C", str(CHECKOUT), "describe", "--always", "--dirty").strip()
    copy = folder / "binaries" / commit
    copy.parent.mkdir(exist_ok=True)
    Path(shutil.copy(binary, f"{copy}.{os.getpid()}")).replace(copy)
    return copy, commit


def results_of(folder: Path, run: Run, package: Package) -> tuple[Path, Path]:
    """Where GNU ld's result is kept, and Relink's."""
    return folder / "results" / f"gnu-{run.suite}" / package.name, folder / "results" / run.name / package.name


def outcomes(folder: Path, run: Run, packages: Sequence[Package]) -> Iterator[tuple[Package, Outcome, Outcome]]:
    for package in packages:
        gnu, ours = results_of(folder, run, package)
        if is_finished(gnu) and is_finished(ours):
            yield package, Outcome(gnu), Outcome(ours)
        else:
            print(f"UNFINISHED {run.name} {package.name}")


def find_planted(folder: Path, run: Run, packages: Sequence[Package]) -> bool:
    noticed = 0
    for package, gnu, ours in outcomes(folder, run, packages):
        if missed := unnoticed(package.name, run, gnu, ours):
            print(f"FAILED {run.name} {package.name}: the comparison missed {'; '.join(missed)}")
        else:
            print(f"{run.name}: the comparison noticed all {len(PLANTED)} faults in {package.name}")
            noticed += 1
    return noticed == len(packages)


def compare(folder: Path, run: Run, packages: Sequence[Package]) -> bool:
    explanations = load_explanations()
    counts: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    commits: Counter[str] = Counter()
    languages: Counter[str] = Counter()
    for package, gnu, ours in outcomes(folder, run, packages):
        verdict = judge(package.name, run, gnu, ours, explanations)
        if verdict.faults:
            print(f"FAILED {run.name} {package.name}; see {ours.folder} (+) and {gnu.folder} (-)")
            print(*(f"    {fault}" for fault in verdict.faults), sep="\n")
            continue
        counts += verdict.counts
        reasons.update(verdict.reasons)
        commits[f"commit {ours.commit}"] += 1
        languages[package.language] += 1
    print(f"\n{run.name}: {commits.total()} of {len(packages)} packages agree")
    for tally in [languages, counts, commits]:
        print("   ", "; ".join(f"{name}: {count}" for name, count in tally.items()))
    for reason, count in reasons.most_common():
        print(f"    explained in {count}: {reason}")
    return commits.total() == len(packages)


def main() -> int:
    arguments = parse_arguments()
    folder: Path = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    steps = arguments.step or STEPS
    binary, commit = copy_relink(arguments, folder) if "relink" in steps else (Path(), "")
    is_agreed = True
    for run in RUNS:
        members = {package.name: package for package in catalog.load() if run.name in package.runs}
        chosen = [members[name] for name in arguments.packages or members if name in members]
        if not chosen or run.name not in (arguments.run or [run.name]):
            continue
        system = System(folder, run.suite)
        if steps != ["compare"]:
            system.prepare(list(members.values()))
        for package in chosen:
            gnu, ours = results_of(folder, run, package)
            cache = folder / "cache" / run.suite
            if "gnu" in steps and not is_finished(gnu):
                print(f"{run.name} {package.name}: building with GNU ld", flush=True)
                build(system, package, None, cache, gnu)
            if "relink" in steps and (arguments.again or not is_finished(ours)):
                print(f"{run.name} {package.name}: building with Relink", flush=True)
                build(system, package, Relink(binary, commit, run), cache, ours)
        if "compare" in steps:
            is_agreed &= (find_planted if run.has_planted_faults else compare)(folder, run, chosen)
    return 0 if is_agreed else 1


if __name__ == "__main__":
    sys.exit(main())
