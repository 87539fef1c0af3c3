"""Races `relink test` against CTest and nextest. Every entrant starts a fresh process for each test."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from measure import JOBS, require, table, timings

GENERATED = 1000
SAMPLES = "/usr/src/googletest/googletest/samples"
CRATES = [("regex-syntax", "0.8.11")]

CATCH2 = "#include <catch2/catch.hpp>"
DOCTEST = "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>"
CASE = 'TEST_CASE("t{n}") {{ CHECK({n} >= 0); }}'


def quietly(*command: str) -> None:
    subprocess.run(command, check=True, capture_output=True)


def generated(start: str, test: str) -> str:
    return start + "\n" + "".join(test.format(n=n) + "\n" for n in range(GENERATED))


def count_of(relink_command: str) -> int:
    """How many tests it passes. None may fail."""
    printed = subprocess.run(relink_command, shell=True, check=True, capture_output=True, text=True).stdout
    found = re.search(r"^(\d+) passed, 0 failed", printed, re.MULTILINE)
    assert found, printed
    return int(found[1])


def compare(name: str, count: int, commands: list[str]) -> list[list[str]]:
    """Two rows of a table: elapsed time and processor time. The first command is the rival."""
    measures = zip(["Elapsed", "Processor"], zip(*timings(commands, runs=1, rounds=3)))
    return [
        [name, f"{count:,}", measure, f"{theirs:,.0f}", *(f"{ms:,.0f} ({theirs / ms:.1f}x)" for ms in others)]
        for measure, (theirs, *others) in measures
    ]


def bare_starts(build: Path) -> str:
    """A command that starts the tests as CTest does, but neither watches nor reports: no runner can beat it."""
    listing = subprocess.check_output(["ctest", "--show-only=json-v1"], cwd=build)
    commands = [test["command"] for test in json.loads(listing)["tests"]]
    program, *arguments = commands[0]
    (build / "arguments").write_text("\0".join(word for command in commands for word in command[1:]))
    return f"xargs -0 -a {build}/arguments -P{JOBS} -n{len(arguments)} {program}"


def against_ctest(relink: str) -> None:
    """Each framework's own CMake module registers the tests one by one."""
    googletest = "find_package(GTest)\ntarget_link_libraries(t GTest::gtest_main)\ngtest_discover_tests(t)"
    samples = " ".join([f"{SAMPLES}/sample{n}_unittest.cc" for n in range(1, 9)] + [f"{SAMPLES}/sample{n}.cc" for n in (1, 2, 4)])
    suites = [
        ("GoogleTest's samples", "", f"target_sources(t PRIVATE {samples})\n{googletest}"),
        ("GoogleTest", generated("#include <gtest/gtest.h>", "TEST(a, t{n}) {{ EXPECT_GE({n}, 0); }}"), googletest),
        ("doctest", generated(DOCTEST, CASE), "find_package(doctest)\ninclude(${doctest_DIR}/doctest.cmake)\ndoctest_discover_tests(t)"),
        (
            "Catch2",
            generated(CATCH2, CASE),
            "find_package(Catch2)\ninclude(Catch)\ntarget_link_libraries(t Catch2::Catch2WithMain)\ncatch_discover_tests(t)",
        ),
    ]
    rows = []
    for number, (name, source, registration) in enumerate(suites):
        folder = Path(f"suite{number}")
        folder.mkdir()
        (folder / "t.cc").write_text(source)
        start = "cmake_minimum_required(VERSION 3.20)\nproject(t CXX)\nenable_testing()\ninclude(GoogleTest)"
        (folder / "CMakeLists.txt").write_text(f"{start}\nadd_executable(t t.cc)\n{registration}\n")
        quietly("cmake", "-S", str(folder), "-B", f"{folder}/build")
        quietly("cmake", "--build", f"{folder}/build")
        commands = [f"ctest -j{JOBS} --test-dir {folder}/build", f"{relink} test -j{JOBS} {folder}/build"]
        count = count_of(commands[1])
        require(commands[0], rf"100% tests passed.* out of {count}\n")
        rows += compare(name, count, [*commands, bare_starts(folder / "build")])
    table(["Suite", "Tests", "Time, ms", f"`ctest -j{JOBS}`", "`relink test`", "Bare starts"], rows)


def unpack(package: str, version: str) -> Path:
    # `cargo info` downloads and unpacks the package.
    quietly("cargo", "info", f"{package}@{version}")
    registry = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry/src"
    return Path(shutil.copytree(next(registry.glob(f"*/{package}-{version}")), package))


def against_nextest(relink: str) -> None:
    """Both ask Cargo to build first, and find nothing to do. nextest runs no doctests, so neither does Relink."""
    Path("generated/src").mkdir(parents=True)
    Path("generated/Cargo.toml").write_text('[package]\nname = "generated"\nedition = "2021"\n')
    Path("generated/src/lib.rs").write_text(generated("", "#[test] fn t{n}() {{ assert!({n} >= 0) }}"))
    rows = []
    for folder in [Path("generated"), *(unpack(*crate) for crate in CRATES)]:
        commands = [
            f"cargo nextest run -j{JOBS} --manifest-path {folder}/Cargo.toml",
            f"{relink} test -j{JOBS} --cargo-args=--tests {folder}",
        ]
        count = count_of(commands[1])
        require(commands[0], f"{count} tests run: {count} passed")
        rows += compare(folder.name, count, commands)
    table(["Crate", "Tests", "Time, ms", "`cargo nextest run`", "`relink test`"], rows)
