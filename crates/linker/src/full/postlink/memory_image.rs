//! `--oformat binary`: a memory image, in which each section's offset is its load address less the lowest
//! one.

use crate::stages::layout::Layout;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Replaces the ELF file with its memory image. Gaps are zeros.
pub fn replace(layout: &Layout, file: &File) -> io::Result<()> {
    let mut contents = Vec::new();
    for section in
        layout.sections.iter().filter(|section| section.is_loaded() && section.attributes.has_bytes())
    {
        let mut bytes = vec![0; section.size as usize];
        file.read_exact_at(&mut bytes, section.offset)?;
        contents.push((section.load_address, bytes));
    }
    file.set_len(0)?;
    let lowest = contents.iter().map(|&(address, _)| address).min().unwrap_or(0);
    contents.iter().try_for_each(|(address, bytes)| file.write_all_at(bytes, address - lowest))
}
