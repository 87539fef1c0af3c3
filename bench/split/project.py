"""Generates a C++ program of many modules, as objects with debug information.

One module is compiled. The others are copies with its fixed-width name replaced, so that a large
project takes seconds to make.
"""

import subprocess
from dataclasses import dataclass
from pathlib import Path

FILES = 4
FUNCTIONS = 150
PLACEHOLDER = "moduleXXXX"


def source(file: int, edit: int) -> str:
    """Each edit makes `entry` longer, and changes what it returns."""
    lines = ["#include <map>", "#include <string>", "#include <vector>", f"namespace {PLACEHOLDER} {{"]
    lines.append(f"struct Item{file} {{ std::string name; int size; }};")
    for index in range(FUNCTIONS):
        call = f"step{file}_{index - 1}(n - 1)" if index else "0"
        lines.append(
            f"int step{file}_{index}(int n) {{ if (n <= 0) return 0;"
            f" std::map<int, std::vector<Item{file}>> items; items[n].push_back({{std::to_string(n), {index}}});"
            f" return items[n][0].size + {call}; }}"
        )
    lines.append(f"int entry{file}() {{ volatile int edits = 0; {'edits = edits + 1; ' * edit}")
    lines.append(f"  return edits + (step{file}_{FUNCTIONS - 1}(2) < 0); }} }}")
    return "\n".join(lines)


def compile_text(text: str, output: Path) -> bytes:
    command = ["g++", "-g", "-fPIC", "-c", "-xc++", "-", "-o", str(output)]
    subprocess.run(command, input=text.encode(), check=True)
    return output.read_bytes()


@dataclass(frozen=True)
class Template:
    files: list[bytes]
    # The first file, after each edit.
    edits: list[bytes]

    @staticmethod
    def compile(folder: Path, edits: int) -> "Template":
        scratch = folder / "template.o"
        return Template(
            [compile_text(source(file, 0), scratch) for file in range(FILES)],
            [compile_text(source(0, edit), scratch) for edit in range(1, edits + 1)],
        )


class Project:
    """Its program prints how many edits have been made."""

    def __init__(self, folder: Path, template: Template, size: int) -> None:
        self.folder, self.template = folder, template
        self.modules = [f"module{index:04}" for index in range(size)]
        self.edited = self.modules[size // 2]
        folder.mkdir()
        for module in self.modules:
            for file, contents in enumerate(template.files):
                self.write(module, file, contents)
        declarations = "".join(f"namespace {module} {{ int entry0(); }}\n" for module in self.modules)
        calls = " + ".join(f"{module}::entry0()" for module in self.modules)
        main = f'#include <cstdio>\n{declarations}int main() {{ std::printf("%d", {calls}); }}'
        compile_text(main, folder / "main.o")

    def write(self, module: str, file: int, contents: bytes) -> None:
        (self.folder / self.objects(module)[file]).write_bytes(contents.replace(PLACEHOLDER.encode(), module.encode()))

    def edit(self, number: int) -> None:
        self.write(self.edited, 0, self.template.edits[number - 1])

    @staticmethod
    def objects(module: str) -> list[str]:
        return [f"{module}_{file}.o" for file in range(FILES)]
