//! Which constructors of dropped files register something, and which only seem to.

use crate::case::{Case, Cases};

const HEADER: &str = "#include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    extern int verbosity, total;
    int add(const char *), add_locked(const char *), hash(const char *), is_verbose();
    void once(int *), join(char *, const char *);
    struct Log { Log(); ~Log(); };";

const PROGRAM: &str = "int verbosity, total; int main() { return total; }
    int add(const char *) { return ++total; }
    Log::Log() { ++total; } Log::~Log() { ++total; }
    int is_verbose() { return verbosity > 1; }
    static pthread_mutex_t mutex; static pthread_cond_t done;
    void once(int *flag) { pthread_mutex_lock(&mutex); *flag = 1; pthread_mutex_unlock(&mutex); pthread_cond_broadcast(&done); }
    static struct { pthread_mutex_t mutex; int count; } names;
    int add_locked(const char *) { pthread_mutex_lock(&names.mutex); names.count++; return pthread_mutex_unlock(&names.mutex); }
    void fail(const char *why) { fputs(why, stderr); abort(); }
    int hash(const char *key) { if (!key) fail(\"no key\"); if (!*key) { add(key); exit(1); } return *key; }
    void join(char *to, const char *from) { strcat(to, from); }";

/// Drops each source as a member and as a library, and asserts that just those in `registering` are reported.
fn judge(case: &Case, harmless: &[&str], registering: &[&str]) {
    let sources: Vec<_> = harmless.iter().chain(registering).collect();
    case.write("program.h", HEADER).write("main.cpp", PROGRAM);
    for (index, source) in sources.iter().enumerate() {
        case.write(&format!("part{index}.cpp"), source);
    }
    for level in ["-O0", "-O2"] {
        case.build(&format!(
            "$CXX {level} -fPIC -include program.h -c *.cpp
             for part in part*.o; do ar rc $part.a $part; $CC -shared -s $part -o $part.so; done"
        ));
        for ending in ["a", "so"] {
            let outcome = case.attempt(&format!("relink check main.o --as-needed *.{ending}"));
            assert_eq!(outcome.code, Some(1), "{outcome:#?}");
            for (index, source) in sources.iter().enumerate() {
                let is_reported = outcome.stdout.contains(&format!("lost-registration: `part{index}.o"));
                assert_eq!(is_reported, index >= harmless.len(), "{level} {source}\n{}", outcome.stdout);
            }
        }
    }
}

pub fn add(cases: &mut Cases) {
    cases.test("constructors::locks_and_failures", |case| {
        let harmless = [
            "static int flag, done = (once(&flag), 1);",
            "static int key = hash(\"png\");",
            "char path[9]; static int done = (join(path, \"/\"), 1);",
        ];
        judge(case, &harmless, &["static int png = add_locked(\"png\");"]);
    });
    cases.test("constructors::reading_a_setting", |case| {
        let harmless = ["int level = verbosity + 1;", "int is_loud = is_verbose();"];
        let registering = ["static int id = ++total;", "static int id = verbosity ? 0 : verbosity = 3;"];
        judge(case, &harmless, &registering);
    });
    cases.test("constructors::output", |case| {
        let traced =
            "int page_size; static struct Probe { Probe() { puts(\"probing\"); page_size = 4096; } } probe;";
        judge(case, &[traced], &["static struct Banner { Banner() { puts(\"hello\"); } } banner;"]);
    });
    cases.test("constructors::beside_variables_for_its_own_use", |case| {
        let table = "static int ids[2]; int id(int index) { return ids[index]; }
                     struct Fill { Fill(); } fill; __attribute__((noinline)) Fill::Fill() { ids[0] = add(\"a\"); ids[1] = add(\"b\"); }";
        let both = "static char *home = getenv(\"HOME\"); char *get_home() { return home; }
                    static struct Png { Png() { add(\"png\"); } } png;";
        let checked = "static long size; long get_size() { return size; }
                       static struct Probe { Probe() { if (!getenv(\"HOME\")) { Log log; add(\"no home\"); } size = random(); } } probe;";
        judge(case, &[table, checked], &[both]);
    });
}
