//! The linker that a build named, and the commands that are left to it.

use crate::maker::{LinkedFile, Maker};
use anyhow::{Context, Result};
use relink_linker::options::{expand_response_files, parse_known};
use relink_preload::{BINARY_VARIABLE, NAMED_LINKER_VARIABLE};
use same_file::is_same_file;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::{env, fmt};
use tempfile::{NamedTempFile, TempPath};

pub struct NamedLinker {
    pub path: PathBuf,
    /// Its `argv[0]`, by which lld chooses what to be.
    name: OsString,
}

/// Options that only Relink knows, and that a link can do without.
const OWN_OPTIONS: [&str; 3] = ["--incremental", "--no-incremental", "--no-keep-initializers"];
const VERSION_OPTIONS: [&str; 5] = ["--version", "-version", "-v", "-V", "--verbose"];

impl NamedLinker {
    /// The linker in whose place this process runs, unless that is Relink too.
    pub fn replaced() -> Option<Self> {
        let path = PathBuf::from(env::var_os(NAMED_LINKER_VARIABLE)?);
        (!is_relink(&path)).then(|| Self { name: env::args_os().next().unwrap_or_default(), path })
    }

    /// For a build that names Relink itself: the linker that it would have had without that.
    pub fn usual() -> Option<Self> {
        let ask =
            |gcc| Command::new(gcc).arg("-print-prog-name=ld").env_remove("COMPILER_PATH").output().ok();
        let answer = env::var_os("COLLECT_GCC").and_then(ask).map_or(b"ld".into(), |answer| answer.stdout);
        let mut found = which::which_all(OsStr::from_bytes(answer.trim_ascii_end())).ok()?;
        found.find(|path| !is_relink(path)).map(|path| Self { name: path.clone().into(), path })
    }

    /// Runs it outside the take-over, which would otherwise replace it again.
    fn command(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(&self.path);
        command.arg0(&self.name).env(BINARY_VARIABLE, "").env_remove(NAMED_LINKER_VARIABLE);
        command.args(words.iter().filter(|word| !is_own_option(word)));
        command
    }

    /// Has it do a link. Relink's own options are also taken out of response files, into which gcc moves
    /// every option once it is given one.
    pub fn link(&self, words: &[OsString]) -> io::Result<ExitStatus> {
        let (mut words, mut copies) = (words.to_vec(), Vec::new());
        for word in words.iter_mut().filter(|word| word.as_bytes().starts_with(b"@")) {
            let held = expand_response_files([word.clone()]).unwrap_or_default();
            if held.iter().any(is_own_option) {
                let copy = response_file(held.iter().filter(|word| !is_own_option(word)))?;
                *word = OsString::from_iter(["@".as_ref(), copy.as_os_str()]);
                copies.push(copy);
            }
        }
        relink_sys::relay::run(&mut self.command(&words))
    }

    /// lld compiles LLVM's intermediate code by itself, so clang names no plugin for it. Relink needs the
    /// plugin, which the same LLVM installs beside lld.
    pub fn missing_plugin(&self, words: &[OsString]) -> Option<PathBuf> {
        let is_for_plugin = |word: &OsString| word.as_bytes().starts_with(b"-plugin-opt");
        if !words.iter().any(is_for_plugin) || has_any(words, &["-plugin", "--plugin"]) {
            return None;
        }
        let plugin = self.path.canonicalize().ok()?.parent()?.with_file_name("lib/LLVMgold.so");
        plugin.exists().then_some(plugin)
    }

    /// Runs it, if this is not a link for Relink to do.
    ///
    /// A question gets this linker's answer, so that a tree is configured alike with and without
    /// `relink build`. A linker that Relink linked is a product of the build, and is being tested.
    pub fn run_unless_replaceable(&self, words: &[OsString]) -> Result<Option<ExitCode>> {
        let is_product = LinkedFile::read(&self.path).is_some_and(|file| file.maker == Maker::Relink);
        if !is_product && !is_question(words) {
            return Ok(None);
        }
        let cannot_run = || format!("cannot run {}", self.path.display());
        if is_product || !has_any(words, &VERSION_OPTIONS) {
            return Err(self.command(words).exec()).with_context(cannot_run);
        }
        let answer = self.command(words).stderr(Stdio::inherit()).output().with_context(cannot_run)?;
        io::stdout().write_all(naming_relink(&String::from_utf8_lossy(&answer.stdout)).as_bytes())?;
        Ok(Some(relink_sys::relay::end_as(answer.status)))
    }
}

impl fmt::Display for NamedLinker {
    /// Without the `..` by which gcc reaches a cross linker.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let tidied = || Some(self.path.parent()?.canonicalize().ok()?.join(self.path.file_name()?));
        tidied().as_ref().unwrap_or(&self.path).display().fmt(out)
    }
}

fn is_relink(path: &Path) -> bool {
    env::current_exe().and_then(|binary| is_same_file(binary, path)).unwrap_or(false)
}

fn is_own_option(word: &OsString) -> bool {
    OWN_OPTIONS.iter().any(|own| word == own)
}

fn response_file<'a>(words: impl Iterator<Item = &'a OsString>) -> io::Result<TempPath> {
    let mut text = Vec::new();
    for word in words {
        text.push(b'"');
        for &byte in word.as_bytes() {
            text.extend(b"\"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
        }
        text.extend(b"\"\n");
    }
    let mut file = NamedTempFile::new()?;
    file.write_all(&text).map(|()| file.into_temp_path())
}

fn has_any(words: &[OsString], options: &[&str]) -> bool {
    words.iter().any(|word| options.iter().any(|option| word == option))
}

/// Whether the command links nothing.
fn is_question(words: &[OsString]) -> bool {
    // A compiler's command line is long, and is not worth parsing twice.
    has_any(words, &["--version", "-version", "--help", "-help"])
        || !has_any(words, &["-o"])
            && parse_known(words.iter().cloned()).is_ok_and(|known| {
                known.inputs.is_empty() || known.reports.version_only || known.reports.help
            })
}

/// Adds Relink to a version line inside the parentheses, which the tools that read the line pass over.
fn naming_relink(answer: &str) -> String {
    match answer.lines().next().unwrap_or_default() {
        line if line.contains("Relink") => answer.into(),
        line if line.starts_with("GNU ld version ") => answer.replacen("version", "(via Relink)", 1),
        line if line.contains('(') => answer.replacen('(', "(via Relink, ", 1),
        _ => answer.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::naming_relink;

    #[test]
    fn version_lines_keep_their_form() {
        assert_eq!(
            naming_relink("GNU ld (GNU Binutils) 2.42\n(C)"),
            "GNU ld (via Relink, GNU Binutils) 2.42\n(C)"
        );
        assert_eq!(naming_relink("GNU ld version 2.41-38.fc40\n"), "GNU ld (via Relink) 2.41-38.fc40\n");
        assert_eq!(naming_relink("GNU ld (Relink) 2.40\n"), "GNU ld (Relink) 2.40\n");
    }
}
