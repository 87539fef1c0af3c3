//! What a layout with scripts and reserves keeps, so that an update can run the scripts again.

use super::contents::PartContents;
use super::output_order::Orphan;
use crate::base::id::PartId;
use crate::base::id_vec::{IdSlice, IdVec};
use serde::{Deserialize, Serialize};

/// The inputs of address assignment, apart from the chunks.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub contents: IdVec<PartId, PartContents>,
    pub orphans: Vec<(PartId, Vec<u8>)>,
    pub header_size: u64,
}

impl Recipe {
    pub fn new(contents: &IdSlice<PartId, PartContents>, orphans: &[Orphan], header_size: u64) -> Self {
        let orphans = orphans.iter().map(|orphan| (orphan.part, orphan.name.to_vec())).collect();
        Self { contents: contents.to_vec().into(), orphans, header_size }
    }
}
