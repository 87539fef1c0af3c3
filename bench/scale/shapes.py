"""Programs of given shapes, in assembly, each with an edit to one object."""

from collections.abc import Callable
from dataclasses import dataclass

FUNCTIONS = 1000
LEAF = '.section .text.leaf,"ax"\n.globl leaf\nleaf: ret\n'


def functions(unit: int, body: Callable[[int], str]) -> str:
    return "".join(
        f'.section .text.f{unit}_{n},"ax"\n.globl f{unit}_{n}\n.type f{unit}_{n},@function\n'
        f"f{unit}_{n}: .cfi_startproc\n{body(n)}\nret\n.cfi_endproc\n.size f{unit}_{n},.-f{unit}_{n}\n"
        for n in range(FUNCTIONS)
    )


def start(calls: list[str]) -> str:
    return ".globl _start\n_start:\n" + "".join(f"call {name}\n" for name in calls) + LEAF


def all_of(unit: int) -> list[str]:
    return [f"f{unit}_{n}" for n in range(FUNCTIONS)]


def layer(unit: int, units: int, first: str = "", last: str = "") -> str:
    """Each function calls its namesake in the next unit. Those of the last unit do `last`."""
    onward = f"call f{unit + 1}_{{}}" if unit + 1 < units else last
    return functions(unit, lambda n: f"{'' if n else first}\n{onward.format(n)}")


def deep(unit: int, units: int, is_edited: bool) -> str:
    if unit < 0:
        return start(all_of(0))
    return layer(unit, units, "call leaf" if is_edited else "")


def shortcut(unit: int, units: int, is_edited: bool) -> str:
    """The edit drops the shortest way to a function, which the long way still reaches."""
    if unit < 0:
        return start(all_of(0) + ([] if is_edited else [f"f{units // 2}_0"]))
    return layer(unit, units)


def cyclic(unit: int, units: int, is_edited: bool) -> str:
    if unit < 0:
        return start(all_of(0))
    return layer(unit, units, "call f0_1" if is_edited else "", "call f0_{}")


def wide(unit: int, units: int, is_edited: bool, more: str = "") -> str:
    """Each unit's first function calls its others, and all of those call one function."""
    if unit < 0:
        return start([f"f{each}_0" for each in range(units)])
    calls = "\n".join(f"call {name}" for name in all_of(unit)[1:])
    return functions(unit, lambda n: "call leaf" if n else calls + "\nnop" * 40 * is_edited) + more


def constructors(unit: int, units: int, is_edited: bool) -> str:
    entries = '.text\nown: ret\n.section .init_array,"aw"\n' + ".quad own\n" * (1 + is_edited)
    return wide(unit, units, False, entries)


def list_entries(unit: int, units: int, is_edited: bool) -> str:
    entries = '.data\nown: .long 0\n.section slots,"aR"\n' + ".long own-., 0\n" * (20 + is_edited)
    return wide(unit, units, False, entries)


def new_export(unit: int, units: int, is_edited: bool) -> str:
    return wide(unit, units, False, ".text\n.globl added\nadded: ret\n" * is_edited)


def cut_off(unit: int, units: int, is_edited: bool) -> str:
    """The edit drops the only way to all other units, and undoing it brings them back."""
    return start([] if is_edited else all_of(0)) if unit < 0 else layer(unit, units)


@dataclass(frozen=True)
class Shape:
    name: str
    # The source of a unit, given how many there are and whether it is edited. Unit -1 has the entry point.
    source: Callable[[int, int, bool], str]
    edits_start: bool = False
    options: tuple[str, ...] = ()
    is_archived: bool = False
    # The edit changes most of the program, so only its ratio to a plain link counts.
    is_large: bool = False


SHAPES = [
    Shape("deep: a call comes and goes", deep),
    Shape("deep, in an archive: a shortcut comes and goes", shortcut, edits_start=True, is_archived=True),
    Shape("cyclic: a call back comes and goes", cyclic),
    Shape("wide: a function grows and shrinks", wide),
    Shape("a constructor comes and goes", constructors, options=("-pie",)),
    Shape("a list entry comes and goes", list_entries),
    Shape("an export of a library comes and goes", new_export, options=("-shared", "-Bsymbolic")),
    Shape("all code dies and revives", cut_off, edits_start=True, is_large=True),
    Shape("all members go and come", cut_off, edits_start=True, is_archived=True, is_large=True),
]
