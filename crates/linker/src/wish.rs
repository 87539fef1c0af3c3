//! Decides whether a link is to keep state.

use crate::arch::Arch;
use crate::diagnostic::{Error, Result};
use crate::driver::Session;
use crate::input::locate::Inputs;
use crate::input::{Format, InputFile, Source, archive};
use crate::options::{Options, Strip};
use crate::resolve::{Resolution, resolve};
use crate::rules::Rules;
use crate::update::{self, Reason};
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
    pub fn objection_once_resolved(self, resolution: &Resolution) -> Option<Reason> {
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
