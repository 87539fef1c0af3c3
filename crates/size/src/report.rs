//! Sums a file's pieces by section, library, object or symbol, and compares two such sums.

use crate::account::Account;
use crate::kind::Kind;
use crate::names::{LINKER, Owner, PADDING};
use foldhash::HashMap;
use rayon::prelude::*;
use std::cmp::Reverse;
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Section,
    Library,
    Object,
    Symbol,
}

impl View {
    pub const ALL: [Self; 4] = [Self::Section, Self::Library, Self::Object, Self::Symbol];

    pub fn name(self) -> &'static str {
        ["section", "library", "object", "symbol"][self as usize]
    }
}

/// What a column holds in all.
pub struct Total<'a> {
    pub name: &'a str,
    pub used: u64,
    pub capacity: Option<u64>,
    /// What the old file used.
    pub old: Option<u64>,
}

pub struct Row<'a> {
    pub name: &'a str,
    /// Each is empty in a view that is not so fine.
    pub library: &'a str,
    pub object: &'a str,
    /// By column.
    pub sizes: Vec<u64>,
    /// The same in the old file. Empty if there is none.
    pub old: Vec<u64>,
}

impl Row<'_> {
    /// The size in a column, or in a comparison how much it grew.
    pub fn amount(&self, column: usize) -> i64 {
        self.sizes[column] as i64 - self.old.get(column).map_or(0, |&old| old as i64)
    }

    /// What takes the most memory comes first, and then what takes the most of the file. Only the first
    /// `top` rows are put in order, or all if that is zero.
    pub(crate) fn sort(rows: &mut [Self], top: usize) {
        let weight = |row: &Self| {
            let file = row.sizes.len() - 1;
            Reverse(((0..file).map(|column| row.amount(column).abs()).sum::<i64>(), row.amount(file).abs()))
        };
        let order = |a: &Self, b: &Self| {
            weight(a)
                .cmp(&weight(b))
                .then_with(|| (a.name, a.library, a.object).cmp(&(b.name, b.library, b.object)))
        };
        let first =
            if (1..rows.len()).contains(&top) { rows.select_nth_unstable_by(top, order).0 } else { rows };
        first.par_sort_unstable_by(order);
    }
}

/// Bytes that are alike in every view.
struct Cell<'a> {
    section: &'a str,
    owner: Owner,
    name: &'a str,
    column: usize,
    size: u64,
}

struct Cells<'a> {
    cells: Vec<Cell<'a>>,
    owners: &'a [[String; 2]],
}

pub struct Report<'a> {
    pub path: &'a Path,
    pub old_path: Option<&'a Path>,
    /// The regions, and last the file.
    pub totals: Vec<Total<'a>>,
    pub notes: Vec<String>,
    new: Cells<'a>,
    old: Option<Cells<'a>>,
}

impl<'a> Cells<'a> {
    fn new(account: &'a Account, totals: &[Total]) -> Self {
        let mut cells = Vec::new();
        for (own_index, held) in account.columns.iter().enumerate() {
            let is_file = own_index + 1 == account.columns.len();
            let named = totals.iter().position(|total| total.name == held.name).filter(|_| !is_file);
            let column = named.unwrap_or(totals.len() - 1);
            for (kind, owner, size) in
                [(Kind::Headers, LINKER, held.headers), (Kind::Padding, PADDING, held.padding)]
            {
                cells.push(Cell { section: kind.label(), owner, name: kind.label(), column, size });
            }
            for (section, stretch) in &held.stretches {
                let section = &account.input.image.sections[*section].name;
                let mut unnamed: HashMap<_, u64> = HashMap::default();
                for (index, size) in account.shares(stretch) {
                    let (piece, owner) = (&account.pieces[index], account.owner_of[index]);
                    match piece.name {
                        Some(_) => {
                            cells.push(Cell { section, owner, name: account.name(index), column, size })
                        }
                        None => *unnamed.entry((owner, piece.kind)).or_default() += size,
                    }
                }
                cells.extend(unnamed.into_iter().map(|((owner, kind), size)| Cell {
                    section,
                    owner,
                    name: kind.label(),
                    column,
                    size,
                }));
            }
        }
        cells.retain(|cell| cell.size > 0);
        Self { cells, owners: &account.owners.names }
    }
}

impl<'a> Report<'a> {
    pub fn new(account: &'a Account, old: Option<&'a Account>) -> Self {
        let mut totals: Vec<Total> = Vec::new();
        let both = || Some((account, false)).into_iter().chain(old.map(|old| (old, true)));
        let regions = both().flat_map(|(account, is_old)| {
            account.columns.iter().rev().skip(1).rev().map(move |column| (column, is_old, false))
        });
        let files =
            both().flat_map(|(account, is_old)| account.columns.last().map(|column| (column, is_old, true)));
        for (column, is_old, is_file) in regions.chain(files) {
            let known = if is_file {
                is_old.then(|| totals.len() - 1)
            } else {
                totals.iter().position(|total| total.name == column.name)
            };
            let index = known.unwrap_or_else(|| {
                totals.push(Total {
                    name: &column.name,
                    used: 0,
                    capacity: column.capacity,
                    old: old.map(|_| 0),
                });
                totals.len() - 1
            });
            let total = &mut totals[index];
            *total.old.as_mut().filter(|_| is_old).unwrap_or(&mut total.used) += column.used();
        }
        let mut notes = account.notes();
        notes.extend(old.into_iter().flat_map(|old| old.input.notes.clone()));
        Self {
            path: &account.input.path,
            old_path: old.map(|old| &*old.input.path),
            new: Cells::new(account, &totals),
            old: old.map(|old| Cells::new(old, &totals)),
            totals,
            notes,
        }
    }

    /// The rows of a view, or in a comparison those that changed. The first `top` are the largest, in order. Zero
    /// stands for all.
    pub(crate) fn rows(&self, view: View, top: usize) -> Vec<Row<'a>> {
        let (mut rows, mut indexes) = (Vec::<Row>::new(), HashMap::default());
        // Neighbouring cells often have the very same strings, and then need no lookup.
        let is_same = |a: (&str, &str, &str), b: (&str, &str, &str)| {
            [(a.0, b.0), (a.1, b.1), (a.2, b.2)].iter().all(|&(a, b)| std::ptr::eq(a, b))
        };
        let zeros = |is_wanted| if is_wanted { vec![0; self.totals.len()] } else { Vec::new() };
        for (cells, is_old) in
            Some((&self.new, false)).into_iter().chain(self.old.iter().map(|old| (old, true)))
        {
            let mut last = None;
            for cell in &cells.cells {
                let [library, object] = &cells.owners[cell.owner as usize];
                let key @ (name, library, object) = match view {
                    View::Section => (cell.section, "", ""),
                    View::Library => (&**library, "", ""),
                    View::Object => (&**object, &**library, ""),
                    View::Symbol => (cell.name, &**library, &**object),
                };
                // A symbol that only moved to another object has not grown.
                let key = if self.old.is_some() && view == View::Symbol && !name.starts_with('[') {
                    (name, "", "")
                } else {
                    key
                };
                let index = match last {
                    Some((last_key, index)) if is_same(last_key, key) => index,
                    _ => *indexes.entry(key).or_insert_with(|| {
                        rows.push(Row {
                            name,
                            library,
                            object,
                            sizes: zeros(true),
                            old: zeros(self.old.is_some()),
                        });
                        rows.len() - 1
                    }),
                };
                last = Some((key, index));
                let row = &mut rows[index];
                (if is_old { &mut row.old } else { &mut row.sizes })[cell.column] += cell.size;
            }
        }
        rows.retain(|row| row.sizes != row.old);
        Row::sort(&mut rows, top);
        rows
    }
}
