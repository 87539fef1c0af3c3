//! Reports as tables for a terminal.

use crate::report::{Report, Row, View};
use crate::why::{Place, Why};
use rayon::prelude::*;
use relink_diagnostic::demangle;
use relink_diagnostic::render::printable;
use std::io::{self, Write};

/// Numbers, which are aligned to the right, and then text.
type Line = (Vec<String>, String);

fn print_table(out: &mut impl Write, lines: &[Line]) -> io::Result<()> {
    let width = |column: usize| lines.iter().map(|line| line.0[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..lines[0].0.len()).map(width).collect();
    for (numbers, text) in lines {
        for (number, width) in numbers.iter().zip(&widths) {
            write!(out, "{:>width$}  ", printable(number))?;
        }
        writeln!(out, "{}", printable(text))?;
    }
    writeln!(out)
}

/// With commas between thousands.
pub fn number(value: u64) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

fn amount(value: i64, is_change: bool) -> String {
    let sign = ["-", "", if is_change { "+" } else { "" }][(value.signum() + 1) as usize];
    format!("{sign}{}", number(value.unsigned_abs()))
}

/// A name, and where it is from if that says anything more.
fn with_owner(name: &str, library: &str, object: &str) -> String {
    // A module's path, or a source's, starts with its crate or folder.
    let is_told = library.is_empty()
        || library.starts_with('[')
        || object.starts_with(library)
        || name.starts_with(library);
    match (object, is_told) {
        _ if name == object || object == "[unknown]" => name.to_owned(),
        ("[linker]", _) => format!("{name}  (the linker)"),
        (_, true) if object.is_empty() || name.contains("::") && name.contains(object) => name.to_owned(),
        (_, true) => format!("{name}  ({object})"),
        ("", false) => format!("{name}  ({library})"),
        (_, false) => format!("{name}  ({object} in {library})"),
    }
}

/// The first `top` rows, one for all the others, and the total.
fn print_rows(
    out: &mut impl Write,
    heading: &str,
    columns: &[(usize, &str)],
    rows: &[Row],
    top: usize,
    is_change: bool,
) -> io::Result<()> {
    let sums = |rows: &[Row]| {
        columns
            .iter()
            .map(|&(column, _)| amount(rows.iter().map(|row| row.amount(column)).sum(), is_change))
            .collect()
    };
    let (shown, others) = rows.split_at(if top == 0 || rows.len() - 1 <= top { rows.len() } else { top });
    let mut lines = vec![(columns.iter().map(|&(_, name)| name.to_owned()).collect(), heading.to_owned())];
    lines.par_extend(shown.par_iter().map(|row| {
        let change = match &row.old[..] {
            [] => "",
            old if old.iter().all(|&size| size == 0) => "  new",
            _ if row.sizes.iter().all(|&size| size == 0) => "  gone",
            _ => "",
        };
        (
            sums(std::slice::from_ref(row)),
            with_owner(&demangle(row.name.as_bytes()), row.library, row.object) + change,
        )
    }));
    if !others.is_empty() {
        lines.push((sums(others), format!("[{} others]", number(others.len() as u64))));
    }
    lines.push((sums(rows), "[total]".to_owned()));
    print_table(out, &lines)
}

/// `top` is the number of rows in each view, or zero for all.
pub fn report(out: &mut impl Write, report: &Report, views: &[View], top: usize) -> io::Result<()> {
    let is_change = report.old_path.is_some();
    let has_capacity = report.totals.iter().any(|total| total.capacity.is_some());
    let line = |[used, change, capacity, share]: [String; 4], name: &str| {
        let numbers = [(used, true), (change, is_change), (capacity, has_capacity), (share, has_capacity)];
        (
            numbers.into_iter().filter_map(|(text, is_shown)| is_shown.then_some(text)).collect(),
            name.to_owned(),
        )
    };
    let mut lines = vec![line(["bytes", "change", "capacity", "full"].map(str::to_owned), "region")];
    lines.extend(report.totals.iter().map(|total| {
        let change = amount(total.used as i64 - total.old.unwrap_or(0) as i64, true);
        let share = total
            .capacity
            .map(|capacity| format!("{:.1}%", total.used as f64 * 100.0 / capacity.max(1) as f64));
        line(
            [
                number(total.used),
                change,
                total.capacity.map(number).unwrap_or_default(),
                share.unwrap_or_default(),
            ],
            total.name,
        )
    }));
    print_table(out, &lines)?;

    let columns =
        report.totals.iter().enumerate().filter(|(_, total)| total.used + total.old.unwrap_or(0) > 0);
    let columns: Vec<_> = columns.map(|(column, total)| (column, total.name)).collect();
    let tables: Vec<_> = views.par_iter().map(|&view| (view, report.rows(view, top))).collect();
    for (view, rows) in &tables {
        if !rows.is_empty() {
            print_rows(out, view.name(), &columns, rows, top, is_change)?;
        }
    }
    print_notes(out, &report.notes)
}

pub fn why(out: &mut impl Write, why: &Why, top: usize) -> io::Result<()> {
    let show = |place: &Place| with_owner(&place.name, place.library, place.object);
    let is_used = |column: usize| {
        why.chain.iter().filter_map(|link| link.frees.as_ref()).any(|frees| frees[column] > 0)
    };
    let columns: Vec<_> = why
        .columns
        .iter()
        .copied()
        .enumerate()
        .filter(|&(column, _)| column == 0 || is_used(column))
        .collect();
    writeln!(
        out,
        "This chain keeps {}. Beside each link is what cutting every reference to it would free.\n",
        printable(why.symbol)
    )?;
    let mut lines = vec![(columns.iter().map(|&(_, name)| name.to_owned()).collect(), "chain".to_owned())];
    for (index, link) in why.chain.iter().enumerate() {
        let frees = columns
            .iter()
            .map(|&(column, _)| link.frees.as_ref().map(|frees| number(frees[column])).unwrap_or_default());
        let reason = link.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        lines.push((
            frees.collect(),
            format!("{}{}{reason}", if index == 0 { "" } else { "-> " }, show(&link.place)),
        ));
    }
    print_table(out, &lines)?;
    if why.referrers.len() > 1 {
        writeln!(out, "It has {} referrers:", number(why.referrers.len() as u64))?;
        let (shown, others) =
            why.referrers.split_at(if top == 0 { why.referrers.len() } else { top.min(why.referrers.len()) });
        shown.iter().try_for_each(|place| writeln!(out, "  {}", printable(&show(place))))?;
        if !others.is_empty() {
            writeln!(out, "  [{} others]", number(others.len() as u64))?;
        }
        writeln!(out)?;
    }
    if !why.freed.is_empty() {
        print_rows(out, "freed by cutting it", &columns, &why.freed, top, false)?;
    }
    print_notes(out, &why.notes)
}

fn print_notes(out: &mut impl Write, notes: &[String]) -> io::Result<()> {
    notes.iter().try_for_each(|note| writeln!(out, "{}", printable(note)))
}
