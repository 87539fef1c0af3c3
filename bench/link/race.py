"""Runs every linker on one command line, fairly, and checks what each of them wrote."""

import argparse
import ctypes
import json
import os
import random
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import memory
from stand_in import Link, find_lld
from workload import capture

UPDATE, PLAIN, FIRST, VERIFIED = "update", "plain", "first", "verified"
PR_SET_CHILD_SUBREAPER = 36
CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Linker:
    name: str
    command: list[str]
    is_peer: bool = False
    # What keeps its work in one process, for measuring memory.
    no_fork: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Setting:
    """The conditions of a race."""

    name: str
    outputs: Path
    threads: int | None = None
    is_cold: bool = False
    # Nothing is done to the machine's memory before a link.
    is_unwarmed: bool = False
    # Where Relink keeps state, if not beside the outputs.
    states: Path | None = None


@dataclass
class Result:
    """One linker on one edit."""

    times: list[float] = field(default_factory=list)
    peak_mib: float = 0
    # From Relink's log.
    mode: str = ""
    reason: str = ""

    @property
    def ms(self) -> float:
        return median(self.times)


def add_linker_options(parser: argparse.ArgumentParser) -> None:
    """The options whose values go to `find_relink` and `find_peers`."""
    add = parser.add_argument
    add("--relink", type=Path, help="the binary to race (default: a release build of this checkout)")
    add("--peers", default="wild,mold,lld", help="linkers on PATH to race it against (default: %(default)s)")


def find_relink(given: Path | None) -> list[str]:
    """The command that links: the given binary's, or that of a release build of this checkout."""
    if not given:
        subprocess.run(
            ["cargo", "build", "--release", "-p", "relink", "--target-dir=target"], cwd=CHECKOUT, check=True
        )
    return [str((given or CHECKOUT / "target/release/relink").resolve()), "ld"]


def find_peers(names: str) -> list[Linker]:
    peers = []
    for name in names.split(","):
        path = find_lld() if name == "lld" else shutil.which(name)
        if not path:
            raise LookupError(f"{name} is not on PATH: install it, or leave it out of --peers")
        peers.append(Linker(name, [path], True, ["--no-fork"] if name in ("wild", "mold") else []))
        print(f"- {name}: {capture(path, '--version').splitlines()[0]}")
    return peers


def adopt_orphans() -> None:
    """Linkers leave work to a child. Becoming its parent lets us wait for it before the next run."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def run_alone(
    command: list[str], folder: Path, log: Path, expected_code: int = 0, state: Path | None = None
) -> tuple[float, float]:
    """The milliseconds until the build could go on, and the peak MiB of any process left behind."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RELINK_")}
    environment["RELINK_LOG"] = str(log)
    environment["RELINK_STATE_DIR"] = str(state or log.with_name("state"))
    messages = log.with_name("messages")
    with messages.open("w") as text:
        started = time.perf_counter()
        job = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=text, stderr=text, process_group=0
        )
        code = job.wait()
        ms = (time.perf_counter() - started) * 1e3
    peak = 0
    try:
        while True:
            peak = max(peak, os.wait4(-job.pid, 0)[2].ru_maxrss)
    except ChildProcessError:
        pass
    if code != expected_code:
        raise RuntimeError(f"{command[0]} ended with {code} in {log.parent}:\n{messages.read_text()[:4000]}")
    return ms, peak / 1024


class Race:
    """Each linker has `rounds` outputs of its own to be timed on, and one more to be weighed on.

    An update can be timed only once, so it takes separate outputs to time it several times.
    """

    def __init__(self, setting: Setting, linkers: list[Linker], rounds: int, hard_links_output: bool) -> None:
        self.setting = setting
        self.linkers = linkers
        self.rounds = rounds
        self.hard_links_output = hard_links_output
        self.results: list[tuple[str, dict[str, Result]]] = []
        # The plain link's speed-up without warming, if that was measured too.
        self.unwarmed: float | None = None
        self.shuffler = random.Random(1)
        for folder in (setting.outputs, setting.states or setting.outputs):
            shutil.rmtree(folder, ignore_errors=True)

    def output(self, linker: str, round: int = 0) -> Path:
        return self.setting.outputs / f"{linker}-{round}" / "program"

    def state(self, linker: str, round: int = 0) -> Path:
        return (self.setting.states or self.setting.outputs) / f"{linker}-{round}-state"

    def run(self, edit: str, link: Link, check: Callable[[Path], None]) -> None:
        results = {linker.name: Result() for linker in self.linkers}
        for round in range(self.rounds + 1):
            for linker in self.shuffler.sample(self.linkers, len(self.linkers)):
                # Only the first output of a verified update is of any use.
                if linker.name != VERIFIED or round == 0:
                    self.link(linker, round, link, results[linker.name])
        for linker in self.linkers:
            check(self.output(linker.name))
        self.results.append((edit, results))

    def link(self, linker: Linker, round: int, link: Link, result: Result) -> None:
        output = self.output(linker.name, round)
        folder, state = output.parent, self.state(linker.name, round)
        folder.mkdir(parents=True, exist_ok=True)
        if not link.output.exists():
            output.unlink(missing_ok=True)
        if linker.name == FIRST:
            shutil.rmtree(state, ignore_errors=True)
        log, peak = folder / "log", folder / "peak"
        log.write_text("")
        command = [*linker.command, *link.arguments, "-o", str(output)]
        if self.setting.threads:
            command.append(f"--threads={self.setting.threads}")
        if not self.setting.is_unwarmed:
            # No run pays for writing back the output of the one before it.
            os.sync()
            files = link.files() + [path for path in [*folder.rglob("*"), *state.rglob("*")] if path.is_file()]
            (memory.evict if self.setting.is_cold else memory.warm)(files)
        if round < self.rounds:
            result.times.append(run_alone(command, link.folder, log, state=state)[0])
        else:
            # A process inherits its parent's peak, so the parent must be smaller than Python.
            _, orphans = run_alone(
                ["time", "-f%M", "-o", str(peak), *command, *linker.no_fork], link.folder, log, state=state
            )
            result.peak_mib = max(int(peak.read_text()) / 1024, orphans)
        if not linker.is_peer and result.mode in ("", UPDATE):
            record = json.loads(log.read_text())
            result.mode, result.reason = record["mode"], record["reason"]
        if self.hard_links_output:
            (folder / "second-name").unlink(missing_ok=True)
            os.link(output, folder / "second-name")
