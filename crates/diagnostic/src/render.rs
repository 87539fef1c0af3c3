//! Turns diagnostics into the text that users read.

use crate::{Diagnostic, Severity};
use anstyle::{AnsiColor, Style};
use std::io::{self, Write};

// Cargo's colours.
pub const ERROR: Style = AnsiColor::BrightRed.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const NOTE: Style = AnsiColor::BrightCyan.on_default().bold();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ColorChoice {
    /// On a terminal, unless `NO_COLOR` or `CLICOLOR_FORCE` says otherwise.
    #[default]
    Auto,
    Always,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Renderer {
    pub color: ColorChoice,
    /// How many errors to show; 0 shows all.
    pub error_limit: usize,
}

impl Default for Renderer {
    fn default() -> Self {
        Self { color: ColorChoice::Auto, error_limit: 20 }
    }
}

impl Renderer {
    /// Writes to standard error in one piece, so that parallel jobs do not interleave.
    pub fn print(&self, diagnostics: &[Diagnostic]) {
        if !diagnostics.is_empty() {
            // There is nowhere left to report a failure to report.
            let _ = io::stderr().write_all(self.render(diagnostics).as_bytes());
        }
    }

    pub fn render(&self, diagnostics: &[Diagnostic]) -> String {
        let colored = self.is_colored();
        let limit = if self.error_limit == 0 { usize::MAX } else { self.error_limit };
        let mut text = String::new();
        let mut errors = 0;
        for diagnostic in diagnostics {
            errors += usize::from(diagnostic.severity == Severity::Error);
            if errors <= limit {
                append(&mut text, diagnostic, colored);
            }
        }
        if errors > limit {
            let rest = format!("{} more not shown (--error-limit=0 shows all errors)", errors - limit);
            append(&mut text, &Diagnostic::error(rest), colored);
        }
        text
    }

    fn is_colored(&self) -> bool {
        match self.color {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never,
        }
    }
}

/// Text with its control characters escaped. Names come from input files, and must not drive the terminal.
pub fn printable(words: &str) -> String {
    let mut text = String::with_capacity(words.len());
    for character in words.chars() {
        if character.is_control() && character != '\t' {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

fn append(text: &mut String, diagnostic: &Diagnostic, colored: bool) {
    let label = |word: &str, style: Style| {
        if colored { format!("{style}{word}:{style:#} ") } else { format!("{word}: ") }
    };
    let mut line = |prefix: &str, words: &str| {
        text.push_str(prefix);
        text.push_str(&printable(words));
        text.push('\n');
    };
    let severity = match diagnostic.severity {
        Severity::Error => label("error", ERROR),
        Severity::Warning => label("warning", WARNING),
    };
    line(&format!("relink: {severity}"), &diagnostic.headline);
    for note in diagnostic.notes.iter().flat_map(|note| note.lines()) {
        line(">>> ", note);
    }
    if let Some(hint) = &diagnostic.hint {
        line(&format!(">>> {}", label("hint", NOTE)), hint);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Renderer = Renderer { color: ColorChoice::Never, error_limit: 2 };

    #[test]
    fn headline_notes_and_hint() {
        let diagnostic = Diagnostic::error("undefined symbol: f").with_note("a\nb").with_hint("define it");
        let expected = "relink: error: undefined symbol: f\n>>> a\n>>> b\n>>> hint: define it\n";
        assert_eq!(PLAIN.render(&[diagnostic]), expected);
    }

    #[test]
    fn the_limit_counts_errors_only() {
        let mut diagnostics = vec![Diagnostic::warning("w"); 3];
        diagnostics.extend(vec![Diagnostic::error("e"); 5]);
        let text = PLAIN.render(&diagnostics);
        assert_eq!((text.matches("warning: w").count(), text.matches("error: e").count()), (3, 2));
        assert!(text.contains("3 more not shown"));
        assert_eq!(Renderer { error_limit: 0, ..PLAIN }.render(&diagnostics).lines().count(), 8);
    }

    #[test]
    fn only_the_renderer_sends_escape_codes() {
        let diagnostics = [Diagnostic::error("\x1b[2J")];
        assert!(!PLAIN.render(&diagnostics).contains('\x1b'));
        assert!(
            Renderer { color: ColorChoice::Always, ..PLAIN }
                .render(&diagnostics)
                .contains(&ERROR.to_string())
        );
    }
}
