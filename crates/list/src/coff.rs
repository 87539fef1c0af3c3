//! Finds the loaded modules of a Windows process, and the pool's sections in them.

#[link(name = "kernel32")]
unsafe extern "system" {
    fn K32EnumProcessModules(process: isize, modules: *mut *const u8, room: u32, size: &mut u32) -> i32;
}

unsafe extern "C" {
    #[link_name = "__ImageBase"]
    pub static THIS: u8;
}

pub fn each(visit: impl FnMut(*const u8)) {
    const THIS_PROCESS: isize = -1;
    let (mut images, mut size) = ([core::ptr::null(); 2048], 0);
    let room = size_of_val(&images) as u32;
    // SAFETY: the buffer has that much room.
    let is_listed = unsafe { K32EnumProcessModules(THIS_PROCESS, images.as_mut_ptr(), room, &mut size) } != 0;
    assert!(is_listed && size <= room, "the loaded modules cannot be listed, or are more than 2048");
    images[..size as usize / size_of::<usize>()].iter().copied().for_each(visit);
}

/// # Safety
/// `image` must be the base of a loaded module.
pub unsafe fn section(image: *const u8, wants_index: bool) -> Option<(*mut u8, usize)> {
    let name = if wants_index { *b".relinki" } else { *b".relink\0" };
    let base = image as usize;
    let at = |offset: usize| (base + offset) as *mut u8;
    // SAFETY: a module's headers are mapped, and these offsets are those of the PE format.
    unsafe {
        let word = |offset| at(offset).cast::<u32>().read_unaligned() as usize;
        let header = word(60);
        let (count, table) = (word(header + 6) & 0xffff, header + 24 + (word(header + 20) & 0xffff));
        let found = (0..count)
            .map(|index| table + 40 * index)
            .find(|&row| at(row).cast::<[u8; 8]>().read() == name)?;
        Some((at(word(found + 12)), word(found + 8)))
    }
}
