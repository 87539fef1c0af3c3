//! The closing line of `relink build`.

use super::other_linker::program_written_since;
use crate::report;
use relink_check::counted;
use relink_linker::diagnostic::{Diagnostic, Renderer};
use relink_linker::log::{Mode, Record, START_MARK};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::SystemTime;

const REASONS_SHOWN: usize = 3;

pub fn print(log: &Path, started: SystemTime, succeeded: bool) {
    // A log that is gone, or a line cut short by a kill, must not hide how the build ended.
    let text = fs::read_to_string(log).unwrap_or_default();
    let records: Vec<Record> = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let starts = text.lines().filter(|&line| line == START_MARK).count();
    let failed = starts.saturating_sub(records.len());
    let message = if !records.is_empty() {
        describe(&records, failed)
    } else if failed > 0 {
        format!("{} failed", counted(failed, "link"))
    } else if !succeeded {
        "0 links".into()
    } else if let Some(program) = program_written_since(started) {
        return Renderer::default().print(&[another_linker(&program)]);
    } else {
        "0 links (nothing needed linking, or the build names another linker with -fuse-ld=)".into()
    };
    let (style, label) = if succeeded { (report::GOOD, "finished") } else { (report::NOTE, "stopped") };
    report::line(style, label, message);
}

fn another_linker(program: &Path) -> Diagnostic {
    let program = program.display();
    Diagnostic::warning(format!("no link came to Relink, yet {program} is new, and another linker made it"))
        .with_hint(
            "remove -fuse-ld= or --ld-path= from the link flags. A cross compiler has an ld of its own: \
             give it -B\"$(relink print ld-dir)\"",
        )
}

fn describe(records: &[Record], failed: usize) -> String {
    let of_mode = |mode| records.iter().filter(move |record| record.mode == mode);
    let ms: f64 = records.iter().map(|record| record.ms).sum();
    let time = if ms < 1e3 { format!("{ms:.1} ms") } else { format!("{:.2} s", ms / 1e3) };
    let updates = counted(of_mode(Mode::Update).count(), "update");
    let mut line = format!("{} in {time}: {updates}", counted(records.len() + failed, "link"));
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
    if failed > 0 {
        line += &format!(", {failed} failed");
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
