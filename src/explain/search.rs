//! Finds the record of a file's last link, or says why there is none.

use anyhow::{Context, Result, bail};
use relink_linker::inspect::ElfFile;
use relink_linker::{Report, STATE_FOLDER};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Also returns the name by which the file was linked.
pub fn last_link(file: &Path) -> Result<(PathBuf, Report)> {
    for output in std::iter::once(file.to_owned()).chain(std::iter::once_with(|| other_name(file)).flatten())
    {
        match Report::read(&output) {
            Ok(report) => return Ok((output, report)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                return Err(error).with_context(|| format!("cannot read the state of {}", file.display()));
            }
        }
    }
    let name = file.display();
    let bytes = fs::read(file).with_context(|| format!("cannot read {name}"))?;
    let Some(elf) = ElfFile::parse(&bytes).ok().filter(|elf| !elf.is_relocatable) else {
        bail!("{name} is not a program or shared library that Relink can have linked");
    };
    let comment = elf.section_named(".comment").map(|section| String::from_utf8_lossy(section.data));
    if comment.is_some_and(|comment| !comment.contains("Relink")) {
        bail!(
            "{name} was made by another linker\nhint: put `relink build --` before the command that links it"
        );
    } else if elf.section_named(".debug_info").is_none() {
        bail!(
            "{name} had a plain link, which keeps no state. It has no debug info, and so counts as a release build\n\
             hint: compile with -g, or use `relink build --incremental`"
        );
    }
    bail!(
        "{name} has no state: updates were off, an option such as -flto or --icf ruled them out, or it has been moved\n\
         hint: link it under `relink build`, whose last line says why a link was not an update"
    )
}

/// Users know a library by a symbolic link, and Cargo's `deps/NAME-HASH` by a hard link one folder up.
fn other_name(file: &Path) -> Option<PathBuf> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|status| (status.dev(), status.ino()));
    let file = fs::canonicalize(file).ok()?;
    let (folder, wanted) = (file.parent()?, identity(&file));
    [folder.to_owned(), folder.join("deps")].into_iter().find_map(|folder| {
        let states = fs::read_dir(folder.join(STATE_FOLDER)).ok()?.flatten();
        states.map(|state| folder.join(state.file_name())).find(|output| identity(output) == wanted)
    })
}
