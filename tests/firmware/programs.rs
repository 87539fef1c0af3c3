//! Programs that are built for every CPU. `board.h` gives them `say`.

use crate::board::Firmware;

pub const PRINTS: &str = r#"#include <errno.h>
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) {
        strtol("99999999999999999999", 0, 10);
        char *text = malloc(16);
        snprintf(text, 16, "%d", errno == ERANGE);
        printf("errno is %s\n", text);
        exit(0);
    }"#;

/// A program that walks a list, and a library whose only member adds an entry to it.
pub fn write_list_program(firmware: &Firmware) {
    firmware.write("names.h", "#include <relink/list.h>\nRELINK_LIST(names, const char *);\n");
    firmware.write("blink.c", "#include \"names.h\"\nRELINK_ENTRY(names, \"blink\\n\");\n");
    let walk = "int main(void) { RELINK_FOR_EACH(names, name) say(*name); return 0; }";
    firmware.write("main.c", format!("#include \"board.h\"\n#include \"names.h\"\n{walk}\n"));
}

pub const INCLUDE: &str = "-I$RELINK_SOURCE/include";

/// Rust's own library for these CPUs is seldom installed, so this does without.
pub const RUST: &str = r#"#![feature(no_core, lang_items)]
    #![no_core]
    #![no_main]
    #![allow(internal_features)]
    #[lang = "pointee_sized"] trait PointeeSized {}
    #[lang = "meta_sized"] trait MetaSized: PointeeSized {}
    #[lang = "sized"] trait Sized: MetaSized {}
    #[lang = "copy"] trait Copy {}
    unsafe extern "C" { safe fn say(text: &[u8; 6]); }
    #[unsafe(no_mangle)] extern "C" fn main() -> i32 { say(b"Rust\n\0"); 0 }"#;
