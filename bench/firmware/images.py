"""The firmware that is linked: its sources, how it is compiled, and what it prints under QEMU."""

import os
import random
import re
import shlex
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from race import CHECKOUT
from workload import capture

OPTIONS = ["-Os", "-g", "-ffunction-sections", "-fdata-sections"]
UNITS, FUNCTIONS, UNITS_PER_LIBRARY = 300, 40, 25


@dataclass(frozen=True)
class Board:
    triple: str
    # For both compiling and linking.
    flags: str
    qemu: str

    def driver(self, name: str = "gcc") -> list[str]:
        return [f"{self.triple}-{name}", *self.flags.split()]


def picolibc(flash: int, ram: int) -> str:
    places = {"flash": flash, "flash_size": 0x200000, "ram": ram, "ram_size": 0x200000}
    symbols = " ".join(f"-Wl,--defsym=__{name}={value:#x}" for name, value in places.items())
    return f"--specs=picolibc.specs --oslib=semihost --crt0=hosted -Tboard.ld {symbols}"


M4_NEWLIB = Board(
    "arm-none-eabi",
    "-mcpu=cortex-m4 --specs=nano.specs --specs=nosys.specs -nostartfiles -Tboard.ld",
    "qemu-system-arm -M netduinoplus2",
)
M4 = Board("arm-none-eabi", f"-mcpu=cortex-m4 {picolibc(0, 0x20000000)}", "qemu-system-arm -M mps2-an386")
RV32 = Board(
    "riscv64-unknown-elf",
    f"-march=rv32imac -mabi=ilp32 {picolibc(0x80000000, 0x80200000)}",
    "qemu-system-riscv32 -M virt -bios none",
)


@dataclass(frozen=True)
class Image:
    name: str
    board: Board
    driver: str
    # Compiles in a folder, and returns the link's inputs.
    build: Callable[[Board, Path], list[str]]

    def link_arguments(self, folder: Path) -> list[str]:
        """Builds the inputs. Returns what the compiler's driver passes to the linker, without the output."""
        inputs = self.build(self.board, folder)
        command = [*self.board.driver(self.driver), *inputs, "-Wl,--gc-sections", "-###"]
        shown = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
        return without_inner_groups(shlex.split(next(line for line in shown.splitlines() if "collect2" in line))[1:])


def without_inner_groups(arguments: list[str]) -> list[str]:
    """picolibc's specs for Arm put one group of libraries inside another, which lld refuses."""
    kept, depth = [], 0
    for word in arguments:
        depth += word == "--start-group"
        if depth < 2 or word not in ("--start-group", "--end-group"):
            kept.append(word)
        depth -= word == "--end-group"
    return kept


def cplusplus(board: Board, folder: Path) -> list[str]:
    """A vendor's kind of script and start-up code, with the standard library's containers."""
    for name in ("board.h", "board.ld", "start.c"):
        text = (CHECKOUT / "tests/firmware/cortex_m" / name).read_text()
        (folder / name).write_text(text.replace("FLASH_START", "0x08000000"))
    (folder / "main.cc").write_text("""
        #include <algorithm>
        #include <cmath>
        #include <cstdio>
        #include <functional>
        #include <map>
        #include <memory>
        #include <string>
        #include <vector>
        extern "C" { void say(const char *); void *__dso_handle; void _fini() {} }
        struct Sensor { virtual ~Sensor() = default; virtual double read(int) = 0; };
        struct Wave : Sensor { double read(int time) override { return 100 * std::sin(time); } };
        struct Ramp : Sensor { double read(int time) override { return std::pow(time, 1.5); } };
        std::map<std::string, std::unique_ptr<Sensor>> sensors;
        int main() {
            sensors["wave"] = std::make_unique<Wave>();
            sensors["ramp"] = std::make_unique<Ramp>();
            for (auto &[name, sensor] : sensors) {
                std::vector<int> values;
                for (int time = 0; time < 20; time++) values.push_back(sensor->read(time));
                std::sort(values.begin(), values.end(), std::greater<>());
                char line[40];
                std::snprintf(line, sizeof line, "%s %d\\n", name.c_str(), values[0]);
                say(line);
            }
        }""")
    capture(*board.driver(), *OPTIONS, "-c", "start.c", folder=folder)
    capture(*board.driver("g++"), *OPTIONS, "-fno-exceptions", "-c", "main.cc", folder=folder)
    return ["start.o", "main.o"]


def write_picolibc_script(board: Board, folder: Path) -> None:
    """picolibc's own script, without a keyword that lld lacks and an assignment that it refuses."""
    script = Path("/usr/lib/picolibc", board.triple, "lib/picolibc.ld").read_text()
    (folder / "board.ld").write_text(re.sub(r"ALIGN_WITH_INPUT|\. = ADDR\( *\.tbss *\);", "", script))


def c_library(board: Board, folder: Path) -> list[str]:
    """A small program, most of which is the C library."""
    write_picolibc_script(board, folder)
    (folder / "main.c").write_text("""
        #include <math.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
        int main(void) {
            int *values = malloc(20 * sizeof *values);
            for (int index = 0; index < 20; index++) values[index] = 100 * sin(index);
            qsort(values, 20, sizeof *values, compare);
            printf("%d %f\\n", values[0], sqrt(strtod(strdup("2.25"), NULL)));
            return 0;
        }""")
    capture(*board.driver(), *OPTIONS, "-c", "main.c", folder=folder)
    return ["main.o"]


def unit_source() -> str:
    """One driver of the large image. A quarter of its functions are unused, and some call into the next unit."""
    choose = random.Random(1)
    used = FUNCTIONS * 3 // 4
    lines = ["#include <stdio.h>", "#include <string.h>", "unsigned NEXT_leaf(unsigned);"]
    lines.append("struct UNIT_state { unsigned count, flags; char name[24]; } UNIT_state = {1};")
    lines.append("unsigned UNIT_leaf(unsigned x) { return x * 33 + UNIT_state.count++; }")
    for index in range(FUNCTIONS):
        callee = f"UNIT_f{index - 1}" if 0 < index != used else "UNIT_leaf"
        statements = [
            f"static unsigned history[{choose.randint(1, 8)}]; history[0] += x; x ^= history[0];",
            f'if (x == {choose.randrange(1 << 30)}) printf("UNIT: fault {index} at %u\\n", x);',
            f"static const unsigned char table[] = {{{str(choose.choices(range(256), k=16))[1:-1]}}}; x += table[x & 15];",
            f"for (unsigned i = 0; i < (x & 7); i++) UNIT_state.flags += i * {choose.randrange(999)};",
            "x += NEXT_leaf(x) + strlen(UNIT_state.name);",
        ]
        body = " ".join(choose.sample(statements, 3))
        lines.append(
            f"__attribute__((noinline)) unsigned UNIT_f{index}(unsigned x) {{ {body} return {callee}(x) + 1; }}"
        )
    lines.append(f"unsigned UNIT_run(unsigned x) {{ return UNIT_f{used - 1}(x) ^ UNIT_state.flags; }}")
    return "\n".join(lines) + "\n"


def large(board: Board, folder: Path) -> list[str]:
    """Hundreds of objects in a dozen archives. To save time, the units are one unit's assembly under other names."""
    write_picolibc_script(board, folder)
    (folder / "unit.c").write_text(unit_source())
    assembly = capture(*board.driver(), *OPTIONS, "-S", "unit.c", "-o-", folder=folder)

    def assemble(number: int) -> str:
        text = assembly.replace("UNIT", f"unit{number}").replace("NEXT", f"unit{(number + 1) % UNITS}")
        command = [*board.driver(), "-c", "-xassembler", "-", "-o", f"unit{number}.o"]
        subprocess.run(command, input=text, text=True, cwd=folder, check=True)
        return command[-1]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(assemble, range(UNITS)))
    libraries = []
    for first in range(0, UNITS, UNITS_PER_LIBRARY):
        libraries.append(f"libdrivers{first}.a")
        capture(f"{board.triple}-ar", "rc", libraries[-1], *objects[first:][:UNITS_PER_LIBRARY], folder=folder)
    calls = "".join(f"unsigned unit{n}_run(unsigned); x = unit{n}_run(x);\n" for n in range(UNITS))
    (folder / "main.c").write_text(
        f'#include <stdio.h>\nint main(void) {{ unsigned x = 1;\n{calls}printf("%u\\n", x); return 0; }}\n'
    )
    capture(*board.driver(), *OPTIONS, "-c", "main.c", folder=folder)
    return ["main.o", *libraries]


IMAGES = [
    Image("m4-newlib-c++", M4_NEWLIB, "g++", cplusplus),
    Image("rv32-picolibc", RV32, "gcc", c_library),
    Image("m4-large", M4, "gcc", large),
    Image("rv32-large", RV32, "gcc", large),
]
