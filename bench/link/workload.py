"""What the benchmark needs to know of a program: how to get it, build it, edit it and run it."""

import os
import random
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from edits import Edit, Site, add, undo

JOBS = f"-j{len(os.sched_getaffinity(0))}"


class Workload(ABC):
    # Matches the file name of the output whose link is raced.
    output: str
    # Arguments and standard input that run every edited function, and what the program then prints.
    arguments: Sequence[str] = ()
    stdin = ""
    answer: str
    # Cargo keeps a second hard link to each program.
    hard_links_output = False

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder

    @property
    def sources(self) -> Path:
        return self.folder

    @abstractmethod
    def prepare(self) -> None:
        """Fetches and configures the sources, unless an earlier run has."""

    @abstractmethod
    def build_command(self) -> list[str]: ...

    @abstractmethod
    def forget_output(self) -> None:
        """Makes the next build link, even if no source has changed."""

    @abstractmethod
    def edits(self) -> list[Edit]: ...

    def sites(self) -> list[Site]:
        """Where a long series of edits may go."""
        return []

    def kinds(self) -> list[str]:
        return []

    def wide_edit(self, number: int) -> Edit:
        """An edit that recompiles many objects."""
        raise NotImplementedError

    def series(self, length: int) -> list[Edit]:
        """A seeded series that ends with the edit that it starts with, so that their times compare."""
        choose = random.Random(1)
        sites, kinds = self.sites(), self.kinds()
        series = [add("line", sites[0], 1)]
        removable: list[Edit] = []
        for number in range(2, length):
            if removable and choose.random() < 0.25:
                series.append(undo(removable.pop(choose.randrange(len(removable)))))
                continue
            is_wide = choose.random() < 0.08
            series.append(
                self.wide_edit(number) if is_wide else add(choose.choice(kinds), choose.choice(sites), number)
            )
            removable.append(series[-1])
        return [*series, add("line", sites[0], length)]

    def run(self, program: Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [program, *self.arguments],
            input=self.stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            cwd=self.folder,
            timeout=120,
        )


def capture(*command: str | Path, folder: Path | None = None) -> str:
    """Runs a step that must succeed."""
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def write_if_changed(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
