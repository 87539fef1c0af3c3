"""The packages and the kinds of build, from packages.toml."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
STABLE = "bookworm"


@dataclass(frozen=True)
class Run:
    """One way to build packages with Relink. Its peer is the build of the same suite with GNU ld."""

    name: str
    suite: str
    has_updates: bool = False
    has_planted_faults: bool = False


RUNS = [
    Run("planted", STABLE, has_planted_faults=True),
    Run("plain", STABLE),
    Run("updates", STABLE, has_updates=True),
    Run("testing", "testing"),
]


@dataclass(frozen=True)
class Package:
    name: str
    language: str
    runs: frozenset[str]
    builds_all: bool
    environment: Mapping[str, str]
    removed: Sequence[str]


def load() -> list[Package]:
    table = tomllib.loads((HERE / "packages.toml").read_text())
    packages = []
    for language, names in table["languages"].items():
        for name in names.split():
            runs = {"plain"} | {run for run, members in table["runs"].items() if name in members.split()}
            own = table["package"].get(name, {})
            changes = own.get("all", False), own.get("environment", {}), own.get("remove", [])
            packages.append(Package(name, language, frozenset(runs), *changes))
    return sorted(packages, key=lambda package: package.name)
