"""What one build left, as facts that two builds can be compared by."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import elf

# A test's result, as each kind of harness prints it.
TEST_LINES = [
    r"(?:X?PASS|X?FAIL|SKIP|ERROR|UNRESOLVED|UNSUPPORTED): .*",  # Automake, DejaGnu
    r" *\d+/\d+ Test +#\d+: \S+ \.+ *\**\w+",  # CTest
    r" *\d+/\d+ .*? +(?:OK|FAIL|SKIP|TIMEOUT|EXPECTEDFAIL)\b",  # Meson
    r"\S+\.t \.+ .*|Files=\d+, Tests=\d+|Result: \w+",  # Perl
    r"(?:not )?ok \d+\b(?: # (?i:skip|todo))?",  # TAP, whose descriptions may vary by chance
    r".* \.\.\. (?:ok|FAIL|ERROR|skipped).*|Ran \d+ tests?",  # unittest, OUnit
    r"\S+\.py [.sxXFE]+|=* ?\d+ (?:passed|failed)[\w ,]*?(?= in )",  # pytest
    r" *--- (?:PASS|FAIL|SKIP): \S+",  # Go
    r"\.\.\.(?:ok|diff) \S+|Run test \d+: .*|Completed \S+ with \d+|tests (?:completed successfully|failed)",
    r".*\b(?:OK|okay|PASS|PASSED|FAIL|FAILED)\.?$",  # Scripts of a package's own
]
TEST_LINE = re.compile("|".join(TEST_LINES))
# What a build system found out, by trial links among other means.
PROBE = re.compile(r"checking .*\.\.\. .*|-- (?:Performing Test|Looking for) .* - .*|.*: (?:YES|NO)\b")
PROBE_FOLDERS = {"CMakeFiles", "meson-private"}
COMPLAINT = re.compile(
    r"(?:dpkg-gensymbols|dpkg-shlibdeps|dwz|dh_dwz|dh_strip|dh_makeshlibs|(?:\S+-)?(?:strip|objcopy|objdump)): .*"
)
# Build IDs, and what dpkg-shlibdeps picks or orders by a random hash: a few undefined symbols, and a list of files.
BY_CHANCE = re.compile(r"\w\w/[0-9a-f]{38}|(?<=symbol )\S+(?= used by)|(?<=dependency if ).*(?= were not linked)")
# dpkg-gensymbols writes `symbols`, and dpkg-shlibdeps the dependencies in `control`.
CONTROL_FILES = ["symbols", "shlibs", "control"]
UNEQUAL_FIELDS = ("Installed-Size:", "Build-Ids:")


class Outcome:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        record = json.loads((folder / "build.json").read_text())
        self.status: int = record["status"]
        self.commit: str | None = record["commit"]
        self.log = self.lines("log")
        reported = [line for path in folder.glob("reports/**/*.sum") for line in self.lines(path)]
        # Some tests print a dot for each round, and take as many rounds as they need.
        results = filter(None, map(TEST_LINE.match, self.log + reported))
        self.tests = [re.sub(r"\.{3,}", "...", result[0]) for result in results]
        # A file of debug info has its build ID for a name, and empty tables.
        self.files = sorted(path for path in folder.glob("packages/*/**/*") if ".build-id" not in path.parts)
        tree = [path for path in folder.glob("tree/**/*") if PROBE_FOLDERS.isdisjoint(path.parts)]
        linked = filter(elf.is_linked, self.files + tree)
        self.linked = {str(path.relative_to(folder)): elf.read(path) for path in linked}

    def lines(self, name: str | Path) -> list[str]:
        path = self.folder / name
        return path.read_text(errors="replace").splitlines() if path.exists() else []

    def each_fact(self) -> Iterator[str]:
        yield f"dpkg-buildpackage exits with {self.status}"
        yield from (f"test: {line}" for line in self.tests)
        for line in self.log:
            if found := PROBE.match(line) or COMPLAINT.match(line):
                yield f"log: {BY_CHANCE.sub('…', found[0])}"
        for path in self.files:
            name = path.relative_to(self.folder)
            yield f"{name}: mode {path.lstat().st_mode:o}"
            if path.is_symlink():
                yield f"{name}: points to {path.readlink()}"
            if path.parent.name == "DEBIAN" and path.name in CONTROL_FILES:
                yield from (f"{name}: {line}" for line in self.lines(path) if not line.startswith(UNEQUAL_FIELDS))
        for file_name, file in self.linked.items():
            yield from (f"{file_name}: {fact}" for fact in file.facts)

    def facts(self) -> Counter[str]:
        return Counter(self.each_fact())
