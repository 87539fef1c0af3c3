//! Generates cases of version scripts: exact names, globs, `extern` blocks, the precedence of nodes and of
//! `global` and `local`, dependencies between nodes, and `.symver`.

use crate::model::*;
use crate::resolution::{access, chance, empty_file, pick};
use fastrand::Rng;
use relink_elf as elf;

pub fn setup(random: &mut Rng) -> Setup {
    let names: &[&str] =
        pick(random, &[(2, &[""][..]), (1, &["V1"]), (4, &["V1", "V2"]), (4, &["V1", "V2", "V3"])]);
    let node = |index: usize| Node {
        name: names[index],
        parents: names[..index].iter().copied().filter(|_| random.bool()).collect(),
    };
    let nodes = (0..names.len()).map(node).collect();
    let output = pick(random, &[(10, Output::Library), (1, Output::Pie), (1, Output::Program)]);
    let mut options = if output == Output::Library { vec![] } else { vec!["--export-dynamic"] };
    options.extend(chance(random, 25).then_some("--gc-sections"));
    let mut setup = Setup { output, options, nodes, patterns: Vec::new() };
    // These match the symbols of every case. Each has its chance of being there, and then of being local.
    for (text, present, local) in [
        ("*", 65, 75),
        ("*_a", 15, 50),
        ("case*", 10, 50),
        ("_Z*", 10, 50),
        (r#"extern "C++" { *; }"#, 6, 50),
        (r#"extern "C++" { *::b*; }"#, 12, 50),
    ] {
        let is_local = chance(random, local);
        for _ in 0..usize::from(chance(random, present)) * pick(random, &[(4, 1), (1, 2)]) {
            setup.patterns.push(Pattern { node: random.usize(..names.len()), is_local, text: text.into() });
        }
    }
    setup
}

pub fn case(random: &mut Rng, setup: &Setup, number: usize) -> Case {
    let mut files = [0, 1].map(|index| empty_file(number, index, "o"));
    let mut rival = empty_file(number, 2, "so");
    let (stem, mut patterns) = (stem(number), Vec::new());
    for letter in ['a', 'b'].into_iter().take(random.usize(1..=2)) {
        let kind = pick(random, &[(3, Kind::Function), (1, Kind::Variable)]);
        let (name, demangled) = match (chance(random, 35), kind) {
            (false, _) => (format!("{stem}_{letter}"), format!("{stem}_{letter}")),
            (true, Kind::Function) => {
                (format!("_ZN6{stem}1{letter}EiPKc"), format!("{stem}::{letter}(int, char const*)"))
            }
            (true, _) => (format!("_ZN6{stem}1{letter}E"), format!("{stem}::{letter}")),
        };
        let add = |random: &mut Rng, file: &mut File, suffixes: &[String], form| {
            let is_plain = file.is_library() || form == Form::Reference;
            let visibility = [(18, elf::STV_DEFAULT), (1, elf::STV_PROTECTED), (1, elf::STV_HIDDEN)];
            let mut entry = Entry {
                names: suffixes.iter().map(|suffix| format!("{name}{suffix}")).collect(),
                kind,
                form,
                is_weak: !is_plain && chance(random, 20),
                visibility: if is_plain { elf::STV_DEFAULT } else { pick(random, &visibility) },
                size: 8,
                access: Access::None,
                tag: file.tag + 1 + file.entries.len() as u32,
            };
            entry.access = access(random, &entry, setup.output);
            file.entries.push(entry);
        };
        let definitions = definitions(random, setup);
        for suffixes in &definitions {
            let file = &mut files[usize::from(chance(random, 15))];
            add(random, file, suffixes, Form::Definition);
        }
        if !files[1].entries.iter().any(|entry| entry.symbol() == name) && chance(random, 60) {
            let defined = random.choice(definitions.concat()).unwrap().replace("@@", "@");
            let suffix = if random.bool() || defined == "@" { String::new() } else { defined };
            add(random, &mut files[1], &[suffix], Form::Reference);
        }
        // It takes the place of whatever is exported and preemptible.
        add(random, &mut rival, &[String::new()], Form::Definition);
        for _ in 0..pick(random, &[(2, 0), (4, 1), (3, 2), (2, 3)]) {
            let (node, is_local) = (random.usize(..setup.nodes.len()), chance(random, 35));
            patterns.push(Pattern { node, is_local, text: pattern(random, &stem, &name, &demangled) });
        }
    }
    let mut case = Case { patterns, ..Case::new(number, files.map(Item::Object).into()) };
    if setup.output == Output::Library {
        case.neighbours[random.usize(..2)] = Some(rival);
    }
    case
}

/// The definitions of one name, each as the suffixes of the symbols at its address.
fn definitions(random: &mut Rng, setup: &Setup) -> Vec<Vec<String>> {
    let mut versions: Vec<_> =
        setup.nodes.iter().map(|node| node.name).filter(|name| !name.is_empty()).collect();
    random.shuffle(&mut versions);
    // The base version, and one that no node defines.
    for (percent, version) in [(6, ""), (2, "V9")] {
        if chance(random, percent) {
            versions.insert(0, version);
        }
    }
    // `1` and `2` stand for two versions.
    let forms: [(u32, &[&[&str]]); 12] = [
        (30, &[&[""]]),
        (4, &[&["@@1"]]),
        (3, &[&["@1"]]),
        (5, &[&["@1"], &["@@2"]]),
        (2, &[&["@1"], &["@2"]]),
        (2, &[&["@1", "@@2"]]),
        (3, &[&["", "@1"]]),
        (2, &[&["", "@@1"]]),
        (3, &[&[""], &["@1"]]),
        (2, &[&["", "@1"], &["@@2"]]),
        (1, &[&["", "@1", "@2"]]),
        (1, &[&["@@1"], &["@@2"]]),
    ];
    let spell = |suffix: &&str| match suffix.strip_suffix(['1', '2']) {
        Some(marks) => Some(format!("{marks}{}", versions.get(usize::from(suffix.ends_with('2')))?)),
        None => Some(String::new()),
    };
    let spelled = pick(random, &forms).iter().map(|suffixes| suffixes.iter().map(spell).collect());
    spelled.collect::<Option<_>>().unwrap_or(vec![vec![String::new()]])
}

/// A pattern that matches the symbol or nearly does, and no symbol of another case.
fn pattern(random: &mut Rng, stem: &str, name: &str, demangled: &str) -> String {
    let is_cxx = chance(random, if name == demangled { 12 } else { 65 });
    let text = if is_cxx != chance(random, 6) { demangled } else { name };
    let word = text.split('(').next().unwrap();
    let (start, last) = word.split_at(word.len() - 1);
    let rest = if word == text { "" } else { "*" };
    let pattern = match random.u32(..14) {
        0..4 => word.to_owned(),
        4..7 => format!("\"{text}\""),
        7 => format!("{word}*"),
        8 => format!("{start}?{rest}"),
        9 => format!("{start}[{last}x-z]{rest}"),
        10 => format!("{start}[!{}]{rest}", if random.bool() { last } else { "x" }),
        11 => format!("*{stem}*"),
        12 => format!("?{}{rest}", &word[1..]).replace("?ase", "[c]ase"),
        _ => format!("\"{word}*\""),
    };
    match (is_cxx, chance(random, 10)) {
        (true, _) => format!("extern \"C++\" {{ {pattern}; }}"),
        (false, true) => format!("extern \"C\" {{ {pattern}; }}"),
        (false, false) => pattern,
    }
}
