//! An entry and a walker.
#![no_std]

relink_list::list!(letters: u8);
relink_list::entry_at!(letters, 3, b'R');

#[unsafe(no_mangle)]
extern "C" fn old_rust_walk(put: extern "C" fn(u8)) {
    letters::all().iter().for_each(|&letter| put(letter));
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}
