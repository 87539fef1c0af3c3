//! Errors and warnings, as data.

pub mod demangle;
mod itanium;
pub mod render;

pub use demangle::{demangle, demangle_cxx};
pub use render::{ColorChoice, ERROR, NOTE, Renderer, WARNING};

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// What is wrong: one line, in lower case, with no full stop.
    pub headline: String,
    /// Where, such as "referenced by main.c:3". A note may have several lines.
    pub notes: Vec<String>,
    /// What to do about it.
    pub hint: Option<String>,
    /// Whether no other linker could do better, as with an undefined symbol. After any other error,
    /// `relink build` tries the linker that the build named.
    pub is_final: bool,
}

impl Diagnostic {
    pub fn error(headline: impl Into<String>) -> Self {
        let headline = headline.into();
        Self { severity: Severity::Error, headline, notes: Vec::new(), hint: None, is_final: false }
    }

    pub fn warning(headline: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(headline) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    #[must_use]
    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

/// Why a link failed: one or more diagnostics.
#[derive(Clone, PartialEq, Eq)]
#[expect(clippy::box_collection, reason = "one word keeps `Result` in registers on hot paths")]
pub struct Error(Box<Vec<Diagnostic>>);

impl Error {
    #[cold]
    pub fn new(headline: impl Into<String>) -> Self {
        Diagnostic::error(headline).into()
    }

    /// "FILE: CAUSE". `file` is a path, or a name such as `libc.a(puts.o)`.
    #[cold]
    pub fn in_file(file: impl AsRef<std::path::Path>, cause: impl fmt::Display) -> Self {
        Self::new(format!("{}: {cause}", file.as_ref().display()))
    }

    /// Adds a note to the last diagnostic.
    #[must_use]
    pub fn with_note(self, note: impl Into<String>) -> Self {
        self.map_last(|last| last.with_note(note))
    }

    /// Sets the last diagnostic's hint.
    #[must_use]
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        self.map_last(|last| last.with_hint(hint))
    }

    /// Marks the last diagnostic as one that would stop any linker.
    #[must_use]
    pub fn into_final(self) -> Self {
        self.map_last(|last| Diagnostic { is_final: true, ..last })
    }

    /// Whether another linker would fail too.
    pub fn is_final(&self) -> bool {
        self.0.iter().any(|diagnostic| diagnostic.is_final)
    }

    fn map_last(mut self, change: impl FnOnce(Diagnostic) -> Diagnostic) -> Self {
        let last = self.0.pop().map(change);
        self.0.extend(last);
        self
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }

    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        *self.0
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        vec![diagnostic].into()
    }
}

impl From<Vec<Diagnostic>> for Error {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        Self(Box::new(diagnostics))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let renderer = Renderer { color: ColorChoice::Never, ..Renderer::default() };
        formatter.write_str(renderer.render(&self.0).trim_end())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}

/// What an option says to do about a finding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Report {
    #[default]
    Ignore,
    Warning,
    Error,
}

impl Report {
    pub fn diagnostic(self, headline: impl FnOnce() -> String) -> Option<Diagnostic> {
        match self {
            Self::Ignore => None,
            Self::Warning => Some(Diagnostic::warning(headline())),
            Self::Error => Some(Diagnostic::error(headline())),
        }
    }
}
