//! The check of the stack's size that starts a function under `-fsplit-stack`. The limit is at `%fs:0x70`.

/// How much libgcc's `__morestack_non_split` provides.
const ROOM: i32 = 1 << 20;

pub fn widen_check(code: &mut [u8]) -> bool {
    let code = match code {
        [0xf3, 0x0f, 0x1e, 0xfa, rest @ ..] => rest, // endbr64
        _ => code,
    };
    match code {
        // cmp %fs:0x70, %rsp  =>  stc; nop. The check then always fails, and libgcc makes its own.
        [0x64, 0x48, 0x3b, 0x24, 0x25, 0x70, 0, 0, 0, ..] => {
            code[..9].copy_from_slice(&[0xf9, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0]);
            true
        }
        // lea -SIZE(%rsp), %r10 or %r11, which a function with a large frame compares instead
        [0x4c, 0x8d, 0x94 | 0x9c, 0x24, rest @ ..] => {
            let Some(field) = rest.first_chunk_mut() else { return false };
            *field = i32::from_le_bytes(*field).saturating_sub(ROOM).to_le_bytes();
            true
        }
        _ => false,
    }
}
