//! Everything that is settled before the first object is read.

pub mod constraints;
pub mod default_layout;
pub mod exports;
pub mod linker_symbols;
pub mod mode;
pub mod parts;
pub mod script_symbols;
pub mod symbol_lists;

use crate::base::key::Key;
use crate::input::Format;
use crate::input::InputFile;
use crate::input::locate::Inputs;
use crate::model::named_libraries::Search;
use crate::model::naming::IntermediateCode;
use crate::model::naming::Naming;
use crate::model::object::Object;
use crate::model::object::internal::internal_file;
use crate::model::symbol_ref::{RefInfo, SymbolKind};
use crate::options::{Options, Settings};
use exports::Exports;
use foldhash::HashSet;
use linker_symbols::{BuiltinSymbol, DATA_BOUNDS, LinkerSymbol};
use mode::OutputMode;
use parts::Parts;
use relink_diagnostic::{Error, Result, demangle};
use relink_elf as elf;
use relink_elf::arch::Arch;
use relink_script::{Command, Registers};
use script_symbols::ScriptSymbols;

pub struct LinkConfig {
    pub options: &'static Options,
    pub settings: &'static Settings,
    pub arch: Arch,
    pub mode: OutputMode,
    pub naming: Naming,
    pub exports: Exports,
    /// The commands of all scripts.
    pub commands: Vec<Command>,
    pub parts: Parts,
    pub script_symbols: ScriptSymbols,
    /// `--symbol-ordering-file`.
    pub symbol_order: Option<Vec<Vec<u8>>>,
    /// `--retain-symbols-file`.
    pub retained_symbols: Option<HashSet<Vec<u8>>>,
    /// The definitions that `--undefined-glob` matches.
    pub globbed_symbols: Vec<String>,
    /// See [`Inputs::replaced_groups`].
    pub replaced_groups: Vec<Key>,
    /// Whether the output is laid out with room to be updated.
    pub has_reserves: bool,
    /// `--gdb-index`, or for an output with reserves `RELINK_GDB_INDEX=1`.
    pub has_gdb_index: bool,
    /// Whether to keep a shared library's exports that no other file names. A plain link drops them early,
    /// unless an option may ask about one.
    pub keeps_all_exports: bool,
}

impl LinkConfig {
    pub fn library_search<'a>(&'a self, inputs: &'a [&'static InputFile]) -> Search<'a> {
        let (options, naming, is_dynamic) = (self.options, &self.naming, self.mode.is_dynamic);
        Search { options, naming, is_dynamic, inputs }
    }

    pub fn new(options: &'static Options, arch: Arch, inputs: &Inputs, has_reserves: bool) -> Result<Self> {
        let settings = &options.settings;
        let is_position_independent = settings.is_position_independent();
        let mode = OutputMode {
            arch,
            is_shared: settings.is_shared(),
            is_position_independent,
            is_dynamic: is_position_independent
                || inputs.files.iter().any(|file| file.format == Format::Shared),
            relaxes: !settings.no_relax,
            stores_addends: settings.apply_dynamic_relocs,
            call_padding: settings.cpu.call_padding,
            allows_narrow_addresses: settings.narrow_dynamic_relocations,
            allows_copies: !settings.no_copy_relocations,
            // RELR only saves space, and an update could not patch its entries one by one.
            packs_relative: settings.pack_relative_relocs && is_position_independent && !has_reserves,
        };
        if arch.is_firmware() && mode.is_dynamic {
            return Err(Error::new(format!("dynamic linking is not supported for {}", arch.name()))
                .with_hint("link without -shared, -pie and shared libraries"));
        }
        if options.in_implib.is_some() && arch.secure_gateways().is_none() {
            return Err(Error::new("--in-implib is supported only for Cortex-M"));
        }
        if (options.out_implib.is_some() || options.in_implib.is_some()) && settings.is_relocatable() {
            return Err(Error::new("an import library is supported only in a final link"));
        }
        let parts = Parts::new(settings, mode, &inputs.commands, has_reserves)?;
        let intermediate_code = match options.plugin {
            Some(_) => IntermediateCode::ForPlugin,
            None if settings.is_relocatable() => IntermediateCode::Copied,
            None => IntermediateCode::Refused,
        };
        let mut naming = Naming::new(arch, &settings.wrap, intermediate_code, settings.is_relocatable());
        naming.accepts_unknown_cpu = settings.accepts_unknown_cpu;
        naming.inhibits_common = settings.inhibits_common
            || mode.is_shared && inputs.commands.contains(&Command::InhibitCommonAllocation);
        Ok(Self {
            symbol_order: options.symbol_ordering_file.as_deref().map(symbol_lists::read).transpose()?,
            retained_symbols: options.retain_symbols_file.as_deref().map(symbol_lists::read).transpose()?,
            globbed_symbols: symbol_lists::matching(&settings.undefined_globs, &inputs.files, &naming),
            options,
            settings,
            arch,
            mode,
            naming,
            exports: Exports::new(options, &inputs.commands)?,
            commands: inputs.commands.clone(),
            script_symbols: ScriptSymbols::new(&parts.statements, &inputs.commands),
            parts,
            replaced_groups: inputs.replaced_groups.clone(),
            has_reserves,
            has_gdb_index: settings.gdb_index.unwrap_or_else(|| {
                has_reserves && std::env::var_os("RELINK_GDB_INDEX").is_some_and(|setting| setting == "1")
            }),
            keeps_all_exports: has_reserves
                || !options.reports.trace_symbols.is_empty()
                || !settings.keep_unique.is_empty(),
        })
    }

    /// Whether thunks may hold absolute addresses.
    pub fn has_fixed_thunks(&self) -> bool {
        !self.mode.is_position_independent && !self.settings.cpu.relative_thunks
    }

    /// The entry point that was asked for.
    pub fn given_entry(&self) -> Option<&str> {
        let in_script = self.commands.iter().rev().find_map(|command| match command {
            Command::Entry(name) => Some(name.as_str()),
            _ => None,
        });
        self.settings.entry.as_deref().or(in_script)
    }

    pub fn entry(&self) -> &str {
        self.given_entry().unwrap_or("_start")
    }

    /// The functions for `DT_INIT` and `DT_FINI`.
    pub fn init_and_fini(&self) -> [&str; 2] {
        [self.settings.init.as_deref().unwrap_or("_init"), self.settings.fini.as_deref().unwrap_or("_fini")]
    }

    /// The file of rank 0, which holds the symbols that the command line and the scripts define or refer to.
    pub fn internal_file(&self) -> (Object, Vec<Key>) {
        let settings = self.settings;
        let external = self.commands.iter().flat_map(|command| match command {
            Command::Extern(names) => names.as_slice(),
            _ => &[],
        });
        let is_final = !settings.is_relocatable();
        let entry = (is_final && !self.mode.is_shared || self.given_entry().is_some()).then(|| self.entry());
        let strong = settings
            .undefined
            .iter()
            .chain(&settings.require_defined)
            .chain(&self.globbed_symbols)
            .chain(external)
            .map(String::as_str)
            .chain(entry);
        let strong = strong.map(|name| (name, RefInfo::of(SymbolKind::Undefined)));
        let weak = self.init_and_fini().into_iter().filter(|_| is_final);
        let is_dynamic_program = is_final && self.mode.is_dynamic && !self.mode.is_shared;
        let bounds = DATA_BOUNDS.into_iter().filter(|_| is_dynamic_program && self.parts.is_default);
        let weak = weak.chain(bounds).map(|name| (name, RefInfo::of(SymbolKind::WeakUndefined)));
        internal_file(strong.chain(weak).chain(self.script_symbols.symbol_refs()))
    }

    /// The definition that a script or the linker has for a name, if any. `has_section` tells whether an
    /// output section exists.
    pub fn linker_symbol(&self, name: &[u8], has_section: impl Fn(&[u8]) -> bool) -> Option<LinkerSymbol> {
        self.script_symbols.definition(name).or_else(|| {
            let builtin = BuiltinSymbol::named(self, name)?;
            let visibility = match builtin {
                BuiltinSymbol::Start(section) | BuiltinSymbol::Stop(section) if !has_section(section) => {
                    return None;
                }
                BuiltinSymbol::Start(_) | BuiltinSymbol::Stop(_) => {
                    self.settings.start_stop_visibility.unwrap_or(elf::STV_PROTECTED)
                }
                BuiltinSymbol::TextEnd
                | BuiltinSymbol::DataEnd
                | BuiltinSymbol::BssStart
                | BuiltinSymbol::BssEnd
                | BuiltinSymbol::End => elf::STV_DEFAULT,
                _ => elf::STV_HIDDEN,
            };
            Some(LinkerSymbol {
                visibility,
                is_absolute: false,
                is_thread_local: builtin == BuiltinSymbol::ModuleBase,
            })
        })
    }

    /// A symbol's name as diagnostics print it.
    pub fn show(&self, name: &[u8]) -> String {
        if self.options.no_demangle { String::from_utf8_lossy(name).into_owned() } else { demangle(name) }
    }

    /// The state in which a pass over the scripts starts.
    pub fn registers<'a>(&self, is_final: bool) -> Registers<'a> {
        Registers {
            is_final,
            max_page_size: self.max_page_size(),
            common_page_size: self.common_page_size(),
            has_sane_expressions: self.commands.contains(&Command::SaneExpressions),
            ..Registers::default()
        }
    }

    pub fn max_page_size(&self) -> u64 {
        self.settings.max_page_size.unwrap_or(self.arch.abi().max_page_size)
    }

    pub fn common_page_size(&self) -> u64 {
        self.settings.common_page_size.unwrap_or(self.arch.abi().common_page_size).min(self.max_page_size())
    }
}
