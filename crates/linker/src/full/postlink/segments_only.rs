//! `-z nosectionheader`: an output with only what the loader reads.

use crate::config::LinkConfig;
use crate::stages::layout::{Layout, segments};
use relink_elf::{FileHeader, LE};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Cuts the file after its last loaded section, and takes the section headers out of its header.
pub fn cut(config: &LinkConfig, layout: &Layout, file: &File) -> io::Result<()> {
    let headers = segments::header_size(config.arch.encoding(), layout.segments.len());
    let loaded =
        layout.sections.iter().filter(|section| section.is_loaded() && section.attributes.has_bytes());
    file.set_len(loaded.map(|section| section.offset + section.size).fold(headers, u64::max))?;
    let encoding = config.arch.encoding();
    let mut front = vec![0; encoding.size_of::<FileHeader>() as usize];
    file.read_exact_at(&mut front, 0)?;
    encoding.edit(&mut front, |header: &mut FileHeader| {
        header.e_shoff.set(LE, 0);
        for field in [&mut header.e_shentsize, &mut header.e_shnum, &mut header.e_shstrndx] {
            field.set(LE, 0);
        }
    });
    file.write_all_at(&front, 0)
}
