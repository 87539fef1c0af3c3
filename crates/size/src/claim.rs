//! A run of bytes that something accounts for.

use crate::kind::Kind;
use rayon::prelude::*;
use std::ops::Range;

#[derive(Clone)]
pub struct Claim {
    pub positions: Range<u64>,
    pub kind: Kind,
    /// An index into the names that were found with it.
    pub name: Option<u32>,
    pub is_thumb: bool,
    /// For a record: the position of what it describes.
    pub serves: Option<u64>,
}

impl Claim {
    pub fn new(positions: Range<u64>, kind: Kind) -> Self {
        Self { positions, kind, name: None, is_thumb: false, serves: None }
    }

    pub fn record(positions: Range<u64>, kind: Kind, serves: Option<u64>) -> Self {
        Self { serves, ..Self::new(positions, kind) }
    }
}

/// Sorts claims, and cuts off what an earlier one has taken. Of those that start together, the first wins.
pub fn settle(claims: &mut Vec<Claim>) {
    claims.par_sort_by_key(|claim| claim.positions.start);
    let mut end = 0;
    claims.retain_mut(|claim| {
        claim.positions.start = claim.positions.start.max(end);
        end = end.max(claim.positions.end);
        !claim.positions.is_empty()
    });
}
