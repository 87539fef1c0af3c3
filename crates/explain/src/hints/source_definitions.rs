//! What an object's source files define, found by reading them.
//!
//! Whether a function was written `inline` or `extern inline` leaves no mark in an object, and a
//! C99 inline definition leaves no trace at all. This is no parser: it may miss a definition that
//! macros hide, and then there is simply no hint.

use super::source::{Source, Token, is_word};
use foldhash::{HashMap, HashSet};
use relink_elf::inspect::ElfFile;
use relink_elf::source_line::SourceLines;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// How many of the files that one object includes are read.
const MAX_FILES: usize = 400;

#[derive(Clone)]
pub struct Definition {
    pub path: Rc<Path>,
    pub line: u32,
    pub kind: Kind,
    pub is_inline: bool,
    pub is_extern: bool,
}

#[derive(Clone, PartialEq)]
pub enum Kind {
    Function,
    Variable,
    /// With the name and line of its key function: the first virtual function that is neither inline nor pure.
    /// The compiler emits the vtable only in the file that defines that function.
    Class(Option<(String, u32)>),
}

impl Definition {
    pub fn is_inline_function(&self) -> bool {
        self.kind == Kind::Function && self.is_inline
    }
}

impl fmt::Display for Definition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let here = std::env::current_dir().unwrap_or_default();
        write!(out, "{}:{}", self.path.strip_prefix(here).unwrap_or(&self.path).display(), self.line)
    }
}

/// One source file's definitions with external linkage, by unqualified name.
struct Outline {
    path: Rc<Path>,
    definitions: HashMap<Vec<u8>, Vec<Definition>>,
    includes: Vec<String>,
}

#[derive(Default)]
pub struct Outlines {
    by_path: HashMap<PathBuf, Option<Rc<Outline>>>,
    by_object: HashMap<usize, Vec<Rc<Outline>>>,
}

/// The source files of an object, as far as it names them. They may not exist.
///
/// An object without code has no units in its debug info, and so only the bare name of its source is
/// certain. That is tried in `folders`.
pub fn source_paths(object: &[u8], folders: &[PathBuf]) -> Vec<PathBuf> {
    let mut named = SourceLines::new(object).files();
    named.retain(|path| !path.starts_with("/usr/include") && !path.starts_with("/usr/lib"));
    let Some(file) = named.is_empty().then(|| ElfFile::parse(object).ok()).flatten() else { return named };
    let Some(name) = file.source_name().map(OsStr::from_bytes) else { return named };
    // Even then, gcc leaves the source's path among the strings of the debug info.
    let tables =
        file.sections.iter().filter(|section| matches!(section.name, b".debug_str" | b".debug_line_str"));
    let strings = tables.flat_map(|table| table.data.split(|&byte| byte == 0));
    let recorded =
        strings.map(|text| PathBuf::from(OsStr::from_bytes(text))).filter(|path| path.ends_with(name));
    let usual = [Path::new(""), Path::new("src")].into_iter().chain(folders.iter().map(PathBuf::as_path));
    Vec::from_iter(recorded.chain(usual.map(|folder| folder.join(name))).find(|path| path.is_file()))
}

impl Outlines {
    /// The definitions of `name` in the sources of the object with this index and these bytes.
    pub fn find(&mut self, index: usize, object: &[u8], name: &[u8]) -> Vec<Definition> {
        self.find_in(index, || source_paths(object, &[]), name)
    }

    /// The same, for an object whose [`source_paths`] the caller knows.
    pub fn find_in(
        &mut self,
        index: usize,
        paths: impl FnOnce() -> Vec<PathBuf>,
        name: &[u8],
    ) -> Vec<Definition> {
        if !self.by_object.contains_key(&index) {
            let outlines = self.with_includes(&paths());
            self.by_object.insert(index, outlines);
        }
        self.by_object[&index]
            .iter()
            .filter_map(|outline| outline.definitions.get(name))
            .flatten()
            .cloned()
            .collect()
    }

    fn with_includes(&mut self, named: &[PathBuf]) -> Vec<Rc<Outline>> {
        // The -I options are not recorded. These are where projects usually point them.
        let folders = named.iter().flat_map(|path| path.ancestors().skip(1).take(2));
        let mut folders: Vec<_> =
            folders.flat_map(|folder| [folder.to_owned(), folder.join("include")]).collect();
        folders.sort();
        folders.dedup();
        let mut seen = HashSet::default();
        let mut outlines: Vec<_> = named.iter().filter_map(|path| self.of_path(path)).collect();
        outlines.retain(|outline| seen.insert(outline.path.clone()));
        let mut next = 0;
        while let Some(includer) = outlines.get(next).filter(|_| outlines.len() < MAX_FILES).cloned() {
            next += 1;
            for name in &includer.includes {
                let mut places =
                    includer.path.parent().into_iter().chain(folders.iter().map(PathBuf::as_path));
                let included = places.find_map(|folder| self.of_path(&folder.join(name)));
                outlines.extend(included.filter(|outline| seen.insert(outline.path.clone())));
            }
        }
        outlines
    }

    fn of_path(&mut self, path: &Path) -> Option<Rc<Outline>> {
        let read = || Some(Rc::new(Outline::new(path.canonicalize().ok()?.into(), &Source::read(path)?)));
        self.by_path.entry(path.into()).or_insert_with(read).clone()
    }
}

impl Outline {
    fn new(path: Rc<Path>, source: &Source) -> Self {
        let mut definitions: HashMap<_, Vec<_>> = HashMap::default();
        for Statement { head, body } in statements(source, &source.tokens) {
            let has = |words: &[&str]| has_any(source, head, words);
            let is_generic =
                has(&["template"]) && head.get(2).is_some_and(|token| source.text(token) != b">");
            let Some((name, kind)) =
                declared(source, head, body).filter(|_| !has(&["static", "typedef", "using"]) && !is_generic)
            else {
                continue;
            };
            let is_extern = has(&["extern"]) && !head.iter().any(|token| source.text(token) == b"\"C\"");
            if kind != Kind::Variable || !is_extern || has(&["="]) {
                let is_inline = has(&["inline", "__inline", "__inline__"]);
                let definition =
                    Definition { path: path.clone(), line: name.line, kind, is_inline, is_extern };
                definitions.entry(source.text(name).to_vec()).or_default().push(definition);
            }
        }
        Self { path, definitions, includes: source.includes.clone() }
    }
}

/// The tokens up to a `;`, or up to a `{` and then those between the braces.
struct Statement<'s> {
    head: &'s [Token],
    body: Option<&'s [Token]>,
}

fn has_any(source: &Source, tokens: &[Token], words: &[&str]) -> bool {
    tokens.iter().any(|token| words.iter().any(|word| source.text(token) == word.as_bytes()))
}

/// Looks through namespaces and `extern "C"` blocks.
fn statements<'s>(source: &Source, tokens: &'s [Token]) -> Vec<Statement<'s>> {
    let mut found = Vec::new();
    let (mut start, mut opening, mut depth) = (0, 0, 0);
    for (index, token) in tokens.iter().enumerate() {
        match (source.text(token), depth) {
            (b"{", 0) => {
                let head = &tokens[start..index];
                if has_any(source, head, &["namespace"])
                    || head.last().is_some_and(|last| source.text(last) == b"\"C\"")
                {
                    start = index + 1;
                } else {
                    (opening, depth) = (index, 1);
                }
            }
            (b"{", _) => depth += 1,
            (b";" | b"}", 0) => {
                found.push(Statement { head: &tokens[start..index], body: None });
                start = index + 1;
            }
            (b"}", 1) => {
                found.push(Statement {
                    head: &tokens[start..opening],
                    body: Some(&tokens[opening + 1..index]),
                });
                (start, depth) = (index + 1, 0);
            }
            (b"}", _) => depth -= 1,
            _ => {}
        }
    }
    found
}

/// The index of the word before a function's parameters.
fn function_name(source: &Source, head: &[Token]) -> Option<usize> {
    let mut depth = 0;
    let opening = head.iter().enumerate().position(|(index, token)| {
        let text = source.text(token);
        depth += i32::from(text == b"(") - i32::from(text == b")");
        let is_specifier =
            || has_any(source, &head[index - 1..index], &["__attribute__", "alignas", "decltype"]);
        text == b"=" && depth == 0 || text == b"(" && depth == 1 && index > 0 && !is_specifier()
    })?;
    (source.text(&head[opening]) == b"(").then(|| opening - 1)
}

fn declared<'s>(source: &Source, head: &'s [Token], body: Option<&[Token]>) -> Option<(&'s Token, Kind)> {
    let is_name = |token: &&Token| is_word(source.text(token)[0]) && source.text(token) != b"final";
    let last_name_before = |marks: &[&str]| {
        let end = head.iter().position(|token| has_any(source, std::slice::from_ref(token), marks));
        head[..end.unwrap_or(head.len())].iter().rfind(is_name)
    };
    match (function_name(source, head), body) {
        (Some(name), Some(_)) => Some((&head[name], Kind::Function)),
        (Some(_), None) => None,
        (None, Some(members))
            if has_any(source, head, &["class", "struct"]) && !has_any(source, head, &["="]) =>
        {
            Some((last_name_before(&[":"])?, Kind::Class(key_function(source, members))))
        }
        // Two words are a type and a name, unless they declare a class.
        _ if head.len() < 2
            || head.len() == 2 && has_any(source, head, &["class", "struct", "union", "enum"]) =>
        {
            None
        }
        _ => Some((last_name_before(&["=", "[", ","])?, Kind::Variable)),
    }
}

fn key_function(source: &Source, members: &[Token]) -> Option<(String, u32)> {
    statements(source, members).into_iter().find_map(|Statement { head, body }| {
        let is_virtual = has_any(source, head, &["virtual", "override", "final"]);
        let is_settled = head.len() > 2 && source.text(&head[head.len() - 2]) == b"="
            || has_any(source, head, &["inline"]);
        let name = function_name(source, head).filter(|_| is_virtual && body.is_none() && !is_settled)?;
        let tilde = if name > 0 && source.text(&head[name - 1]) == b"~" { "~" } else { "" };
        Some((format!("{tilde}{}", String::from_utf8_lossy(source.text(&head[name]))), head[name].line))
    })
}
