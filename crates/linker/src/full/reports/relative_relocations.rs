//! `-z report-relative-reloc`: lists the relative relocations, as read back from the output.

use crate::config::LinkConfig;
use crate::full::link::Link;
use crate::model::synthetic_section::SyntheticSection;
use relink_elf::{self as elf, LE};
use std::fmt::Write as _;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub fn print(config: &LinkConfig, link: &Link, file: &File) -> io::Result<()> {
    let (layout, types) = (&link.layout, &config.arch.abi().dynamic);
    let read = |table: SyntheticSection| {
        let Some(offset) = layout.table_offset(table) else { return Ok(Vec::new()) };
        let mut bytes = vec![0; layout.table_size(table) as usize];
        file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    };
    let mut found: Vec<(u64, String)> = Vec::new();
    for table in
        [SyntheticSection::RelaDynRelative, SyntheticSection::RelaDynSymbol, SyntheticSection::RelaPlt]
    {
        for relocation in config.arch.encoding().decode::<elf::Relocation>(&read(table)?).iter() {
            let name = match relocation.r_type(LE, false) {
                kind if kind == types.relative => "RELATIVE",
                kind if kind == types.indirect => "IRELATIVE",
                _ => continue,
            };
            let what = format!("{name} with addend {:#x}", relocation.r_addend.get(LE));
            found.push((relocation.r_offset.get(LE), what));
        }
    }
    // An even word is an address. An odd one has a bit for each of the words that come next.
    let (mut next, size) = (0, config.arch.encoding().address_size());
    for bytes in read(SyntheticSection::Relr)?.chunks(size as usize) {
        let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let (start, bits, count) = if word & 1 == 0 { (word, 1, 1) } else { (next, word >> 1, 8 * size - 1) };
        let set = (0..count).filter(|bit| bits >> bit & 1 != 0);
        found.extend(set.map(|bit| (start + size * bit, "DT_RELR entry".into())));
        next = start + size * count;
    }
    found.sort();

    let mut inputs = Vec::new();
    for (object, file_layout) in link.analysis.resolution.objects.iter().zip(&link.file_layouts) {
        for chunk in file_layout.chunks.iter().filter(|chunk| chunk.size > 0) {
            if let Some(section) =
                chunk.plain_section().filter(|&section| object.sections[section].kind.is_allocated())
            {
                let start = layout.address(chunk.part, chunk.offset);
                inputs.push((start..start + chunk.size, object, section));
            }
        }
    }
    inputs.sort_by_key(|(range, ..)| range.start);
    let mut text = String::new();
    for (address, what) in found {
        let before = &inputs[..inputs.partition_point(|(range, ..)| range.start <= address)];
        let place = match before.last().filter(|(range, ..)| range.contains(&address)) {
            Some(&(_, object, section)) => {
                format!("{}:({})", object.source, object.section_name(section).escape_ascii())
            }
            None => "the GOT".to_owned(),
        };
        _ = writeln!(text, "{}: {what} at {address:#x} in {place}", config.options.output_path().display());
    }
    super::print(&text);
    Ok(())
}
