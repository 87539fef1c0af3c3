"""Runs and times commands, and prints tables."""

import json
import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

JOBS = len(os.sched_getaffinity(0))


def seconds(command: str) -> float:
    start = time.perf_counter()
    subprocess.run(shlex.split(command), check=True)
    return time.perf_counter() - start


def require(command: str, pattern: str) -> None:
    done = subprocess.run(shlex.split(command), check=True, capture_output=True, text=True)
    printed = done.stdout + done.stderr
    if not re.search(pattern, printed):
        raise SystemExit(f"`{command}` did not print {pattern!r}:\n{printed[-2000:]}")


def timings(commands: Sequence[str], runs: int, rounds: int) -> list[tuple[float, float]]:
    """The median milliseconds of each command, printing to a pipe: elapsed, and on the processors with its children.

    The commands take turns, against drift.
    """
    elapsed: list[list[float]] = [[] for _ in commands]
    busy: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds):
        options = ["--shell=none", "--style=none", "--output=pipe", f"--runs={runs}", "--export-json=race.json"]
        subprocess.run(["hyperfine", *options, *commands], check=True, capture_output=True)
        for index, result in enumerate(json.loads(Path("race.json").read_text())["results"]):
            elapsed[index] += result["times"]
            busy[index].append(result["user"] + result["system"])
    return [(median(one) * 1000, median(other) * 1000) for one, other in zip(elapsed, busy)]


def race(commands: Sequence[str], runs: int) -> list[float]:
    return [elapsed for elapsed, _ in timings(commands, runs, rounds=5)]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [headings, ["---"] * len(headings), *rows]
    print("\n" + "\n".join("| " + " | ".join(line) + " |" for line in lines), flush=True)
