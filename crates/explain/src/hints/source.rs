//! A C or C++ source file as tokens, without preprocessing.

use std::ops::Range;
use std::path::Path;

/// Larger files are not read. They are likely to be generated tables.
const MAX_SIZE: u64 = 16 << 20;

pub struct Source {
    bytes: Vec<u8>,
    /// Words, literals and single punctuation marks. Comments and directives are left out.
    pub tokens: Vec<Token>,
    /// What stands between the quotes or brackets of each `#include`.
    pub includes: Vec<String>,
}

pub struct Token {
    span: Range<u32>,
    pub line: u32,
}

impl Source {
    pub fn read(path: &Path) -> Option<Self> {
        read_bytes(path).map(Self::new)
    }

    pub fn new(bytes: Vec<u8>) -> Self {
        let (mut tokens, mut includes) = (Vec::new(), Vec::new());
        let mut at = if bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let mut line = 1;
        while at < bytes.len() {
            let rest = &bytes[at..];
            let (length, is_token) = match rest {
                [b'/', b'*', ..] => {
                    (memchr::memmem::find(&rest[2..], b"*/").map_or(rest.len(), |end| end + 4), false)
                }
                [b'/', b'/', ..] | [b'#', ..] => (until(rest, b'\n'), false),
                [quote @ (b'"' | b'\''), ..] => ((until(rest, *quote) + 1).min(rest.len()), true),
                [first, ..] if is_word(*first) => {
                    // 1'000 is one number.
                    let continues = |&&byte: &&u8| is_word(byte) || byte == b'\'' && first.is_ascii_digit();
                    (rest.iter().take_while(continues).count(), true)
                }
                _ => (1, !rest[0].is_ascii_whitespace()),
            };
            if is_token {
                tokens.push(Token { span: at as u32..(at + length) as u32, line });
            } else {
                includes.extend(included(&rest[..length]));
            }
            line += memchr::memchr_iter(b'\n', &rest[..length]).count() as u32;
            at += length;
        }
        Self { bytes, tokens, includes }
    }

    pub fn text(&self, token: &Token) -> &[u8] {
        &self.bytes[token.span.start as usize..token.span.end as usize]
    }
}

pub fn read_bytes(path: &Path) -> Option<Vec<u8>> {
    // The path comes from an input, and could name a pipe or a device.
    std::fs::metadata(path).ok().filter(|status| status.is_file() && status.len() <= MAX_SIZE)?;
    std::fs::read(path).ok()
}

pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The index of the first `end` or line end after the start that no backslash escapes.
fn until(text: &[u8], end: u8) -> usize {
    let mut at = 1;
    while at < text.len() && text[at] != end && text[at] != b'\n' {
        at += match text[at..] {
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', _, ..] => 2,
            _ => 1,
        };
    }
    at
}

fn included(directive: &[u8]) -> Option<String> {
    let operand = directive.strip_prefix(b"#")?.trim_ascii_start().strip_prefix(b"include")?;
    let name = operand.split(|byte| b"\"<>".contains(byte)).nth(1)?;
    Some(String::from_utf8_lossy(name).into_owned())
}

#[cfg(test)]
mod tests {
    use super::Source;

    #[test]
    fn comments_directives_and_literals() {
        let text = "\u{feff}#include \"a.h\"\r\n#define X \\\r\n {\r\n/* {\n */ f(\"}\\\"\", '{', 1'0); // }\n# include <b.h>";
        let source = Source::new(text.into());
        let tokens: Vec<_> =
            source.tokens.iter().map(|token| str::from_utf8(source.text(token)).unwrap()).collect();
        assert_eq!(tokens, ["f", "(", "\"}\\\"\"", ",", "'{'", ",", "1'0", ")", ";"]);
        assert_eq!(source.tokens[0].line, 5);
        assert_eq!(source.includes, ["a.h", "b.h"]);
    }
}
