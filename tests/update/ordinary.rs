//! An updatable output shows what a plain one does, and holds nothing that an edit has deleted.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

/// The names of its sections, the types of its segments and its dynamic tags must be a plain link's.
#[track_caller]
fn has_plain_headers(build: &mut Build) {
    let plain = build.plain_link();
    build.run(&format!(
        r#"{plain} -o fresh
        headers() {{
            readelf -SW $1 | sed -n 's/^ *\[ *[0-9]*\] \([^ ]*\).*/\1/p' | grep -vx -e .tdata -e .tbss
            readelf -lW $1 | awk '$2 ~ /^0x/ && $1 !~ /NULL|LOAD/ {{ print $1 }}'
            readelf -dW $1 | awk '/^ 0x/ {{ print $2 }}'
            nm $1 | cut -c18- | sort
        }}
        diff <(headers fresh | sort) <(headers out/app | sort) >&2"#
    ));
}

pub fn add(cases: &mut Cases) {
    cases.each("sections_come_and_go", &[GCC, GCC_FIXED, GCC_SHARED], |case| {
        let mut build = Build::started(case);
        has_plain_headers(&mut build);
        let rich = r#"static int n; static const char *const names[] = {"a", "b"}; volatile int one = 1;
            static void leave(int *p) { n += *p; } int puts(const char *);
            int value(void) { { __attribute__((cleanup(leave))) int k = 2; if (!one) puts(names[one]); } return n; }"#;
        build.write("a.c", rich).then("$FLAGS -fexceptions -c a.c").updates("2");
        has_plain_headers(&mut build);
        build.version(3).updates("3");
        has_plain_headers(&mut build);
    });
    cases.native().needs("gdb").add("gdb_loads_a_library_with_no_code", |case| {
        case.write("data.c", "__thread int local = 1; const int constant = 2;");
        case.write("main.c", "extern const int constant; int main(void) { return constant - 2; }");
        case.run("cc -g -shared -fPIC -nostdlib -Wl,--incremental data.c -o data.so; cc -g main.c ./data.so");
        let session = case.run("gdb -nx -batch -ex 'break main' -ex run -ex 'print constant' a.out 2>&1");
        check(&session, &["$1 = 2"]);
    });
    cases.each("a_program_gets_its_first_thread_local", &[GCC, GCC_FIXED], |case| {
        let mut build = Build::started(case);
        build.write("a.c", "__thread int zero; int value(void) { return ++zero + 1; }").updates("2");
        has_plain_headers(&mut build);
        build
            .write("a.c", "__thread int zero, two = 2; int value(void) { return ++zero + two; }")
            .updates("3");
        build.version(4).updates("4").shows("readelf -lW out/app", &["!TLS"]);
    });
    cases.unlike(&["bfd", "lld"]).add("zeroed_thread_locals_alone_make_no_empty_segment", |case| {
        for (size, mode) in [(8, FIRST_LINK), (16, Update), (0, Update), (8, Update)] {
            case.write(
                "a.s",
                format!(r#".globl _start; _start: nop; .section .tbss, "awT", %nobits; .fill {size}"#),
            );
            case.run("cc -c a.s; RELINK_LOG=log ld --incremental --verify-update a.o");
            case.assert_linked(&[mode]);
            let output = case.elf("a.out");
            let loads = output.segments(object::elf::PT_LOAD);
            assert!(loads.iter().all(|segment| segment.memory_size > 0), "{size}: {loads:#x?}");
            assert_eq!(output.segments(object::elf::PT_TLS).len(), usize::from(size > 0));
        }
    });
    cases.with("a_library_keeps_no_spare_thread_locals", &[GCC_SHARED], |case| {
        let mut build = Build::new(case, "a.o");
        let source = |n| format!("__thread int local = {n}; int value(void) {{ return local; }}");
        build.write("a.c", source(1)).links_first("1").write("a.c", source(2)).updates("2");
        build.shows("readelf -lW out/app | awk '$1 == \"TLS\" { print $6 }'", &["0x000004"]);
    });
    cases.with("other_linkers_take_a_library_without_versions", &[GCC], |case| {
        case.write("m.c", "int f(void); int main(void) { return f(); }");
        for body in ["return 0;", "void *malloc(unsigned long); return !malloc(1);", "return 0;"] {
            case.write("f.c", format!("int f(void) {{ {body} }}"));
            case.run(
                "cc -fPIC -fno-builtin -c f.c; cc -shared -Wl,--incremental f.o -o libf.so
                $triple-gcc m.c ./libf.so -o m; run ./m",
            );
        }
    });
    cases.each("the_loader_applies_no_reserve", &[GCC, GCC_SHARED], |case| {
        let mut build = Build::started(case);
        let plain = build.plain_link();
        build.run(&format!(
            "{plain} -o fresh; count() {{ readelf -rW $1 | grep -c R_; readelf -sW $1 | wc -l; }}
            diff <(count fresh) <(count out/app) >&2; (( $(stat -c %s out/app) < 512 * 1024 + 3 * 65536 ))"
        ));
    });
    cases.each("deleted_text_is_gone", &[GCC, CLANG_O2], |case| {
        let mut build = Build::new(case, "a.o b.o");
        let secrets = r#"#define SECRET_MACRO "secret-token"
            struct secret_type { int secret_field; } secret_variable;
            const char *secret_function(void) { return "secret-literal"; }
            __asm__(".ident \"secret-ident\"");"#;
        let shared = "struct common_type { int common_field; }";
        build.write("b.c", format!("{shared} b;"));
        build.write("a.c", format!("{shared} a;\n{secrets}\nint value(void) {{ return 1; }}"));
        build.then("$FLAGS -g3 -frecord-gcc-switches -frandom-seed=7357 -w -c a.c").links_first("1");
        build.shows("strings -a out/app", &["secret_field", "secret-ident"]);
        build.version(2).then("$FLAGS -g3 -frecord-gcc-switches -w -c a.c").updates("2");
        build.shows("strings -a out/app", &["!secret", "!SECRET", "!7357", "common_field"]);
        build.write("b.c", "int b;").updates("2").shows("strings -a out/app", &["!common_"]);
    });
    cases.each("the_name_of_a_deleted_section_is_gone", &[GCC, GCC_SHARED], |case| {
        let sections = r#"__asm__(".section .secret.data,\"awR\"; .byte 1\n.section secret_array,\"aR\"; .byte 1\n"
            ".section .secret.unloaded; .byte 1\n.text");"#;
        let mut build = Build::new(case, "a.o b.o");
        build.version(1).write("b.c", sections).links_first("1");
        // The names come back in the second round, by an update.
        for _ in 0..2 {
            build.shows("readelf -SW out/app", &[".secret.data", "secret_array", ".secret.unloaded"]);
            build.write("b.c", "").updates("1");
            assert_eq!(case.elf("out/app").occurrences("secret"), 0);
            build.then("rm out/app").links(&[Unchanged], "1");
            assert_eq!(case.elf("out/app").occurrences("secret"), 0);
            build.write("b.c", sections).updates("1");
        }
    });
    cases.with("sections_follow_their_owners", &[GCC], |case| {
        let source = |order: [u32; 2]| {
            let described = order.map(|n| format!(r#".section meta,\"aoR\",@progbits,owner{n},unique,{n}; .byte {n}\n"#));
            format!(
                r#"__asm__(".section .text.a,\"axR\"; owner1: nop\n.section .text.b,\"axR\"; owner2: nop\n{} .text");
                extern char __start_meta[]; int value(void) {{ return __start_meta[0] * 10 + __start_meta[1]; }}"#,
                described.concat()
            )
        };
        let mut build = Build::new(case, "a.o");
        build.write("a.c", source([2, 1])).links_first("12").write("a.c", source([1, 2])).updates("12");
        build.write("a.c", source([2, 1])).updates("12");
    });
    cases.with("equal_absolute_definitions_are_one", &[GCC], |case| {
        let definition = |n| format!(r#"__asm__(".globl K; .set K, {n}");"#);
        let mut build = Build::new(case, "a.o k1.o k2.o");
        build.write("k1.c", definition(5)).write("k2.c", "").version(1).links_first("1");
        build.write("k2.c", definition(5)).updates("1").version(2).updates("2");
        build.write("k1.c", definition(6)).fails(&["duplicate symbol: K"]);
        build.write("k2.c", definition(6)).updates("2");
    });
    cases.with("a_uuid_is_new_for_every_link", &[GCC], |case| {
        let mut build = Build::new(case, "a.o -Wl,--build-id=uuid");
        let first = build.version(1).links_first("1").run("readelf -n out/app");
        assert_ne!(first, build.then("sleep 0.02").links(&[Unchanged], "1").run("readelf -n out/app"));
    });
}
