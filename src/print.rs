//! `relink print`: paths for build files, and the text of the manual page and shell completions.

use crate::{CommandLine, manual, prefix};
use anyhow::Result;
use clap::CommandFactory;
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(disable_help_subcommand = true, subcommand_value_name = "WHAT", subcommand_help_heading = "What")]
pub struct Arguments {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// The folder in which `ld` and `ld.relink` are Relink, for the compiler's -B
    LdDir,
    /// The folder that holds relink/list.h and relink/test.h, for the compiler's -I
    IncludeDir,
    /// The CMake package, for Relink_DIR
    CmakeDir,
    /// The folder that holds relink.pc, for PKG_CONFIG_PATH
    PkgconfigDir,
    /// The manual page, for `man -l -`
    Man,
    /// A completion script
    Completions { shell: clap_complete::Shell },
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let path = |folder| -> Result<Vec<u8>> {
        Ok([prefix::complete()?.join(folder).into_os_string().into_vec(), b"\n".to_vec()].concat())
    };
    let text = match arguments.what {
        What::LdDir => path(prefix::LD_FOLDER)?,
        What::IncludeDir => path("include")?,
        What::CmakeDir => path("cmake")?,
        What::PkgconfigDir => path("pkgconfig")?,
        What::Man => manual::page(CommandLine::command()).into_bytes(),
        What::Completions { shell } => manual::completions(CommandLine::command(), shell),
    };
    io::stdout().write_all(&text)?;
    Ok(ExitCode::SUCCESS)
}
