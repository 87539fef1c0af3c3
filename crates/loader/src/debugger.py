"""Runs inside gdb: reads a library's symbols only if it is named, or is on the stack at a stop."""

import os
import re
import shlex

import gdb  # type: ignore[import-not-found, import-untyped, unused-ignore]

RELINK_DEEPEST_FRAME = 200
relink_read: set[str] = set()


def relink_escape(text: str) -> str:
    """Quotes text for gdb's basic regular expressions."""
    return re.sub(r"([][.*^$\\])", r"\\\1", text)


def relink_unread_library() -> "str | None":
    """The innermost library on the stack whose symbols have not been read."""
    frame = gdb.newest_frame()
    for depth in range(RELINK_DEEPEST_FRAME):
        # A return address may lie just past the end of its library.
        library: "str | None" = gdb.solib_name(frame.pc() - (depth > 0))
        if library and depth == 0 and os.path.basename(library).startswith("ld-linux"):
            return None  # The loader is reporting a new library.
        if library and library not in relink_read:
            return library
        older = frame.older()
        if older is None:
            break
        frame = older
    return None


def relink_read_stack() -> None:
    """Reading a library improves the unwinding, so each one starts the walk again."""
    while gdb.selected_thread() and (library := relink_unread_library()):
        relink_read.add(library)
        gdb.execute(f"sharedlibrary ^{relink_escape(library)}$", to_string=True)


def relink_prepare(stop_at: str, modules: list[str], environment: list[list[str]]) -> None:
    gdb.execute("set auto-solib-add off")
    gdb.execute("set breakpoint pending on")
    if environment:
        gdb.execute("set exec-wrapper env " + shlex.join("=".join(pair) for pair in environment))
    gdb.execute("define hook-stop\npython relink_read_stack()\nend")
    if modules:
        names = r"\|".join(relink_escape(module) for module in modules)
        pattern = rf"/\(lib\)\?\({names}\)\(\.so[.0-9]*\)\?$"
        gdb.execute(f"catch load {pattern}", to_string=True)
        gdb.execute(f"commands\nsilent\nsharedlibrary {pattern}\ncontinue\nend")
    gdb.execute(f"tbreak {stop_at}", to_string=True)
