//! The names of pieces and of their owners, and what paths and mangled names tell of a library or crate.

use foldhash::HashMap;
use relink_diagnostic::demangle;
use std::borrow::Cow;
use std::path::{Component, Path};

/// An index into [`Owners`].
pub type Owner = u32;

pub const UNKNOWN: Owner = 0;
pub const LINKER: Owner = 1;
pub const PADDING: Owner = 2;

/// The library of the objects that are in none.
const PROGRAM: &str = "[program]";

/// Each owner is a library and an object in it, or else a crate and a module.
pub struct Owners {
    pub names: Vec<[String; 2]>,
    ids: HashMap<[String; 2], Owner>,
}

/// What a file's name says of the code in it.
#[derive(Clone, Copy)]
pub struct Origin {
    pub owner: Owner,
    /// The compiler made the file up, as with a Rust codegen unit, so any other clue is better.
    pub is_vague: bool,
}

impl Owners {
    pub fn new() -> Self {
        let mut owners = Self { names: Vec::new(), ids: HashMap::default() };
        for name in ["[unknown]", "[linker]", "[padding]"] {
            owners.get(name, name);
        }
        owners
    }

    pub fn get(&mut self, library: &str, object: &str) -> Owner {
        *self.ids.entry([library.to_owned(), object.to_owned()]).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() as Owner - 1
        })
    }

    fn exact(&mut self, library: &str, object: &str) -> Origin {
        Origin { owner: self.get(library, object), is_vague: false }
    }

    fn vague(&mut self, library: &str, object: &str) -> Origin {
        Origin { owner: self.get(library, object), is_vague: true }
    }

    /// For a path, or an `ARCHIVE(MEMBER)`, in a map.
    pub fn of_linked_file(&mut self, file: &str) -> Origin {
        let (archive, object) = match file.strip_suffix(')').and_then(|file| file.rsplit_once('(')) {
            Some((archive, member)) => (Some(file_name(archive)), member),
            None => (None, file),
        };
        let name = file_name(object);
        if name.ends_with(".rcgu.o") {
            let name = name.split(['-', '.']).next().unwrap_or(name);
            return self.vague(name, name);
        }
        if let Some(archive) = archive {
            // Cargo puts a hash in the name of a crate's archive.
            let stem = archive.strip_prefix("lib").filter(|_| archive.ends_with(".rlib"));
            return self
                .exact(stem.and_then(|stem| stem.split(['-', '.']).next()).unwrap_or(archive), object);
        }
        // These names differ in every build: gcc's `ccXXXXXX.o`, clang's `main-XXXXXX.o`, and LTO's.
        let is_temporary = Path::new(object).parent().is_some_and(|folder| folder.ends_with("tmp"))
            && (name.starts_with("cc") || name.rsplit_once('-').is_some_and(|(_, end)| end.len() == 8));
        if is_temporary || [".ltrans", ".lto.", "lto-llvm", "lto.tmp"].iter().any(|part| name.contains(part))
        {
            return self.vague(PROGRAM, "[temporary object]");
        }
        // The compiler's driver adds these, by long paths.
        if object.starts_with('/') && name.trim_start_matches(['S', 'r', 'g']).starts_with("crt") {
            return self.exact("[start-up files]", name);
        }
        self.exact(PROGRAM, &tidy(object))
    }

    /// For the name of a compilation unit, without the folders that all have in common. Debug info does not say
    /// which library a source went into, so its first folder stands for that.
    pub fn of_source(&mut self, path: &str) -> Origin {
        if let Some((root, unit)) = path.split_once("/@/") {
            let name = crate_of_codegen_unit(unit).unwrap_or(root);
            return self.vague(name, name);
        }
        if path == "<artificial>" {
            return self.vague(PROGRAM, "[temporary object]");
        }
        let path = tidy(path);
        let library = path.split_once('/').map_or(PROGRAM.to_owned(), |(folder, _)| format!("{folder}/"));
        self.exact(&library, &path)
    }

    /// For an `STT_FILE` symbol, which has no folder. The library is that of `vague`, a vague origin's owner.
    pub fn of_file_symbol(&mut self, name: &str, vague: Owner) -> Origin {
        let library = self.names[vague as usize][0].clone();
        match crate_of_codegen_unit(name) {
            Some(name) => self.vague(name, name),
            None if name.contains('.') && name != "ld-temp.o" => self.exact(&library, file_name(name)),
            None => Origin { owner: UNKNOWN, is_vague: true },
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `app.HASH-cgu.0` is of the crate `app`.
fn crate_of_codegen_unit(unit: &str) -> Option<&str> {
    unit.split('.').next().filter(|_| unit.contains("-cgu."))
}

/// A path without `.` and `..`, even at its start.
pub fn tidy(path: &str) -> String {
    let mut tidy = std::path::PathBuf::new();
    for component in Path::new(path).components() {
        match component {
            Component::ParentDir => _ = tidy.pop(),
            Component::CurDir => {}
            _ => tidy.push(component),
        }
    }
    tidy.to_string_lossy().into_owned()
}

/// A piece's name. C++ is demangled only when it is shown, since most names never are.
pub struct Name<'a> {
    pub text: Cow<'a, str>,
    pub is_rust: bool,
}

impl<'a> Name<'a> {
    /// A name loses the hash that Rust or ThinLTO gave it, so that it can be compared between builds.
    pub fn of_symbol(name: &'a [u8]) -> Self {
        let is_hash = |end: &[u8]| matches!(end, [b'1', b'7', b'h', digits @ .., b'E'] if digits.iter().all(u8::is_ascii_hexdigit));
        let has_hash = || name.windows(20).rev().take(32).any(is_hash);
        if name.starts_with(b"_R") || name.starts_with(b"_ZN") && has_hash() {
            let text = demangle(name);
            return Self { is_rust: text.as_bytes() != name, text: text.into() };
        }
        let suffix = memchr::memchr_iter(b'.', name).find(|&dot| name[dot..].starts_with(b".llvm."));
        Self { text: String::from_utf8_lossy(&name[..suffix.unwrap_or(name.len())]), is_rust: false }
    }

    /// The crate of a Rust item, and its outermost module, such as `core` and `core::fmt`. A method belongs with
    /// its type, or with its trait if the type is a primitive or a parameter.
    pub fn crate_and_module(&self) -> Option<(&str, &str)> {
        let text = Some(&*self.text).filter(|_| self.is_rust)?;
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let colons = text
            .match_indices("::")
            .map(|(index, _)| index)
            .find(|&index| text[..index].ends_with(is_in_word));
        let Some(colons) = colons else { return Some(("core", "core")) };
        let start = text[..colons].trim_end_matches(is_in_word).len();
        let after = &text[colons + 2..];
        let rest = after.trim_start_matches(is_in_word);
        let is_module = after.starts_with(char::is_lowercase)
            && rest.strip_prefix("::").is_some_and(|rest| !rest.starts_with('{'));
        Some((&text[start..colons], &text[start..if is_module { text.len() - rest.len() } else { colons }]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rust_names_give_crate_and_module() {
        for (text, expected) in [
            ("core::fmt::write", ("core", "core::fmt")),
            ("app::main::{{closure}}", ("app", "app")),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", ("alloc", "alloc::vec")),
            ("<&T as core::fmt::Debug>::fmt", ("core", "core::fmt")),
            ("<app::Point>::new", ("app", "app")),
            ("<[u8]>::len", ("core", "core")),
        ] {
            assert_eq!(Name { text: text.into(), is_rust: true }.crate_and_module(), Some(expected));
        }
        assert!(!Name::of_symbol(b"_ZN7machine17handle_advance_pcEm").is_rust);
        assert!(!Name::of_symbol(b"_ZN2ns3addEii").is_rust && !Name::of_symbol(b"_Reset").is_rust);
    }
}
