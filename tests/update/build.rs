//! A program under development: a test writes sources, links, and says what must come of it.
//!
//! The output is `out/app`. Its `main` prints what `value` returns. A shared library is run through
//! a program that has no `main` of its own.

use crate::harness::{Case, FIRST_LINK, Full, Mode, Update, check, is_relink};
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Stdio};

/// The folder that holds the output's state, as a shell pattern.
pub const STATE: &str = "$RELINK_STATE_DIR/links/app-*";
/// Waits for every linker's child to finish its state.
pub const SETTLE: &str =
    "for lock in $RELINK_STATE_DIR/links/*/lock; do [[ ! -e $lock ]] || flock $lock true; done";

/// Stands in for the standard headers, which take longer to compile than all the rest.
const PRELUDE: &str = r#"#ifdef __cplusplus
    extern "C" {
    #endif
    int printf(const char *, ...), value(void);
    #ifdef __cplusplus
    }
    #endif
    #define NOINLINE __attribute__((noinline))
    #define WEAK __attribute__((weak))
"#;

/// Given an argument, it waits for the end of its input first.
const MAIN: &str = r#"long read(int, void *, unsigned long), write(int, const void *, unsigned long);
    int main(int count, char **arguments) {
        if (count > 1) { write(1, "ready\n", 6); read(0, &count, 1); }
        printf("%d", value());
        return 0;
    }"#;

/// Naming a plugin keeps these from loading all that are installed, which takes longer than a link.
const QUICK_TOOLS: &str =
    r#"nm() { $triple-nm --plugin /dev/null "$@"; }; ar() { $triple-ar --plugin /dev/null "$@"; }"#;

/// The options that make the linker update, and check itself. A peer is told to keep section arrays.
pub fn update_options() -> &'static [&'static str] {
    if is_relink() { &["--incremental", "--verify-update"] } else { &["-znostart-stop-gc"] }
}

/// Runs `script` in a shell that `wrapper` starts, with the harness's functions.
pub fn under(wrapper: &str, script: &str) -> String {
    let script = shlex::try_quote(script).unwrap();
    format!(
        "export CPU FLAGS triple; export -f $(compgen -A function)\n{wrapper} bash -e -o pipefail -c {script}"
    )
}

pub struct Build<'a> {
    pub case: &'a Case<'a>,
    inputs: String,
    /// Commands that are due before the next script.
    pending: String,
    /// The process whose mounts scripts see.
    mounts: Option<Waiting>,
    /// The name of the folder that holds the project, within the test's own.
    folder: &'static str,
}

impl<'a> Build<'a> {
    /// `inputs` follow `main.o` on the command line.
    pub fn new(case: &'a Case, inputs: &str) -> Self {
        case.write("prelude.h", PRELUDE).write("exports.map", "APP { global: main; exported*; local: *; };");
        let mut build =
            Self { case, inputs: inputs.into(), pending: "mkdir out\n".into(), mounts: None, folder: "." };
        build.write("main.c", MAIN);
        if build.is_shared() {
            build.then(
                r#"echo 'int main() {}' | "$triple-gcc" -xc -shared -fPIC - -o out/app
                "$triple-gcc" -Wl,--no-as-needed out/app -o launcher; rm out/app"#,
            );
        }
        build
    }

    /// A program of one source, whose first link has been made, and which prints 1.
    #[track_caller]
    pub fn started(case: &'a Case) -> Self {
        let mut build = Self::new(case, "a.o");
        build.version(1).links_first("1");
        build
    }

    /// Makes `a.c` print `number`, with a size of its own.
    pub fn version(&mut self, number: usize) -> &mut Self {
        let filler = "sink++; ".repeat(number * 7 % 11);
        self.write(
            "a.c",
            format!(
                "int version = {number}; volatile int sink; int value(void) {{ {filler} return version; }}"
            ),
        )
    }

    fn is_shared(&self) -> bool {
        self.case.flags.contains("-shared")
    }

    /// Writes a file, and compiles it if it is a source.
    pub fn write(&mut self, name: &str, contents: impl AsRef<str>) -> &mut Self {
        self.case.write(&format!("{}/{name}", self.folder), contents.as_ref());
        if name.ends_with(".c") || name.ends_with(".cc") { self.compile(name) } else { self }
    }

    pub fn compile(&mut self, sources: &str) -> &mut Self {
        self.then(&format!("$FLAGS -w -fcommon -include prelude.h -c {sources}"))
    }

    /// Makes `libNAME.a` anew, as CMake does.
    pub fn archive(&mut self, name: &str, members: &str) -> &mut Self {
        self.then(&format!("rm -f lib{name}.a; ar qcsD lib{name}.a {members}"))
    }

    /// Makes `libNAME.so` with the system's linker.
    pub fn library(&mut self, name: &str, source: &str, options: &str) -> &mut Self {
        self.case.write(&format!("lib{name}.c"), source);
        self.then(&format!("\"$triple-gcc\" -shared -fPIC lib{name}.c -o lib{name}.so {options}"))
    }

    pub fn inputs(&mut self, inputs: &str) -> &mut Self {
        self.inputs = inputs.into();
        self
    }

    /// Runs `script` before whatever is asked for next.
    pub fn then(&mut self, script: &str) -> &mut Self {
        self.pending += &format!("{script}\n");
        self
    }

    /// Goes on in a copy of the project.
    #[track_caller]
    pub fn work_in(&mut self, folder: &'static str) -> &mut Self {
        self.run("");
        self.folder = folder;
        self
    }

    /// Mounts a file system on `out`, where only this build's scripts see it.
    #[track_caller]
    pub fn mount(&mut self, arguments: &str) -> &mut Self {
        self.unshare(&format!("mount {arguments} out"))
    }

    /// Runs a script whose mounts only this build's scripts see.
    #[track_caller]
    pub fn unshare(&mut self, script: &str) -> &mut Self {
        self.mounts = Some(self.start(&format!("exec unshare --mount sh -ec '{script}; echo ready; cat'")));
        self
    }

    fn script(&mut self, script: &str) -> String {
        let script =
            format!("{QUICK_TOOLS}; cd {}\n{}{script}", self.folder, std::mem::take(&mut self.pending));
        let Some(holder) = &self.mounts else { return script };
        under(&format!("nsenter --target {} --mount --wd", holder.child.id()), &script)
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        self.case.run(&self.script(script))
    }

    #[track_caller]
    pub fn shows(&mut self, script: &str, expected: &[&str]) -> &mut Self {
        check(&self.run(&format!("exec 2>&1; {script}")), expected);
        self
    }

    /// The command that links the inputs from nothing, and keeps no state.
    pub fn plain_link(&self) -> String {
        format!("$FLAGS -Wl,--build-id main.o -L. {}", self.inputs)
    }

    pub fn link(&self) -> String {
        let options: String = update_options().iter().map(|option| format!(" -Wl,{option}")).collect();
        format!(
            "RELINK_LOG={} {} -o out/app{options}",
            self.case.project.path("log").display(),
            self.plain_link()
        )
    }

    pub fn program(&self) -> &'static str {
        if self.is_shared() { "./launcher" } else { "out/app" }
    }

    #[track_caller]
    pub fn prints(&mut self, expected: &str) -> &mut Self {
        // gcov's runtime complains of counts that an earlier version left.
        let script = format!("rm -f ./*.gcda; ASAN_OPTIONS=detect_leaks=0 run {} 2>&1", self.program());
        assert_eq!(self.run(&script), expected);
        self
    }

    /// Links, which must take one of the paths in `modes`, and runs the program.
    #[track_caller]
    pub fn links(&mut self, modes: &[Mode], expected: &str) -> &mut Self {
        self.then(&self.link()).prints(expected);
        self.case.assert_linked(modes);
        self
    }

    #[track_caller]
    pub fn links_first(&mut self, expected: &str) -> &mut Self {
        self.links(&[FIRST_LINK], expected)
    }

    /// Links, which must be a full link for `reason`, and runs the program.
    #[track_caller]
    pub fn starts_over(&mut self, reason: &str, expected: &str) -> &mut Self {
        self.links(&[Full(reason)], expected)
    }

    #[track_caller]
    pub fn updates(&mut self, expected: &str) -> &mut Self {
        self.links(&[Update], expected)
    }

    #[track_caller]
    pub fn fails(&mut self, expected: &[&str]) -> &mut Self {
        self.run("");
        self.case.fails(&self.script(&self.link()), expected);
        self
    }

    /// Which names the output defines, and with a leading `!`, does not.
    #[track_caller]
    pub fn defines(&mut self, names: &[&str]) -> &mut Self {
        self.shows("nm -C --defined-only out/app", names)
    }

    /// Waits for the linker's child to finish the state.
    pub fn settle(&mut self) -> &mut Self {
        if is_relink() { self.then(SETTLE) } else { self }
    }

    /// Starts a script that prints a line, and then waits for the end of its input.
    #[track_caller]
    pub fn start(&mut self, script: &str) -> Waiting {
        let script = self.script(script);
        let mut command = self.case.project.command(&self.case.script(&script));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut line = String::new();
        output.read_line(&mut line).unwrap();
        let waiting = Waiting { child, output };
        assert_eq!(line, "ready\n", "`{script}`");
        waiting
    }
}

pub struct Waiting {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Waiting {
    /// Lets the script go on, and returns the rest of what it prints.
    pub fn finish(mut self) -> String {
        drop(self.child.stdin.take());
        let mut rest = String::new();
        self.output.read_to_string(&mut rest).unwrap();
        rest
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.child.wait();
    }
}
