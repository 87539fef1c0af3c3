//! What is done to an output after it has been written, and before it is published.
//!
//! Compression needs the debug sections with their relocations applied. Apart from `--oformat binary`, these
//! steps touch only sections that are not loaded, which are at the end of the file, so the layout need not know
//! of them.

pub mod compression;
pub mod extended_indexes;
pub mod ifunc_order;
pub mod image;
pub mod kept_relocations;
pub mod memory_image;
pub mod numbered_symbols;
pub mod segments_only;

use super::link::Link;
use crate::base::output::cannot_write;
use crate::base::timing;
use crate::config::LinkConfig;
use crate::options::{Compression, Strip};
use image::Image;
use relink_diagnostic::{Error, Result};
use std::fs::File;

pub fn check_request(config: &LinkConfig) -> Result<()> {
    let settings = config.settings;
    if settings.emit_relocs && settings.strip == Strip::All {
        return Err(Error::new("--emit-relocs and --strip-all cannot be used together"));
    }
    Ok(())
}

/// `link` is `None` under `-r`.
pub fn finish(config: &LinkConfig, link: Option<&Link>, file: &File) -> Result<()> {
    let settings = config.settings;
    let failed = |cause| cannot_write(config.options.output_path(), cause);
    if let Some(link) = link {
        ifunc_order::sort(config, link, file).map_err(failed)?;
    }
    if let Some((link, format)) = link.zip(settings.image_format) {
        return memory_image::replace(format, &link.layout, link.program.entry, file).map_err(failed);
    }
    if let Some(link) = link.filter(|_| settings.no_section_headers) {
        return segments_only::cut(config, &link.layout, file).map_err(failed);
    }
    let is_compressed = settings.compress_debug_sections != Compression::None;
    let extended = link.filter(|link| extended_indexes::are_needed(&link.layout));
    if !settings.emit_relocs && !settings.numbers_local_symbols && !is_compressed && extended.is_none() {
        return Ok(());
    }
    timing::mark("write");
    let mut image = Image::read(config, file).map_err(failed)?;
    if is_compressed {
        compression::compress(settings, &mut image).map_err(failed)?;
        timing::mark("compress");
    }
    if settings.numbers_local_symbols {
        numbered_symbols::rename(&mut image).map_err(failed)?;
    }
    if let Some(link) = link.filter(|_| settings.emit_relocs) {
        kept_relocations::append(config, link, &mut image).map_err(failed)?;
        timing::mark("keep relocations");
    }
    if let Some(link) = extended {
        extended_indexes::append(config, link, &mut image).map_err(failed)?;
    }
    image.close(config).map_err(failed)
}
