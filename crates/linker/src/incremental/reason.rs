//! Why a link is a full one.

use relink_diagnostic::Error;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FullLinkReason {
    NotAsked,
    TurnedOff,
    /// A probe at configure time, or part of `make distcheck`.
    Trial,
    NoDebugInfo,
    OptimizedRust,
    TooSmall,
    /// The link uses this feature, which updates lack.
    Unsupported(String),
    /// What went wrong with the state's folder.
    CannotKeepState(String),
    NoState,
    Interrupted,
    Damaged,
    OtherBuild,
    Rebooted,
    OptionsChanged,
    OutputChanged,
    MostChanged,
    /// The layout fails with reserves, but may succeed without them.
    NoRoomForReserves,
    /// Each of these four names an output section.
    ReserveUsedUp(String),
    NewSection(String),
    SectionGone(String),
    SectionChanged(String),
    /// A symbol that a script computes from the size of a table that is written last.
    ScriptSymbolChanged(String),
    PropertiesChanged,
    WideAddend,
    /// See [`crate::model::symbol::ResolvedSymbol::is_ifunc_in_rela_dyn`].
    IfuncAddress,
    /// See [`crate::stages::resolve::second_names`].
    JoinedNames,
    /// See [`crate::stages::resolve::libraries::dropped_lenders`].
    DroppedLibrary,
    /// Some code is too far from `.text`, where updates keep their thunks.
    Thunks,
    /// An island is full, or none is within reach of a call that the update has made far.
    NoRoomForThunk,
    /// Code outside `.text` needs erratum veneers even after a full link.
    Veneers,
    /// Changed code would need a veneer at any place that an update can give it.
    NoRoomForVeneer,
    /// The update met a link error, which the full link will report.
    Errors,
    /// A fault in Relink.
    Failed(String),
}

impl From<Error> for FullLinkReason {
    fn from(_: Error) -> Self {
        Self::Errors
    }
}

impl From<std::io::Error> for FullLinkReason {
    fn from(cause: std::io::Error) -> Self {
        Self::CannotKeepState(cause.to_string())
    }
}

impl fmt::Display for FullLinkReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotAsked => write!(formatter, "updates were not asked for"),
            Self::TurnedOff => write!(formatter, "updates are turned off"),
            Self::Trial => write!(formatter, "a build system's trial link"),
            Self::NoDebugInfo => write!(formatter, "the output keeps no debug info"),
            Self::OptimizedRust => write!(formatter, "an optimized Rust build"),
            Self::TooSmall => write!(formatter, "too small to gain from updates"),
            Self::Unsupported(feature) => write!(formatter, "{feature} cannot be updated"),
            Self::CannotKeepState(cause) => write!(formatter, "state cannot be kept: {cause}"),
            Self::NoState => write!(formatter, "first link"),
            Self::Interrupted => write!(formatter, "the last link was interrupted"),
            Self::Damaged => write!(formatter, "the state is damaged"),
            Self::OtherBuild => write!(formatter, "the state is from another build of Relink"),
            Self::Rebooted => write!(formatter, "the state is from before the last boot"),
            Self::OptionsChanged => write!(formatter, "the options or scripts changed"),
            Self::OutputChanged => write!(formatter, "the output was changed by another program"),
            Self::MostChanged => write!(formatter, "most of the program changed"),
            Self::NoRoomForReserves => write!(formatter, "the layout has no room for reserves"),
            Self::ReserveUsedUp(section) => write!(formatter, "the reserve of {section} is used up"),
            Self::NewSection(section) => write!(formatter, "the section {section} is new"),
            Self::SectionGone(section) => write!(formatter, "the section {section} is gone"),
            Self::SectionChanged(section) => {
                write!(formatter, "the section {section} changed in size or kind")
            }
            Self::ScriptSymbolChanged(name) => {
                write!(formatter, "{name}, which a script computes from a table's size, changed")
            }
            Self::PropertiesChanged => write!(formatter, "the program's CPU or stack requirements changed"),
            Self::WideAddend => {
                write!(formatter, "a symbol moved that is used with an addend of over 32 bits")
            }
            Self::IfuncAddress => {
                write!(
                    formatter,
                    "a library that takes the address of an ifunc that it exports cannot be updated"
                )
            }
            Self::DroppedLibrary => {
                write!(formatter, "a direct weak reference to a library that is not needed cannot be updated")
            }
            Self::JoinedNames => {
                write!(formatter, "a plain and a versioned name that have to be joined cannot be updated")
            }
            Self::Thunks => {
                write!(formatter, "code that needs range thunks far from .text cannot be updated")
            }
            Self::NoRoomForThunk => {
                write!(formatter, "there is no room for a range thunk within reach of a call")
            }
            Self::Veneers => {
                write!(formatter, "code that needs erratum veneers outside .text cannot be updated")
            }
            Self::NoRoomForVeneer => write!(formatter, "the changed code would need an erratum veneer"),
            Self::Errors => write!(formatter, "the update met an error"),
            Self::Failed(cause) => write!(formatter, "the update failed: {cause}"),
        }
    }
}

impl FullLinkReason {
    pub fn split_stack() -> Self {
        Self::Unsupported("code compiled with -fsplit-stack".into())
    }

    pub fn named_library() -> Self {
        Self::Unsupported("a link that needs a library which only an object names".into())
    }

    /// What the user can do if full links for this reason keep recurring.
    pub fn advice(&self) -> Option<&'static str> {
        Some(match self {
            Self::Thunks => "put that code in .text, or within a branch's reach of it",
            Self::Veneers => "unless the program runs on a processor with the erratum, turn its option off",
            Self::Unsupported(_) => "leave that option out of development builds",
            Self::CannotKeepState(_) => "set RELINK_STATE_DIR to a folder of your own that has room",
            Self::NoState => "keep the state folder between builds, and keep the output's path the same",
            Self::OptionsChanged => {
                "look for a link option or script that differs in every build, such as a date or a version"
            }
            Self::OutputChanged => "let tools such as strip write a copy rather than the output itself",
            Self::MostChanged => {
                "a widely included header or a low-level crate changed, and then starting over is faster"
            }
            Self::ReserveUsedUp(_) => {
                "each full link makes a new reserve, unless a script takes `.` or puts a section directly after this one"
            }
            Self::SectionChanged(_) => {
                "a note, .init, or a section that a script puts directly before others cannot change size in an update"
            }
            Self::Damaged | Self::Failed(_) => {
                "run `relink clean`; if it still recurs, it is a fault in Relink: please report it"
            }
            Self::NoRoomForReserves => "leave more room below the fixed addresses, or in what scripts assert",
            Self::OtherBuild => "link this output with one copy of Relink only",
            Self::Interrupted => "look for a time limit or a lack of memory that kills the linker",
            Self::NewSection(_) | Self::SectionGone(_) => {
                "keep one entry in that section, and one use of it, in every build"
            }
            Self::ScriptSymbolChanged(_) => "do not read the size of .eh_frame_hdr or .symtab in a script",
            Self::PropertiesChanged => "compile all files with the same CPU, control-flow and stack options",
            _ => return None,
        })
    }
}
