//! What the link and error tests are written with.
//!
//! Scripts get these commands, for the processor under test: `cc`, `cxx`, `clang`, `clangxx`, `rustc`
//! and `ld`, which all link with Relink; `run PROGRAM`; and `ar`, `nm` and `objcopy`.
//!
//! - `RELINK_TEST_CPU=aarch64` cross-compiles, and runs programs under QEMU. So does `riscv64`, for
//!   static programs, and without the tests in `not_for_riscv.txt`.
//! - `RELINK_TEST_CPU=arm` does so for a Cortex-M3 with newlib, and leaves out the tests in `not_for_firmware.txt`.
//! - `RELINK_TEST_LINKER=ld.bfd` or `ld.lld-22` puts a peer in Relink's place, to test the tests.
//! - `RELINK_TEST_BINARY=PATH` tests an optimized build of Relink.

mod elf;
mod mode;
mod seeds;
pub mod stack_traces;

pub use elf::Elf;
pub use mode::Mode::{Full, Unchanged, Update};
pub use mode::{FIRST_LINK, Mode, matches};
pub use seeds::{Evidence, are_seeds_chosen, seeds};

use relink_testbed::{Outcome, Project, Suite};
use std::process::ExitCode;
use std::sync::LazyLock;

/// A name for the test, and what `$FLAGS` holds in its scripts.
pub type Variant = (&'static str, &'static str);

pub const PIE: Variant = ("pie", "-fPIE -pie");
pub const FIXED: Variant = ("fixed", "-fno-PIE -no-pie");
pub const STATIC: Variant = ("static", "-fno-PIE -static");
pub const STATIC_PIE: Variant = ("static_pie", "-fPIE -static-pie");
pub const DYNAMIC_PROGRAMS: &[Variant] = &[PIE, FIXED];
pub const PROGRAMS: &[Variant] = &[PIE, FIXED, STATIC, STATIC_PIE];

pub const MAIN: &str = "int main(void) { return 0; }";
/// Succeeds if `f` returns 42.
pub const CALLS_F: &str = "int f(void); int main(void) { return f() != 42; }";
pub const F: &str = "int f(void) { return 42; }";

static CPU: LazyLock<String> = LazyLock::new(|| std::env::var("RELINK_TEST_CPU").unwrap_or("x86_64".into()));
static PEER: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("RELINK_TEST_LINKER").ok());

fn is_native() -> bool {
    *CPU == std::env::consts::ARCH
}

/// Whether programs for this processor run with no operating system.
fn is_firmware(cpu: &str) -> bool {
    cpu == "arm"
}

/// For a processor that has only plain static links, the list of the tests that are left out.
fn left_out() -> Option<&'static str> {
    match CPU.as_str() {
        "arm" => Some(include_str!("not_for_firmware.txt")),
        "riscv64" => Some(include_str!("not_for_riscv.txt")),
        _ => None,
    }
}

/// Whether a test's name or topic is in that list, or its variant is position-independent.
fn is_left_out(list: &str, name: &str, flags: &str) -> bool {
    let mut listed = list.lines().filter(|line| !line.starts_with('#'));
    flags.contains("-fPIE")
        || listed
            .any(|line| name.strip_prefix(line).is_some_and(|rest| rest.is_empty() || rest.starts_with("::")))
}

pub fn is_relink() -> bool {
    PEER.is_none()
}

/// Another build that is named for the tests is taken to be an optimized one.
pub fn is_debug_build() -> bool {
    cfg!(debug_assertions) && std::env::var_os("RELINK_TEST_BINARY").is_none()
}

/// Adds a topic's tests.
pub type Topic = (&'static str, fn(&mut Cases));

pub fn run(topics: &[Topic]) -> ExitCode {
    run_passes(topics, &[false])
}

/// Runs each test twice. The second, named `updatable::…`, has updates on for every link.
pub fn run_plainly_and_with_updates(topics: &[Topic]) -> ExitCode {
    run_passes(topics, if is_relink() && left_out().is_none() { &[false, true] } else { &[false] })
}

fn run_passes(topics: &[Topic], passes: &[bool]) -> ExitCode {
    let linker = match PEER.clone().or_else(|| std::env::var("RELINK_TEST_BINARY").ok()) {
        Some(program) => which::which(program).unwrap(),
        None => env!("CARGO_BIN_EXE_relink").into(),
    };
    let mut cases = Cases {
        suite: Suite::new(linker),
        topic: "",
        has_updates: false,
        needs: Vec::new(),
        cpu: None,
        is_skipped: false,
        is_ignored: false,
    };
    for &has_updates in passes {
        for (topic, add) in topics {
            (cases.topic, cases.has_updates) = (topic, has_updates);
            add(&mut cases);
        }
    }
    cases.suite.run()
}

/// Conditions apply to the next test that is added.
pub struct Cases {
    suite: Suite,
    topic: &'static str,
    has_updates: bool,
    needs: Vec<&'static str>,
    cpu: Option<&'static str>,
    is_skipped: bool,
    is_ignored: bool,
}

impl Cases {
    pub fn needs(&mut self, tool: &'static str) -> &mut Self {
        self.needs.push(tool);
        self
    }

    /// For that processor, whichever the other tests are for.
    pub fn on(&mut self, cpu: &'static str) -> &mut Self {
        self.cpu = Some(cpu);
        // Each GNU ld is built for one processor.
        self.is_skipped |= PEER.as_deref() == Some("ld.bfd") && cpu != std::env::consts::ARCH;
        self
    }

    pub fn only_on(&mut self, cpu: &str) -> &mut Self {
        self.is_skipped |= *CPU != cpu;
        self
    }

    /// For a test whose tools or libraries have no cross version.
    pub fn native(&mut self) -> &mut Self {
        self.is_skipped |= !is_native();
        self
    }

    /// Peers that lack the feature or behave otherwise: `bfd`, `lld`.
    pub fn unlike(&mut self, peers: &[&str]) -> &mut Self {
        self.is_skipped |= PEER.as_ref().is_some_and(|peer| peers.iter().any(|name| peer.contains(name)));
        self
    }

    /// For a test that needs a permission, which no package can install.
    pub fn ignored_unless(&mut self, is_allowed: bool) -> &mut Self {
        self.is_ignored |= !is_allowed;
        self
    }

    pub fn add(&mut self, name: &str, body: fn(&Case)) {
        self.each(name, &[("", "")], body);
    }

    pub fn each(&mut self, name: &str, variants: &[Variant], body: fn(&Case)) {
        let cpu = self.cpu.take().unwrap_or(&CPU);
        let (compiler, emulator) = match is_firmware(cpu) {
            true => (format!("{cpu}-none-eabi-g++"), format!("qemu-system-{cpu}")),
            false => (format!("{cpu}-linux-gnu-g++"), format!("qemu-{cpu}")),
        };
        let mut needs: Vec<&str> = std::mem::take(&mut self.needs);
        needs.push(&compiler);
        needs.extend((cpu != std::env::consts::ARCH).then_some(&*emulator));
        let is_ignored = std::mem::take(&mut self.is_ignored);
        if std::mem::take(&mut self.is_skipped) {
            return;
        }
        let has_updates = self.has_updates;
        let pass = if has_updates { "updatable::" } else { "" };
        for &(variant, flags) in variants {
            let name = format!("{pass}{}::{name}::{variant}", self.topic);
            if left_out().is_some_and(|list| cpu != *CPU || is_left_out(list, &name, flags)) {
                continue;
            }
            self.suite.test(name.trim_end_matches(':'), &needs, move |project| {
                body(&Case { project, flags, cpu, has_updates })
            });
            if is_ignored {
                self.suite.ignore_last();
            }
        }
    }
}

pub struct Case<'a> {
    pub project: &'a Project,
    pub flags: &'static str,
    pub cpu: &'static str,
    /// Whether `RELINK_INCREMENTAL=1` is set for the test's scripts.
    pub has_updates: bool,
}

impl Case<'_> {
    /// `script`, with the commands and variables of a test.
    pub fn script(&self, script: &str) -> String {
        let updates = if self.has_updates { "export RELINK_INCREMENTAL=1; " } else { "" };
        format!(
            "{updates}CPU={} FLAGS='{}'; . \"$RELINK_SOURCE/tests/link/harness/tools.sh\"\n{script}",
            self.cpu, self.flags
        )
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        match str::from_utf8(contents.as_ref()) {
            // On Arm, `@` starts a comment, and types are written with `%`.
            Ok(text) if self.cpu == "arm" && name.ends_with(".s") => {
                self.project.write(name, text.replace('@', "%"))
            }
            _ => self.project.write(name, contents),
        };
        self
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.project.path(name)).unwrap()
    }

    pub fn elf(&self, name: &str) -> Elf {
        Elf::new(self.bytes(name))
    }

    pub fn attempt(&self, script: &str) -> Outcome {
        self.project.attempt(&self.script(script))
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.project.run(&self.script(script))
    }

    /// Links `a.out` with `cc $FLAGS ARGUMENTS`, and runs it. It must succeed.
    #[track_caller]
    pub fn works(&self, arguments: &str) -> String {
        self.run(&format!("cc $FLAGS {arguments}; run ./a.out"))
    }

    /// The script must succeed. See [`check`] for `expected`.
    #[track_caller]
    pub fn shows(&self, script: &str, expected: &[&str]) {
        check(&self.run(&format!("exec 2>&1; {script}")), expected);
    }

    /// The script must exit with status 1, as a failed link does, and not by a crash.
    #[track_caller]
    pub fn fails(&self, script: &str, expected: &[&str]) -> String {
        let Outcome { code, stderr, .. } = self.attempt(script);
        assert_eq!(code, Some(1), "`{script}`\n{stderr}");
        check(&stderr, &["!panicked", "!terminated with signal"]);
        check(&stderr, expected);
        stderr
    }

    /// The path that the last link took, and why, from the file `log`.
    pub fn last_link(&self) -> (String, String) {
        let log = self.project.read("log");
        let record: serde_json::Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
        let field = |name: &str| record[name].as_str().unwrap().to_owned();
        (field("mode"), field("reason"))
    }

    /// Runs assertions about exact bytes or addresses, which hold only for a plain link, for `reason`.
    pub fn if_plain(&self, reason: &str, assertions: impl FnOnce()) {
        assert!(!reason.is_empty());
        if !self.has_updates {
            assertions();
        }
    }

    /// The names that a file's `.dynsym` defines, sorted, with their versions.
    #[track_caller]
    pub fn exports(&self, file: &str) -> Vec<String> {
        // Each version has an absolute symbol, which lld leaves out.
        let script = format!("LC_ALL=C nm -D --defined-only {file} | awk '$2 != \"A\" {{ print $3 }}'");
        self.run(&script).lines().map(str::to_owned).collect()
    }
}

/// `text` must hold each piece, and none of those that start with `!`.
#[track_caller]
pub fn check(text: &str, expected: &[&str]) {
    for piece in expected {
        match piece.strip_prefix('!') {
            Some(unwanted) => assert!(!text.contains(unwanted), "unwanted `{unwanted}` in:\n{text}"),
            None => assert!(text.contains(piece), "no `{piece}` in:\n{text}"),
        }
    }
}
