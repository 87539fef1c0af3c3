"""Races Relink against GNU ld and lld on firmware, boots each image, and compares their sizes."""

import argparse
import random
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "link"))

from images import IMAGES, Board, Image
from race import Linker, Result, adopt_orphans, find_relink, run_alone
from stand_in import find_lld
from tables import figure, machine, table
from workload import capture

RELINK, GNU, LLD = NAMES = "Relink", "GNU ld", "lld"
# How many times as fast as each peer Relink is meant to be.
GOALS = {GNU: 5, LLD: 2}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 bench/firmware", description=__doc__)
    add = parser.add_argument
    add("--relink", type=Path, help="the binary to race (default: a release build of this checkout)")
    add("--folder", type=Path, default=Path.home() / ".cache/relink-bench/firmware", help="for the files")
    add("--rounds", type=int, default=7, help="timings of each linker on each link (default: %(default)s)")
    add("--only", action="append", choices=[image.name for image in IMAGES], help="only this image")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def boot(board: Board, image: Path) -> str:
    quiet = "-display none -serial none -monitor none -semihosting -kernel"
    command = [*board.qemu.split(), *quiet.split(), str(image)]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10)
    if ended.returncode:
        raise RuntimeError(f"{image} ended with {ended.returncode}: {ended.stdout}{ended.stderr}")
    return ended.stdout + ended.stderr


def footprint(board: Board, image: Path) -> tuple[int, int]:
    """The bytes of flash and of RAM, by binutils."""
    text, data, bss = map(int, capture(f"{board.triple}-size", image).splitlines()[1].split()[:3])
    return text + data, data + bss


class Contest:
    """One image, and the linkers that can link it."""

    def __init__(self, image: Image, relink: list[str], folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        self.folder = folder
        self.arguments = image.link_arguments(folder)
        # For profiling: relink ld @arguments
        (folder / "arguments").write_text(shlex.join(self.arguments))
        gnu = [f"{image.board.triple}-ld"]
        self.linkers = []
        self.sizes = {}
        printed = {}
        for linker in (Linker(GNU, gnu), Linker(RELINK, relink), Linker(LLD, [find_lld()])):
            try:
                self.link(linker, [])
                printed[linker.name] = boot(image.board, self.output(linker))
                if not printed[GNU] or printed[linker.name] != printed[GNU]:
                    raise RuntimeError(f"the images of {image.name} printed {printed}")
            except (RuntimeError, subprocess.TimeoutExpired) as error:
                if linker.name != LLD:
                    raise
                print(f"lld is left out of {image.name}: {error}", file=sys.stderr)
                continue
            self.linkers.append(linker)
            self.sizes[linker.name] = footprint(image.board, self.output(linker))

    def output(self, linker: Linker) -> Path:
        return self.folder / f"{linker.name.split()[0].lower()}.elf"

    def link(self, linker: Linker, options: list[str]) -> float:
        for stale in (self.output(linker), self.folder / "map"):
            stale.unlink(missing_ok=True)
        command = [*linker.command, *self.arguments, *options, "-o", str(self.output(linker))]
        return run_alone(command, self.folder, self.folder / "log")[0]

    def race(self, options: list[str], rounds: int) -> dict[str, float]:
        results = {linker.name: Result() for linker in self.linkers}
        shuffler = random.Random(1)
        for _ in range(rounds):
            for linker in shuffler.sample(self.linkers, len(self.linkers)):
                results[linker.name].times.append(self.link(linker, options))
        return {name: result.ms for name, result in results.items()}


def main() -> int:
    options = parse_arguments()
    adopt_orphans()
    relink = find_relink(options.relink)
    print(machine())
    times = [["Link", *(f"{name}, ms" for name in NAMES), *(f"As fast as {peer}" for peer in GOALS)]]
    sizes = [["Bytes of flash / RAM", *NAMES]]
    misses = []
    for image in IMAGES:
        if options.only and image.name not in options.only:
            continue
        contest = Contest(image, relink, options.folder.resolve() / image.name)
        shown = {name: f"{flash:,} / {ram:,}" for name, (flash, ram) in contest.sizes.items()}
        sizes.append([image.name, *(shown.get(name, "-") for name in NAMES)])
        if any(own > gnu for own, gnu in zip(contest.sizes[RELINK], contest.sizes[GNU])):
            misses.append(f"{image.name} is larger than with {GNU}")
        for name, extra in ((image.name, []), (f"{image.name}, with a map", ["-Map=map"])):
            ms = contest.race(extra, options.rounds)
            ratios = {peer: ms[peer] / ms[RELINK] for peer in GOALS if peer in ms}
            misses += [f"{name} against {peer}" for peer, ratio in ratios.items() if ratio < GOALS[peer]]
            row = [name, *(figure(ms[linker]) if linker in ms else "-" for linker in NAMES)]
            times.append([*row, *(f"{ratios[peer]:.1f}x" if peer in ratios else "-" for peer in GOALS)])
    table(times)
    table(sizes)
    print(f"Short of the goals: {'; '.join(misses) or 'none'}")
    return 1 if misses else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error}\n{error.stderr or ''}")
    except (LookupError, OSError, RuntimeError, subprocess.TimeoutExpired) as error:
        sys.exit(f"error: {error}")
