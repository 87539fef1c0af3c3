//! Finds, locks and opens an output's state.

use super::guard::guarded;
use super::reason::FullLinkReason;
use super::state::State;
use super::state::cargo::Lineage;
use super::state::folder::{Folder, Location, real_path, touch};
use super::update;
use crate::base::output::PendingOutput;
use crate::input::locate::{Inputs, locate};
use crate::options::Options;
use relink_diagnostic::Result;
use std::io;
use std::path::Path;

/// An output's state, locked.
pub struct LockedState {
    pub(super) folder: Folder,
    /// The file system's time from before any input was looked at.
    pub(super) clock: i64,
    pub(super) state: Result<State, FullLinkReason>,
}

impl LockedState {
    /// `None` unless an earlier link of this output has kept state.
    pub fn lock_existing(options: &Options) -> Option<Self> {
        let output = real_path(options.output_path()).ok()?;
        Location::of(&output).ok().filter(Location::exists)?;
        let folder = Folder::lock(&output).ok()?;
        Some(Self { clock: clock(&output).ok()?, state: State::open(&folder), folder })
    }

    /// Makes the folder for an output that has no state. If Cargo has renamed the output, it inherits a
    /// relative's state.
    pub fn lock_new(options: &Options, inputs: &Inputs) -> io::Result<Self> {
        let output = real_path(options.output_path())?;
        let clock = clock(&output)?;
        let mut lineage = Lineage::of(&output, &inputs.files);
        let relative = lineage.as_mut().and_then(|lineage| lineage.inherit(&output));
        let folder = Folder::lock(&output)?;
        lineage.iter().try_for_each(|lineage| lineage.write(&folder))?;
        let state = match (State::open(&folder), relative) {
            (Err(FullLinkReason::NoState), Some(relative)) => State::copy(&relative, &folder),
            (state, _) => state,
        };
        Ok(Self { folder, clock, state })
    }

    pub fn locate(&self, options: &Options) -> Result<Inputs> {
        let known = self
            .state
            .as_ref()
            .ok()
            .and_then(|state| guarded(|| Ok(update::changes::known_formats(state))).ok());
        locate(options, &|stamp| known.as_ref()?(stamp))
    }
}

/// The time on the output's file system, where the inputs most likely are. A file server has a clock of its
/// own, so the state's file system will not do.
fn clock(output: &Path) -> io::Result<i64> {
    Ok(touch(&PendingOutput::create(output, false)?.file)?.modified)
}
