//! `relink setup bazel`: the options that make Relink Bazel's linker.
//!
//! `relink build` cannot serve here: links run below Bazel's server, and its cache must know their linker.

use super::files::{quote, read, write};
use crate::{prefix, report};
use anyhow::{Context, Result, ensure};
use std::env;
use std::path::Path;

const FILE_NAME: &str = "relink.bazelrc";
const WORKSPACE_FILES: [&str; 4] = ["MODULE.bazel", "REPO.bazel", "WORKSPACE", "WORKSPACE.bazel"];

pub fn run() -> Result<()> {
    let is_workspace = WORKSPACE_FILES.iter().any(|name| Path::new(name).is_file());
    ensure!(is_workspace, "this folder is not a Bazel workspace: it has no MODULE.bazel or WORKSPACE");
    write(FILE_NAME.as_ref(), &options()?, 0o644)?;

    let (own, import) = (Path::new(".bazelrc"), format!("try-import %workspace%/{FILE_NAME}"));
    let old = read(own)?;
    if !old.lines().any(|line| line.trim() == import) {
        let gap = if old.is_empty() || old.ends_with('\n') { "" } else { "\n" };
        write(own, &format!("{old}{gap}{import}\n"), 0o644)?;
    }
    report::line(report::GOOD, "wrote", format!("{FILE_NAME}, which .bazelrc imports"));
    Ok(())
}

fn options() -> Result<String> {
    let state = relink_sys::cache::state_dir().context("cannot make the state folder")?;
    let (state, relink) = (quote(&state)?, quote(&prefix::binary()?)?);
    // `--action_env` would put the state folder into the key of every compilation too. The sandbox ends
    // with its first process, so nothing may be left to a child.
    let script = format!("#!/bin/sh\nRELINK_STATE_DIR={state} exec {relink} ld --no-fork \"$@\"\n");
    // gcc prefers a `real-ld` to the linker that Bazel's toolchain names.
    let linker = prefix::script("bazel/real-ld", &script)?;
    // Some releases of Bazel write a link's options into a response file without quoting them.
    ensure!(
        !linker.to_string_lossy().contains([' ', '\'', '"', '\\']),
        "Bazel cannot pass {} to the compiler: set XDG_DATA_HOME to a path without spaces or quotes",
        linker.display()
    );
    let choice = if env::var("CC").is_ok_and(|compiler| compiler.contains("clang")) {
        format!("--ld-path={}", quote(&linker)?)
    } else {
        format!("-B{}", quote(&linker.with_file_name(""))?)
    };
    Ok(format!(
        "# Written by `relink setup bazel`. It holds paths of this machine.\n\
         build --linkopt={choice} --host_linkopt={choice}\n\
         \n\
         # An updated program depends on earlier links, so it must not enter a cache.\n\
         build:updates --linkopt=-Wl,--incremental --sandbox_writable_path={state}\n\
         build:updates --modify_execution_info=CppLink=+no-cache,CppLink=+no-remote\n"
    ))
}
