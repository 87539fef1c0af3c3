//! Compares each file's stored lines of the map with fresh ones.

use super::Verifier;
use crate::full::reports::map_lines::{FileLines, LineKind};
use crate::incremental::update::map::stored_lines;
use crate::stages::layout::chunks::{FileLayout, ObjectView};
use relink_diagnostic::{Error, Result};

impl Verifier<'_> {
    pub(super) fn compare_map(&self, files: &[ObjectView], file_layouts: &[FileLayout]) -> Result<()> {
        let Some(map) = &self.state.root.map else { return Ok(()) };
        // Only the link that placed a file's merged strings knows which those are.
        let without_strings = |file: FileLines| {
            let rows = file.lines.chunk_by(|_, line| line.kind == LineKind::SYMBOL);
            let lines = rows.filter(|row| row[0].kind != LineKind::STRINGS).flatten();
            Vec::from_iter(
                lines.map(|line| (line.kind, line.part, line.offset, line.size, file.name(line).to_vec())),
            )
        };
        for (&file, file_layout) in files.iter().zip(file_layouts) {
            let fresh = FileLines::new(
                self.config,
                self.layout,
                file,
                file_layout,
                |symbol_id| self.resolved_symbols[symbol_id],
                &[],
            );
            let kept = stored_lines(self.state, map, self.files[file.object.id]);
            ensure!(
                without_strings(fresh) == without_strings(kept),
                "{}: its lines of the map differ",
                file.object.source
            );
        }
        let is_loaded = |&file: &_| self.state.file(file).extract_reason.is_loaded();
        ensure!(map.files.keys().all(is_loaded), "the map has a file that is not loaded");
        Ok(())
    }
}
