//! Finds the sanitizer runtimes that a set of libraries needs.
//!
//! A runtime replaces `malloc`, so it must be the first library of the process. gcc records it as a
//! dependency of each library, which is too late. clang leaves its symbols for the program to define.

use crate::trace::Trace;
use anyhow::{Context, Result};
use relink_diagnostic::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

const SHARED_RUNTIMES: [&str; 5] = ["libasan.so", "libhwasan.so", "libtsan.so", "liblsan.so", "libclang_rt."];

/// Symbol prefixes and clang's names. The first runtime that applies includes the last one.
const CLANG_RUNTIMES: [(&str, &str); 4] =
    [("__asan_", "asan"), ("__hwasan_", "hwasan"), ("__tsan_", "tsan"), ("__ubsan_", "ubsan_standalone")];

/// The libraries to load before all others: none, if no sanitizer is in use.
pub fn runtimes(trace: &Trace) -> Result<Vec<PathBuf>> {
    let loaded = |prefixes: &[&str]| {
        let has_prefix = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            prefixes.iter().any(|prefix| name.starts_with(prefix))
        };
        trace.libraries.iter().find(has_prefix).cloned()
    };
    let left_undefined = CLANG_RUNTIMES.iter().find_map(|(prefix, name)| {
        Some((name, trace.unresolved.iter().find(|unresolved| unresolved.symbol.starts_with(prefix))?))
    });
    let runtime = match (loaded(&SHARED_RUNTIMES), left_undefined) {
        (Some(runtime), _) => runtime,
        (None, Some((name, unresolved))) => clang_runtime(name, Path::new(&unresolved.referrer))?,
        (None, None) => return Ok(Vec::new()),
    };
    // A runtime looks up the `__cxa_throw` that it wraps only once, when it starts.
    Ok([runtime].into_iter().chain(loaded(&["libstdc++.so", "libc++abi.so"])).collect())
}

/// Asks the clang that built `library`, which left its version in `.comment`.
fn clang_runtime(name: &str, library: &Path) -> Result<PathBuf> {
    const MARK: &[u8] = b"clang version ";
    let bytes = std::fs::read(library).with_context(|| format!("cannot read {}", library.display()))?;
    let versioned = memchr::memmem::find(&bytes, MARK).map(|at| {
        let major = bytes[at + MARK.len()..].iter().take_while(|byte| byte.is_ascii_digit());
        format!("clang-{}", major.map(|&digit| char::from(digit)).collect::<String>())
    });
    let files =
        [format!("libclang_rt.{name}-{}.so", std::env::consts::ARCH), format!("libclang_rt.{name}.so")];
    let ask = |clang: &str, file: &String| {
        let output = Command::new(clang).arg(format!("-print-file-name={file}")).output().ok()?;
        Some(PathBuf::from(String::from_utf8_lossy(&output.stdout).trim())).filter(|path| path.is_absolute())
    };
    let mut compilers = versioned.as_deref().into_iter().chain(["clang"]);
    compilers.find_map(|clang| files.iter().find_map(|file| ask(clang, file))).ok_or_else(|| {
        let headline = format!("{} needs {}, which no clang on PATH has", library.display(), files[0]);
        Error::new(headline).with_hint("name the runtime with --with").into()
    })
}
