//! Compares two definitions as they stand in their source files, if those are still there.
//!
//! The language allows a definition to be repeated token for token, and builds copy headers about.
//! Debug info cannot tell either from a clash.

use crate::place::Place;
use foldhash::HashMap;
use relink_explain::hints::{Source, Token};
use std::path::Path;
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct SourceTexts(Mutex<HashMap<Arc<Path>, Option<Arc<Source>>>>);

impl SourceTexts {
    /// `None` if either cannot be read, or is not a definition with a body or a value.
    pub fn are_same(&self, a: &Place, b: &Place) -> Option<bool> {
        let (a_source, b_source) = (self.source(a)?, self.source(b)?);
        let (a, b) = (definition(&a_source, a.line)?, definition(&b_source, b.line)?);
        Some(a.iter().map(|token| a_source.text(token)).eq(b.iter().map(|token| b_source.text(token))))
    }

    fn source(&self, place: &Place) -> Option<Arc<Source>> {
        let mut sources = self.0.lock().unwrap();
        sources.entry(place.path.clone()).or_insert_with(|| Source::read(&place.path).map(Arc::new)).clone()
    }
}

/// The body, or the initialiser, of the definition that starts on a line.
fn definition(source: &Source, line: u32) -> Option<&[Token]> {
    let tokens = &source.tokens[source.tokens.partition_point(|token| token.line < line)..];
    let (mut start, mut depth) = (None, 0);
    for (index, token) in tokens.iter().enumerate() {
        let text = source.text(token);
        if depth == 0 && matches!(text, b"{" | b"=") {
            start.get_or_insert(index);
        }
        depth += i32::from(matches!(text, b"{" | b"(")) - i32::from(matches!(text, b"}" | b")"));
        // In a constructor, `member{1}` is followed by a comma or by the body.
        let continues = || tokens.get(index + 1).is_some_and(|next| matches!(source.text(next), b"," | b"{"));
        if depth <= 0 && (text == b";" || text == b"}" && !continues()) {
            return Some(&tokens[start?..=index]);
        }
    }
    None
}
