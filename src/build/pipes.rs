//! Copies the inputs that come through pipes, as in `--version-script=/dev/stdin` or `-T <(…)`.
//!
//! A pipe can be read once. A linker that is tried after Relink would take it for an empty file.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use tempfile::{NamedTempFile, TempPath};

/// Makes the words name the copies, which last for as long as the result.
pub fn replace_with_copies(words: &mut [OsString]) -> io::Result<Vec<TempPath>> {
    let mut copies = Vec::new();
    for word in words {
        let Some((option, descriptor)) = split(word.as_bytes()) else { continue };
        let path = format!("/proc/self/fd/{descriptor}");
        // The link's own mode tells which end it is. The other is an output, as in `-Map /dev/fd/3`.
        let is_read = fs::symlink_metadata(&path).is_ok_and(|link| link.mode() & 0o200 == 0);
        if is_read && fs::metadata(&path)?.file_type().is_fifo() {
            let mut copy = NamedTempFile::with_prefix("relink-pipe-")?;
            io::copy(&mut File::open(path)?, &mut copy)?;
            *word = OsString::from_iter([OsStr::from_bytes(option), copy.path().as_os_str()]);
            copies.push(copy.into_temp_path());
        }
    }
    Ok(copies)
}

/// What comes before a descriptor's path in a word, and the descriptor.
fn split(word: &[u8]) -> Option<(&[u8], u32)> {
    let (option, path) = word.split_at(memchr::memchr(b'/', word)?);
    let number = match path {
        b"/dev/stdin" => b"0",
        _ => path.strip_prefix(b"/dev/fd/").or(path.strip_prefix(b"/proc/self/fd/"))?,
    };
    let is_option = matches!(option, [] | [b'@'] | [b'-', ..]);
    Some((option, str::from_utf8(number).ok().filter(|_| is_option)?.parse().ok()?))
}
