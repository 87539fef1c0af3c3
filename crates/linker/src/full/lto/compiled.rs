//! Makes the list of inputs for the ordinary link that follows compilation.

use super::{Claims, forced, registrations};
use crate::base::id_vec::IdVec;
use crate::config::LinkConfig;
use crate::full::resolve::Resolution;
use crate::input::intermediate_code::has_intermediate_code;
use crate::input::locate::locate;
use crate::input::{Format, InputFile, Source};
use crate::model::object::Object;
use crate::options::{Input, InputSource, InputState, Options};
use foldhash::HashSet;
use relink_diagnostic::{Diagnostic, Error, Result};
use relink_elf::{self as elf, LE};
use relink_sys::plugin::Additions;
use std::collections::BTreeSet;

/// The symbols that have to be changed in the compiled objects, by name.
#[derive(Default)]
pub struct Repairs {
    /// Defined in an archive that `--exclude-libs` names. The compiled objects are in no archive, so these
    /// are made hidden instead.
    pub hidden: HashSet<Vec<u8>>,
    /// Named by `--wrap`, and both defined and called by intermediate code. A compiled object may hold both
    /// the definition and the call, but `--wrap` redirects only undefined symbols. So each is split into two
    /// symbols.
    pub wrapped: BTreeSet<Vec<u8>>,
}

impl Repairs {
    /// For a plugin that knows nothing of `--wrap`.
    pub fn warnings(&self, config: &LinkConfig) -> Vec<Diagnostic> {
        let warning = |name: &Vec<u8>| {
            Diagnostic::warning(format!(
                "--wrap: calls of {} that the compiler inlines are not wrapped",
                config.show(name)
            ))
            .with_hint("compile the file that defines it with -fno-lto")
        };
        self.wrapped.iter().map(warning).collect()
    }

    fn apply(&self, config: &LinkConfig, source: Source) -> Result<&'static [u8]> {
        if self.hidden.is_empty() && self.wrapped.is_empty() {
            return Ok(source.bytes);
        }
        let (object, _) = Object::parse(source, &config.naming)?;
        let source = object.source;
        let Some(table) = object.headers.iter().find(|header| header.sh_type.get(LE) == elf::SHT_SYMTAB)
        else {
            return Ok(source.bytes);
        };
        let mut symbols = object
            .symbols
            .iter()
            .copied()
            .take(object.own_symbol_count())
            .collect::<IdVec<crate::base::id::SymbolIndex, _>>();
        for (index, _) in object.global_symbols().filter(|&(index, _)| !object.is_macro_symbol(index)) {
            let (name, section) = (object.symbol_name(index), symbols[index].st_shndx.get(LE));
            if self.hidden.contains(name) {
                symbols[index].st_other = symbols[index].st_other & !3 | elf::STV_HIDDEN;
            }
            if self.wrapped.contains(name) && section == elf::SHN_XINDEX {
                return Err(source.error(format!("it has too many sections to wrap {}", config.show(name))));
            }
            if self.wrapped.contains(name) && section != elf::SHN_UNDEF {
                symbols.push(symbols[index]);
                let info = elf::symbol_info(elf::STB_GLOBAL, elf::STT_NOTYPE);
                symbols[index] = elf::symbol(symbols[index].st_name.get(LE), info, 0, elf::SHN_UNDEF, 0, 0);
            }
        }
        // The new table goes at the end of the file.
        let (mut moved, symbols) = (*table, object::bytes_of_slice(&symbols));
        moved.sh_offset.set(LE, source.bytes.len() as u64);
        moved.sh_size.set(LE, symbols.len() as u64);
        let mut bytes = [source.bytes, symbols].concat();
        let place = std::ptr::from_ref(table).addr() - source.bytes.as_ptr().addr();
        bytes[place..][..size_of_val(table)].copy_from_slice(elf::bytes_of(&moved));
        Ok(bytes.leak())
    }
}

/// The compiled objects take the place of the first claimed file, and further libraries follow the last one.
/// Returns all inputs, and the compiled objects.
pub fn inputs(
    config: &LinkConfig,
    resolution: &Resolution,
    claims: &Claims,
    additions: Additions,
    repairs: &Repairs,
) -> Result<(Vec<&'static InputFile>, Vec<&'static InputFile>)> {
    let known: HashSet<_> =
        resolution.candidates.iter().map(|file| file.source.input.stamp.identity()).collect();
    let (mut objects, mut libraries) = (Vec::new(), Vec::new());
    for file in locate_additions(config, additions)? {
        if file.format == Format::Object && file.thin_archive.is_none() {
            // The plugin is about to delete the file.
            objects.push(InputFile::in_memory(
                &file.path,
                file.state,
                repairs.apply(config, Source::whole(file)?)?,
            ));
        } else if !known.contains(&file.stamp.identity()) && !file.state.indirect {
            libraries.push(file);
        }
    }

    let (mut files, compiled) = (Vec::new(), objects.clone());
    let all: Vec<_> =
        resolution.candidates.iter().map(|file| &file.source).zip(&resolution.extract_reasons).collect();
    for members in all[1..].chunk_by(|(one, _), (next, _)| std::ptr::eq(one.input, next.input)) {
        let is_untouched = |(source, reason): &(&Source, &crate::stages::resolve::members::ExtractReason)| {
            claims.behind(source).is_none() && !(reason.is_loaded() && source.is_lazy())
        };
        if members.iter().all(is_untouched) {
            files.push(members[0].0.input);
            continue;
        }
        for &(source, reason) in members {
            let original = claims.behind(source).map(|claimed| &claimed.source);
            match (reason.is_loaded(), original) {
                (true, Some(_)) => files.append(&mut objects),
                // Keep a loaded member loaded: its constructors must run even if the reference to it is
                // optimized away.
                (true, None) => files.push(forced(source)),
                // Keep the unloaded members available: code generation can add calls, to `memcpy` for
                // example.
                (false, _) => {
                    let source = original.unwrap_or(source);
                    if !has_intermediate_code(source) || !registrations::is_slim(source.bytes) {
                        files.push(InputFile::apart(source, source.input.state));
                    }
                }
            }
        }
    }
    let is_library =
        |file: &&InputFile| !file.state.indirect && (file.format != Format::Object || file.member.is_some());
    let end = files.iter().rposition(is_library).map_or(files.len(), |last| last + 1);
    files.splice(end..end, libraries);
    Ok((files, compiled))
}

fn locate_additions(config: &LinkConfig, additions: Additions) -> Result<Vec<&'static InputFile>> {
    let is_static =
        !config.mode.is_dynamic || config.options.inputs.last().is_some_and(|input| input.state.static_only);
    let state = InputState { static_only: is_static, as_needed: true, ..InputState::default() };
    let files = additions.files.into_iter().map(InputSource::Path);
    // gcc adds its runtime libraries even under `-r`, where they have to be left to the final link.
    let libraries = additions.libraries.into_iter().filter(|_| !config.settings.is_relocatable());
    let sources = files.chain(libraries.map(InputSource::Library));
    let options = Options {
        inputs: sources.map(|source| Input { source, state }).collect(),
        search_paths: [&additions.folders[..], &config.options.search_paths].concat(),
        default_script: None,
        ..config.options.clone()
    };
    let inputs =
        locate(&options, &|_| None).map_err(|error: Error| error.with_note("added by the plugin"))?;
    Ok(inputs.files)
}
