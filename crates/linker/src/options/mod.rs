//! GNU ld's command line, as plain data.

mod abbreviations;
mod entry;
mod help;
mod parser;
mod refused;
mod response_file;
mod settings;
mod table;
#[cfg(test)]
mod tests;
pub mod warnings;

pub use help::{Described, VERSION, VERSION_LINE, described, help, manual};
pub use parser::{parse, parse_known, under_sysroot};
pub use response_file::expand as expand_response_files;
pub use settings::*;

use relink_diagnostic::{Diagnostic, Renderer};
use relink_elf::arch::Arch;
use relink_script::{Command, Glob};
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// In command-line order.
    pub inputs: Vec<Input>,
    /// The inputs of each `--start-group`, inner ones first.
    pub groups: Vec<std::ops::Range<usize>>,
    /// Whether `--keep-initializers` is still in force where the command line ends.
    pub ends_keeping_initializers: bool,
    /// `-z separate-code` was given, and so holds even for firmware.
    pub asks_for_separate_code: bool,
    /// `-L`, with a leading `=` or `$SYSROOT` already replaced. Each applies to every `-l`.
    pub search_paths: Vec<PathBuf>,
    /// `-nostdlib`: ignore `SEARCH_DIR` and built-in search paths.
    pub only_given_search_paths: bool,
    /// `-rpath-link`, split at colons.
    pub rpath_links: Vec<PathBuf>,
    /// Whether `settings.rpaths` comes from `LD_RUN_PATH`.
    pub inherits_run_path: bool,
    pub sysroot: Option<PathBuf>,
    /// `-o`. See [`Options::output_path`].
    pub output: Option<PathBuf>,
    /// The import library to write.
    pub out_implib: Option<PathBuf>,
    pub settings: Settings,

    // Files that are read. Their contents shape the output; their paths do not.
    pub version_scripts: Vec<PathBuf>,
    pub dynamic_lists: Vec<PathBuf>,
    pub export_dynamic_symbol_lists: Vec<PathBuf>,
    pub retain_symbols_file: Option<PathBuf>,
    pub symbol_ordering_file: Option<PathBuf>,
    /// `-dT`: the layout, unless a `-T` script gives one.
    pub default_script: Option<PathBuf>,
    pub section_ordering_file: Option<PathBuf>,
    /// `--remap-inputs`: a pattern of inputs, and the file to read in their place.
    pub remaps: Vec<(Glob, PathBuf)>,
    pub remap_files: Vec<PathBuf>,
    pub keeps_plugin_files: bool,
    pub error_handling_script: Option<PathBuf>,
    pub force_exe_suffix: bool,
    /// `--reproduce`: the archive to write.
    pub reproduce: Option<PathBuf>,
    /// The command line with its response files read, if that archive needs it.
    pub arguments: Vec<OsString>,
    pub is_replay: bool,
    /// The import library of the last release, whose secure gateways keep their addresses.
    pub in_implib: Option<PathBuf>,
    pub plugin: Option<PathBuf>,
    pub plugin_options: Vec<OsString>,
    /// Further options for the plugin, if it is LLVM's.
    pub llvm_options: Vec<OsString>,

    /// `None` leaves it to `RELINK_INCREMENTAL`.
    pub incremental: Option<bool>,
    pub verify_update: bool,
    pub threads: Option<NonZeroUsize>,
    pub no_fork: bool,
    pub reports: Reports,
    pub renderer: Renderer,
    pub no_demangle: bool,
    /// `-w`.
    pub no_warnings: bool,
    /// What parsing the command line has to warn of.
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    pub source: InputSource,
    pub state: InputState,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum InputSource {
    /// An object, archive, shared library or implicit script.
    Path(PathBuf),
    /// `-lNAME`. A name that starts with `:` is a whole file name.
    Library(OsString),
    /// `-T FILE`.
    Script(PathBuf),
}

/// The positional options in force where an input is named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct InputState {
    /// `-Bstatic`: `-l` finds only archives.
    pub static_only: bool,
    pub as_needed: bool,
    pub whole_archive: bool,
    pub keep_initializers: bool,
    /// Between `--start-lib` and `--end-lib`: an object that is loaded as an archive member is.
    pub lazy: bool,
    /// Named by `--override`.
    pub overrides: bool,
    /// After `-b binary`: raw bytes.
    pub binary: bool,
    /// Named by `--just-symbols`.
    pub just_symbols: bool,
    /// A shared library that only other libraries name. Objects cannot use its definitions.
    pub indirect: bool,
    /// `--copy-dt-needed-entries`: objects can use the libraries that this one needs.
    pub lends_dependencies: bool,
}

/// What to print or write beside the output. A path of `-` is standard output.
#[derive(Clone, Debug, Default)]
pub struct Reports {
    pub help: bool,
    pub output_format: bool,
    /// `--version`: print it and link nothing.
    pub version_only: bool,
    /// `-v`, `-V`, `--verbose`: print the version, then link if there are inputs.
    pub version: bool,
    pub verbose: bool,
    pub time: bool,
    /// `--trace`.
    pub trace_files: bool,
    /// `-y`.
    pub trace_symbols: Vec<String>,
    pub gc_sections: bool,
    pub icf_sections: bool,
    pub memory_usage: bool,
    pub cross_references: bool,
    pub map: Option<PathBuf>,
    pub map_discarded: bool,
    pub why_extract: Option<PathBuf>,
    pub why_live: Vec<Glob>,
    pub map_locals: bool,
    pub sysroot: bool,
    pub relative_relocations: bool,
    /// `-z isa-level-report`: whether to print the levels that each file needs, and those that it uses.
    pub isa_levels: (bool, bool),
    pub dependency_file: Option<PathBuf>,
}

impl Options {
    pub fn output_path(&self) -> &Path {
        self.output.as_deref().unwrap_or(Path::new("a.out"))
    }

    /// The soname, or else the output's file name. It names the output's base version.
    pub fn own_name(&self) -> &OsStr {
        self.settings.soname.as_deref().or(self.output_path().file_name()).unwrap_or_default()
    }

    /// Without `-rpath`, `LD_RUN_PATH` is the output's run path.
    #[must_use]
    pub fn with_inherited_run_path(mut self) -> Self {
        let settings = &mut self.settings;
        // glibc's start-up code aborts in a static PIE that has a run path.
        let has_loader = settings.is_shared() || settings.dynamic_linker != DynamicLinker::None;
        if has_loader && settings.rpaths.is_empty() {
            settings.rpaths.extend(std::env::var_os("LD_RUN_PATH").filter(|path| !path.is_empty()));
            self.inherits_run_path = !settings.rpaths.is_empty();
        }
        self
    }

    /// The file to read in place of an input. `None` if it is to be left out.
    pub fn remapped<'a>(&'a self, path: &'a Path) -> Option<&'a Path> {
        match self.remaps.iter().find(|(pattern, _)| pattern.matches(path.as_os_str().as_bytes())) {
            Some((_, other)) => Some(&**other).filter(|&other| other != Path::new("/dev/null")),
            None => Some(path),
        }
    }

    /// Lets the `--error-handling-script` give advice on a missing library or an undefined symbol.
    pub fn ask_error_script(&self, kind: &str, name: &[u8]) {
        let Some(script) = &self.error_handling_script else { return };
        if let Err(cause) = std::process::Command::new(script).arg(kind).arg(OsStr::from_bytes(name)).status()
        {
            self.renderer.print(&[Diagnostic::warning(format!("cannot run {}: {cause}", script.display()))]);
        }
    }

    pub fn in_sysroot(&self, path: &Path) -> PathBuf {
        match &self.sysroot {
            Some(sysroot) => sysroot.join(path.strip_prefix("/").unwrap_or(path)),
            None => path.to_owned(),
        }
    }

    /// `-Map` may name a folder, or have `%` for the output's path.
    pub fn map_path(&self) -> Option<PathBuf> {
        let (map, output) = (self.reports.map.as_ref()?, self.output_path());
        if map.is_dir() {
            return Some(map.join(output.file_name()?).with_added_extension("map"));
        }
        let mut halves = map.as_os_str().as_bytes().splitn(2, |&byte| byte == b'%');
        let (Some(before), Some(after)) = (halves.next(), halves.next()) else { return Some(map.clone()) };
        let after = if after.is_empty() { b".map" } else { after };
        Some(OsString::from_vec([before, output.as_os_str().as_bytes(), after].concat()).into())
    }

    /// These options as a script's `OUTPUT` or `OUTPUT_FORMAT(binary)` changes them, or `None` if nothing does.
    /// The command line wins over both. Firmware has no pages to protect, so none are set aside for that.
    pub fn amended_by(&self, arch: Arch, commands: &[Command]) -> Option<Self> {
        let (joins_code, drops_relro) =
            (arch.is_firmware() && !self.asks_for_separate_code, arch.is_only_firmware());
        let named = commands.iter().find_map(|command| match command {
            Command::Output(path) if self.output.is_none() => Some(path.clone()),
            _ => None,
        });
        let has_format = self.settings.image_format.is_some() || self.settings.output_format.is_some();
        let image_format = commands.iter().find_map(|command| match command {
            Command::OutputFormat(name) if !has_format => ImageFormat::named(name),
            _ => None,
        });
        let drops_protection =
            joins_code && !self.settings.no_separate_code || drops_relro && !self.settings.no_relro;
        (named.is_some() || image_format.is_some() || drops_protection).then(|| {
            let mut options = self.clone();
            options.output = named.or(options.output);
            options.settings.image_format = image_format.or(options.settings.image_format);
            options.settings.no_relro |= drops_relro;
            options.settings.no_separate_code |= joins_code;
            options
        })
    }
}
