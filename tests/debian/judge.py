"""Compares a build by Relink with GNU ld's, and checks that Relink made it."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from catalog import HERE, Run
from outcome import Outcome


@dataclass(frozen=True)
class Explanation:
    """An entry of differences.toml."""

    pattern: re.Pattern[str]
    packages: list[str] | None
    runs: list[str] | None
    why: str

    def covers(self, package: str, run: Run, difference: str) -> bool:
        applies = package in (self.packages or [package]) and run.name in (self.runs or [run.name])
        return applies and self.pattern.fullmatch(difference) is not None


def load_explanations() -> list[Explanation]:
    return [
        Explanation(
            re.compile(entry["pattern"]), entry.get("packages"), entry.get("runs"), " ".join(entry["why"].split())
        )
        for entry in tomllib.loads((HERE / "differences.toml").read_text())["difference"]
    ]


@dataclass
class Verdict:
    faults: list[str] = field(default_factory=list)
    reasons: set[str] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Link:
    build_id: str
    output: str
    mode: str
    reason: str


def links_of(outcome: Outcome) -> list[Link]:
    split = (line.split(" ", 1) for line in outcome.lines("links"))
    records = ((build_id, json.loads(record)) for build_id, record in split)
    return [Link(build_id, record["output"], record["mode"], record["reason"]) for build_id, record in records]


def doubts(ours: Outcome, links: list[Link], run: Run) -> Iterator[str]:
    """Why the build may not be Relink's work, or not the work of updates."""
    yield from ours.lines("faults")
    yield from (f"{link.output}: delegated" for link in links if link.mode == "delegated")
    by_id = {link.build_id: link for link in links}
    if not any(link.mode == ("update" if run.has_updates else "full") for link in links):
        yield "nothing was updated" if run.has_updates else "nothing was linked"
    for name, file in ours.linked.items():
        # Stripping keeps the build ID, and removes the linker's name.
        link = by_id.get(file.build_id or "")
        if not link and not file.names_relink:
            yield f"{name}: no link by Relink made it"
        elif run.has_updates and not (link and link.mode == "update"):
            yield f"{name}: not updated: {link.reason if link else 'it has no build ID'}"


def differences(gnu: Outcome, ours: Outcome) -> Iterator[str]:
    expected, found = gnu.facts(), ours.facts()
    yield from (f"-{fact}" for fact in expected - found)
    yield from (f"+{fact}" for fact in found - expected)


def judge(package: str, run: Run, gnu: Outcome, ours: Outcome, explanations: list[Explanation]) -> Verdict:
    if gnu.status != 0:
        return Verdict(["it does not build with GNU ld"])
    if ours.status != 0:
        return Verdict(["it does not build with Relink", *ours.lines("faults")])
    links = links_of(ours)
    verdict = Verdict()
    if any(file.names_relink for file in gnu.linked.values()):
        verdict.faults.append("Relink took part in GNU ld's build")
    for difference in [*doubts(ours, links, run), *sorted(differences(gnu, ours), key=lambda line: line[1:])]:
        if explanation := next((entry for entry in explanations if entry.covers(package, run, difference)), None):
            verdict.reasons.add(explanation.why)
        else:
            verdict.faults.append(difference)
    verdict.counts.update(
        {
            "links": len(links),
            "updated outputs": sum(link.mode == "update" for link in links),
            "ELF files": len(ours.linked),
            "exports": sum(fact.startswith("exports") for file in ours.linked.values() for fact in file.facts),
            "test results": len(ours.tests),
        }
    )
    return verdict
