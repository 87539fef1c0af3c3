//! Reads the inputs that are text.

use super::replay::on_disk;
use relink_diagnostic::{Error, Result};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Reads a script or a list of symbols. The size is limited, since it may be a pipe or a device that never
/// ends.
pub fn read_text(path: &Path) -> Result<Vec<u8>> {
    const MAX_MEBIBYTES: u64 = 256;
    let mut text = Vec::new();
    let read =
        File::open(on_disk(path)).and_then(|file| file.take(MAX_MEBIBYTES << 20).read_to_end(&mut text));
    let size = read.map_err(|cause| Error::new(format!("cannot open {}: {cause}", path.display())))?;
    if size as u64 == MAX_MEBIBYTES << 20 {
        return Err(Error::in_file(path, format!("a text input must be under {MAX_MEBIBYTES} MiB")));
    }
    Ok(text)
}
