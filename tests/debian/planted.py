"""Shows that the comparison can fail: each link of one build gets options that must all be noticed."""

import re

from catalog import Run
from judge import doubts, judge, load_explanations
from outcome import Outcome

# Each option, and the line that must report it.
PLANTED = {
    "--defsym=planted=1": r"\+\S+: exports planted .*",
    "--defsym=listed=1": r"\+\S+/DEBIAN/symbols:  listed@.*",
    "--no-as-needed -lresolv": r"\+\S+: needs .*\[libresolv\.so\.2\].*",
    "-rpath /planted": r"\+\S+: DT_RUNPATH .*/planted.*",
    "-z norelro": r"-\S+: PT_GNU_RELRO",
    "-z execstack": r"\+\S+: stack RWE .*",
}


def unnoticed(package: str, run: Run, gnu: Outcome, ours: Outcome) -> list[str]:
    faults = judge(package, run, gnu, ours, load_explanations()).faults
    missed = [option for option, line in PLANTED.items() if not any(re.fullmatch(line, fault) for fault in faults)]
    if not any("no link by Relink made it" in doubt for doubt in doubts(gnu, [], run)):
        missed.append("a build by GNU ld in the place of Relink's")
    return missed
