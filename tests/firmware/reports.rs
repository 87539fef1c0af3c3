//! What a link says of firmware that does not fit or would not start, and the formats that flashing tools read.

use crate::board::Firmware;
use crate::cortex_m::{M4, write_support};
use relink_testbed::Suite;

const INPUTS: &str = "start.o main.o libfont.a";

fn compile(firmware: &Firmware) {
    write_support(firmware);
    firmware.write("font.c", "const char glyphs[70000] = {1, 2, 3}; char cache[3000]; void unused(void) {}");
    firmware.write("main.c", "extern char glyphs[], cache[]; int state[50] = {1}; int main(void) { return glyphs[*state] + *cache - 2; }");
    firmware.run(
        "cc -Os -ffunction-sections -fdata-sections -c start.c main.c font.c; gnu ar rc libfont.a font.o",
    );
}

pub fn add(suite: &mut Suite) {
    M4.test(suite, "reports::overflow", &[], |firmware| {
        compile(firmware);
        firmware.run("sed 's/256K/64K/; s/16K/2K/' board.ld > small.ld");
        let link = format!("-T small.ld {INPUTS} --gc-sections --print-memory-usage");
        let usage = firmware.run(&format!("! gnu ld {link} 2> gnu.said; grep -o 'FLASH. overflowed by .*' gnu.said | cut -d ' ' -f 2- > excess"));
        let said = firmware.run(&format!("! ld {link} -Map app.map 2>&1 > usage; test ! -e a.out"));
        assert_eq!(firmware.project.read("usage"), usage);
        assert!(usage.contains("FLASH:") && firmware.project.read("app.map").contains(" glyphs\n"));
        let (flash, ram) = said.split_once("region RAM").unwrap();
        for expected in [&*firmware.project.read("excess"), "70000  libfont.a\n", "70000  libfont.a(font.o)\n", "70000  glyphs, in libfont.a(font.o)\n"] {
            assert!(flash.contains(expected), "{expected} in {said}");
        }
        assert!(ram.contains("3000  cache, in libfont.a(font.o)\n") && ram.contains("200  state, in main.o\n") && !ram.contains("glyphs"), "{said}");
    });

    M4.test(suite, "reports::assertion", &[], |firmware| {
        compile(firmware);
        firmware.write(
            "check.ld",
            "ASSERT(bss_end < 0x20000010, \"\nno room for the stack\nshrink something\");",
        );
        let link = format!("ld -T board.ld -T check.ld {INPUTS} -Map app.map");
        firmware.fails(&link, &["check.ld:1:8: no room for the stack\n>>> shrink something\n"]);
        firmware.run("grep cache app.map");
    });

    M4.test(suite, "reports::initial_values_that_are_not_in_flash", &[], |firmware| {
        compile(firmware);
        for (edit, is_lost) in [
            ("", false),
            ("s/ AT>FLASH//", true),
            ("s/ AT>FLASH//; s/FLASH/CODE/g; s/RAM/WORK/g", true),
            ("s/ AT>FLASH/ AT>RAM/", false),
            ("s/ AT>FLASH//; s/.data : /.data (NOLOAD) : /", false),
            // Loaded whole into one RAM, or into two.
            ("s/ AT>FLASH//; s/>FLASH/>RAM/; s/16K/128K/", false),
            ("s/ AT>FLASH//; s/FLASH/ITCM/g", false),
            ("s/ AT>FLASH//; s/FLASH (rx)/FLASH (rwx)/; s/FLASH/CODE/g", false),
            // Memory that keeps its contents.
            ("s/ AT>FLASH//; s/RAM/FRAM/g", false),
        ] {
            let said = firmware
                .run(&format!("sed '{edit}' board.ld > s.ld; ld -T s.ld {INPUTS} --fatal-warnings 2>&1"));
            assert_eq!(
                said.contains("warning: section .data has 200 bytes of initial values"),
                is_lost,
                "{edit}: {said}"
            );
            assert_eq!(said.is_empty(), !is_lost, "{edit}: {said}");
        }
    });

    M4.test(suite, "reports::discarded_sections", &[], |firmware| {
        compile(firmware);
        let listed = |linker| {
            let link = format!("{linker} -T board.ld {INPUTS} --gc-sections --print-map-discarded -M");
            firmware.run(&format!(
                "{link} | sed -n '/^Discarded/,/^Memory/p' | grep -v ' 0x0 ' | sed 's/0x00*/0x/' | tr -s ' '"
            ))
        };
        assert!(listed("ld").contains(".text.unused 0x 0x2 libfont.a(font.o)"));
        assert_eq!(listed("ld"), listed("gnu ld"));
    });

    M4.test(suite, "reports::ihex_and_srec", &[], |firmware| {
        compile(firmware);
        // objcopy checks the sums, and writes what it has read in its own way.
        let read = |format| format!("gnu objcopy -I {format} -O ihex image read; cmp read expected");
        for start in ["0x08000000", "0xfff4", "0"] {
            let link = format!("ld -T s.ld {INPUTS}");
            firmware.run(&format!(
                "sed s/0x08000000/{start}/ board.ld > s.ld; {link}; gnu objcopy -O ihex a.out whole; gnu objcopy -I ihex -O ihex whole expected
                {link} --oformat ihex -o image; {}; {link} --oformat=srec -o image; {}",
                read("ihex"),
                read("srec")
            ));
        }
        firmware.write("format.ld", "OUTPUT_FORMAT(ihex)");
        firmware.run(&format!("ld -T board.ld -T format.ld {INPUTS} -o image; ld -T board.ld {INPUTS} --oformat ihex; cmp a.out image"));
    });
}
