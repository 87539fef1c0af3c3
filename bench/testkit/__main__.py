"""Races the test kit against GoogleTest, doctest, CTest and nextest, and prints Markdown tables.

    python3 bench/testkit [--relink PATH] [--only frameworks|isolation|libraries|ctest|nextest]

Needs g++, cmake, hyperfine, cargo-nextest, and Debian's libgtest-dev, doctest-dev and catch2. Every
program is checked to have passed all of its tests before it is timed.
"""

import argparse
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import projects
from measure import JOBS, race, require, seconds, table

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = f"-I{shlex.quote(str(ROOT / 'include'))}"
TESTS_IN_A_FILE = 1000


@dataclass(frozen=True)
class Framework:
    name: str
    compiler: str
    header: str
    test: str
    main: str
    libraries: str
    # What it prints when this many tests have passed.
    success: str


OURS = (
    "relink/test.h",
    "UTEST({set}, {name}) {{ ASSERT_EQ(twice({n}), {double}); }}",
    "#include <relink/test.h>\nUTEST_MAIN()",
    "",
    "] {} passed, 0 failed",
)
RELINK_CPP = Framework("Relink, C++", "g++ -x c++", *OURS)
RELINK_C = Framework("Relink, C", "gcc -x c", *OURS)
GOOGLETEST = Framework(
    "GoogleTest",
    "g++ -x c++",
    "gtest/gtest.h",
    "TEST({set}, {name}) {{ ASSERT_EQ(twice({n}), {double}); }}",
    "",
    "-lgtest_main -lgtest",
    r"PASSED  \] {} tests",
)
DOCTEST = Framework(
    "doctest",
    "g++ -x c++",
    "doctest/doctest.h",
    'TEST_CASE("{set}.{name}") {{ REQUIRE_EQ(twice({n}), {double}); }}',
    "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>",
    "",
    r"test cases: .* {} passed \| 0 failed",
)


def write_tests(framework: Framework, numbers: range, path: str) -> None:
    tests = (framework.test.format(set=f"set{n // 100}", name=f"t{n}", n=n, double=2 * n) for n in numbers)
    Path(path).write_text(f"#include <{framework.header}>\nint twice(int);\n" + "\n".join(tests) + "\n")


def build(framework: Framework, count: int, program: str) -> tuple[float, float]:
    """The seconds that the whole program took, one step at a time, and the share of its test files."""
    starts = range(0, count, TESTS_IN_A_FILE)
    for start in starts:
        write_tests(framework, range(start, min(count, start + TESTS_IN_A_FILE)), f"tests{start}.txt")
    Path("main.txt").write_text(framework.main + "\nint twice(int n) { return 2 * n; }\n")
    tests = sum(seconds(f"{framework.compiler} {INCLUDE} -c tests{start}.txt") for start in starts)
    objects = " ".join(f"tests{start}.o" for start in starts)
    rest = seconds(f"{framework.compiler} {INCLUDE} -c main.txt")
    rest += seconds(f"{framework.compiler.split()[0]} main.o {objects} {framework.libraries} -o {program}")
    require(f"./{program}", framework.success.format(count))
    return tests + rest, tests


def frameworks() -> None:
    entrants = [RELINK_CPP, RELINK_C, GOOGLETEST, DOCTEST]
    Path("empty.cc").write_text("int main() {}\n")
    seconds("g++ empty.cc -Wl,--no-as-needed -o empty")
    for count, builds, runs in [(10, 5, 100), (10_000, 1, 5)]:
        rounds = [[build(entrant, count, f"p{i}") for i, entrant in enumerate(entrants)] for _ in range(builds)]
        *run_times, floor = race([*(f"./p{i}" for i in range(len(entrants))), "./empty"], runs)
        rows = [
            [entrant.name, *(f"{median(times):.3f}" for times in zip(*built)), f"{run_time:.2f}"]
            for entrant, built, run_time in zip(entrants, zip(*rounds), run_times)
        ]
        rows.append(["An empty program that loads libstdc++", "", "", f"{floor:.2f}"])
        table([f"{count:,} tests", "Build, s", "Of which test files, s", "Run, ms"], rows)


def isolation(relink: str) -> None:
    count = TESTS_IN_A_FILE
    build(RELINK_CPP, count, "program")
    Path("twice.cc").write_text("int twice(int n) { return 2 * n; }\n")
    seconds(f"g++ {INCLUDE} -shared -fPIC twice.cc -x c++ tests0.txt -o library.so")
    # What gtest_discover_tests writes.
    names = subprocess.check_output(["./program", "--list-tests"], text=True).split()
    Path("CTestTestfile.cmake").write_text("".join(f"add_test({n} ./program --gtest_filter={n})\n" for n in names))
    commands = [f"ctest -j{JOBS}", *(f"test -j{JOBS} {path}" for path in ["program", "library.so", "--no-fork program"])]
    runnable = [commands[0], *(f"{relink} {command}" for command in commands[1:])]
    for command in runnable:
        require(command, f"0 tests failed out of {count}|^{count} passed, 0 failed")
    times = race(runnable, runs=1)
    labels = [commands[0], *(f"relink {command}" for command in commands[1:])]
    rows = ([f"`{label}`", f"{ms:.0f}", f"{times[0] / ms:.1f}x"] for label, ms in zip(labels, times))
    table([f"{count:,} tests, a process for each", "ms", "Speed"], rows)


def libraries(relink: str) -> None:
    parts, functions, suites = 64, 1000, 21
    for part in range(parts):
        # One chain of calls runs through every file, so that a static link needs all of them.
        chain = [f"int f{part}_{n}(int x) {{ return x ? f{part}_{n + 1}(x - 1) + 1 : 0; }}" for n in range(functions)]
        last = f"int f{part}_{functions}(int x) {{ int f{(part + 1) % parts}_0(int); return f{(part + 1) % parts}_0(x); }}"
        Path(f"part{part}.c").write_text("\n".join([last, *reversed(chain)]) + "\n")
        seconds(f"gcc -g -fPIC -c part{part}.c")
    Path("twice.c").write_text("int f0_0(int);\nint twice(int n) { return 2 * f0_0(n); }\n")
    Path("main.c").write_text(RELINK_C.main + "\n")
    seconds(f"gcc -g -fPIC {INCLUDE} -c twice.c main.c")
    objects = " ".join(["twice.o", *(f"part{part}.o" for part in range(parts))])
    seconds(f"ar rcs libcode.a {objects}")
    for suite in range(suites):
        write_tests(RELINK_C, range(suite * 10, suite * 10 + 10), f"suite{suite}.c")
        seconds(f"gcc -g -fPIC {INCLUDE} -c suite{suite}.c")

    static, shared = Path("static"), Path("shared")
    static.mkdir()
    shared.mkdir()
    static_links = [seconds(f"gcc suite{n}.o main.o libcode.a -o static/suite{n}") for n in range(suites)]
    code_link = seconds(f"gcc -shared {objects} -o shared/libcode.so")
    shared_links = [seconds(f"gcc -shared suite{n}.o -o shared/suite{n}.so") for n in range(suites)]
    commands = [f"{relink} test static", f"{relink} test --with shared/libcode.so shared"]
    for command in commands:
        require(command, f"^{suites * 10} passed, 0 failed")
    forms = [("Static programs", static, static_links, 0.0), ("Test libraries", shared, shared_links, code_link)]
    rows = (
        [
            name,
            f"{sum(links) + extra:.2f}",
            f"{median(links) * 1000:.0f}",
            f"{sum(file.stat().st_size for file in folder.iterdir()) / 2**20:.1f}",
            f"{ms:.0f}",
        ]
        for (name, folder, links, extra), ms in zip(forms, race(commands, runs=1))
    )
    subject = f"{suites} suites over {parts * functions:,} functions"
    table([subject, "Link all, s", "Link one suite, ms", "Disk, MiB", "`relink test`, ms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--relink", type=Path, default=ROOT / "target/release/relink")
    parser.add_argument("--only", choices=["frameworks", "isolation", "libraries", "ctest", "nextest"])
    arguments = parser.parse_args()
    if arguments.only != "frameworks" and not arguments.relink.exists():
        parser.error(f"{arguments.relink} is missing: run cargo build --release")
    relink = shlex.quote(str(arguments.relink.resolve()))
    benchmarks: dict[str, Callable[[], None]] = {
        "frameworks": frameworks,
        "isolation": lambda: isolation(relink),
        "libraries": lambda: libraries(relink),
        "ctest": lambda: projects.against_ctest(relink),
        "nextest": lambda: projects.against_nextest(relink),
    }
    for name, benchmark in benchmarks.items():
        if arguments.only in (None, name):
            with tempfile.TemporaryDirectory(prefix="relink-bench-") as folder:
                os.chdir(folder)
                benchmark()
                os.chdir(ROOT)


if __name__ == "__main__":
    main()
