//! A report as one page with a treemap, which needs no other file.

use crate::report::{Report, View};
use foldhash::HashMap;
use rayon::prelude::*;
use relink_diagnostic::demangle;
use serde::Serialize;
use std::borrow::Cow;

const PAGE: &str = include_str!("treemap.html");

#[derive(Serialize)]
struct Data<'a> {
    path: Cow<'a, str>,
    /// Each with its bytes used and its capacity.
    regions: Vec<(&'a str, u64, Option<u64>)>,
    /// Libraries and objects.
    owners: Vec<(&'a str, &'a str)>,
    /// Each with the index of its owner, and its sizes.
    symbols: Vec<(String, usize, &'a [u64])>,
    notes: &'a [String],
}

pub fn page(report: &Report) -> serde_json::Result<String> {
    let rows = report.rows(View::Symbol, 0);
    let (mut owners, mut indexes) = (Vec::new(), HashMap::default());
    let owner_of = rows.iter().map(|row| {
        *indexes.entry((row.library, row.object)).or_insert_with_key(|&owner| {
            owners.push(owner);
            owners.len() - 1
        })
    });
    let owner_of: Vec<_> = owner_of.collect();
    let data = Data {
        path: report.path.to_string_lossy(),
        regions: report.totals.iter().map(|total| (total.name, total.used, total.capacity)).collect(),
        owners,
        symbols: rows
            .par_iter()
            .zip(owner_of)
            .map(|(row, owner)| (demangle(row.name.as_bytes()), owner, &row.sizes[..]))
            .collect(),
        notes: &report.notes,
    };
    // With no `<` left, no name can end the script element or start a comment in it.
    Ok(PAGE.replacen("@DATA@", &serde_json::to_string(&data)?.replace('<', "\\u003c"), 1))
}
