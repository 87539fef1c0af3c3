//! Turns what the user gives as an override into a shared library.

use crate::open_file::OpenFile;
use anyhow::{Context, Result, ensure};
use relink_elf::inspect::ElfFile;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Override {
    /// As the user named it.
    pub name: String,
    /// The object, if there is one: a library no longer tells hidden symbols from static ones.
    pub bytes: Vec<u8>,
    pub library: PathBuf,
}

/// A compiler, and the flags that make's own rules would give it.
const COMPILE_C: &str = "${CC:-cc} -g $CPPFLAGS $CFLAGS";
const COMPILE_CXX: &str = "${CXX:-c++} -g $CPPFLAGS $CXXFLAGS";

impl Override {
    /// `path` is a shared library, an object, or a C, C++ or assembly source file.
    pub fn build(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = fs::read(path).with_context(|| format!("cannot read override {name}"))?;
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        let mut object = std::path::absolute(path)?;
        let compiler = match path.extension().and_then(|extension| extension.to_str()) {
            Some("c" | "s" | "S") => Some(COMPILE_C),
            Some("cc" | "cpp" | "cxx" | "c++" | "C") => Some(COMPILE_CXX),
            _ => None,
        };
        if let Some(compiler) = compiler {
            let source = std::mem::replace(&mut object, folder.path().join("override.o"));
            run(&format!("{compiler} -fPIC -fvisibility=default -fno-lto -c"), &source, &object)
                .with_context(|| format!("cannot compile override {name}"))?;
            bytes = fs::read(&object)?;
        }
        let file = ElfFile::parse(&bytes).ok().with_context(|| {
            format!("override {name} is not an object, a shared library or a source file")
        })?;
        if !file.is_relocatable {
            return Ok(Self { name, bytes, library: object });
        }
        let is_cxx = file.symbols.iter().any(|symbol| symbol.name.starts_with(b"_Z"));
        let driver = if is_cxx { "${CXX:-c++}" } else { "${CC:-cc}" };
        let library = folder.path().join("override.so");
        run(&format!("{driver} $LDFLAGS -shared -Wl,-z,undefs"), &object, &library)
            .with_context(|| format!("cannot make a library of override {name}, which needs -fPIC"))?;
        let library = OpenFile::in_memory("relink-override", &fs::read(library)?)?.keep_across_exec()?;
        Ok(Self { name, bytes, library })
    }
}

/// The shell splits the variables in `command`. The paths reach it as arguments, not as text.
fn run(command: &str, input: &Path, output: &Path) -> Result<()> {
    let script = format!(r#"exec {command} "$1" -o "$2" >&2"#);
    let status = Command::new("sh").args(["-c", &script, "sh"]).args([input, output]).status()?;
    ensure!(status.success(), "the compiler failed ({status})");
    Ok(())
}
