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

/// A package whose program prints, and whose doctest wants, the entry that a C archive adds to a list. Only
/// Relink keeps that entry.
pub fn write_cargo_list_package(project: &Project) {
    let list = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/list");
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2024'\n[workspace]\n[dependencies]\nrelink-list.path = '{list}'\n"
    );
    let library = "relink_list::list!(pub plugins: i32);\n/// ```\n/// assert_eq!(app::count(), 1);\n/// ```\n\
                   pub fn count() -> usize { plugins::all().len() }\n";
    let script = r#"fn main() {
        println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
        println!("cargo::rustc-link-lib=static=plugin\ncargo::rerun-if-changed=build.rs");
    }"#;
    project
        .write("Cargo.toml", manifest)
        .write("build.rs", script)
        .write("src/lib.rs", library)
        .write("src/main.rs", "fn main() { println!(\"{}\", app::count()) }\n")
        .write(
            "plugin.c",
            "#include <relink/list.h>\nRELINK_LIST(plugins, int);\nRELINK_ENTRY(plugins, 7);\n",
        )
        .run("cc -fPIC -I$RELINK_SOURCE/include -c plugin.c; ar rc libplugin.a plugin.o");
}

/// The C program for Bazel, which builds it with no network and with a cache beside the workspace.
pub fn write_bazel_workspace(project: &Project) {
    write_c_program(project);
    // Bazel's own toolchains load these from repositories that it would download.
    let rules = [
        ("cc", "cc_binary cc_library cc_toolchain cc_toolchain_suite"),
        ("java", "java_binary java_import java_library java_runtime java_toolchain"),
    ];
    let (stand_ins, cache) = (project.path("../rules"), project.path("../disk-cache"));
    let mut options = format!(
        "startup --max_idle_secs=60 --host_jvm_args=-XX:TieredStopAtLevel=1 --host_jvm_args=-XX:+UseSerialGC\n\
         build --nosandbox_debug --experimental_repository_disable_download --disk_cache={}\n",
        cache.display()
    );
    for (language, names) in rules {
        let define = |name| format!("def {name}(**attributes):\n    native.{name}(**attributes)\n");
        project
            .write(&format!("../rules/{language}/defs.bzl"), String::from_iter(names.split(' ').map(define)));
        project.write(&format!("../rules/{language}/BUILD"), "");
        options += &format!("build --override_repository=rules_{language}={}\n", stand_ins.display());
    }
    let targets = "cc_library(name = 'answer', srcs = ['answer.c'])\ncc_binary(name = 'app', srcs = ['main.c'], deps = ['answer'])\n";
    project
        .write("../rules/WORKSPACE", "")
        .write("WORKSPACE", "")
        .write("BUILD", targets)
        .write(".bazelrc", options);
}
