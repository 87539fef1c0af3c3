"""Shows whether an update's cost follows the edit or the program, and whether the state stays bounded."""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).resolve().parents[1] / "link"))

from race import adopt_orphans, find_relink, run_alone
from shapes import SHAPES, Shape, deep
from tables import MIB, figure, machine, table

SMALL, LARGE = 30, 300
MAX_GROWTH, MAX_SHARE_OF_PLAIN = 1.5, 1.25


def assemble(source: str, cache: Path) -> Path:
    path = cache / f"{hashlib.sha256(source.encode()).hexdigest()}.o"
    if not path.exists():
        subprocess.run(["as", "-o", path], input=source, text=True, check=True)
    return path


class Program:
    def __init__(self, shape: Shape, units: int, relink: list[str], folder: Path) -> None:
        self.shape, self.units, self.folder, self.cache = shape, units, folder / "build", folder / "objects"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        self.cache.mkdir(exist_ok=True)
        names = [f"{unit}.o" for unit in range(units)]
        for unit in range(-1, units):
            os.link(assemble(shape.source(unit, units, False), self.cache), self.object(unit))
        if shape.is_archived:
            subprocess.run(["ar", "qcs", "all.a", *names], cwd=self.folder, check=True)
        inputs = ["start.o", *(["all.a"] if shape.is_archived else names)]
        self.command = [*relink, "--gc-sections", "--eh-frame-hdr", *shape.options, *inputs]

    def object(self, unit: int) -> Path:
        return self.folder / ("start.o" if unit < 0 else f"{unit}.o")

    def replace(self, unit: int, source: Path) -> None:
        self.object(unit).unlink()
        shutil.copyfile(source, self.object(unit))

    def link(self, *options: str) -> tuple[float, str]:
        """The milliseconds, and the kind of link."""
        log = self.folder / "log"
        log.write_text("")
        return run_alone([*self.command, *options], self.folder, log)[0], json.loads(log.read_text())["mode"]

    def state_size(self) -> int:
        files = (self.folder / "state").rglob("*")
        return sum(path.stat().st_size for path in files if path.name in ("state", "root", "checksums"))


def time_edit(program: Program, rounds: int) -> tuple[float, float, set[str]]:
    """For the slower direction of the edit, its time and its share of a plain link's; and the kinds of link."""
    unit = -1 if program.shape.edits_start else program.units // 2
    versions = [
        assemble(program.shape.source(unit, program.units, each), program.cache) for each in (True, False)
    ]
    time.sleep(0.02)
    program.link("--incremental", "-o", "updated")
    updates: list[list[float]] = [[], []]
    plain: list[list[float]] = [[], []]
    modes = set()
    for step in range(2 * rounds):
        program.replace(unit, versions[step % 2])
        # As after a compiler, the object's time is in the past.
        time.sleep(0.02)
        ms, mode = program.link("--incremental", "-o", "updated")
        updates[step % 2].append(ms)
        modes.add(mode)
        plain[step % 2].append(program.link("-o", "plain")[0])
    return max(map(median, updates)), max(median(u) / median(p) for u, p in zip(updates, plain)), modes


def endure(program: Program, count: int) -> bool:
    """Each update renames twenty functions, changes a string, and gives an object a new name."""
    sizes, full_links = [], 0
    for step in range(count + 1):
        names = [f"renamed_{step}_{n}" for n in range(15 + step % 11)]
        source = "".join(f'.section .text.{name},"axR"\n.globl {name}\n{name}: call leaf\n' for name in names)
        source += f'.section .rodata.str1.1,"aMSR",@progbits,1\n.string "{step}"\n'
        extra = program.folder / f"extra{step}.o"
        subprocess.run(["as", "-o", extra], input=source, text=True, check=True)
        full_links += program.link("--incremental", "-o", "updated", extra.name)[1] == "full" and step > 0
        extra.unlink()
        if step % max(count // 5, 1) == 0:
            sizes.append((step, program.state_size()))
    table([["Updates", "State, MiB"], *([str(step), figure(size / MIB)] for step, size in sizes)])
    print(f"Full links among them: {full_links}")
    return sizes[-1][1] <= 1.05 * sizes[len(sizes) // 2][1]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 bench/scale", description=__doc__)
    add = parser.add_argument
    add(
        "--folder",
        type=Path,
        default=Path.home() / ".cache/relink-bench/scale",
        help="for inputs and outputs",
    )
    add("--relink", type=Path, help="the binary to time (default: a release build of this checkout)")
    add("--rounds", type=int, default=5, help="timings of each edit (default: %(default)s)")
    add("--only", metavar="TEXT", default="", help="only the shapes with this in their names")
    add("--updates", type=int, metavar="N", help="instead, watch the state's size over N updates")
    options = parser.parse_args()
    relink, folder = find_relink(options.relink), options.folder.resolve()
    adopt_orphans()
    print(machine())
    if options.updates:
        return int(not endure(Program(Shape("", deep), 5, relink, folder), options.updates))

    rows = [["Edit", f"{SMALL} objects, ms", f"{LARGE} objects, ms", "Growth", "Of a plain link", "Links"]]
    misses = []
    for shape in (shape for shape in SHAPES if options.only in shape.name):
        small, large = (time_edit(Program(shape, n, relink, folder), options.rounds) for n in (SMALL, LARGE))
        growth, share = large[0] / small[0], max(small[1], large[1])
        modes = ", ".join(sorted(small[2] | large[2]))
        rows.append(
            [shape.name, figure(small[0]), figure(large[0]), f"{figure(growth)}x", f"{figure(share)}x", modes]
        )
        if share > MAX_SHARE_OF_PLAIN or growth > MAX_GROWTH and not shape.is_large:
            misses.append(shape.name)
    table(rows)
    print(
        f"Growth over {MAX_GROWTH}x, or over {MAX_SHARE_OF_PLAIN}x a plain link: {'; '.join(misses) or 'none'}"
    )
    return 1 if misses else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (LookupError, OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
