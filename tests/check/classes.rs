//! One class with two layouts or vtables.

use crate::case::{Case, Cases};

/// Compiles one source with and without `-DOTHER`, as a.o and other.o, and again as b.o.
fn compile(case: &Case, flags: &str, source: &str) {
    case.write("class.cpp", source);
    case.build(&format!(
        "for name in a b; do $CXX {flags} -DUSER=$name -c class.cpp -o $name.o; done
                         $CXX {flags} -DUSER=other -DOTHER -c class.cpp -o other.o"
    ));
    case.is_quiet("a.o b.o");
}

const CONFIG: &str = "namespace app { struct Config {
    #ifdef OTHER
        long trace;
    #endif
        int level;
        int get() const { return level; }
    };
    struct Server { Config config; int port; }; }
    int USER(app::Server server) { return server.config.get() + server.port; }";

pub fn add(cases: &mut Cases) {
    cases.test("classes::extra_member", |case| {
        for flags in ["-g", "-g -O2", "-gdwarf-4 -O2 -gz"] {
            compile(case, flags, CONFIG);
            let phrases = [
                "`app::Config`",
                "class.cpp:1 in a.o has 4 bytes",
                "other.o has 16 bytes",
                " trace` at offset 0",
            ];
            case.finds("a.o other.o", "class-layout", &phrases);
        }
    });
    cases.test("classes::type_units", |case| {
        compile(
            case,
            "-g -O2 -fdebug-types-section",
            &CONFIG
                .replace("Config config; int port;", "Config *config; int port;")
                .replace("config.get", "config->get"),
        );
        case.finds("a.o other.o", "class-layout", &["`app::Config`"]);
    });
    cases.test("classes::pointer_to_one_with_two_layouts", |case| {
        let source = "struct Node { struct List *owner;\n#ifdef OTHER\nlong trace;\n#endif\n};
                      struct List { Node *first; union { Node **all; long bits; }; };
                      int USER(List list, Node node) { return list.first == &node; }";
        compile(case, "-g", source);
        case.finds("a.o other.o", "class-layout", &["`Node` has two layouts"]);
    });
    cases.test("classes::same_size", |case| {
        for (one, other, phrase) in [
            ("int x, y;", "int y, x;", "`int y` at offset 0"),
            ("int x;", "float x;", "`float x`"),
            ("unsigned x : 3, y : 5;", "unsigned x : 4, y : 4;", "x : 4`"),
        ] {
            let source = format!("typedef struct {{\n#ifdef OTHER\n{other}\n#else\n{one}\n#endif\n}} Pair;\nint USER(Pair p) {{ return p.x; }}");
            compile(case, "-g -O2", &source);
            case.finds("a.o other.o", "class-layout", &["`Pair`", phrase]);
        }
    });
    cases.test("classes::virtual_order", |case| {
        let source = "struct Shape {
            #ifdef OTHER
                virtual int sides() { return 3; } virtual int area() { return 1; }
            #else
                virtual int area() { return 1; } virtual int sides() { return 3; }
            #endif
            };
            Shape *USER() { return new Shape; }";
        compile(case, "-g -O2", source);
        case.finds(
            "a.o other.o",
            "class-layout",
            &["`Shape::area()` in vtable slot 0", "`Shape::area()` in vtable slot 1"],
        );
        compile(case, "-O2", source);
        case.finds("a.o other.o", "inline-clash", &["`vtable for Shape`", "points to `Shape::sides()`"]);
    });
    cases.test("classes::private_to_a_file", |case| {
        let source = "#ifdef OTHER\n#define T double\n#else\n#define T char\n#endif
            template <class V> struct Box { V value; };
            namespace { struct Node { T value; }; }
            static int local() { struct Item { T value; }; static Box<Item> box; return ++box.value.value; }
            int USER() { static Box<Node> box; auto f = [v = T(1)] { return v; }; Box<decltype(f)> g{f};
                         return ++box.value.value + local() + g.value(); }";
        compile(case, "-g", source);
        case.is_quiet("a.o other.o");
    });
    cases.test("classes::c_tags_may_repeat", |case| {
        case.write("a.c", "struct node { int id; }; int a(struct node *n) { return n->id; }")
            .write("b.c", "struct node { double weight; }; int b(struct node *n) { return n->weight; }");
        case.build("$CC -g -c a.c b.c").is_quiet("a.o b.o");
    });
    cases.test("classes::across_a_shared_library", |case| {
        compile(case, "-g -O2 -fPIC", CONFIG);
        case.build("$CXX -shared b.o -o libsame.so; $CXX -shared other.o -o libother.so");
        case.is_quiet("a.o libsame.so").finds(
            "a.o libother.so",
            "class-layout",
            &["libother.so has 16 bytes"],
        );
    });
}
