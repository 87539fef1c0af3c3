//! Generated scripts, which must give every section and symbol the address that GNU ld gives it.

use crate::harness::*;
use crate::script_firmware::MEMORY;
use fastrand::Rng;
use std::fmt::Write;

const SCRIPTS_PER_SEED: u64 = 20;

/// Each family's usual section, and its flags in assembly.
const FAMILIES: [(&str, &str); 6] = [
    (".text", "\"ax\""),
    (".rodata", "\"a\""),
    (".data", "\"aw\""),
    (".tdata", "\"awT\""),
    (".tbss", "\"awT\",@nobits"),
    (".bss", "\"aw\",@nobits"),
];

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Missing,
    Empty,
    Filled,
}

struct Generator {
    random: Rng,
    has_regions: bool,
    /// Makes the names of sections and symbols unique.
    number: u32,
    source: String,
    sections: String,
    /// The assignments after `SECTIONS`.
    questions: String,
}

impl Generator {
    fn choose(&mut self, choices: &[&str]) -> String {
        self.random.choice(choices).unwrap().replace('#', &self.number.to_string())
    }

    /// One of the choices, or more often nothing. `#` stands for the section's number.
    fn sometimes(&mut self, is_allowed: bool, choices: &[&str]) -> String {
        if is_allowed && self.random.u8(..4) == 0 { self.choose(choices) } else { String::new() }
    }

    fn assemble(&mut self, name: &str, flags: &str, input: Input) {
        if input != Input::Missing {
            writeln!(self.source, ".section {name},{flags}\n.balign {}", 1 << self.random.u8(..5)).unwrap();
        }
        if input == Input::Filled {
            writeln!(self.source, ".globl in{name}\nin{name}: .zero {}", self.random.u8(1..)).unwrap();
        }
    }

    fn regions(&mut self, family: &str) -> String {
        self.choose(match family {
            _ if !self.has_regions => &[""],
            ".text" | ".rodata" => &[">ROM", ">ROM", ">ROM", ">ROM AT>ROM", ""],
            ".data" => &[">RAM AT>ROM", ">RAM AT>ROM", ">FAST AT>ROM", ">RAM", ""],
            ".tdata" => &[">RAM AT>ROM"],
            ".tbss" => &[">RAM"],
            _ => &[">RAM", ">RAM", ">FAST", ">RAM AT>RAM", ">RAM AT>ROM", ""],
        })
    }

    /// An input section, and unless it is left an orphan, its place in the script. This leaves out the differences
    /// that docs/linker.md lists, and the uses of `SUBALIGN` on which versions of GNU ld disagree.
    fn section(&mut self, (family, flags): (&str, &str), is_first: bool) {
        self.number += 1;
        let (number, is_tls, is_zeros) = (self.number, flags.contains('T'), flags.contains("nobits"));
        let is_usual = is_tls || is_first && self.random.u8(..4) > 0;
        let name = if is_usual { family.to_owned() } else { format!(".more{number}") };
        let input = match self.random.u8(..8) {
            0 if !is_tls => Input::Missing,
            1 if !is_tls => Input::Empty,
            _ => Input::Filled,
        };
        self.assemble(&name, flags, input);
        if !is_tls && self.random.u8(..4) == 0 {
            return;
        }
        let (regions, is_plain) = (self.regions(family), input == Input::Filled && !is_tls);
        let at = format!("AT({:#x})", 0x200000 + number * 0x1000);
        let at = self.sometimes(input != Input::Missing && !regions.contains("AT"), &[&at]);
        let mut kind = String::new();
        let is_stored = !self.has_regions || regions.contains("AT") || !at.is_empty() && !regions.is_empty();
        if family == ".data" && !is_usual && is_plain && is_stored && self.random.u8(..4) == 0 {
            self.assemble(&format!(".over{number}"), flags, Input::Filled);
            let members = format!("{name} {{ *({name}) }} .over{number} {{ *(.over{number}) }}");
            writeln!(self.sections, "OVERLAY : {at} {{ {members} }} {regions}").unwrap();
        } else {
            let fixed = format!("{:#x}", 0x100000 + number * 0x1000);
            let address = self.sometimes(is_plain && !self.has_regions, &[&fixed, "ALIGN(0x100)", "."]);
            let may_have_type = is_plain || !is_tls && !is_usual && at.is_empty();
            kind =
                self.sometimes(may_have_type, if is_usual { &["(NOLOAD)"] } else { &["(NOLOAD)", "(COPY)"] });
            let with_input = if at.is_empty() { "ALIGN_WITH_INPUT" } else { "" };
            let inner = if is_plain { "SUBALIGN(16)" } else { "" };
            let align = self.sometimes(true, &["ALIGN(4)", "ALIGN(64)", with_input, with_input, inner]);
            let before = self
                .sometimes(true, &[". = ALIGN(8);", ". = ALIGN(128);", "first# = .;", "PROVIDE(no# = .);"]);
            let data = if is_zeros || is_tls || input == Input::Missing && regions.is_empty() {
                ""
            } else {
                "LONG(1)"
            };
            let after = [". += 0x30;", ". = ALIGN(16);", "last# = .;", ". = ALIGN(. != 0 ? 8 : 1);", data];
            let after = self.sometimes(true, &after);
            let body = format!("{{ {before} *({name}) {after} }}");
            writeln!(self.sections, "{name} {address} {kind} : {at} {align} {body} {regions}").unwrap();
        }
        let between =
            self.choose(&["end# = .;", ""]) + &self.sometimes(true, &[". = ALIGN(0x40);", ". += 4;"]);
        writeln!(self.sections, "{between}").unwrap();
        if self.random.bool() {
            writeln!(self.questions, "start{number} = ABSOLUTE(ADDR({name}));").unwrap();
            if kind.is_empty() && !is_zeros {
                writeln!(self.questions, "load{number} = LOADADDR({name});").unwrap();
            }
        }
    }
}

/// Assembly, and a script for it.
fn generate(mut random: Rng) -> (String, String) {
    let has_regions = random.u8(..4) > 0;
    let [source, sections, questions] = Default::default();
    let mut generator = Generator { random, has_regions, number: 0, source, sections, questions };
    for family @ (name, flags) in FAMILIES {
        if name == ".data" {
            let start = generator.sometimes(!has_regions, &[". = 0x80000;\n", ". = ALIGN(0x1000);\n"]);
            generator.sections += &start;
        }
        let random = &mut generator.random;
        let count = if flags.contains('T') { usize::from(random.u8(..3) == 0) } else { random.usize(1..4) };
        (0..count).for_each(|position| generator.section(family, position == 0));
    }
    let Generator { source, sections, questions, .. } = generator;
    let (memory, start) = if has_regions { (MEMORY, "") } else { ("", ". = 0x10000;") };
    // GNU ld makes these even if they are empty, and their alignment can move a later load address.
    let unwanted = "/DISCARD/ : { *(.got* .igot* .iplt .rela*) }";
    (source, format!("{memory}\nSECTIONS {{ {start}\n{sections}{unwanted} }}\n{questions}"))
}

/// Prints the global symbols, and each loaded section with its size, its address and, if it has bytes, its load address.
const FACTS: &str = r"nm -gP a.out | cut -d' ' -f1,3
    $triple-objdump -hw a.out | awk '/ALLOC/ && $3 !~ /^0*$/ { print $2, $3, $4, /LOAD/ ? $5 : 0 }' | sort";

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).each("scripts_give_gnu_lds_addresses", &seeds(0..3), |case| {
        let first = case.flags.parse::<u64>().unwrap() * SCRIPTS_PER_SEED;
        for number in first..first + SCRIPTS_PER_SEED {
            let (source, script) = generate(Rng::with_seed(number));
            case.write("a.s", &source).write("s.ld", &script);
            let link = "-e 0 -T s.ld a.o";
            let printed = case.run(&format!(
                "$triple-as a.s -o a.o; ld {link}; {FACTS}; echo =; $triple-ld.bfd {link}; {FACTS}"
            ));
            let (ours, theirs) = printed.split_once("=\n").unwrap();
            assert_eq!(ours, theirs, "script {number}:\n{script}\n{source}");
        }
    });
}
