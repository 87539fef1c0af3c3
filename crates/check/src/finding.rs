//! What a check reports, as data.

use crate::place::Place;
use foldhash::HashSet;
use relink_diagnostic::demangle;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    ClassLayout,
    EnumValues,
    InlineClash,
    TypeMismatch,
    CpuFeatures,
    DisplacedInline,
    BorrowedInline,
    HiddenDefinition,
    ArchiveOrder,
    LibraryOrder,
    DuplicatedState,
    LostRegistration,
    PaddedArray,
    DoubledEntry,
}

impl Kind {
    pub const ALL: [Self; 14] = [
        Self::ClassLayout,
        Self::EnumValues,
        Self::InlineClash,
        Self::TypeMismatch,
        Self::CpuFeatures,
        Self::DisplacedInline,
        Self::BorrowedInline,
        Self::HiddenDefinition,
        Self::ArchiveOrder,
        Self::LibraryOrder,
        Self::DuplicatedState,
        Self::LostRegistration,
        Self::PaddedArray,
        Self::DoubledEntry,
    ];

    /// The name in reports and suppression files.
    pub fn id(self) -> &'static str {
        self.words().0
    }

    /// What is wrong, to follow the name of the thing that it is wrong with.
    pub fn predicate(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::ClassLayout => ("class-layout", "has two layouts"),
            Self::EnumValues => ("enum-values", "is an enum with two sets of values"),
            Self::InlineClash => ("inline-clash", "has two different definitions"),
            Self::TypeMismatch => ("type-mismatch", "is declared with one type and defined with another"),
            Self::CpuFeatures => ("cpu-features", "needs CPU features that a caller was built without"),
            Self::DisplacedInline => {
                ("displaced-inline", "has a C definition that displaces a C++ inline one")
            }
            Self::BorrowedInline => ("borrowed-inline", "links only because a C++ file happened to emit it"),
            Self::HiddenDefinition => ("hidden-definition", "hides another definition in a library"),
            Self::ArchiveOrder => ("archive-order", "comes from different libraries under GNU ld and lld"),
            Self::LibraryOrder => ("library-order", "is in a library that GNU ld searches too early"),
            Self::DuplicatedState => ("duplicated-state", "is a variable in two modules"),
            Self::LostRegistration => ("lost-registration", "registers something, but stock linkers drop it"),
            Self::PaddedArray => ("padded-array", "has padding between its entries"),
            Self::DoubledEntry => ("doubled-entry", "is added once for each file that includes its header"),
        }
    }
}

/// One side of a finding.
#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    /// An object, `archive(member)` or shared library.
    pub file: String,
    pub place: Option<Place>,
    /// What this side has or does, such as "uses the constant 10".
    pub detail: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// Demangled.
    pub name: String,
    /// The symbol as it is in the files, if the finding is about one.
    pub symbol: Option<String>,
    pub sites: Vec<Site>,
    /// Which copy wins, or what the program will do.
    pub outcome: String,
    pub remedy: String,
    /// The findings that follow from this one, and are not shown. Suppressing one of them suppresses this.
    pub consequences: Vec<Finding>,
}

impl Finding {
    pub(crate) fn new(kind: Kind, name: impl Into<String>) -> Self {
        let (sites, outcome, remedy, consequences) = Default::default();
        Self { kind, name: name.into(), symbol: None, sites, outcome, remedy, consequences }
    }

    pub(crate) fn of_symbol(kind: Kind, symbol: &[u8]) -> Self {
        Self {
            symbol: Some(String::from_utf8_lossy(symbol).into_owned()),
            ..Self::new(kind, demangle(symbol))
        }
    }

    pub(crate) fn site(mut self, file: &str, place: Option<Place>, detail: impl Into<String>) -> Self {
        self.sites.push(Site { file: file.into(), place, detail: detail.into() });
        self
    }

    pub(crate) fn outcome(self, outcome: impl Into<String>) -> Self {
        Self { outcome: outcome.into(), ..self }
    }

    pub(crate) fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    pub fn headline(&self) -> String {
        format!("`{}` {}", self.name, self.kind.predicate())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// What could not be checked, and why.
    pub gaps: Vec<String>,
    /// How many objects, archive members and shared libraries were read.
    pub file_count: usize,
    pub suppressed_count: usize,
}

impl Report {
    /// One report for the links of a build. A fault that several links share is in it once.
    pub fn merge(reports: Vec<Self>) -> Self {
        let mut all = Self::default();
        let (mut findings, mut gaps) = (HashSet::default(), HashSet::default());
        let identity = |finding: &Finding| {
            let sites = finding.sites.iter().map(|site| site.place.clone().ok_or_else(|| site.file.clone()));
            (finding.kind, finding.name.clone(), sites.collect::<Vec<_>>())
        };
        for report in reports {
            all.findings
                .extend(report.findings.into_iter().filter(|finding| findings.insert(identity(finding))));
            all.gaps.extend(report.gaps.into_iter().filter(|gap| gaps.insert(gap.clone())));
            all.file_count += report.file_count;
        }
        all
    }
}
