//! Compiles a generated program, and links it as `output` in the folder `plain`, `first` or `updated`.

use crate::corpus::{OutputKind, Program, Recipe, UNITS};
use crate::features::Language;
use crate::harness::Case;
use std::collections::HashMap;

pub const TOOLS: &[&str] = &["clang-22", "rustc", "/usr/include/valgrind/valgrind.h"];

const HELPER: &str = "__thread int helper_local = 5; int helper_function(void) { return 6; }";
const VERSIONS: &str = "V1 { global: unit_entry; *_renamed; local: *; }; V2 { global: zq*x; zq*_data; } V1;";

pub struct Workshop<'a> {
    case: &'a Case<'a>,
    recipe: &'a Recipe,
    /// The command and the source that each object was last compiled from.
    made_from: HashMap<&'a str, String>,
    inputs: Vec<String>,
}

impl<'a> Workshop<'a> {
    pub fn new(case: &'a Case, recipe: &'a Recipe) -> Self {
        case.write("main.c", include_str!("main.c")).write("host.c", include_str!("host.c"));
        case.write("helper.c", HELPER).write("versions.map", VERSIONS);
        let workshop = Self { case, recipe, made_from: HashMap::new(), inputs: Vec::new() };
        case.run(&format!(
            "mkdir plain first updated; gcc -shared -fPIC helper.c -o libhelper.so; gcc -g {} -c main.c",
            workshop.code_model()
        ));
        workshop
    }

    fn code_model(&self) -> &'static str {
        match self.recipe.kind {
            OutputKind::Pie | OutputKind::StaticPie => "-fPIE",
            OutputKind::Fixed | OutputKind::Static => "-fno-PIE",
            OutputKind::Library => "-fPIC",
        }
    }

    /// The command that compiles `file`, and the input that it makes.
    fn compiler(&self, file: &str, language: Language, program: &Program) -> (String, String) {
        let Recipe { dwarf_version, uses_clang, .. } = self.recipe;
        let level = if self.recipe.is_optimized { 2 } else { 0 };
        let object = format!("{}.o", file.split('.').next().unwrap());
        if language == Language::Rust {
            // LLVM's DWARF 5 would keep several tools from reading what gcc wrote.
            let rust_dwarf = if *uses_clang { *dwarf_version } else { 4 };
            let rustc = format!(
                "command rustc --edition=2021 -Awarnings -g -Cdwarf-version={rust_dwarf} -Copt-level={level} \
                -Cdebug-assertions=off {file}"
            );
            return if self.recipe.has_rust_library {
                (format!("{rustc} --crate-type=staticlib -o librust.a"), "librust.a".into())
            } else {
                (format!("{rustc} --crate-type=cdylib -Cpanic=abort --emit=obj"), object)
            };
        }
        let mut options = program.debug_options.to_owned();
        if *uses_clang {
            options = options.replace("-g3", "-g3 -fdebug-macro");
        }
        if self.recipe.linker_options.contains("--gc-sections") {
            options += " -ffunction-sections -fdata-sections";
        }
        // The seed shows in the recorded command line, which each edit therefore replaces.
        let command = format!(
            "{} -w -gdwarf-{dwarf_version} {options} -O{level} {} -frandom-seed=seed$(cksum < {file} | tr -d ' ') -c {file}",
            if *uses_clang { "clang" } else { "gcc" },
            self.code_model()
        );
        if file == "member.c" {
            return (
                format!("{command}; ar rcsD --plugin /dev/null libmember.a {object}"),
                "libmember.a".into(),
            );
        }
        (command, object)
    }

    pub fn compile(&mut self, program: &Program) {
        let units = UNITS.iter().enumerate();
        let sources = units.filter_map(|(unit, &(file, language))| {
            Some((file, language, program.source(unit, self.recipe)?))
        });
        self.inputs.clear();
        let mut script = String::new();
        for (file, language, source) in
            [("entry.c", Language::C, program.entry_source())].into_iter().chain(sources)
        {
            let (command, input) = self.compiler(file, language, program);
            let origin = format!("{command}\n{source}");
            if self.made_from.insert(file, origin.clone()) != Some(origin) {
                self.case.write(file, source);
                script += &format!("{command}\n");
            }
            self.inputs.push(input);
        }
        self.case.run(&script);
        for (number, feature) in program.features().filter(|feature| !feature.script.is_empty()).enumerate() {
            let file = format!("script{number}.ld");
            self.case.write(&file, feature.script);
            self.inputs.push(if feature.script.contains("INSERT") { format!("-T {file}") } else { file });
        }
        let options = program.features().map(|feature| feature.linker_option);
        let options =
            options.chain(self.recipe.linker_options.split(' ')).filter(|option| !option.is_empty());
        self.inputs.extend(options.map(|option| format!("-Wl,{option}")));
    }

    /// Returns the link's warnings.
    pub fn link(&self, folder: &str) -> String {
        let kind = match self.recipe.kind {
            OutputKind::Pie => "main.o -pie",
            OutputKind::Fixed => "main.o -no-pie",
            OutputKind::Static => "main.o -static",
            OutputKind::StaticPie => "main.o -static-pie",
            OutputKind::Library if self.recipe.has_versions => {
                "-shared -Wl,-soname,output,--version-script=versions.map"
            }
            OutputKind::Library => "-shared",
        };
        let libraries = if self.recipe.kind.is_static() { "-lstdc++" } else { "-L. -lhelper -lstdc++ -lm" };
        let updates = if folder == "plain" { "" } else { "-Wl,--incremental" };
        let command = format!(
            "cc {updates} {kind} {} -Wl,--as-needed {libraries} -o {folder}/output",
            self.inputs.join(" ")
        );
        self.case.write(&format!("{folder}/command"), &command);
        // With one folder of state, the first link could start from the updated program's.
        self.case.run(&format!("RELINK_LOG=$PWD/log RELINK_STATE_DIR=$PWD/state-{folder} {command} 2>&1"))
    }
}
