"""Programs written by the benchmark: hello world, and one program in several sizes."""

import random
from pathlib import Path

from edits import Change, Edit, Site, add, insert, mark, undo
from workload import JOBS, Workload, write_if_changed


class Hello(Workload):
    output = "hello"
    answer = "hello"

    def prepare(self) -> None:
        write_if_changed(
            self.folder / "hello.c", '#include <stdio.h>\n\nint main(void) {\n  puts("hello");\n}\n'
        )
        write_if_changed(self.folder / "Makefile", "CFLAGS = -g\nhello: hello.o\n")

    def build_command(self) -> list[str]:
        return ["make"]

    def forget_output(self) -> None:
        (self.folder / "hello").unlink(missing_ok=True)

    def edits(self) -> list[Edit]:
        main = Site("hello.c", r"int main\(void\) \{")
        edits = [add(kind, main, n, f"a {kind}") for n, kind in enumerate(["line", "function", "global"], 1)]
        return [*edits, undo(edits[1], "code removed"), add("line", main, 5, "another line")]


FUNCTIONS = 450


def unit(number: int) -> str:
    """A unit depends only on its number, so the small program is a part of the large one."""
    choose = random.Random(number)
    earlier = choose.randrange(number) if number else 0
    lines = ["#include <stdio.h>", "#include <string.h>", f"int f{earlier}_0(int);"]
    lines.append(f"int f{number}_0(int x) {{ return x + {number}; }}")
    for index in range(1, FUNCTIONS):
        name = f"{number}_{index}"
        lines.append(f"struct s{name} {{ int left; long right; }} g{name} = {{{choose.randrange(99)}, 1}};")
        # Every tenth function is dead.
        previous = index - 1 - (index % 10 == 6)
        lines.append(
            f'int f{name}(int x) {{ const char *text = "text {name}"; g{name}.right += strlen(text);'
            f" return (f{number}_{previous}(x) + f{earlier}_0(g{name}.left)) % 1000; }}"
        )
    lines.append(f'void optional{number}(void) {{ puts("optional-{number}-"); }}')
    lines.append(
        f"int enter{number}(int x) {{\n  optional{number}();\n  return f{number}_{FUNCTIONS - 1}(x);\n}}"
    )
    return "\n".join(lines) + "\n"


class Generated(Workload):
    """C with debug info and --gc-sections. All sizes share one folder, and their objects."""

    answer = "done"

    def __init__(self, name: str, folder: Path, units: int) -> None:
        super().__init__(name, folder.with_name("generated"))
        self.output = name
        self.units = units

    def link_rule(self, objects: str) -> str:
        return f"{self.name}: {self.name}.o {objects}\n"

    def prepare(self) -> None:
        numbers = range(self.units)
        for number in numbers:
            write_if_changed(self.folder / f"unit{number}.c", unit(number))
        declarations = "".join(f"int enter{number}(int);\n" for number in numbers)
        calls = "".join(f"  x = enter{number}(x);\n" for number in numbers)
        main = (
            f'#include <stdio.h>\n{declarations}int main(void) {{\n  int x = 0;\n{calls}  puts("done");\n}}\n'
        )
        write_if_changed(self.folder / f"{self.name}.c", main)
        flags = "CFLAGS = -g -ffunction-sections -fdata-sections\nLDFLAGS = -Wl,--gc-sections\n"
        objects = " ".join(f"unit{number}.o" for number in numbers)
        write_if_changed(self.folder / f"{self.name}.mk", flags + self.link_rule(objects))

    def build_command(self) -> list[str]:
        return ["make", JOBS, "-f", f"{self.name}.mk"]

    def forget_output(self) -> None:
        (self.folder / self.name).unlink(missing_ok=True)

    @staticmethod
    def site(number: int) -> Site:
        return Site(f"unit{number}.c", r"int enter\d+\(int x\) \{")

    def edits(self) -> list[Edit]:
        function = add("function", self.site(11), 2, "a function")
        # The call's line becomes one that shows the edit; what it called is then dead.
        dropped = Change("unit23.c", r"  optional23\(\);", '  puts("mark-4-");')
        return [
            add("line", self.site(5), 1, "a line"),
            function,
            add("global", self.site(17), 3, "a global"),
            Edit("a call dropped", [dropped], [mark(4)], hides=["optional-23-"]),
            undo(function, "code removed"),
        ]


class ManyChanged(Generated):
    def edits(self) -> list[Edit]:
        edits = []
        for count in (1, 10, 100):
            marks = {number: mark(1000 * count + number) for number in range(100, 100 + count)}
            changes = [c for n, text in marks.items() for c in insert(self.site(n), "", f'puts("{text}");')]
            edits.append(Edit(f"{count} changed", changes, list(marks.values())))
        return edits


class BigArchive(Generated):
    """The units are members of one archive of over 100 MiB, rebuilt whole as CMake does."""

    def link_rule(self, objects: str) -> str:
        return f"{self.name}: {self.name}.o libunits.a\nlibunits.a: {objects}\n\trm -f $@\n\tar qcs $@ $^\n"
