//! Finds the loaded images of a Darwin process, and the pool's sections in them.

use core::ffi::c_char;

unsafe extern "C" {
    #[link_name = "__dso_handle"]
    pub static THIS: u8;
    safe fn _dyld_image_count() -> u32;
    safe fn _dyld_get_image_header(index: u32) -> *const u8;
    fn getsectiondata(
        image: *const u8,
        segment: *const c_char,
        section: *const c_char,
        size: &mut usize,
    ) -> *mut u8;
}

pub fn each(visit: impl FnMut(*const u8)) {
    (0.._dyld_image_count())
        .map(|index| _dyld_get_image_header(index))
        .filter(|image| !image.is_null())
        .for_each(visit);
}

/// # Safety
/// `image` must be the header of a loaded image.
pub unsafe fn section(image: *const u8, wants_index: bool) -> Option<(*mut u8, usize)> {
    let (segment, section) =
        if wants_index { (c"__DATA", c"__relinki") } else { (c"__DATA_CONST", c"__relink") };
    let mut size = 0;
    // SAFETY: by the caller's promise.
    let data = unsafe { getsectiondata(image, segment.as_ptr(), section.as_ptr(), &mut size) };
    (!data.is_null()).then_some((data, size))
}
