//! The records of `plugin-api.h`, and the functions that a plugin calls.
//!
//! Each function trusts the plugin to pass what that header says. None calls the plugin while it
//! holds the state, which the plugin's threads share.

use super::{Additions, Kind, Message, Setup, Symbol, Verdict};
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

pub const OK: c_int = 0;
const NO_SYMBOLS: c_int = 1;
const BAD_HANDLE: c_int = 2;
const FAILED: c_int = 3;

type ClaimHook = unsafe extern "C" fn(*const InputFile, *mut c_int) -> c_int;
type Hook = unsafe extern "C" fn() -> c_int;

#[derive(Default)]
pub struct State {
    pub claim: Option<ClaimHook>,
    pub all_symbols_read: Option<Hook>,
    pub clean_up: Option<Hook>,
    /// A file's handle is one more than its index.
    pub files: Vec<Offered>,
    pub additions: Additions,
    pub messages: Vec<Message>,
    /// What messages start with: the name of the file on offer, which LLVM leaves out.
    pub subject: String,
    pub last_words: Option<Box<dyn FnOnce(Vec<Message>) + Send>>,
    /// The addresses of C strings.
    pub wrapped: &'static [usize],
    pub heeds_wrapping: bool,
}

pub struct Offered {
    /// The address of a C string.
    pub name: usize,
    pub offset: u64,
    pub bytes: &'static [u8],
    pub symbols: Vec<Symbol>,
    /// `None` if the link leaves the file out.
    pub verdicts: Option<Vec<Verdict>>,
    pub open: Option<File>,
}

pub fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The address of a C string that is never freed: plugins keep what they are given.
pub fn forever(text: &[u8]) -> io::Result<usize> {
    Ok(CString::new(text)?.into_raw().expose_provenance())
}

#[repr(C)]
pub struct Tag(c_int, usize);

#[repr(C)]
pub struct InputFile {
    name: usize,
    descriptor: c_int,
    offset: i64,
    size: i64,
    handle: usize,
}

impl InputFile {
    pub fn new(file: &Offered, index: usize, descriptor: c_int) -> Self {
        let (offset, size) = (file.offset as i64, file.bytes.len() as i64);
        Self { name: file.name, descriptor, offset, size, handle: index + 1 }
    }
}

#[repr(C)]
struct RawSymbol {
    name: *const c_char,
    version: *const c_char,
    /// The kind is the low byte.
    kind: c_int,
    visibility: c_int,
    size: u64,
    group: *const c_char,
    verdict: c_int,
}

/// The argument of `onload`.
pub fn tags(setup: &Setup) -> io::Result<Vec<Tag>> {
    let function = |number, address: *const ()| Tag(number, address.expose_provenance());
    // `message` is first, since a plugin may object to any later tag.
    let mut tags = vec![
        function(11, message as _),
        Tag(1, 1), // The interface's version.
        Tag(3, setup.output as usize),
        Tag(15, forever(setup.output_path.as_os_str().as_bytes())?),
        function(5, register_claim as _),
        function(6, register_all_symbols_read as _),
        function(7, register_clean_up as _),
        function(8, add_symbols as _),
        function(9, get_symbols_1 as _),
        function(10, add_input_file as _),
        function(12, get_input_file as _),
        function(13, release_input_file as _),
        function(14, add_input_library as _),
        function(16, set_extra_library_path as _),
        function(18, get_view as _),
        function(25, get_symbols_2 as _),
        function(28, get_symbols_3 as _),
        function(32, get_wrap_symbols as _),
    ];
    for option in setup.options {
        tags.push(Tag(4, forever(option.as_bytes())?));
    }
    tags.push(Tag(0, 0));
    Ok(tags)
}

/// Has the plugin delete its temporary files.
pub fn clean_up() {
    let hook = state().clean_up.take();
    // SAFETY: the plugin registered the hook with this type, and is still loaded.
    hook.map(|hook| unsafe { hook() });
}

fn update(change: impl FnOnce(&mut State)) -> c_int {
    change(&mut state());
    OK
}

fn with_file(handle: usize, action: impl FnOnce(&mut Offered) -> c_int) -> c_int {
    state().files.get_mut(handle.wrapping_sub(1)).map_or(BAD_HANDLE, action)
}

/// # Safety
/// `text` is null or a C string, which outlives the result.
unsafe fn text_at<'a>(text: *const c_char) -> &'a OsStr {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() })
}

extern "C" fn register_claim(hook: Option<ClaimHook>) -> c_int {
    update(|state| state.claim = hook)
}

extern "C" fn register_all_symbols_read(hook: Option<Hook>) -> c_int {
    update(|state| state.all_symbols_read = hook)
}

extern "C" fn register_clean_up(hook: Option<Hook>) -> c_int {
    update(|state| state.clean_up = hook)
}

unsafe extern "C" fn add_symbols(handle: usize, count: c_int, symbols: *const RawSymbol) -> c_int {
    use Kind::*;
    with_file(handle, |file| {
        for index in 0..count.max(0) as usize {
            // SAFETY: the plugin passes `count` symbols, whose strings are null or end with a zero.
            let (raw, name, group) = unsafe {
                let raw = &*symbols.add(index);
                (raw, text_at(raw.name), text_at(raw.group))
            };
            let kinds = [Defined, WeakDefined, Undefined, WeakUndefined, Common];
            // The interface has default, protected, internal and hidden, in another order than ELF.
            let (Some(&kind), Some(&visibility)) =
                (kinds.get(usize::from(raw.kind as u8)), [0, 3, 1, 2].get(raw.visibility as usize))
            else {
                return FAILED;
            };
            let name = name.as_bytes().to_vec();
            file.symbols.push(Symbol {
                name,
                kind,
                visibility,
                size: raw.size,
                is_in_group: !group.is_empty(),
            });
        }
        OK
    })
}

unsafe extern "C" fn get_symbols_3(handle: usize, count: c_int, symbols: *mut RawSymbol) -> c_int {
    with_file(handle, |file| {
        for index in 0..count.max(0) as usize {
            let verdict = file.verdicts.as_ref().and_then(|verdicts| verdicts.get(index).copied());
            // SAFETY: the plugin passes `count` symbols for us to fill in.
            unsafe { (*symbols.add(index)).verdict = verdict.unwrap_or(Verdict::PreemptedByObject) as c_int };
        }
        if file.verdicts.is_some() { OK } else { NO_SYMBOLS }
    })
}

/// This version has no way to say that a file is left out.
unsafe extern "C" fn get_symbols_2(handle: usize, count: c_int, symbols: *mut RawSymbol) -> c_int {
    // SAFETY: the two versions take the same arguments.
    let status = unsafe { get_symbols_3(handle, count, symbols) };
    if status == NO_SYMBOLS { OK } else { status }
}

/// This version does not know of `PrevailsExported` either. gcc insists on it, and uses the next.
unsafe extern "C" fn get_symbols_1(handle: usize, count: c_int, symbols: *mut RawSymbol) -> c_int {
    with_file(handle, |file| {
        let exported =
            file.verdicts.iter_mut().flatten().filter(|verdict| **verdict == Verdict::PrevailsExported);
        exported.for_each(|verdict| *verdict = Verdict::Prevails);
        OK
    });
    // SAFETY: the two versions take the same arguments.
    unsafe { get_symbols_2(handle, count, symbols) }
}

unsafe extern "C" fn get_view(handle: usize, view: *mut *const c_void) -> c_int {
    with_file(handle, |file| {
        // SAFETY: the plugin passes a place for the address. The bytes last for good.
        unsafe { view.write(file.bytes.as_ptr().cast()) };
        OK
    })
}

unsafe extern "C" fn get_input_file(handle: usize, input: *mut InputFile) -> c_int {
    with_file(handle, |file| {
        // SAFETY: the name came from `forever`.
        let path = unsafe { text_at(std::ptr::with_exposed_provenance(file.name)) };
        let Ok(open) = file.open.take().map_or_else(|| File::open(path), Ok) else { return FAILED };
        // SAFETY: the plugin passes a place for the record.
        unsafe { input.write(InputFile::new(file, handle - 1, open.as_raw_fd())) };
        file.open = Some(open);
        OK
    })
}

extern "C" fn release_input_file(handle: usize) -> c_int {
    with_file(handle, |file| {
        file.open = None;
        OK
    })
}

unsafe extern "C" fn add_input_file(path: *const c_char) -> c_int {
    // SAFETY: the plugin passes a C string.
    update(|state| state.additions.files.push(unsafe { text_at(path) }.into()))
}

unsafe extern "C" fn add_input_library(name: *const c_char) -> c_int {
    // SAFETY: the plugin passes a C string.
    update(|state| state.additions.libraries.push(unsafe { text_at(name) }.into()))
}

unsafe extern "C" fn set_extra_library_path(path: *const c_char) -> c_int {
    // SAFETY: the plugin passes a C string.
    update(|state| state.additions.folders.push(unsafe { text_at(path) }.into()))
}

unsafe extern "C" fn get_wrap_symbols(count: *mut u64, names: *mut *const usize) -> c_int {
    update(|state| {
        state.heeds_wrapping = true;
        // SAFETY: the plugin passes places for both. The names last for good.
        unsafe {
            count.write(state.wrapped.len() as u64);
            names.write(state.wrapped.as_ptr());
        }
    })
}

/// In C this is variadic, which stable Rust cannot define. On the hosts that Relink runs on,
/// variadic integers and pointers are passed as named ones are, and four fit the registers.
unsafe extern "C" fn message(
    level: c_int,
    format: *const c_char,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) -> c_int {
    // SAFETY: the plugin passes a C string.
    let mut text = unsafe { text_at(format) }.to_string_lossy().into_owned();
    if text.matches(['%', '*']).count() <= 4 {
        let mut formatted = std::ptr::null_mut();
        // SAFETY: the format takes no more arguments than these, which are the plugin's own. On
        // success the result is a C string from `malloc`.
        unsafe {
            if asprintf(&mut formatted, format, a, b, c, d) >= 0 {
                text = text_at(formatted).to_string_lossy().into_owned();
                libc::free(formatted.cast());
            }
        }
    }
    text.insert_str(0, &state().subject);
    state().messages.push(match level {
        0 => Message::Remark(text),
        1 => Message::Warning(text),
        _ => Message::Error(text),
    });
    // A plugin counts on a fatal message not to return.
    if level >= 3 {
        let last_words = state().last_words.take();
        last_words.into_iter().for_each(|show| show(super::messages()));
        clean_up();
        // SAFETY: `_exit` takes an integer. Exit handlers could wait for the plugin's other threads.
        unsafe { libc::_exit(1) }
    }
    OK
}

unsafe extern "C" {
    fn asprintf(result: *mut *mut c_char, format: *const c_char, ...) -> c_int;
}
