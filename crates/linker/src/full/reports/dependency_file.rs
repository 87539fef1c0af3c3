//! `--dependency-file`: a makefile rule. It needs only the located inputs, so updates write it too.

use crate::input::locate::Inputs;
use crate::options::Options;
use foldhash::HashSet;
use relink_diagnostic::Result;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub fn write(options: &Options, inputs: &Inputs) -> Result<()> {
    let Some(destination) = &options.reports.dependency_file else { return Ok(()) };
    let names: Vec<_> = files_read(options, inputs).map(|path| escape(path)).collect();

    let mut text = escape(options.output_path());
    text.push(b':');
    names.iter().for_each(|name| text.extend([b" \\\n  ", &name[..]].concat()));
    text.push(b'\n');
    // An empty rule for each, so that make does not stop when one is gone.
    names.iter().for_each(|name| text.extend([b"\n", &name[..], b":\n"].concat()));
    crate::full::reports::write(destination, &text)
}

/// Each path once.
pub fn files_read<'a>(options: &'a Options, inputs: &'a Inputs) -> impl Iterator<Item = &'a PathBuf> {
    let files = inputs.files.iter().map(|file| &file.path).chain(&inputs.followed);
    let lists = [&options.version_scripts, &options.dynamic_lists, &options.export_dynamic_symbol_lists];
    let orders = [&options.retain_symbols_file, &options.symbol_ordering_file, &options.in_implib];
    let all = files.chain(lists.into_iter().flatten()).chain(orders.into_iter().flatten());
    let mut seen = HashSet::default();
    all.chain(&options.remap_files).filter(move |&path| seen.insert(path))
}

/// Escapes a path for make and ninja.
fn escape(path: &Path) -> Vec<u8> {
    let mut text = Vec::new();
    for &byte in path.as_os_str().as_bytes() {
        match byte {
            b' ' | b'\t' | b'#' | b':' => {
                let backslashes = text.iter().rev().take_while(|&&byte| byte == b'\\').count();
                text.resize(text.len() + backslashes + 1, b'\\');
            }
            b'$' => text.push(b'$'),
            _ => {}
        }
        text.push(byte);
    }
    text
}
