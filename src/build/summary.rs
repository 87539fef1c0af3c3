//! The closing line of `relink build`.

use super::other_linker::program_written_since;
use crate::report;
use relink_linker::log::{Mode, Record};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

const REASONS_SHOWN: usize = 3;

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
