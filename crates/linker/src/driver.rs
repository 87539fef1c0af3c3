//! One run of the linker, from the command line to the published output.

use crate::arch::Arch;
use crate::diagnostic::{Diagnostics, Error, Result};
use crate::emit::output::PendingOutput;
use crate::input::locate::{Inputs, locate};
use crate::log::{self, Mode, Record};
use crate::options::{self, Options};
use crate::rules::{Rules, choose_arch};
use crate::threads::Threads;
use crate::{Ending, emit, finishing, link, lto, relocatable, reports, timing};
use relink_sys::detach::{self, Waiter};
use std::ffi::OsString;
use std::time::Instant;

/// With less input than this, a plain link has too little to tear down to repay a fork.
const LEAST_BYTES_TO_FORK: u64 = 16 << 20;

pub struct Session {
    pub options: &'static Options,
    pub diagnostics: Diagnostics,
    pub threads: Threads,
    started: Instant,
    waiter: Option<Waiter>,
}

/// Runs one link. `arguments` is GNU ld's command line, without the program's name.
pub fn run(arguments: Vec<OsString>) -> Ending {
    let started = Instant::now();
    let options: &'static Options = match options::parse(arguments) {
        Ok(options) => Box::leak(Box::new(options)),
        Err(error) => {
            crate::diagnostic::Renderer::default().print(error.diagnostics());
            return Ending::Failed;
        }
    };
    if print_information(options) {
        return Ending::Linked;
    }
    if options.reports.time {
        timing::start(started);
    }
    let mut session = Session {
        options,
        diagnostics: Diagnostics::new(options),
        threads: Threads::new(options),
        started,
        waiter: None,
    };
    session.link().unwrap_or_else(|error| {
        session.diagnostics.print();
        options.renderer.print(error.diagnostics());
        Ending::Failed
    })
}

/// Returns whether that was all there was to do.
fn print_information(options: &Options) -> bool {
    let reports = &options.reports;
    if reports.help {
        let abis = Arch::ALL.map(Arch::abi);
        reports::print(&options::help(
            &abis.map(|abi| abi.output_format),
            &abis.map(|abi| abi.emulations).concat(),
        ));
    } else if reports.version || reports.version_only {
        reports::print(&format!("{}\n", options::VERSION));
    }
    reports.help || reports.version_only || reports.version && options.inputs.is_empty()
}

impl Session {
    fn link(&mut self) -> Result<Ending> {
        let options = self.options;
        if let Some(emulation) =
            options.settings.emulation.as_ref().filter(|emulation| Arch::from_emulation(emulation).is_none())
        {
            return Ok(Ending::Unsupported(format!("the emulation {emulation} is not supported")));
        }
        if options.inputs.is_empty() {
            return Err(Error::new("no input files"));
        }
        let inputs = locate(options, &|_| None)?;
        let arch = match choose_arch(&options.settings, &inputs)? {
            Ok(arch) => arch,
            Err(reason) => return Ok(Ending::Unsupported(reason)),
        };
        if let Some(option) = options.unimplemented() {
            return Err(Error::new(format!("{option} is not implemented")));
        }
        self.diagnostics.add(options.warnings.clone())?;
        let bytes = inputs.files.iter().map(|file| file.stamp.size).sum();
        if bytes >= LEAST_BYTES_TO_FORK {
            self.detach();
        }
        self.threads.make_pool(bytes);
        self.threads.start_for(bytes);
        match self.link_in_full(arch, &inputs, "updates were not asked for") {
            Err(_) if lto::applies(options, &inputs) => {
                let compiled;
                (self.options, compiled) = lto::compile(options, arch, &inputs, &mut self.diagnostics)?;
                timing::mark("optimize and compile");
                self.link_in_full(arch, &compiled, lto::REASON)
            }
            outcome => outcome,
        }
    }

    fn link_in_full(&mut self, arch: Arch, inputs: &Inputs, reason: &str) -> Result<Ending> {
        let options = self.options;
        let rules = Rules::new(options, arch, inputs, false)?;
        timing::mark("find inputs");

        if options.settings.is_relocatable() {
            relocatable::link(&rules, &inputs.files, &mut self.diagnostics)?;
            self.finish(Mode::Full, "-r was given")?;
            return Ok(Ending::Linked);
        }
        let link = link::link(&rules, &inputs.files, &mut self.diagnostics)?;
        let path = options.output_path();
        let cannot_write = |cause| Error::new(format!("cannot write {}: {cause}", path.display()));
        let output = PendingOutput::create(path, true).map_err(cannot_write)?;
        emit::emit(&rules, &link, &output.file)?;
        finishing::finish(&rules, Some(&link), &output.file)?;
        output.publish().map_err(cannot_write)?;
        timing::mark("write");
        self.finish(Mode::Full, reason)?;
        // The process is about to end, which frees it all at once.
        std::mem::forget((link, rules));
        Ok(Ending::Linked)
    }

    /// From here on, the build waits only until [`Session::finish`]. If there can be no fork, it waits longer.
    fn detach(&mut self) {
        if !self.options.no_fork {
            self.waiter = detach::fork().ok();
        }
    }

    /// The output is in place: says all that there is to say, and lets the build go on.
    fn finish(&mut self, mode: Mode, reason: &str) -> Result<()> {
        self.diagnostics.print();
        reports::print(&timing::report());
        let output = self.options.output_path().display().to_string();
        let ms = self.started.elapsed().as_secs_f64() * 1000.0;
        log::append(&Record { output, mode, reason: reason.to_owned(), ms })
            .map_err(|cause| Error::new(cause.to_string()))?;
        self.threads.return_tokens();
        // Failing that, the parent waits for this process to end.
        _ = self.waiter.take().map(Waiter::release);
        Ok(())
    }
}
