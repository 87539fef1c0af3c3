//! Each kind of output, and what every output has.

use crate::harness::*;
use object::elf;

const HELLO: &str = "#include <stdio.h>\nint main(void) { printf(\"hello %d\\n\", 42); }";

pub fn add(cases: &mut Cases) {
    // A driver that did not find Relink would use the system's linker, and every test would pass.
    cases.unlike(&["bfd", "lld"]).needs("clang-22").add("drivers_run_relink", |case| {
        case.write("a.c", MAIN);
        for driver in ["cc", "cxx", "clang"] {
            case.shows(&format!("{driver} a.c -Wl,--version"), &["Relink"]);
        }
    });
    // If the second pass were plain too, it would test nothing new.
    cases.unlike(&["bfd", "lld"]).add("only_the_second_pass_keeps_state", |case| {
        case.write("a.c", MAIN).run("cc -c a.c; cc a.o; RELINK_LOG=log cc a.o");
        case.assert_linked(&[if case.has_updates { Unchanged } else { Full("updates were not asked for") }]);
    });
    cases.each("hello", PROGRAMS, |case| {
        assert_eq!(case.write("a.c", HELLO).works("a.c"), "hello 42\n");
        let is_static = case.flags.contains("static");
        assert_eq!(case.elf("a.out").segments(elf::PT_INTERP).is_empty(), is_static);
        case.shows("readelf -h a.out", &[if case.flags.contains("-fPIE") { "DYN" } else { "EXEC" }]);
    });
    cases.needs("clang-22").each("hello_by_clang", PROGRAMS, |case| {
        assert_eq!(case.write("a.c", HELLO).run("clang $FLAGS a.c; run ./a.out"), "hello 42\n");
    });
    cases.add("no_c_library", |case| {
        case.write("a.c", "int data = 1; int zero; void _start(void) { data = zero; }");
        case.run("cc -c a.c; ld a.o");
        let output = case.elf("a.out");
        assert_eq!(output.entry(), output.symbol("_start"));
        assert!(output.segments(elf::PT_DYNAMIC).is_empty() && output.segments(elf::PT_INTERP).is_empty());
    });
    cases.add("entry", |case| {
        case.write("a.c", "void _start(void) {} void other(void) {}")
            .run("cc -c a.c; ld a.o -e other; ld a.o -e 0x1234 -o b");
        assert_eq!(case.elf("a.out").entry(), case.elf("a.out").symbol("other"));
        assert_eq!(case.elf("b").entry(), 0x1234);
    });
    cases.each("data_bss_and_pointers", PROGRAMS, |case| {
        case.write("b.c", "int values[3] = {1, 2, 3}; char zeros[1 << 24]; int *const last = &values[2];");
        case.write(
            "a.c",
            "extern int values[], *const last; extern char zeros[]; int *second = values + 1;
            int main(void) { zeros[5] = 1; \
            return *second != 2 || *last != 3 || zeros[0] || zeros[(1 << 24) - 1]; }",
        );
        case.works("a.c b.c");
        assert!(case.bytes("a.out").len() < 1 << 22);
    });
    cases.each("large_alignment", PROGRAMS, |case| {
        case.write(
            "a.c",
            "_Alignas(65536) char data = 1; _Alignas(8192) char zero; \
            char *volatile p = &data, *volatile q = &zero;
            int main(void) { return (long)p % 65536 || (long)q % 8192; }",
        )
        .works("a.c");
    });
    cases.each("segment_permissions", PROGRAMS, |case| {
        case.write("a.c", "const int constant = 1; int variable = 1; int main(void) { return 0; }")
            .works("a.c -Wl,-z,separate-code");
        let output = case.elf("a.out");
        let flags = ["constant", "variable", "main"].map(|name| output.segment_at(output.symbol(name)).flags);
        assert_eq!(flags, [elf::PF_R, elf::PF_R | elf::PF_W, elf::PF_R | elf::PF_X]);
        assert_eq!(output.segments(elf::PT_GNU_STACK)[0].flags, elf::PF_R | elf::PF_W);
    });
    cases.each("relro", PROGRAMS, |case| {
        case.write(
            "a.c",
            r#"#include <signal.h>
            #include <unistd.h>
            int variable = 1;
            __attribute__((section(".data.rel.ro"))) int *volatile pointer = &variable;
            static void caught(int signal) { _exit(write(1, "protected", 9) != 9); }
            int main(void) { variable = 2; signal(SIGSEGV, caught); pointer = 0; }"#,
        );
        assert_eq!(case.works("a.c -Wl,-z,relro"), "protected");
        assert_eq!(case.works("a.c -Wl,-z,norelro"), "");
    });
    cases.add("build_id_follows_the_contents", |case| {
        case.write("a.c", "int main(void) { return N; }");
        case.run(
            "cc a.c -DN=0 -Wl,--build-id -o a; cc a.c -DN=0 -Wl,--build-id -o b; \
            cc a.c -DN=1 -Wl,--build-id -o c",
        );
        let [a, b, c] = ["a", "b", "c"].map(|name| case.elf(name).build_id().unwrap());
        assert!(a == b && a != c && a.len() == 20);
        let output = case.elf("a");
        assert!(
            output
                .segments(elf::PT_NOTE)
                .iter()
                .any(|note| note.holds(output.section(".note.gnu.build-id").address))
        );
    });
    cases.add("build_id_styles", |case| {
        case.write("a.c", MAIN).run("cc -c a.c");
        let id = |style| {
            case.works(&format!("a.o -Wl,--build-id={style}"));
            case.elf("a.out").build_id()
        };
        assert_eq!((id("none"), id("0xc0ffee01")), (None, Some(vec![0xc0, 0xff, 0xee, 1])));
        assert_eq!(id("md5").unwrap().len(), 16);
        assert_ne!(id("uuid"), id("uuid"));
    });
    cases.unlike(&["bfd"]).each("same_bytes_at_any_thread_count", &[PIE, STATIC], |case| {
        case.write("a.c", HELLO).run(
            "cc $FLAGS -g -c a.c
            for n in 1 2 7; do cc $FLAGS a.o -Wl,--threads=$n,--gc-sections,--build-id -o $n; done
            cmp 1 2; cmp 1 7",
        );
    });
    let has_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    cases.unlike(&["bfd", "lld"]).needs("make").needs("strace").ignored_unless(has_cores).add(
        "threads_take_the_jobservers_tokens",
        |case| {
            case.write("a.s", ".globl _start\n_start: .zero 8 << 20\n").write(
                "Makefile",
                "link: ; +@strace -f -o trace -e trace=clone,clone3 $(RELINK_LD)/ld a.o; touch done\n\
                wait: ; @timeout 60 sh -c 'until test -e done; do sleep 0.05; done'\n",
            );
            case.run("cc -c a.s");
            // make also complains if a token does not come back.
            case.shows("make -j2 link; cat trace", &["CLONE_THREAD", "!jobserver"]);
            case.shows(
                "rm done; make -j2 wait link; cat trace",
                &["exited with 0", "!CLONE_THREAD", "!jobserver"],
            );
        },
    );
    // The gap is never written, so this is quick.
    cases.add("an_output_over_4_gib", |case| {
        case.write("a.c", HELLO);
        case.write(
            "gap.ld",
            "SECTIONS { .gap 0 (INFO) : { BYTE(1) . += 5 << 30; } } INSERT BEFORE .comment;",
        );
        assert_eq!(case.works("-g a.c -T gap.ld"), "hello 42\n");
        assert!(case.project.path("a.out").metadata().unwrap().len() > 5 << 30);
        case.shows("addr2line -e a.out $(nm a.out | awk '$3 == \"main\" { print $1 }')", &["a.c:"]);
    });
    cases.add("another_hard_link_keeps_the_old_program", |case| {
        case.write("a.c", "int main(void) { return N; }");
        case.run("cc a.c -DN=1; ln a.out old; cp a.out copy; cc a.c -DN=0; run ./a.out; cmp old copy");
    });
    cases.add("permissions_follow_the_umask", |case| {
        assert_eq!(case.write("a.c", MAIN).run("umask 027; cc a.c; stat -c %a a.out"), "750\n");
    });
    cases.add("response_files", |case| {
        case.write("a.c", CALLS_F)
            .write("f.c", F)
            .write("outer", "@inner\r\n-o\t'the output'\r\n")
            .write("inner", "\"é f.o\"");
        case.run("cc -c f.c -o 'é f.o'; cc a.c -Wl,@outer; run './the output'");
    });
    cases.add("what_build_systems_probe", |case| {
        case.shows("ld --version", &["GNU"]);
        case.shows("ld -v", &["GNU"]);
        case.shows("ld --help", &[": supported targets: elf", "no-whole-archive"]);
        assert!(!case.project.path("a.out").exists());
    });
    cases.native().needs("eu-elflint").unlike(&["lld"]).each(
        "well_formed",
        &[PIE, FIXED, ("shared", "-fPIC -shared")],
        |case| {
            case.write("a.c", format!("__thread int local = 1; int zero;\n{HELLO}"))
                .run("cc $FLAGS -g a.c; eu-elflint --gnu-ld a.out");
        },
    );
    cases.each("survives_strip", PROGRAMS, |case| {
        assert_eq!(
            case.write("a.c", HELLO).run("cc $FLAGS -g a.c; objcopy --strip-all a.out b 2>&1; run ./b"),
            "hello 42\n"
        );
    });
    cases.each("debug_info_can_be_split_off", PROGRAMS, |case| {
        case.write("a.c", HELLO);
        let script = "exec 2>&1; cc $FLAGS -g -Wl,--build-id a.c; library a -g a.c
            objcopy --only-keep-debug a.out a.debug; objcopy --only-keep-debug liba.so liba.debug";
        assert_eq!(case.run(script), "");
    });
    cases.add("stack_options", |case| {
        case.write("a.c", MAIN).works("a.c -Wl,-z,execstack,-z,stack-size=0x900000");
        let stack = &case.elf("a.out").segments(elf::PT_GNU_STACK)[0];
        assert_eq!((stack.flags & elf::PF_X, stack.memory_size), (elf::PF_X, 0x900000));
    });
    cases.unlike(&["lld"]).add("an_object_asks_for_an_executable_stack", |case| {
        case.write("a.c", MAIN).write("b.s", ".section .note.GNU-stack,\"x\",@progbits\n");
        for (option, expected) in [("", elf::PF_X), ("-Wl,-z,noexecstack", 0)] {
            case.works(&format!("a.c b.s {option}"));
            assert_eq!(case.elf("a.out").segments(elf::PT_GNU_STACK)[0].flags & elf::PF_X, expected);
        }
    });
    cases.add("page_size", |case| {
        case.write("a.c", MAIN).works("a.c -Wl,-z,max-page-size=0x200000");
        assert!(case.elf("a.out").segments(elf::PT_LOAD).iter().all(|segment| segment.alignment == 0x200000));
    });
    cases.unlike(&["lld"]).add("base_address", |case| {
        case.write("a.c", MAIN).works("-no-pie a.c -Wl,-Ttext-segment=0x10000000");
        assert_eq!(case.elf("a.out").segments(elf::PT_LOAD)[0].address, 0x1000_0000);
    });
    cases.add("section_addresses", |case| {
        case.write(
            "a.c",
            r#"int data = 1; __attribute__((section(".mine"))) int mine = 2; void _start(void) {}"#,
        );
        case.run("cc -c a.c; ld a.o -Ttext=0x500000 -Tdata=600000 --section-start=.mine=0x700000");
        assert_eq!(
            ["_start", "data", "mine"].map(|name| case.elf("a.out").symbol(name)),
            [0x500000, 0x600000, 0x700000]
        );
    });
}
