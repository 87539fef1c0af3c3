//! Help, colour, exit codes and errors, which are alike in all subcommands.

use relink_testbed::Suite;

/// Each subcommand that takes a file, and its exit code if there is no such file.
const SUBCOMMANDS: [(&str, i32); 10] = [
    ("build", 127),
    ("check", 2),
    ("clean", 1),
    ("explain", 1),
    ("ld", 1),
    ("lists", 1),
    ("run", 1),
    ("size", 2),
    ("table", 1),
    ("test", 2),
];

pub fn add(suite: &mut Suite) {
    for (name, code) in SUBCOMMANDS {
        suite.test(format!("habits::{name}::help"), &[], move |project| {
            assert!(project.run(&format!("relink {name} --help")).contains("Usage: "));
            let outcome = project.attempt(&format!("relink {name} --bogus file"));
            assert_eq!(outcome.code, Some(if name == "ld" { 1 } else { 2 }));
            assert!(outcome.stderr.contains("--bogus") && outcome.stderr.contains("--help"), "{outcome:?}");
            assert!(outcome.stderr.starts_with("relink: error: "), "{outcome:?}");
            assert_eq!(outcome.stderr.matches("error:").count(), 1, "{outcome:?}");
        });

        suite.test(format!("habits::{name}::missing_file"), &[], move |project| {
            let outcome = project.attempt(&format!("relink {name} ./missing"));
            assert_eq!((outcome.code, &*outcome.stdout), (Some(code), ""));
            let (file, cause) = outcome.stderr.split_once("./missing: ").expect(&outcome.stderr);
            assert!(file.starts_with("relink: error: "), "{outcome:?}");
            assert_eq!(cause, "No such file or directory (os error 2)\n");
        });

        suite.test(format!("habits::{name}::colour"), &[], move |project| {
            let is_coloured = |variables, option| {
                let command =
                    format!("env -u NO_COLOR -u CLICOLOR_FORCE {variables} relink {option} {name} ./missing");
                project.fail(&command).contains("\x1b[1m\x1b[91merror:")
            };
            assert!(is_coloured("CLICOLOR_FORCE=1", "") && is_coloured("NO_COLOR=1", "--color=always"));
            assert!(!is_coloured("", "") && !is_coloured("CLICOLOR_FORCE=1 NO_COLOR=1", ""));
            assert!(!is_coloured("CLICOLOR_FORCE=1", "--color=never"));
        });
    }

    for (name, words) in [
        ("help", "{} --help"),
        ("help_of_a_subcommand", "clean {} --help"),
        ("a_mistake", "{} --bogus"),
        ("the_linker", "ld {} ./missing"),
        ("the_links_of_a_build", "build {} -- sh -c 'ld ./missing 2> said'; cat said"),
    ] {
        suite.test(format!("habits::colour_option::{name}"), &[], move |project| {
            let is_coloured = |variable, option| {
                let command = format!("{variable}=1 relink {}", words.replace("{}", option));
                let outcome = project.attempt(&format!("unset NO_COLOR CLICOLOR_FORCE; set +e; {command}"));
                // What a build's own last line looks like does not count.
                let said = if outcome.stdout.is_empty() { outcome.stderr } else { outcome.stdout };
                assert!(said.contains("Usage:") || said.contains("./missing: No such"), "{said}");
                said.contains('\x1b')
            };
            assert!(
                is_coloured("NO_COLOR", "--color=always") && !is_coloured("CLICOLOR_FORCE", "--color never")
            );
        });
    }

    suite.test("habits::hints_look_as_the_linkers_do", &["cc"], |project| {
        let said = project.write("a.c", "int a;").fail("cc -shared a.c -o a.so; relink run a.so");
        assert!(said.ends_with("`main`\n>>> hint: define one, and give it default visibility\n"), "{said}");
    });

    suite.test("habits::options_after_a_command_are_its_own", &[], |project| {
        assert_eq!(project.run("relink build echo --color=x --check"), "--color=x --check\n");
        assert_eq!(project.run("relink run /bin/echo --color=x --debug"), "--color=x --debug\n");
    });

    suite.test("habits::no_option_is_silently_ignored", &[], |project| {
        assert!(project.fail("relink build --report findings -- true").contains("--check"));
        assert!(project.write("app", "").fail("relink clean app").contains("Not a directory"));
    });
}
