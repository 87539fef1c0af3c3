//! How options are spelled, and what the environment adds to them.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.unlike(&["lld"]).add("abbreviations", |case| {
        case.write("f.c", F).run("cc -c -fPIC f.c; ar rc f.a f.o");
        case.run("ld -share --sonam=short --start --whole f.a --end");
        case.shows("readelf -d --dyn-syms a.out", &["[short]", " f\n"]);
    });
    cases.unlike(&["lld", "bfd"]).add("the_environment_gives_a_run_path", |case| {
        case.write("f.c", F).run("cc -c -fPIC f.c");
        // With updates on, each link starts from the one before.
        for (path, options, expected) in [
            ("/one:/two", "-shared", "[/one:/two]"),
            ("/three", "-shared", "[/three]"),
            ("", "-shared", "!PATH"),
            ("/three", "-shared -rpath /given", "[/given]"),
            ("/three", "-e f -pie --no-dynamic-linker", "!PATH"),
        ] {
            case.shows(&format!("LD_RUN_PATH={path} ld f.o {options}; readelf -d a.out"), &[expected]);
        }
    });
    cases.unlike(&["lld", "bfd"]).add("package_metadata_is_percent_decoded", |case| {
        case.write("f.c", F).run("cc -c -fPIC f.c");
        case.shows(
            "ld -shared f.o '--package-metadata=%7b%22a%[quot]:%221%%[comma]%2541%+1%22%7D'; readelf -n a.out",
            &[r#"{"a":"1%,%41%+1"}"#],
        );
        case.fails("ld -shared f.o --package-metadata=%00", &["without NUL"]);
    });
    cases.unlike(&["lld"]).add("an_excluded_archive_needs_no_ending", |case| {
        case.write("f.c", F).run("cc -c -fPIC f.c; ar rc libpart.a f.o");
        for (name, count) in [("libpart", 0), ("libpar", 1)] {
            case.run(&format!("ld -shared -u f libpart.a --exclude-libs {name}"));
            assert_eq!(case.exports("a.out").len(), count, "{name}");
        }
    });
    cases.unlike(&["lld"]).add("lists_of_exports_are_found_in_library_folders", |case| {
        case.write("f.c", "int f = 1, g = 2;").write("far/exports", "{ global: f; local: *; };");
        let link = "ld -shared f.o -Lnone -Lfar --version-script exports";
        case.run(&format!("cc -c -fPIC f.c; {link}"));
        assert_eq!(case.exports("a.out"), ["f"]);
        case.write("exports", "{ global: g; local: *; };").run(link);
        assert_eq!(case.exports("a.out"), ["g"]);
        case.write("far/list", "{ g; };").run("ld -pie -e 0 f.o -Lfar --dynamic-list list");
        assert_eq!(case.exports("a.out"), ["g"]);
    });
    cases.native().needs("make").unlike(&["lld"]).add("a_failed_plugin_costs_make_no_tokens", |case| {
        // Enough inputs for a second thread, which takes a token.
        case.write("a.c", r#"int main(void) { __asm__("not an instruction"); }"#).write("empty.s", "");
        case.write("Makefile", "all:\n\t+gcc -B$$RELINK_LD -flto a.o $$(yes empty.o | head -200)\n");
        case.shows("cc -c -flto a.c empty.s; ! make -j2", &["relink: error", "!jobserver tokens"]);
    });
    cases.unlike(&["bfd"]).add("segments_that_share_no_page", |case| {
        case.write("a.c", "int value = 42; int main(void) { return value != 42; }");
        case.works("a.c -Wl,-z,separate-loadable-segments");
        let loads = case.run("readelf -lW a.out | awk '$1 == \"LOAD\" { print $2, $5, $NF }'");
        let mut end = 0;
        for load in loads.lines() {
            let fields =
                Vec::from_iter(load.split(' ').map(|field| u64::from_str_radix(&field[2..], 16).unwrap()));
            let [offset, size, page] = fields[..] else { panic!("{loads}") };
            assert!(offset / page * page >= end, "{loads}");
            end = offset + size;
        }
        assert!(end > 0);
    });
    cases.unlike(&["bfd", "lld"]).add("no_section_headers", |case| {
        case.write("a.c", "int value = 42; int main(void) { return value != 42; }");
        case.works("-g a.c -Wl,-z,nosectionheader");
        case.shows("readelf -S a.out; strings a.out", &["no sections", "!.debug_info", "!value"]);
    });
    cases.only_on("x86_64").unlike(&["bfd", "lld"]).add("keywords_that_add_properties", |case| {
        case.write("a.c", MAIN).works("a.c -Wl,-z,lam-u48,-z,indirect-extern-access,-z,memory-seal");
        case.shows("readelf -n a.out", &["LAM_U48, LAM_U57", "indirect external access"]);
        case.run("readelf -n a.out | grep -E 'type 0x3 |memory seal'");
    });
    cases.unlike(&["bfd", "lld"]).add("an_executable_stack_as_an_error", |case| {
        let object =
            |flags| format!(".globl _start\n_start: nop\n.section .note.GNU-stack,\"{flags}\",@progbits\n");
        // With updates on, the second link starts from the first.
        case.write("a.s", object("")).run("cc -c a.s; ld --error-execstack a.o");
        case.write("a.s", object("x"))
            .fails("cc -c a.s; ld --error-execstack a.o", &["a.o", "executable stack"]);
        case.fails("ld --error-execstack --warn-execstack -z execstack a.o", &["-z execstack"]);
        for excuse in ["-z noexecstack", "--warn-execstack-objects -z execstack", "--no-warn-execstack"] {
            case.shows(&format!("ld --error-execstack {excuse} a.o"), &["!stack"]);
        }
    });
    cases.unlike(&["bfd", "lld"]).add("writable_code_as_an_error", |case| {
        case.write("a.c", "int value = 1; int _start(void) { return value; }");
        case.run(
            "cc -c a.c; ld --error-rwx-segments a.o; ld -N --error-rwx-segments --no-warn-rwx-segments a.o",
        );
        case.fails("ld -N --error-rwx-segments a.o", &["RWX"]);
    });
    cases.unlike(&["bfd", "lld"]).add("stack_trace_tables_are_discarded", |case| {
        case.write("a.c", MAIN).works("-Wa,--gsframe a.c -c -o a.o; cc a.o -Wl,--discard-sframe");
        case.shows("readelf -S a.o", &[".sframe"]);
        case.shows("readelf -S a.out", &["!.sframe"]);
    });
    cases.native().needs("clang-22").unlike(&["bfd"]).add("llds_options_reach_only_llvms_plugin", |case| {
        let options =
            "-Wl,--thinlto-cache-dir=kept,--thinlto-jobs=1,--thinlto-cache-policy=cache_size=50%,--lto-O3";
        case.write("a.c", MAIN).shows(
            &format!(
                "clang -O1 -flto=thin a.c {options} -Wl,-mllvm,-print-after=instcombine; run ./a.out; ls kept"
            ),
            &["IR Dump After", "llvmcache-"],
        );
        case.works(&format!("-flto a.c {options}"));
    });
}
