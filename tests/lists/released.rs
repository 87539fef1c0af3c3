//! Objects that Relink 0.1's header and crate compiled, in list format 1, mixed with today's.

use crate::firmware::{CORTEX_M, Firmware, SORT_ERROR, SORTED, UNSORTED, for_targets};
use crate::platforms::wine;
use crate::rust::{RUSTC, build_crate};
use crate::toolchain::Build;
use relink_testbed::{Project, Suite};

const MAIN: &str = r#"#include <relink/list.h>
#include <stdio.h>
RELINK_LIST(letters, char);
RELINK_ENTRY(letters, 'n');
void old_walk(void (*)(char)), old_rust_walk(void (*)(char));
static void put(char letter) { putchar(letter); }
int main(void) {
#ifdef OLD_FIRST
    old_walk(put);
#endif
    RELINK_FOR_EACH(letters, letter) put(*letter);
#ifndef OLD_FIRST
    old_walk(put);
#endif
#ifndef _WIN32
    old_rust_walk(put);
#endif
    return 0;
}
"#;

const RUST_MAIN: &str = r#"
relink_list::list!(letters: u8);
relink_list::entry!(letters, b'n');
unsafe extern "C" {
    safe fn old_walk(put: extern "C" fn(u8));
    safe fn old_rust_walk(put: extern "C" fn(u8));
}
extern "C" fn put(letter: u8) { print!("{}", letter as char) }
fn main() {
    letters::all().iter().for_each(|&letter| put(letter));
    old_walk(put);
    old_rust_walk(put);
}"#;

fn copy_objects(project: &Project) {
    project.run("cp $RELINK_SOURCE/tests/lists/released/*.o .");
}

pub fn add(suite: &mut Suite) {
    suite.test("released::linux_objects_mix_with_new_ones", &["gcc"], |project| {
        let build = Build::new(project, false);
        copy_objects(project.write("new.c", MAIN));
        build.run("$CC -c new.c; $CC -shared linux.o -o old.so");
        for inputs in
            ["new.o linux.o linux-rust.o", "linux-rust.o linux.o new.o", "new.o linux-rust.o ./old.so"]
        {
            build.expect(&format!("$CC $LD -Wl,--gc-sections {inputs}; ./a.out"), &"AnRZ".repeat(3));
        }
        let lists = build.run("relink lists linux.o; relink lists linux-rust.o");
        assert!(["old.c:5", "old.c:6", "old.rs:5"].iter().all(|place| lists.contains(place)), "{lists}");
    });
    suite.test("released::linux_objects_mix_with_new_rust", &["gcc", "rustc"], |project| {
        copy_objects(project.write("new.rs", RUST_MAIN));
        build_crate(project, "notes");
        let link = "-Clink-arg=linux.o -Clink-arg=linux-rust.o -Clink-arg=-lc";
        assert_eq!(project.run(&format!("{RUSTC} {link} new.rs; ./new")), "AnRZ".repeat(3));
    });
    suite.test(
        "released::windows_objects_mix_with_new_ones",
        &["x86_64-w64-mingw32-gcc", "wine"],
        |project| {
            copy_objects(project.write("new.c", MAIN));
            // Whichever walks first sorts the pool for both.
            for flags in ["", "-DOLD_FIRST"] {
                project
                    .run(&format!("x86_64-w64-mingw32-gcc {flags} -I$RELINK_SOURCE/include new.c windows.o"));
                assert_eq!(wine(project, "a.exe"), "AnZAnZ");
            }
        },
    );
    for_targets(suite, "released::firmware_objects_mix_with_new_ones", &CORTEX_M, firmware);
}

fn firmware(firmware: &Firmware) {
    copy_objects(firmware.project);
    firmware.add_memory_functions();
    let show = "RELINK_ENTRY(letters, 'n'); void old_walk(void (*)(char));
        void show(void) { RELINK_FOR_EACH(letters, letter) put(*letter); OLD_WALK; }";
    firmware.source("new.c", show).compile("'-DOLD_WALK=old_walk(put)' new.c");
    firmware.compile("-DOLD_WALK= new.c -o alone.o");
    for (inputs, expected) in [
        ("new.o cortex-m.o", "AnZAnZ"),
        ("cortex-m.o new.o", "AnZAnZ"),
        ("alone.o cortex-m-entries.o", "AnZ"),
        ("cortex-m-entries.o alone.o", "AnZ"),
    ] {
        let inputs = &format!("{inputs} memory.o");
        for line in ["", SORTED] {
            firmware.link(line, inputs).unwrap_or_else(|errors| panic!("{inputs} {line}: {errors}"));
            assert_eq!(firmware.run(), expected, "{inputs} {line}");
            assert!(firmware.project.run("relink lists a.out").contains("letters: 3 entries"));
        }
        assert!(firmware.link(UNSORTED, inputs).unwrap_err().contains(SORT_ERROR), "{inputs}");
    }

    // With no new object to stop the link, `relink lists` objects.
    firmware.source("none.c", "void show(void) {}").compile("none.c");
    firmware.link(UNSORTED, "none.o cortex-m.o memory.o").unwrap();
    assert!(firmware.project.fail("relink lists a.out").contains("SORT_BY_NAME"));
}
