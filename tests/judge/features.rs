//! The things that a generated program can contain, each of which leaves its own traces in the output.
//!
//! In a feature's text, `@@` stands for a marker that no other feature or revision has, and `$$` for the
//! number of the revision.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cplusplus,
    Assembly,
    Rust,
}

/// What a feature needs of the output.
#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    /// The C library or the C++ library.
    Imports,
    SharedLibraries,
    Executable,
    FixedAddresses,
    Versions,
}

/// The edits of a feature after which the manual lets a link start over.
#[derive(Clone, Copy, PartialEq)]
pub enum StartsOver {
    Never,
    WhenItComesOrGoes,
    /// A library has no reserve for thread-locals.
    WhenItComesOrGoesInLibrary,
    AfterAnyEdit,
}

pub struct Feature {
    pub name: &'static str,
    pub language: Language,
    pub definitions: &'static str,
    /// An expression that uses the definitions, or in assembly, instructions that leave it in `%edi`.
    pub value: &'static str,
    pub needs: Needs,
    pub starts_over: StartsOver,
    /// A linker script that is added to the inputs, or with `INSERT`, given with `-T`.
    pub script: &'static str,
    pub linker_option: &'static str,
}

use Language::*;
use Needs::*;
use StartsOver::*;

const fn feature(
    language: Language,
    name: &'static str,
    definitions: &'static str,
    value: &'static str,
) -> Feature {
    Feature {
        name,
        language,
        definitions,
        value,
        needs: Nothing,
        starts_over: Never,
        script: "",
        linker_option: "",
    }
}

impl Feature {
    const fn needs(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    const fn starts_over(self, starts_over: StartsOver) -> Self {
        Self { starts_over, ..self }
    }

    const fn script(self, script: &'static str) -> Self {
        Self { script, starts_over: AfterAnyEdit, ..self }
    }

    const fn linker_option(self, linker_option: &'static str) -> Self {
        Self { linker_option, starts_over: AfterAnyEdit, ..self }
    }
}

/// None makes a call in a nested block that has variables: `llvm-dwarfdump --verify` never ends on gcc's
/// description of one.
pub const FEATURES: &[Feature] = &[
    feature(
        C,
        "loop",
        "static inline int @@_step(int @@_x) { return @@_x * 3 + $$; }
        int @@_sum(int count, Visit visit) {
            int total = 0;
            for (int index = 0; index < count; index++) { int part = @@_step(index); total ^= part * total + 1; }
            return visit(total) + count;
        }",
        "@@_sum(2, visit)",
    ),
    feature(
        C,
        "data",
        r#"struct @@_type { char @@_field[9 + $$ * 8]; } @@_data = {"@@"};"#,
        "@@_data.@@_field[6]",
    ),
    feature(C, "zeros", "int @@_zeros[$$ * 40];", "@@_zeros[1]++"),
    feature(C, "common", "__attribute__((common)) long @@_common[$$];", "@@_common[0]++"),
    feature(C, "aligned", "_Alignas(64) int @@_aligned = $$;", "@@_aligned + (long)&@@_aligned % 64"),
    feature(C, "literal", r#"const char *volatile @@_text = "the literal @@";"#, "@@_text[18]"),
    feature(C, "constant", "volatile double @@_factor = 2;", "@@_factor * $$.625"),
    feature(
        C,
        "pointers",
        "static int @@_cells[$$ + 1]; int *const @@_table[] = {@@_cells, @@_cells + $$};",
        "@@_table[1] - @@_table[0]",
    ),
    feature(C, "macro", "#define @@_SECRET \"@@ in a macro\"\n#define @@_NUMBER $$", "@@_NUMBER"),
    feature(C, "protected", r#"__attribute__((visibility("protected"))) int @@_own(void) { return $$; }"#, "@@_own()"),
    feature(C, "weak reference", "__attribute__((weak)) int @@_absent(void);", "@@_absent ? @@_absent() : $$"),
    feature(C, "cold code", "__attribute__((cold, noinline)) int @@_rare(void) { return $$; }", "@@_rare()"),
    feature(C, "thread-local", r#"__thread char @@_local[8] = "@@";"#, "@@_local[6]")
        .starts_over(WhenItComesOrGoesInLibrary),
    feature(C, "zeroed thread-local", "static __thread volatile int @@_local;", "@@_local += $$")
        .starts_over(WhenItComesOrGoesInLibrary),
    feature(
        C,
        "initial-exec thread-local",
        r#"__attribute__((tls_model("initial-exec"))) __thread int @@_local = $$;"#,
        "@@_local++",
    )
    .starts_over(WhenItComesOrGoesInLibrary),
    feature(
        C,
        "constructor",
        "static volatile int @@_ready; __attribute__((constructor(200))) static void @@_start(void) { @@_ready = $$; }",
        "@@_ready",
    ),
    feature(
        C,
        "destructor",
        "static volatile int @@_done; __attribute__((destructor)) static void @@_end(void) { @@_done = $$; }",
        "@@_done",
    ),
    feature(
        C,
        "early constructor",
        r#"static volatile int @@_ready; static void @@_start(void) { @@_ready = $$; }
        __attribute__((used, section(".preinit_array"))) static void (*@@_entry)(void) = @@_start;"#,
        "@@_ready",
    )
    .needs(Executable).starts_over(WhenItComesOrGoes),
    feature(
        C,
        "indirect function",
        r#"static int @@_chosen(void) { return $$; }
        __attribute__((used)) static void *@@_choose(void) { return @@_chosen; }
        __attribute__((visibility("hidden"), ifunc("@@_choose"))) int @@_indirect(void);"#,
        "@@_indirect()",
    ),
    feature(
        C,
        "section array",
        r#"__attribute__((used, aligned(4), section("numbers"))) static int @@_numbers[$$] = {$$};
        extern int __start_numbers[], __stop_numbers[];"#,
        "__stop_numbers - __start_numbers",
    )
    .starts_over(WhenItComesOrGoes),
    feature(C, "imported function", "char *getenv(const char *);", r#"!getenv("@@")"#).needs(Imports),
    feature(C, "imported variable", "extern int opterr;", "opterr + $$").needs(Imports),
    feature(C, "import of a late version", "int gettid(void);", "(gettid() > 0) + $$").needs(Imports),
    feature(C, "import from libm", "double cbrt(double); volatile double @@_cube = 27.5;", "cbrt(@@_cube)")
        .needs(SharedLibraries),
    feature(C, "unversioned import", "int helper_function(void);", "helper_function() + $$").needs(SharedLibraries),
    feature(C, "imported thread-local", "extern __thread int helper_local;", "helper_local + $$")
        .needs(SharedLibraries),
    feature(
        C,
        "old version",
        r#"int @@_old(void) { return $$; } __asm__(".symver @@_old, @@_renamed" "@V1");"#,
        "@@_old()",
    )
    .needs(Versions),
    feature(
        C,
        "warning",
        r#"__asm__(".pushsection .gnu.warning.unit_entry; .string \"@@ warns\"; .popsection");"#,
        "$$",
    ),
    feature(
        C,
        "script with SIZEOF",
        r#"__attribute__((used, retain, section("sized"))) static int @@_sized[$$] = {$$};
        extern int sized_start[], sized_end[];"#,
        "sized_end - sized_start",
    )
    .script("sized_start = ADDR(sized); sized_end = ADDR(sized) + SIZEOF(sized);"),
    feature(
        C,
        "script with INSERT",
        r#"__attribute__((used, section(".steps.$$"))) static int @@_numbered[$$] = {$$};
        __attribute__((used, section(".steps.3"))) static int @@_third[1] = {30};
        extern int steps_start[], steps_end[];"#,
        "(steps_end - steps_start) * 100 + steps_start[0]",
    )
    .script(
        "SECTIONS { .steps : ALIGN(16) { steps_start = .; KEEP(*(SORT(.steps.*))) steps_end = .; } }
        INSERT AFTER .data;",
    ),
    feature(C, "--defsym", "int real_name[$$] = {$$}; extern int other_name[];", "other_name[0]")
        .linker_option("--defsym=other_name=real_name"),
    feature(C, "--section-start", r#"__attribute__((section(".mailbox"))) volatile int @@_box[$$] = {$$};"#, "@@_box[0]")
        .linker_option("--section-start=.mailbox=0x10000000")
        .needs(FixedAddresses),
    feature(
        Cplusplus,
        "exception",
        "struct @@_error { int code; };
        __attribute__((noinline)) static void @@_throw() { throw @@_error{$$}; }
        __attribute__((noinline)) static int @@_catch() { try { @@_throw(); } catch (...) { return $$; } return 0; }",
        "@@_catch()",
    )
    .needs(Imports),
    feature(
        Cplusplus,
        "virtual function",
        "namespace @@_space {
        struct Base { virtual int get() { return 0; } };
        struct Derived : Base { int fields[$$]; int get() override { return $$; } };
        }
        static @@_space::Derived @@_object; static @@_space::Base *volatile @@_base = &@@_object;",
        "@@_base->get()",
    )
    .needs(Imports),
    feature(
        Cplusplus,
        "template",
        "template <class T> __attribute__((noinline)) T @@_count() { static T calls; return calls += $$; }",
        "@@_count<int>() + @@_count<long>()",
    ),
    feature(
        Cplusplus,
        "static object",
        "struct @@_class { volatile int state; @@_class() { state = $$; } ~@@_class() { state = 0; } } @@_object;",
        "@@_object.state",
    )
    .needs(Imports),
    feature(
        Cplusplus,
        "thread_local object",
        "struct @@_class { volatile int state; @@_class() { state = $$; } }; thread_local @@_class @@_object;",
        "@@_object.state",
    )
    .starts_over(WhenItComesOrGoesInLibrary),
    feature(Assembly, "text in code", r#".text; @@_label: .fill $$, 8, 0x90; .ascii "@@""#, "movzbl @@_label(%rip), %edi"),
    feature(Assembly, "absolute symbol", ".globl @@_absolute; .set @@_absolute, $$", "mov $ $$, %edi"),
    feature(Assembly, "comment", r#".ident "made by @@""#, "mov $ $$, %edi"),
    feature(
        Assembly,
        "probe",
        r#".section .stapsdt.base, "aG", @progbits, .stapsdt.base, comdat
        .weak _.stapsdt.base; .hidden _.stapsdt.base; _.stapsdt.base: .space 1
        .section .note.stapsdt, "", @note; .balign 4; .long 8, 2f - 1f, 3; .string "stapsdt"
        1: .quad @@, _.stapsdt.base, 0; .string "provider", "@@_probe", ""; 2: .balign 4"#,
        "mov $ $$, %edi",
    )
    .starts_over(AfterAnyEdit),
    feature(
        Assembly,
        "note",
        r#".section .note.vendor, "a", @note; .balign 4; .long 9, 4, 1; .string "@@"; .balign 4; .long $$"#,
        "mov $ $$, %edi",
    )
    .starts_over(WhenItComesOrGoes),
    feature(
        Assembly,
        "debugger script",
        r#".section .debug_gdb_scripts, "MS", @progbits, 1; .byte 1; .string "@@-gdb.py""#,
        "mov $ $$, %edi",
    )
    .starts_over(WhenItComesOrGoes),
    feature(Assembly, "unloaded section", r#".section .remarks, ""; .fill $$, 4, 1; .string "@@""#, "mov $ $$, %edi")
        .starts_over(WhenItComesOrGoes),
    feature(
        Rust,
        "enum",
        "pub enum @@_shape { Dot, Line(i32) }
        #[inline(never)] fn @@_length(shape: &@@_shape) -> i32 {
            match shape { @@_shape::Dot => 0, @@_shape::Line(length) => *length }
        }",
        "@@_length(core::hint::black_box(&@@_shape::Line($$)))",
    ),
    feature(
        Rust,
        "trait object",
        "trait @@_trait { fn get(&self) -> i32; } impl @@_trait for u8 { fn get(&self) -> i32 { $$ } }",
        "core::hint::black_box(&1u8 as &dyn @@_trait).get()",
    ),
    feature(
        Rust,
        "static string",
        r#"#[no_mangle] pub static @@_text: &str = "@@ in Rust";"#,
        "core::hint::black_box(@@_text).len() as i32",
    ),
];
