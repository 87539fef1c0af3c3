//! One run of the linker, from the command line to the published output.

use crate::base::log::{self, Mode, Record};
use crate::base::output::PendingOutput;
use crate::base::threads::Threads;
use crate::base::timing;
use crate::config::Rules;
use crate::full::{self, lto, postlink, relocatable, reports, write};
use crate::incremental::Keeper;
use crate::incremental::policy::{Wish, objection_to_first_link, program_bytes};
use crate::incremental::reason::Reason;
use crate::incremental::state::report::{Report, Work};
use crate::incremental::update::guarded;
use crate::input::cpu::choose_arch;
use crate::input::locate::{Inputs, locate};
use crate::options::warnings::Diagnostics;
use crate::options::{self, InputSource, Options};
use relink_diagnostic::{Error, Renderer, Result};
use relink_elf::arch::Arch;
use relink_sys::detach::{self, Waiter};
use std::ffi::OsString;
use std::io;
use std::time::Instant;

/// With less input than this, a link has too little to tear down to repay a fork.
const LEAST_BYTES_TO_FORK: u64 = 16 << 20;
/// A link that keeps state has that to write as well.
const LEAST_BYTES_TO_FORK_WITH_STATE: u64 = 1 << 20;
/// Finding this many files is worth one more thread.
const INPUTS_PER_THREAD: usize = 200;

pub enum Ending {
    Linked,
    /// The diagnostics have been printed.
    Failed,
    /// Relink cannot do this link, but another linker may. The error is for the caller to print.
    Unsupported(Error, Renderer),
}

pub struct Session {
    pub options: &'static Options,
    pub diagnostics: Diagnostics,
    pub threads: Threads,
    pub wish: Wish,
    started: Instant,
    waiter: Option<Waiter>,
}

/// Runs one link. `arguments` is GNU ld's command line, without the program's name.
pub fn run(arguments: Vec<OsString>) -> Ending {
    let started = Instant::now();
    relink_sys::allocator::keep_freed_memory();
    let options = options::parse(arguments);
    if options.as_ref().is_ok_and(print_information) {
        return Ending::Linked;
    }
    log::mark_start();
    let (wish, options): (_, &'static Options) =
        match options.and_then(|options| Ok((Wish::of(&options).map_err(Error::into_final)?, options))) {
            Ok((wish, options)) => (wish, Box::leak(Box::new(options))),
            Err(error) => return fail(error, Renderer::default()),
        };
    if options.reports.time {
        timing::start(started);
    }
    let mut session = Session {
        options,
        diagnostics: Diagnostics::new(options),
        threads: Threads::new(options.threads),
        wish,
        started,
        waiter: None,
    };
    session.link().unwrap_or_else(|error| {
        session.diagnostics.print();
        fail(error, options.renderer)
    })
}

fn fail(error: Error, renderer: Renderer) -> Ending {
    if !error.is_final() {
        return Ending::Unsupported(error, renderer);
    }
    renderer.print(error.diagnostics());
    Ending::Failed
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
    } else if reports.version_only {
        reports::print(&format!("{}\n{}\n", options::VERSION_LINE, options::VERSION));
    } else if reports.version {
        reports::print(&format!("{}\n", options::VERSION_LINE));
    }
    let arch = options.settings.emulation.as_deref().map_or_else(Arch::host, Arch::from_emulation);
    let has_script = || options.inputs.iter().any(|input| matches!(input.source, InputSource::Script(_)));
    if reports.verbose && !reports.version_only && !has_script() {
        arch.inspect(|&arch| reports::print(&crate::config::default_layout::describe(options, arch)));
    }
    if reports.output_format {
        arch.inspect(|arch| reports::print(&format!("{}\n", arch.abi().output_format)));
    }
    reports.help
        || reports.version_only
        || (reports.version || reports.output_format) && options.inputs.is_empty()
}

impl Session {
    fn link(&mut self) -> Result<Ending> {
        let options = self.options;
        if let Some(emulation) =
            options.settings.emulation.as_ref().filter(|emulation| Arch::from_emulation(emulation).is_none())
        {
            return Err(Error::new(format!("the emulation {emulation} is not supported")));
        }
        if options.inputs.is_empty() {
            return Err(Error::new("no input files"));
        }
        let keeper = self.wish.may_keep_state().then(|| Keeper::lock_existing(options)).flatten();
        timing::mark("open state");
        if options.inputs.len() >= INPUTS_PER_THREAD {
            self.detach();
            self.threads.start((options.inputs.len() / INPUTS_PER_THREAD) as u64);
        }
        let inputs =
            keeper.as_ref().map_or_else(|| locate(options, &|_| None), |keeper| keeper.locate(options))?;
        let arch = choose_arch(&options.settings, &inputs)?.map_err(Error::new)?;
        if let Some(amended) = options.amended_by(&inputs.commands) {
            drop(keeper);
            self.options = Box::leak(Box::new(amended));
            return self.link();
        }
        inputs.check_against(options.output_path())?;
        reports::dependency_file::write(options, &inputs)?;
        self.diagnostics.add(options.warnings.clone())?;
        if inputs.size() >= LEAST_BYTES_TO_FORK {
            self.detach();
        }

        let mut objection = self.wish.objection(options, &inputs);
        if objection.is_none() && program_bytes(&inputs) >= LEAST_BYTES_TO_FORK_WITH_STATE {
            self.detach();
        }
        if objection.is_none() && keeper.is_none() {
            objection = objection_to_first_link(self, arch, &inputs);
        }
        let outcome = match (objection, keeper) {
            (Some(reason), _) => self.link_plainly(arch, &inputs, &reason),
            (None, Some(keeper)) => keeper.link(self, arch, &inputs),
            (None, None) => match Keeper::lock_new(options, &inputs) {
                // The inputs' stamps have to be taken after the keeper has read the clock.
                Ok(keeper) => keeper.locate(options).and_then(|inputs| keeper.link(self, arch, &inputs)),
                Err(cause) => self.link_plainly(arch, &inputs, &cause.into()),
            },
        };
        match outcome {
            Err(_) if lto::applies(options, &inputs) => {
                let compiled;
                (self.options, compiled) = lto::compile(options, arch, &inputs, &mut self.diagnostics)?;
                timing::mark("optimize and compile");
                self.link_plainly(
                    arch,
                    &compiled,
                    &Reason::Obstacle("a link with link-time optimization".into()),
                )?;
            }
            outcome => outcome?,
        }
        Ok(Ending::Linked)
    }

    /// Goes on in a child, which can tidy up after the build has stopped waiting.
    fn detach(&mut self) {
        if !self.options.no_fork && self.waiter.is_none() && !self.threads.are_started() {
            // If there can be no fork, the build waits a little longer.
            self.waiter = timing::across_fork(|| detach::fork().ok());
        }
    }

    /// A link with no reserve and no state.
    pub fn link_plainly(&mut self, arch: Arch, inputs: &Inputs, reason: &Reason) -> Result<()> {
        self.threads.start_to_link(inputs.size());
        let rules = Rules::new(self.options, arch, inputs, false)?;
        timing::mark("find inputs");
        if rules.settings.is_relocatable() {
            relocatable::link(&rules, &inputs.files, &mut self.diagnostics)?;
        } else {
            self.write_plainly(&rules, inputs)?;
        }
        self.finish(&self.report(Mode::Full, reason.to_string(), reason.advice(), Work::default()), || Ok(()))
    }

    fn write_plainly(&mut self, rules: &Rules, inputs: &Inputs) -> Result<()> {
        let link = full::link(rules, &inputs.files, &mut self.diagnostics)?;
        let path = self.options.output_path();
        let cannot_write = |cause| Error::new(format!("cannot write {}: {cause}", path.display()));
        let output = PendingOutput::create_or_recycle(path).map_err(cannot_write)?;
        write::emit(rules, &link, &output.file)?;
        postlink::finish(rules, Some(&link), &output.file)?;
        output.publish().map_err(cannot_write)?;
        timing::mark("write");
        // The process is about to end, which frees it all at once.
        std::mem::forget(link);
        Ok(())
    }

    pub fn report(&self, mode: Mode, reason: String, advice: Option<&str>, work: Work) -> Report {
        let ms = self.started.elapsed().as_secs_f64() * 1000.0;
        Report {
            mode,
            reason,
            advice: advice.map(str::to_owned),
            ms,
            full_links_in_a_row: 0,
            work,
            reserves: Vec::new(),
            rescued: Vec::new(),
        }
    }

    /// The output is in place: says all that there is to say, lets the build go on, and keeps the state.
    pub fn finish(&mut self, report: &Report, keep_state: impl FnOnce() -> io::Result<()>) -> Result<()> {
        self.diagnostics.print();
        reports::print(&timing::report());
        let output = self.options.output_path().display().to_string();
        let logged =
            log::append(&Record { output, mode: report.mode, reason: report.reason.clone(), ms: report.ms });
        self.threads.return_tokens();
        if logged.is_ok() {
            // Failing that, the parent waits for this process to end.
            _ = self.waiter.take().map(Waiter::release);
        }
        // State is a cache: if it cannot be kept, the next link finds none.
        _ = guarded(|| Ok(keep_state()));
        logged.map_err(|cause| Error::new(cause.to_string()).into_final())
    }
}
