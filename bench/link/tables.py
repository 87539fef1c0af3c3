"""Turns the results of races into Markdown tables."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from race import FIRST, PLAIN, UPDATE, VERIFIED, Race, Result

MIB = 1 << 20


def table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    print()
    for row in [rows[0], rule, *rows[1:]]:
        cells = [row[0].ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(row[1:], widths[1:]))]
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def figure(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def edits(race: Race) -> list[tuple[str, dict[str, Result]]]:
    """Leaves out the link of the unedited program."""
    return race.results[1:]


def typical(race: Race, linker: str) -> float:
    return median(results[linker].ms for _, results in edits(race))


def peers(race: Race) -> list[str]:
    return [linker.name for linker in race.linkers if linker.is_peer]


def speedups(race: Race, linker: str) -> list[float]:
    """For each edit, how many times as fast as the fastest peer on that edit."""
    return [min(results[peer].ms for peer in peers(race)) / results[linker].ms for _, results in edits(race)]


def misses(race: Race, linker: str = UPDATE) -> list[tuple[str, str]]:
    """The edits that did not take the update path, and why."""
    return [(edit, results[linker].reason) for edit, results in edits(race) if results[linker].mode != UPDATE]


def print_race(race: Race) -> None:
    names = [linker.name for linker in race.linkers]
    update, plain = speedups(race, UPDATE), speedups(race, PLAIN)
    rows = [["ms", *names, "update speed-up", "plain speed-up"]]
    for (edit, results), *ratios in zip(edits(race), update, plain):
        rows.append([edit, *(figure(results[name].ms) for name in names), *(f"{figure(r)}x" for r in ratios)])
    rows.append(
        [
            "median",
            *(figure(typical(race, name)) for name in names),
            *(f"{figure(median(r))}x" for r in (update, plain)),
        ]
    )
    worst = [figure(max(results[name].ms for _, results in edits(race))) for name in names]
    rows.append(["worst", *worst, *(f"{figure(min(ratios))}x" for ratios in (update, plain))])
    peaks = [figure(max(results[name].peak_mib for _, results in edits(race))) for name in names]
    rows.append(["peak MiB", *peaks, "", ""])
    table(rows)
    print(
        f"The first incremental link takes {figure(typical(race, FIRST) / typical(race, PLAIN))}x a plain one."
    )
    print_space(race)
    for edit, reason in misses(race):
        print(f"NOT AN UPDATE: {edit}: {reason}")


def print_space(race: Race) -> None:
    updated = race.output(UPDATE).stat()
    plain = race.output(PLAIN).stat().st_size
    kept = [path for path in race.state(UPDATE).rglob("*") if path.is_file()]
    copies = [path for path in kept if path.name in ("image", "spare")]
    state = sum(path.stat().st_blocks * 512 for path in kept if path not in copies)
    print(
        f"The plain output is {figure(plain / MIB)} MiB. Of the updated one, slack is {1 - plain / updated.st_size:.0%} "
        f"and kept state {state / updated.st_size:.0%}, apart from {len(copies)} copies of it."
    )


def print_summary(races: dict[str, Race]) -> None:
    rows = [
        [
            "Program",
            "MiB",
            "update ms",
            "plain ms",
            "fastest peer ms",
            "update",
            "worst update",
            "plain",
            "plain, unwarmed",
            "updates",
        ]
    ]
    for name, race in races.items():
        peer = min(peers(race), key=lambda peer: typical(race, peer))
        update, count = speedups(race, UPDATE), len(edits(race))
        rows.append(
            [
                name,
                figure(race.output(PLAIN).stat().st_size / MIB),
                figure(typical(race, UPDATE)),
                figure(typical(race, PLAIN)),
                f"{peer} {figure(typical(race, peer))}",
                *(
                    f"{figure(ratio)}x"
                    for ratio in (median(update), min(update), median(speedups(race, PLAIN)))
                ),
                f"{figure(race.unwarmed)}x" if race.unwarmed else "",
                f"{count - len(misses(race))} of {count}",
            ]
        )
    table(rows)


def print_flat_cost(small: Race, large: Race) -> None:
    rows = [["Update, ms", "small", "ten times the size", "growth"]]
    for (edit, before), (_, after) in zip(edits(small), edits(large)):
        rows.append(
            [
                edit,
                figure(before[UPDATE].ms),
                figure(after[UPDATE].ms),
                f"{figure(after[UPDATE].ms / before[UPDATE].ms)}x",
            ]
        )
    table(rows)
    time = typical(large, PLAIN) / typical(small, PLAIN)
    memory = large.results[-1][1][PLAIN].peak_mib / small.results[-1][1][PLAIN].peak_mib
    print(f"A plain link's time grows {figure(time)}x, and its peak memory {figure(memory)}x.")


def print_scaling(one: Race, many: Race) -> None:
    threads = many.setting.threads or 1
    gain = typical(one, PLAIN) / typical(many, PLAIN)
    # Amdahl's law, solved for the serial share.
    serial = min(max((threads / gain - 1) / (threads - 1), 0), 1)
    print(
        f"\nOn {threads} threads a plain link is {figure(gain)}x as fast as on one. That is a serial share of "
        f"{serial:.0%}, which would limit 16 threads to {figure(1 / (serial + (1 - serial) / 16))}x."
    )


def print_start_up(times: dict[str, list[float]]) -> None:
    lld = median(times["lld"])
    rows = [[name, figure(median(ms)), f"{median(ms) / lld:.3f}x"] for name, ms in times.items()]
    table([["Running the program", "ms", "against lld's"], *rows])


def print_series(race: Race) -> None:
    times = [results[UPDATE].ms for _, results in edits(race)]
    missed = misses(race, VERIFIED)
    table(
        [
            ["Edits", "updates, all verified", "first ms", "last ms", "first ten", "last ten", "worst"],
            [str(len(times)), str(len(times) - len(missed))]
            + [
                figure(ms)
                for ms in (times[0], times[-1], median(times[:10]), median(times[-10:]), max(times))
            ],
        ]
    )
    for reason, count in Counter(reason for _, reason in missed).most_common():
        print(f"Not an update, {count} times: {reason}")


def machine() -> str:
    model = next(
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")
    )
    return model.partition(":")[2].strip()
