//! Writes `.sframe`: one table of the objects' live functions and of the PLT, sorted by address.
//!
//! A stack tracer finds it through `PT_GNU_SFRAME`. It has the latest format that any object has, since that is
//! what the tools at hand read, and the older ones convert to it without loss.

use super::plt_frames;
use crate::config::LinkConfig;
use crate::model::synthetic_section::SyntheticSection;
use crate::stages::layout::Layout;
use crate::stages::layout::chunks::{ObjectView, SectionAddresses};
use relink_diagnostic::{Error, Result};
use relink_elf::arch::PltStyle;
use relink_elf::sframe::{Format, Function, stack_rows};

/// A function with its address.
pub type Located<'a> = (u64, Function<'a>);

/// `plt_entries` is the number of the PLT's entries.
pub fn size(
    config: &LinkConfig,
    format: Format,
    files: &[ObjectView],
    style: PltStyle,
    plt_entries: usize,
) -> u64 {
    let of_files = files.iter().flat_map(|file| file.object.live_sframe(&file.liveness.live));
    let of_plt =
        plt_functions(config, style, plt_entries as u64, [0, 0]).into_iter().map(|(_, function)| function);
    let all = of_files.map(|described| described.function).chain(of_plt);
    Format::EMPTY_SIZE + all.map(|function| format.size_of(&function)).sum::<u64>()
}

/// One file's functions.
pub fn functions<'a>(
    file: ObjectView<'a>,
    section_addresses: &'a SectionAddresses,
) -> impl Iterator<Item = Located<'static>> + 'a {
    file.object.live_sframe(&file.liveness.live).filter_map(|described| {
        Some((
            section_addresses.section(described.section)?.wrapping_add(described.offset),
            described.function,
        ))
    })
}

/// The header of `.plt`, its entries, and those of `.plt.sec`. The addresses are those of the two sections.
fn plt_functions(
    config: &LinkConfig,
    style: PltStyle,
    entries: u64,
    [plt, second]: [u64; 2],
) -> Vec<Located<'static>> {
    let Some(unwinding) = plt_frames::unwinding(config, style).filter(|_| entries > 0) else {
        return Vec::new();
    };
    let function = |size: u64, block_size: u64, rows: &[(u8, u8)]| {
        Function::generated(size as u32, block_size as u8, stack_rows(rows).leak())
    };
    let size = entries * style.entry_size;
    let mut all = vec![
        (plt, function(style.header_size, 0, &unwinding.header_rows)),
        (plt.wrapping_add(style.header_size), function(size, style.entry_size, &unwinding.entry_rows)),
    ];
    all.extend(
        config.arch.splits_plt(style).then(|| (second, function(size, 0, &unwinding.entry_rows[..1]))),
    );
    all
}

/// The table for the files' `functions`, which may come in any order.
pub fn render<'a>(
    config: &LinkConfig,
    layout: &Layout,
    format: Format,
    functions: impl Iterator<Item = Located<'a>>,
) -> Result<Vec<u8>> {
    let abi = config.arch.sframe_abi().expect("tables are read only for such a CPU");
    let entries = layout.table_size(SyntheticSection::RelaPlt) / layout.bases.encoding.relocation_size();
    let [table, plt, second] = [SyntheticSection::SFrame, SyntheticSection::Plt, SyntheticSection::PltSec]
        .map(|table| layout.table_address(table));
    let mut all: Vec<Located> = plt_functions(config, layout.bases.plt_style, entries, [plt, second]);
    all.extend(functions);
    let mut all: Vec<_> =
        all.into_iter().map(|(address, function)| (address.wrapping_sub(table) as i64, function)).collect();
    // They come nearly sorted, which a merge sort makes use of.
    all.sort_by_key(|&(distance, _)| distance);
    format.encode(abi, &all, true).ok_or_else(|| {
        Error::new(format!(".sframe at {table:#x} cannot reach all the code that it describes"))
            .with_hint("leave it out with --discard-sframe")
    })
}
