//! Collects warnings, and treats them as the options say.

use super::Options;
use relink_diagnostic::{Diagnostic, Result, Severity};

/// The warnings of a link that has not failed so far.
#[derive(Clone)]
pub struct Warnings {
    options: &'static Options,
    warnings: Vec<Diagnostic>,
    /// Whether there have been any, even if `-w` has dropped them.
    pub has_any: bool,
}

impl Warnings {
    pub fn new(options: &'static Options) -> Self {
        Self { options, warnings: Vec::new(), has_any: false }
    }

    /// Fails if any of them is an error, or counts as one.
    pub fn add(&mut self, mut diagnostics: Vec<Diagnostic>) -> Result<()> {
        self.has_any |= !diagnostics.is_empty();
        if self.options.no_warnings {
            diagnostics.retain(Diagnostic::is_error);
        } else if self.options.settings.fatal_warnings {
            diagnostics.iter_mut().for_each(|diagnostic| diagnostic.severity = Severity::Error);
        }
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(diagnostics.into());
        }
        self.warnings.append(&mut diagnostics);
        Ok(())
    }

    /// Warnings that `--fatal-warnings` leaves as they are.
    pub fn advise(&mut self, warnings: Vec<Diagnostic>) {
        self.has_any |= !warnings.is_empty();
        self.warnings.extend(warnings.into_iter().filter(|_| !self.options.no_warnings));
    }

    pub fn print(&mut self) {
        self.options.renderer.print(&std::mem::take(&mut self.warnings));
    }
}
