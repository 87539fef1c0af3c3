//! Registrations that are dropped, padded or doubled.

use crate::case::{Case, Cases};
use crate::initializers::IOSTREAM;

const WALKER: &str = "extern const char __start_commands[], __stop_commands[];
                      int main(void) { return __stop_commands - __start_commands; }";
const ENTRY: &str = "__attribute__((used, section(\"commands\")))";

const DECLARATIONS: &str = "int add(const char *);
    struct Lock { constexpr Lock() : state(0) {} Lock(int); ~Lock(); void take(); int state; };
    struct Flag { Flag(const char *); int value; }; struct Init { Init(); };
    struct Table { int size; int intern(const char *); }; Table &table();";

/// Makes libNAME.a and libNAME.so of each source, beside a main.o that has a registry.
fn plug_ins(case: &Case, flags: &str, sources: &[(&str, &str)]) {
    case.write(
        "main.cpp",
        format!(
            "{DECLARATIONS}
             int total; int add(const char *) {{ return ++total; }} int main() {{ return total; }}
             Lock::Lock(int state) : state(state) {{}} Lock::~Lock() {{ add(\"released\"); }} void Lock::take() {{}}
             Flag::Flag(const char *name) : value(add(name)) {{}} Init::Init() {{ ++total; }}
             Table &table() {{ static Table table; return table; }} int Table::intern(const char *) {{ return ++size; }}"
        ),
    );
    case.build("$CXX -g -c main.cpp");
    for (name, source) in sources {
        case.write(&format!("{name}.cpp"), format!("{DECLARATIONS}\n{source}\n{IOSTREAM}"));
        case.build(&format!("$CXX {flags} -fPIC -c {name}.cpp; ar rc lib{name}.a {name}.o; $CC -shared -s {name}.o -o lib{name}.so"));
    }
}

fn list_sources(case: &Case) {
    case.write("list.h", "#include <relink/list.h>\nRELINK_LIST(numbers, int);")
        .write("walk.c", "#include \"list.h\"\nint main(void) { return (int)RELINK_COUNT(numbers); }")
        .write("entry.c", "#include \"list.h\"\nRELINK_ENTRY(numbers, 7);")
        .write("idle.c", "int main(void) { return 0; }");
}

pub fn add(cases: &mut Cases) {
    cases.test("registrations::constructor", |case| {
        for flags in ["-g", "-O2"] {
            plug_ins(case, flags, &[
                ("png", "static struct Png { Png() { add(\"png\"); } } png;"),
                ("gif", "int decode() { return 1; } __attribute__((constructor)) static void start() { add(\"gif\"); }"),
                ("plain", "int unused() { return add(\"never\"); }"),
            ]);
            case.finds("main.o libpng.a", "lost-registration", &["`libpng.a(png.o)`", "uses `add(char const*)`", "--whole-archive"]);
            case.finds("main.o libgif.a", "lost-registration", &[]).is_quiet("main.o --whole-archive libpng.a libgif.a");
            case.finds("main.o --as-needed libpng.so", "lost-registration", &["--no-as-needed"]).is_quiet("main.o libpng.so");
            case.is_quiet("main.o libplain.a").is_quiet("main.o --as-needed libplain.so");
        }
    });
    cases.test("registrations::constructor_for_its_own_use", |case| {
        let sources = [
            ("result", "static int option = add(\"verbose\"); int is_verbose() { return option; }"),
            ("object", "Flag flag(\"verbose\"); int is_verbose() { return flag.value; }"),
            ("chain", "static int id = table().intern(\"x\"); int get_id() { return id; }"),
        ];
        for flags in ["-O0", "-O2"] {
            plug_ins(case, flags, &sources);
            for (name, _) in sources {
                case.is_quiet(&format!("main.o lib{name}.a"))
                    .is_quiet(&format!("main.o --as-needed lib{name}.so"));
            }
        }
    });
    cases.test("registrations::failure_that_is_logged", |case| {
        let source = "extern \"C\" int getpid(); static int pid;
                      static struct Probe { Probe() { if ((pid = getpid()) < 0) add(\"failed\"); } } probe;
                      int get_pid() { return pid; }";
        plug_ins(case, "-O2", &[("probe", source)]);
        case.is_quiet("main.o libprobe.a").is_quiet("main.o --as-needed libprobe.so");
    });
    cases.test("registrations::unused_option_among_many", |case| {
        let sources = [
            ("used", "static Flag flag(\"used\"); int is_set() { return flag.value; }"),
            ("unused", "static Flag flag(\"unused\"); int work() { return 1; }"),
            ("only", "static Flag flag(\"only\");"),
        ];
        plug_ins(case, "-O2", &sources);
        case.build("ar qc libmany.a used.o{,,,,,,,,,}");
        case.finds("main.o libused.a libunused.a", "lost-registration", &["unused.o"]);
        case.finds("main.o libmany.a libunused.a libonly.a", "lost-registration", &["only.o"]);
    });
    cases.test("registrations::static_with_a_destructor", |case| {
        let lock = "static Lock lock; void unused() { lock.take(); }";
        let both = format!(
            "{lock} static int png = add(\"png\"); static Lock last; void other() {{ last.take(); }}"
        );
        for flags in ["-O0", "-O2"] {
            plug_ins(
                case,
                flags,
                &[("lock", lock), ("idle", "static Lock built(1), constant;"), ("both", &both)],
            );
            for ending in ["a", "so"] {
                case.is_quiet(&format!("main.o --as-needed liblock.{ending} libidle.{ending}"));
                case.finds(
                    &format!("main.o --as-needed libboth.{ending}"),
                    "lost-registration",
                    &["uses `add("],
                );
            }
        }
    });
    cases.test("registrations::start_up_that_the_program_repeats", |case| {
        let derived = "static struct Png : Init { const char *name = \"png\"; } png __attribute__((used));";
        plug_ins(case, "-O2", &[("used", "static Init a;"), ("idle", "static Init b;"), ("png", derived)]);
        for ending in ["a", "so"] {
            case.is_quiet(&format!("main.o used.o --as-needed libidle.{ending}"));
            case.finds(
                &format!("main.o --as-needed libidle.{ending}"),
                "lost-registration",
                &["`Init::Init()`"],
            );
            case.finds(&format!("main.o used.o --as-needed libpng.{ending}"), "lost-registration", &[]);
        }
    });
    cases.test("registrations::inline_variables_in_a_library", |case| {
        let header = "inline int id = add(\"shared\"); inline Flag registry(\"all\");";
        let png = format!("{header} static int png = ++registry.value;");
        for flags in ["-O0", "-O2"] {
            plug_ins(
                case,
                flags,
                &[("used", header), ("idle", &format!("{header} int idle() {{ return 1; }}")), ("png", &png)],
            );
            case.is_quiet("main.o used.o --as-needed libidle.so");
            case.finds("main.o used.o --as-needed libpng.so", "lost-registration", &["uses `registry`"]);
        }
    });
    cases.test("registrations::libraries_that_others_load", |case| {
        plug_ins(case, "-O2", &[("png", "static int png = add(\"png\");"), ("host", "int host;")]);
        case.build(
            "$CXX -shared -fPIC main.cpp -o libregistry.so
             $CC -shared host.o -Wl,--no-as-needed ./libpng.so -o libhost.so
             $CC -shared host.o -Wl,--no-as-needed ./libregistry.so -o libuser.so",
        );
        case.is_quiet("main.o libhost.so --as-needed libpng.so");
        case.finds("main.o --as-needed libhost.so libpng.so", "lost-registration", &["`libpng.so`"]);
        case.finds("libuser.so --as-needed libpng.so", "lost-registration", &["libregistry.so defines that"]);
    });
    cases.test("registrations::registry_is_not_in_the_program", |case| {
        let engine = "extern int (*factory)(); static int make() { return add(\"engine\"); } static struct Hook { Hook() { factory = make; } } hook;";
        for flags in ["-O0", "-O2"] {
            plug_ins(case, flags, &[("engine", engine), ("factory", "int (*factory)();")]);
            case.is_quiet("main.o libengine.a libfactory.a").finds("main.o factory.o libengine.a", "lost-registration", &["uses `factory`"]);
        }
    });
    cases.test("registrations::variables_of_a_header", |case| {
        for header in [
            "inline int id = add(\"shared\");",
            "static struct Start { Start() { add(\"counted\"); } } start;",
        ] {
            let (idle, png) = (
                format!("{header} int idle() {{ return 1; }}"),
                format!("{header}\nstruct Png {{ Png(); }}; Png::Png() {{ add(\"png\"); }} Png png;"),
            );
            plug_ins(case, "", &[("used", header), ("idle", &idle), ("png", &png)]);
            case.is_quiet("main.o used.o libidle.a").finds(
                "main.o used.o libpng.a",
                "lost-registration",
                &[],
            );
        }
    });
    cases.test("registrations::replaced_member", |case| {
        plug_ins(case, "-O2", &[("png", "static int unused = add(\"png\"); int decode() { return 1; }")]);
        case.finds("main.o libpng.a", "lost-registration", &[]).is_quiet("main.o libpng.so libpng.a");
    });
    cases.test("registrations::section_array", |case| {
        case.write("main.c", WALKER)
            .write("idle.c", "int main(void) { return 0; }")
            .write("help.c", format!("{ENTRY} static int help = 1;"));
        case.build("$CC -g -c *.c; ar rc libhelp.a help.o")
            .is_quiet("main.o help.o")
            .is_quiet("idle.o libhelp.a");
        case.finds(
            "main.o libhelp.a",
            "lost-registration",
            &["help.c:1 in libhelp.a(help.o)", "section array `commands`"],
        );
    });
    cases.test("registrations::list", |case| {
        list_sources(case);
        case.build("$CC -I\"$RELINK_SOURCE/include\" -fPIC -c *.c; ar rc libentry.a entry.o; $CC -shared entry.o -o libentry.so");
        case.finds("walk.o libentry.a", "lost-registration", &["entry.c:2 in libentry.a(entry.o)", "list `numbers`", "Relink keeps it"]);
        case.finds("walk.o --as-needed libentry.so", "lost-registration", &["list `numbers`"]);
        case.is_quiet("walk.o entry.o").is_quiet("idle.o libentry.a").is_quiet("walk.o libentry.so");
    });
    cases.test("registrations::padding", |case| {
        case.write("main.c", WALKER).write("entry.c", format!("{ENTRY} __attribute__((aligned(ALIGN))) struct {{ long a, b, c; }} NAME = {{1}};"));
        let compile = |alignment| format!("$CC -g -c main.c; for name in a b; do $CC -g -DALIGN={alignment} -DNAME=$name -c entry.c -o $name.o; done");
        case.build(&compile(8)).is_quiet("main.o a.o b.o");
        case.build(&compile(16)).finds("main.o a.o b.o", "padded-array", &["`commands`", "`b` at offset 32, after 8 bytes"]);
    });
    cases.test("registrations::doubled_by_header", |case| {
        case.write("main.c", WALKER)
            .write("help.h", format!("{ENTRY} static const char *entry = \"help\";"))
            .write("a.c", "#include \"help.h\"")
            .write("b.c", "#include \"help.h\"")
            .write("own.c", format!("{ENTRY} static const char *entry = \"quit\";"));
        case.build("$CC -c *.c").finds("main.o a.o b.o", "doubled-entry", &[]).is_quiet("main.o a.o own.o");
        case.build("$CC -g -c *.c").finds(
            "main.o a.o b.o",
            "doubled-entry",
            &["help.h:1 in a.o", "help.h:1 in b.o"],
        );
    });
    cases.test("registrations::list_entry_doubled_by_header", |case| {
        list_sources(case);
        case.write("seven.h", "#include \"list.h\"\nRELINK_ENTRY(numbers, VALUE);").write("user.c", "#include \"seven.h\"");
        case.build("export CPATH=\"$RELINK_SOURCE/include\"; $CC -c walk.c entry.c
                    $CC -DVALUE=7 -c user.c -o a.o; $CC -DVALUE=7 -O2 -c user.c -o b.o; $CC -DVALUE=8 -c user.c -o other.o");
        case.finds("walk.o a.o b.o", "doubled-entry", &["seven.h:2 in a.o", "list `numbers`"]).is_quiet("walk.o a.o other.o entry.o");
    });
}
