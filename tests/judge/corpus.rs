//! Makes up a program from features, and edits to it.

use crate::features::{FEATURES, Feature, Language, Needs, StartsOver};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutputKind {
    Pie,
    Fixed,
    Static,
    StaticPie,
    Library,
}

impl OutputKind {
    pub fn is_static(self) -> bool {
        matches!(self, Self::Static | Self::StaticPie)
    }
}

/// What stays the same through a program's edits.
#[derive(Debug)]
pub struct Recipe {
    pub kind: OutputKind,
    pub has_versions: bool,
    has_imports: bool,
    pub uses_clang: bool,
    /// The Rust unit is an archive with the standard library in it, and not one object.
    pub has_rust_library: bool,
    pub is_optimized: bool,
    pub dwarf_version: u8,
    debug_options: &'static str,
    pub linker_options: String,
    /// The program starts with about one feature in this many.
    sparseness: u8,
}

const DEBUG_OPTIONS: [&str; 5] =
    ["-g3", "", "-gpubnames", "-g3 -frecord-gcc-switches", "-fdebug-types-section"];

impl Recipe {
    /// The main choices go round in cycles of different lengths, so that a few seeds in a row make each.
    pub fn new(seed: u64, random: &mut Rng) -> Self {
        use OutputKind::*;
        let turn = seed as usize;
        let kind = [Library, Pie, Library, Fixed, Static, Library, StaticPie, Library][turn % 8];
        let mut options = vec![*random.choice(&["", "--gc-sections"]).unwrap()];
        for option in ["-z now", "--hash-style=both", "--build-id"] {
            options.extend(random.bool().then_some(option));
        }
        if matches!(kind, Pie | Fixed) && random.u8(..3) == 0 {
            options.push("--export-dynamic");
        }
        options.extend((turn % 5 % 2 == 1).then_some("--gdb-index"));
        Self {
            kind,
            has_versions: matches!(turn % 8, 2 | 7),
            has_imports: !matches!(turn % 8, 0 | 7),
            uses_clang: turn % 3 == 2,
            // Each tool takes seconds over the standard library's debug info.
            has_rust_library: turn % 29 == 9 && kind != Library,
            is_optimized: turn % 7 % 2 == 1,
            dwarf_version: if turn % 11 % 4 < 2 { 5 } else { 4 },
            debug_options: DEBUG_OPTIONS[turn % 5],
            linker_options: options.join(" "),
            sparseness: random.choice([2, 3, 6, 20]).unwrap(),
        }
    }

    fn allows(&self, feature: &Feature) -> bool {
        match feature.needs {
            Needs::Nothing => true,
            Needs::Imports => self.has_imports,
            Needs::SharedLibraries => self.has_imports && !self.kind.is_static(),
            Needs::Executable => self.kind != OutputKind::Library,
            Needs::FixedAddresses => self.kind == OutputKind::Fixed,
            Needs::Versions => self.has_versions,
        }
    }
}

/// The source files that features go into. The second is a member of an archive.
pub const UNITS: [(&str, Language); 5] = [
    ("one.c", Language::C),
    ("member.c", Language::C),
    ("two.cc", Language::Cplusplus),
    ("three.s", Language::Assembly),
    ("four.rs", Language::Rust),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    /// One edit of those after which the manual lets a link start over.
    MayStartOver,
    /// Several of the other edits.
    Update,
}

#[derive(Clone, Copy)]
struct Presence {
    unit: usize,
    revision: u8,
}

/// The revision that each edit gives to what it writes. Revisions decide sizes, so they go down as well as up.
const REVISIONS: [u8; 9] = [4, 7, 2, 9, 1, 6, 3, 8, 5];
pub const MOST_EDITS: usize = REVISIONS.len() - 1;

pub struct Program {
    /// By index in `FEATURES`.
    present: BTreeMap<usize, Presence>,
    pub debug_options: &'static str,
    edits: usize,
}

impl Program {
    pub fn new(recipe: &Recipe, random: &mut Rng) -> Self {
        let mut program = Self { present: BTreeMap::new(), debug_options: recipe.debug_options, edits: 0 };
        for (index, feature) in FEATURES.iter().enumerate() {
            let is_due = recipe.has_rust_library && feature.language == Language::Rust;
            if recipe.allows(feature) && (is_due || random.u8(..recipe.sparseness) == 0) {
                program.write(index, random);
            }
        }
        program
    }

    fn write(&mut self, index: usize, random: &mut Rng) {
        let units: Vec<_> =
            (0..UNITS.len()).filter(|&unit| UNITS[unit].1 == FEATURES[index].language).collect();
        let revision = REVISIONS[self.edits];
        self.present.insert(index, Presence { unit: random.choice(units).unwrap(), revision });
    }

    /// Changes the program, and says how. No two features are of one kind, so most additions are the first of
    /// something, and most removals the last.
    pub fn edit(&mut self, step: Step, recipe: &Recipe, random: &mut Rng) -> String {
        self.edits += 1;
        if step == Step::MayStartOver && random.u8(..4) == 0 {
            self.debug_options = random.choice(DEBUG_OPTIONS).unwrap();
            return format!("compile with `-g {}`", self.debug_options);
        }
        let mut edits = Vec::new();
        for (index, feature) in FEATURES.iter().enumerate().filter(|(_, feature)| recipe.allows(feature)) {
            let step_for = |starts_over| if starts_over { Step::MayStartOver } else { Step::Update };
            let presence_matters = match feature.starts_over {
                StartsOver::Never => false,
                StartsOver::WhenItComesOrGoesInLibrary => recipe.kind == OutputKind::Library,
                StartsOver::WhenItComesOrGoes | StartsOver::AfterAnyEdit => true,
            };
            let is_present = self.present.contains_key(&index);
            // Removals would otherwise be rare in a sparse program.
            if step == step_for(presence_matters) && (is_present || random.u8(..recipe.sparseness) < 2) {
                edits.push((if is_present { "remove" } else { "add" }, index));
            }
            if step == step_for(feature.starts_over == StartsOver::AfterAnyEdit) && is_present {
                edits.push(("rewrite", index));
            }
        }
        random.shuffle(&mut edits);
        edits.truncate(if step == Step::Update { edits.len().div_ceil(3).max(3) } else { 1 });
        let mut story = Vec::new();
        for (verb, index) in edits {
            if verb == "remove" {
                self.present.remove(&index);
            } else {
                self.write(index, random);
            }
            story.push(format!("{verb} {}", FEATURES[index].name));
        }
        story.join(", ")
    }

    /// Whether all tools can read the debug info. Several do not know type units, or clang's DWARF 5.
    pub fn has_common_dwarf(&self, recipe: &Recipe) -> bool {
        !(self.debug_options.contains("types-section") || recipe.uses_clang && recipe.dwarf_version == 5)
    }

    pub fn features(&self) -> impl Iterator<Item = &'static Feature> {
        self.present.keys().map(|&index| &FEATURES[index])
    }

    /// The features in a unit.
    fn contents(&self, unit: usize) -> impl Iterator<Item = (usize, Presence)> {
        self.present
            .iter()
            .map(|(&index, &presence)| (index, presence))
            .filter(move |(_, it)| it.unit == unit)
    }

    /// The source of a unit, unless it is empty. Each feature has a function, named by its marker, that hands
    /// its value to `visit`.
    pub fn source(&self, unit: usize, recipe: &Recipe) -> Option<String> {
        let language = UNITS[unit].1;
        let texts = self.contents(unit).map(|(index, presence)| {
            let Feature { definitions, value, .. } = FEATURES[index];
            let function = match language {
                Language::C => format!("int @@(Visit visit) {{ return visit({value}) + 1; }}"),
                Language::Cplusplus => {
                    format!("extern \"C\" int @@(Visit visit) {{ return visit({value}) + 1; }}")
                }
                Language::Assembly => format!(
                    ".text; .globl @@; .type @@, @function
                    @@: .cfi_startproc; push %rdi; .cfi_adjust_cfa_offset 8
                    {value}; call *(%rsp)
                    pop %rdi; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc; .size @@, . - @@"
                ),
                Language::Rust => format!(
                    "#[no_mangle] pub extern \"C\" fn @@(visit: Visit) -> i32 {{ visit({value}) + 1 }}"
                ),
            };
            format!("{definitions}\n{function}\n")
                .replace("@@", &marker(index, presence))
                .replace("$$", &presence.revision.to_string())
        });
        let text: String = texts.collect();
        let head = match language {
            Language::C | Language::Cplusplus => "typedef int (*Visit)(int);",
            Language::Assembly => ".section .note.GNU-stack",
            Language::Rust if recipe.has_rust_library => "type Visit = extern \"C\" fn(i32) -> i32;",
            Language::Rust => {
                "#![no_std] type Visit = extern \"C\" fn(i32) -> i32;
                #[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }"
            }
        };
        // Valgrind joins neighbouring code that has one line number, even if it comes from two files.
        let gap = "\n".repeat(100 * (unit + 1));
        (!text.is_empty()).then(|| format!("{head}{gap}{text}"))
    }

    /// The source of `unit_entry`, which calls every feature.
    pub fn entry_source(&self) -> String {
        let markers = self.present.iter().map(|(&index, &presence)| marker(index, presence));
        let calls: String =
            markers.map(|name| format!("    int {name}(Visit); total += {name}(visit);\n")).collect();
        format!(
            "typedef int (*Visit)(int);\nint unit_entry(Visit visit) {{\n    int total = visit(0);\n{calls}    return total;\n}}\n"
        )
    }
}

/// Eight characters, which fit one word of data.
fn marker(index: usize, presence: Presence) -> String {
    format!("zq{index:02}rv{}x", presence.revision)
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.features().map(|feature| feature.name).collect::<Vec<_>>().join(", "))
    }
}
