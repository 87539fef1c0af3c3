//! A program with all its addresses.

use super::analysis::Analysis;
use super::tables::Tables;
use crate::base::intern::Interned;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{Contributor, Placement, Share};
use crate::stages::merge::{StringCell, Strings};
use crate::stages::synthetic::Program;

/// A program with all its addresses, ready to be written.
pub struct Link {
    pub analysis: Analysis,
    pub strings: Vec<Strings>,
    pub string_cells: Interned<StringCell>,
    pub shares: Vec<Share>,
    pub tables: Tables,
    pub layout: Layout,
    pub placements: Vec<Placement>,
    pub program: Program,
}

impl Link {
    pub fn contributor(&self, position: usize) -> Contributor<'_> {
        self.analysis.contributor(position, &self.strings)
    }
}
