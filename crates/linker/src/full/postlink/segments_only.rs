//! `-z nosectionheader`: an output with only what the loader reads.

use crate::config::LinkConfig;
use crate::stages::layout::{Layout, segments};
use relink_elf::FileHeader;
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

/// Cuts the file after its last loaded section, and takes the section headers out of its header.
pub fn cut(config: &LinkConfig, layout: &Layout, file: &File) -> io::Result<()> {
    let headers = segments::header_size(config.arch.encoding(), layout.segments.len());
    let loaded =
        layout.sections.iter().filter(|section| section.is_loaded() && section.attributes.has_bytes());
    file.set_len(loaded.map(|section| section.offset + section.size).fold(headers, u64::max))?;
    file.write_all_at(&[0; 8], offset_of!(FileHeader, e_shoff) as u64)?;
    // `e_shnum` and `e_shstrndx` follow it.
    file.write_all_at(&[0; 6], offset_of!(FileHeader, e_shentsize) as u64)
}
