//! TrustZone: makes the [`SecureGateways`] of a secure program, and the import library that lists them.
//!
//! The gateways are an object made in memory, which overrides each entry function's ordinary name. The import
//! library is an object with only absolute symbols, against which the non-secure program is linked. Once that
//! program is in the field the gateways must not move, so `--in-implib` names the last release's library.

use super::link::Link;
use super::resolve::Resolution;
use crate::base::id::SymbolRefId;
use crate::base::output::cannot_write;
use crate::checks::CheckedLink;
use crate::config::LinkConfig;
use crate::config::parts::NO_PART;
use crate::input::synthetic_object::{Contents, SyntheticObject, absolute_symbols};
use crate::input::{InputFile, read_forever};
use crate::model::naming::key_of;
use crate::model::object::SymbolSection;
use crate::model::symbol::SymbolFlags;
use crate::options::InputState;
use relink_diagnostic::{Diagnostic, Error, Result};
use relink_elf::arch::SecureGateways;
use relink_elf::encoding::Encoding;
use relink_elf::{self as elf, LE};
use std::collections::BTreeMap;

/// The entry functions of a link, by name.
#[derive(Default)]
pub struct Gateways {
    entries: BTreeMap<&'static [u8], EntryFunction>,
    /// The addresses that `--in-implib` gives, by name.
    promised: BTreeMap<&'static [u8], u64>,
}

struct EntryFunction {
    binding: u8,
    /// Otherwise the object has a gateway of its own, at the function's ordinary name.
    needs_gateway: bool,
}

impl Gateways {
    pub fn find(config: &LinkConfig, resolution: &Resolution) -> Result<Self> {
        let options = config.options;
        let format = config.arch.secure_gateways().filter(|_| !config.settings.is_relocatable());
        let Some(format) = format else { return Ok(Self::default()) };
        let mut gateways = Self::default();
        for object in resolution.objects.iter() {
            for (index, marker) in object.global_symbols() {
                let Some(name) = object.symbol_name(index).strip_prefix(format.prefix) else { continue };
                let SymbolSection::Section(section) = object.symbol_section(index) else { continue };
                if !object.sections[section].kind.is_copied() {
                    continue;
                }
                let winner = resolution.find(key_of(name)).and_then(|symbol_id| resolution.winner(symbol_id));
                let ordinary = winner.map(|SymbolRefId { object, symbol_ref }| {
                    (resolution.objects[object].id, resolution.objects[object].elf_symbol(symbol_ref))
                });
                let ordinary = ordinary.filter(|(_, symbol)| {
                    symbol.st_type() == elf::STT_FUNC && marker.st_type() == elf::STT_FUNC
                });
                let (file, ordinary) = ordinary.ok_or_else(|| {
                    let (name, prefix) = (config.show(name), format.prefix.escape_ascii());
                    object.source.error(format!("{name} and {prefix}{name} must both be global functions"))
                })?;
                let needs_gateway =
                    (ordinary.st_shndx, ordinary.st_value) == (marker.st_shndx, marker.st_value);
                // A weak entry function may have lost to another definition, which need not be an entry function.
                if file == object.id {
                    gateways
                        .entries
                        .insert(name, EntryFunction { binding: ordinary.st_bind(), needs_gateway });
                }
            }
        }
        if let Some(path) = &options.in_implib {
            let bytes = read_forever(path).map_err(|cause| Error::in_file(path, cause))?;
            for (name, symbol) in absolute_symbols(config.arch, path, bytes)? {
                gateways.promised.insert(name, symbol.st_value.get(LE));
            }
        }
        Ok(gateways)
    }

    /// The object that holds the gateways, if any are needed. A gateway that is no longer needed leaves zeros.
    pub fn object(&self, config: &LinkConfig) -> Result<Option<&'static InputFile>> {
        let needed = || self.entries.iter().filter(|(_, entry)| entry.needs_gateway).map(|(&name, _)| name);
        let Some(format) = config.arch.secure_gateways().filter(|_| needed().next().is_some()) else {
            return Ok(None);
        };
        check_placed(config, format)?;
        let (size, bit) = (format.code.len() as u64, config.arch.mode_bit());
        let is_made = |name| self.entries.get(name).is_none_or(|entry: &EntryFunction| entry.needs_gateway);
        let old =
            || self.promised.iter().filter(|(name, _)| is_made(*name)).map(|(_, address)| address & !bit);
        let lowest = old().min().unwrap_or(0);
        let start =
            config.settings.section_start(format.section_name.as_bytes()).filter(|&start| start <= lowest);
        let start = start.unwrap_or(lowest - lowest % format.alignment);
        let mut end = old().max().map_or(0, |last| last - start + size);
        if end > 1 << 24 || old().any(|address| !(address - start).is_multiple_of(size)) {
            return Err(Error::new("--in-implib: its symbols are not a table of secure gateways"));
        }

        let mut object = SyntheticObject::new(config.arch);
        let marker = config.arch.abi().stubs.as_ref().map_or(&[][..], |stubs| stubs.code_marker);
        object.add_symbol(marker, elf::STB_LOCAL, elf::STT_NOTYPE, SyntheticObject::SECTION, 0, 0);
        let (mut bytes, mut relocations) = (vec![0; end as usize], Vec::new());
        for name in needed() {
            let offset = self.promised.get(name).map_or(end, |address| (address & !bit) - start);
            end = end.max(offset + size);
            bytes.resize(end as usize, 0);
            bytes[offset as usize..][..format.code.len()].copy_from_slice(format.code);
            object.add_symbol(
                name,
                elf::STB_GLOBAL,
                elf::STT_FUNC,
                SyntheticObject::SECTION,
                offset | bit,
                size,
            );
            let function = [format.prefix, name].concat();
            let function = object.add_symbol(&function, elf::STB_GLOBAL, elf::STT_FUNC, elf::SHN_UNDEF, 0, 0);
            let (place, kind, addend) = format.jump;
            relocations.push(elf::relocation(offset + place, kind, function, addend as u64));
        }
        bytes.resize(end.next_multiple_of(format.alignment) as usize, 0);
        object.contents = Some(Contents {
            name: format.section_name,
            flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR | elf::SHF_GNU_RETAIN,
            alignment: format.alignment,
            bytes: &bytes,
            relocations,
        });
        let state = InputState { overrides: true, ..InputState::default() };
        Ok(Some(InputFile::in_memory("<secure gateways>", state, object.encode(Encoding::WIDE).leak())))
    }

    /// Compares the gateways with those that `--in-implib` promises.
    pub fn check(&self, config: &LinkConfig, link: &Link) -> Vec<Diagnostic> {
        let Some(path) = &config.options.in_implib else { return Vec::new() };
        let mut diagnostics = Vec::new();
        for (&name, &promised) in &self.promised {
            let resolved =
                link.analysis.resolved_of(key_of(name)).filter(|_| self.entries.contains_key(name));
            let (path, name) = (path.display(), config.show(name));
            diagnostics.extend(match resolved.map(|resolved| resolved.address) {
                None => Some(Diagnostic::warning(format!("{path}: {name} is no longer an entry function"))),
                Some(address) if address == promised => None,
                Some(address) => Some(
                    Diagnostic::error(format!(
                        "{path}: the gateway of {name} has moved from {promised:#x} to {address:#x}"
                    ))
                    .with_hint("give the gateways' section the address that it had"),
                ),
            });
        }
        let new = self.entries.keys().filter(|name| !self.promised.contains_key(*name));
        diagnostics.extend(new.filter(|_| config.options.out_implib.is_none()).map(|name| {
            Diagnostic::warning(format!(
                "{} is a new entry function, and no import library lists it",
                config.show(name)
            ))
            .with_hint("write one with --out-implib")
        }));
        diagnostics
    }

    /// `--out-implib`. Without `--cmse-implib` it lists every global symbol.
    pub fn write_import_library(&self, config: &LinkConfig, link: &Link) -> Result<()> {
        let Some(path) = &config.options.out_implib else { return Ok(()) };
        let analysis = &link.analysis;
        let mut library = SyntheticObject::new(config.arch);
        library.flags = analysis.resolution.attributes.flags;
        for (object, object_resolution) in
            analysis.resolution.objects.iter().zip(&analysis.object_resolutions)
        {
            for symbol_ref in object_resolution.won() {
                let name = object.symbol_ref_name(symbol_ref);
                let resolved = analysis.resolved_symbols[object.symbol_refs[symbol_ref].symbol_id];
                let is_global = resolved.flags
                    & (SymbolFlags::PLACED
                        | SymbolFlags::LOCAL
                        | SymbolFlags::LINKER
                        | SymbolFlags::THREAD_LOCAL)
                    == SymbolFlags::PLACED;
                let entry = self.entries.get(name).filter(|_| resolved.flags.contains(SymbolFlags::PLACED));
                if entry.is_some() || is_global && !config.settings.cpu.lists_only_gateways {
                    let binding = entry.map_or(resolved.info >> 4, |entry| entry.binding);
                    library.add_symbol(
                        name,
                        binding,
                        resolved.info & 15,
                        elf::SHN_ABS,
                        resolved.address,
                        resolved.size,
                    );
                }
            }
        }
        std::fs::write(path, library.encode(config.arch.encoding()))
            .map_err(|cause| cannot_write(path, cause))
    }
}

/// Gateways work only in memory that is set up for them, so the linker cannot choose their place.
fn check_placed(config: &LinkConfig, format: &SecureGateways) -> Result<()> {
    let (name, flags) = (format.section_name, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
    let destination = config.parts.destination(name.as_bytes(), flags.into(), None);
    if destination.is_some_and(|destination| destination.part != NO_PART)
        || config.parts.has_section(name.as_bytes())
        || config.settings.section_start(name.as_bytes()).is_some()
    {
        return Ok(());
    }
    Err(Error::new(format!("the secure gateways in {name} have no address")).with_hint(format!(
        "place them in non-secure-callable memory, by the script or --section-start={name}=ADDRESS"
    )))
}
