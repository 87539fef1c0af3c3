//! What comes with the binary: `relink print`, the manual page, completions and the release archive.

use relink_testbed::Suite;

pub fn add(suite: &mut Suite) {
    suite.test("prints_folders_that_hold_the_checkouts_files", &[], |project| {
        project.run(
            r#"diff -r "$(relink print include-dir)" "$RELINK_SOURCE/include"
               diff -r "$(relink print cmake-dir)" "$RELINK_SOURCE/cmake"
               test "$(relink print ld-dir)/ld" -ef "$(command -v relink)"
               test "$(relink print ld-dir)/ld.relink" -ef "$(command -v relink)""#,
        );
    });

    suite.test("mends_a_stale_header_and_touches_no_other", &[], |project| {
        project.run(
            r#"header=$(relink print include-dir)/relink/list.h package=$(relink print cmake-dir)/RelinkConfig.cmake
               echo stale > "$header"; touch -d @1 "$package"
               for i in 1 2 3 4; do relink print include-dir & done; wait
               cmp "$header" "$RELINK_SOURCE/include/relink/list.h"
               test "$(stat -c %Y "$package")" = 1"#,
        );
    });

    suite.test("says_where_it_cannot_unpack", &[], |project| {
        let said = project.write("file", "").fail("XDG_DATA_HOME=$PWD/file relink print ld-dir");
        assert!(said.contains("cannot write") && said.contains("XDG_DATA_HOME"), "{said}");
    });

    suite.test("manual_page_covers_subcommands_and_linker_options", &["man"], |project| {
        let outcome = project.attempt("relink print man | LC_ALL=C MANWIDTH=200 man --warnings -l -");
        assert_eq!(outcome.stderr, "");
        let sections = ["\nDESCRIPTION", "\nFILES", "\nEXAMPLES", "RELINK_LOG", "126"];
        let commands = ["relink build", "include-dir", "-j, --jobs", "[default: text]", "text, sarif", "zsh"];
        for word in [&sections[..], &commands, &["--gc-sections", "--verify-update"]].concat() {
            assert!(outcome.stdout.contains(word), "{word} is missing");
        }
        assert!(!outcome.stdout.contains("test-host"));
    });

    suite.test("bash_completes_subcommands_and_linker_options", &[], |project| {
        let complete = |words: &str, last| {
            project.run(&format!(
                r#"eval "$(relink print completions bash)"; COMP_WORDS=(relink {words} {last})
                   COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _relink relink {last} "${{COMP_WORDS[-2]}}"
                   echo "${{COMPREPLY[*]}}""#
            ))
        };
        assert_eq!(complete("", "bui"), "build\n");
        assert_eq!(complete("", "tes"), "test\n");
        assert_eq!(complete("ld", "--gc-s"), "--gc-sections\n");
    });

    suite.test("release_archive_works_where_it_is_unpacked", &["cc", "cmake", "pkg-config", "strip"], |project| {
        let cmake = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nfind_package(Relink REQUIRED)\n\
                     add_library(app OBJECT app.c)\ntarget_link_libraries(app Relink::headers)\n";
        project.write("CMakeLists.txt", cmake).write("app.c", "#include <relink/list.h>\n").run(
            r#"mkdir home; tar -xf "$(RELINK=$(command -v relink) "$RELINK_SOURCE/scripts/release" .)" -C home --strip-components=1
               export PATH=$PWD/home/bin:$PATH PKG_CONFIG_PATH=$PWD/home/lib/pkgconfig
               cc $(pkg-config --cflags relink) -c app.c
               cmake -B build && cmake --build build
               ls home/bin/ld.relink home/share/man/man1/relink.1 home/share/doc/relink/LICENSE-MIT"#,
        );
    });
}
