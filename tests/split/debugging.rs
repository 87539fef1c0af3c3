//! `relink run --debug`, driven through gdb's standard input.

use crate::assert_says;
use relink_testbed::{Project, Suite};

fn build(project: &Project) {
    project.write(
        "tool.c",
        "int near(int), far(int);\nint main(int count, char **words) {\n  int n = near(count);\n  return far(n);\n}",
    );
    project.write("near.c", "int near(int n) { return n + 1; }");
    project.write("far.c", "#include <stdlib.h>\nint far(int n) { abort(); }");
    project.run(
        "for n in near far tool; do gcc -g -shared -fPIC $n.c -o lib$n.so; done
         gcc -o shell -L. -Wl,--no-as-needed -ltool -lnear -lfar -Wl,-rpath,$PWD",
    );
}

/// The project's libraries that `info sharedlibrary` shows as read.
fn libraries_read(session: &str) -> Vec<&'static str> {
    let is_read = |name: &&str| {
        session.lines().any(|line| line.contains(" Yes ") && line.ends_with(&format!("/lib{name}.so")))
    };
    ["far", "near", "tool"].into_iter().filter(is_read).collect()
}

pub fn add(suite: &mut Suite) {
    for (name, target) in [("module", "--with libnear.so --with libfar.so libtool.so"), ("program", "shell")]
    {
        suite.test(format!("debug::stops_at_main::{name}"), &["gcc", "gdb"], move |project| {
            build(project);
            project
                .write("commands", "print words[1]\nbreak tool.c:4\ncontinue\nprint n\ninfo sharedlibrary\n");
            let session = project.run(&format!("relink run --debug {target} 'a $b' < commands 2>&1"));
            assert_says(&session, &["main (count=2", "tool.c:3", "\"a $b\"", "$2 = 3"]);
            assert_eq!(libraries_read(&session), ["tool"], "{session}");
        });
    }

    suite.test("debug::stops_in_an_override", &["gcc", "gdb"], |project| {
        build(project);
        project
            .write("fix.c", "int far(int n) { return n; }")
            .write("commands", "break far\ncontinue\ncontinue\n");
        let session = project.run("relink run --debug --override fix.c shell < commands 2>&1");
        assert_says(&session, &["far (n=2) at ", "fix.c:1", "exited with code 02"]);
    });

    suite.test("debug::reads_named_modules", &["gcc", "gdb"], |project| {
        build(project);
        project.write("commands", "break near\ncontinue\ninfo sharedlibrary\n");
        let session = project.run("relink run --debug --symbols near shell < commands 2>&1");
        assert_says(&session, &["near (n=1) at near.c:1"]);
        assert_eq!(libraries_read(&session), ["near", "tool"], "{session}");
    });

    suite.test("debug::reads_modules_on_the_stack_at_a_stop", &["gcc", "gdb"], |project| {
        build(project);
        project.write("commands", "continue\nbacktrace\ninfo sharedlibrary\n");
        let session = project.run("relink run --debug shell < commands 2>&1");
        assert_says(&session, &["SIGABRT", "far (n=2) at far.c:2"]);
        assert_eq!(libraries_read(&session), ["far", "tool"], "{session}");
    });
}
