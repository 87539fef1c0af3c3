//! Decides whether a link is to keep state.

pub mod allowed;
pub mod layout;

use super::reason::FullLinkReason;
use super::state::cargo::is_rustc_link;
use crate::config::LinkConfig;
use crate::full::resolve::{Resolution, resolve};
use crate::input::locate::Inputs;
use crate::input::origin::{is_of_toolchain, is_own};
use crate::input::{Format, InputFile, Source, archive};
use crate::options::{Options, Strip};
use crate::session::Session;
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use relink_elf::runtime::is_runtime_library;
use std::path::Path;

/// With less input than this, a plain link takes only a few milliseconds longer than an update. That does not
/// repay the reserves and the state.
const MIN_BYTES_TO_GAIN: u64 = 4 << 20;

/// When links are to keep state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IncrementalMode {
    NotAsked,
    Never,
    /// `RELINK_INCREMENTAL=debug`, which `relink build` sets: only for debug builds that are large enough to
    /// gain. Programs without debug info and optimized Rust builds are what people ship, so they are linked
    /// plainly.
    WithDebugInfo,
    Always,
}

impl IncrementalMode {
    pub fn of(options: &Options) -> Result<Self> {
        let setting = std::env::var_os("RELINK_INCREMENTAL").unwrap_or_default();
        Ok(match (options.incremental, &*setting.to_string_lossy()) {
            // `0` overrides `--incremental`, so that a release can be made from a build that is set up for
            // updates.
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

    /// Why this link has to be a plain one, as far as can be told before resolution.
    pub fn plain_reason(self, options: &Options, arch: Arch, inputs: &Inputs) -> Option<FullLinkReason> {
        match self {
            Self::NotAsked => Some(FullLinkReason::NotAsked),
            Self::Never => Some(FullLinkReason::TurnedOff),
            _ if arch.is_firmware() => {
                Some(FullLinkReason::Unsupported("a link for a microcontroller".into()))
            }
            Self::WithDebugInfo if is_trial(options.output_path()) => Some(FullLinkReason::Trial),
            Self::WithDebugInfo
                if options.settings.strip != Strip::None || !has_debug_info(inputs.files.iter().copied()) =>
            {
                Some(FullLinkReason::NoDebugInfo)
            }
            Self::WithDebugInfo if is_optimized_rust(options, inputs) => Some(FullLinkReason::OptimizedRust),
            _ => allowed::unsupported_feature(options, &inputs.commands).or_else(|| {
                let is_small = self == Self::WithDebugInfo && program_bytes(inputs) < MIN_BYTES_TO_GAIN;
                is_small.then_some(FullLinkReason::TooSmall)
            }),
        }
    }

    /// Asks again after resolution, since the debug info that `plain_reason` saw may all be in unloaded
    /// members.
    pub fn plain_reason_once_resolved(self, resolution: &Resolution) -> Option<FullLinkReason> {
        if resolution.objects.iter().any(|object| object.library.is_some() && object.source.member.is_some())
        {
            return Some(FullLinkReason::Unsupported("a shared library in an archive".into()));
        }
        if resolution.objects.iter().any(|object| object.has_split_stack_code()) {
            return Some(FullLinkReason::split_stack());
        }
        let counts = |source: Source| is_own(source.input) && holds_debug_info(source);
        (self == Self::WithDebugInfo && !resolution.objects.iter().any(|object| counts(object.source)))
            .then_some(FullLinkReason::NoDebugInfo)
    }
}

fn holds_debug_info(source: Source) -> bool {
    source.has_section(b".debug_info") || source.has_section(b".zdebug_info")
}

/// A first link that turns out plain must not leave a state folder behind. So before one is made, the link is
/// resolved to see whether it loads debug info, unless an object that is always loaded has some.
pub fn plain_reason_for_first_link(
    session: &mut Session,
    incremental_mode: IncrementalMode,
    arch: Arch,
    inputs: &Inputs,
) -> Option<FullLinkReason> {
    let is_sure = |input: &&'static InputFile| {
        input.format == Format::Object && Source::whole(input).is_ok_and(|source| !source.is_lazy())
    };
    if incremental_mode != IncrementalMode::WithDebugInfo
        || has_debug_info(inputs.files.iter().copied().filter(is_sure))
    {
        return None;
    }
    session.threads.start_to_link(inputs.size());
    // The link itself reports any error.
    let config = LinkConfig::new(session.options, arch, inputs, false).ok()?;
    incremental_mode.plain_reason_once_resolved(&resolve(&config, &inputs.files).ok()?)
}

fn has_debug_info(inputs: impl Iterator<Item = &'static InputFile>) -> bool {
    /// An archive's members are compiled alike, so a few suffice. The first ones may hold no code.
    const MEMBERS_TRIED: usize = 4;
    inputs
        .filter(|input| is_own(input))
        .flat_map(|input| archive::sources(input).unwrap_or_default().into_iter().take(MEMBERS_TRIED))
        .any(holds_debug_info)
}

/// The size of the objects and archives that a link is given. The language's runtime does not count, since
/// every link has it and few load much of it. The system's other archives, such as LLVM's, do.
pub fn program_bytes(inputs: &Inputs) -> u64 {
    let counts = |input: &InputFile| {
        input.format != Format::Shared && !is_of_toolchain(input) && !is_runtime_library(&input.path)
    };
    inputs.files.iter().filter(|input| counts(input)).map(|input| input.stamp.size).sum()
}

/// rustc passes `-O1` to the linker at opt-levels 2 and 3. At `s` and `z`, only Cargo's `release` folder
/// shows it.
fn is_optimized_rust(options: &Options, inputs: &Inputs) -> bool {
    let folder = options.output_path().parent().unwrap_or(Path::new(""));
    let is_release = ["release/deps", "release/examples"].iter().any(|release| folder.ends_with(release));
    (options.settings.optimization > 0 || is_release) && is_rustc_link(&inputs.files)
}

/// Whether a build system links this once, as a test, and expects to leave nothing behind.
fn is_trial(output: &Path) -> bool {
    let name = output.file_name().unwrap_or_default().to_string_lossy();
    let is_autoconfs = name.trim_start_matches("lib").starts_with("conftest")
        // Autoconf's first test names no output. `confdefs.h` exists only while `configure` runs.
        || name == "a.out" && output.with_file_name("confdefs.h").exists();
    let is_for_trials = |folder: &Path| {
        folder.ends_with("CMakeFiles")
            || folder.ends_with("meson-private")
            // Automake's `make distcheck`.
            || folder.ends_with("_build/sub") && folder.join("../../_inst").is_dir()
    };
    is_autoconfs || std::path::absolute(output).is_ok_and(|output| output.ancestors().any(is_for_trials))
}
