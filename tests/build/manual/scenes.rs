//! What the manual's examples take for granted, and what shows that they worked.

use crate::projects::{write_bazel_workspace, write_c_program, write_cargo_workspace};
use relink_testbed::Project;

/// The commands that build Relink itself, and the script by which CI runs each.
pub const RUN_BY_SCRIPTS: [(&str, &str); 2] =
    [("cargo test", ".ci/run"), ("cargo install --locked --path .", "scripts/check-install")];

pub struct Scene {
    /// `PAGE::HEADING`.
    pub section: &'static str,
    pub needs: &'static [&'static str],
    pub write: fn(&Project),
    /// The name for a block that is only a part of a file.
    pub fragment: Option<&'static str>,
    /// Commands for the shell that runs the section's own. The function `example` repeats those, and
    /// `modes` prints the mode of each link in `$RELINK_LOG`.
    pub before: &'static str,
    pub after: &'static str,
}

impl Scene {
    pub const EMPTY: Self =
        Self { section: "", needs: &["cc"], write: |_| {}, fragment: None, before: "", after: "" };

    /// After an edit, the example must update the program. The function `release` must link it plainly.
    const SET_UP: Self = Self {
        write: write_c_program,
        after: r#"find . -name answer.c -o -name lib.rs | xargs sed -i s/41/42/; : > "$RELINK_LOG"
                  example > printed; grep 'answer 42' printed
                  test "$(modes)" = update; : > "$RELINK_LOG"
                  release > printed; grep 'answer 42' printed
                  test "$(modes)" = full; relink clean plain | grep '0 outputs'"#,
        ..Self::EMPTY
    };

    /// Two builds of a Cortex-M image. It is in assembly, so that no compiler changes its figures.
    const IMAGE: Self =
        Self { needs: &["arm-none-eabi-as"], before: include_str!("image.sh"), ..Self::EMPTY };
}

pub const SCENES: &[Scene] = &[
    Scene {
        section: "README::Relink",
        needs: &["cc", "make"],
        write: write_c_program,
        before: r#"ln -s "$RELINK_SOURCE/examples" .; export RELINK=relink PARTS=2; mkdir -p path/to
                   echo 'path/to/program: ; cc -g main.c answer.c -o $@' > Makefile"#,
        after: r#"target/demo/demo > printed; grep 'hello from the edit' printed
                  test "$(modes)" = 'full update full'"#,
        ..Scene::EMPTY
    },
    Scene {
        section: "build-systems::What to ship",
        needs: &["cc", "make"],
        write: write_c_program,
        before: r#"printf '%s\n' 'app: ; cc -g -O2 *.c -o $@' 'clean: ; rm app' 'install: app; cp app installed' > Makefile
                   relink build -- make"#,
        after: r#"test "$(./installed)" = 'answer 41'; tail -n 1 "$RELINK_LOG" | grep 'turned off'"#,
        ..Scene::EMPTY
    },
    Scene {
        section: "build-systems::Links that Relink cannot do",
        write: write_c_program,
        before: "cc -c *.c",
        ..Scene::EMPTY
    },
    Scene {
        section: "build-systems::make",
        needs: &["cc", "make"],
        before: r#"export MAKEFLAGS=LDFLAGS=-lm
                   release() { mkdir plain; cp Makefile *.c plain; make -C plain app-release; plain/app-release; }"#,
        ..Scene::SET_UP
    },
    Scene {
        section: "build-systems::CMake",
        needs: &["cc", "cmake", "make"],
        before: r#"release() {
                     cmake -B plain -DCMAKE_BUILD_TYPE=RelWithDebInfo -DRelink_DIR="$(relink print cmake-dir)"
                     cmake --build plain; plain/app
                   }"#,
        ..Scene::SET_UP
    },
    Scene {
        section: "build-systems::CMake in an IDE",
        needs: &["cc", "cmake", "make", "ld.gold"],
        before: r#"printf '%s\n' 'cmake_minimum_required(VERSION 3.21)' 'project(app C)' 'add_link_options(-fuse-ld=gold)' \
                     'add_executable(app main.c answer.c)' > CMakeLists.txt
                   release() { cmake --preset relink -B plain -DCMAKE_BUILD_TYPE=RelWithDebInfo; make -C plain; plain/app; }"#,
        ..Scene::SET_UP
    },
    Scene {
        section: "build-systems::Bazel",
        needs: &["bazel", "gcc"],
        write: write_bazel_workspace,
        before: r#"bazel() { command bazel --output_user_root=$root "$@"; }; root=$PWD/../bazel
                   trap 'echo "failed: $BASH_COMMAND"; bazel shutdown' EXIT; XDG_DATA_HOME=$PWD/../data"#,
        after: r#"sed -i s/41/42/ answer.c; example > printed; grep 'answer 42' printed
                  relink explain bazel-bin/app | grep 'by an update'
                  bazel build -c dbg //:app 2> printed; grep -E ' (linux|processwrapper)-sandbox' printed
                  readelf -p .comment bazel-bin/app | grep Relink; cp bazel-bin/app ../first
                  bazel shutdown; mkdir ../second; cp -r .bazelrc WORKSPACE BUILD *.c ../second; cd ../second
                  relink setup bazel; bazel build -c dbg //:app 2> printed; grep '3 remote cache hit' printed
                  cmp bazel-bin/app ../first
                  bazel clean; bazel build -c dbg --disk_cache= //:app; cmp bazel-bin/app ../first"#,
        ..Scene::EMPTY
    },
    Scene {
        section: "build-systems::Meson",
        needs: &["cc", "meson", "ninja"],
        before: "release() { meson setup plain --buildtype=release; ninja -C plain; plain/app; }",
        ..Scene::SET_UP
    },
    Scene {
        section: "build-systems::Cargo",
        needs: &["cargo"],
        write: write_cargo_workspace,
        before: "release() { cargo run --release --target-dir plain; }",
        ..Scene::SET_UP
    },
    Scene {
        section: "build-systems::clang",
        needs: &["clang-22"],
        before: r#"release() { mkdir plain; clang -B"$(relink print ld-dir)" -fuse-ld=relink *.o -o plain/app; plain/app; }"#,
        ..Scene::SET_UP
    },
    Scene { section: "build-systems::pkg-config", needs: &["cc", "pkg-config"], ..Scene::EMPTY },
    Scene {
        section: "check::Checking a link",
        needs: &["cc", "c++", "make"],
        write: write_c_program,
        before: r#"echo 'app: main.o answer.o; cc -o $@ $^' > Makefile; echo main.o answer.o > link.args
                   cc -c answer.c; ar rc libcore.a answer.o; echo 'int ui;' | cc -shared -xc - -o libui.so
                   echo 'inline int limit() { return LIMIT; }' > limits.h
                   echo 'int a() { return limit(); }' | c++ -g -c -DLIMIT=100 -include limits.h -xc++ - -o a.o
                   echo 'int b() { return limit(); }' | c++ -g -c -DLIMIT=200 -include limits.h -xc++ - -o b.o"#,
        ..Scene::EMPTY
    },
    Scene {
        section: "check::Suppressions",
        before: "echo 'int xmalloc(void) { return 1; } int other(void); int main(void) { return other(); }' > main.c
                 echo 'int xmalloc(void) { return 2; } int other(void) { return xmalloc(); }' > library.c
                 cc -g -c main.c; cc -g -shared -fPIC library.c -o library.so",
        after: "relink check main.o library.so > printed; grep '1 suppressed' printed",
        ..Scene::EMPTY
    },
    Scene {
        section: "cmake::CMake",
        needs: &["cc", "cmake", "make"],
        write: write_c_program,
        fragment: Some("set-up"),
        after: r#"printf '%s\n' 'cmake_minimum_required(VERSION 3.20)' 'project(app C)' "$(< set-up)" \
                    'add_executable(app main.c answer.c)' > CMakeLists.txt
                  cmake -B build -DCMAKE_BUILD_TYPE=Debug; cmake --build build; relink explain build/app"#,
        ..Scene::EMPTY
    },
    Scene { section: "commands::Why was that link slow?", write: write_c_program, before: "cc -g -c *.c", ..Scene::EMPTY },
    Scene {
        section: "lists-rust::Lists in Rust",
        needs: &["cargo"],
        before: r#"ln -s "$RELINK_SOURCE" ../relink"#,
        ..Scene::EMPTY
    },
    Scene {
        section: "lists::Archives and libraries",
        before: r#"list='#include <relink/list.h>\nRELINK_LIST(plugins, int);\n'
                   printf "$list%s" 'int main(void) { return RELINK_COUNT(plugins) != 1; }' > main.c
                   printf "$list%s" 'RELINK_ENTRY(plugins, 7);' > plugin.c
                   cc -I"$(relink print include-dir)" -c main.c plugin.c; ar rc libplugins.a plugin.o"#,
        after: "./a.out",
        ..Scene::EMPTY
    },
    Scene {
        section: "lists::Bare metal",
        needs: &["arm-none-eabi-gcc", "make"],
        fragment: Some("line.ld"),
        after: r#"cp "$RELINK_SOURCE"/examples/cortex-m/{Makefile,*.[ch],board.ld} .
                  sed -i 's/\*(\.rodata[^)]*)/& INCLUDE line.ld /' board.ld; make INCLUDE="$(relink print include-dir)"
                  readelf -SW firmware.elf > sections; test "$(grep -c relink_ sections)" = 0
                  relink lists firmware.elf > printed; grep '3 entries' printed"#,
        ..Scene::EMPTY
    },
    Scene {
        section: "firmware::Firmware",
        needs: &["arm-none-eabi-gcc", "make"],
        before: r#"cp "$RELINK_SOURCE"/examples/cortex-m/{Makefile,*.[ch],board.ld} .
                   export MAKEFLAGS="INCLUDE=$(relink print include-dir)""#,
        after: "grep -q 'Linker: Relink' firmware.elf",
        ..Scene::EMPTY
    },
    Scene { section: "firmware::Cortex-M", needs: &["arm-none-eabi-gcc"], ..Scene::EMPTY },
    Scene { section: "firmware::Relaxation", needs: &["riscv64-unknown-elf-gcc"], ..Scene::EMPTY },
    Scene { section: "firmware::TrustZone", needs: &["arm-none-eabi-gcc"], ..Scene::EMPTY },
    Scene {
        section: "lists::Looking inside",
        needs: &["arm-none-eabi-gcc", "make"],
        before: r#"cp "$RELINK_SOURCE"/examples/cortex-m/{Makefile,*.[ch],board.ld} .
                   make INCLUDE="$(relink print include-dir)""#,
        ..Scene::EMPTY
    },
    Scene {
        section: "shared-library-loop::Split builds",
        needs: &["cc", "cmake", "make"],
        fragment: Some("targets"),
        after: r#"cp -r "$RELINK_SOURCE"/examples/split/{src,tests} .
                  sed '/^foreach/,$d' "$RELINK_SOURCE/examples/split/CMakeLists.txt" | cat - targets > CMakeLists.txt
                  cmake -B build -DRELINK_SPLIT=ON; cmake --build build; ctest --test-dir build --no-tests=error
                  test "$(build/calculator '2 * (3 + 4)')" = 14"#,
        ..Scene::EMPTY
    },
    Scene { section: "size::A first look", ..Scene::IMAGE },
    Scene { section: "size::What grew", ..Scene::IMAGE },
    Scene { section: "size::Why a symbol is there", ..Scene::IMAGE },
    Scene { section: "size::When a region overflows", ..Scene::IMAGE },
    Scene { section: "testing::Firmware", needs: &["arm-none-eabi-gcc", "qemu-system-arm"], ..Scene::EMPTY },
    Scene {
        section: "testing::Test libraries",
        before: r#"printf '#include <relink/test.h>\nint parse(void);\nUTEST(a, b) { ASSERT_EQ(parse(), 1); }' > parser_test.c
                   printf '#include <relink/test.h>\nUTEST_MAIN()' > driver.c; echo 'int parse(void) { return 1; }' > parser.c
                   cc -shared -fPIC parser.c -o libproduct.so; mkdir tests
                   cc -rdynamic -I"$(relink print include-dir)" driver.c parser.c -o driver"#,
        ..Scene::EMPTY
    },
];
