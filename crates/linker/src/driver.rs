//! One run of the linker, from the command line to the published output.

use crate::base::log::{self, Mode};
use crate::base::timing;
use crate::config::LinkConfig;
use crate::full::{self, lto, reports};
use crate::incremental::locked_state::LockedState;
use crate::incremental::policy::IncrementalMode;
use crate::incremental::reason::FullLinkReason;
use crate::incremental::{self, Outcome};
use crate::input::cpu::choose_arch;
use crate::input::locate::{Inputs, locate};
use crate::options::InputSource;
use crate::options::{self, Options};
use crate::session::Session;
use relink_diagnostic::{Error, Renderer, Result};
use relink_elf::arch::Arch;
use std::ffi::OsString;
use std::time::Instant;

/// The linker forks so that the build need not wait while it unmaps its inputs. With less input than this,
/// that saves less than the fork costs.
const MIN_BYTES_TO_FORK: u64 = 16 << 20;
/// Finding this many files is worth one more thread.
const INPUTS_PER_THREAD: usize = 200;

pub enum Ending {
    Linked,
    /// The diagnostics have been printed.
    Failed,
    /// Relink cannot do this link, but another linker may. The error is for the caller to print.
    Unsupported(Error, Renderer),
}

/// Runs one link. `arguments` is GNU ld's command line, without the program's name.
pub fn run(arguments: Vec<OsString>) -> Ending {
    let started = Instant::now();
    relink_sys::allocator::keep_freed_memory();
    let options = options::parse(arguments).map(Options::with_inherited_run_path);
    if options.as_ref().is_ok_and(print_information) {
        return Ending::Linked;
    }
    log::mark_start();
    let (incremental_mode, options): (_, &'static Options) = match options
        .and_then(|options| Ok((IncrementalMode::of(&options).map_err(Error::into_final)?, options)))
    {
        Ok((incremental_mode, options)) => (incremental_mode, Box::leak(Box::new(options))),
        Err(error) => return fail(error, Renderer::default()),
    };
    if options.reports.time {
        timing::start(started);
    }
    let mut session = Session::new(options, started);
    link(&mut session, incremental_mode).map_or_else(
        |error| {
            session.diagnostics.print();
            fail(error, options.renderer)
        },
        |()| Ending::Linked,
    )
}

fn fail(error: Error, renderer: Renderer) -> Ending {
    if !error.is_final() {
        return Ending::Unsupported(error, renderer);
    }
    renderer.print(error.diagnostics());
    Ending::Failed
}

/// Prints what `--help`, `--version` and the like ask for. Returns `true` if there is nothing to link after
/// that.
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
    if let Some(sysroot) = options.sysroot.as_ref().filter(|_| reports.sysroot) {
        reports::print(&format!("{}\n", sysroot.display()));
    }
    reports.help
        || reports.sysroot
        || reports.version_only
        || (reports.version || reports.output_format) && options.inputs.is_empty()
}

fn link(session: &mut Session, incremental_mode: IncrementalMode) -> Result<()> {
    let options = session.options;
    if let Some(emulation) =
        options.settings.emulation.as_ref().filter(|emulation| Arch::from_emulation(emulation).is_none())
    {
        return Err(Error::new(format!("the emulation {emulation} is not supported")));
    }
    if options.inputs.is_empty() {
        return Err(Error::new("no input files"));
    }
    let locked = incremental_mode.may_keep_state().then(|| LockedState::lock_existing(options)).flatten();
    timing::mark("open state");
    if options.inputs.len() >= INPUTS_PER_THREAD {
        session.detach();
        session.threads.start((options.inputs.len() / INPUTS_PER_THREAD) as u64);
    }
    let inputs =
        locked.as_ref().map_or_else(|| locate(options, &|_| None), |locked| locked.locate(options))?;
    let arch = choose_arch(&options.settings, &inputs)?.map_err(Error::new)?;
    if let Some(amended) = options.amended_by(arch, &inputs.commands) {
        session.options = Box::leak(Box::new(amended));
        // The inputs are the same, but another output has another state.
        if locked.is_some() || session.options.output != options.output {
            drop(locked);
            return link(session, incremental_mode);
        }
    }
    let options = session.options;
    inputs.check_against(options.output_path())?;
    reports::dependency_file::write(options, &inputs)?;
    reports::reproduction::write(options, &inputs)?;
    session.diagnostics.add(options.warnings.clone())?;
    if inputs.size() >= MIN_BYTES_TO_FORK {
        session.detach();
    }
    match incremental::link(session, incremental_mode, locked, arch, inputs)? {
        Outcome::Published => Ok(()),
        Outcome::Plain(reason, inputs) => link_plainly(session, arch, &inputs, &reason),
        Outcome::NeedsPlugin(inputs) => compile_and_link(session, arch, &inputs),
    }
}

/// A link with no reserves and no state.
fn link_plainly(session: &mut Session, arch: Arch, inputs: &Inputs, reason: &FullLinkReason) -> Result<()> {
    session.threads.start_to_link(inputs.size());
    let config = LinkConfig::new(session.options, arch, inputs, false)?;
    timing::mark("find inputs");
    match full::link(&config, &inputs.files, &mut session.diagnostics)? {
        full::Outcome::Published => session.finish(Mode::Full, reason.to_string(), || {}),
        full::Outcome::NeedsPlugin => compile_and_link(session, arch, inputs),
        full::Outcome::NeedsLibraries(libraries) => {
            let inputs = inputs.with_libraries(libraries);
            reports::dependency_file::write(session.options, &inputs)?;
            reports::reproduction::write(session.options, &inputs)?;
            link_plainly(session, arch, &inputs, reason)
        }
    }
}

fn compile_and_link(session: &mut Session, arch: Arch, inputs: &Inputs) -> Result<()> {
    // The compiler's jobs need the tokens, and a plugin that gives up ends the process without returning them.
    session.threads.return_tokens();
    let compiled;
    (session.options, compiled) = lto::compile(session.options, arch, inputs, &mut session.diagnostics)?;
    timing::mark("optimize and compile");
    session.threads.retake_tokens();
    link_plainly(
        session,
        arch,
        &compiled,
        &FullLinkReason::Unsupported("a link with link-time optimization".into()),
    )
}
