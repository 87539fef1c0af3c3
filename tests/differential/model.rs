//! A case: a few files that define and use a few symbols, and their place on the command line.
//!
//! Every name in a case starts with its stem, such as `case07`. So many cases can share a link without
//! meeting, and a message or an export can be traced to its case.

use std::fmt::{self, Display};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Program,
    Pie,
    Library,
}

/// What the cases of one link have in common.
#[derive(Clone, Debug)]
pub struct Setup {
    pub output: Output,
    pub options: Vec<&'static str>,
    /// The nodes of the version script, if there is one. Each case adds its own patterns.
    pub nodes: Vec<Node>,
    pub patterns: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// Empty for the anonymous node.
    pub name: &'static str,
    pub parents: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    pub node: usize,
    pub is_local: bool,
    pub text: String,
}

#[derive(Clone)]
pub struct Case {
    pub number: usize,
    pub line: Vec<Item>,
    /// Libraries that no link sees, unless another library needs them.
    pub dependencies: Vec<File>,
    /// Libraries that are loaded before and after an output that is itself a library.
    pub neighbours: [Option<File>; 2],
    pub patterns: Vec<Pattern>,
}

#[derive(Clone)]
pub enum Item {
    Object(File),
    Archive {
        name: String,
        members: Vec<File>,
        is_whole: bool,
    },
    Library {
        file: File,
        as_needed: bool,
    },
    /// An earlier archive, named once more.
    Again(String),
    Group(Vec<Item>),
}

#[derive(Clone)]
pub struct File {
    pub name: String,
    /// Unique in its link. The file reports it when it is initialized.
    pub tag: u32,
    pub entries: Vec<Entry>,
    /// A library's `DT_NEEDED`. Its versioned references name the first.
    pub needs: Vec<String>,
}

/// A file's definition of a symbol or reference to it, and the file's own use of that symbol.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// With any `@VERSION` or `@@VERSION`. A definition may have several, and its file uses the first.
    pub names: Vec<String>,
    pub kind: Kind,
    pub form: Form,
    pub is_weak: bool,
    pub visibility: u8,
    pub size: u64,
    pub access: Access,
    /// Unique in its link. It is the value of a definition, and labels what the use has found.
    pub tag: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Function,
    Ifunc,
    Variable,
    ThreadLocal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Reference,
    Definition,
    /// In an object, a common symbol. In a library, a variable in `.bss`.
    Common,
    Comdat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Got,
    /// A pointer in writable data.
    Pointer,
    /// An address in an instruction, which may need a copy relocation or a canonical PLT entry.
    Direct,
    Call,
    /// From a section that nothing uses.
    Dead,
    None,
}

pub fn stem(number: usize) -> String {
    format!("case{number:02}")
}

/// The numbers of the cases whose stems are in `text`.
pub fn cases_in(text: &str) -> impl Iterator<Item = usize> {
    text.split("case").skip(1).filter_map(|rest| rest.get(..2)?.parse().ok())
}

impl Setup {
    /// Each node names at most `most_parents` of its parents.
    pub fn version_script(&self, cases: &[&Case], most_parents: usize) -> String {
        let patterns = || self.patterns.iter().chain(cases.iter().flat_map(|case| &case.patterns));
        let mut script = String::new();
        for (index, node) in self.nodes.iter().enumerate() {
            script += &format!("{} {{", node.name);
            for (label, is_local) in [(" global:", false), (" local:", true)] {
                let chosen =
                    patterns().filter(|pattern| (pattern.node, pattern.is_local) == (index, is_local));
                let list: String = chosen.map(|pattern| format!(" {};", pattern.text)).collect();
                script += &if list.is_empty() { list } else { format!("{label}{list}") };
            }
            script += &format!(" }} {};\n", node.parents[..node.parents.len().min(most_parents)].join(" "));
        }
        script
    }
}

impl Item {
    pub fn add_arguments(&self, arguments: &mut Vec<String>) {
        let mut add = |words: &[&str]| arguments.extend(words.iter().map(|&word| word.to_owned()));
        match self {
            Self::Archive { name, is_whole: true, .. } => {
                add(&["--whole-archive", name, "--no-whole-archive"])
            }
            Self::Library { file, as_needed: true } => add(&["--as-needed", &file.name, "--no-as-needed"]),
            Self::Object(File { name, .. })
            | Self::Library { file: File { name, .. }, .. }
            | Self::Archive { name, .. }
            | Self::Again(name) => add(&[name]),
            Self::Group(items) => {
                add(&["--start-group"]);
                items.iter().for_each(|item| item.add_arguments(arguments));
                arguments.push("--end-group".into());
            }
        }
    }

    fn files(&self) -> Vec<&File> {
        match self {
            Self::Object(file) | Self::Library { file, .. } => vec![file],
            Self::Archive { members, .. } => members.iter().collect(),
            Self::Again(_) => Vec::new(),
            Self::Group(items) => items.iter().flat_map(Self::files).collect(),
        }
    }

    fn files_mut(&mut self) -> Vec<&mut File> {
        match self {
            Self::Object(file) | Self::Library { file, .. } => vec![file],
            Self::Archive { members, .. } => members.iter_mut().collect(),
            Self::Again(_) => Vec::new(),
            Self::Group(items) => items.iter_mut().flat_map(Self::files_mut).collect(),
        }
    }
}

impl File {
    /// What facts call one of its entries.
    pub fn label(&self, entry: &Entry) -> String {
        format!("{} ({} of {})", entry.symbol(), entry.tag - self.tag, self.name)
    }

    pub fn is_library(&self) -> bool {
        self.name.ends_with(".so")
    }
}

impl Entry {
    /// The first name, without its version.
    pub fn symbol(&self) -> &str {
        self.names[0].split('@').next().unwrap()
    }
}

impl Case {
    pub fn new(number: usize, line: Vec<Item>) -> Self {
        Self { number, line, dependencies: Vec::new(), neighbours: [None, None], patterns: Vec::new() }
    }

    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = Vec::new();
        self.line.iter().for_each(|item| item.add_arguments(&mut arguments));
        arguments
    }

    /// The items of the line, with those of a group in its place.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.line.iter().flat_map(|item| match item {
            Item::Group(items) => &items[..],
            _ => std::slice::from_ref(item),
        })
    }

    pub fn items_mut(&mut self) -> impl Iterator<Item = &mut Item> {
        self.line.iter_mut().flat_map(|item| match item {
            Item::Group(items) => &mut items[..],
            _ => std::slice::from_mut(item),
        })
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.line
            .iter()
            .flat_map(Item::files)
            .chain(&self.dependencies)
            .chain(self.neighbours.iter().flatten())
    }

    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut File> {
        let others = self.dependencies.iter_mut().chain(self.neighbours.iter_mut().flatten());
        self.line.iter_mut().flat_map(Item::files_mut).chain(others)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&File, &Entry)> {
        self.files().flat_map(|file| file.entries.iter().map(move |entry| (file, entry)))
    }
}

impl Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "{}", self.arguments().join(" "))?;
        for file in self.files().filter(|file| !file.entries.is_empty() || !file.needs.is_empty()) {
            let needs: String = file.needs.iter().map(|name| format!(" needs {name}")).collect();
            write!(formatter, "  {}{needs}:", file.name)?;
            for Entry { names, kind, form, is_weak, visibility, size, access, .. } in &file.entries {
                let strength = if *is_weak { "weak " } else { "" };
                let visibility = ["", "internal ", "hidden ", "protected "][usize::from(*visibility)];
                let names = names.join("=");
                write!(formatter, " {names} ({strength}{visibility}{kind:?} {form:?}, {size}, {access:?})")?;
            }
            writeln!(formatter)?;
        }
        Ok(())
    }
}
