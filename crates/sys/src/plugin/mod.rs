//! The linker's side of the plugin interface, through which gcc and LLVM optimize at link time.
//!
//! The linker offers files, and the plugin claims its own and lists their symbols. The linker says
//! how each symbol was resolved. The plugin compiles, and names the objects to link in their place.

mod callbacks;

use crate::library::{Library, Scope};
use callbacks::{InputFile, OK, Offered, State, state};
use std::ffi::{CString, OsString, c_int};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub enum Output {
    Relocatable = 0,
    Executable = 1,
    Shared = 2,
    PositionIndependent = 3,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Defined,
    WeakDefined,
    Undefined,
    WeakUndefined,
    Common,
}

#[derive(Clone)]
pub struct Symbol {
    pub name: Vec<u8>,
    pub kind: Kind,
    /// An ELF `STV_` value.
    pub visibility: u8,
    pub size: u64,
    pub is_in_group: bool,
}

/// How a symbol of a claimed file was resolved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Undefined = 1,
    /// This definition wins, and machine code uses it.
    Prevails = 2,
    /// It wins, and only intermediate code can see it.
    PrevailsUnseen = 3,
    PreemptedByObject = 4,
    PreemptedByClaimed = 5,
    BoundToClaimed = 6,
    BoundToObject = 7,
    BoundToLibrary = 8,
    /// It wins, and only intermediate code uses it, but it is exported.
    PrevailsExported = 9,
}

pub enum Message {
    Remark(String),
    Warning(String),
    Error(String),
}

pub struct Setup<'a> {
    pub path: &'a Path,
    pub options: &'a [OsString],
    pub output: Output,
    pub output_path: &'a Path,
    pub wrapped: &'a [String],
    /// Shows the messages of a plugin that cannot go on. The process then ends with status 1.
    pub last_words: Box<dyn FnOnce(Vec<Message>) + Send>,
}

/// A file that the plugin has claimed.
pub struct Claim {
    index: usize,
    pub symbols: Vec<Symbol>,
}

/// What the plugin adds to the link. Its files last as long as the [`Plugin`].
#[derive(Default)]
pub struct Additions {
    pub files: Vec<PathBuf>,
    pub libraries: Vec<OsString>,
    pub folders: Vec<PathBuf>,
}

/// The interface's callbacks carry no context, so a process has one plugin at a time.
pub struct Plugin {
    library: Library,
    path: CString,
}

impl Plugin {
    pub fn load(setup: Setup) -> io::Result<Self> {
        let library = Library::open(setup.path, Scope::Local)?;
        let onload = library.symbol(c"onload").ok_or_else(|| io::Error::other("it has no `onload`"))?;
        let plugin = Self { library, path: CString::new(setup.path.as_os_str().as_bytes())? };
        let tags = callbacks::tags(&setup)?;
        let wrapped = setup.wrapped.iter().map(|name| callbacks::forever(name.as_bytes()));
        let wrapped = wrapped.collect::<io::Result<Vec<_>>>()?.leak();
        *state() = State { wrapped, last_words: Some(setup.last_words), ..State::default() };
        // SAFETY: this is `onload`'s type, and the tags end with a null one. The plugin's code is
        // what the user asked to run.
        let status = unsafe {
            let onload: unsafe extern "C" fn(*const callbacks::Tag) -> c_int = std::mem::transmute(onload);
            onload(tags.leak().as_ptr())
        };
        outcome(status).map(|()| plugin)
    }

    /// `bytes` are those at `offset` in the file at `path`. Messages call them `label`.
    pub fn offer(
        &self,
        label: &str,
        path: &Path,
        offset: u64,
        bytes: &'static [u8],
    ) -> io::Result<Option<Claim>> {
        let Some(hook) = state().claim else { return Ok(None) };
        let (file, name) = (File::open(path)?, callbacks::forever(path.as_os_str().as_bytes())?);
        let index = state().files.len();
        let offered = Offered { name, offset, bytes, symbols: Vec::new(), verdicts: None, open: None };
        let input = InputFile::new(&offered, index, file.as_raw_fd());
        state().files.push(offered);
        state().subject = format!("{label}: ");
        let mut is_claimed = 0;
        // SAFETY: the plugin registered the hook with this type, and both arguments outlive the call.
        outcome(unsafe { hook(&input, &mut is_claimed) })?;
        state().subject.clear();
        let symbols = std::mem::take(&mut state().files[index].symbols);
        Ok((is_claimed != 0).then_some(Claim { index, symbols }))
    }

    /// Unloads the plugin, so that it forgets its claims. Returns it if it is made to stay loaded.
    pub fn unload(self) -> Option<Self> {
        // SAFETY: the plugin is idle. Its hooks are the only addresses in it that we keep, and they
        // are forgotten below unless it is still there, with the same handle.
        let stays = unsafe {
            libc::dlclose(self.library.handle());
            !libc::dlopen(self.path.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD).is_null()
        };
        if !stays {
            *state() = State::default();
        }
        stays.then_some(self)
    }

    /// Makes a claimed file part of the link. There is a verdict for each of its symbols.
    pub fn include(&self, claim: &Claim, verdicts: Vec<Verdict>) {
        state().files[claim.index].verdicts = Some(verdicts);
    }

    pub fn compile(&self) -> io::Result<Additions> {
        let hook = state().all_symbols_read;
        // SAFETY: the plugin registered the hook with this type.
        outcome(hook.map_or(OK, |hook| unsafe { hook() }))?;
        Ok(std::mem::take(&mut state().additions))
    }

    /// Whether the plugin has asked which symbols are wrapped, so as not to inline them.
    pub fn heeds_wrapping(&self) -> bool {
        state().heeds_wrapping
    }
}

/// Makes the plugin that has just been loaded leave its temporary files.
pub fn keep_files() {
    state().clean_up = None;
}

/// What the plugin has said since the last call.
pub fn messages() -> Vec<Message> {
    std::mem::take(&mut state().messages)
}

impl Drop for Plugin {
    fn drop(&mut self) {
        callbacks::clean_up();
    }
}

fn outcome(status: c_int) -> io::Result<()> {
    if status == OK { Ok(()) } else { Err(io::Error::other("the plugin failed")) }
}
