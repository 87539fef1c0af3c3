//! Reads a script's words. What counts as a word depends on the place: `*` is an operator in an
//! expression and a wildcard in a pattern. So the parsers ask for the kind that they expect.

use crate::Location;
use relink_diagnostic::{Error, Result};
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Word {
    /// A symbol, keyword or number.
    Symbol,
    /// The name of a section, region, segment or version.
    Name,
    /// A file name, or a pattern of files or sections.
    Pattern,
    /// A pattern in a version script.
    Export,
}

pub struct Scanner<'a> {
    file: Arc<Path>,
    text: &'a [u8],
    /// Always at the start of a token, at an unclosed comment, or at the end.
    position: usize,
    /// The last position that was located, with its line and column.
    located: (usize, u32, u32),
}

impl<'a> Scanner<'a> {
    pub fn new(file: &Path, text: &'a [u8]) -> Self {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let mut scanner = Self { file: file.into(), text, position: 0, located: (0, 1, 1) };
        scanner.advance(0);
        scanner
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.position..]
    }

    pub fn is_at_end(&self) -> bool {
        self.position == self.text.len()
    }

    /// Passes `length` bytes, and any space and comments after them.
    pub fn advance(&mut self, length: usize) {
        let mut rest = &self.rest()[length..];
        loop {
            rest = match rest {
                [b' ' | b'\t'..=b'\r', rest @ ..] => rest,
                [b'#', ..] => &rest[memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())..],
                [b'/', b'*', comment @ ..] => match memchr::memmem::find(comment, b"*/") {
                    Some(end) => &comment[end + 2..],
                    None => break,
                },
                _ => break,
            };
        }
        self.position = self.text.len() - rest.len();
    }

    /// Runs `read`, and takes back what it read if it gives `None`.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.position;
        let result = read(self);
        if result.is_none() {
            self.position = start;
        }
        result
    }

    pub fn is_at(&self, punctuation: &str) -> bool {
        self.rest().starts_with(punctuation.as_bytes())
    }

    pub fn eat(&mut self, punctuation: &str) -> bool {
        let is_there = self.is_at(punctuation);
        if is_there {
            self.advance(punctuation.len());
        }
        is_there
    }

    pub fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("'{punctuation}'"))) }
    }

    /// The unquoted word that is next. Empty if there is none.
    pub fn peek(&self, kind: Word) -> &'a [u8] {
        let mut rest = self.rest();
        loop {
            rest = match (kind, rest) {
                (_, [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'.' | b'$' | 0x80.., rest @ ..]) => {
                    rest
                }
                // Within a path, as in `lib/*.o`, this starts no comment.
                (Word::Pattern, [b'/', b'*', rest @ ..]) if rest.len() + 2 < self.rest().len() => rest,
                (Word::Export, [b':', b':', rest @ ..]) => rest,
                (Word::Symbol, _)
                | (_, [] | [b'/', b'*', ..])
                | (_, [..=b' ' | 0x7f | b'(' | b')' | b'{' | b'}' | b';' | b',' | b'"', ..])
                | (Word::Name, [b':' | b'=' | b'<' | b'>', ..])
                | (Word::Export, [b':' | b'#', ..]) => break,
                (_, [_, rest @ ..]) => rest,
            };
        }
        &self.rest()[..self.rest().len() - rest.len()]
    }

    /// Reads a word, quoted or not.
    pub fn try_word(&mut self, kind: Word) -> Option<&'a [u8]> {
        let (word, length) = match self.rest() {
            [b'"', rest @ ..] => memchr::memchr(b'"', rest).map(|end| (&rest[..end], end + 2))?,
            _ => Some(self.peek(kind)).filter(|word| !word.is_empty()).map(|word| (word, word.len()))?,
        };
        self.advance(length);
        Some(word)
    }

    /// `what` describes the word, for the error if there is none.
    pub fn word(&mut self, kind: Word, what: &str) -> Result<&'a [u8]> {
        self.try_word(kind).ok_or_else(|| self.expected(what))
    }

    pub fn text(&mut self, kind: Word, what: &str) -> Result<String> {
        let text = self.attempt(|scanner| String::from_utf8(scanner.try_word(kind)?.to_vec()).ok());
        text.ok_or_else(|| self.expected(what))
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.rest().first() == keyword.as_bytes().first()
            && self.peek(Word::Symbol) == keyword.as_bytes()
            && self.eat(keyword)
    }

    /// Reads `keyword` and `punctuation`, or neither.
    pub fn eat_pair(&mut self, keyword: &str, punctuation: &str) -> bool {
        self.attempt(|scanner| (scanner.eat_keyword(keyword) && scanner.eat(punctuation)).then_some(()))
            .is_some()
    }

    /// Reads any one of the keywords, and gives its meaning.
    pub fn eat_one_of<T: Copy>(&mut self, keywords: &[(&str, T)]) -> Option<T> {
        keywords.iter().find(|(keyword, _)| self.eat_keyword(keyword)).map(|&(_, meaning)| meaning)
    }

    /// The same, for keywords that are followed by `(`.
    pub fn eat_call<T: Copy>(&mut self, keywords: &[(&str, T)]) -> Option<T> {
        self.attempt(|scanner| scanner.eat_one_of(keywords).filter(|_| scanner.eat("(")))
    }

    /// Runs `read`, then expects `)`.
    pub fn closed<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let inside = read(self)?;
        self.expect(")")?;
        Ok(inside)
    }

    /// Reads items up to `)`. Commas between them are optional.
    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(")") {
            items.push(read(self)?);
            self.eat(",");
        }
        Ok(items)
    }

    pub fn location(&mut self) -> Location {
        let (start, mut line, mut column) =
            if self.located.0 <= self.position { self.located } else { (0, 1, 1) };
        for byte in &self.text[start..self.position] {
            match byte {
                b'\n' => (line, column) = (line.saturating_add(1), 1),
                // The later bytes of a UTF-8 character.
                0x80..0xc0 => {}
                _ => column = column.saturating_add(1),
            }
        }
        self.located = (self.position, line, column);
        Location { file: Some(self.file.clone()), line, column }
    }

    pub fn expected(&mut self, what: &str) -> Error {
        let found = match self.rest() {
            [] => "the end of the file".into(),
            [b'/', b'*', ..] => "a comment that is never closed".into(),
            [b'"', rest @ ..] if !rest.contains(&b'"') => "a string that is never closed".into(),
            rest => {
                let word = &rest[..self.peek(Word::Symbol).len().clamp(1, 60)];
                format!("'{}'", String::from_utf8_lossy(word))
            }
        };
        self.error(&format!("expected {what}, found {found}"))
    }

    /// An error at the next token, which shows the line around it.
    pub fn error(&mut self, cause: &str) -> Error {
        const SHOWN: usize = 80;
        let error = self.location().error(cause);
        let before = &self.text[self.position.saturating_sub(SHOWN)..self.position];
        let before = before.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        let after = self.rest()[..self.rest().len().min(SHOWN)].split(|byte| b"\r\n".contains(byte)).next();
        let [before, after] = [before, after.unwrap_or_default()].map(String::from_utf8_lossy);
        let line = format!("{before}{after}");
        if line.trim().is_empty() || line.contains(|character: char| character < '\t') {
            return error;
        }
        let indent: String =
            before.chars().map(|character| if character == '\t' { '\t' } else { ' ' }).collect();
        error.with_note(format!("{line}\n{indent}^"))
    }
}

/// The bytes that hexadecimal digits spell, with a zero in front of an odd number of them.
pub fn hexadecimal_bytes(digits: &[u8]) -> Option<Vec<u8>> {
    let byte = |pair: &[u8]| {
        pair.iter().try_fold(0, |byte, &digit| Some(byte << 4 | char::from(digit).to_digit(16)? as u8))
    };
    digits.rchunks(2).rev().map(byte).collect::<Option<_>>().filter(|_| !digits.is_empty())
}
