//! Starts gdb on a program, reading symbols only for the modules that matter.

use serde_json::json;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

#[derive(Default)]
pub struct Debugger {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// Where to stop, as gdb's `break` takes it: `main`, or `-source FILE -line N`.
    pub stop_at: String,
    /// The libraries whose symbols are read as soon as they load: paths, or `NAME` for `libNAME.so`.
    /// They must include the one that holds `stop_at`. Others are read once a stop is within them.
    pub modules: Vec<PathBuf>,
    /// Set for the program alone, not for gdb or the shell that starts the program.
    pub environment: Vec<(String, String)>,
}

impl Debugger {
    /// Replaces this process with gdb. Returns only if that fails.
    pub fn exec(&self) -> anyhow::Error {
        let modules: Vec<_> =
            self.modules.iter().filter_map(|module| Some(module.file_name()?.to_string_lossy())).collect();
        // JSON's strings and arrays are also Python's.
        let script = json!(include_str!("debugger.py"));
        let (stop_at, modules, environment) = (json!(self.stop_at), json!(modules), json!(self.environment));
        let error = Command::new("gdb")
            .args(["-quiet", "-ex", &format!("python exec({script})")])
            .args(["-ex", &format!("python relink_prepare({stop_at}, {modules}, {environment})")])
            .args(["-ex", "run", "--args"])
            .arg(&self.program)
            .args(&self.arguments)
            .exec();
        anyhow::Error::new(error).context("cannot run gdb")
    }
}
