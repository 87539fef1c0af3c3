//! Builds generated programs. A step must be cheap, so tools run without a shell, linkers without a
//! compiler driver, and no source is compiled twice.

use super::program::{ARCHIVES, Place, Program};
use super::source;
use crate::build::update_options;
use crate::harness::Case;
use fastrand::Rng;
use std::collections::HashMap;
use std::process::{Command, Output};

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
    uses_clang: bool,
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
        let compiler_options = pick(&[code, &["-O0", "-O2"], &["-gdwarf-4", "-gdwarf-5"], &sections]);
        let exports: &[&str] = match kind {
            Shared => &["", "-Wl,--version-script=exports.map"],
            Static => &[""],
            _ => &["", "", "", "-rdynamic"],
        };
        let collection = ["", "-Wl,--gc-sections", "-Wl,--gc-sections", "-Wl,--gc-sections"];
        let linker_options = pick(&[&[output], &collection, exports, &["", "-Wl,-z,now"]]);
        Self {
            kind,
            has_cplusplus: random.u8(..4) != 0,
            uses_clang: seed % 8 == 5,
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
    inputs: Vec<String>,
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
        let answer = case.run(&format!(
            "mkdir updated fresh; cc {compiler_options} -c runtime.c; echo $triple
            cc -### -fno-use-linker-plugin -fexceptions {linker_options} -Wl,INPUTS {libraries} 2>&1 | grep '^ .*collect2'"
        ));
        let (triple, command) = answer.split_once('\n').unwrap();
        let arguments = shlex::split(command).unwrap().split_off(1);
        let (made_from, objects, inputs) = Default::default();
        Self { case, recipe, triple: triple.into(), arguments, made_from, objects, inputs }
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

    /// Returns the unit's source.
    fn compile(&mut self, program: &Program, number: usize) -> String {
        let unit = &program.units[number];
        let file = format!("unit{number}.{}", if unit.is_cplusplus { "cc" } else { "c" });
        let (object, text) =
            (format!("unit{number}.o"), format!("// {file}\n{}", source::render(program, number)));
        if !self.is_stale(&object, &text) {
            return text;
        }
        self.case.write(&file, &text);
        if let Some(bytes) = self.objects.get(&text) {
            self.case.write(&object, bytes);
            return text;
        }
        let compiler = if self.recipe.uses_clang {
            format!("clang-22 --target={}", self.triple)
        } else {
            format!("{}-gcc", self.triple)
        };
        let code = if unit.place == Place::SharedLibrary { "-fPIC" } else { "" };
        self.tool(&format!(
            "{compiler} {} {code} -w -nostdinc -pipe -fcommon -c {file}",
            self.recipe.compiler_options
        ));
        self.objects.insert(text.clone(), self.case.bytes(&object));
        text
    }

    /// Brings objects, archives and the shared library up to date.
    pub fn prepare(&mut self, program: &Program) {
        self.inputs = vec!["runtime.o".into()];
        let places = (0..ARCHIVES).map(|archive| Place::Member { archive });
        for place in [Place::Object].into_iter().chain(places).chain([Place::SharedLibrary]) {
            let numbers = (0..program.units.len()).filter(|&number| program.units[number].place == place);
            let (objects, sources): (Vec<_>, String) =
                numbers.map(|number| (format!("unit{number}.o"), self.compile(program, number))).unzip();
            let (file, tool) = match place {
                _ if objects.is_empty() => continue,
                // Naming the plugin keeps ar from loading all that are installed.
                Place::Member { archive } => {
                    (format!("lib{archive}.a"), format!("{}-ar qcsD --plugin /dev/null", self.triple))
                }
                Place::SharedLibrary => ("./libshared.so".into(), "ld.lld-22 -shared -o".into()),
                _ => {
                    self.inputs.extend(objects);
                    continue;
                }
            };
            if self.is_stale(&file, &sources) {
                let _ = std::fs::remove_file(self.case.project.path(&file));
                self.tool(&format!("{tool} {file} {}", objects.join(" ")));
            }
            self.inputs.push(file);
        }
    }

    fn link(&self, mut linker: Command) -> Output {
        for argument in &self.arguments {
            if argument == "INPUTS" {
                linker.args(["--push-state", "--no-as-needed"]).args(&self.inputs).arg("--pop-state");
            } else {
                linker.arg(argument);
            }
        }
        // For whoever looks into a failure.
        let words =
            [linker.get_program()].into_iter().chain(linker.get_args()).map(|word| word.to_str().unwrap());
        let folder = linker.get_args().nth(1).unwrap().to_str().unwrap().trim_end_matches("/app");
        self.case.write(&format!("{folder}/command"), shlex::try_join(words).unwrap());
        linker.output().unwrap()
    }

    pub fn link_updated(&self) -> Output {
        let mut linker = self.command("../ld/ld -o updated/app");
        linker.args(update_options()).env("RELINK_LOG", "log");
        self.link(linker)
    }

    /// Relink keeps a section array that only `__start_` names, as GNU ld does.
    pub fn link_fresh(&self) -> Output {
        self.link(self.command("ld.lld-22 -o fresh/app --threads=1 --emit-relocs -z nostart-stop-gc"))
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
