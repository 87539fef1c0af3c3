//! Replaces each `@FILE` argument with the arguments in that file.

use relink_diagnostic::{Error, Result};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

const MAX_DEPTH: usize = 64;
/// Depth is not limit enough: files that each name the next several times expand exponentially.
const MAX_FILES: usize = 10_000;
const MAX_BYTES: usize = 64 << 20;

pub fn expand(arguments: impl IntoIterator<Item = OsString>) -> Result<Vec<OsString>> {
    let mut expansion = Expansion::default();
    expansion.add(arguments)?;
    Ok(expansion.arguments)
}

#[derive(Default)]
struct Expansion {
    arguments: Vec<OsString>,
    /// The device and inode of each file that is being expanded.
    open: Vec<(u64, u64)>,
    files: usize,
    bytes: usize,
}

impl Expansion {
    fn add(&mut self, arguments: impl IntoIterator<Item = OsString>) -> Result<()> {
        for argument in arguments {
            let Some(path) = argument.as_bytes().strip_prefix(b"@") else {
                self.arguments.push(argument);
                continue;
            };
            let path = Path::new(OsStr::from_bytes(path));
            match File::open(path) {
                Ok(file) => self.add_file(path, file)?,
                // As in GNU ld it is then an ordinary word, such as the value in `-rpath @loader_path`.
                Err(error) if error.kind() == ErrorKind::NotFound => self.arguments.push(argument),
                Err(error) => return Err(Error::in_file(path, error)),
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, file: File) -> Result<()> {
        let fail = |cause: String| Error::in_file(path, cause);
        let metadata = file.metadata().map_err(|error| Error::in_file(path, error))?;
        let identity = (metadata.dev(), metadata.ino());
        self.files += 1;
        if self.open.contains(&identity) {
            return Err(fail("response file includes itself".into()));
        } else if self.open.len() == MAX_DEPTH {
            return Err(fail(format!("response files are nested more than {MAX_DEPTH} deep")));
        } else if self.files > MAX_FILES {
            return Err(fail(format!("more than {MAX_FILES} response files")));
        }
        let room = (MAX_BYTES - self.bytes) as u64 + 1;
        let mut text = Vec::with_capacity(metadata.len().min(room) as usize + 1);
        self.bytes += file.take(room).read_to_end(&mut text).map_err(|error| Error::in_file(path, error))?;
        if self.bytes > MAX_BYTES {
            return Err(fail(format!("response files hold more than {} MiB", MAX_BYTES >> 20)));
        }
        self.open.push(identity);
        self.add(split(&text).map_err(|cause| fail(cause.into()))?)?;
        self.open.pop();
        Ok(())
    }
}

/// Splits at white space. Quotes group, and a backslash escapes any byte, even inside them.
pub(super) fn split(text: &[u8]) -> Result<Vec<OsString>, &'static str> {
    if memchr::memchr(0, text).is_some() {
        return Err("response file holds a zero byte: it must be text, and not UTF-16");
    }
    let mut rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start();
    let mut arguments = Vec::new();
    while !rest.is_empty() {
        let plain = rest.iter().position(|&byte| byte <= b'\'' || byte == b'\\').unwrap_or(rest.len());
        let mut word = rest[..plain].to_vec();
        rest = &rest[plain..];
        let (mut quote, mut is_quoted) = (None, false);
        loop {
            rest = match (rest, quote) {
                ([], Some(_)) => return Err("response file ends inside quotes"),
                ([], None) => break,
                ([b'\\', b'\r', b'\n', rest @ ..] | [b'\\', b'\n', rest @ ..], _) => rest,
                ([byte, ..], None) if byte.is_ascii_whitespace() => break,
                ([byte @ (b'"' | b'\''), rest @ ..], _) if quote.is_none_or(|open| open == *byte) => {
                    quote = quote.xor(Some(*byte));
                    is_quoted = true;
                    rest
                }
                ([b'\\', byte, rest @ ..] | [byte, rest @ ..], _) => {
                    word.push(*byte);
                    rest
                }
            };
        }
        if is_quoted || !word.is_empty() {
            arguments.push(OsString::from_vec(word));
        }
        rest = rest.trim_ascii_start();
    }
    Ok(arguments)
}
