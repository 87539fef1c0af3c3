"""The real programs that Cargo builds: ripgrep and rust-analyzer."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from edits import RUST_KINDS, Change, Edit, Site, add, insert, mark
from workload import Workload, capture


def function(file: str, name: str) -> Site:
    return Site(file, rf"fn {name}\b[^{{;]*\{{")


class CargoProgram(Workload):
    hard_links_output = True
    package: str
    version: str
    # Dependencies that become members of the workspace, as they are in the program's own repository.
    members: Sequence[str] = ()
    main: str

    def prepare(self) -> None:
        if self.folder.exists():
            return
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as scratch:
            # `cargo info` downloads and unpacks the package.
            capture("cargo", "info", f"{self.package}@{self.version}", folder=Path(scratch))
            registry = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo")) / "registry/src"
            root = Path(scratch) / "root"
            shutil.copytree(next(registry.glob(f"*/{self.package}-{self.version}")), root)
            metadata = json.loads(capture("cargo", "metadata", "--locked", "--format-version=1", folder=root))
            for package in metadata["packages"]:
                if package["name"] in self.members:
                    shutil.copytree(Path(package["manifest_path"]).parent, root / "crates" / package["name"])
            with (root / "Cargo.toml").open("a") as manifest:
                members = json.dumps([f"crates/{name}" for name in self.members])
                manifest.write(f"\n[workspace]\nmembers = {members}\n\n[patch.crates-io]\n")
                manifest.writelines(f'{name} = {{ path = "crates/{name}" }}\n' for name in self.members)
            root.rename(self.folder)

    def build_command(self) -> list[str]:
        return ["cargo", "build", "--target-dir=target"]

    def forget_output(self) -> None:
        (self.folder / self.main).touch()

    def kinds(self) -> list[str]:
        return list(RUST_KINDS)

    @staticmethod
    def add_field(file: str, struct: str, user: Site, number: int) -> Edit:
        changes = [
            Change(file, rf"struct {struct} \{{", f"$0\n    #[allow(dead_code)]\n    added_{number}: u64,"),
            Change(file, rf"(= |Ok\(){struct} \{{", f"$0\n            added_{number}: {number},"),
            *insert(user, "", f'eprintln!("mark-{number}-{{}}", size_of::<{struct}>());'),
        ]
        return Edit("a struct field", changes, [mark(number)])


class Ripgrep(CargoProgram):
    package, version = "ripgrep", "15.2.0"
    output = r"rg-[0-9a-f]+"
    main = "crates/core/main.rs"
    arguments = ("--only-matching", r"\w+ \d+", "-")
    stdin = "the answer 42 is here\n"
    answer = "answer 42"

    def sites(self) -> list[Site]:
        return [
            function(self.main, "main"),
            function(self.main, "run"),
            function("crates/core/search.rs", "search"),
            function("crates/core/flags/hiargs.rs", "matcher"),
            function("crates/core/flags/parse.rs", "parse_low"),
            function("crates/core/haystack.rs", "build_from_result"),
        ]

    def wide_edit(self, number: int) -> Edit:
        file = "crates/core/flags/hiargs.rs"
        return self.add_field(file, "HiArgs", function(file, "matcher"), number)

    def edits(self) -> list[Edit]:
        sites = self.sites()
        return [
            add("line", sites[0], 1, "a line"),
            add("dbg!", sites[2], 2, "a dbg!"),
            self.wide_edit(3),
            add("function", sites[4], 4, "a function"),
            add("generic", sites[5], 5, "a generic instantiation"),
        ]


class RipgrepWorkspace(Ripgrep):
    members = ("grep", "grep-cli", "grep-printer", "grep-regex", "grep-searcher", "ignore")

    def sites(self) -> list[Site]:
        return [
            *super().sites(),
            function("crates/grep-cli/src/wtr.rs", "stdout_buffered_block"),
            function("crates/grep-printer/src/standard.rs", "build"),
            function("crates/grep-regex/src/matcher.rs", "build_many"),
            function("crates/grep-searcher/src/searcher/mod.rs", "build"),
            function("crates/ignore/src/walk.rs", "build"),
        ]

    def edits(self) -> list[Edit]:
        return [*super().edits()[:4], add("function", self.sites()[-2], 5, "a crate deep in the workspace")]


class RustAnalyzer(CargoProgram):
    package, version = "ra_ap_rust-analyzer", "0.0.328"
    members = [
        f"ra_ap_{name}"
        for name in [
            "ide",
            "ide_assists",
            "ide_completion",
            "ide_db",
            "ide_diagnostics",
            "ide_ssr",
            "load-cargo",
        ]
    ]
    output = r"rust_analyzer-[0-9a-f]+"
    main = "src/bin/main.rs"
    arguments = ("symbols",)
    stdin = "fn answer() {}"
    answer = 'label: "answer"'

    def sites(self) -> list[Site]:
        return [
            function(self.main, "actual_main"),
            function("src/cli/symbols.rs", "run"),
            function("crates/ra_ap_ide/src/file_structure.rs", "file_structure"),
            function("crates/ra_ap_ide/src/lib.rs", "from_single_file"),
            Site("crates/ra_ap_ide_db/src/lib.rs", r"pub fn new\(lru_capacity.*\{"),
        ]

    def wide_edit(self, number: int) -> Edit:
        site = self.sites()[-1]
        edit = self.add_field(site.file, "RootDatabase", site, number)
        clone = Change(
            site.file, r"fn clone\(&self\) -> Self \{\s+Self \{", f"$0\n            added_{number}: 0,"
        )
        return Edit(edit.name, [*edit.changes, clone], edit.shows)

    def edits(self) -> list[Edit]:
        sites = self.sites()
        return [
            add("line", sites[0], 1, "a line"),
            add("dbg!", sites[1], 2, "a dbg!"),
            add("generic", sites[2], 3, "a generic instantiation"),
            add("function", sites[4], 4, "a crate deep in the workspace"),
            self.wide_edit(5),
        ]
