//! `relink explain`: what an output's last link did, and why.

mod search;

use anyhow::Result;
use indicatif::HumanBytes;
use relink_diagnostic::demangle;
use relink_linker::log::Mode;
use relink_linker::{Edited, Report, ReserveUse};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// How many files or symbols, and how many reserves, are named.
const MOST_NAMED: usize = 10;
const MOST_RESERVES: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// A program or library that was linked with updates on
    output: PathBuf,
    /// Print everything, as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { output, json }: Arguments) -> Result<ExitCode> {
    let name = output.display();
    let (output, last_link) = search::last_link(&output)?;
    let is_superseded = last_link.is_superseded(&output);
    let mut report = last_link.report;
    if let Some(Edited { functions, variables, added, removed }) = &mut report.work.edited {
        for names in [functions, variables, added, removed] {
            *names = names.iter().map(|name| demangle(name.as_bytes())).collect();
        }
    }
    let out = &mut io::stdout().lock();
    if json {
        writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
        return Ok(ExitCode::SUCCESS);
    }

    if is_superseded {
        writeln!(
            out,
            "{name} has since been replaced by a plain link, or changed by another program; RELINK_LOG says why a link is plain. Before that:"
        )?;
    }
    let Report { ms, reason, work, .. } = &report;
    match report.mode {
        Mode::Unchanged => writeln!(out, "{name} was unchanged: {reason}. That took {ms:.1} ms.")?,
        Mode::Update => {
            writeln!(out, "{name} was brought up to date by an update, in {ms:.1} ms.")?;
            list(out, "Changed", &work.changed)?;
            list(out, "Added", &work.added)?;
            if work.removed > 0 {
                writeln!(out, "Removed: {} of its files", work.removed)?;
            }
            list(out, "Unchanged, but rewritten because the edit reaches them", &work.affected)?;
            if let Some(Edited { functions, variables, added, removed }) = &work.edited {
                list(out, "Functions that changed", functions)?;
                list(out, "Variables that changed", variables)?;
                list(out, "New functions and variables", added)?;
                list(out, "Functions and variables that are gone", removed)?;
                if [functions, variables, added, removed].iter().all(|names| names.is_empty()) {
                    writeln!(out, "No function or variable changed.")?;
                }
            }
            writeln!(
                out,
                "It patched {} references in other files, and wrote {}.",
                work.patched_references,
                HumanBytes(work.bytes_written)
            )?;
        }
        Mode::Full | Mode::Delegated => {
            writeln!(out, "{name} had a full link, in {ms:.1} ms: {reason}.")?;
            if report.full_links_in_a_row > 1 {
                writeln!(out, "Its last {} links were all full ones.", report.full_links_in_a_row)?;
            }
            report
                .advice
                .iter()
                .try_for_each(|advice| writeln!(out, "If this keeps recurring: {advice}."))?;
        }
    }
    list(
        out,
        "Kept for their list entries or constructors, where a stock linker would have dropped them",
        &report.rescued,
    )?;

    let mut reserves = report.reserves;
    let share_free = |reserve: &ReserveUse| reserve.free as f64 / reserve.used as f64;
    reserves.sort_by(|a, b| share_free(a).total_cmp(&share_free(b)));
    writeln!(out, "Reserve left, tightest first:")?;
    for reserve in reserves.iter().take(MOST_RESERVES) {
        writeln!(
            out,
            "  {:<20}{:>10} free, {} in use",
            reserve.section,
            HumanBytes(reserve.free).to_string(),
            HumanBytes(reserve.used)
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn list<'a>(
    out: &mut impl Write,
    title: &str,
    names: impl IntoIterator<Item = &'a String>,
) -> io::Result<()> {
    let names = Vec::from_iter(names);
    if !names.is_empty() {
        writeln!(out, "{title}:")?;
    }
    names.iter().take(MOST_NAMED).try_for_each(|name| writeln!(out, "  {name}"))?;
    if names.len() > MOST_NAMED {
        writeln!(out, "  and {} more; --json names them all", names.len() - MOST_NAMED)?;
    }
    Ok(())
}
