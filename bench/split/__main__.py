"""Times edit-to-running (link plus start-up) for static and split builds, at two project sizes.

usage: python3 bench/split [--relink PATH] [--modules 10 100] [--edits 3]
"""

import argparse
import errno
import json
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from project import Project, Template

ROOT = Path(__file__).resolve().parents[2]
PEERS = ["wild", "mold", "ld.lld-22", "ld.lld"]
# Lets the background work of one link end before the next is timed.
SETTLING_SECONDS = 0.5

Command = list[str]


@dataclass
class Form:
    name: str
    program: str
    first_build: list[Command]
    rebuild: list[Command]
    link_times: list[float] = field(default_factory=list)
    start_times: list[float] = field(default_factory=list)


def driver(project: Project, name: str, linker: str) -> Command:
    """A g++ whose `ld` is `linker`."""
    folder = project.folder / f"{name}.bin"
    folder.mkdir()
    (folder / "ld").symlink_to(linker)
    return ["g++", f"-B{folder}"]


def static(project: Project, name: str, linker: str, *options: str) -> Form:
    program = "".join(filter(str.isalnum, name))
    objects = [path for module in project.modules for path in project.objects(module)]
    link = [*driver(project, program, linker), *options, "main.o", *objects, "-o", program]
    return Form(f"static, {name}", program, [link], [link])


def split(project: Project) -> Form:
    """The commands that cmake/RelinkSplit.cmake runs."""

    def module(name: str, objects: list[str]) -> list[Command]:
        return [
            ["g++", "-shared", *objects, f"-Wl,-soname,lib{name}.so", "-o", f"lib{name}.so"],
            ["sh", str(ROOT / "cmake/interface.sh"), f"lib{name}.so", f"{name}.interface"],
        ]

    first = module("main", ["main.o"])
    first += [command for name in project.modules for command in module(name, project.objects(name))]
    libraries = [f"-l{name}" for name in ["main", *project.modules]]
    first.append(["g++", "-L.", "-Wl,-rpath,$ORIGIN,--no-as-needed", *libraries, "-o", "shell"])
    return Form("split, GNU ld", "shell", first, module(project.edited, project.objects(project.edited)))


def timed(commands: list[Command], folder: Path) -> tuple[float, str]:
    """Milliseconds, and what was printed."""
    environment = {**os.environ, "RELINK_LOG": str(folder / "log")}
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        for command in commands:
            while True:
                try:
                    subprocess.run(command, cwd=folder, env=environment, stdout=output, check=True)
                    break
                except OSError as error:
                    # A linker's background child may still hold the program open for writing.
                    if error.errno != errno.ETXTBSY or time.perf_counter() > started + 10:
                        raise
                    time.sleep(0.001)
        elapsed = (time.perf_counter() - started) * 1e3
        output.seek(0)
        return elapsed, output.read()


def race(project: Project, relink: str, edits: int) -> list[Form]:
    peers = {name.removeprefix("ld.").split("-")[0]: path for name in PEERS if (path := shutil.which(name))}
    forms = [static(project, "GNU ld", str(shutil.which("ld.bfd"))), split(project)]
    forms += [static(project, name, path) for name, path in peers.items()]
    forms.append(static(project, "Relink with --incremental", relink, "-Wl,--incremental"))
    for form in forms:
        timed(form.first_build, project.folder)
    interface = project.folder / f"{project.edited}.interface"
    interface_date = interface.stat().st_mtime_ns
    for number in range(1, edits + 1):
        project.edit(number)
        for form in forms:
            time.sleep(SETTLING_SECONDS)
            form.link_times.append(timed(form.rebuild, project.folder)[0])
            elapsed, printed = timed([[f"./{form.program}"]], project.folder)
            form.start_times.append(elapsed)
            assert printed == str(number), f"{form.name} printed {printed} after edit {number}"
    assert interface.stat().st_mtime_ns == interface_date, "a build would have relinked the shell too"
    modes = [json.loads(line)["mode"] for line in (project.folder / "log").read_text().splitlines()]
    forms[-1].name += f" ({modes.count('update')} of {edits} were updates)"
    return forms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--relink", type=Path, default=ROOT / "target/release/relink")
    parser.add_argument("--modules", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--edits", type=int, default=3)
    arguments = parser.parse_args()
    relink = str(arguments.relink.resolve(strict=True))
    with tempfile.TemporaryDirectory() as scratch:
        template = Template.compile(Path(scratch), arguments.edits)
        for size in arguments.modules:
            project = Project(Path(scratch) / str(size), template, size)
            forms = race(project, relink, arguments.edits)
            mebibytes = (project.folder / forms[0].program).stat().st_size / 2**20
            print(f"\n{size} modules, {mebibytes:.0f} MiB; medians of {arguments.edits} edits, in ms\n")
            print("| Form | Link | Start-up | Edit to running |\n|---|---|---|---|")
            for form in forms:
                total = median(map(sum, zip(form.link_times, form.start_times)))
                link, start = median(form.link_times), median(form.start_times)
                print(f"| {form.name} | {link:.0f} | {start:.0f} | {total:.0f} |", flush=True)
            shutil.rmtree(project.folder)


if __name__ == "__main__":
    main()
