//! C libraries, compilers and build systems.

use super::{M0, M3, M4, write_support};
use crate::board::Firmware;
use crate::programs::{INCLUDE, PRINTS, RUST, write_list_program};
use relink_testbed::Suite;

fn write_commands(firmware: &Firmware) {
    write_support(firmware);
    write_list_program(firmware);
}

pub fn add(suite: &mut Suite) {
    M3.test(suite, "cortex_m::toolchains::newlib_nano_and_the_default_layout", &[], |firmware| {
        let vectors = "void _start(void); __attribute__((section(\".vectors\"))) void *const vectors[] = {(void *)0x20008000, _start};";
        firmware.write("main.c", format!("{PRINTS}\n{vectors}")).run("cc -Os -c main.c");
        let link = "cc --specs=nano.specs --specs=rdimon.specs -Wl,--section-start=.vectors=0 main.o";
        firmware.boots_as_with_gnu_ld(link, "errno is 1\n");
        let heap = |image| firmware.run(&format!("gnu nm {image} | grep -w __end__"));
        assert_eq!(heap("relink.elf")[..5], heap("gnu.elf")[..5], "the heap is in the same page");
    });
    M0.test(suite, "cortex_m::toolchains::picolibc", &["/usr/lib/picolibc/arm-none-eabi"], |firmware| {
        firmware.write("main.c", PRINTS).run("cc -Os --specs=picolibc.specs -c main.c");
        let memory = "-Wl,--defsym=__flash=0,--defsym=__ram=0x20000000,--defsym=__ram_size=16K";
        firmware.boots_as_with_gnu_ld(
            &format!("cc {memory} --specs=picolibc.specs --oslib=semihost main.o"),
            "errno is 1\n",
        );
    });
    M4.test(suite, "cortex_m::toolchains::make_keeps_a_members_entries", &["make"], |firmware| {
        write_commands(firmware);
        firmware.write(
            "Makefile",
            "CC = arm-none-eabi-gcc -mcpu=cortex-m4 -Os -g -I$(RELINK_SOURCE)/include
            \na.out: start.o main.o libblink.a(blink.o)\n\t$(CC) -nostdlib -T board.ld -Wl,--gc-sections start.o main.o libblink.a\n",
        );
        assert_eq!(firmware.run("relink build -- make AR=arm-none-eabi-ar >&2; boot a.out"), "blink\n");
        assert_eq!(firmware.run("rm a.out; make >&2; boot a.out"), "", "GNU ld drops the member");
        firmware.shows("relink lists libblink.a", &["names", "blink.c"]);
        firmware.shows("relink check start.o main.o libblink.a 2>&1 || true", &["libblink.a(blink.o)", "names"]);
    });
    M4.test(suite, "cortex_m::toolchains::check_reads_debug_info", &[], |firmware| {
        firmware
            .write("a.c", "extern char limit;\nint _start(void) { return limit; }")
            .write("b.c", "\n\nint limit = 300;");
        firmware.shows("cc -g -c a.c b.c; relink check a.o b.o 2>&1 || true", &["limit", "a.c:1", "b.c:3"]);
    });
    M4.test(suite, "cortex_m::toolchains::lto_with_gcc", &[], |firmware| {
        write_commands(firmware);
        firmware.run(&format!(
            "cc -Os -flto {INCLUDE} -c start.c main.c blink.c; gnu gcc-ar rc libblink.a blink.o"
        ));
        let link = "cc $RELINK -Os -flto -nostdlib -T board.ld start.o main.o libblink.a";
        assert_eq!(firmware.run(&format!("{link}; boot a.out")), "blink\n");
    });
    M4.test(
        suite,
        "cortex_m::toolchains::lto_with_clang",
        &["clang-22", "ld.lld-22", "llvm-ar-22"],
        |firmware| {
            write_commands(firmware);
            let clang = "clang-22 --target=thumbv7em-none-eabi -Os -flto";
            firmware.run(&format!(
                "{clang} -ffreestanding {INCLUDE} -c start.c main.c blink.c; llvm-ar-22 rc libblink.a blink.o"
            ));
            let link = format!("relink build -- {clang} -nostdlib -T board.ld start.o main.o libblink.a");
            assert_eq!(firmware.run(&format!("{link}; boot a.out")), "blink\n");
        },
    );
    M4.test(suite, "cortex_m::toolchains::rustc", &["rustc"], |firmware| {
        write_support(firmware);
        firmware.write("app.rs", RUST).run("cc -Os -c start.c");
        let rustc = "rustc --edition=2024 --target=thumbv7em-none-eabi -O app.rs -Clink-arg=-Tboard.ld -Clink-arg=start.o";
        let script = format!("RUSTC_BOOTSTRAP=1 relink build -- {rustc}; grep -q 'Linker: Relink' app; boot app");
        assert_eq!(firmware.run(&script), "Rust\n");
    });
    M4.test(suite, "cortex_m::toolchains::strings_share_their_tails", &[], |firmware| {
        write_support(firmware);
        firmware.write(
            "other.c",
            "#include \"board.h\"\nvoid other(void) { say(\"ok\\n\"); say(\"not ok\\n\"); say(\"\"); }",
        );
        let main =
            "void other(void); int main(void) { say(\"it's not ok\\n\"); other(); say(\"\\n\"); return 0; }";
        firmware.write("main.c", format!("#include \"board.h\"\n{main}"));
        // The second level aligns each string.
        for level in ["-Os", "-O2"] {
            firmware.run(&format!("cc {level} -c start.c main.c other.c"));
            firmware.boots_as_with_gnu_ld(
                "cc -nostdlib -T board.ld start.o main.o other.o",
                "it's not ok\nok\nnot ok\n\n",
            );
        }
    });
}
