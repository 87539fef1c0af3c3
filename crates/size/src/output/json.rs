//! Reports as JSON. docs/size.md has the fields.

use crate::budget::Verdict;
use crate::report::{Report, Row, View};
use crate::why::{Place, Why};
use rayon::prelude::*;
use relink_diagnostic::demangle;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::io::{self, Write};

/// Sizes as an object, by the names of their columns.
struct Sizes<'a>(&'a [&'a str], &'a [u64]);

impl Serialize for Sizes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(self.1))
    }
}

#[derive(Serialize)]
struct JsonRow<'a> {
    name: String,
    #[serde(skip_serializing_if = "str::is_empty")]
    library: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    object: &'a str,
    sizes: Sizes<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    old: Option<Sizes<'a>>,
}

/// Writes an object's fields, and then its lists of rows, each row on a line. A program may have a million.
fn write(out: &mut impl Write, fields: Value, columns: &[&str], lists: &[(&str, &[Row])]) -> io::Result<()> {
    let fields = format!("{fields:#}");
    out.write_all(fields.trim_end_matches('}').trim_end().as_bytes())?;
    for (name, rows) in lists {
        let line = |row: &Row| {
            let (sizes, old) =
                (Sizes(columns, &row.sizes), (!row.old.is_empty()).then_some(Sizes(columns, &row.old)));
            serde_json::to_string(&JsonRow {
                name: demangle(row.name.as_bytes()),
                library: row.library,
                object: row.object,
                sizes,
                old,
            })
        };
        write!(out, ",\n  \"{name}\": [")?;
        let mut separator = "";
        for batch in rows.chunks(1 << 14) {
            for line in batch.par_iter().map(line).collect::<Vec<_>>() {
                write!(out, "{}\n    {}", std::mem::replace(&mut separator, ","), line?)?;
            }
        }
        write!(out, "\n  ]")?;
    }
    writeln!(out, "\n}}")
}

pub fn report(out: &mut impl Write, report: &Report, views: &[View], verdicts: &[Verdict]) -> io::Result<()> {
    let regions = report.totals.iter().map(|total| json!({ "name": total.name, "used": total.used, "capacity": total.capacity, "old": total.old }));
    let budgets = verdicts.iter().map(|verdict| {
        json!({ "region": verdict.column, "growth": verdict.is_growth, "amount": verdict.amount, "limit": verdict.limit, "excess": verdict.excess() })
    });
    let fields = json!({
        "path": report.path.to_string_lossy(),
        "against": report.old_path.map(|path| path.to_string_lossy()),
        "regions": regions.collect::<Value>(),
        "budgets": budgets.collect::<Value>(),
        "notes": report.notes,
    });
    let key = |view| ["sections", "libraries", "objects", "symbols"][view as usize];
    let tables: Vec<_> = views.par_iter().map(|&view| (key(view), report.rows(view, 0))).collect();
    let lists: Vec<_> = tables.iter().map(|(key, rows)| (*key, &rows[..])).collect();
    write(out, fields, &Vec::from_iter(report.totals.iter().map(|total| total.name)), &lists)
}

pub fn why(out: &mut impl Write, why: &Why) -> io::Result<()> {
    let place = |place: &Place| json!({ "name": place.name, "library": place.library, "object": place.object, "address": place.address });
    let chain = why.chain.iter().map(|link| {
        let mut fields = place(&link.place);
        fields["reason"] = json!(link.reason);
        fields["frees"] = json!(link.frees.as_ref().map(|frees| Sizes(&why.columns, frees)));
        fields
    });
    let fields = json!({
        "symbol": why.symbol,
        "chain": chain.collect::<Value>(),
        "referrers": why.referrers.iter().map(place).collect::<Value>(),
        "notes": why.notes,
    });
    write(out, fields, &why.columns, &[("freed", &why.freed)])
}
