//! A link that keeps state: an update if it can be, and otherwise a full link that makes new state.

mod fillers;
mod guard;
pub mod locked_state;
pub mod policy;
pub mod reason;
pub mod state;
mod update;
mod verify;

use crate::base::log::Mode;
use crate::base::output::{self, PendingOutput};
use crate::base::timing;
use crate::config::LinkConfig;
use crate::full::{self, write};
use crate::input::locate::{Inputs, locate};
use crate::input::read_forever;
use crate::session::Session;
use guard::guarded;
use locked_state::LockedState;
use policy::IncrementalMode;
use reason::FullLinkReason;
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use state::folder::Folder;
use state::images::Published;
use state::report::{LastLink, Report, ReserveUse};
use state::{State, build};
use std::io;

/// With less input than this, a link that keeps state has too little to write and tear down to repay a fork.
const MIN_BYTES_TO_FORK: u64 = 1 << 20;

#[must_use]
pub enum Outcome {
    Published,
    /// Nothing has been written, and these inputs are to be linked without reserves or state.
    Plain(FullLinkReason, Inputs),
    /// Nothing has been written, and these inputs go to the compiler's plugin.
    NeedsPlugin(Inputs),
}

/// `locked` is the output's existing state, if it has any.
pub fn link(
    session: &mut Session,
    incremental_mode: IncrementalMode,
    locked: Option<LockedState>,
    arch: Arch,
    mut inputs: Inputs,
) -> Result<Outcome> {
    let options = session.options;
    if let Some(reason) = incremental_mode.plain_reason(options, arch, &inputs) {
        return Ok(Outcome::Plain(reason, inputs));
    }
    if policy::program_bytes(&inputs) >= MIN_BYTES_TO_FORK {
        session.detach();
    }
    let locked = match locked {
        Some(locked) => locked,
        None => {
            let plain_reason = policy::plain_reason_for_first_link(session, incremental_mode, arch, &inputs);
            let locked = match plain_reason.map_or_else(|| Ok(LockedState::lock_new(options, &inputs)?), Err)
            {
                Ok(locked) => locked,
                Err(reason) => return Ok(Outcome::Plain(reason, inputs)),
            };
            // The inputs' stamps have to be taken after the clock was read.
            inputs = locked.locate(options)?;
            locked
        }
    };
    let LockedState { folder, clock, state } = locked;
    let reason = match state {
        Ok(state) => {
            let Err(reason) = try_update(session, arch, &inputs, &folder, clock, state)? else {
                return Ok(Outcome::Published);
            };
            // The state may be wrong, so find the inputs again without the formats that it supplied.
            inputs = locate(options, &|_| None)?;
            reason
        }
        Err(reason) => reason,
    };
    start_over(session, incremental_mode, arch, inputs, &folder, clock, reason)
}

/// The inner error is the reason for a full link.
fn try_update(
    session: &mut Session,
    arch: Arch,
    inputs: &Inputs,
    folder: &Folder,
    clock: i64,
    mut state: State,
) -> Result<Result<(), FullLinkReason>> {
    state.root.secret.adopt();
    let config = LinkConfig::new(session.options, arch, inputs, true)?;
    timing::mark("find inputs");
    let (threads, mut diagnostics) = (&mut session.threads, session.diagnostics.clone());
    let run = || update::update(&config, &inputs.files, folder, &mut state, clock, threads, &mut diagnostics);
    let is_testing = cfg!(debug_assertions) || session.options.verify_update;
    let updated = match guarded(run) {
        Ok(updated) => updated,
        Err(reason) => return guard::fall_back(reason, is_testing).map(Err),
    };
    if session.options.verify_update && !verify_update(session, &config, inputs, &mut state)? {
        return Ok(Err(FullLinkReason::Damaged));
    }
    if let Err(reason) = write_map(&config, inputs, &mut state)? {
        return guard::fall_back(reason, is_testing).map(Err);
    }
    session.diagnostics = diagnostics;

    let (mode, reason) = match &updated.work {
        None => (Mode::Unchanged, "no input changed".to_owned()),
        Some(work) => (Mode::Update, work.summary()),
    };
    let report = Report {
        work: updated.work.clone().unwrap_or_default(),
        ..Report::new(mode, reason, session.elapsed_ms())
    };
    state.root.clock = clock;
    finish(session, report, |mut report| {
        updated.conclude(&mut state, &mut report.work);
        updated.patch_images(&config, folder, &mut state.root)?;
        save(folder, state, report, &updated.published)?;
        folder.prune_others(false)
    })
    .map(Ok)
}

/// Writes the map of an update, if one is asked for. The inner error is the reason for a full link.
fn write_map(config: &LinkConfig, inputs: &Inputs, state: &mut State) -> Result<Result<(), FullLinkReason>> {
    if state.root.map.is_none() {
        return Ok(Ok(()));
    }
    let written = guarded(|| {
        state.apply_deferred();
        Ok(update::map::write(config, &inputs.files, state))
    });
    timing::mark("write map");
    match written {
        // A link that fails leaves no new output.
        Ok(written) => written.map(Ok).inspect_err(|_| _ = output::remove(config.options.output_path())),
        Err(reason) => Ok(Err(reason)),
    }
}

/// Runs `--verify-update`. Returns `false` if the state is damaged in a block that the update did not read.
fn verify_update(
    session: &mut Session,
    config: &LinkConfig,
    inputs: &Inputs,
    state: &mut State,
) -> Result<bool> {
    let path = session.options.output_path();
    session.threads.start_to_link(inputs.size());
    let image = read_forever(path).map_err(|cause| Error::in_file(path, cause))?;
    let verified = guarded(|| {
        state.apply_deferred();
        Ok(verify::verify(config, &inputs.files, state, image))
    });
    let outcome = match verified {
        Err(FullLinkReason::Damaged) => Ok(false),
        Err(reason) => Err(Error::new(format!("--verify-update: {reason}"))),
        Ok(outcome) => outcome.map(|()| true),
    };
    timing::mark("verify");
    outcome.map_err(|error| {
        _ = output::remove(path);
        error.with_hint("this is a fault in Relink: please report it. The next link will be a full one")
    })
}

/// A full link with reserves, which makes new state. If it fails, the old state stays, and the next edit can be an update.
fn start_over(
    session: &mut Session,
    incremental_mode: IncrementalMode,
    arch: Arch,
    inputs: Inputs,
    folder: &Folder,
    clock: i64,
    reason: FullLinkReason,
) -> Result<Outcome> {
    let path = session.options.output_path();
    session.threads.start_to_link(inputs.size());
    let config = LinkConfig::new(session.options, arch, &inputs, true)?;
    timing::mark("find inputs");
    let resolution = full::resolve::resolve(&config, &inputs.files)?;
    if full::lto::is_needed(&config, &resolution) {
        return Ok(Outcome::NeedsPlugin(inputs));
    }
    if let Some(reason) = incremental_mode.plain_reason_once_resolved(&resolution) {
        return Ok(Outcome::Plain(reason, inputs));
    }
    if !resolution.named_libraries(&config, &inputs.files)?.is_empty() {
        return Ok(Outcome::Plain(FullLinkReason::named_library(), inputs));
    }
    let mut diagnostics = session.diagnostics.clone();
    let analysis = full::analyse(&config, resolution, &mut diagnostics)?;
    // Reserves can run into a fixed address, or break an assertion. The plain link reports any other error.
    let Ok(link) = full::lay_out(&config, analysis, &mut diagnostics) else {
        return Ok(Outcome::Plain(FullLinkReason::NoRoomForReserves, inputs));
    };
    if let Some(reason) = policy::layout::unsupported_feature(&config, &link) {
        return Ok(Outcome::Plain(reason, inputs));
    }
    let cannot_keep_state =
        |cause: &str, inputs| Ok(Outcome::Plain(FullLinkReason::CannotKeepState(cause.into()), inputs));
    if !has_room(folder, link.layout.file_size) {
        return cannot_keep_state("the state folder's file system is full", inputs);
    }
    // The disk may have room for the program without its reserves. The plain link reports any other error.
    let written = PendingOutput::create(path, true)
        .ok()
        .and_then(|output| Some((write::emit(&config, &link, &output.file).ok()?, output)));
    let Some((emitted, output)) = written else {
        return cannot_keep_state("the output could not be written with its reserve", inputs);
    };
    let map = full::reports::write_map(&config, &link)?;
    let (mut root, dynamic_symbols) = build::initial_root(&config, &link);
    (root.clock, root.has_warnings) = (clock, diagnostics.has_any);
    let hashes = build::urgent_hashes(&link, clock);
    let published = State::invalidate(folder)
        .and_then(|()| folder.empty())
        .and_then(|()| Published::first(folder, output, path, reason == FullLinkReason::OutputChanged));
    let published = match published {
        Ok(published) => published,
        Err(cause) => {
            folder.discard();
            return Ok(Outcome::Plain(cause.into(), inputs));
        }
    };
    timing::mark("write");

    session.diagnostics = diagnostics;
    let advice = reason.advice().map(str::to_owned);
    let report = Report { advice, ..Report::new(Mode::Full, reason.to_string(), session.elapsed_ms()) };
    finish(session, report, |report| {
        // The image comes first, since the build may be about to change the output.
        let saved = root.images.bring_up_to_date(folder, &published, |_, _| Ok(Vec::new())).and_then(|()| {
            let mut state = build::build(&config, &inputs.files, &link, &emitted, hashes, root)?;
            state.root.dynamic_symbols = state.store.put(&dynamic_symbols);
            map.into_iter().for_each(|map| state.keep_map(&link, map));
            save(folder, state, report, &published)
        });
        if saved.is_err() {
            folder.discard();
        }
        folder.prune_others(true)
    })?;
    // The process is about to end, which frees it all at once.
    std::mem::forget((link, emitted, config));
    Ok(Outcome::Published)
}

/// Lets the build go on, and then saves the state. Failure to save is ignored: the next link just finds no
/// state.
fn finish(
    session: &mut Session,
    report: Report,
    keep_state: impl FnOnce(Report) -> io::Result<()>,
) -> Result<()> {
    session.finish(report.mode, report.reason.clone(), || _ = guarded(|| Ok(keep_state(report))))
}

/// Whether the state of an output of `size` bytes fits, if need be in place of the old one and of others.
fn has_room(folder: &Folder, size: u64) -> bool {
    // The image takes `size`, and the rest of the state takes less.
    let fits = || folder.has_room_for(2 * size);
    fits() || {
        folder.discard();
        _ = folder.prune_others(true);
        fits()
    }
}

fn save(folder: &Folder, mut state: State, mut report: Report, published: &Published) -> io::Result<()> {
    state.apply_deferred();
    state.save(folder)?;
    let described = guarded(|| Ok(ReserveUse::all(&state.root, &state.store)));
    report.reserves = described.unwrap_or_default();
    report.rescued = state.force_loaded();
    LastLink::write(folder, report, published.stamp)
}
