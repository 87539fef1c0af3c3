//! Finds the input files and reads them, and tells their formats. Nothing here resolves a symbol.

pub mod archive;
pub mod cpu;
pub mod dependencies;
pub mod intermediate_code;
pub mod locate;
pub mod origin;
mod sectionless;
pub mod synthetic_object;

pub use crate::base::text::read_text;

use crate::base::replay::on_disk;
use crate::options::InputState;
use bytemuck::{Pod, Zeroable};
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use relink_elf::widen::arch_of;
use relink_elf::{self as elf, LE, reader};
use relink_sys::mapping::View;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// What `stat` says of a file. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Stamp {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    pub fn new(metadata: &Metadata) -> Self {
        let nanoseconds = |seconds: i64, rest: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest);
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// Whether the file was last changed before `clock`, so that any change since then gives it another
    /// stamp.
    pub fn is_before(&self, clock: i64) -> bool {
        const SECOND: i64 = 1_000_000_000;
        // Some file systems count in whole seconds, or in twos.
        let coarseness = if self.changed % SECOND == 0 { 2 * SECOND } else { 0 };
        self.modified.max(self.changed).saturating_add(coarseness) < clock
    }

    pub fn identity(&self) -> (u64, u64) {
        (self.device, self.inode)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Object,
    Shared,
    Archive,
    ThinArchive,
    /// LLVM's intermediate code.
    Bitcode,
    /// An object that is not little-endian ELF, or that is for a 32-bit CPU which Relink lacks.
    Foreign,
    Script,
}

impl Format {
    /// How many bytes [`Format::of`] and [`cpu_of`] look at.
    pub const HEAD: usize = size_of::<elf::FileHeader>();

    pub fn of(head: &[u8]) -> Self {
        match head {
            [0x7f, b'E', b'L', b'F', elf::ELFCLASS32 | elf::ELFCLASS64, elf::ELFDATA2LSB, ..] => {
                match header_of(head) {
                    Some(header) if header.e_ident.class == elf::ELFCLASS32 && arch_of(header).is_none() => {
                        Self::Foreign
                    }
                    Some(header) if header.e_type.get(LE) == elf::ET_DYN => Self::Shared,
                    _ => Self::Object,
                }
            }
            [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => Self::Bitcode,
            // Other ELF classes, Mach-O, WebAssembly, and COFF for x86, x86-64 and AArch64.
            [0x7f, b'E', b'L', b'F', _, _, ..]
            | [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
            | [0, b'a', b's', b'm', ..]
            | [0x4c, 0x01, ..]
            | [0x64, 0x86 | 0xaa, ..] => Self::Foreign,
            [0x7f, b'E', b'L', b'F', ..] => Self::Object,
            _ if head.starts_with(&::object::archive::MAGIC) => Self::Archive,
            _ if head.starts_with(&::object::archive::THIN_MAGIC) => Self::ThinArchive,
            _ => Self::Script,
        }
    }
}

/// Of a 32-bit file, only the fields before `e_entry` are right.
fn header_of(bytes: &[u8]) -> Option<&elf::FileHeader> {
    elf::records(bytes).first()
}

/// The CPU of an object or shared library. The error is the `EM_` value of one that Relink lacks.
pub fn cpu_of(head: &[u8]) -> Option<Result<Arch, u16>> {
    let header = header_of(head).filter(|_| matches!(Format::of(head), Format::Object | Format::Shared));
    let header = header.filter(|header| !Arch::is_unspecified(header.e_machine.get(LE)));
    header.map(|header| arch_of(header).ok_or(header.e_machine.get(LE)))
}

/// A file on disk that takes part in the link. It is read only when its bytes are first asked for.
#[derive(Debug)]
pub struct InputFile {
    pub path: PathBuf,
    /// The thin archive that names it.
    pub thin_archive: Option<&'static Path>,
    /// Its name, if it is one member of the archive at `path`.
    pub member: Option<&'static [u8]>,
    pub state: InputState,
    pub stamp: Stamp,
    pub format: Format,
    /// Found by a search of library folders, as for `-l`.
    pub was_searched: bool,
    /// When a linker that goes from left to right first comes to it. The members of a thin archive share a turn.
    pub turn: u32,
    /// When such a linker searches it again: where it is named once more, and at the end of its groups.
    pub later_turns: Vec<u32>,
    bytes: OnceLock<&'static [u8]>,
}

impl InputFile {
    /// An object that exists only in memory.
    pub fn in_memory(name: impl Into<PathBuf>, state: InputState, bytes: &'static [u8]) -> &'static Self {
        let stamp = Stamp { size: bytes.len() as u64, ..Stamp::default() };
        let (path, format, bytes) = (name.into(), Format::Object, bytes.into());
        Box::leak(Box::new(Self {
            path,
            thin_archive: None,
            member: None,
            state,
            stamp,
            format,
            was_searched: false,
            turn: 0,
            later_turns: Vec::new(),
            bytes,
        }))
    }

    /// Makes an input of one object, such as an archive member. It keeps its name in messages.
    pub fn apart(source: &Source, state: InputState) -> &'static Self {
        let Source { input, member, bytes } = *source;
        Box::leak(Box::new(Self {
            path: input.path.clone(),
            member,
            state,
            stamp: Stamp { size: bytes.len() as u64, ..input.stamp },
            format: Format::Object,
            later_turns: input.later_turns.clone(),
            bytes: bytes.into(),
            ..*input
        }))
    }

    pub fn bytes(&self) -> Result<&'static [u8]> {
        if let Some(bytes) = self.bytes.get() {
            return Ok(bytes);
        }
        let bytes = read_forever(&self.path).map_err(|cause| Error::in_file(&self.path, cause))?;
        let is_library = self.format == Format::Shared;
        let restored = is_library.then(|| sectionless::with_section_headers(bytes)).flatten();
        Ok(self.bytes.get_or_init(|| restored.unwrap_or(bytes)))
    }
}

/// Reads or maps a file for the rest of the process. A link is one short process, so inputs are never
/// unmapped, and their bytes need no lifetime but `'static`.
pub fn read_forever(path: &Path) -> std::io::Result<&'static [u8]> {
    /// Below this size, a copy costs less than a mapping and its faults.
    const MIN_MAPPED: u64 = 16 << 10;
    let file = File::open(on_disk(path))?;
    let size = file.metadata()?.len();
    if size >= MIN_MAPPED {
        return Ok(View::new(&file, size as usize)?.leak());
    }
    let mut bytes = vec![0; size as usize];
    (&file).read_exact(&mut bytes)?;
    Ok(bytes.leak())
}

/// The bytes of one object or shared library, and where they came from.
#[derive(Clone, Copy)]
pub struct Source {
    pub input: &'static InputFile,
    /// Its name inside the archive `input`.
    pub member: Option<&'static [u8]>,
    pub bytes: &'static [u8],
}

impl Source {
    pub fn whole(input: &'static InputFile) -> Result<Self> {
        Ok(Self { input, member: input.member, bytes: input.bytes()? })
    }

    /// The archive that holds it, thin or not.
    pub fn archive(&self) -> Option<&'static Path> {
        self.member.map(|_| self.input.path.as_path()).or(self.input.thin_archive)
    }

    /// The member's name, or else the path.
    pub fn name(&self) -> &'static [u8] {
        self.member.unwrap_or(self.input.path.as_os_str().as_bytes())
    }

    pub fn has_section(&self, name: &[u8]) -> bool {
        let file = reader::File::parse(self.bytes).unwrap_or_default();
        file.headers.iter().any(|header| file.name_of(header) == name)
    }

    /// Whether it is loaded only on demand, as an archive member usually is.
    pub fn is_lazy(&self) -> bool {
        let state = &self.input.state;
        let is_member = self.archive().is_some() || state.lazy && self.input.format != Format::Shared;
        is_member && !state.whole_archive && !state.overrides
    }

    #[cold]
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error::new(format!("{self}: {cause}"))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = String::from_utf8_lossy(self.name());
        match self.archive() {
            Some(archive) => write!(formatter, "{}({name})", archive.display()),
            None => formatter.write_str(&name),
        }
    }
}

#[cold]
pub fn damaged(cause: impl std::fmt::Display) -> String {
    reader::Error::damaged(cause).into()
}
