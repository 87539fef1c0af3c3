//! Loading shared libraries into this process.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

/// A loaded library. It stays loaded for good, so addresses within it never dangle.
#[derive(Clone, Copy)]
pub struct Library(NonNull<c_void>);

/// Whether libraries that are loaded later can bind to this one's symbols.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Global,
    Local,
}

impl Library {
    /// Binds every symbol, and only then runs the constructors.
    pub fn open(path: &Path, scope: Scope) -> io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        let scope = if scope == Scope::Global { libc::RTLD_GLOBAL } else { libc::RTLD_LOCAL };
        // SAFETY: the path is a C string. The library's code is what the user asked to run.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | scope) };
        NonNull::new(handle).map(Self).ok_or_else(|| {
            // SAFETY: after a failed `dlopen`, `dlerror` returns this thread's message.
            io::Error::other(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy())
        })
    }

    pub(crate) fn handle(self) -> *mut c_void {
        self.0.as_ptr()
    }

    /// Looks in the library, and then in those that it depends on.
    pub fn symbol(self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is never closed, and the name is a C string.
        NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) })
    }
}

/// Sets or removes an environment variable. Call it before starting any thread.
pub fn set_variable_at_start_up(name: &str, value: Option<&OsStr>) {
    assert_eq!(std::thread::current().name(), Some("main"));
    // SAFETY: callers are on the main thread and have started no other that reads the environment.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}
