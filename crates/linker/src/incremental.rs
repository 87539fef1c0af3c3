//! A link that keeps state: an update if it can be, and otherwise a full link that makes new state.

use crate::arch::Arch;
use crate::diagnostic::{Error, Result};
use crate::driver::Session;
use crate::emit::output::PendingOutput;
use crate::emit::{self, output};
use crate::input::locate::{Inputs, locate};
use crate::input::{Format, InputFile, Source, archive, read_forever};
use crate::log::Mode;
use crate::options::{Options, Strip};
use crate::resolve::{Resolution, resolve};
use crate::rules::Rules;
use crate::state::folder::Folder;
use crate::state::images::{self, Images};
use crate::state::report::{Report, Reserve, Work};
use crate::state::{State, build};
use crate::update::{self, Reason, guarded};
use crate::{link, timing};
use std::io;
use std::path::Path;

/// When links are to keep state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wish {
    NotAsked,
    Never,
    /// `RELINK_INCREMENTAL=debug`, which `relink build` sets: what has no debug info is what people ship.
    WithDebugInfo,
    Always,
}

impl Wish {
    pub fn of(options: &Options) -> Result<Self> {
        let setting = std::env::var_os("RELINK_INCREMENTAL").unwrap_or_default();
        Ok(match (options.incremental, &*setting.to_string_lossy()) {
            // `0` beats the option, so that a release can be made from a build that is set up for updates.
            (Some(false), _) | (_, "0") => Self::Never,
            (Some(true), _) | (None, "1") => Self::Always,
            (None, "debug") => Self::WithDebugInfo,
            (None, "") => Self::NotAsked,
            (None, other) => {
                return Err(Error::new(format!("unknown value in RELINK_INCREMENTAL={other}")).with_hint(
                    "use 1 to update every link, debug for those that keep debug info, or 0 for none",
                ));
            }
        })
    }

    pub fn may_keep_state(self) -> bool {
        matches!(self, Self::WithDebugInfo | Self::Always)
    }

    /// Why this link is to be a plain one, as far as shows before resolution.
    pub fn objection(self, options: &Options, inputs: &Inputs) -> Option<Reason> {
        match self {
            Self::NotAsked => Some(Reason::NotAsked),
            Self::Never => Some(Reason::TurnedOff),
            Self::WithDebugInfo if is_trial(options.output_path()) => Some(Reason::Trial),
            Self::WithDebugInfo
                if options.settings.strip != Strip::None || !has_debug_info(inputs.files.iter().copied()) =>
            {
                Some(Reason::NoDebugInfo)
            }
            _ => update::obstacle(options, &inputs.commands),
        }
    }

    /// The debug info that `objection` saw may all be in archive members that are not loaded.
    fn objection_once_resolved(self, resolution: &Resolution) -> Option<Reason> {
        let counts = |source: Source| is_own(source.input) && source.has_section(DEBUG_INFO);
        (self == Self::WithDebugInfo && !resolution.objects.iter().any(|object| counts(object.source)))
            .then_some(Reason::NoDebugInfo)
    }
}

const DEBUG_INFO: &[u8] = b".debug_info";

/// Where there is no state yet, a link that turns out plain must not have made a folder for it. So it is
/// resolved beforehand, unless a file that is sure to be loaded settles the matter.
pub fn objection_to_first_link(session: &mut Session, arch: Arch, inputs: &Inputs) -> Option<Reason> {
    let is_sure = |input: &&'static InputFile| {
        input.format == Format::Object && Source::whole(input).is_ok_and(|source| !source.is_lazy())
    };
    if session.wish != Wish::WithDebugInfo || has_debug_info(inputs.files.iter().copied().filter(is_sure)) {
        return None;
    }
    session.threads.start_to_link(inputs.size());
    // The link itself reports any error.
    let rules = Rules::new(session.options, arch, inputs, false).ok()?;
    session.wish.objection_once_resolved(&resolve(&rules, &inputs.files).ok()?)
}

fn has_debug_info(inputs: impl Iterator<Item = &'static InputFile>) -> bool {
    /// An archive is built one way throughout, but may start with members that hold no code.
    const MEMBERS_TRIED: usize = 4;
    inputs
        .filter(|input| is_own(input))
        .flat_map(|input| archive::sources(input).unwrap_or_default().into_iter().take(MEMBERS_TRIED))
        .any(|source| source.has_section(DEBUG_INFO))
}

/// The system's and the toolchain's files say nothing of a build: they have debug info in all or none.
fn is_own(input: &InputFile) -> bool {
    const SYSTEM: [&str; 5] = ["/usr/lib", "/usr/lib64", "/usr/bin/../lib", "/lib", "/lib64"];
    /// A toolchain may be installed anywhere.
    const TOOLCHAINS: [&str; 4] = ["/lib/rustlib/", "/lib/gcc/", "/lib64/gcc/", "/lib/clang/"];
    let path = input.path.to_string_lossy();
    let is_installed = SYSTEM.iter().any(|folder| input.path.starts_with(folder))
        || input.path.is_absolute() && TOOLCHAINS.iter().any(|folder| path.contains(folder));
    input.format != Format::Shared && !is_installed
}

/// Whether a build system links this once, as a test, and expects to leave nothing behind.
fn is_trial(output: &Path) -> bool {
    let name = output.file_name().unwrap_or_default().to_string_lossy();
    let is_autoconfs = name.trim_start_matches("lib").starts_with("conftest")
        // Its first test names no output. The header exists only while `configure` runs.
        || name == "a.out" && output.with_file_name("confdefs.h").exists();
    let is_for_trials = |folder: &Path| {
        folder.ends_with("CMakeFiles")
            || folder.ends_with("meson-private")
            // Automake's `make distcheck`.
            || folder.ends_with("_build/sub") && folder.join("../../_inst").is_dir()
    };
    is_autoconfs || std::path::absolute(output).is_ok_and(|output| output.ancestors().any(is_for_trials))
}

/// An output's state, locked.
pub struct Keeper {
    folder: Folder,
    /// Taken before any input was looked at.
    clock: i64,
    state: Result<State, Reason>,
}

impl Keeper {
    pub fn lock(options: &Options) -> io::Result<Self> {
        let folder = Folder::lock(options.output_path())?;
        Ok(Self { clock: folder.clock()?, state: State::open(&folder), folder })
    }

    /// Only if an earlier link has kept state.
    pub fn lock_existing(options: &Options) -> Option<Self> {
        Folder::path_for(options.output_path()).exists().then(|| Self::lock(options).ok())?
    }

    pub fn locate(&self, options: &Options) -> Result<Inputs> {
        let known =
            self.state.as_ref().ok().and_then(|state| guarded(|| Ok(update::known_formats(state))).ok());
        locate(options, &|stamp| known.as_ref()?(stamp))
    }

    pub fn link(self, session: &mut Session, arch: Arch, inputs: &Inputs) -> Result<()> {
        let Self { folder, clock, state } = self;
        let rules = Rules::new(session.options, arch, inputs, true)?;
        timing::mark("find inputs");
        let had_state = state.is_ok();
        let mut diagnostics = session.diagnostics.clone();
        let updated = state.and_then(|mut state| {
            let work = guarded(|| {
                update::update(
                    &rules,
                    &inputs.files,
                    &folder,
                    &mut state,
                    clock,
                    &mut session.threads,
                    &mut diagnostics,
                )
            })?;
            Ok((state, work))
        });
        let (mut state, work) = match updated {
            Ok(updated) => updated,
            // Nothing that the state said of the inputs is relied on any further.
            Err(reason) if had_state => {
                return start_over(
                    session,
                    arch,
                    &locate(session.options, &|_| None)?,
                    &folder,
                    clock,
                    reason,
                );
            }
            Err(reason) => return start_over(session, arch, inputs, &folder, clock, reason),
        };
        session.diagnostics = diagnostics;
        if session.options.verify_update && !verify(session, &rules, inputs, &mut state)? {
            return start_over(session, arch, inputs, &folder, clock, Reason::Damaged);
        }

        let (mode, reason) = match &work {
            None => (Mode::Unchanged, "no input changed".to_owned()),
            Some(work) => (Mode::Update, work.summary()),
        };
        let report = session.report(mode, reason, None, work.unwrap_or_default());
        state.root.clock = clock;
        session.finish(&report, || save(&folder, state, report.clone()))
    }
}

/// False if the state is damaged where the update had no need to look.
fn verify(session: &mut Session, rules: &Rules, inputs: &Inputs, state: &mut State) -> Result<bool> {
    let path = session.options.output_path();
    session.threads.start_to_link(inputs.size());
    state.root.seed_orphans(rules).map_err(Error::new)?;
    let image = read_forever(path).map_err(|cause| Error::in_file(path, cause))?;
    let verified = guarded(|| {
        state.catch_up();
        Ok(update::verify::verify(rules, &inputs.files, state, image))
    });
    let outcome = match verified {
        Err(Reason::Damaged) => Ok(false),
        Err(reason) => Err(Error::new(format!("--verify-update: {reason}"))),
        Ok(outcome) => outcome.map(|()| true),
    };
    timing::mark("verify");
    outcome.map_err(|error| {
        _ = output::remove(path);
        error.with_hint("this is a fault in Relink: please report it. The next link will be a full one")
    })
}

fn start_over(
    session: &mut Session,
    arch: Arch,
    inputs: &Inputs,
    folder: &Folder,
    clock: i64,
    reason: Reason,
) -> Result<()> {
    let path = session.options.output_path();
    session.threads.start_to_link(inputs.size());
    let rules = Rules::new(session.options, arch, inputs, true)?;
    let without_reserve =
        || Reason::CannotKeepState("the output could not be written with its reserve".into());
    // A link that fails here leaves the old state, from which the next edit can update.
    let mut diagnostics = session.diagnostics.clone();
    let link = link::link(&rules, &inputs.files, &mut diagnostics)?;
    let objection = session.wish.objection_once_resolved(&link.analysis.resolution);
    if let Some(reason) = objection.or_else(|| build::obstacle(&rules, &link)) {
        return session.link_plainly(arch, inputs, &reason);
    }

    // A relocation that is out of range shows only in writing, and must not cost the state either.
    let cannot_be_written = |trial: PendingOutput| emit::emit(&rules, &link, &trial.file).is_err();
    if matches!(reason, Reason::Errors) && PendingOutput::create(path, true).is_ok_and(cannot_be_written) {
        return session.link_plainly(arch, inputs, &without_reserve());
    }

    // Every file is made now: the build may remove the folder as soon as it goes on.
    let prepared = State::spoil(folder).and_then(|()| {
        for path in [folder.state(), folder.checksums()] {
            output::remove(&path)?;
            folder.open(&path)?;
        }
        // Not `output::remove`, which would hold on to its room.
        _ = std::fs::remove_file(folder.image(1));
        folder.open(&folder.report())?;
        images::create(&folder.image(0))
    });
    let file = match prepared {
        Ok(file) => file,
        Err(cause) => return session.link_plainly(arch, inputs, &cause.into()),
    };
    let Ok(emitted) = emit::emit(&rules, &link, &file) else {
        // The disk may have room for the program without its reserve. Any other error will recur.
        drop(file);
        _ = std::fs::remove_file(folder.image(0));
        return session.link_plainly(arch, inputs, &without_reserve());
    };
    let (mut root, dynamic_symbols) = build::spellings(&rules, &link);
    let hashes = build::urgent_hashes(&link, clock);
    (root.clock, root.images) = match Images::publish_first(folder, file, path) {
        Ok(images) => (clock, images),
        Err(cause) => return session.link_plainly(arch, inputs, &cause.into()),
    };
    timing::mark("write");

    session.diagnostics = diagnostics;
    let report = session.report(Mode::Full, reason.to_string(), reason.advice(), Work::default());
    session.finish(&report, || {
        let mut state = build::build(&rules, &inputs.files, &link, &emitted, hashes, root)?;
        state.root.dynamic_symbols = state.store.put(&dynamic_symbols);
        save(folder, state, report.clone())?;
        folder.prune_others()
    })?;
    // The process is about to end, which frees it all at once.
    std::mem::forget((link, emitted, rules));
    Ok(())
}

fn save(folder: &Folder, mut state: State, mut report: Report) -> io::Result<()> {
    state.catch_up();
    // Without a spare image, the next update makes one.
    _ = state.root.images.prepare_spare(folder, report.mode == Mode::Full);
    state.save(folder)?;
    let described = guarded(|| Ok(Reserve::all(&state.root, &state.store)));
    report.reserves = described.unwrap_or_default();
    report.rescued = state.rescued();
    report.write(folder)
}
