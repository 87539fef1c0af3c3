//! The result of layout, which the writer, the reports and the state all read.

use super::analysis::Analysis;
use super::tables::Tables;
use crate::base::id::ObjectIndex;
use crate::base::id_vec::IdVec;
use crate::base::intern::Interned;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{FileLayout, ObjectView, SectionAddresses};
use crate::stages::merge::{StringCell, Strings};
use crate::stages::synthetic::ProgramInfo;

/// A program with all its addresses, ready to be written.
pub struct Link {
    pub analysis: Analysis,
    pub strings: IdVec<ObjectIndex, Strings>,
    pub string_cells: Interned<StringCell>,
    pub file_layouts: IdVec<ObjectIndex, FileLayout>,
    pub tables: Tables,
    pub layout: Layout,
    pub addresses_by_file: IdVec<ObjectIndex, SectionAddresses>,
    pub program: ProgramInfo,
    pub gdb_index: Option<super::gdb_index::Index>,
}

impl Link {
    pub fn view(&self, object_index: ObjectIndex) -> ObjectView<'_> {
        self.analysis.view(object_index, &self.strings)
    }
}
