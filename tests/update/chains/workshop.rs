//! Builds generated programs. A step must be cheap, so tools run without a shell, linkers without a
//! compiler driver, and no source is compiled twice.

use super::program::{ARCHIVES, FOLDERS, Place, Program};
use super::source;
use crate::build::update_options;
use crate::harness::Case;
use fastrand::Rng;
use std::collections::HashMap;
use std::process::{Command, Output};

/// The outputs. Relink makes each in the folder `updated`, and lld in `fresh`.
pub const APP: &str = "app";
pub const LIBRARY: &str = "libshared.so";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutputKind {
    Pie,
    Fixed,
    Shared,
    Static,
}

/// How one chain is built.
#[derive(Debug)]
pub struct Recipe {
    pub kind: OutputKind,
    pub has_cplusplus: bool,
    pub has_script: bool,
    uses_clang: bool,
    /// The runtime is two units in one object, so `.gdb_index` has to keep all units in order.
    joins_units: bool,
    compiler_options: String,
    linker_options: String,
}

impl Recipe {
    /// Static links and clang are slow, so they are the rarest. Any eight seeds in a row have both.
    pub fn new(seed: u64, random: &mut Rng) -> Self {
        use OutputKind::*;
        let kind = [Pie, Fixed, Shared, Pie, Static, Fixed, Shared, Pie][seed as usize % 8];
        let mut pick = |choices: &[&[&str]]| {
            choices.iter().map(|options| *random.choice(*options).unwrap()).collect::<Vec<_>>().join(" ")
        };
        let (code, output) = match kind {
            Pie => (&["-fPIE", "-fPIE", "-fPIC"][..], "-pie"),
            Fixed => (&["-fno-PIE"][..], "-no-pie"),
            Shared => (&["-fPIC"][..], "-shared -Wl,-z,defs"),
            Static => (&["-fno-PIE", "-fPIC"][..], "-static -no-pie"),
        };
        let sections = ["", "-ffunction-sections", "-ffunction-sections -fdata-sections"];
        let mut compiler_options = pick(&[code, &["-O0", "-O2"], &["-gdwarf-4", "-gdwarf-5"], &sections]);
        let uses_clang = seed % 8 == 5;
        if seed.is_multiple_of(3) {
            compiler_options +=
                if uses_clang { " -Wa,--crel,--allow-experimental-crel" } else { " -g3 -Wa,--gsframe" };
        }
        let exports: &[&str] = match kind {
            Shared => &["", "-Wl,--version-script=exports.map"],
            Static => &[""],
            _ => &["", "", "", "-rdynamic"],
        };
        let collection = ["", "-Wl,--gc-sections", "-Wl,--gc-sections", "-Wl,--gc-sections"];
        let mut linker_options = pick(&[&[output], &collection, exports, &["", "-Wl,-z,now"]]);
        linker_options += if seed % 7 < 5 { " -Wl,--gdb-index" } else { "" };
        Self {
            kind,
            has_cplusplus: random.u8(..4) != 0,
            has_script: matches!(seed % 5, 1 | 2 | 4),
            uses_clang,
            joins_units: seed % 7 % 2 == 1,
            compiler_options,
            linker_options,
        }
    }
}

pub struct Workshop<'a> {
    case: &'a Case<'a>,
    pub recipe: Recipe,
    triple: String,
    /// The linker's arguments as the compiler driver gives them, with `INPUTS` for the program's own.
    arguments: Vec<String>,
    /// What went into each file that is on disk now.
    made_from: HashMap<String, String>,
    /// By source.
    objects: HashMap<String, Vec<u8>>,
    /// The folder that each unit's object is in now, by the unit's number.
    folders: HashMap<usize, &'static str>,
    inputs: Vec<String>,
    library_inputs: Vec<String>,
}

impl<'a> Workshop<'a> {
    pub fn new(case: &'a Case, recipe: Recipe) -> Self {
        case.write("runtime.c", include_str!("runtime.c"));
        case.write(
            "exports.map",
            "APP { global: main; enter; note; show; walk; zz_Function*; zz_Data*; local: *; };",
        );
        let Recipe { compiler_options, linker_options, .. } = &recipe;
        let libraries = if recipe.has_cplusplus { "-lstdc++" } else { "" };
        let macros = if recipe.has_script { "-DHAS_SCRIPT" } else { "" };
        let folders = FOLDERS.join(" ");
        let answer = case.run(&format!(
            "mkdir updated fresh {folders}; cc {compiler_options} {macros} -c runtime.c; echo $triple
            cc -### -fno-use-linker-plugin -fexceptions {linker_options} -Wl,INPUTS {libraries} 2>&1 | grep '^ .*collect2'"
        ));
        if recipe.joins_units {
            case.write("second.c", "__attribute__((used)) static int second;").run(&format!(
                "cc {compiler_options} -c second.c; ld.lld-22 -r runtime.o second.o -o joined.o; mv joined.o runtime.o"
            ));
        }
        let (triple, command) = answer.split_once('\n').unwrap();
        let arguments = shlex::split(command).unwrap().split_off(1);
        let (made_from, objects, folders, inputs, library_inputs) = Default::default();
        Self {
            case,
            recipe,
            triple: triple.into(),
            arguments,
            made_from,
            objects,
            folders,
            inputs,
            library_inputs,
        }
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.case.project.path(""));
        command
    }

    fn tool(&self, line: &str) {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "`{line}`\n{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Whether `file` must be made again, from `contents`.
    fn is_stale(&mut self, file: &str, contents: &str) -> bool {
        self.made_from.insert(file.into(), contents.into()).as_deref() != Some(contents)
    }

    /// Returns the unit's object and source.
    fn compile(&mut self, program: &Program, number: usize) -> (String, String) {
        let unit = &program.units[number];
        let file = format!("unit{number}.{}", if unit.is_cplusplus { "cc" } else { "c" });
        let text = format!("// {file}\n{}", source::render(program, number));
        let object = format!("{}/unit{number}.o", unit.folder);
        // A move keeps the file's identity and its time of modification.
        if let Some(old) = self.folders.insert(number, unit.folder).filter(|&old| old != unit.folder) {
            let [from, to] =
                [&format!("{old}/unit{number}.o"), &object].map(|name| self.case.project.path(name));
            std::fs::rename(from, to).unwrap();
        }
        if !self.is_stale(&file, &text) {
            return (object, text);
        }
        self.case.write(&file, &text);
        if let Some(bytes) = self.objects.get(&text) {
            self.case.write(&object, bytes);
            return (object, text);
        }
        let compiler = if self.recipe.uses_clang {
            format!("clang-22 --target={}", self.triple)
        } else {
            format!("{}-gcc", self.triple)
        };
        let code = if unit.place == Place::SharedLibrary { "-fPIC" } else { "" };
        self.tool(&format!(
            "{compiler} {} {code} -w -nostdinc -pipe -fcommon -c {file} -o {object}",
            self.recipe.compiler_options
        ));
        self.objects.insert(text.clone(), self.case.bytes(&object));
        (object, text)
    }

    /// Brings objects, archives and scripts up to date. Returns whether the shared library's inputs changed.
    pub fn prepare(&mut self, program: &Program) -> bool {
        let (objects, _) = self.compile_all(program, Place::Object);
        self.inputs = [vec!["runtime.o".into()], objects].concat();
        for archive in 0..ARCHIVES {
            let (members, sources) = self.compile_all(program, Place::Member { archive });
            let file = format!("lib{archive}.a");
            if members.is_empty() {
                continue;
            }
            if self.is_stale(&file, &sources) {
                let _ = std::fs::remove_file(self.case.project.path(&file));
                // Naming the plugin keeps ar from loading all that are installed.
                self.tool(&format!(
                    "{}-ar qcsD --plugin /dev/null {file} {}",
                    self.triple,
                    members.join(" ")
                ));
            }
            self.inputs.push(file);
        }
        if let Some(script) = &program.script {
            for (file, text) in script.files() {
                if self.is_stale(file, &text) {
                    self.case.write(file, text);
                }
            }
            self.inputs.extend(script.arguments());
        }
        let sources;
        (self.library_inputs, sources) = self.compile_all(program, Place::SharedLibrary);
        self.has_library() && self.is_stale(LIBRARY, &sources)
    }

    fn compile_all(&mut self, program: &Program, place: Place) -> (Vec<String>, String) {
        let numbers = (0..program.units.len()).filter(|&number| program.units[number].place == place);
        numbers.map(|number| self.compile(program, number)).unzip()
    }

    pub fn has_library(&self) -> bool {
        !self.library_inputs.is_empty()
    }

    fn link(&self, linker: &[&str], folder: &str, output: &str, umask: u32) -> Output {
        let mut words: Vec<String> = linker.iter().map(|&word| word.into()).collect();
        words.extend(["-o".into(), format!("{folder}/{output}")]);
        if output == LIBRARY {
            words.extend(["-shared".into(), "--eh-frame-hdr".into()]);
            words.extend_from_slice(&self.library_inputs);
        } else {
            let library = self.has_library().then(|| format!("{folder}/{LIBRARY}"));
            let (before, after) =
                self.arguments.split_at(self.arguments.iter().position(|it| it == "INPUTS").unwrap());
            words.extend_from_slice(before);
            words.extend(["--push-state".into(), "--no-as-needed".into()]);
            words.extend(self.inputs.iter().cloned().chain(library).chain(["--pop-state".into()]));
            words.extend_from_slice(&after[1..]);
            // gdb is to judge the index by a program that has none.
            words.extend((folder == "fresh").then(|| "--no-gdb-index".into()));
        }
        // As a file, the command is also there for whoever looks into a failure.
        let script = format!("{folder}/link-{output}");
        let command = shlex::try_join(words.iter().map(String::as_str)).unwrap();
        self.case.write(&script, format!("umask {umask:03o}; exec {command}\n"));
        let mut shell = self.command(&format!("sh {script}"));
        shell
            .env("RELINK_LOG", "log")
            .env("RELINK_STATE_DIR", self.case.project.path("state"))
            .output()
            .unwrap()
    }

    pub fn link_updated(&self, output: &str, umask: u32) -> Output {
        self.link(&[&["../ld/ld"], update_options()].concat(), "updated", output, umask)
    }

    /// As GNU ld does, Relink keeps a section array that only `__start_` names, and loads members for common
    /// symbols.
    pub fn link_fresh(&self, output: &str) -> Output {
        let linker = ["ld.lld-22", "--threads=1", "--emit-relocs", "-znostart-stop-gc", "--fortran-common"];
        self.link(&linker, "fresh", output, 0o022)
    }

    /// The program that runs `FOLDER/app`.
    pub fn launcher(&mut self, folder: &str) -> String {
        if self.recipe.kind != OutputKind::Shared {
            return format!("{folder}/app");
        }
        let launcher = format!("{folder}/launcher");
        if self.is_stale(&launcher, "") {
            self.tool(&format!("{}-gcc -Wl,--allow-shlib-undefined {folder}/app -o {launcher}", self.triple));
        }
        launcher
    }

    pub fn is_native(&self) -> bool {
        self.triple.starts_with(std::env::consts::ARCH)
    }

    pub fn run(&mut self, folder: &str) -> Output {
        let cpu = self.triple.split('-').next().unwrap();
        let emulator =
            if self.is_native() { String::new() } else { format!("qemu-{cpu} -L /usr/{}", self.triple) };
        let launcher = self.launcher(folder);
        self.command(&format!("timeout 60 {emulator} {launcher}")).output().unwrap()
    }
}
