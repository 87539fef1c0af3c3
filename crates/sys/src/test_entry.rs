//! The tests that loaded libraries hold: the list `relink_tests` of `include/relink/test.h`.

use std::ffi::{CStr, c_char, c_int};

/// C has no guard, so an exception from the code that it calls may come through. That aborts the test.
type Body = unsafe extern "C-unwind" fn(result: *mut c_int, index: usize);

/// `struct relink_test`. Only the header's macros make these.
#[repr(C)]
pub struct TestEntry {
    name: *const c_char,
    file: *const c_char,
    body: Body,
    guard: Option<unsafe extern "C" fn(body: Body, result: *mut c_int, index: usize)>,
    pub line: i32,
    /// How many indices it runs with, or -1 if it has none.
    pub count: i32,
}

// SAFETY: an entry and the strings that it points to are constants.
unsafe impl Sync for TestEntry {}

relink_list::list!(relink_tests: TestEntry);

impl TestEntry {
    /// In the order in which their libraries were loaded.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        relink_tests::all().iter()
    }

    pub fn name(&self) -> &CStr {
        // SAFETY: it is a string literal of the library that holds this entry.
        unsafe { CStr::from_ptr(self.name) }
    }

    pub fn file(&self) -> &CStr {
        // SAFETY: it is a string literal of the library that holds this entry.
        unsafe { CStr::from_ptr(self.file) }
    }

    /// Runs the test, and returns its `*utest_result`.
    pub fn run(&self, index: usize) -> c_int {
        let mut result = 0;
        // SAFETY: the functions have these types, and are what the user asked to run.
        unsafe {
            match self.guard {
                Some(guard) => guard(self.body, &mut result, index),
                None => (self.body)(&mut result, index),
            }
        }
        result
    }
}
