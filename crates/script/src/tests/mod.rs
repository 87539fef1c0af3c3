//! Scripts, and what they parse and evaluate to.

pub mod evaluation;
pub mod syntax;
pub mod versions;

use crate::*;
use relink_diagnostic::{Error, Result};
use std::path::Path;

fn attempt(text: impl AsRef<[u8]>) -> Result<Script> {
    parse(Path::new("s.ld"), text.as_ref(), &mut |path| {
        let text = match path.to_str() {
            Some("text.ld") => "*(.text)".into(),
            Some("bad.ld") => "\n x = ;".into(),
            Some("self.ld") => "INCLUDE self.ld".into(),
            Some("0") => String::new(),
            name => match name.and_then(|name| name.parse::<u32>().ok()) {
                Some(level) => format!("INCLUDE {0} INCLUDE {0}", level.saturating_sub(1)),
                None => return Err(Error::in_file(path, "not found")),
            },
        };
        Ok((path.to_owned(), text.into_bytes()))
    })
}

fn headline<T: std::fmt::Debug>(result: Result<T>) -> String {
    result.unwrap_err().diagnostics()[0].headline.clone()
}

/// `text` with a few pieces dropped, repeated or replaced.
fn mutate(text: &str, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(1..4) {
        let [target, source] = [(); 2].map(|()| {
            let start = random.usize(..=bytes.len());
            start..bytes.len().min(start + random.usize(..12))
        });
        let piece = if random.bool() { bytes[source].to_vec() } else { vec![random.u8(..)] };
        bytes.splice(target, piece);
    }
    bytes
}
