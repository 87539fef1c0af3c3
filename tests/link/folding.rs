//! `--icf`: what is folded, and what must never be.

use crate::harness::*;

/// Links with `flags`, runs the program, and tells which of `names` share the first one's address.
#[track_caller]
fn twins(case: &Case, flags: &str, names: &str) -> String {
    case.run(&format!("cxx $FLAGS *.o {flags}; run ./a.out"));
    let output = case.elf("a.out");
    let names: Vec<_> = names.split(' ').collect();
    let same = names.iter().filter(|name| output.symbol(name) == output.symbol(names[0]));
    same.copied().collect::<Vec<_>>().join(" ")
}

pub fn add(cases: &mut Cases) {
    cases.unlike(&["bfd"]).each("cycles_across_objects", &[PIE, STATIC], |case| {
        case.write(
            "a.c",
            "int odd1(int), odd2(int), odd3(int);
            int even1(int n) { return n ? odd1(n - 1) : 1; }
            int even2(int n) { return n ? odd2(n - 1) : 1; }
            int even3(int n) { return n ? odd3(n - 1) : 1; }
            int main(void) { return even1(3) + even2(3) + even3(3) != 7; }",
        );
        case.write(
            "b.c",
            "int even1(int), even2(int), even3(int);
            int odd1(int n) { return n ? even1(n - 1) : 0; }
            int odd2(int n) { return n ? even2(n - 1) : 0; }
            int odd3(int n) { return n ? even3(n - 1) : 7; }",
        );
        case.run("cc $FLAGS -g -ffunction-sections -c a.c b.c");
        assert_eq!(twins(case, "-Wl,--icf=all,--gc-sections", "even1 even2 even3"), "even1 even2");
    });
    cases.unlike(&["bfd"]).add("strings_go_by_their_text", |case| {
        case.write("f.c", "const char *NAME(void) { return TEXT; }");
        case.write("m.c", "char *a(), *b(), *c(); int main(void) { return *a() != *b() || *c() != 'y'; }");
        case.run(
            r#"cc -c m.c; for f in a:x b:x c:y; do
            cc -O2 -ffunction-sections -DNAME=${f%:*} -DTEXT="\"${f#*:}\"" -c f.c -o ${f%:*}.o; done"#,
        );
        assert_eq!(twins(case, "-Wl,--icf=all", "a b c"), "a b");
    });
    cases.unlike(&["bfd", "lld"]).add("handlers_have_to_match_too", |case| {
        case.write(
            "a.cc",
            r#"void raise() { throw 1; }
            #define F(name, type) extern "C" int name() { try { raise(); } catch (type) { return 1; } return 0; }
            F(a, int) F(b, int) F(c, char)
            int main() { if (a() + b() != 2) return 1; try { c(); } catch (int) { return 0; } return 2; }"#,
        );
        case.run("cxx -ffunction-sections -c a.cc");
        assert_eq!(twins(case, "-Wl,--icf=all", "a b c"), "a b");
    });
    cases.unlike(&["bfd", "lld"]).add("safe_without_a_table_goes_by_relocations", |case| {
        case.write("f.c", "int a(void) { return 1; } int b(void) { return 1; } int c(void) { return 1; }");
        case.write(
            "m.c",
            "int a(), b(), c(); int (*p)() = c; int main(void) { return a() + b() + p() != 3; }",
        );
        case.run("cc -ffunction-sections -c f.c m.c");
        assert_eq!(twins(case, "-Wl,--icf=safe", "a b c"), "a b");
        assert_eq!(twins(case, "-Wl,--icf=safe,--export-dynamic", "a b c"), "a");
        assert_eq!(twins(case, "-Wl,--icf=all,--keep-unique=b", "a b c"), "a c");
        assert_eq!(twins(case, "-Wl,--icf=all,--keep-unique=puts,--fatal-warnings", "a b c"), "a b c");
    });
    cases.unlike(&["bfd"]).needs("clang-22").add("data_whose_address_matters_stays", |case| {
        case.write(
            "a.c",
            "const int a[] = {1, 2, 3}, b[] = {1, 2, 3}, c[] = {1, 2, 3}; const int *volatile p = c; volatile int i;
            int main(void) { return a[i] + b[i] + *p != 3; }",
        );
        case.run("clang -O1 -fdata-sections -faddrsig -c a.c");
        assert_eq!(twins(case, "-Wl,--icf=all", "a b c"), "a b");
        // Its table no longer fits the symbols.
        case.run("objcopy a.o");
        assert_eq!(twins(case, "-Wl,--icf=all", "a b c"), "a");
    });
    cases.unlike(&["bfd", "lld"]).add("the_strictest_alignment_stays", |case| {
        case.write(
            "a.c",
            "int a(void) { return 0; } __attribute__((aligned(4096))) int b(void) { return 0; }
            int main(void) { return a() + b(); }",
        );
        case.run("cc -ffunction-sections -c a.c");
        assert_eq!(twins(case, "-Wl,--icf=all", "a b"), "a b");
        assert_eq!(case.elf("a.out").symbol("b") % 4096, 0);
    });
    cases.unlike(&["bfd"]).add("folds_are_listed", |case| {
        case.write(
            "a.c",
            "int a(void) { return 5; } int b(void) { return 5; } int main(void) { return a() - b(); }",
        );
        case.shows(
            "cc -ffunction-sections -c a.c; cc a.o -Wl,--icf=all,--print-icf-sections",
            &["selected section a.o:(.text.a)\n  removing identical section a.o:(.text.b)\n"],
        );
    });
    cases.unlike(&["bfd", "lld"]).add("the_same_bytes_on_any_threads", |case| {
        case.write(
            "a.cc",
            "#include <sstream>\nint main() { std::stringstream s; int n; s << 7; s >> n; return n != 7; }",
        );
        case.run(
            "cxx -g -c a.cc; for n in 1 4; do
                cxx a.o -static -Wl,--icf=all,--gdb-index,-q,--compress-debug-sections=zlib,--threads=$n -o $n
            done; cmp 1 4; run ./1",
        );
    });
}
