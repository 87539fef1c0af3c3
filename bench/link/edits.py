"""Source edits: the kinds that programmers make, each printing a mark that the program must show."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Site:
    """A function that runs when the program is checked. `head` matches up to its opening brace."""

    file: str
    head: str


@dataclass(frozen=True)
class Change:
    """Replaces the first match of `pattern`. In `replacement`, `$0` stands for the match."""

    file: str
    pattern: str
    replacement: str


@dataclass(frozen=True)
class Edit:
    name: str
    changes: Sequence[Change] = ()
    shows: Sequence[str] = ()
    hides: Sequence[str] = ()
    # An earlier edit that this one takes out again.
    undoes: "Edit | None" = None


# For each kind: what goes outside the function, and what goes at its top. `#` stands for a number
# unique to the edit. Every kind prints `mark-NUMBER-`.
C_KINDS = {
    "line": ("", 'fputs("mark-#-\\n", stderr);'),
    "function": (
        "int added_#(int limit) {\n  static int calls;\n  int sum = calls++;\n"
        "  for (int i = 0; i < limit; i++)\n    sum += i * i;\n  return sum;\n}",
        'fprintf(stderr, "mark-#-%d\\n", added_#(#));',
    ),
    "global": ("long table_#[64] = {#};", 'fprintf(stderr, "mark-%ld-\\n", table_#[0]);'),
    "thread-local": ("static __thread int local_# = #;", 'fprintf(stderr, "mark-%d-\\n", local_#++);'),
}
CXX_KINDS = C_KINDS | {
    "template": (
        "struct item_# { int key; double weight; };",
        "{ std::vector<item_#> items(3, {#, 1}); items.push_back(items[0]);\n"
        '  fprintf(stderr, "mark-%d-\\n", items.back().key); }',
    ),
    "constructor": ('static std::string name_#("mark-#-\\n");', "fputs(name_#.c_str(), stderr);"),
    "exception": (
        "struct failure_# { int code; };\nstatic void fail_#() { throw failure_#{#}; }",
        'try { fail_#(); } catch (const failure_# &f) { fprintf(stderr, "mark-%d-\\n", f.code); }',
    ),
}
RUST_KINDS = {
    "line": ("", 'eprintln!("mark-#-");'),
    "dbg!": ("", 'dbg!(("mark-#-", [1u16; # % 7 + 1]));'),
    "function": (
        "fn added_#(limit: u64) -> u64 {\n    (0..limit).map(|i| i * i).sum()\n}",
        'eprintln!("mark-#-{}", added_#(#));',
    ),
    "generic": (
        "#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]\nstruct Key#(u32);",
        'eprintln!("mark-#-{:?}", std::collections::BTreeMap::from([(Key#(1), 2u8)]));',
    ),
    "module": (
        'mod added_# {\n    pub fn mark() -> String {\n        format!("mark-{}-", #)\n    }\n}',
        'eprintln!("{}", added_#::mark());',
    ),
    "thread-local": (
        "thread_local!(static LOCAL_#: std::cell::Cell<u32> = const { std::cell::Cell::new(#) });",
        'eprintln!("mark-{}-", LOCAL_#.get());',
    ),
}


def mark(number: int) -> str:
    return f"mark-{number}-"


def insert(site: Site, outside: str, inside: str) -> list[Change]:
    # Rust items may stand anywhere, and at the end they come between no function and its attributes.
    place = r"\Z" if site.file.endswith(".rs") else site.head
    changes = [Change(site.file, site.head, f"$0\n  {inside}")]
    return changes + [Change(site.file, place, f"{outside}\n\n$0")] * bool(outside)


def add(kind: str, site: Site, number: int, name: str = "") -> Edit:
    kinds = RUST_KINDS if site.file.endswith(".rs") else CXX_KINDS
    outside, inside = (re.sub(r"#(?!\[derive)", str(number), text) for text in kinds[kind])
    return Edit(name or f"{kind} in {Path(site.file).name}", insert(site, outside, inside), [mark(number)])


def undo(edit: Edit, name: str = "") -> Edit:
    return Edit(name or f"remove {edit.name}", hides=edit.shows, undoes=edit)


class Sources:
    """A source tree under edit. Originals are kept on disk, so an interrupted run can be undone."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.journal = root / "unedited.json"
        self.originals: dict[str, str] = json.loads(self.journal.read_text()) if self.journal.exists() else {}
        self.standing: list[Edit] = []

    def apply(self, edit: Edit) -> None:
        if edit.undoes:
            self.standing.remove(edit.undoes)
        self.standing.append(edit)
        for change in edit.changes:
            if change.file not in self.originals:
                self.originals[change.file] = (self.root / change.file).read_text()
        self.journal.write_text(json.dumps(self.originals))
        self.write()

    def restore(self) -> None:
        self.standing = []
        self.write()

    def write(self) -> None:
        texts = dict(self.originals)
        for change in (change for edit in self.standing for change in edit.changes):
            text = texts[change.file]
            match = re.search(change.pattern, text)
            if not match:
                raise LookupError(f"{change.file} has no match for {change.pattern}")
            texts[change.file] = (
                text[: match.start()] + change.replacement.replace("$0", match[0]) + text[match.end() :]
            )
        for file, text in texts.items():
            if (self.root / file).read_text() != text:
                (self.root / file).write_text(text)

    def faults(self, printed: str) -> list[str]:
        """How what a program printed differs from what these sources should print."""
        missing = [mark for edit in self.standing for mark in edit.shows if mark not in printed]
        stale = [mark for edit in self.standing for mark in edit.hides if mark in printed]
        return [f"does not print {mark}" for mark in missing] + [f"still prints {mark}" for mark in stale]
