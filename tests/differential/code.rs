//! The x86-64 code of a generated file. It needs no C library.
//!
//! Each file has an initializer, which reports that it has run, and then what each of its symbols has turned
//! out to be. A report is three words on standard output: a tag, an address, and the value found there.

use crate::model::{Entry, Kind};

pub const REPORT_SIZE: usize = 24;

/// Runs the program's initializers. The dynamic linker has run those of the libraries.
pub const START: &str = "
    .globl _start
    _start: lea __init_array_start(%rip), %rbx
    1: lea __init_array_end(%rip), %rax
    cmp %rax, %rbx
    jae 2f
    call *(%rbx)
    add $8, %rbx
    jmp 1b
    2: mov $60, %eax
    xor %edi, %edi
    syscall
    .section .note.GNU-stack
";

// These end in a 32-bit field, which is not included.
/// `mov FIELD(%rip), %rax`
pub const LOAD: &[u8] = &[0x48, 0x8b, 0x05];
/// `lea FIELD(%rip), %rax`
pub const LOAD_ADDRESS: &[u8] = &[0x48, 0x8d, 0x05];
/// `mov $FIELD, %eax`
pub const LOAD_CONSTANT: &[u8] = &[0xb8];
pub const CALL: &[u8] = &[0xe8];
pub const RETURN: u8 = 0xc3;

/// The bytes of a definition, which yields its tag when it is called or read.
pub fn body(entry: &Entry) -> Vec<u8> {
    let function = [LOAD_CONSTANT, &entry.tag.to_le_bytes(), &[RETURN]].concat();
    match entry.kind {
        Kind::Function => function,
        // The resolver returns the address that follows it.
        Kind::Ifunc => [LOAD_ADDRESS, &1u32.to_le_bytes(), &[RETURN], &function].concat(),
        Kind::Variable | Kind::ThreadLocal => entry.tag.to_le_bytes().repeat(entry.size as usize / 4),
    }
}

/// Reports the symbol whose address, or offset from the thread pointer, is in `%rax`.
pub fn report_symbol(entry: &Entry) -> Vec<u8> {
    // add %fs:0, %rax
    let locate: &[u8] =
        if entry.kind == Kind::ThreadLocal { &[0x64, 0x48, 0x03, 0x04, 0x25, 0, 0, 0, 0] } else { &[] };
    let read: &[u8] = match entry.kind {
        // push %rdx; call *%rax; pop %rdx
        Kind::Function | Kind::Ifunc => &[0x52, 0xff, 0xd0, 0x5a],
        // mov (%rax), %eax
        Kind::Variable | Kind::ThreadLocal => &[0x8b, 0x00],
    };
    // mov %rax, %rdx; test %rax, %rax; jz past the read
    let unless_null = [0x48, 0x89, 0xc2, 0x48, 0x85, 0xc0, 0x74, read.len() as u8];
    [locate, &unless_null, read, &report(entry.tag)].concat()
}

/// Reports the value in `%rax`, with no address.
pub fn report_value(tag: u32) -> Vec<u8> {
    // xor %edx, %edx
    [&[0x31, 0xd2][..], &report(tag)].concat()
}

fn report(tag: u32) -> Vec<u8> {
    [
        &[0x50, 0x52, 0x68][..], // push %rax; push %rdx; push $tag
        &tag.to_le_bytes(),
        &[0xb8, 1, 0, 0, 0, 0x89, 0xc7], // mov $SYS_write, %eax; mov %eax, %edi
        &[0x48, 0x89, 0xe6, 0xba, REPORT_SIZE as u8, 0, 0, 0], // mov %rsp, %rsi; mov $size, %edx
        &[0x0f, 0x05, 0x48, 0x83, 0xc4, REPORT_SIZE as u8], // syscall; add $size, %rsp
    ]
    .concat()
}
