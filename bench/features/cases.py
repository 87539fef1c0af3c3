"""The links to race: each feature on whole programs, and generated inputs for the rest."""

import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from workload import capture, write_if_changed

EXPORTS, OBJECTS, PATTERNS, ERRORS, UNITS = 500_000, 100, 4000, 10_000, 200
FUNCTIONS, DESCRIPTIONS, SECTIONS = 100_000, 10_000, 70_000
AARCH64 = "aarch64-linux-gnu"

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
    # What runs it, if it is for another CPU.
    emulator: tuple[str, ...] = ()


def section(output: Path, name: str) -> list[str]:
    """The fields of a section's header from its name on; empty if there is none."""
    rows = (line.partition("]")[2].split() for line in capture("readelf", "-SW", output).splitlines())
    return next((row for row in rows if row[:1] == [name]), [])


def code_size(output: Path) -> int:
    return int(section(output, ".text")[4], 16)


def generated_program(folder: Path, name: str, units: int, target: str = "x86_64-linux-gnu") -> Program:
    """C++ with the tables that `--gdb-index` and `--icf=safe` read. Each unit is a copy of the first."""
    folder /= target
    folder.mkdir(exist_ok=True)
    flags = [f"--target={target}", "-g", "-ggnu-pubnames", "-faddrsig", "-ffunction-sections", "-fPIE", "-c"]
    for stem, text in ("unit", UNIT), ("main", MAIN):
        write_if_changed(folder / f"{stem}.cc", text)
        if not (folder / f"{stem}.o").exists():
            compiler = shutil.which("clang++") or "clang++-22"
            capture(compiler, *flags, f"{stem}.cc", folder=folder)
    objects = [
        str(shutil.copyfile(folder / "unit.o", folder / f"unit-{number}.o")) for number in range(units)
    ]
    driver = [f"{target}-g++", "-###", "-fno-use-linker-plugin", str(folder / "main.o"), *objects]
    lines = subprocess.run(driver, check=True, capture_output=True, text=True).stderr.splitlines()
    arguments = shlex.split(next(line for line in lines if "collect2" in line))[1:]
    emulator = ("qemu-aarch64", "-L", f"/usr/{target}") if target == AARCH64 else ()
    return Program(name, arguments, f"{units}\n", emulator)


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
            return program.answer is None or capture(*program.emulator, output) == program.answer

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
    gnu_ld = f"{AARCH64}-ld.bfd" if "AArch64" in capture("readelf", "-h", plain) else "ld.bfd"
    text = capture(gnu_ld, "-pie", "--verbose").split("=" * 50)[1]
    script = plain.with_suffix(".ld")
    write_if_changed(script, text.replace("  .data1 ", "  .scripted : { LONG(1) }\n  .data1 "))
    yield case("a full script", ["-T", str(script)], lambda output: section(output, ".scripted"))


def assemble(path: Path, text: str, assembler: str = "as") -> str:
    if not path.exists():
        subprocess.run([assembler, "--noexecstack", "-o", path], input=text, text=True, check=True)
    return str(path)


def layouts(folder: Path) -> Iterator[Case]:
    """Links whose cost is in placing things."""

    def objects(stem: str, count: int, text: Callable[[int], str], assembler: str = "as") -> list[str]:
        share = count // OBJECTS
        parts = ((first, "".join(map(text, range(first, first + share)))) for first in range(0, count, share))
        files = [assemble(folder / f"{stem}-{first}.o", part, assembler) for first, part in parts]
        return ["-e", "f0", "--no-gc-sections", *files]

    def addresses(output: Path) -> dict[str, int]:
        rows = map(str.split, capture("nm", "-p", "--defined-only", output).splitlines())
        return {name: int(address, 16) for address, _, name in rows}

    def function(number: int, section: str, code: str = "ret") -> str:
        return f'.section {section},"ax"\n.globl f{number}\nf{number}: {code}\n'

    # As a profile orders a program's hot functions.
    hot = [f"f{number * 7919 % FUNCTIONS}" for number in range(DESCRIPTIONS)]
    lines = "".join(f"*(.text.{name} .text.{name}.*)\n" for name in hot)
    script = folder / "hot.ld"
    write_if_changed(script, f"SECTIONS {{ . = 0x10000; .text : {{\n{lines}*(.text .text.*) }} }}\n")
    yield Case(
        f"a script of {DESCRIPTIONS:,} input descriptions",
        ["-T", str(script), *objects("functions", FUNCTIONS, lambda n: function(n, f".text.f{n}"))],
        lambda output, _: sorted(hot, key=addresses(output).__getitem__) == hot,
    )
    yield Case(
        f"{SECTIONS:,} output sections",
        objects("sections", SECTIONS, lambda n: function(n, f"s{n}", f"lea __start_s{n}(%rip), %rax")),
        lambda output, _: bool(section(output, f"s{SECTIONS - 1}")),
    )

    def far_call(number: int) -> str:
        return function(number, f".text.f{number}", f"bl f{number * 7919 % FUNCTIONS}\n.balign 4\n.skip 2044")

    yield Case(
        "AArch64: 200 MB of code with range thunks",
        ["-m", "aarch64linux", *objects("far", FUNCTIONS, far_call, f"{AARCH64}-as")],
        lambda output, _: code_size(output) > 2048 * FUNCTIONS,
    )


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
