"""Races plain links as users meet them: each follows the build's own compile, and nothing else."""

from collections.abc import Callable
from pathlib import Path
from statistics import median

from edits import Edit, Sources
from race import PLAIN, Linker, Race, Result, Setting
from stand_in import Link
from tables import figure, table
from workload import Workload

# Before each edit, so that the memory which the last turn freed has gone cold, as it does while one types.
PAUSE_SECONDS = 3

OnLink = Callable[[str, Sources, Link], None]


def race(
    workload: Workload,
    linkers: list[Linker],
    rounds: int,
    outputs: Path,
    build: Callable[[list[Edit], OnLink], None],
    check: Callable[[Sources, Path], None],
) -> float:
    """Prints the times, and returns the plain link's speed-up. The first edit is made and undone by turns."""
    linkers = [linker for linker in linkers if linker.is_peer or linker.name == PLAIN]
    runner = Race(Setting("unwarmed", outputs, is_unwarmed=True), linkers, 1, workload.hard_links_output)
    turns = [linker for _ in range(rounds) for linker in runner.shuffler.sample(linkers, len(linkers))]
    results = {linker.name: Result() for linker in linkers}
    edit = workload.edits()[0]
    edits = [Edit("undone", undoes=edit) if turn % 2 else edit for turn in range(len(turns))]

    def on_link(name: str, sources: Sources, link: Link) -> None:
        # The unedited build gives each linker the old output that it would have.
        is_timed = name != "unedited"
        for linker in [turns.pop()] if is_timed else linkers:
            runner.link(linker, 0, link, results[linker.name] if is_timed else Result())
            check(sources, runner.output(linker.name))

    build(edits, on_link)
    rows = [
        [name, *map(figure, (result.ms, min(result.times), max(result.times)))]
        for name, result in results.items()
    ]
    table([["Unwarmed, ms", "median", "least", "most"], *rows])
    return min(median(results[linker.name].times) for linker in linkers if linker.is_peer) / results[PLAIN].ms
