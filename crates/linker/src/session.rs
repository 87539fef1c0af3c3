//! What belongs to the process rather than to one way of linking: its threads, its warnings, and the build that waits for it.

use crate::base::log::{self, Mode, Record};
use crate::base::output::{self, PendingOutput};
use crate::base::threads::Threads;
use crate::base::timing;
use crate::full::reports;
use crate::options::Options;
use crate::options::warnings::Warnings;
use relink_diagnostic::{Error, Result};
use relink_sys::detach::{self, Waiter};
use std::time::Instant;

pub struct Session {
    pub options: &'static Options,
    pub diagnostics: Warnings,
    pub threads: Threads,
    started: Instant,
    waiter: Option<Waiter>,
}

impl Session {
    pub fn new(options: &'static Options, started: Instant) -> Self {
        let (diagnostics, threads) = (Warnings::new(options), Threads::new(options.threads));
        Self { options, diagnostics, threads, started, waiter: None }
    }

    /// Forks, and continues in the child. The parent exits when [`Session::finish`] says so, and the build
    /// goes on while the child tidies up. Threads do not survive a fork, so this does nothing once any has
    /// started.
    pub fn detach(&mut self) {
        if !self.options.no_fork && self.waiter.is_none() && !self.threads.are_started() {
            // If there can be no fork, the build waits a little longer.
            self.waiter = timing::across_fork(|| detach::fork().ok());
        }
    }

    pub fn elapsed_ms(&self) -> f64 {
        self.started.elapsed().as_secs_f64() * 1000.0
    }

    /// `--force-exe-suffix`.
    fn copy_to_exe(&self) -> Result<()> {
        let path = self.options.output_path();
        if !self.options.force_exe_suffix
            || self.options.settings.is_relocatable()
            || output::is_special(path)
            || path.extension().is_some_and(|ending| ending == "exe" || ending == "dll")
        {
            return Ok(());
        }
        let name = path.with_added_extension("exe");
        let copy = || {
            let copy = PendingOutput::create(&name, true)?;
            std::io::copy(&mut std::fs::File::open(path)?, &mut &copy.file)?;
            copy.publish()
        };
        copy().map_err(|cause| output::cannot_write(&name, cause))
    }

    /// Once the output is in place: prints the warnings, logs the link, lets the build go on, and then runs `afterwards`.
    pub fn finish(&mut self, mode: Mode, reason: String, afterwards: impl FnOnce()) -> Result<()> {
        self.copy_to_exe()?;
        let (output, ms) = (self.options.output_path().display().to_string(), self.elapsed_ms());
        self.diagnostics.print();
        reports::print(&timing::report());
        let logged = log::append(&Record { output, mode, reason, ms });
        self.threads.return_tokens();
        if logged.is_ok() {
            // If this fails, the parent just waits for this process to end.
            _ = self.waiter.take().map(Waiter::release);
        }
        afterwards();
        logged.map_err(|cause| Error::new(cause.to_string()).into_final())
    }
}
