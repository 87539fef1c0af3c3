#!/usr/bin/env python3
"""Saves the inputs of a series of links, and switches between them without compiling: for profiling.

A replay folder holds `args`, a response file, and a copy of this file named `edit`. `edit N` leaves
the inputs as the build left them after N edits: a file that the build did not write keeps its
identity, one that it renamed is a new hard link, and any other is a new file.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stand_in import Link


class Recorder:
    def __init__(self, folder: Path, workload: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "saved").mkdir(parents=True)
        shutil.copy(__file__, folder / "edit")
        (folder / "edit").chmod(0o755)
        self.folder = folder
        self.roots = [workload, Path(tempfile.gettempdir())]
        self.count = 0

    def place(self, path: Path) -> Path:
        """Where the replay keeps a path. The system's files stay where they are."""
        root = next((root for root in self.roots if path.is_relative_to(root)), None)
        return self.folder / "inputs" / path.relative_to(root) if root else path

    def record(self, link: "Link") -> None:
        arguments = list(link.arguments)
        for index, option, path in link.paths():
            arguments[index] = f"{option}{self.place(path)}"
        files = {}
        for path in link.files():
            if self.place(path) != path:
                status = path.stat()
                identity = f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}"
                files[str(self.place(path))] = identity
                if not (self.folder / "saved" / identity).exists():
                    shutil.copyfile(path, self.folder / "saved" / identity)
        (self.folder / f"saved/{self.count}.json").write_text(
            json.dumps({"arguments": arguments, "files": files})
        )
        if self.count == 0:
            switch(self.folder, 0)
        self.count += 1


def switch(folder: Path, number: int) -> None:
    wanted = json.loads((folder / f"saved/{number}.json").read_text())
    current = folder / "saved/current.json"
    present: dict[str, str] = json.loads(current.read_text()) if current.exists() else {}
    names = {identity: name for name, identity in present.items()}
    for name, identity in wanted["files"].items():
        if present.get(name) == identity:
            continue
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).unlink(missing_ok=True)
        if identity in names:
            os.link(names[identity], name)
        else:
            shutil.copyfile(folder / "saved" / identity, name)
    for name in present.keys() - wanted["files"].keys():
        os.unlink(name)
    current.write_text(json.dumps(wanted["files"]))
    escapes = str.maketrans({character: f"\\{character}" for character in "\\'\" \t"})
    (folder / "args").write_text("".join(f"{word.translate(escapes)}\n" for word in wanted["arguments"]))


if __name__ == "__main__":
    switch(Path(__file__).resolve().parent, int(sys.argv[1]))
