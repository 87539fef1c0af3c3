//! No test is lost, whatever builds the program.

use crate::{INCLUDE, expect, source};
use relink_testbed::{Project, Suite};

const RUN: [&str; 3] = ["2 passed, 1 failed", "   left: -3\n", "threw: something"];

fn sources(project: &Project) {
    source(project, "main.c", "\nUTEST_MAIN()");
    source(project, "one.c", "\nUTEST(c, first) { ASSERT_EQ(1, 1); }\nUTEST(c, second) {}");
    source(project, "two.cc", "\nUTEST(cpp, fails) { EXPECT_EQ(-3LL, 4); throw 1; }");
}

pub fn add(suite: &mut Suite) {
    let builds = [
        ("gcc", "ld.bfd", "-O2 -flto -fuse-ld=bfd"),
        ("gcc", "ld.gold", "-O2 -no-pie -fuse-ld=gold"),
        ("gcc", "mold", "-fuse-ld=mold"),
        ("gcc", "ld", "-static -Wl,--fatal-warnings"),
        ("clang-22", "ld.lld-22", "-O2 -flto=thin --ld-path=ld.lld-22"),
    ];
    for (compiler, linker, flags) in builds {
        suite.test(
            format!("platforms::collected_and_stripped::{compiler}::{linker}"),
            &[compiler, linker],
            move |project| {
                sources(project);
                project.run(&format!(
                    "{compiler} {flags} -ffunction-sections -fdata-sections -Wl,--gc-sections -s {INCLUDE} \
                 main.c one.c two.cc -lstdc++ -o t"
                ));
                expect(project, "./t", 1, &RUN);
                expect(project, "./t --list-tests", 0, &["c.first\nc.second\n"]);
                expect(project, "relink test .", 1, &RUN);
            },
        );
    }

    suite.test("platforms::archive_with_a_table", &["g++"], |project| {
        sources(project);
        project.run(&format!("gcc {INCLUDE} -c main.c one.c two.cc; ar rcs libtests.a one.o two.o"));
        expect(project, "g++ main.o libtests.a -o t; ./t", 1, &["no test ran", "static library"]);
        project.run(&format!("relink table main.o libtests.a -o table.c; gcc {INCLUDE} -c table.c"));
        expect(project, "g++ main.o table.o libtests.a -o t; ./t", 1, &RUN);
    });

    suite.test("platforms::no_constructor", &["g++", "readelf"], |project| {
        sources(project);
        let sections = project.run(&format!("gcc {INCLUDE} -c one.c two.cc; readelf -SW one.o two.o"));
        assert!(sections.contains(".text") && !sections.contains("init_array"), "{sections}");
    });

    suite.test("platforms::windows", &["x86_64-w64-mingw32-g++", "wine", "xmllint"], |project| {
        sources(project);
        project.run(&format!(
            "x86_64-w64-mingw32-gcc -Wall -Wextra -Werror -Wl,--gc-sections -static {INCLUDE} \
             main.c one.c two.cc -lstdc++ -o t.exe"
        ));
        expect(project, "WINEDEBUG=-all wine t.exe --output=out/r.xml", 1, &RUN);
        assert!(crate::xpath(project, "out/r.xml", "string(//failure)").contains("left: -3"));
    });
}
