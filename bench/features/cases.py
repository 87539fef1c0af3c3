"""The links to race: each feature on whole programs, and generated inputs for the rest."""

import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from workload import capture, write_if_changed

EXPORTS, OBJECTS, PATTERNS, ERRORS, UNITS = 500_000, 100, 4000, 10_000, 200

UNIT = """
#include <cstdio>
#include <functional>
#include <map>
#include <sstream>
#include <unordered_map>
#include <vector>
extern int total;
template <int N> static int work() {
    std::map<std::string, std::vector<int>> lists{{"a", {N}}};
    std::unordered_map<int, std::function<int()>> calls{{N, [&] { return int(lists.size()); }}};
    std::ostringstream text;
    text << calls[N]();
    return int(text.str().size());
}
static int added = total += work<1>() * work<2>() * work<3>();
"""
MAIN = '#include <cstdio>\nint total;\nint main() { std::printf("%d\\n", total); }\n'


@dataclass(frozen=True)
class Case:
    name: str
    arguments: list[str]
    # Whether the feature had its effect, given the output and what the linker printed.
    has_effect: Callable[[Path, str], bool]
    exit_code: int = 0


@dataclass(frozen=True)
class Program:
    name: str
    arguments: list[str]
    # What it prints, if it can be run with no arguments.
    answer: str | None = None


def section(output: Path, name: str) -> list[str]:
    """The fields of a section's header from its name on; empty if there is none."""
    rows = (line.partition("]")[2].split() for line in capture("readelf", "-SW", output).splitlines())
    return next((row for row in rows if row[:1] == [name]), [])


def code_size(output: Path) -> int:
    return int(section(output, ".text")[4], 16)


def generated_program(folder: Path, name: str, units: int) -> Program:
    """C++ with the tables that `--gdb-index` and `--icf=safe` read. Each unit is a copy of the first."""
    flags = ["-g", "-ggnu-pubnames", "-faddrsig", "-ffunction-sections", "-fPIE", "-c"]
    for stem, text in ("unit", UNIT), ("main", MAIN):
        write_if_changed(folder / f"{stem}.cc", text)
        if not (folder / f"{stem}.o").exists():
            compiler = shutil.which("clang++") or "clang++-22"
            capture(compiler, *flags, f"{stem}.cc", folder=folder)
    objects = [
        str(shutil.copyfile(folder / "unit.o", folder / f"unit-{number}.o")) for number in range(units)
    ]
    driver = ["g++", "-###", "-fno-use-linker-plugin", str(folder / "main.o"), *objects]
    lines = subprocess.run(driver, check=True, capture_output=True, text=True).stderr.splitlines()
    return Program(name, shlex.split(next(line for line in lines if "collect2" in line))[1:], f"{units}\n")


def saved_program(folder: Path) -> Program:
    """From `bench/link --save-replay`."""
    return Program(folder.name, shlex.split((folder / "args").read_text()))


def of_program(program: Program, folder: Path, plain: Path) -> Iterator[Case]:
    """`plain` is the program, linked with none of the features."""

    def case(name: str, more: list[str], has_effect: Callable[[Path], object]) -> Case:
        def check(output: Path, printed: str) -> bool:
            # Some linkers only warn of an option that they lack.
            if any(word in printed for word in more) or not has_effect(output):
                return False
            return program.answer is None or capture(output) == program.answer

        return Case(f"{program.name}: {name}", program.arguments + more, check)

    def option(text: str, has_effect: Callable[[Path], object]) -> Case:
        return case(text, [text], has_effect)

    yield case("none", [], Path.exists)
    files = [word for word in program.arguments if word.endswith((".o", ".a", ".rlib"))]
    yield Case(
        f"{program.name}: -r", ["-r", *files], lambda output, _: "REL " in capture("readelf", "-h", output)
    )
    for mode in "safe", "all":
        yield option(f"--icf={mode}", lambda output: code_size(output) <= code_size(plain))
    if section(plain, ".debug_info"):
        for kind in "zlib", "zstd":
            yield option(
                f"--compress-debug-sections={kind}", lambda output: "C" in section(output, ".debug_info")
            )
        yield option("--gdb-index", lambda output: section(output, ".gdb_index"))
    yield option("--emit-relocs", lambda output: section(output, ".rela.text"))

    def took_map(_: Path) -> bool:
        size = (folder / "map").stat().st_size if (folder / "map").exists() else 0
        (folder / "map").unlink(missing_ok=True)
        return size > 0

    yield case("-Map", [f"-Map={folder / 'map'}"], took_map)
    # GNU ld's own layout, with a section that shows whether the script was followed.
    script = capture("ld.bfd", "-pie", "--verbose").split("=" * 50)[1]
    write_if_changed(folder / "full.ld", script.replace("  .data1 ", "  .scripted : { LONG(1) }\n  .data1 "))
    yield case("a full script", ["-T", str(folder / "full.ld")], lambda output: section(output, ".scripted"))


def assemble(path: Path, text: str) -> str:
    if not path.exists():
        subprocess.run(["as", "--noexecstack", "-o", path], input=text, text=True, check=True)
    return str(path)


def generated(folder: Path) -> Iterator[Case]:
    def name(number: int) -> str:
        return f"library_part{number // 100}_function{number % 100}"

    def exports(output: Path) -> int:
        return capture("nm", "-D", "--defined-only", "-p", output).count("library_part")

    share = EXPORTS // OBJECTS
    objects = []
    for first in range(0, EXPORTS, share):
        names = map(name, range(first, first + share))
        text = "".join(f".globl {name}\n.type {name}, %function\n{name}: ret\n" for name in names)
        objects.append(assemble(folder / f"exports-{first}.o", text))
    library = ["-shared", "--hash-style=gnu"]
    yield Case(f"{EXPORTS:,} exports", library + objects, lambda output, _: exports(output) == EXPORTS)

    # Of the first 100,000 names, half of the patterns take ten each, and the others one.
    wildcards = [f"library_part{number // 2}_function{1 + number % 2}?" for number in range(PATTERNS // 2)]
    exact = [f"library_part{number // 2}_function{50 + number % 2}" for number in range(PATTERNS // 2)]
    write_if_changed(
        folder / "versions", "V1 { global:\n" + ";\n".join(wildcards + exact) + ";\nlocal: *; };\n"
    )
    yield Case(
        f"a version script of {PATTERNS:,} patterns",
        [*library, f"--version-script={folder / 'versions'}", *objects[: 100_000 // share]],
        lambda output, _: exports(output) == 11 * PATTERNS // 2,
    )

    share = ERRORS // OBJECTS
    broken = [assemble(folder / "start.o", ".globl _start\n_start: ret\n")]
    for first in range(0, ERRORS, share):
        text = ".data\n" + "".join(f".quad {name(number)}\n" for number in range(first, first + share))
        broken.append(assemble(folder / f"broken-{first}.o", text))
    yield Case(f"{ERRORS:,} errors", broken, lambda _, printed: "library_part" in printed, 1)
    yield Case(
        f"{ERRORS:,} errors, all shown",
        ["--error-limit=0", *broken],
        lambda _, printed: printed.count("library_part") >= ERRORS,
        1,
    )
