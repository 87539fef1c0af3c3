//! ISA strings, such as `rv32i2p1_m2p0_zicsr2p0`, which list the extensions that an object's code may use.

use std::collections::BTreeMap;
use std::fmt;

/// The order of the extensions that are one letter. Those that start with `z` follow, by their second letter.
const LETTERS: &str = "iemafdqlcbkjtpvnh";

/// Sets of extensions that give the same encodings or registers different meanings.
const CONFLICTS: [&[&str]; 5] =
    [&["f", "zfinx"], &["zcd", "zcmp"], &["zcd", "zcmt"], &["c", "d", "zcmp"], &["c", "d", "zcmt"]];

/// The major and the minor number, if the string has them.
type Version = Option<(u32, u32)>;

#[derive(Default)]
pub struct Isa<'a> {
    /// How many bits a register has.
    pub width: u32,
    extensions: BTreeMap<&'a str, Version>,
}

impl<'a> Isa<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (width, rest) = split_number(str::from_utf8(text).ok()?.strip_prefix("rv")?);
        let mut isa = Self { width: width?, ..Self::default() };
        for mut word in rest.split('_') {
            while let Some(first) = word.chars().next() {
                let length = match first {
                    'z' | 's' | 'x' => without_version(word).len(),
                    'a'..='y' => 1,
                    _ => return None,
                };
                let (major, after_major) = split_number(&word[length..]);
                let minor = after_major.strip_prefix('p').filter(|_| major.is_some()).map(split_number);
                let (minor, after) =
                    minor.filter(|(minor, _)| minor.is_some()).unwrap_or((None, after_major));
                isa.extensions.insert(&word[..length], major.map(|major| (major, minor.unwrap_or(0))));
                word = after;
            }
        }
        Some(isa)
    }

    /// Adds another's extensions. Of two versions, the later one stays.
    pub fn add(&mut self, other: &Self) {
        for (&name, &version) in &other.extensions {
            let own = self.extensions.entry(name).or_default();
            *own = version.max(*own);
        }
        // E is I with half the registers.
        if self.has("i") {
            self.extensions.remove("e");
        }
    }

    pub fn has(&self, extension: &str) -> bool {
        self.extensions.contains_key(extension)
    }

    /// Extensions that it has, and that no CPU can have together.
    pub fn conflict(&self) -> Option<&'static [&'static str]> {
        CONFLICTS.into_iter().find(|names| names.iter().all(|name| self.has(name)))
    }
}

fn split_number(text: &str) -> (Option<u32>, &str) {
    let rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
    (text[..text.len() - rest.len()].parse().ok(), rest)
}

/// A long name may have digits in it, as `zve32x` does, but does not end with one.
fn without_version(word: &str) -> &str {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let name = word.trim_end_matches(is_digit);
    let before_minor =
        name.strip_suffix('p').filter(|major| name.len() < word.len() && major.ends_with(is_digit));
    before_minor.map_or(name, |major| major.trim_end_matches(is_digit))
}

impl fmt::Display for Isa<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rank = |letter: u8| LETTERS.find(char::from(letter)).unwrap_or(LETTERS.len());
        let mut extensions: Vec<_> = self.extensions.iter().collect();
        extensions.sort_by_key(|(name, _)| match *name.as_bytes() {
            [letter] => (0, rank(letter)),
            [b'z', letter, ..] => (1, rank(letter)),
            _ => (2, 0),
        });
        write!(out, "rv{}", self.width)?;
        for (index, (name, version)) in extensions.into_iter().enumerate() {
            write!(out, "{}{name}", if index == 0 { "" } else { "_" })?;
            version.map_or(Ok(()), |(major, minor)| write!(out, "{major}p{minor}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Isa;

    #[test]
    fn strings_merge_in_canonical_order() {
        let mut isa = Isa::parse(b"rv32e1p9_c2p0_xfoo1p0_zve32x1p0_zba1p0_svinval1p0").unwrap();
        isa.add(&Isa::parse(b"rv32i2p0mac1_zvl128b1p0_zicsr2p0_zcmp1p0_zicbop").unwrap());
        let merged =
            "rv32i2p0_m_a_c2p0_zicbop_zicsr2p0_zcmp1p0_zba1p0_zve32x1p0_zvl128b1p0_svinval1p0_xfoo1p0";
        assert_eq!(isa.to_string(), merged);
        assert!(Isa::parse(b"rv32i2p0_\xc3\xa9").is_none() && Isa::parse(b"arm").is_none());
    }
}
