//! The small programs that these tests build, and a shell with Relink installed beside them.

use relink_testbed::Project;

/// Puts a copy of Relink that is installed in the project on `PATH`, and starts `$RELINK_LOG` afresh.
pub const INSTALL: &str = r#"
    if [ ! -d .home ]; then
      mkdir -p .home/bin; cp -L "$(command -v relink)" .home/bin
      if command -v clang-22 > /dev/null; then ln -s "$(command -v clang-22)" .home/bin/clang; fi
    fi
    export PATH=$PWD/.home/bin:$PATH CCACHE_DIR=$PWD/.home/ccache RELINK_LOG=$PWD/.home/log
    unset RUSTFLAGS; : > "$RELINK_LOG"; exec 2>&1
"#;

/// Makes a C program large enough for `relink build` to update it by default.
pub const BALLAST: &str = "__attribute__((used)) static const char ballast[4 << 20] = {1};\n";

/// A program in two files that prints `answer 41`.
pub fn write_c_program(project: &Project) {
    let main =
        "#include <stdio.h>\nint answer(void);\nint main(void) { printf(\"answer %d\\n\", answer()); }\n";
    project.write("main.c", format!("{main}{BALLAST}"));
    project.write("answer.c", format!("int answer(void) {{ return 41; }}\n{BALLAST}"));
}

/// The same program, in two crates.
pub fn write_cargo_workspace(project: &Project) {
    let package = |name| format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n");
    let main = "fn main() { println!(\"answer {}\", answer::answer()); }\n#[test]\nfn prints() { main() }\n";
    project
        .write("Cargo.toml", package("app") + "[workspace]\n[dependencies]\nanswer.path = \"answer\"\n")
        .write("src/main.rs", format!("{main}#[used]\nstatic BALLAST: [u8; 4 << 20] = [1; _];\n"))
        .write("answer/Cargo.toml", package("answer"))
        .write("answer/src/lib.rs", "pub fn answer() -> u32 { 41 }\n");
}
