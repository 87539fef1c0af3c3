//! `-r` and `--emit-relocs`: outputs that keep their relocations.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.each("partial_links_link_again", &[PIE, STATIC], |case| {
        let shared = "inline int next() { static int n; return ++n; } extern thread_local int local;";
        case.write(
            "a.cc",
            format!(
                "{shared} thread_local int local = 38; static int start = next(); \
            const char *word() {{ return \"word\"; }}"
            ),
        );
        case.write("b.cc", format!("{shared} void raise() {{ throw local + next(); }}"));
        case.write(
            "c.cc",
            format!(
                "{shared} void raise(); const char *word();
            int main() {{ try {{ raise(); }} \
            catch (int n) {{ return n + next() != 43 || word()[3] != 'd'; }} return 1; }}"
            ),
        );
        case.run(
            "cxx $FLAGS -g -O1 -ffunction-sections -c a.cc b.cc c.cc; ld -r a.o b.o -o ab.o; \
            cxx $FLAGS ab.o c.o -Wl,--gc-sections; run ./a.out",
        );
        case.shows(&format!("addr2line -e a.out {:x}", case.elf("a.out").symbol("_Z5raisev")), &["b.cc:1"]);
    });
    cases.add("symbols_keep_their_kinds", |case| {
        case.write(
            "a.c",
            r#"int common; int undefined(void); __attribute__((weak)) int weak(void);
            __attribute__((visibility("hidden"))) int hidden(void) { return undefined() + weak(); }"#,
        );
        case.shows(
            "cc -fcommon -c a.c; ld -r a.o -o r.o; nm r.o",
            &["C common", "U undefined", "w weak", "T hidden"],
        );
    });
    cases.add("emit_relocs", |case| {
        case.write("a.c", CALLS_F).write("f.c", F).works("a.c f.c -Wl,--emit-relocs");
        let listing = case.run("readelf -rW a.out");
        let call = listing.lines().find(|line| line.contains(" f ")).unwrap();
        let site = u64::from_str_radix(&call[..16], 16).unwrap();
        assert!((1..32).contains(&(site - case.elf("a.out").symbol("main"))));
    });
}
