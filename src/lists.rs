//! `relink lists`: shows each list of a file, its entries and where each came from.

use relink_catalog::{List, Unit};
use serde_json::{Value, json};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// A program, shared library, object or archive: ELF, COFF or Mach-O
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let units = relink_catalog::read_path(&arguments.file)?;
    let lists =
        || units.iter().flat_map(|unit| unit.lists.iter().map(move |(name, list)| (unit, name, list)));
    let mut out = BufWriter::new(io::stdout().lock());
    if arguments.json {
        let lists: Vec<_> = lists().map(|(unit, name, list)| to_json(unit, name, list)).collect();
        writeln!(out, "{:#}", json!({ "lists": lists }))?;
    } else if lists().next().is_none() {
        writeln!(out, "{}: no lists", arguments.file.display())?;
    } else {
        lists().try_for_each(|(unit, name, list)| print(&mut out, unit, name, list))?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn print(out: &mut impl Write, unit: &Unit, name: &str, list: &List) -> io::Result<()> {
    let count = list.entries.len();
    let member = if unit.is_member { format!(" in {}", unit.name) } else { String::new() };
    write!(out, "{name}{member}: {count} {}", if count == 1 { "entry" } else { "entries" })?;
    if let Some(shape) = list.shape {
        write!(out, " of {shape}")?;
    }
    writeln!(out, "{}", if list.is_walked { ", walked here" } else { "" })?;
    let width = list.entries.iter().map(|entry| entry.key.to_string().len()).max().unwrap_or(0);
    for entry in &list.entries {
        let address = entry.address.map(|address| format!("{address:#010x}  ")).unwrap_or_default();
        let source = entry.source().unwrap_or_else(|| "(source not recorded)".into());
        let inline = if entry.identity.is_some() { "  inline" } else { "" };
        writeln!(out, "  key {:>width$}  {address}{source}{inline}", entry.key)?;
    }
    Ok(())
}

fn to_json(unit: &Unit, name: &str, list: &List) -> Value {
    let entries = list.entries.iter().map(|entry| {
        json!({
            "key": entry.key,
            "file": entry.file,
            "line": entry.line,
            "address": entry.address,
            "inline": entry.identity.is_some(),
        })
    });
    json!({
        "name": name,
        "input": unit.name,
        "size": list.shape.map(|shape| shape.size),
        "alignment": list.shape.map(|shape| shape.alignment),
        "walked": list.is_walked,
        "entries": entries.collect::<Value>(),
    })
}
