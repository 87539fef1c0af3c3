//! One program, in C and C++, on every mechanism and object format.

use crate::toolchain::{STRICT, write_source, write_words};
use relink_testbed::{Project, Suite};

/// What the program prints. Its entries take their keys from this order, except `a1` and `a2`, which tie.
const OUTPUT: &str = "first a1 a2 inline template function last | last function template inline a2 a1 first | \
                      first a1 a2 inline template function last | 7 7 a2 24 0";

/// Needs no C library but `printf`, so that it builds for targets whose headers are not here.
fn write_program(project: &Project) {
    project
        .write("libc/stdio.h", "#ifdef __cplusplus\nextern \"C\"\n#endif\nint printf(const char *, ...);\n");
    write_words(project);
    write_source(
        project,
        "main.c",
        r#"struct wide { char bytes[24]; };
        RELINK_LIST(words_of_twenty_four_bytes, struct wide); RELINK_ENTRY(words_of_twenty_four_bytes, {{[23] = 24}});
        RELINK_LIST(empty, int);
        RELINK_ENTRY_AT(words, 9, "last"); RELINK_ENTRY(words, "a1"); RELINK_ENTRY(words, "a2");
        int main(void) {
            SHOW(RELINK_FOR_EACH); SHOW(RELINK_FOR_EACH_REVERSE); SHOW(RELINK_MODULE_FOR_EACH);
            printf("%d %d %s %d %d", (int)RELINK_COUNT(words), (int)RELINK_MODULE_COUNT(words), *RELINK_GET(words, 2),
                   RELINK_GET(words_of_twenty_four_bytes, 0)->bytes[23], (int)RELINK_COUNT(empty));
            return 0;
        }"#,
    );
    project.write(
        "shared.h",
        r#"RELINK_INLINE_ENTRY_AT(words, shared, 1, "inline");
        #ifdef FILE_SCOPE_ONLY
        RELINK_INLINE_ENTRY_AT(words, second, 2, "template"); RELINK_INLINE_ENTRY_AT(words, third, 3, "function");
        #define USE 0
        #else
        template <int N> int instance() { RELINK_ENTRY_AT(words, N, "template"); return N; }
        inline int function() { RELINK_ENTRY_AT(words, 3, "function"); return 0; }
        #define USE instance<2>() + function()
        #endif
        "#,
    );
    write_source(
        project,
        "b.cc",
        "RELINK_ENTRY_AT(words, -1, \"first\");\n#include \"shared.h\"\nint b() { return USE; }",
    );
    write_source(project, "c.cc", "#include \"shared.h\"\nint c() { return USE; }");
}

/// Compiles the program to `main.o`, `b.o` and `c.o`.
fn compile(project: &Project, compiler: &str) {
    project.run(&format!(
        "for file in main.c b.cc c.cc; do {compiler} {STRICT} -DRELINK_UNIT=${{file%.*}} -c $file -o ${{file%.*}}.o; done"
    ));
}

const OBJECTS: &str = "main.o b.o c.o";
const NO_LIBC: &str = "-ffreestanding -nostdlibinc -Ilibc -Wno-main";

/// All tests share one prefix, which takes seconds to make, and take turns in it.
pub fn wine(project: &Project, program: &str) -> String {
    let prefix = concat!(env!("CARGO_TARGET_TMPDIR"), "/wine");
    // Files, not pipes: wine's server outlives the program, and would hold a pipe open.
    project.run(&format!(
        "export WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' WINEPREFIX={prefix}
        exec 3>&1 >wine.out 2>wine.err; flock -o {prefix}.lock wine 3>&- {program}; cat wine.out >&3"
    ))
}

/// Checks what `relink lists` reads from the linked program.
fn assert_listed(project: &Project, file: &str) {
    let lists = project.run(&format!("relink lists {file}"));
    let words = lists.lines().skip_while(|line| !line.starts_with("words: 7 entries")).skip(1).take(7);
    let places: Vec<_> = words
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .map(|row| format!("{}@{}", row[1], row[3].trim_start_matches("./")))
        .collect();
    assert_eq!(
        places.join(" "),
        "-1@b.cc:2 0@main.c:5 0@main.c:5 1@shared.h:1 2@shared.h:6 3@shared.h:7 9@main.c:5",
        "{lists}"
    );
}

pub fn add(suite: &mut Suite) {
    let mut test = |name: &str, needs: &[&str], body: fn(&Project)| {
        suite.test(format!("platforms::{name}"), needs, move |project| {
            write_program(project);
            body(project);
        });
    };
    test("mingw_gcc", &["x86_64-w64-mingw32-g++", "wine"], |project| {
        for flags in ["-O0", "-O2 -ffunction-sections -fdata-sections", "-O2 -flto"] {
            compile(project, &format!("x86_64-w64-mingw32-gcc {flags}"));
            project.run(&format!("x86_64-w64-mingw32-gcc {flags} -Wl,--gc-sections {OBJECTS}"));
            assert_eq!(wine(project, "a.exe"), OUTPUT, "{flags}");
            assert_listed(project, "a.exe");
        }
    });
    test("mingw_clang", &["x86_64-w64-mingw32-g++", "clang-22", "ld.lld-22", "wine"], |project| {
        compile(project, "clang-22 --target=x86_64-w64-mingw32 -O2 -fdata-sections");
        for linker in ["bfd", "lld"] {
            project.run(&format!(
                "clang-22 --target=x86_64-w64-mingw32 -fuse-ld={linker} -Wl,--gc-sections {OBJECTS}"
            ));
            assert_eq!(wine(project, "a.exe"), OUTPUT, "{linker}");
        }
    });
    test("mingw_32_bit_is_linked", &["i686-w64-mingw32-gcc"], |project| {
        project.run(&format!("i686-w64-mingw32-gcc {STRICT} -O2 -Wl,--gc-sections main.c"));
        assert!(project.run("relink lists a.exe").contains("words: 3 entries of size 4"));
    });
    test("windows_libraries_and_archives", &["x86_64-w64-mingw32-g++", "wine"], windows_libraries);
    test("msvc", &["clang-22", "lld-link-22", "llvm-dlltool-22", "wine"], |project| {
        for flags in ["-O0", "-O2 -flto -fdata-sections", "-O2 -flto -DFILE_SCOPE_ONLY -U__clang__ -w"] {
            link_msvc(project, "x86_64", flags);
            assert_eq!(wine(project, "a.exe"), OUTPUT, "{flags}");
        }
    });
    test("msvc_32_bit_is_linked", &["clang-22", "lld-link-22", "llvm-dlltool-22"], |project| {
        link_msvc(project, "i686", "-O2 -flto");
        assert_listed(project, "a.exe");
        link_msvc(project, "i686", "-O2 -flto -DFILE_SCOPE_ONLY -U__clang__ -w");
        assert!(project.run("relink lists a.exe").contains("words: 7 entries of size 4"));
    });
    test("mach_o_is_linked", &["clang-22", "ld64.lld-22"], |project| {
        for (cpu, flags) in [("arm64", "-O2 -flto"), ("x86_64", "-O1 -fsanitize=address")] {
            compile(project, &format!("clang-22 --target={cpu}-apple-macos13 {NO_LIBC} {flags}"));
            project.run(&format!(
                "ld64.lld-22 -arch {cpu} -platform_version macos 13 13 -dead_strip -undefined dynamic_lookup {OBJECTS}"
            ));
            assert_listed(project, "a.out");
        }
        assert!(project.run("relink lists b.o").contains("key -1  b.cc:2"));
    });
    test("aarch64", &["aarch64-linux-gnu-g++", "clang-22", "qemu-aarch64"], |project| {
        for compiler in ["aarch64-linux-gnu-gcc", "clang-22 --target=aarch64-linux-gnu"] {
            compile(project, &format!("{compiler} -O2 -fPIC"));
            let run = format!(
                "aarch64-linux-gnu-gcc -Wl,--gc-sections {OBJECTS}; qemu-aarch64 -L /usr/aarch64-linux-gnu ./a.out"
            );
            assert_eq!(project.run(&run), OUTPUT, "{compiler}");
            assert_listed(project, "a.out");
        }
    });
    test("musl", &["musl-gcc", "g++"], |project| {
        compile(project, "musl-gcc -O2");
        assert_eq!(project.run(&format!("musl-gcc -static {OBJECTS}; ./a.out")), OUTPUT);
    });
    test("bare_metal_slots", &["g++"], |project| {
        compile(project, "gcc -O2 -DRELINK_LIST_USE_BARE_METAL");
        assert_eq!(project.run(&format!("gcc -Wl,--gc-sections {OBJECTS}; ./a.out")), OUTPUT);
    });
    test("constructors", &["g++"], |project| {
        compile(project, "gcc -O2 -DRELINK_LIST_USE_CONSTRUCTORS");
        assert_eq!(project.run(&format!("gcc -Wl,--gc-sections {OBJECTS}; ./a.out")), OUTPUT);
    });
    test("webassembly", &["clang-22", "wasm-ld-22", "node"], webassembly);
    test("table", &["g++", "clang-22"], |project| {
        for compiler in ["gcc -O2", "clang-22 -O0"] {
            compile(project, &format!("{compiler} -DRELINK_LIST_USE_TABLE -DFILE_SCOPE_ONLY"));
            let run = format!(
                "ar rc lib.a b.o c.o; relink table main.o lib.a -o table.c; {compiler} {STRICT} main.o table.c lib.a; ./a.out"
            );
            assert_eq!(project.run(&run), OUTPUT, "{compiler}");
        }
    });
}

/// Links `a.exe` in Microsoft's flavour. Without `__clang__`, the header takes its path for cl.exe.
fn link_msvc(project: &Project, cpu: &str, flags: &str) {
    let (machine, suffix) = if cpu == "i686" { ("i386", "@16") } else { ("i386:x86-64", "") };
    project.write("msvcrt.def", "LIBRARY msvcrt.dll\nEXPORTS\nprintf\nexit\nmemcpy\nmemset\n");
    project.write("kernel32.def", format!("LIBRARY kernel32.dll\nEXPORTS\nK32EnumProcessModules{suffix}\n"));
    project.write(
        "start.c",
        r#"/* Zeros in the pool, as Microsoft's incremental linker may leave. */
        __attribute__((used, section(".relink"), aligned(32))) static const char padding[64] = {0};
        int main(void); void exit(int); void mainCRTStartup(void) { exit(main()); }"#,
    );
    let compiler = format!("clang-22 --target={cpu}-pc-windows-msvc {NO_LIBC} -mno-stack-arg-probe {flags}");
    let failure = "'-DRELINK_LIST_FAIL(list,problem)=((void)(list),__builtin_trap())'";
    compile(project, &format!("{compiler} {failure}"));
    project.run(&format!(
        "for library in msvcrt kernel32; do llvm-dlltool-22 -k -m {machine} -d $library.def -l $library.lib; done
        {compiler} -c start.c; lld-link-22 /opt:ref,icf /subsystem:console /safeseh:no /out:a.exe start.o {OBJECTS} *.lib"
    ));
}

fn windows_libraries(project: &Project) {
    write_source(project, "member.c", r#"RELINK_ENTRY(words, "member");"#);
    write_source(
        project,
        "plugin.cc",
        r#"RELINK_ENTRY(words, "plugin"); RELINK_INLINE_ENTRY_AT(words, shared, 1, "inline");"#,
    );
    project.write("other.c", "#include <relink/list.h>\nRELINK_LIST(words, char); RELINK_ENTRY(words, 1);\n");
    write_source(
        project,
        "host.cc",
        r#"#include <windows.h>
        #include <psapi.h>
        RELINK_INLINE_ENTRY_AT(words, shared, 1, "inline");
        int main(int, char **arguments) {
            HMODULE plugin = LoadLibraryA(arguments[1]);
            SHOW(RELINK_FOR_EACH); SHOW(RELINK_MODULE_FOR_EACH); FreeLibrary(plugin); SHOW(RELINK_FOR_EACH);
        }"#,
    );
    project.run(&format!(
        "CC=\"x86_64-w64-mingw32-gcc {STRICT} -fno-exceptions -DWIN32_LEAN_AND_MEAN\"
        $CC -DRELINK_UNIT=member -c member.c; x86_64-w64-mingw32-ar rc lib.a member.o; relink table lib.a -o table.c
        $CC -shared -Wl,--gc-sections plugin.cc -o plugin.dll; $CC -shared other.c -o other.dll; $CC host.cc table.c lib.a"
    ));
    assert_eq!(wine(project, "a.exe plugin.dll"), "member plugin inline | member inline | member inline | ");
    wine(project, "a.exe other.dll || true");
    assert!(project.read("wine.err").contains("list `words`: its entries do not have the same size"));
    assert_eq!(project.read("wine.out"), "");
}

fn webassembly(project: &Project) {
    project.write(
        "run.cjs",
        r#"const program = new WebAssembly.Module(require("fs").readFileSync("a.wasm"));
        const memory = () => Buffer.from(exported.memory.buffer);
        const text = (at) => memory().toString("utf8", at, memory().indexOf(0, at));
        function printf(format, values) {
            const next = () => memory().readInt32LE((values += 4) - 4);
            process.stdout.write(text(format).replace(/%[sd]/g, (kind) => (kind == "%s" ? text(next()) : next())));
        }
        const exported = new WebAssembly.Instance(program, { env: { printf } }).exports;
        exported.__wasm_call_ctors();
        exported.start();"#,
    );
    compile(project, &format!("clang-22 --target=wasm32 {NO_LIBC} -Dmain=start -O2"));
    let link = format!(
        "wasm-ld-22 --no-entry --export=start --export=__wasm_call_ctors --allow-undefined {OBJECTS} -o a.wasm"
    );
    assert_eq!(project.run(&format!("{link}; node run.cjs")), OUTPUT);
}
