//! Debuggers and other readers find in an updated program what they find in a fresh one.

use crate::build::Build;
use crate::harness::*;
use crate::toolchains::*;

const FINAL: &str = "struct point { int x, y; };
    struct point origin = {3, 4};
    NOINLINE int norm(struct point *p) {
        int sum = p->x * p->x;
        for (volatile int i = 0; i < p->y; i++) sum += p->y;
        return sum;
    }";

/// Has locals that move between registers, and code in several places, for lists of both. It has no
/// inner scope: gcc would give that an empty range, on which `llvm-dwarfdump --verify` never ends.
fn outdated(name: &str, count: usize) -> String {
    let function = |n| {
        format!(
            r#"struct outdated{n} {{ long field; }};
            int {name}{n}(struct outdated{n} *p, int k) {{
                int i, m;
                for (i = 0; i < k; i++) {{ m = printf("%ld", p->field + i); if (m < 0) __builtin_abort(); k -= m; }}
                return k;
            }}
            __attribute__((constructor)) static void keep{n}(void) {{ int (*volatile f)() = {name}{n}; f(0, 0); }}"#
        )
    };
    (0..count).map(function).collect()
}

/// Leaves holes of several sizes in every table. The same inputs, linked afresh, are in `fresh`.
fn worn<'a>(case: &'a Case) -> Build<'a> {
    let mut build = Build::new(case, "gone.o b.o a.o c.o");
    build.write(
        "a.c",
        "extern struct point origin; int norm(struct point *);\nint value(void) {\nreturn norm(&origin);\n}",
    );
    build.write("gone.c", outdated("gone", 2)).write("c.c", outdated("c", 1).replace("outdated", "lasting"));
    build.write("b.c", FINAL.to_owned() + &outdated("old", 1)).links_first("25");
    build.write("b.c", FINAL.to_owned() + &outdated("old", 5)).updates("25");
    build.write("b.c", FINAL).inputs("b.o a.o c.o").updates("25");
    let fresh = build.plain_link();
    build.run(&format!("{fresh} -o fresh"));
    build
}

/// What `tool` says about the updated program, `$1`, must be what it says about the fresh one.
#[track_caller]
fn same(build: &mut Build, tool: &str) -> String {
    let [updated, fresh] = ["out/app", "./fresh"].map(|file| {
        build.run(&format!(
            r"tool() {{ {tool}; }}; {{ tool {file} 2>&1 || echo status $?; }} |
            sed -E 's#(out/app|(\./)?fresh)#FILE#g; s/0x[0-9a-f]+/ADDRESS/g; s/\[ *[0-9]+\]/[N]/g; s/[Pp]rocess [0-9]+//; s/(section length) [0-9]+/\1/'"
        ))
    });
    check(&fresh, &["!status 124", "!status 127"]);
    assert!(updated == fresh, "`{tool}`\nupdated:\n{updated}\nfresh:\n{fresh}");
    updated
}

pub fn add(cases: &mut Cases) {
    for toolchain in [GCC, GCC_O2, GCC_FIXED, CLANG_O2, CLANG_DWARF4, SPLIT_DWARF] {
        cases.needs("eu-readelf").needs("llvm-dwarfdump-22").with("readers", &[toolchain], |case| {
            let mut build = worn(case);
            same(&mut build, "readelf -aW --debug-dump $1 2>&1 >/dev/null | sort -u");
            same(&mut build, "eu-readelf -a -w $1 >/dev/null");
            same(&mut build, "timeout 20 llvm-dwarfdump-22 --verify $1 | grep -v '^Verifying unit'");
            same(&mut build, "llvm-dwarfdump-22 --all $1 >/dev/null");
            same(&mut build, "readelf --debug-dump=info $1 | grep -c outdated");
            check(&same(&mut build, "$triple-strip $1 -o stripped; run ./stripped"), &["25"]);
            let split = "objcopy --only-keep-debug $1 debug; objcopy -g --add-gnu-debuglink=debug $1 copy; run ./copy";
            check(&same(&mut build, split), &["25"]);
            for tool in ["$triple-addr2line", "eu-addr2line", "llvm-addr2line-22"] {
                let lookup = format!("{tool} -s -f -e $1 $(nm $1 | awk '/ (norm|value|c0)$/ {{ print \"0x\" $1 }}')");
                check(&same(&mut build, &lookup), &["b.c:", "a.c:", "c.c:"]);
            }
        });
    }
    cases.needs("llvm-dwarfdump-22").each("a_tiny_location_list_can_go", &[CLANG_O2], |case| {
        let mut build = Build::new(case, "tiny.o a.o");
        build.write("a.c", "int seed(void) { return 6; } int value(void) { return seed(); }");
        build.write("tiny.c", "int seed(void); int next(void) { int x = seed(); return x + 1; }");
        build.links_first("6");
        let size = build.run("size -A tiny.o | awk '/debug_loclists/ { print $2 }'");
        assert!(size.trim().parse::<u32>().unwrap() < 31, "{size}");
        build.inputs("a.o").updates("6");
        let fresh = build.plain_link();
        build.run(&format!("{fresh} -o fresh"));
        same(&mut build, "readelf -W --debug-dump $1 2>&1 >/dev/null | sort -u");
        same(&mut build, "timeout 20 llvm-dwarfdump-22 --verify $1 | grep -v '^Verifying unit'");
    });
    cases.needs("eu-elflint").each("elflint", &[GCC, GCC_FIXED], |case| {
        same(&mut worn(case), "eu-elflint --gnu-ld $1");
    });
    for toolchain in [GCC, GCC_FIXED, CLANG_O2, SPLIT_DWARF, GCC_STATIC] {
        cases.native().needs("gdb").with("gdb", &[toolchain], |case| {
            let session = "gdb -nx -batch -iex 'set complaints 100' -iex 'set debug-file-directory' $1 -ex 'break value' -ex run -ex step \
                -ex backtrace -ex 'print origin' -ex next -ex finish -ex 'info types outdated' \
                -ex 'info functions -n ^old' -ex 'info line gone0' -ex continue";
            let shown = same(&mut worn(case), session);
            check(&shown, &["b.c:", "in main", "{x = 3, y = 4}", "= 25", "!struct outdated"]);
        });
    }
    for toolchain in [GCC_O2, CLANG_O2] {
        cases.native().needs("lldb-22").with("lldb", &[toolchain], |case| {
            let session = "lldb-22 -x -b $1 -o 'breakpoint set -n norm' -o run -o bt -o 'target variable origin' \
                -o 'image lookup -r -n ^old' -k continue | grep -v -e 'thread #' -e 'frame #[3-9]' | sed -E 's/(app|fresh)`//'";
            check(&same(&mut worn(case), session), &["b.c:", "x = 3"]);
        });
    }
    // Valgrind cannot read the DWARF 5 that clang writes.
    for toolchain in [GCC_O2, CLANG_DWARF4] {
        cases.native().needs("valgrind").with("valgrind", &[toolchain], |case| {
            let mut build = worn(case);
            build.write("a.c", "void *malloc(unsigned long);\nint value(void) { return ((volatile char *)malloc(1))[1] = 0; }");
            let fresh = build.plain_link();
            build.updates("0").then(&format!("{fresh} -o fresh"));
            let report = same(&mut build, "valgrind -q $1 2>&1 | sed -E 's/^(==|--)[0-9]+(==|--)//; s/0x[0-9A-F]+//' | uniq");
            check(&report, &["Invalid write", "value"]);
        });
    }
    let can_profile = std::process::Command::new("perf").args(["stat", "-e", "cpu-clock", "true"]).output();
    let can_profile = can_profile.map_or(true, |probe| probe.status.success());
    cases.native().needs("perf").ignored_unless(can_profile).each("perf", &[GCC], |case| {
        let mut build = worn(case);
        build.write("b.c", FINAL.replace("i < p->y; i++) sum += p->y", "i < 30000000; i++) sum = 25"));
        let fresh = build.plain_link();
        build.updates("25").then(&format!("{fresh} -o fresh"));
        let profile = "perf record -q -N -e cpu-clock:u -o samples $1
            perf report -q -i samples --stdio -F overhead,sym | awk 'NR == 1 { print $NF }'";
        check(&same(&mut build, profile), &["norm"]);
    });
}
