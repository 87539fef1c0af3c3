//! Links cases, runs the output, and gathers the facts about each case.
//!
//! Cases share a link for as long as all goes well. One that a message names, when the link or the program
//! fails, is taken out and tried alone. If no message names one, the link is split in two. So every failure on
//! record is that of a case alone.

use crate::code::{REPORT_SIZE, START};
use crate::model::*;
use crate::{harness, library_file, object_file, resolution};
use object::read::elf::{Dyn, ElfFile64, Sym};
use relink_elf::{self as elf, LE};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// What a linker has made of a case. A key's first word says what kind of fact it is.
pub type Facts = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub struct Linker<'a> {
    pub program: &'a str,
    pub options: &'a [&'a str],
}

pub const RELINK: Linker = Linker { program: "../ld/ld", options: &[] };
pub const GNU_LD: Linker = Linker { program: "ld.bfd", options: &[] };
/// These options turn on what the others do by default.
pub const LLD: Linker =
    Linker { program: "ld.lld-22", options: &["--undefined-version", "--fortran-common", "--threads=1"] };

pub struct Workshop<'a> {
    test: &'a harness::Case<'a>,
    folder: PathBuf,
    pub links: Cell<usize>,
    /// What the last link or program printed as errors and warnings.
    pub messages: RefCell<String>,
}

pub fn is_refused(facts: &Facts) -> bool {
    facts.contains_key("link")
}

pub fn works(facts: &Facts) -> bool {
    !is_refused(facts) && !facts.contains_key("run")
}

impl<'a> Workshop<'a> {
    pub fn new(test: &'a harness::Case<'a>) -> Self {
        test.write("start.s", START).run("as start.s -o start.o");
        // It makes every program a dynamic one, whose thread-locals and ifuncs the dynamic linker sets up.
        test.write(
            "base.so",
            library_file::library(&File { name: "base.so".into(), ..resolution::empty_file(99, 0, "") }),
        );
        Self { test, folder: test.project.path(""), links: Cell::new(0), messages: RefCell::default() }
    }

    pub fn write(&self, setup: &Setup, case: &Case) {
        let write = |name: &str, bytes: Vec<u8>| std::fs::write(self.folder.join(name), bytes).unwrap();
        for item in case.items() {
            match item {
                Item::Object(file) => write(&file.name, object_file::object(file, setup.output)),
                Item::Archive { name, members, .. } => {
                    write(name, object_file::archive(members, setup.output))
                }
                _ => {}
            }
        }
        case.files()
            .filter(|file| file.is_library())
            .for_each(|file| write(&file.name, library_file::library(file)));
    }

    /// The facts about each case, by its number. The cases' files must have been written.
    pub fn facts(&self, linker: Linker, setup: &Setup, cases: &[&Case]) -> BTreeMap<usize, Facts> {
        if cases.is_empty() {
            return BTreeMap::new();
        }
        let messages = match self.attempt(linker, setup, cases) {
            Ok(facts) => return facts,
            Err(messages) => messages,
        };
        let named: BTreeSet<usize> =
            messages.lines().filter(|line| !line.contains("warning: ")).flat_map(cases_in).collect();
        let (blamed, others): (Vec<&Case>, Vec<_>) =
            cases.iter().partition(|case| named.contains(&case.number));
        let parts: Vec<&[&Case]> = match blamed.len() {
            0 => cases.chunks(cases.len().div_ceil(2)).collect(),
            _ => blamed.chunks(1).chain([&others[..]]).collect(),
        };
        parts.into_iter().flat_map(|part| self.facts(linker, setup, part)).collect()
    }

    pub fn facts_of(&self, linker: Linker, setup: &Setup, case: &Case) -> Facts {
        self.facts(linker, setup, &[case]).into_values().next().unwrap()
    }

    /// A failure of several cases gives the messages. That of a single case is a fact.
    fn attempt(
        &self,
        linker: Linker,
        setup: &Setup,
        cases: &[&Case],
    ) -> Result<BTreeMap<usize, Facts>, String> {
        let mut facts: BTreeMap<_, _> = cases.iter().map(|case| (case.number, Facts::new())).collect();
        let outcome = self.link(linker, setup, cases).and_then(|()| {
            read_output(&self.test.bytes("output"), setup, &mut facts);
            read_reports(&self.run(setup, cases)?, cases, &mut facts);
            Ok(())
        });
        match (outcome, cases) {
            (Ok(()), _) => {}
            (Err(Failure { step, how, .. }), [case]) => {
                _ = facts.get_mut(&case.number).unwrap().insert(step.into(), how.into())
            }
            (Err(Failure { messages, .. }), _) => return Err(messages),
        }
        Ok(facts)
    }

    fn link(&self, linker: Linker, setup: &Setup, cases: &[&Case]) -> Result<(), Failure> {
        self.links.set(self.links.get() + 1);
        let program = if linker.program.contains('/') {
            self.folder.join(linker.program)
        } else {
            linker.program.into()
        };
        let mut command = Command::new(program);
        command.args(linker.options).args(&setup.options).args(["-o", "output", "-rpath-link", "."]);
        command.args(match setup.output {
            Output::Library => &["-shared"][..],
            Output::Pie => &["-pie", "-dynamic-linker", LOADER, "start.o", "base.so"],
            Output::Program => &["-dynamic-linker", LOADER, "start.o", "base.so"],
        });
        if !setup.nodes.is_empty() {
            // lld can read only one parent, and records none.
            let most_parents = if linker.program == LLD.program { 1 } else { usize::MAX };
            self.test.write("versions", setup.version_script(cases, most_parents));
            command.arg("--version-script=versions");
        }
        if linker.program != GNU_LD.program {
            command.arg("--error-limit=0");
        }
        command.env("RELINK_STATE_DIR", self.test.project.state_dir()).env("RELINK_LOG", "log");
        self.execute("link", command.args(cases.iter().flat_map(|case| case.arguments()))).map(drop)
    }

    fn run(&self, setup: &Setup, cases: &[&Case]) -> Result<Vec<u8>, Failure> {
        let mut command = Command::new(self.folder.join("output"));
        if setup.output == Output::Library {
            let side = |side: usize| {
                cases.iter().filter_map(move |case| Some(&*case.neighbours[side].as_ref()?.name))
            };
            let libraries: Vec<&str> = side(0).chain(["output"]).chain(side(1)).collect();
            command = Command::new("/bin/true");
            command.env("LD_PRELOAD", libraries.join(" "));
        }
        command.env("LD_LIBRARY_PATH", ".").env("LD_BIND_NOW", "1");
        self.execute("run", &mut command).map_err(|mut failure| {
            if cases.len() > 1 {
                // As under `ldd -r`, the dynamic linker then names every undefined symbol, and not only the first.
                let listing =
                    command.env("LD_TRACE_LOADED_OBJECTS", "1").env("LD_WARN", "1").output().unwrap();
                failure.messages += &String::from_utf8_lossy(&listing.stderr);
            }
            failure
        })
    }

    fn execute(&self, step: &'static str, command: &mut Command) -> Result<Vec<u8>, Failure> {
        command.current_dir(&self.folder).env("LC_ALL", "C").stdin(Stdio::null());
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A few cases send GNU ld into an endless loop. This fails only if the process has ended already.
        let seconds = Rlimit { current: Some(2), maximum: Some(2) };
        _ = prlimit(Some(Pid::from_child(&child)), Resource::Cpu, seconds);
        let output = child.wait_with_output().unwrap();
        let messages = String::from_utf8_lossy(&output.stderr).into_owned();
        self.messages.replace(messages.clone());
        let how = match output.status.code() {
            Some(0) => return Ok(output.stdout),
            Some(1 | 127) => "fails",
            _ => "crashes",
        };
        Err(Failure { step, how, messages })
    }
}

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

struct Failure {
    step: &'static str,
    how: &'static str,
    messages: String,
}

/// Adds what the output exports, imports and needs, and the versions that it defines.
fn read_output(bytes: &[u8], setup: &Setup, facts: &mut BTreeMap<usize, Facts>) {
    let file = ElfFile64::<LE>::parse(bytes).unwrap();
    let (sections, symbols) = (file.elf_section_table(), file.elf_dynamic_symbol_table());
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let string = |offset: u32| text(symbols.strings().get(offset).unwrap());
    let versions = sections.versions(LE, bytes).unwrap().unwrap_or_default();
    for (index, symbol) in symbols.enumerate() {
        let name = string(symbol.st_name(LE));
        let Some(facts) = cases_in(&name).next().and_then(|number| facts.get_mut(&number)) else { continue };
        let number = versions.version_index(LE, index);
        let Ok(version) = versions.version(number) else {
            facts.insert(format!("damaged {name}"), "it has a version that is not there".into());
            continue;
        };
        let marks = if number.is_hidden() || version.is_some_and(|version| version.file().is_some()) {
            "@"
        } else {
            "@@"
        };
        let name = match version {
            Some(version) => format!("{name}{marks}{}", text(version.name())),
            None if number.is_hidden() => name + "@",
            None => name,
        };
        let binding = if symbol.is_weak() { "weak" } else { "strong" };
        if symbol.is_undefined(LE) {
            facts.insert(format!("import {name}"), binding.into());
            continue;
        }
        let (kind, visibility, size) = (symbol.st_type(), symbol.st_visibility(), symbol.st_size(LE));
        if let Some((plain, _)) = name.split_once("@@") {
            let has_default = facts.keys().any(|key| key.starts_with(&format!("export {plain}@@")));
            facts.extend(has_default.then(|| (format!("twice {plain}"), "a default".into())));
        }
        let is_new = facts.insert(
            format!("export {name}"),
            format!("{binding}, type {kind}, visibility {visibility}, size {size}"),
        );
        facts.extend(is_new.map(|_| (format!("twice {name}"), "exported".into())));
    }
    let tags = sections.dynamic(LE, bytes).unwrap().map_or(&[][..], |(tags, _)| tags);
    for tag in tags.iter().filter(|tag| tag.tag32(LE) == Some(elf::DT_NEEDED)) {
        let name = string(tag.val32(LE).unwrap());
        if let Some(facts) = cases_in(&name).next().and_then(|number| facts.get_mut(&number)) {
            *facts.entry("needs".into()).or_default() += &format!("{name} ");
        }
    }
    if let Some((mut definitions, _)) = sections.gnu_verdef(LE, bytes).unwrap() {
        while let Some((_, mut names)) = definitions.next().unwrap() {
            let mut names = std::iter::from_fn(|| Some(string(names.next().unwrap()?.vda_name.get(LE))));
            let (name, parents) = (names.next().unwrap(), names.collect::<BTreeSet<_>>());
            // A program's symbols can bring further versions, which belong to no one case.
            for facts in facts.values_mut().filter(|_| setup.nodes.iter().any(|node| node.name == name)) {
                facts.insert(format!("version {name}"), format!("after {parents:?}"));
            }
        }
    }
}

/// Adds which files have run, which definition each use has found, and which uses have found one address.
fn read_reports(bytes: &[u8], cases: &[&Case], facts: &mut BTreeMap<usize, Facts>) {
    let word = |report: &[u8], index: usize| u64::from_le_bytes(report[8 * index..][..8].try_into().unwrap());
    let reports: BTreeMap<u32, (u64, u32)> = bytes
        .chunks(REPORT_SIZE)
        .map(|report| (word(report, 0) as u32, (word(report, 1), word(report, 2) as u32)))
        .collect();
    for case in cases {
        let facts = facts.get_mut(&case.number).unwrap();
        for file in case.files().filter(|file| reports.contains_key(&file.tag)) {
            facts.insert(format!("loaded {}", file.name), "yes".into());
        }
        let mut first_uses = BTreeMap::new();
        for (file, entry) in case.entries() {
            let Some(&(address, value)) = reports.get(&entry.tag) else { continue };
            let user = file.label(entry);
            let found = match case.entries().find(|(_, entry)| entry.tag == value) {
                Some((file, definition)) => file.label(definition),
                None if (address, value) == (0, 0) => "nothing".into(),
                None => value.to_string(),
            };
            if address != 0 {
                let first = first_uses.entry(address).or_insert(user.clone());
                facts.extend((*first != user).then(|| (format!("address {user}"), first.clone())));
            }
            facts.insert(format!("value {user}"), found);
        }
    }
}
