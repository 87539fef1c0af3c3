//! Lets `relink` start with gcc's LeakSanitizer preloaded.
//!
//! That runtime has no constructor: it sets itself up on the first allocation. Until then its
//! wrapper of `signal`, which Rust calls before `main`, jumps to a null pointer.

#[used]
// SAFETY: the section holds pointers to functions that the loader calls, and this is one.
#[unsafe(link_section = ".init_array")]
static ALLOCATE_BEFORE_MAIN: extern "C" fn() = allocate;

extern "C" fn allocate() {
    drop(std::hint::black_box(Box::new(0u8)));
}
