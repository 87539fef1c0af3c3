//! Spells names of C and C++ as GDB does.
//!
//! Compilers write one type in many ways: `Box<const long int*>` or `Box<const long *>`. GDB parses each name
//! that it reads or that is typed, and prints it as a demangler would: `Box<long const*>`. It does not do that
//! to the names in an index, so those have to be in its spelling already. A name that does not parse stays as it is.

/// Deeper nesting is left alone, which bounds the stack.
const MAX_DEPTH: usize = 100;

/// Whether it is an operator with template arguments or a space, or its template arguments hold a function type, an
/// array, a cast or a character. Which of those parse depends on GDB's version, so such a name is listed in both
/// spellings.
pub fn is_doubtful(name: &[u8]) -> bool {
    let Some(start) = memchr::memchr2(b'<', b' ', name) else { return false };
    name.starts_with(b"operator") || memchr::memchr3(b'(', b'[', b'\'', &name[start..]).is_some()
}

pub fn push_canonical(name: &[u8], text: &mut Vec<u8>) {
    let start = text.len();
    if memchr::memchr2(b'<', b' ', name).is_some() || matches!(name, b"unsigned" | b"signed") {
        let mut parser = Parser { rest: name, text, depth: 0 };
        if parser.type_name().is_some() && parser.rest.is_empty() {
            return;
        }
    }
    text.truncate(start);
    text.extend_from_slice(name);
}

/// Prints as it parses. Each method gives `None` if the name is not understood.
struct Parser<'a> {
    rest: &'a [u8],
    text: &'a mut Vec<u8>,
    depth: usize,
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

impl<'a> Parser<'a> {
    fn skip(&mut self, count: usize) -> &'a [u8] {
        let (token, rest) = self.rest.split_at(count);
        self.rest = rest.trim_ascii_start();
        token
    }

    fn print(&mut self, text: impl AsRef<[u8]>) {
        self.text.extend_from_slice(text.as_ref());
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.starts_with(token.as_bytes()) && !self.skip(token.len()).is_empty()
    }

    fn copy(&mut self, token: &str) -> Option<()> {
        self.eat(token).then(|| self.print(token))
    }

    fn word(&self) -> &'a [u8] {
        &self.rest[..self.rest.iter().take_while(|byte| is_in_word(byte)).count()]
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        self.depth += 1;
        let outcome = if self.depth < MAX_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        outcome
    }

    /// A type, or the name of a function or variable, which looks like one.
    fn type_name(&mut self) -> Option<()> {
        let (mut is_const, mut is_volatile, mut is_named) = (false, false, false);
        let (mut sign, mut size, mut longs, mut base) = (None, None, 0, None);
        loop {
            let word = self.word();
            let is_builtin = sign.or(size).or(base).is_some() || longs > 0;
            match word {
                b"const" => is_const = true,
                b"volatile" => is_volatile = true,
                b"signed" | b"unsigned" => sign = Some(word),
                b"short" => size = Some(word),
                b"long" => longs += 1,
                b"int" | b"char" | b"double" => base = Some(word),
                _ if is_named || is_builtin => break,
                _ => {
                    self.nested(Self::qualified_name)?;
                    is_named = true;
                    continue;
                }
            }
            self.skip(word.len());
        }
        if !is_named {
            if sign == Some(b"unsigned") || sign.is_some() && base == Some(b"char") {
                self.print(sign?);
                self.print(" ");
            }
            self.print(match (size, longs, base) {
                (None, 0, base) => base.unwrap_or(b"int"),
                (None, 1, Some(b"double")) => b"long double",
                (None, 1, _) => b"long",
                (None, 2, _) => b"long long",
                (size, ..) => size?,
            });
        } else if sign.or(size).or(base).is_some() || longs > 0 {
            return None;
        }
        self.print_qualifiers(is_const, is_volatile);
        self.declarator(false)
    }

    fn print_qualifiers(&mut self, is_const: bool, is_volatile: bool) {
        self.print(if is_const { " const" } else { "" });
        self.print(if is_volatile { " volatile" } else { "" });
    }

    fn qualifiers(&mut self) {
        let (mut is_const, mut is_volatile) = (false, false);
        while let word @ (b"const" | b"volatile") = self.word() {
            *(if word == b"const" { &mut is_const } else { &mut is_volatile }) = true;
            self.skip(word.len());
        }
        self.print_qualifiers(is_const, is_volatile);
    }

    /// Stops before the `::*` of a pointer to a member.
    fn qualified_name(&mut self) -> Option<()> {
        loop {
            match self.word() {
                [] => self.copy("(anonymous namespace)")?,
                [b'0'..=b'9', ..] => return None,
                b"operator" => self.operator()?,
                word => {
                    self.skip(word.len());
                    self.print(word);
                }
            }
            if self.rest.starts_with(b"<") {
                self.template_arguments()?;
            }
            // A local class has its function as a scope.
            if self
                .after_parentheses()
                .is_some_and(|rest| rest.starts_with(b"::") || rest.starts_with(b" const::"))
            {
                self.parameters()?;
            }
            if self.rest.starts_with(b"::*") || self.copy("::").is_none() {
                return Some(());
            }
        }
    }

    /// What follows the parentheses that start here.
    fn after_parentheses(&self) -> Option<&'a [u8]> {
        let (inside, mut depth) = (self.rest.strip_prefix(b"(")?, 1);
        let end = inside.iter().position(|&byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        })?;
        Some(&inside[end + 1..])
    }

    fn operator(&mut self) -> Option<()> {
        /// Each comes before those that it starts with.
        const SYMBOLS: &str = "() [] <<= >>= ->* <=> << >> <= >= == != && || ++ -- -> += -= *= /= %= &= |= ^= \
                               + - * / % & | ^ ~ ! = < > ,";
        self.copy("operator")?;
        match self.word() {
            [] => SYMBOLS.split(' ').find_map(|symbol| self.copy(symbol)),
            word @ (b"new" | b"delete") => {
                self.skip(word.len());
                self.print([b" ", word].concat());
                self.copy("[]").or(Some(()))
            }
            _ => {
                self.print(" ");
                self.type_name()
            }
        }
    }

    fn template_arguments(&mut self) -> Option<()> {
        self.print(if self.text.ends_with(b"<") { " " } else { "" });
        self.copy("<")?;
        // GDB does not parse an empty list.
        self.list(|parser| parser.nested(Self::argument))?;
        self.print(if self.text.ends_with(b">") { " " } else { "" });
        self.copy(">")
    }

    fn list(&mut self, item: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        item(self)?;
        while self.eat(",") {
            self.print(", ");
            item(self)?;
        }
        Some(())
    }

    fn argument(&mut self) -> Option<()> {
        match self.rest {
            [b'0'..=b'9' | b'-' | b'\'', ..] => self.literal(),
            [b'&', ..] => self.copy("&").and_then(|()| self.qualified_name()),
            [b'(', b'&', ..] => {
                (self.eat("(") && self.nested(Self::argument).is_some() && self.eat(")")).then_some(())
            }
            [b'(', ..] if !self.rest.starts_with(b"(anonymous namespace)") => {
                self.copy("(")?;
                self.type_name()?;
                self.copy(")")?;
                self.literal()
            }
            _ => self.type_name(),
        }
    }

    fn literal(&mut self) -> Option<()> {
        if let [b'\'', first, rest @ ..] = self.rest {
            let escaped = usize::from(*first == b'\\');
            let character = self.skip(3 + escaped + memchr::memchr(b'\'', rest.get(escaped..)?)?);
            self.print([b"(char)", character].concat());
            return Some(());
        }
        self.copy("-");
        let number = self.skip(self.word().len());
        number.first()?.is_ascii_digit().then(|| self.print(number.to_ascii_lowercase()))
    }

    /// Whether the parentheses that start here hold a declarator, as in `int (*)()`, and not parameters.
    fn is_at_inner_declarator(&self) -> bool {
        self.after_parentheses().is_some_and(|rest| matches!(rest.trim_ascii_start(), [b'(' | b'[', ..]))
    }

    /// What follows the name of a type: pointers, then any declarator in parentheses, then arrays or parameters.
    fn declarator(&mut self, is_inner: bool) -> Option<()> {
        loop {
            if !self.word().is_empty() {
                self.print(if self.text.ends_with(b"(") { "" } else { " " });
                self.nested(Self::qualified_name)?;
                self.copy("::*")?;
            } else if self.copy("*").or_else(|| self.copy("&")).is_none() {
                break;
            }
            self.qualifiers();
        }
        if self.is_at_inner_declarator() && self.eat("(") {
            self.print(if is_inner { "(" } else { " (" });
            self.nested(|parser| parser.declarator(true))?;
            self.copy(")")?;
        }
        if self.rest.starts_with(b"(") {
            return self.parameters();
        }
        while self.eat("[") {
            self.print(if self.text.ends_with(b"]") { "[" } else { " [" });
            let size = self.skip(self.word().len());
            self.print(size);
            self.copy("]")?;
        }
        Some(())
    }

    fn parameters(&mut self) -> Option<()> {
        self.copy("(")?;
        if self.rest.starts_with(b"void)") {
            self.skip(4);
        }
        if !self.rest.starts_with(b")") {
            self.list(|parser| parser.copy("...").or_else(|| parser.nested(Self::type_name)))?;
        }
        self.copy(")")?;
        self.qualifiers();
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The right sides are what GDB's `maint canonicalize` prints.
    #[test]
    fn names_are_spelled_as_gdb_does() {
        let cases = "long long unsigned int | unsigned long long
            unsigned | unsigned int
            A<short int, signed char, signed, long double> | A<short, signed char, int, long double>
            A<const volatile unsigned char *const *volatile> | A<unsigned char const volatile* const* volatile>
            A<const B<long int>::C<const int>&> | A<B<long>::C<int const> const&>
            A<B<C<int>>> | A<B<C<int> > >
            A<int*(*)(int, ...)> | A<int* (*)(int, ...)>
            A<int (B<long int>::*)(int) const> | A<int (B<long>::*)(int) const>
            A<int B<long int>::*&> | A<int B<long>::*&>
            A<const char(&)[3], int[3][4]> | A<char const (&) [3], int [3][4]>
            A<void (*const)(int), void (*[3])(char)> | A<void (* const)(int), void (* [3])(char)>
            A<3U, 3UL, -1L, true, (B<long int>::C)1, (& f)> | A<3u, 3ul, -1l, true, (B<long>::C)1, &f>
            A<(anonymous namespace)::B, f(int)::C, long int> | A<(anonymous namespace)::B, f(int)::C, long>
            operator new [] | operator new[]
            operator const char* | operator char const*
            operator<<<long int> | operator<< <long>
            A<f()::<lambda()>, long int> | A<f()::<lambda()>, long int>
            A<__int128 unsigned, long int> | A<__int128 unsigned, long int>
            A<B<>, long int> | A<B<>, long int>
            complex double | complex double";
        for (written, expected) in cases.lines().filter_map(|line| line.trim().split_once(" | ")) {
            let mut text = Vec::new();
            push_canonical(written.as_bytes(), &mut text);
            assert_eq!(text.escape_ascii().to_string(), expected);
            // A name that is cut short must not panic.
            (0..written.len()).for_each(|end| push_canonical(&written.as_bytes()[..end], &mut text));
        }
    }
}
