//! `relink setup`: writes a build tool's configuration, so that it links with Relink from then on.

mod bazel;
mod cargo;
mod files;

use std::process::ExitCode;

#[derive(clap::Args)]
#[command(disable_help_subcommand = true, subcommand_value_name = "TOOL", subcommand_help_heading = "Tools")]
pub struct Arguments {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// Name Relink in .cargo/config.toml of the current folder, for programs, tests and doctests
    Cargo,
    /// Write relink.bazelrc in the current workspace, and import it from .bazelrc
    Bazel,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    match arguments.tool {
        Tool::Cargo => cargo::run()?,
        Tool::Bazel => bazel::run()?,
    }
    Ok(ExitCode::SUCCESS)
}
