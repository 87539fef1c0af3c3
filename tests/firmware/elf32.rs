//! What every 32-bit link must do, tried on Cortex-M.

use crate::board::Firmware;
use crate::cortex_m::{M4, write_support};
use relink_testbed::Suite;

/// Makes `start.o` and `main.o`, which print "linked".
fn compile(firmware: &Firmware) {
    write_support(firmware);
    let main =
        "#include \"board.h\"\nstatic char text[] = \"linked\\n\";\nint main(void) { say(text); return 0; }";
    firmware.write("main.c", main).run("cc -O1 -g -c start.c main.c");
}

pub fn add(suite: &mut Suite) {
    M4.test(suite, "elf32::outputs", &[], |firmware| {
        compile(firmware);
        let finds_main = "gnu addr2line -s -e a.out $(gnu nm a.out | awk '$3 == \"main\" { print $1 }')";
        for options in ["", "--emit-relocs --build-id", "--compress-debug-sections=zlib", "--gdb-index"] {
            let script =
                format!("ld -T board.ld start.o main.o {options}; gnu readelf -aw a.out 2>&1 >report");
            assert_eq!(firmware.run(&format!("{script}; boot a.out; {finds_main}")), "linked\nmain.c:3\n");
        }
        firmware.shows("ld -T board.ld start.o main.o -z nosectionheader; boot a.out", &["linked"]);
        let old_style = "cc -O1 -g -Wa,--compress-debug-sections=zlib-gnu -c main.c -o old.o; ld -T board.ld start.o old.o";
        assert_eq!(firmware.run(&format!("{old_style}; {finds_main}")), "main.c:3\n");
        // GNU ld has to find the new addends in the joined sections.
        let joined = "ld -r start.o main.o -o joined.o; gnu ld -T board.ld joined.o; boot a.out";
        assert_eq!(firmware.run(&format!("{joined}; {finds_main}")), "linked\nmain.c:3\n");
    });
    M4.test(suite, "elf32::is_never_updated", &[], |firmware| {
        compile(firmware);
        let link = "RELINK_LOG=log ld --incremental start.o main.o -T board.ld; cat log";
        firmware.shows(link, &["a link for a microcontroller cannot be updated"]);
    });
    M4.test(suite, "elf32::errors", &["gcc"], |firmware| {
        compile(firmware);
        firmware.fails("ld -e main main.o", &["undefined symbol: say", "main.c:3"]);
        for option in ["-shared", "-pie"] {
            firmware
                .fails(&format!("ld {option} main.o"), &["dynamic linking is not supported for Cortex-M"]);
        }
        let high = "ld -e main main.o --defsym say=main -Tdata=0xfffffffc";
        firmware.fails(high, &["section .data does not fit in the 4 GiB address space"]);
        firmware.fails("gcc -c main.c -o host.o; ld start.o host.o", &["host.o: it is for another CPU"]);
        firmware.fails("head -c 300 main.o > cut.o; ld cut.o", &["cut.o: damaged ELF file"]);
    });
    M4.test(suite, "elf32::members_are_in_gnu_lds_order", &[], |firmware| {
        // Each word is a file's name, and then what it refers to.
        let script = r#"for file in main:c,y a:z b:w c:a,e d: e: w: x:d y:b z:x last:; do
                echo ".data; .globl ${file%:*}; ${file%:*}: .word 0; .word ${file#*:}" | cc -c -x assembler - -o ${file%:*}.o
            done
            gnu ar rc libfirst.a a.o b.o c.o d.o e.o; gnu ar rc libsecond.a w.o x.o y.o z.o"#;
        firmware.run(script);
        for libraries in ["-'(' -lfirst -lsecond -')'", "-lsecond -lfirst -lsecond -lfirst -lsecond"] {
            let order = |linker| firmware.run(&format!("{linker} -e 0 main.o -L. {libraries} last.o; gnu nm -nj a.out | grep -v _"));
            assert_eq!(order("ld"), order("gnu ld"));
        }
    });
    M4.test(suite, "elf32::values_wrap", &[], |firmware| {
        firmware.write("a.s", ".data\n.word high + 32, low - ., high - .\n.byte high, 0, 0, 0\n");
        let link = "ld -e 0 a.o --defsym high=0xfffffff0 --defsym low=16 -Tdata=0xf0000000 --oformat binary";
        let words = firmware.run(&format!("cc -c a.s; {link}; od -An -tx4 a.out"));
        assert_eq!(words, " 00000010 1000000c 0fffffe8 000000f0\n");
    });
}
