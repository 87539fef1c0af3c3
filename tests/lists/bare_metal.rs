//! The Cortex-M example, under QEMU.

use relink_testbed::{Project, Suite};

const NEEDS: [&str; 3] = ["arm-none-eabi-gcc", "qemu-system-arm", "make"];
const OUTPUT: &str = "hello from flash\nstarted clock\nstarted uart\nstarted greeting\n";

fn copy_example(project: &Project) {
    project.run("cp $RELINK_SOURCE/examples/cortex-m/{*.c,*.h,*.ld,Makefile} .");
}

fn boot(project: &Project, settings: &str) -> String {
    project.run(&format!("timeout 20 make -Bs run INCLUDE=$RELINK_SOURCE/include {settings}"))
}

/// Checks that the entries are in flash, and that the lists take no RAM.
fn assert_in_flash(project: &Project) {
    let lists = project.run("relink lists firmware.elf");
    for (key, file) in [(" -1", "clock.c"), ("  0", "uart.c"), ("100", "main.c")] {
        let is_the_entry =
            |line: &str| line.starts_with(&format!("  key {key}  0x0000")) && line.ends_with(file);
        assert!(lists.lines().any(is_the_entry), "{lists}");
    }
    assert_eq!(project.run("arm-none-eabi-size firmware.elf | awk 'NR == 2 { print $2 + $3 }'"), "0\n");
}

pub fn add(suite: &mut Suite) {
    suite.test("bare_metal::lists_land_in_flash_with_an_unedited_script", &NEEDS, |project| {
        copy_example(project);
        assert_eq!(boot(project, ""), OUTPUT);
        assert_in_flash(project);
        assert_eq!(boot(project, "LDFLAGS='-O2 -flto'"), OUTPUT);
        assert_eq!(boot(project, "LDFLAGS='-O2 -fno-data-sections'"), OUTPUT);
    });

    suite.test("bare_metal::one_fragment_places_every_list", &NEEDS, |project| {
        copy_example(project);
        // Names that extend one another must not interleave when sorted.
        project.write(
            "more.c",
            "#include <relink/list.h>
            RELINK_LIST(drivers_slots, int); RELINK_ENTRY(drivers_slots, 1);
            RELINK_LIST(drivers_slotr, int); RELINK_ENTRY(drivers_slotr, 2);\n",
        );
        let script = project
            .read("board.ld")
            .replace("*(.rodata .rodata.*)", "*(.rodata .rodata.*) KEEP(*(SORT_BY_NAME(relink_*)))");
        project.write(
            "strict.ld",
            script.replace("    data_image =", "    /DISCARD/ : { *(*) }\n    data_image ="),
        );
        project
            .run("sed -i 's|/DISCARD/|.symtab 0 : { *(.symtab) } .strtab 0 : { *(.strtab) } &|' strict.ld");
        assert_eq!(boot(project, "SCRIPT=strict.ld LDFLAGS=more.c"), OUTPUT);
        assert_in_flash(project);
    });

    suite.test(
        "bare_metal::clang_and_lld_build_it_too",
        &[&NEEDS[..], &["clang-22", "ld.lld-22"]].concat(),
        |project| {
            copy_example(project);
            let library = "-L$(dirname $(arm-none-eabi-gcc -mcpu=cortex-m3 -mthumb -print-file-name=libc.a))";
            assert_eq!(
                boot(project, &format!("CC='clang-22 --target=arm-none-eabi' LDFLAGS=\"{library}\"")),
                OUTPUT
            );
        },
    );
}
