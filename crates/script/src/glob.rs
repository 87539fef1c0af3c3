//! Shell patterns over bytes: `*`, `?`, `[a-z]`, `[!a-z]` and backslash escapes.

use std::fmt;

/// The default is `*`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Glob {
    /// The literal bytes before the first wildcard.
    prefix: Box<[u8]>,
    rest: Rest,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Rest {
    Nothing,
    Anything,
    Tokens(Box<[Token]>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Token {
    Byte(u8),
    /// A bit for each byte that matches.
    Set(Box<[u64; 4]>),
    Star,
}

impl Glob {
    pub fn new(pattern: impl AsRef<[u8]>) -> Self {
        let mut pattern = pattern.as_ref();
        let plain = pattern.iter().position(|byte| b"*?[\\".contains(byte)).unwrap_or(pattern.len());
        let mut prefix = pattern[..plain].to_vec();
        pattern = &pattern[plain..];
        let mut tokens = Vec::new();
        // Once one set is unclosed so are all after it, and looking again would be quadratic.
        let mut sets_close = true;
        while let [first, rest @ ..] = pattern {
            let (token, rest) = match (first, rest) {
                (b'*', _) => (Token::Star, rest),
                (b'?', _) => (Token::Set(Box::new([u64::MAX; 4])), rest),
                (b'\\', [escaped, rest @ ..]) => (Token::Byte(*escaped), rest),
                (b'[', _) if sets_close => parse_set(rest).unwrap_or_else(|| {
                    sets_close = false;
                    (Token::Byte(b'['), rest)
                }),
                _ => (Token::Byte(*first), rest),
            };
            match (&token, tokens.last()) {
                (Token::Byte(byte), None) => prefix.push(*byte),
                (Token::Star, Some(Token::Star)) => {}
                _ => tokens.push(token),
            }
            pattern = rest;
        }
        let rest = match tokens[..] {
            [] => Rest::Nothing,
            [Token::Star] => Rest::Anything,
            _ => Rest::Tokens(tokens.into()),
        };
        Self { prefix: prefix.into(), rest }
    }

    /// Matches `text` alone, whatever bytes it holds.
    pub fn literal(text: impl AsRef<[u8]>) -> Self {
        Self { prefix: text.as_ref().into(), rest: Rest::Nothing }
    }

    /// What every match starts with.
    pub fn prefix(&self) -> &[u8] {
        &self.prefix
    }

    /// The only match, if there is no wildcard.
    pub fn exact(&self) -> Option<&[u8]> {
        (self.rest == Rest::Nothing).then_some(&self.prefix)
    }

    /// The runs of plain bytes after the prefix. Every match contains them all.
    pub(super) fn inner_literals(&self) -> impl Iterator<Item = Vec<u8>> {
        let tokens = if let Rest::Tokens(tokens) = &self.rest { &tokens[..] } else { &[] };
        let byte = |token: &Token| if let Token::Byte(byte) = token { Some(*byte) } else { None };
        let runs = tokens.split(move |token| byte(token).is_none()).filter(|run| !run.is_empty());
        runs.map(move |run| run.iter().filter_map(byte).collect())
    }

    pub fn matches_everything(&self) -> bool {
        self.prefix.is_empty() && self.rest == Rest::Anything
    }

    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        match &self.rest {
            Rest::Nothing => *self.prefix == *text,
            Rest::Anything => text.starts_with(&self.prefix),
            Rest::Tokens(tokens) => {
                text.strip_prefix(&*self.prefix).is_some_and(|rest| match_tokens(tokens, rest))
            }
        }
    }
}

impl Default for Glob {
    fn default() -> Self {
        Self { prefix: Box::default(), rest: Rest::Anything }
    }
}

impl fmt::Debug for Glob {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Glob(\"{}\", {:?})", self.prefix.escape_ascii(), self.rest)
    }
}

/// Parses what follows a `[`. `None` if it is never closed.
fn parse_set(pattern: &[u8]) -> Option<(Token, &[u8])> {
    let negated = matches!(pattern.first(), Some(b'!' | b'^'));
    let pattern = &pattern[usize::from(negated)..];
    // A `]` in first place is a member.
    let end = 1 + memchr::memchr(b']', pattern.get(1..)?)?;
    let mut members = &pattern[..end];
    let mut bits = [0u64; 4];
    loop {
        let (range, rest) = match members {
            [low, b'-', high, rest @ ..] => (*low..=*high, rest),
            [only, rest @ ..] => (*only..=*only, rest),
            [] => break,
        };
        range.for_each(|byte| bits[usize::from(byte / 64)] |= 1 << (byte % 64));
        members = rest;
    }
    Some((Token::Set(Box::new(if negated { bits.map(|word| !word) } else { bits })), &pattern[end + 1..]))
}

/// On a mismatch only the latest star is extended, which is enough, so matching is never exponential.
fn match_tokens(tokens: &[Token], text: &[u8]) -> bool {
    let (mut token, mut position) = (0, 0);
    let mut retry = None;
    while let Some(&byte) = text.get(position) {
        let is_match = match tokens.get(token) {
            Some(Token::Star) if token + 1 == tokens.len() => return true,
            Some(Token::Star) => {
                token += 1;
                retry = Some((token, position));
                continue;
            }
            Some(Token::Byte(expected)) => *expected == byte,
            Some(Token::Set(bits)) => bits[usize::from(byte / 64)] >> (byte % 64) & 1 == 1,
            None => false,
        };
        (token, position) = match &mut retry {
            _ if is_match => (token + 1, position + 1),
            Some((after_star, start)) => {
                *start += 1;
                (*after_star, *start)
            }
            None => return false,
        };
    }
    matches!(tokens[token..], [] | [Token::Star])
}

#[cfg(test)]
mod tests {
    use super::Glob;

    #[test]
    fn wildcards() {
        for (pattern, matching, other) in [
            (".text", ".text", ".text.f"),
            (".text.*", ".text.", ".text"),
            ("*crtbegin?.o", "/lib/crtbeginS.o", "crtbegin.o"),
            ("a*b*c", "aXbXbc", "aXbXcb"),
            ("[a-c]x", "bx", "dx"),
            ("[!a-c]x", "dx", "bx"),
            ("[]]", "]", "["),
            ("a[", "a[", "a"),
            ("a\\*", "a*", "ab"),
        ] {
            let glob = Glob::new(pattern);
            assert!(glob.matches(matching.as_bytes()) && !glob.matches(other.as_bytes()), "{pattern}");
        }
    }

    #[test]
    fn literal_parts() {
        assert_eq!(Glob::new(".data.*.x").prefix(), b".data.");
        assert!(Glob::new("a*long?b").inner_literals().eq([&b"long"[..], b"b"]));
        assert_eq!(Glob::new("a\\*").exact(), Some(&b"a*"[..]));
        assert!(Glob::new("**").matches_everything());
    }

    #[test]
    fn many_stars_stay_fast() {
        assert!(!Glob::new("*a".repeat(50) + "b").matches(&[b'a'; 5000]));
    }
}
