"""Races Relink against other linkers on real source edits, under each program's own build tool."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import stand_in
import tables
import unwarmed
from cargo_programs import Ripgrep, RipgrepWorkspace, RustAnalyzer
from edits import Edit, Sources
from generated_programs import BigArchive, Generated, Hello, ManyChanged
from make_programs import Cc1, Gdb, GdbWithPubnames
from race import (
    FIRST,
    PLAIN,
    UPDATE,
    VERIFIED,
    Linker,
    Race,
    Setting,
    add_linker_options,
    adopt_orphans,
    find_peers,
    find_relink,
)
from replay import Recorder
from workload import Workload

WORKLOADS: dict[str, Callable[[str, Path], Workload]] = {
    "gdb": Gdb,
    "cc1": Cc1,
    "ripgrep": Ripgrep,
    "rust-analyzer": RustAnalyzer,
    "hello": Hello,
    "small": partial(Generated, units=40),
    "large": partial(Generated, units=400),
    "many-changed": partial(ManyChanged, units=400),
    "archive": partial(BigArchive, units=200),
    "gdb-pubnames": GdbWithPubnames,
    "ripgrep-workspace": RipgrepWorkspace,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 bench/link", description=__doc__)
    add = parser.add_argument
    add(
        "programs",
        nargs="*",
        metavar="PROGRAM",
        help=f"any of {', '.join(WORKLOADS)} (default: the first five)",
    )
    add(
        "--folder",
        type=Path,
        default=Path.home() / ".cache/relink-bench",
        help="where the programs are built",
    )
    add_linker_options(parser)
    add("--rounds", type=int, default=3, help="timings of each linker on each edit (default: %(default)s)")
    add(
        "--unwarmed",
        type=int,
        default=5,
        metavar="ROUNDS",
        help="timings of each plain link right after its compile (default: %(default)s)",
    )
    add("--threads", action="store_true", help="also race on one thread and on two")
    add("--tmpfs", action="store_true", help="also race with the outputs in /dev/shm")
    add("--state-elsewhere", action="store_true", help="also race with Relink's state in /dev/shm")
    add("--cold", action="store_true", help="also race with inputs, outputs and state out of the page cache")
    add("--start-up", action="store_true", help="also time the linked programs")
    add("--series", type=int, metavar="N", help="instead, make N seeded edits in a row, with --verify-update")
    add("--save-replay", action="store_true", help="instead, save each link's inputs under FOLDER/replay")
    options = parser.parse_args()
    defaults = ["gdb", "ripgrep-workspace"] if options.series else list(WORKLOADS)[:5]
    options.programs = options.programs or defaults
    options.folder = options.folder.resolve()
    for name in set(options.programs) - WORKLOADS.keys():
        parser.error(f"there is no program called {name}")
    if options.series:
        options.rounds = 1
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def find_linkers(options: argparse.Namespace) -> list[Linker]:
    relink = find_relink(options.relink)
    update = Linker(UPDATE, [*relink, "--incremental"])
    if options.series:
        return [update, Linker(VERIFIED, [*update.command, "--verify-update"])]
    linkers = [update, Linker(PLAIN, relink, no_fork=["--no-fork"]), Linker(FIRST, update.command)]
    return linkers + find_peers(options.peers)


def choose_settings(options: argparse.Namespace, disk: Path, memory: Path) -> list[Setting]:
    settings = [Setting("", disk / "warm")]
    if options.threads:
        settings += [
            Setting(f"--threads={count}", disk / f"threads-{count}", threads=count) for count in (1, 2)
        ]
    if options.tmpfs:
        settings.append(Setting("tmpfs", memory / "outputs"))
    if options.state_elsewhere:
        settings.append(Setting("state on another file system", disk / "apart", states=memory / "states"))
    if options.cold:
        settings.append(Setting("cold cache", disk / "cold", is_cold=True))
    return settings


def edit_and_build(workload: Workload, edits: list[Edit], on_link: unwarmed.OnLink, pause: int = 0) -> None:
    sources = Sources(workload.sources)
    sources.restore()
    workload.forget_output()
    try:
        for number, edit in enumerate([Edit("unedited"), *edits]):
            print(f"{workload.name} {number}/{len(edits)}: {edit.name}", file=sys.stderr)
            time.sleep(pause)
            sources.apply(edit)
            stand_in.build(
                workload.build_command(),
                workload.folder,
                workload.output,
                partial(on_link, edit.name, sources),
            )
    finally:
        sources.restore()


def check_program(workload: Workload, sources: Sources, program: Path) -> None:
    ending = workload.run(program)
    faults = sources.faults(ending.stdout)
    if ending.returncode or workload.answer not in ending.stdout:
        faults.append(f"ends with {ending.returncode}, where 0 and {workload.answer!r} are right")
    if faults:
        raise RuntimeError(f"{program} {', '.join(faults)}. It printed:\n{ending.stdout[-2000:]}")


def time_start_up(workload: Workload, race: Race) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {"lld": [], PLAIN: [], UPDATE: []}
    # How a file came to be in the page cache moves its start by up to a quarter, so all are copied alike.
    copies = {name: race.output(name).with_name("copy") for name in times}
    for name, copy in copies.items():
        shutil.copy(race.output(name), copy)
    os.sync()
    for _ in range(400):
        for name in race.shuffler.sample(list(times), len(times)):
            started = time.perf_counter()
            workload.run(copies[name])
            times[name].append((time.perf_counter() - started) * 1e3)
    return times


def measure(workload: Workload, options: argparse.Namespace, linkers: list[Linker], memory: Path) -> Race:
    disk = options.folder / "outputs" / workload.name
    shutil.rmtree(disk, ignore_errors=True)
    races = [
        Race(s, linkers, options.rounds, workload.hard_links_output)
        for s in choose_settings(options, disk, memory)
    ]

    def on_link(edit: str, sources: Sources, link: stand_in.Link) -> None:
        for race in races:
            race.run(edit, link, partial(check_program, workload, sources))

    edit_and_build(workload, workload.series(options.series) if options.series else workload.edits(), on_link)
    for race in races:
        print(f"\n## {workload.name} {race.setting.name}".rstrip())
        (tables.print_series if options.series else tables.print_race)(race)
    if options.threads and not options.series:
        tables.print_scaling(races[1], races[2])
    if options.start_up and not options.series:
        tables.print_start_up(time_start_up(workload, races[0]))
    if options.unwarmed and not options.series:
        build = partial(edit_and_build, workload, pause=unwarmed.PAUSE_SECONDS)
        check = partial(check_program, workload)
        races[0].unwarmed = unwarmed.race(
            workload, linkers, options.unwarmed, disk / "unwarmed", build, check
        )
    return races[0]


def main() -> int:
    options = parse_arguments()
    options.folder.mkdir(parents=True, exist_ok=True)
    workloads = [WORKLOADS[name](name, options.folder / name) for name in options.programs]
    for workload in workloads:
        workload.prepare()
    if options.save_replay:
        for workload in workloads:
            recorder = Recorder(options.folder / "replay" / workload.name, workload.folder)
            edit_and_build(workload, workload.edits(), lambda _edit, _sources, link: recorder.record(link))
        return 0

    print(f"- {len(os.sched_getaffinity(0))} cores of {tables.machine()}, Linux {platform.release()}")
    linkers = find_linkers(options)
    adopt_orphans()
    needs_tmpfs = options.tmpfs or options.state_elsewhere
    with tempfile.TemporaryDirectory(dir="/dev/shm" if needs_tmpfs else None) as memory:
        races = {w.name: measure(w, options, linkers, Path(memory)) for w in workloads}
    if options.series:
        return int(any(len(tables.misses(race, VERIFIED)) > 0.05 * options.series for race in races.values()))
    if {"small", "large"} <= races.keys():
        print("\n## Flat cost")
        tables.print_flat_cost(races["small"], races["large"])
    print("\n## Summary")
    tables.print_summary(races)
    return int(any(tables.misses(race) for race in races.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error}\n{error.stderr or ''}")
    except (RuntimeError, LookupError, OSError) as error:
        sys.exit(f"error: {error}")
