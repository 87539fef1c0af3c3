//! A link that keeps state: an update if it can be, and otherwise a full link that makes new state.

use crate::arch::Arch;
use crate::diagnostic::{Error, Result};
use crate::driver::Session;
use crate::emit::output::PendingOutput;
use crate::emit::{self, output};
use crate::input::locate::{Inputs, locate};
use crate::input::read_forever;
use crate::log::Mode;
use crate::options::Options;
use crate::rules::Rules;
use crate::state::folder::Folder;
use crate::state::images::{self, Images};
use crate::state::report::{Report, Reserve, Work};
use crate::state::{State, build};
use crate::update::{self, Reason, guarded};
use crate::{link, timing};
use std::io;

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
