//! The closing line of `relink build`.

use crate::report;
use relink_linker::log::{Mode, Record};
use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const REASONS_SHOWN: usize = 3;
/// Bounds the search for what another linker wrote, and so the cost of a build that does nothing.
const ENTRIES_SEARCHED: usize = 4000;

pub fn print(log: &Path, started: SystemTime, succeeded: bool) {
    // A log that is gone, or a line cut short by a kill, must not hide how the build ended.
    let text = fs::read_to_string(log).unwrap_or_default();
    let records: Vec<Record> = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    if !records.is_empty() {
        report::line(report::GOOD, "finished", describe(&records));
    } else if let Some(program) = succeeded.then(|| program_written_since(started)).flatten() {
        let message = format!(
            "no link came to Relink, yet {} is new, so the build seems to choose another linker. \
             Remove its -fuse-ld= or --ld-path= option, or add -B\"$(relink print ld-dir)\" to its link flags",
            program.display()
        );
        report::line(report::WARNING, "warning", message);
    } else if succeeded {
        let message = "0 links (nothing needed linking, or the build names another linker with -fuse-ld=)";
        report::line(report::GOOD, "finished", message);
    } else {
        report::line(report::GOOD, "finished", "0 links");
    }
}

fn describe(records: &[Record]) -> String {
    let of_mode = |mode| records.iter().filter(move |record| record.mode == mode);
    let plural = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let ms: f64 = records.iter().map(|record| record.ms).sum();
    let time = if ms < 1e3 { format!("{ms:.1} ms") } else { format!("{:.2} s", ms / 1e3) };
    let updates = plural(of_mode(Mode::Update).count(), "update");
    let mut line = format!("{} in {time}: {updates}", plural(records.len(), "link"));
    for (mode, word) in [(Mode::Unchanged, "unchanged"), (Mode::Full, "full"), (Mode::Delegated, "delegated")]
    {
        let count = of_mode(mode).count();
        if count > 0 {
            line += &format!(", {count} {word}");
            if mode != Mode::Unchanged {
                line += &format!(" ({})", reasons(of_mode(mode)));
            }
        }
    }
    line
}

/// The commonest reasons first.
fn reasons<'a>(records: impl Iterator<Item = &'a Record>) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for record in records {
        *counts.entry(&record.reason).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    if let [(reason, _)] = counts[..] {
        return reason.into();
    }
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let others: usize = counts.iter().skip(REASONS_SHOWN).map(|(_, count)| count).sum();
    counts.truncate(REASONS_SHOWN);
    counts.extend((others > 0).then_some(("other reasons", others)));
    counts.iter().map(|(reason, count)| format!("{count}: {reason}")).collect::<Vec<_>>().join("; ")
}

/// An ELF program or shared library near the top of the current folder that is no older than `started`.
fn program_written_since(started: SystemTime) -> Option<PathBuf> {
    let is_new = |status: &fs::Metadata| status.modified().is_ok_and(|time| time >= started);
    let mut folders = VecDeque::from([PathBuf::from(".")]);
    let mut budget = ENTRIES_SEARCHED;
    while let Some(folder) = folders.pop_front() {
        // Linkers make a new file, which moves its folder's time.
        let has_new_file = fs::metadata(&folder).is_ok_and(|status| is_new(&status));
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            budget = budget.checked_sub(1)?;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders
                    .extend((!entry.file_name().as_encoded_bytes().starts_with(b".")).then(|| entry.path()));
            } else if has_new_file
                && let Ok(status) = entry.metadata()
                && status.is_file()
                && status.permissions().mode() & 0o100 != 0
                && is_new(&status)
                && is_elf(&entry.path())
            {
                return Some(entry.path());
            }
        }
    }
    None
}

fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}
