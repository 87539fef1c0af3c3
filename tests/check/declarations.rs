//! Variables and functions that are declared with one type and defined with another.

use crate::case::{Case, Cases};

fn compile<'c>(case: &'c Case, flags: &str, user: &str, definition: &str) -> &'c Case<'c> {
    case.write("user.c", user).write("owner.c", definition);
    case.build(&format!("$CC {flags} -w -c user.c owner.c"))
}

const BOTH: &str = "user.o owner.o";

pub fn add(cases: &mut Cases) {
    cases.test("declarations::variable", |case| {
        for flags in ["-g", "-O2", "-O2 -fPIC"] {
            compile(case, flags, "extern long count; long get(void) { return count; }", "int count = 1;")
                .finds(BOTH, "type-mismatch", &["`count`", "owner.o wins"]);
            compile(case, flags, "extern long count; long get(void) { return count; }", "long count = 1;")
                .is_quiet(BOTH);
        }
    });
    cases.test("declarations::variable_of_the_same_size", |case| {
        compile(case, "-g", "extern float rate; float get(void) { return rate * 3; }", "int rate = 1;")
            .finds(BOTH, "type-mismatch", &["user.c:1 in user.o", "owner.c:1 in owner.o defines `int`"]);
        compile(
            case,
            "-g",
            "extern char *name; char get(void) { return *name; }",
            "char name[] = \"a long enough name\";",
        )
        .finds(BOTH, "type-mismatch", &["`char[19]`"]);
        compile(case, "-g", "extern int rate; int get(void) { return rate * 3; }", "float rate = 1;").finds(
            BOTH,
            "type-mismatch",
            &["`float`"],
        );
        let copier = "extern char name[]; void get(char *to) { __builtin_memcpy(to, name, 8); }";
        compile(case, "-g", copier, "char name[] = \"a long enough name\";").is_quiet(BOTH);
    });
    cases.test("declarations::function", |case| {
        compile(
            case,
            "-g -O2",
            "int scale(int); int f(void) { return scale(2) + 1; }",
            "double scale(double x) { return x; }",
        )
        .finds(BOTH, "type-mismatch", &["declares `int(int)`", "defines `double(double)`"]);
    });
    cases.test("declarations::structure_behind_a_pointer", |case| {
        let user = "struct point { int x, y; }; int norm(struct point *); int f(void) { struct point p = {1, 2}; return norm(&p) + 1; }";
        compile(case, "-g -O2", user, "struct point { long x, y; }; int norm(struct point *p) { return p->x; }")
            .finds(BOTH, "type-mismatch", &["`point` with 8 bytes", "`point` with 16 bytes"]);
    });
    cases.test("declarations::member_that_points_to_a_namesake", |case| {
        let small = "struct dict { int size; };";
        let large = "struct dict { long size; };";
        let api = "struct client { struct dict *cache; }; int send(struct client *);";
        case.write("lib/dict.h", small).write("dict.h", large).write("lib/api.h", api);
        let user = "int f(struct client *c, struct dict d) { return send(c) + c->cache->size; }";
        let owner = "#include \"lib/dict.h\"\n#include \"lib/api.h\"\nint send(struct client *c) { return c->cache->size; }";
        compile(case, "-g -O2", &format!("#include \"dict.h\"\n#include \"lib/api.h\"\n{user}"), owner).is_quiet(BOTH);
        case.write("old/dict.h", large).write("old/api.h", api);
        compile(case, "-g -O2", &format!("#include \"old/dict.h\"\n#include \"old/api.h\"\n{user}"), owner)
            .finds(BOTH, "type-mismatch", &["`dict` with 8 bytes", "`dict` with 4 bytes"]);
    });
    cases.test("declarations::trailing_array", |case| {
        let user = "struct text { int size; char bytes[40]; }; int use(struct text *); int f(struct text *t) { return use(t) + 1; }";
        compile(case, "-g -O2", user, "struct text { int size; char bytes[1]; }; int use(struct text *t) { return t->size; }").is_quiet(BOTH);
    });
    cases.test("declarations::variable_called", |case| {
        compile(case, "", "int ready(void); int f(void) { return ready(); }", "int ready = 1;").finds(
            BOTH,
            "type-mismatch",
            &["calls it as a function"],
        );
    });
    cases.test("declarations::cxx_result", |case| {
        case.write("user.cpp", "int size(); int f() { return size() + 1; }")
            .write("owner.cpp", "double size() { return 1; }");
        case.build("$CXX -g -O2 -c *.cpp").finds(
            BOTH,
            "type-mismatch",
            &["`size()`", "`int()`", "`double()`"],
        );
    });
    cases.test("declarations::compatible_spellings", |case| {
        let user = "typedef int id; struct file; extern const id table[]; int old(); void close_it(void *); struct file *open_it(unsigned);
                    int f(void) { close_it(open_it(1)); return table[2] + old(1, 2); }";
        let owner = "struct file { int fd; }; enum mode { READ }; const int table[4] = {1}; int old(int a, int b) { return a + b; }
                     void close_it(struct file *f) {} struct file *open_it(enum mode m) { return 0; }
                     _Bool wide(int c, struct file f) { return c; }";
        case.write("cxx.cpp", "struct file { int fd; }; extern \"C\" bool wide(wchar_t, file); int g() { return wide(1, {}) + 1; }");
        compile(case, "-g -O2 -std=c11", user, owner).build("$CXX -g -O2 -c cxx.cpp").is_quiet("user.o owner.o cxx.o");
        case.build("$CC -g1 -c owner.c").is_quiet("user.o owner.o cxx.o");
    });
}
