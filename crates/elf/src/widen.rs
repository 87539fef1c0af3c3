//! Turns a 32-bit ELF file into a 64-bit one in memory, so that nothing else needs a second case for it.
//!
//! Sections, symbols and relocations keep their indexes. The tables are rewritten with wide records, and an
//! object's `SHT_REL` sections become `SHT_RELA`, with the addends that its code and data hold. Those may be
//! inside a compressed section, so all are decompressed. Program headers are left out: no reader needs them.
//! `e_ehsize` stays as it was, and so tells the class that the file had.

use crate::arch::{Arch, implicit_addend};
use crate::encoding::{Class, Encoding, Record, RelocationFormat};
use crate::reader::{Error, File, Result, decompress, file_header};
use crate::records::*;
use object::read::elf::FileHeader as _;
use std::borrow::Cow;

const REL32: Encoding = Encoding { class: Class::Elf32, relocations: RelocationFormat::Rel };

/// A file's headers, at the offsets where the file has them.
pub struct Headers<'a> {
    pub file: FileHeader,
    pub sections: Cow<'a, [SectionHeader]>,
    /// The index of the section of names, and its bytes.
    pub names_index: u32,
    pub names: &'a [u8],
}

impl<'a> Headers<'a> {
    /// Reads a file of either class. This costs much less than [`widen`].
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let (file, sections, names_index) = if is_narrow(bytes) {
            let narrow = FileHeader32::<LE>::parse(bytes).map_err(Error::damaged)?;
            narrow.endian().map_err(Error::damaged)?;
            let sections = narrow.section_headers(LE, bytes).map_err(Error::damaged)?;
            let sections: Cow<[_]> = sections.iter().map(SectionHeader::widen).collect();
            (FileHeader::widen(narrow), sections, narrow.shstrndx(LE, bytes))
        } else {
            let file = file_header(bytes)?;
            (*file, File::parse(bytes)?.headers.into(), file.shstrndx(LE, bytes))
        };
        let names_index = names_index.unwrap_or(0);
        let names =
            sections.get(names_index as usize).map(|names| File { bytes, ..File::default() }.bytes_of(names));
        Ok(Self { file, sections, names_index, names: names.transpose()?.unwrap_or_default() })
    }
}

fn is_narrow(bytes: &[u8]) -> bool {
    matches!(bytes, [0x7f, b'E', b'L', b'F', ELFCLASS32, ..])
}

/// The class that a file has, or had before it was widened.
pub fn original_class(header: &FileHeader) -> Class {
    let is_narrow = u64::from(header.e_ehsize.get(LE)) == REL32.size_of::<FileHeader>();
    if is_narrow || header.e_ident.class == ELFCLASS32 { Class::Elf32 } else { Class::Elf64 }
}

/// The CPU of a file, widened or not. `None` if Relink does not link for it.
pub fn arch_of(header: &FileHeader) -> Option<Arch> {
    Arch::from_machine(header.e_machine.get(LE), original_class(header))
}

/// [`widen`], for bytes that are kept until the process ends, as a link's inputs are.
pub fn widen_forever(bytes: &[u8]) -> Result<&[u8]> {
    Ok(match widen(bytes)? {
        Cow::Borrowed(bytes) => bytes,
        Cow::Owned(bytes) => bytes.leak(),
    })
}

/// The bytes for [`File::parse`]. Anything but 32-bit ELF is returned as it is.
pub fn widen(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    if !is_narrow(bytes) {
        return Ok(bytes.into());
    }
    let Headers { file: mut header, sections, names, .. } = Headers::parse(bytes)?;
    let mut headers = sections.into_owned();
    let file = File { bytes, ..File::default() };
    let contents = headers.iter_mut().map(|section| uncompressed(&file, section));
    let contents = contents.collect::<Result<Vec<_>>>()?;
    // The older form of compression goes by the name, which stays. So only the addends are read from this.
    let is_zdebug =
        |section: &&SectionHeader| string_at(names, section.sh_name.get(LE)).starts_with(b".zdebug_");
    let plain = headers.iter().map(|section| {
        Some(section).filter(is_zdebug).map(|section| file.uncompressed_zdebug(section)).transpose()
    });
    let plain = plain.collect::<Result<Vec<_>>>()?;

    // Growing would copy it all again. Relocations without addends grow the most, to three times their size.
    let most = |(section, stored): (&SectionHeader, &Cow<[u8]>)| match section.sh_type.get(LE) {
        SHT_REL => 3 * stored.len(),
        SHT_RELA | SHT_SYMTAB | SHT_DYNSYM | SHT_DYNAMIC => 2 * stored.len(),
        _ => stored.len(),
    };
    let size = size_of::<FileHeader>()
        + size_of_val(&*headers)
        + headers.iter().zip(&contents).map(most).sum::<usize>();
    let mut out = Vec::with_capacity(size);
    // Page faults are most of a small link's time, and cost less together.
    if size >= 16 << 10 {
        relink_sys::allocator::fault_in(out.spare_capacity_mut());
    }
    out.resize(size_of::<FileHeader>(), 0);
    for (section, stored) in headers.iter_mut().zip(&contents) {
        let start = out.len();
        match section.sh_type.get(LE) {
            SHT_NULL | SHT_NOBITS => continue,
            SHT_SYMTAB | SHT_DYNSYM => push_table(section, widened::<Symbol>(stored), &mut out),
            SHT_DYNAMIC => push_table(section, widened::<DynamicEntry>(stored), &mut out),
            SHT_RELA => push_table(section, widened::<Relocation>(stored), &mut out),
            SHT_REL if header.e_type.get(LE) == ET_REL => {
                let index = section.sh_info.get(LE) as usize;
                let relocated = plain.get(index).map(|plain| plain.as_deref().unwrap_or(&contents[index]));
                let relocated =
                    relocated.ok_or_else(|| Error::damaged("a relocated section is not there"))?;
                section.sh_type.set(LE, SHT_RELA);
                section.sh_entsize.set(LE, size_of::<Relocation>() as u64);
                push_with_addends(header.e_machine.get(LE), stored, relocated, &mut out)?;
            }
            // A link overwrites addends with results, so a linked file's relocations stay without them.
            SHT_REL => {
                let wide = Encoding { class: Class::Elf64, ..REL32 };
                section.sh_entsize.set(LE, wide.size_of::<Relocation>());
                out.extend_from_slice(&wide.encode(&REL32.decode::<Relocation>(stored)));
            }
            _ => out.extend_from_slice(stored),
        }
        section.sh_offset.set(LE, start as u64);
        section.sh_size.set(LE, (out.len() - start) as u64);
    }

    header.e_ident.class = ELFCLASS64;
    header.e_ehsize.set(LE, REL32.size_of::<FileHeader>() as u16);
    header.e_phoff.set(LE, 0);
    header.e_phnum.set(LE, 0);
    header.e_shoff.set(LE, if headers.is_empty() { 0 } else { out.len() as u64 });
    header.e_shentsize.set(LE, size_of::<SectionHeader>() as u16);
    out[..size_of::<FileHeader>()].copy_from_slice(bytes_of(&header));
    out.extend_from_slice(object::bytes_of_slice(&headers));
    Ok(out.into())
}

/// A section's bytes. If they were compressed, its header is changed to say that they no longer are.
fn uncompressed<'a>(file: &File<'a>, section: &mut SectionHeader) -> Result<Cow<'a, [u8]>> {
    let (stored, flags) = (file.bytes_of(section)?, section.sh_flags.get(LE));
    if flags & u64::from(SHF_COMPRESSED) == 0 {
        return Ok(stored.into());
    }
    let (compression, stream) = object::from_bytes(stored).map_err(|()| Error::damaged("it is cut short"))?;
    let compression = CompressionHeader::widen(compression);
    section.sh_flags.set(LE, flags & !u64::from(SHF_COMPRESSED));
    section.sh_addralign = compression.ch_addralign;
    decompress(&compression, stream).map(Cow::from)
}

fn widened<T: Record>(table: &[u8]) -> impl Iterator<Item = T> {
    records::<T::Narrow>(table).iter().map(T::widen)
}

fn push_table<T: Record>(section: &mut SectionHeader, table: impl Iterator<Item = T>, out: &mut Vec<u8>) {
    section.sh_entsize.set(LE, size_of::<T>() as u64);
    table.for_each(|record| out.extend_from_slice(bytes_of(&record)));
}

/// Appends the relocations of a `SHT_REL` table, each with the addend that it finds in the `relocated` section.
fn push_with_addends(machine: u16, table: &[u8], relocated: &[u8], out: &mut Vec<u8>) -> Result<()> {
    for narrow in records::<Rel32<LE>>(table) {
        let mut relocation = Relocation::widen(&Rela32::from(*narrow));
        let (kind, offset) = (relocation.r_type(LE, false), relocation.r_offset.get(LE));
        let addend = relocated.get(offset as usize..).and_then(|field| implicit_addend(machine, kind, field));
        let unknown = || {
            Error(format!(
                "cannot read the addend of relocation type {kind} (ELF machine {machine}) at {offset:#x}"
            ))
        };
        relocation.r_addend.set(LE, addend.ok_or_else(unknown)?);
        out.extend_from_slice(bytes_of(&relocation));
    }
    Ok(())
}
