//! Loads libraries into this process.

use crate::trace::Trace;
use crate::{sanitizer, shell};
use anyhow::{Context, Result, anyhow};
use relink_sys::library::{Library, Scope, set_variable_at_start_up};
use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

/// Marks a process that was restarted, and holds the user's own `LD_PRELOAD`.
const SAVED_PRELOAD: &str = "RELINK_SAVED_PRELOAD";

/// What later libraries can bind to.
static GLOBAL_LIBRARIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// If any of `libraries`, or of their dependencies, was built with a sanitizer, restarts this
/// process with the same arguments and the runtime preloaded. There the same call returns, having
/// restored `LD_PRELOAD` for children. Call it once, before any output and any thread.
///
/// Libraries that cannot be loaded are left for [`load`] to report.
pub fn preload_sanitizers(libraries: &[PathBuf]) -> Result<()> {
    if let Some(saved) = env::var_os(SAVED_PRELOAD) {
        set_variable_at_start_up("LD_PRELOAD", Some(&*saved).filter(|saved| !saved.is_empty()));
        set_variable_at_start_up(SAVED_PRELOAD, None);
        return Ok(());
    }
    if libraries.is_empty() {
        return Ok(());
    }
    let Ok(trace) = Trace::of_libraries(libraries) else { return Ok(()) };
    let runtimes = sanitizer::runtimes(&trace)?;
    if runtimes.is_empty() {
        return Ok(());
    }
    let saved = env::var_os("LD_PRELOAD").unwrap_or_default();
    let error = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env("LD_PRELOAD", env::join_paths(runtimes.into_iter().chain(env::split_paths(&saved)))?)
        .env(SAVED_PRELOAD, saved)
        .exec();
    Err(error).context("cannot restart with the sanitizer's runtime")
}

/// Loads one or more libraries as a set: they may refer to each other, and earlier definitions win.
/// If any symbol is unresolved no constructor runs, and the error names all of them, demangled.
pub fn load(libraries: &[PathBuf], scope: Scope) -> Result<Library> {
    let loaded = if let [library] = libraries {
        Library::open(&shell::loader_name(library)?, scope)
    } else {
        let shell = shell::create(libraries)?;
        // The loader knows a library by its path, so the descriptor must never be reused.
        Library::open(shell.path(), scope).inspect(|_| drop(shell.keep()))
    };
    let mut global = GLOBAL_LIBRARIES.lock().expect("no holder panics");
    match loaded {
        Ok(library) => {
            if scope == Scope::Global {
                global.extend_from_slice(libraries);
            }
            Ok(library)
        }
        Err(error) => {
            // `dlopen` names only the first symbol, and leaves it mangled.
            if error.to_string().contains("undefined symbol") {
                let mut all = [&global, libraries].concat();
                all.extend(sanitizer::runtimes(&Trace::of_libraries(&all)?)?);
                Trace::of_libraries(&all)?.check()?;
            }
            Err(anyhow!("cannot load {error}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_has_its_own_symbols() {
        let set = |first: &str| load(&[first.into(), "libc.so.6".into()], Scope::Local).unwrap();
        let (mathematics, resolver) = (set("libm.so.6"), set("libresolv.so.2"));
        assert!(mathematics.symbol(c"cos").is_some() && resolver.symbol(c"cos").is_none());
    }
}
