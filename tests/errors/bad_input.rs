//! Files that are damaged, or not for this linker.

use crate::harness::*;
use relink_testbed::Outcome;

const SOURCE: &str = "inline int next() { static int n; return ++n; } thread_local int local = 1; int g();
    extern \"C\" const char *f() { try { g(); } catch (int) {} return next() + local ? \"one\" : \"two\"; \
            }";

/// Links 150 seeded mutations of `file`. Each may succeed or fail, but none may crash or hang.
fn mutate(case: &Case, file: &str, arguments: &str) {
    let intact = case.bytes(file);
    let mut failures = 0;
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = intact.clone();
        for _ in 0..random.usize(1..6) {
            // Most of a shared library is padding.
            let position = std::iter::repeat_with(|| random.usize(..bytes.len())).find(|&position| {
                intact[position.saturating_sub(7)..=position].iter().any(|&byte| byte != 0)
            });
            bytes[position.unwrap()] = [0, 1, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..6)];
        }
        case.write(file, bytes);
        // A damaged size or alignment can ask for a vast output, so cap the file's size.
        let Outcome { code, stderr, .. } =
            case.attempt(&format!("trap '' XFSZ; ulimit -f 65536; ld {arguments}"));
        assert!(
            matches!(code, Some(0 | 1)) && !stderr.contains("panicked"),
            "seed {seed}: {code:?}\n{stderr}"
        );
        failures += usize::from(code == Some(1));
    }
    assert!((1..150).contains(&failures), "{failures} mutations were refused");
}

pub fn add(cases: &mut Cases) {
    cases.add("truncated", |case| {
        case.write("f.c", F).run("cc -fPIC -c f.c; ar rc libf.a f.o; library f f.o");
        for file in ["f.o", "libf.a", "libf.so"] {
            let bytes = case.bytes(file);
            for length in [20, 70, bytes.len() / 2, bytes.len() - 70] {
                case.write("cut", &bytes[..length]).fails("ld -shared --whole-archive cut", &["cut"]);
            }
        }
    });
    cases.add("not_an_object", |case| {
        case.write("source.c", F)
            .write("noise", [0xfe, 0xed, 0, 1, 2, 0xff].repeat(50))
            .write("folder/x", "");
        for file in ["source.c", "noise", "folder"] {
            case.fails(&format!("ld {file}"), &[file]);
        }
    });
    cases.add("an_executable", |case| {
        case.write("f.c", F).fails("cc -c f.c; ld -e f f.o -o program; ld -e f program", &["program"]);
    });
    cases.needs("clang-22").add("another_processor", |case| {
        case.write("a.c", "void _start(void) {}").write("f.c", F).run("cc -c a.c");
        for target in ["i386-linux-gnu", "riscv64-linux-gnu", "s390x-linux-gnu", "x86_64-apple-macos"] {
            case.fails(
                &format!("clang-22 --target={target} -c f.c -o foreign.o; ld a.o foreign.o"),
                &["foreign.o"],
            );
        }
    });
    cases.needs("clang-22").unlike(&["bfd", "lld"]).add(
        "a_foreign_link_is_unsupported_before_all_else",
        |case| {
            case.write("f.c", F);
            for target in ["i386-linux-gnu", "powerpc64le-linux-gnu"] {
                let script = format!("clang-22 --target={target} -c f.c; ld f.o -labsent");
                case.fails(&script, &["f.o", "supported", "!absent"]);
            }
            case.fails("ld --secure-plt -m elf32ppc f.o", &["elf32ppc is not supported"]);
        },
    );
    cases.unlike(&["bfd", "lld"]).add("zeros_take_no_memory", |case| {
        case.write("a.s", ".section .x,\"aw\",@nobits\n.zero 0x8000000\n")
            .write("b.s", ".section .x,\"aw\"\n.byte 1\n");
        case.run("cc -c a.s b.s; ulimit -d 100000; ld --threads=1 -e 0 a.o b.o");
    });
    cases.needs("clang-22").unlike(&["lld"]).add("a_search_passes_over_another_processors_library", |case| {
        case.write("a.c", CALLS_F).write("f.c", F);
        case.run(
            "mkdir foreign; clang-22 --target=i386-linux-gnu -c f.c; ar rc foreign/libf.a f.o; cc -c f.c; \
            ar rc libf.a f.o",
        );
        case.works("a.c -Lforeign -L. -lf");
    });
    cases.add("a_thin_archives_member_is_gone", |case| {
        case.write("f.c", F).fails("cc -c f.c; ar rcT libf.a f.o; rm f.o; ld -e f -u f libf.a", &["libf.a"]);
    });
    cases.unlike(&["bfd"]).add("a_thin_archive_holds_itself", |case| {
        case.write("f.c", F).run("cc -c f.c -o loop.a; ar rcT thin.a loop.a; mv thin.a loop.a");
        case.fails("ld -e f --whole-archive loop.a", &["loop.a"]);
    });
    cases.unlike(&["bfd", "lld"]).add("intermediate_code_without_a_plugin", |case| {
        case.write("f.c", F).fails("cc -flto -c f.c; ld -shared f.o", &["f.o", "plugin"]);
    });
    // Both peers crash on some of these.
    cases.unlike(&["bfd", "lld"]).add("mutated_object", |case| {
        case.write("f.cc", SOURCE).run("cc -O1 -fPIC -g1 -fno-inline -c f.cc");
        mutate(case, "f.o", "-shared --gc-sections --eh-frame-hdr f.o");
    });
    cases.unlike(&["bfd", "lld"]).add("mutated_object_in_a_mapped_program", |case| {
        case.write("f.cc", SOURCE)
            .run("cc -O1 -fPIE -g1 -gz -ffunction-sections -fpatchable-function-entry=2 -c f.cc");
        mutate(case, "f.o", "-pie -e f --unresolved-symbols=ignore-all -Map=map --cref f.o");
    });
    let rewritten = &[("partial", "-r"), ("finished", "-shared --gdb-index --icf=all --emit-relocs")];
    cases.unlike(&["bfd", "lld"]).each("mutated_object_rewritten", rewritten, |case| {
        case.write("f.cc", SOURCE).run("cc -O1 -fPIC -g -ffunction-sections -c f.cc");
        mutate(case, "f.o", "$FLAGS f.o");
    });
    cases.unlike(&["lld"]).add("mutated_archive", |case| {
        case.write("f.c", F)
            .run("cc -c f.c -o a_member_with_a_long_name.o; ar rc f.a a_member_with_a_long_name.o");
        mutate(case, "f.a", "-e f f.a");
    });
    cases.unlike(&["lld"]).add("mutated_library", |case| {
        case.write("f.c", format!("int data; {F}")).write("v.map", "V1 { f; data; };");
        case.write("a.c", "extern int data; int f(void); void _start(void) { data = f(); }");
        case.run("cc -fno-PIE -c a.c; library f f.c -nostdlib -s -Wl,--version-script=v.map,-soname,libf.so");
        mutate(case, "libf.so", "a.o libf.so");
    });
}
