"""Stands in for `ld` during a real build, so that the benchmark sees each link as the build makes it.

gcc and clang run this file as their linker. It hands the link of the workload's output to the
benchmark, waits until that is done with it, and then lets lld make the file that the build wants.
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Link:
    folder: Path
    # Without `-o` and without response files.
    arguments: list[str]
    output: Path

    def paths(self) -> Iterator[tuple[int, str, Path]]:
        """Each argument that names a file or folder: its position, the option before the name, the path."""
        for index, argument in enumerate(self.arguments):
            option = re.match(r"-L|--?[\w-]+=|", argument)
            assert option
            name = argument[option.end() :]
            if name and os.path.exists(self.folder / name):
                yield index, option[0], Path(os.path.abspath(self.folder / name))

    def files(self) -> list[Path]:
        """The files that are named, and those that `-l` may find."""
        paths = [path for _, _, path in self.paths()]
        names = [
            f"lib{word[2:]}.{kind}"
            for word in self.arguments
            if word.startswith("-l")
            for kind in ("a", "so")
        ]
        found = [folder / name for folder in paths if folder.is_dir() for name in names]
        return [path for path in paths + found if path.is_file()]


def find_lld() -> str:
    lld = shutil.which("ld.lld-22") or shutil.which("ld.lld")
    if not lld:
        raise LookupError("lld is missing: install the packages in bench/link/packages")
    return lld


def build(command: list[str], folder: Path, output: str, on_link: Callable[[Link], None]) -> None:
    """Runs a build, and calls `on_link` while it waits for the link of the file that matches `output`."""
    with tempfile.TemporaryDirectory() as scratch, socket.socket(socket.AF_UNIX) as server:
        address = f"{scratch}/socket"
        server.bind(address)
        server.listen()
        server.settimeout(0.1)
        # gcc prefers a `real-ld` even to the lld that rustc asks for; clang looks for `ld`.
        for name in ("real-ld", "ld"):
            script = Path(scratch, name)
            script.write_text(
                f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__, address, output])} "$@"\n'
            )
            script.chmod(0o755)
        environment = os.environ | {"COMPILER_PATH": scratch}
        log = folder / "build.log"
        links = 0
        with (
            log.open("w") as text,
            subprocess.Popen(command, cwd=folder, env=environment, stdout=text, stderr=text) as job,
        ):
            try:
                while job.poll() is None:
                    try:
                        connection, _ = server.accept()
                    except TimeoutError:
                        continue
                    with connection, connection.makefile() as request:
                        where, arguments, name = json.loads(request.readline())
                        on_link(Link(Path(where), arguments, Path(where, name)))
                        links += 1
            finally:
                server.close()
        if job.returncode or links != 1:
            raise RuntimeError(
                f"`{shlex.join(command)}` ended with {job.returncode} after {links} links: see {log}"
            )


def stand_in(address: str, output: str, words: list[str]) -> None:
    arguments = [
        a for w in words for a in (shlex.split(Path(w[1:]).read_text()) if w.startswith("@") else [w])
    ]
    if "-o" in arguments:
        at = arguments.index("-o")
        if re.fullmatch(output, Path(arguments[at + 1]).name):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(address)
                request = [os.getcwd(), arguments[:at] + arguments[at + 2 :], arguments[at + 1]]
                client.sendall(json.dumps(request).encode() + b"\n")
                client.recv(1)
    os.execv(find_lld(), ["ld.lld", *arguments])


if __name__ == "__main__":
    stand_in(sys.argv[1], sys.argv[2], sys.argv[3:])
