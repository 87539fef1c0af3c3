"""What readelf says of a linked file that must not depend on the linker."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

COPY = re.compile(r"^(\w+) +\w+ R_\w+_COPY ", re.MULTILINE)
SYMBOL = re.compile(r"^ *\d+: ([0-9a-f]+) +(\w+) (\w+) +(\w+) +(\w+) +(\w+) (\S+)", re.MULTILINE)
SEGMENT = re.compile(r"^  (\w+) +(?:0x\w+ ){4}(0x\w+) (.{3}) (\w+)$", re.MULTILINE)
TAG = re.compile(r"^ 0x\w+ \((\w+)\) +(.*)$", re.MULTILINE)
TAGS_WITH_VALUES = {"SONAME", "RPATH", "RUNPATH", "FLAGS", "FLAGS_1", "FILTER", "AUXILIARY", "AUDIT", "DEPAUDIT"}
TAGS_WITH_SIZES = {"INIT_ARRAYSZ", "FINI_ARRAYSZ", "PREINIT_ARRAYSZ"}
TAGS_WITH_ADDRESSES = {"INIT", "FINI", "HASH", "GNU_HASH", "TEXTREL", "SYMBOLIC", "BIND_NOW", "DEBUG"}
OPTIONAL_SEGMENTS = {"DYNAMIC", "TLS", "GNU_RELRO", "GNU_EH_FRAME", "GNU_PROPERTY", "GNU_SFRAME"}


@dataclass(frozen=True)
class LinkedFile:
    facts: set[str]
    build_id: str | None
    names_relink: bool


def is_linked(path: Path) -> bool:
    """Whether it is a program or a shared library."""
    if path.is_symlink() or not path.is_file():
        return False
    with open(path, "rb") as file:
        header = file.read(18)
    return header[:4] == b"\x7fELF" and header[16:] in (b"\2\0", b"\3\0")


def symbol_facts(text: str) -> set[str]:
    facts = set()
    copies = set(COPY.findall(text))
    for address, size, kind, binding, visibility, section, name in SYMBOL.findall(text):
        if binding == "LOCAL":
            continue
        if section == "UND":
            facts.add(f"imports {name} {binding}")
        elif address in copies and kind == "OBJECT":
            # A copy's binding means nothing: the loader looks in the program first, and takes weak symbols too.
            facts.add(f"copies {name} {size}")
        else:
            facts.add(f"exports {name} {kind} {binding} {visibility} {size}{' ABS' * (section == 'ABS')}")
    return facts


def version_facts(text: str) -> set[str]:
    facts = set()
    library = version = ""
    for line in text.splitlines():
        if found := re.search(r"Rev: 1 +Flags: (.*?) +Index.*Name: (\S+)", line):
            version = found[2]
            facts.add(f"defines version {version} {found[1]}")
        elif found := re.search(r"Parent \d+: (\S+)", line):
            facts.add(f"version {version} follows {found[1]}")
        elif found := re.search(r"Version: 1 +File: (\S+)", line):
            library = found[1]
        elif found := re.search(r"Name: (\S+) +Flags: (.*?) +Version:", line):
            facts.add(f"needs version {found[1]} of {library} {found[2]}")
    return facts


def loader_facts(text: str) -> set[str]:
    tags = TAG.findall(text)
    needed = [value.split(": ")[1] for tag, value in tags if tag == "NEEDED"]
    facts = {f"needs {library}" for library in needed} | {f"order of needed libraries: {' '.join(needed)}"}
    for tag, value in tags:
        if tag in TAGS_WITH_VALUES | TAGS_WITH_SIZES:
            facts.add(f"DT_{tag} {value}")
        elif tag in TAGS_WITH_ADDRESSES:
            facts.add(f"DT_{tag}")
    for kind, size, flags, _ in SEGMENT.findall(text):
        if kind == "GNU_STACK":
            facts.add(f"stack {flags.strip()} {size}")
        elif kind == "LOAD" and flags == "RWE":
            facts.add("a writable and executable segment")
        elif kind in OPTIONAL_SEGMENTS:
            facts.add(f"PT_{kind}")
    lines = r"^ *((?:Type|OS/ABI|Machine|OS):.*|\[Requesting program interpreter.*)$|Properties: (.*(?:\n\t.*)*)"
    found = re.findall(lines, text, re.MULTILINE)
    return facts | {" ".join((line or properties).split()) for line, properties in found}


def read(path: Path) -> LinkedFile:
    options = "--wide --file-header --segments --dynamic --dyn-syms --relocs --version-info --notes".split()
    ran = subprocess.run(["readelf", *options, path], capture_output=True, text=True, errors="replace")
    facts = symbol_facts(ran.stdout) | version_facts(ran.stdout) | loader_facts(ran.stdout)
    facts |= {f"readelf says {line.replace(str(path), '')}" for line in ran.stderr.splitlines()}
    build_id = re.search(r"Build ID: ([0-9a-f]+)", ran.stdout)
    if build_id:
        facts.add(f"a build ID of {len(build_id[1]) // 2} bytes")
    return LinkedFile(facts, build_id[1] if build_id else None, b"Linker: Relink" in path.read_bytes())
