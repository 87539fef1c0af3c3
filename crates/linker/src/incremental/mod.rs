//! A link that keeps state: an update if it can be, and otherwise a full link that makes new state.

pub mod policy;
pub mod reason;
pub mod state;
pub mod update;

use crate::base::log::Mode;
use crate::base::output::{self, PendingOutput};
use crate::base::timing;
use crate::config::Rules;
use crate::driver::Session;
use crate::full::{self, write};
use crate::input::locate::{Inputs, locate};
use crate::input::read_forever;
use crate::options::Options;
use reason::Reason;
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use state::cargo::Lineage;
use state::folder::{Folder, Location, real_path, touch};
use state::images::Published;
use state::report::{LastLink, Report, Reserve, Work};
use state::{State, build};
use std::io;
use std::path::Path;
use update::guarded;

/// An output's state, locked.
pub struct Keeper {
    folder: Folder,
    /// Taken before any input was looked at.
    clock: i64,
    state: Result<State, Reason>,
}

impl Keeper {
    /// Only if an earlier link has kept state.
    pub fn lock_existing(options: &Options) -> Option<Self> {
        let output = real_path(options.output_path()).ok()?;
        Location::of(&output).ok().filter(Location::exists)?;
        let folder = Folder::lock(&output).ok()?;
        Some(Self { clock: clock(&output).ok()?, state: State::open(&folder), folder })
    }

    /// For an output that has no state, unless Cargo has renamed it.
    pub fn lock_new(options: &Options, inputs: &Inputs) -> io::Result<Self> {
        let output = real_path(options.output_path())?;
        let clock = clock(&output)?;
        let mut lineage = Lineage::of(&output, &inputs.files);
        let relative = lineage.as_mut().and_then(|lineage| lineage.inherit(&output));
        let folder = Folder::lock(&output)?;
        lineage.iter().try_for_each(|lineage| lineage.write(&folder))?;
        let state = match (State::open(&folder), relative) {
            (Err(Reason::NoState), Some(relative)) => State::copy(&relative, &folder),
            (state, _) => state,
        };
        Ok(Self { folder, clock, state })
    }

    pub fn locate(&self, options: &Options) -> Result<Inputs> {
        let known =
            self.state.as_ref().ok().and_then(|state| guarded(|| Ok(update::known_formats(state))).ok());
        locate(options, &|stamp| known.as_ref()?(stamp))
    }

    pub fn link(self, session: &mut Session, arch: Arch, inputs: &Inputs) -> Result<()> {
        let Self { folder, clock, state } = self;
        if let Ok(state) = &state {
            state.root.secret.adopt();
        }
        let rules = Rules::new(session.options, arch, inputs, true)?;
        timing::mark("find inputs");
        let had_state = state.is_ok();
        let mut diagnostics = session.diagnostics.clone();
        let updated = state.and_then(|mut state| {
            let updated = guarded(|| {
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
            Ok((state, updated))
        });
        let (mut state, updated) = match updated {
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

        let (mode, reason) = match &updated.work {
            None => (Mode::Unchanged, "no input changed".to_owned()),
            Some(work) => (Mode::Update, work.summary()),
        };
        let report = session.report(mode, reason, None, updated.work.clone().unwrap_or_default());
        state.root.clock = clock;
        session.finish(&report, || {
            updated.patch_images(&rules, &folder, &mut state.root)?;
            save(&folder, state, report.clone(), &updated.published)?;
            folder.prune_others(false)
        })
    }
}

/// The time on the output's file system, where the inputs most likely are. A file server has a clock of its
/// own, so the state's file system will not do.
fn clock(output: &Path) -> io::Result<i64> {
    Ok(touch(&PendingOutput::create(output, false)?.file)?.modified)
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
    let analysis = full::analyse(&rules, &inputs.files, &mut diagnostics)?;
    // Reserves can run into a fixed address, or break an assertion. Any other error will recur.
    let Ok(link) = full::lay_out(&rules, analysis, &mut diagnostics) else {
        return session.link_plainly(arch, inputs, &Reason::NoRoomForReserves);
    };
    let objection = session.wish.objection_once_resolved(&link.analysis.resolution);
    if let Some(reason) = objection.or_else(|| policy::layout::obstacle(&rules, &link)) {
        return session.link_plainly(arch, inputs, &reason);
    }

    if !has_room(folder, link.layout.file_size) {
        let reason = Reason::CannotKeepState("the state folder's file system is full".into());
        return session.link_plainly(arch, inputs, &reason);
    }
    // The disk may have room for the program without its reserve. Any other error will recur.
    let written = PendingOutput::create(path, true)
        .ok()
        .and_then(|output| Some((write::emit(&rules, &link, &output.file).ok()?, output)));
    let Some((emitted, output)) = written else {
        return session.link_plainly(arch, inputs, &without_reserve());
    };
    let (mut root, dynamic_symbols) = build::spellings(&rules, &link);
    (root.clock, root.has_warnings) = (clock, diagnostics.has_any);
    let hashes = build::urgent_hashes(&link, clock);
    let published = State::spoil(folder)
        .and_then(|()| folder.empty())
        .and_then(|()| Published::first(folder, output, path, reason == Reason::OutputChanged));
    let published = match published {
        Ok(published) => published,
        Err(cause) => {
            folder.discard();
            return session.link_plainly(arch, inputs, &cause.into());
        }
    };
    timing::mark("write");

    session.diagnostics = diagnostics;
    let report = session.report(Mode::Full, reason.to_string(), reason.advice(), Work::default());
    session.finish(&report, || {
        // The image comes first, since the build may be about to change the output.
        let saved = root.images.catch_up(folder, &published, |_, _| Ok(Vec::new())).and_then(|()| {
            let mut state = build::build(&rules, &inputs.files, &link, &emitted, hashes, root)?;
            state.root.dynamic_symbols = state.store.put(&dynamic_symbols);
            save(folder, state, report.clone(), &published)
        });
        if saved.is_err() {
            folder.discard();
        }
        folder.prune_others(true)
    })?;
    // The process is about to end, which frees it all at once.
    std::mem::forget((link, emitted, rules));
    Ok(())
}

/// Whether the state of an output of `size` bytes fits, if need be in place of the old one and of others.
fn has_room(folder: &Folder, size: u64) -> bool {
    // The tables are smaller than the image.
    let fits = || folder.has_room_for(2 * size);
    fits() || {
        folder.discard();
        _ = folder.prune_others(true);
        fits()
    }
}

fn save(folder: &Folder, mut state: State, mut report: Report, published: &Published) -> io::Result<()> {
    state.catch_up();
    state.save(folder)?;
    let described = guarded(|| Ok(Reserve::all(&state.root, &state.store)));
    report.reserves = described.unwrap_or_default();
    report.rescued = state.rescued();
    LastLink::write(folder, report, published.stamp)
}
