//! Runs the functions of `probes.sh` on each output, and compares what they say with the plain link's.

use crate::corpus::OutputKind;
use crate::harness::Case;
use OnRareDwarf::*;
use relink_testbed::Outcome;
use std::collections::HashMap;

pub const TOOLS: &[&str] = &[
    "abidw",
    "debugedit",
    "dwz",
    "eu-elflint",
    "gdb",
    "ld.gold",
    "ld.lld-22",
    "lldb-22",
    "llvm-dwarfdump-22",
    "patchelf",
    "valgrind",
];

struct Probe {
    command: &'static str,
    applies_to: fn(OutputKind) -> bool,
    /// Text that the probe must print for the plain link, or it has looked at nothing. It is empty for tools
    /// that print only complaints, or whose list may be empty.
    proof: &'static str,
    on_rare_dwarf: OnRareDwarf,
}

/// What a tool does with debug info of a kind that not all tools know, whoever has linked it.
#[derive(Clone, Copy, PartialEq)]
enum OnRareDwarf {
    Reads,
    /// Where it fails for the plain link, there is nothing to compare.
    MayFail,
    /// It reads past the end of a table, with a result that depends on what lies there.
    Misreads,
}

const fn probe(command: &'static str, proof: &'static str) -> Probe {
    Probe { command, applies_to: |_| true, proof, on_rare_dwarf: Reads }
}

impl Probe {
    const fn only(self, applies_to: fn(OutputKind) -> bool) -> Self {
        Self { applies_to, ..self }
    }

    const fn on_rare_dwarf(self, on_rare_dwarf: OnRareDwarf) -> Self {
        Self { on_rare_dwarf, ..self }
    }
}

const LIBRARIES: fn(OutputKind) -> bool = |kind| kind == OutputKind::Library;
const DYNAMIC: fn(OutputKind) -> bool = |kind| !kind.is_static();
const FIXED: fn(OutputKind) -> bool = |kind| matches!(kind, OutputKind::Fixed | OutputKind::Static);

const PROBES: &[Probe] = &[
    probe("start .", "total"),
    probe("link_against bfd", "total").only(LIBRARIES),
    probe("link_against gold", "total").only(LIBRARIES),
    probe("link_against lld", "total").only(LIBRARIES),
    probe("take_symbols ld.bfd", "unit_entry").only(FIXED),
    // gold takes no file with dynamic relocations.
    probe("take_symbols ld.gold", "unit_entry").only(|kind| kind == OutputKind::Static),
    probe("take_symbols ld.lld-22", "unit_entry").only(FIXED),
    probe("need_100_copies", "thread: Success").only(LIBRARIES),
    probe("open_100_copies", "total").only(LIBRARIES),
    probe("readelf_all", "OS/ABI"),
    probe("readelf_sections", ".text"),
    probe("readelf_segments", "LOAD"),
    probe("readelf_dynamic", "SYMTAB").only(|kind| kind != OutputKind::Static),
    probe("readelf_symbols", "unit_entry"),
    probe("readelf_relocations", ""),
    probe("readelf_versions", ""),
    probe("readelf_notes", ""),
    probe("readelf_strings", "GCC"),
    probe("readelf_debug_dump", ""),
    probe("nm_symbols", "unit_entry"),
    probe("nm_symbols --dynamic", "__cxa_finalize")
        .only(|kind| matches!(kind, OutputKind::Library | OutputKind::Pie)),
    probe("objdump_all", "entry.c"),
    probe("elflint", ""),
    probe("rewrite strip", "total"),
    probe("rewrite strip --strip-debug", "total"),
    probe("rewrite eu-strip -f split", "total"),
    // It refuses GNU ld's static programs too, whose `.rela.plt` names `.symtab`.
    probe("rewrite llvm-strip-22", "total").only(|kind| kind != OutputKind::Static),
    probe("rewrite objcopy", "total"),
    probe("rewrite objcopy --compress-debug-sections", "total"),
    probe("rewrite patchelf --set-rpath /a/folder/with/a/name/that/needs/more/room", "total").only(DYNAMIC),
    probe("rewrite patchelf --add-needed libhelper.so", "total").only(DYNAMIC),
    probe("rewrite patchelf --shrink-rpath", "total").only(DYNAMIC),
    probe("separate_debug_info", "at entry.c:3").on_rare_dwarf(MayFail),
    probe("dwz_then_debug", "unit_entry").on_rare_dwarf(MayFail),
    probe("debugedit_sources", "entry.c").on_rare_dwarf(MayFail),
    // abidw needs an exported symbol.
    probe("abi", "entry.c").only(|kind| kind != OutputKind::StaticPie).on_rare_dwarf(MayFail),
    probe("dwarfdump_verify", ""),
    // gdb trusts a name index that covers only some of the units.
    probe("gdb_session", "at entry.c:3").on_rare_dwarf(MayFail),
    probe("lldb_session", "exited with status"),
    probe("valgrind_run", "unit_entry (entry.c").on_rare_dwarf(Misreads),
];

/// Everything that a tool says or does worse for the first or the updated output than for the plain one.
pub fn compare(case: &Case, kind: OutputKind, has_common_dwarf: bool) -> Vec<String> {
    let prelude = format!("KIND={kind:?}; . \"$RELINK_SOURCE/tests/judge/probes.sh\"");
    case.run(&format!("{prelude}; prepare"));
    let mut findings = Vec::new();
    for Probe { command, proof, on_rare_dwarf, .. } in PROBES.iter().filter(|probe| (probe.applies_to)(kind))
    {
        let run = |folder: &str| {
            let Outcome { code, stdout, stderr } =
                case.attempt(&format!("{prelude}; cd {folder}; {command}"));
            let path = case.project.path(folder);
            let [stdout, stderr] = [stdout, stderr].map(|text| text.replace(path.to_str().unwrap(), "."));
            Outcome { code, stdout, stderr }
        };
        let plain = run("plain");
        let has_proof = plain.stdout.contains(proof);
        if !has_common_dwarf && (*on_rare_dwarf == Misreads || *on_rare_dwarf == MayFail && !has_proof) {
            continue;
        }
        if !has_proof {
            findings.push(format!(
                "plain: {command}: no `{proof}` in\n{:.500}{:.500}",
                plain.stdout, plain.stderr
            ));
        }
        let [first, updated] = ["first", "updated"].map(|folder| faults(&plain, &run(folder)));
        let verdicts = if first == updated {
            vec![("first and updated", first)]
        } else {
            vec![("first", first), ("updated", updated)]
        };
        for (subject, faults) in verdicts.into_iter().filter(|(_, faults)| !faults.is_empty()) {
            findings.push(format!("{subject}: {command}:\n    {}", faults.join("\n    ")));
        }
    }
    findings
}

/// A probe's standard output is a list that must be the same. Its standard error holds complaints, of which
/// there may be fewer.
fn faults(plain: &Outcome, other: &Outcome) -> Vec<String> {
    const LINES_SHOWN: usize = 6;
    let mut faults = Vec::new();
    if other.code != Some(0) && other.code != plain.code {
        faults.push(format!("ends with {:?}, not {:?}", other.code, plain.code));
    }
    let complaints = surplus(&other.stderr, &plain.stderr, without_numbers);
    let added = surplus(&other.stdout, &plain.stdout, str::to_owned);
    let lost = surplus(&plain.stdout, &other.stdout, str::to_owned);
    if plain.stdout != other.stdout && added.is_empty() && lost.is_empty() {
        faults.push("prints the same lines in another order".into());
    }
    for (verb, mut lines) in [("says", complaints), ("adds", added), ("lacks", lost)] {
        let count = lines.len();
        lines.dedup_by_key(|line| without_numbers(line));
        faults.extend(lines.iter().take(LINES_SHOWN).map(|line| format!("{verb} (of {count}): {line:.200}")));
    }
    faults
}

/// The lines that `text` has more often than `other` does. Lines with the same `key` are alike.
fn surplus<'a>(text: &'a str, other: &str, key: fn(&str) -> String) -> Vec<&'a str> {
    let mut counts = HashMap::<String, isize>::new();
    for line in other.lines() {
        *counts.entry(key(line)).or_default() += 1;
    }
    let is_unmatched = |line: &&str| {
        let count = counts.entry(key(line)).or_default();
        *count -= 1;
        *count < 0
    };
    text.lines().filter(is_unmatched).collect()
}

/// Offsets, indexes and process numbers do not make a complaint a new one.
fn without_numbers(line: &str) -> String {
    let words = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let is_number =
        |word: &&str| word.trim_start_matches("0x").chars().all(|letter| letter.is_ascii_hexdigit());
    words.filter(|word| !is_number(word)).collect::<Vec<_>>().join(" ")
}
