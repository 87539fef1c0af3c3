"""Times what `relink build` adds to a build, and every subcommand on programs of three sizes.

usage: python3 bench/commands [--relink PATH] [--objects 2 200 2000] [--only overhead|subcommands]
"""

import argparse
import os
import random
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import quantiles

ROOT = Path(__file__).resolve().parents[2]
# One object is compiled, and copied with a number in place of this.
STEM = "part00000"
PART = "\n".join(
    [
        "#include <relink/test.h>",
        "RELINK_LIST(numbers, int);",
        *(f"int {STEM}_f{n}(int x) {{ return x + {n}; }}" for n in range(100)),
        *(f"RELINK_ENTRY(numbers, {n});" for n in range(5)),
        f"UTEST({STEM}, adds) {{ ASSERT_EQ({STEM}_f1(1), 2); }}",
    ]
)
MAIN = """#include <relink/test.h>
int main(int count, const char *const *words) { return getenv("IDLE") ? 0 : utest_main(count, words); }
"""


def shell(script: str) -> str:
    return subprocess.run(script, shell=True, check=True, capture_output=True, text=True).stdout


def milliseconds(command: str, environment: Mapping[str, str] = os.environ) -> float:
    words = shlex.split(command)
    program = shutil.which(words[0], path=environment["PATH"]) or words[0]
    silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(program, words, environment, file_actions=silence), 0)
    if status != 0:
        raise SystemExit(f"`{command}` failed")
    return (time.perf_counter() - started) * 1e3


def lower_decile(times: Iterable[float]) -> float:
    """One wait for a busy core is longer than most of what is measured here."""
    return quantiles(times, n=10, method="inclusive")[0]


def overhead(rounds: int) -> None:
    """Each step runs bare, as a step of a `relink build`, and as the whole of one, in shuffled turns."""
    Path("a.c").write_text("int main(void) { return 0; }\n")
    Path("a.rs").write_text("")
    shell("gcc -c a.c -o main.o")
    # The toolchain's own rustc, as Cargo runs it.
    os.environ["PATH"] = f"{shell('rustc --print sysroot').strip()}/bin:{os.environ['PATH']}"
    inside = dict(entry.split("=", 1) for entry in shell("relink build -- env -0").split("\0") if entry)
    # The take-over lasts for as long as the build's log exists.
    Path("log").touch()
    inside["RELINK_BUILD_LOG"] = str(Path("log").resolve())
    steps = {
        "gcc compiles": "gcc -c a.c",
        "clang compiles": "clang-22 -c a.c",
        "rustc compiles": "rustc --crate-type=lib --emit=metadata a.rs",
        "gcc links, with Relink": "gcc main.o",
    }
    # Alone, a link has to name Relink.
    names_relink = f" -B{shell('relink print ld-dir').strip()}"
    print("\n| Step | Alone, ms | Added as a step of a build | Added as the whole build |\n|---|--:|--:|--:|")

    def row(name: str, command: str) -> None:
        bare = command + (names_relink if "links" in name else "")
        ways = [(bare, dict(os.environ)), (command, inside), (f"relink build -- {command}", dict(os.environ))]
        times: list[list[float]] = [[] for _ in ways]
        for way in random.sample(range(len(ways)), counts=[rounds] * len(ways), k=rounds * len(ways)):
            times[way].append(milliseconds(*ways[way]))
        alone, step, whole = map(lower_decile, times)
        print(f"| {name} | {alone:.1f} | {step - alone:.1f} | {whole - alone:.1f} |", flush=True)

    for name, command in steps.items():
        row(name, command)
    # A build that links nothing is followed by a search for another linker's output.
    for number in range(20_000):
        path = Path(f"folder{number % 200}" if number % 10 else ".", f"file{number}.o")
        path.parent.mkdir(exist_ok=True)
        path.touch()
    row("gcc compiles, among 20,000 files", "gcc -c a.c")


def subcommands(objects: int, rounds: int) -> dict[str, float]:
    Path(f"{STEM}.c").write_text(PART)
    Path("main.c").write_text(MAIN)
    shell(f"gcc -g -fPIC -c -DRELINK_UNIT={STEM} -I$(relink print include-dir) {STEM}.c")
    shell("gcc -g -fPIC -c -I$(relink print include-dir) main.c")
    template = Path(f"{STEM}.o").read_bytes()
    names = [f"part{number:05}" for number in range(objects)]
    for name in names:
        Path(f"{name}.o").write_bytes(template.replace(STEM.encode(), name.encode()))
    inputs = " ".join(["main.o", *(f"{name}.o" for name in names)])
    link = f"relink build --incremental -- gcc {inputs} -o app"
    shell(f"{link} && relink build -- gcc -shared {inputs} -o libapp.so")
    if f"{objects} passed" not in shell("relink test app"):
        raise SystemExit("the program has lost tests")

    def clean() -> float:
        shell(f"{link} && relink explain app")
        return milliseconds("relink clean")

    def update(number: int) -> float:
        Path(f"{STEM}.o").write_bytes(template.replace(b"GNU C17", b"GNU C%02d" % (20 + number)))
        elapsed = milliseconds(link)
        if "by an update" not in shell("relink explain app"):
            raise SystemExit("the link was not an update")
        return elapsed

    commands = {
        "ld": f"relink ld -shared {inputs} -o plain.so",
        "explain": "relink explain app",
        "check": f"relink check {inputs}",
        "lists": "relink lists app",
        "table": f"relink table {inputs}",
        "test": "relink test app",
        "print": "relink print include-dir",
    }
    times = {"`build`, an update through gcc": lower_decile(map(update, range(rounds)))}
    for name, command in commands.items():
        times[f"`{name}`"] = lower_decile(milliseconds(command) for _ in range(rounds))
    idle = {**os.environ, "IDLE": "1"}
    times["`run`, a shared library"] = lower_decile(milliseconds("relink run libapp.so", idle) for _ in range(rounds))
    times["`clean`"] = lower_decile(clean() for _ in range(rounds))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--relink", type=Path, default=ROOT / "target/release/relink")
    parser.add_argument("--objects", type=int, nargs="+", default=[2, 200, 2000])
    parser.add_argument("--only", choices=["overhead", "subcommands"])
    arguments = parser.parse_args()
    os.environ["PATH"] = f"{arguments.relink.resolve(strict=True).parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(prefix="relink-bench-") as scratch:
        os.environ["XDG_DATA_HOME"] = scratch

        def enter(name: str) -> None:
            Path(scratch, name).mkdir()
            os.chdir(Path(scratch, name))

        if arguments.only != "subcommands":
            enter("overhead")
            overhead(rounds=250)
        if arguments.only != "overhead":
            columns = []
            for objects in arguments.objects:
                enter(str(objects))
                columns.append(subcommands(objects, rounds=11))
            print("\n| Subcommand, ms |", *(f"{objects:,} objects |" for objects in arguments.objects))
            print("|---|" + "--:|" * len(columns))
            for name in columns[0]:
                print(f"| {name} |", *(f"{column[name]:.1f} |" for column in columns))


if __name__ == "__main__":
    main()
