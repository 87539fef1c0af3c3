//! Generates cases of symbol resolution: strength, visibility, common and thread-local symbols, ifuncs,
//! versions, COMDAT groups, archives, shared libraries and their order.

use crate::library_file::{VERSIONS, is_versioned};
use crate::model::*;
use fastrand::Rng;
use relink_elf as elf;

/// Chooses by weight.
pub fn pick<T: Copy>(random: &mut Rng, choices: &[(u32, T)]) -> T {
    let mut rest = random.u32(..choices.iter().map(|(weight, _)| weight).sum::<u32>());
    let is_chosen = |(weight, _): &&(u32, T)| rest.checked_sub(*weight).map(|less| rest = less).is_none();
    choices.iter().find(is_chosen).unwrap().1
}

pub fn chance(random: &mut Rng, percent: u32) -> bool {
    random.u32(..100) < percent
}

pub fn setup(random: &mut Rng) -> Setup {
    let output = pick(random, &[(1, Output::Program), (1, Output::Pie), (1, Output::Library)]);
    let own: &[_] = match output {
        Output::Library => &[(12, "-Bsymbolic"), (12, "-Bsymbolic-functions"), (20, "--no-undefined")],
        _ => &[(20, "--export-dynamic"), (15, "--allow-shlib-undefined")],
    };
    let any = [(35, "--gc-sections"), (12, "--allow-multiple-definition"), (8, "--exclude-libs=ALL")];
    let options = own.iter().chain(&any).filter(|(percent, _)| chance(random, *percent));
    let options = options.map(|&(_, option)| option).collect();
    let has_script = output == Output::Library || random.bool();
    let nodes = VERSIONS.into_iter().filter(|_| has_script).map(|name| Node { name, parents: Vec::new() });
    Setup { output, options, nodes: nodes.collect(), patterns: Vec::new() }
}

/// How likely each feature is in one case. Most cases have only some, or few of them would link.
struct Mix {
    weak: u32,
    hidden: u32,
    versioned: u32,
    comdat: u32,
    common: u32,
    ifunc: u32,
    libraries: u32,
    archives: u32,
}

pub struct Generator<'a> {
    random: &'a mut Rng,
    output: Output,
    number: usize,
    symbols: Vec<(String, Kind)>,
    mix: Mix,
    files: u32,
}

pub fn case(random: &mut Rng, setup: &Setup, number: usize) -> Case {
    Generator::new(random, setup, number).case()
}

impl<'a> Generator<'a> {
    pub fn new(random: &'a mut Rng, setup: &Setup, number: usize) -> Self {
        let count = pick(random, &[(4, 1), (3, 2), (2, 3), (1, 4)]);
        let kinds = [(4, Kind::Function), (4, Kind::Variable), (1, Kind::ThreadLocal)];
        let symbols =
            ('a'..).take(count).map(|letter| (format!("{}_{letter}", stem(number)), pick(random, &kinds)));
        let symbols = symbols.collect();
        let mut sometimes = |percent, level| if chance(random, percent) { level } else { 0 };
        let mix = Mix {
            weak: sometimes(70, 45),
            hidden: sometimes(25, 25),
            versioned: sometimes(25, 45),
            comdat: sometimes(20, 50),
            common: sometimes(35, 50),
            ifunc: sometimes(10, 50),
            libraries: sometimes(60, 4),
            archives: sometimes(75, 5),
        };
        Self { random, output: setup.output, number, symbols, mix, files: 0 }
    }

    fn chance(&mut self, percent: u32) -> bool {
        chance(self.random, percent)
    }

    fn case(mut self) -> Case {
        let mut line = Vec::new();
        for _ in 0..self.random.usize(1..=4) {
            let item = self.item();
            line.push(item);
        }
        // The object that starts things off usually comes first.
        let place = if self.chance(80) { 0 } else { self.random.usize(..=line.len()) };
        line.insert(place, Item::Object(self.file("o", 10)));
        for index in (0..line.len()).rev() {
            if let Item::Archive { name, is_whole: false, .. } = &line[index]
                && self.chance(12)
            {
                line.insert(self.random.usize(index + 1..=line.len()), Item::Again(name.clone()));
            }
        }
        if self.chance(15) {
            let start = self.random.usize(..line.len());
            let group = line.drain(start..self.random.usize(start + 1..=line.len())).collect();
            line.insert(start, Item::Group(group));
        }
        let mut case = Case::new(self.number, line);
        if self.mix.libraries > 0 && self.chance(20) {
            case.dependencies.push(self.file("so", 80));
        }
        if self.output == Output::Library {
            case.neighbours = [(30, 70), (75, 100)]
                .map(|(percent, defined)| self.chance(percent).then(|| self.file("so", defined)));
        }
        self.connect_libraries(&mut case);
        case
    }

    fn item(&mut self) -> Item {
        match pick(self.random, &[(2, "o"), (self.mix.archives, "a"), (self.mix.libraries, "so")]) {
            "o" => Item::Object(self.file("o", 65)),
            "so" => Item::Library { file: self.file("so", 75), as_needed: self.random.bool() },
            _ => {
                let members: Vec<_> = (0..self.random.usize(1..=3)).map(|_| self.file("o", 70)).collect();
                Item::Archive { name: members[0].name.replace(".o", ".a"), members, is_whole: self.chance(6) }
            }
        }
    }

    /// Makes some libraries need later ones. Only a library that needs a versioned one can ask for a version.
    fn connect_libraries(&mut self, case: &mut Case) {
        let neighbours = case.neighbours.iter().flatten().count();
        let mut libraries: Vec<_> = case.files_mut().filter(|file| file.is_library()).collect();
        let linked = libraries.len() - neighbours;
        for user in 0..libraries.len() {
            let needed = (linked > 0).then(|| self.random.usize(..linked)).filter(|&needed| needed != user);
            let needed = needed.filter(|_| user < linked && self.chance(60));
            let needed =
                needed.map(|needed| (libraries[needed].name.clone(), is_versioned(libraries[needed])));
            if !needed.as_ref().is_some_and(|&(_, is_versioned)| is_versioned) {
                for entry in libraries[user].entries.iter_mut().filter(|entry| entry.form == Form::Reference)
                {
                    entry.names = vec![entry.symbol().into()];
                }
            }
            libraries[user].needs.extend(needed.map(|(name, _)| name));
        }
    }

    /// `defined` is the chance that it defines a symbol which it mentions.
    fn file(&mut self, extension: &str, defined: u32) -> File {
        let mut file = empty_file(self.number, self.files, extension);
        self.files += 1;
        let mut symbols = self.symbols.clone();
        self.random.shuffle(&mut symbols);
        for (index, (name, kind)) in symbols.into_iter().enumerate() {
            if index > 0 && defined < 100 && self.chance(45) {
                continue;
            }
            let is_defined = self.chance(defined);
            let entry = self.entry(&file, &name, kind, is_defined);
            // An old version often stands beside the default one.
            let has_twin = entry.names[0].ends_with("@@V2") && self.chance(40);
            file.entries.push(entry);
            if has_twin {
                let twin =
                    Entry { names: vec![format!("{name}@V1")], ..file.entries.last().unwrap().clone() };
                file.entries.push(Entry { tag: twin.tag + 1, ..twin });
            }
        }
        file
    }

    fn entry(&mut self, file: &File, name: &str, mut kind: Kind, is_defined: bool) -> Entry {
        let is_library = file.is_library();
        let form = match is_defined {
            false => Form::Reference,
            true if kind != Kind::Function && self.chance(self.mix.common) => Form::Common,
            true if !is_library && self.chance(self.mix.comdat) => Form::Comdat,
            true => Form::Definition,
        };
        if (kind, form) == (Kind::Function, Form::Definition) && self.chance(self.mix.ifunc) {
            kind = Kind::Ifunc;
        }
        let is_weak = match form {
            Form::Reference => self.chance(self.mix.weak / 2),
            Form::Common if !is_library => false,
            Form::Comdat => self.chance(85),
            _ => self.chance(self.mix.weak),
        };
        let visibility = match self.chance(self.mix.hidden) {
            true if !is_library => pick(self.random, &[(3, elf::STV_HIDDEN), (2, elf::STV_PROTECTED)]),
            true if is_defined && self.chance(30) => elf::STV_PROTECTED,
            _ => elf::STV_DEFAULT,
        };
        let mut names = vec![name.to_owned()];
        if (is_library || matches!(form, Form::Reference | Form::Definition))
            && self.chance(self.mix.versioned)
        {
            let version = match form {
                Form::Reference => pick(self.random, &[(1, "@V1"), (1, "@V2")]),
                _ => pick(self.random, &[(2, "@V1"), (1, "@V2"), (2, "@@V1"), (3, "@@V2")]),
            };
            // `.symver f, f@V` leaves both names.
            names.truncate(usize::from(is_defined && !is_library && self.chance(25)));
            names.push(format!("{name}{version}"));
        }
        let size = pick(self.random, &[(4, 8), (1, 4), (1, 16)]);
        let tag = file.tag + 1 + file.entries.len() as u32;
        let mut entry = Entry { names, kind, form, is_weak, visibility, size, access: Access::None, tag };
        entry.access = access(self.random, &entry, self.output);
        entry
    }
}

pub fn empty_file(number: usize, index: u32, extension: &str) -> File {
    let (name, tag) =
        (format!("{}_{index}.{extension}", stem(number)), (number as u32 + 1) << 12 | index << 4);
    File { name, tag, entries: Vec::new(), needs: Vec::new() }
}

/// One of the ways in which a compiler might use the symbol.
pub fn access(random: &mut Rng, entry: &Entry, output: Output) -> Access {
    let is_reference = entry.form == Form::Reference;
    let may_be_null = is_reference && entry.is_weak;
    let is_function = matches!(entry.kind, Kind::Function | Kind::Ifunc);
    let may_be_direct = match output {
        Output::Program => true,
        Output::Pie => !(may_be_null || is_reference && is_function),
        Output::Library => !may_be_null && entry.visibility == elf::STV_HIDDEN,
    };
    let has_address = entry.kind != Kind::ThreadLocal;
    let weight = |is_possible: bool, weight| if is_possible { weight } else { 0 };
    pick(
        random,
        &[
            // Code cannot tell that a thread-local variable is missing.
            (weight(has_address || !may_be_null, 8), Access::Got),
            (weight(has_address, 3), Access::Pointer),
            (weight(has_address && may_be_direct, 5), Access::Direct),
            (weight(is_function && !may_be_null, 6), Access::Call),
            (2, Access::Dead),
            (if is_reference { 1 } else { 10 }, Access::None),
        ],
    )
}
