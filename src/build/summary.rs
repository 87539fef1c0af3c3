//! What `relink build` says when the build has ended: its warnings, and the closing line.

use super::delegate::Delegation;
use super::lost_entries::Loss;
use super::other_linker::{OtherOutput, Search};
use crate::report;
use relink_check::counted;
use relink_diagnostic::{Diagnostic, Renderer};
use relink_linker::log::{Mode, Record, START_MARK};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const REASONS_SHOWN: usize = 3;
/// Of warnings of one kind, and of the notes of each.
const MOST_SHOWN: usize = 10;

pub struct Summary {
    records: Vec<Record>,
    delegations: Vec<Delegation>,
    failed: usize,
    others: Vec<OtherOutput>,
}

impl Summary {
    pub fn read(log: &Path) -> Self {
        // A log that is gone, or a line cut short by a kill, must not hide how the build ended.
        fn parse<T: DeserializeOwned>(text: &str) -> Vec<T> {
            text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
        }
        let text = fs::read_to_string(log).unwrap_or_default();
        let records: Vec<Record> = parse(&text);
        let failed = text.lines().filter(|&line| line == START_MARK).count().saturating_sub(records.len());
        Self { records, delegations: parse(&text), failed, others: Vec::new() }
    }

    /// Looks in and below `roots` for the outputs that the log does not tell of. The preloaded `library` is none.
    pub fn add_other_outputs(&mut self, roots: &[PathBuf], library: &Path, started: SystemTime) {
        let linked = self.records.iter().filter_map(|record| Path::new(&record.output).file_name()).collect();
        let delegated = self.delegations.iter().filter_map(|delegation| delegation.identity);
        let known =
            delegated.chain(fs::metadata(library).map(|status| (status.dev(), status.ino()))).collect();
        self.others = Search::new(started, linked, known).run(roots);
    }

    pub fn print_warnings(&self) {
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for each in &self.delegations {
            by_cause.entry((&each.linker, &each.reason)).or_default().push(each.output.clone());
        }
        let delegated = by_cause.iter().map(|((linker, reason), outputs)| {
            Diagnostic::warning(format!(
                "{linker} linked {}, since Relink could not: {reason}",
                some_of(outputs)
            ))
        });
        let new =
            self.others.iter().filter(|other| other.is_new).map(|other| other.path.display().to_string());
        let new = Vec::from_iter(new);
        let bypassed = (!new.is_empty()).then(|| {
            Diagnostic::warning(format!("another linker made {} during this build", some_of(&new))).with_hint(
                "Relink cannot replace a linker that is built into a compiler, or that runs in a daemon or a sandbox",
            )
        });
        let lost = self.delegations.iter().filter_map(|each| {
            let hint = "remove what Relink lacks from the link, or link a table from `relink table`";
            warn_of_losses(&each.output, &each.losses, true, hint)
        });
        let maybe_lost = self.others.iter().filter_map(|other| {
            let hint = "a build does not link what is up to date: delete the file, and build it with Relink";
            warn_of_losses(&other.path.display().to_string(), &other.losses, false, hint)
        });
        let warnings =
            delegated.take(MOST_SHOWN).chain(bypassed).chain(lost.chain(maybe_lost).take(MOST_SHOWN));
        Renderer::default().print(&Vec::from_iter(warnings));
    }

    pub fn print_closing_line(&self, succeeded: bool) {
        let mut line = match (&self.records[..], self.failed) {
            ([], 0) => "0 links".into(),
            ([], failed) => format!("{} failed", counted(failed, "link")),
            (records, failed) => describe(records, failed),
        };
        if !self.others.is_empty() {
            let paths = Vec::from_iter(self.others.iter().map(|other| other.path.display().to_string()));
            line += &format!("; {} by another linker ({})", counted(paths.len(), "output"), some_of(&paths));
        }
        let (style, label) = if succeeded { (report::GOOD, "finished") } else { (report::NOTE, "stopped") };
        report::line(style, label, line);
    }
}

/// `are_own_inputs` is whether the losses were found in the output's own inputs.
fn warn_of_losses(output: &str, losses: &[Loss], are_own_inputs: bool, hint: &str) -> Option<Diagnostic> {
    let is_sure = are_own_inputs && losses.iter().any(|loss| matches!(loss, Loss::Entries { .. }));
    let verb = if is_sure { "lost" } else { "may have lost" };
    let note = |loss: &Loss| match loss {
        Loss::Entries { list, count: 1, holder } => {
            format!("it lacks the entry of list `{list}` in {holder}")
        }
        Loss::Entries { list, count, holder } => {
            format!("it lacks the {count} entries of list `{list}` in {holder}")
        }
        Loss::Unknown { archive } => {
            format!("{archive} uses lists, and its intermediate code cannot be checked")
        }
    };
    let warning =
        Diagnostic::warning(format!("{output} {verb} list entries, because another linker made it"));
    let notes = losses.iter().take(MOST_SHOWN).map(note).collect();
    (!losses.is_empty()).then(|| Diagnostic { notes, ..warning }.with_hint(hint))
}

fn some_of(names: &[String]) -> String {
    match names {
        [first, rest @ ..] if !rest.is_empty() => format!("{first} and {} more", rest.len()),
        _ => names.concat(),
    }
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
