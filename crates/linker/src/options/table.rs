//! Every option: its spellings, its line of the manual, and what it does.

use super::entry::{Group, group};
use super::*;
use crate::base::replay;
use object::elf;
use relink_diagnostic::ColorChoice;
use relink_diagnostic::Report;
use relink_elf::arch::settings::TypeReferences;
use relink_script::{Glob, parse_defsym};

pub const GROUPS: &[Group] =
    &[INPUTS, OUTPUT, UPDATES, SYMBOLS, CHECKS, DYNAMIC, SECTIONS, SEGMENTS, PROCESSORS, REPORTS, NO_EFFECT];

const REPORT_LEVELS: &[(&str, Report)] =
    &[("none", Report::Ignore), ("warning", Report::Warning), ("error", Report::Error)];

const INPUTS: Group = group! { "Inputs", |parser, value|
    "-l" "--library" = "NAME", "Link libNAME.so or libNAME.a; -l:FILE searches for FILE itself"
        => parser.add_input(InputSource::Library(value.word()));
    "-L" "--library-path" = "DIR", "Search DIR for libraries, scripts, version scripts and dynamic lists"
        => parser.options.search_paths.push(value.path());
    "-Y" = "DIRS", "Search these folders too, which are separated by colons"
        => parser.options.search_paths.extend(value.split(b":").map(|part| OsStr::from_bytes(part.bytes.strip_prefix(b"P,").unwrap_or(part.bytes)).into()));
    "-nostdlib", "Search only the folders given with -L" => parser.options.only_given_search_paths = true;
    "--sysroot" = "DIR", "The root for paths that start with = or $SYSROOT, and for scripts under DIR"
        => parser.options.sysroot = (!value.bytes.is_empty()).then(|| value.path());
    "-T" "--script" = "FILE", "Read a linker script" => parser.add_input(InputSource::Script(value.path()));
    "-dT" "--default-script" = "FILE", "Read a linker script, unless -T gives one"
        => parser.options.default_script = Some(value.path());
    "-Bstatic" "-static" "-dn" "-non_shared", "From here on, -l finds only archives"
        => parser.state.static_only = true;
    "-Bdynamic" "-dy" "-call_shared", "From here on, -l prefers shared libraries (default)"
        => parser.state.static_only = false;
    "-a" = "KIND", "archive means -Bstatic; shared and default mean -Bdynamic"
        => parser.state.static_only = value.choice(&[("archive", true), ("shared", false), ("default", false)])?;
    "--copy-dt-needed-entries" "--add-needed", "From here on, let the libraries that a shared library needs satisfy references"
        => parser.state.lends_dependencies = true;
    "--no-copy-dt-needed-entries" "--no-add-needed", "Do not (default)" => parser.state.lends_dependencies = false;
    "--as-needed", "From here on, depend on a shared library only if it is used"
        => parser.state.as_needed = true;
    "--no-as-needed", "From here on, depend on every shared library (default)"
        => parser.state.as_needed = false;
    "--whole-archive", "From here on, load every member of an archive" => parser.state.whole_archive = true;
    "--no-whole-archive", "From here on, load only the members that are needed (default)"
        => parser.state.whole_archive = false;
    "--keep-initializers", "Also load the members that hold static constructors: of the archives that follow, or of all if none does"
        => parser.state.keep_initializers = true;
    "--no-keep-initializers", "End --keep-initializers" => parser.state.keep_initializers = false;
    "--start-lib", "From here on, treat objects as members of an archive" => parser.set_lazy(true)?;
    "--end-lib", "End --start-lib" => parser.set_lazy(false)?;
    "-(" "--start-group", "Start a group of archives, which are searched until none has more to give"
        => parser.start_group();
    "-)" "--end-group", "End a group" => parser.end_group()?;
    "--push-state", "Save the options that apply from here on" => parser.saved_states.push(parser.state);
    "--pop-state", "Restore what --push-state saved" => parser.pop_state()?;
    "--override" = "FILE", "Link an object whose definitions win over all others"
        => parser.add_override(value.path());
    "-b" "--format" = "FORMAT", "From here on, inputs are binary (raw bytes) or ELF"
        => parser.state.binary = match value.bytes {
            b"binary" => true,
            b"default" | [b'e', b'l', b'f', ..] => false,
            _ => return Err(value.invalid("binary, default or an ELF format")),
        };
    "--just-symbols" = "FILE", "Take the addresses of FILE's symbols, but none of its contents"
        => parser.add_just_symbols(value.path());
    "-R" = "PATH", "--just-symbols for a file, and otherwise -rpath"
        => if replay::on_disk(&value.path()).is_file() { parser.add_just_symbols(value.path()) } else { parser.add_rpath(value.word()) };
    "--remap-inputs" = "PATTERN=FILE", "Read FILE in place of each input whose path matches; /dev/null leaves it out"
        => parser.add_remap(value)?;
    "--remap-inputs-file" = "FILE", "--remap-inputs for each line of FILE" => parser.read_remaps(value.path())?;
    "--accept-unknown-input-arch", "Link objects whose ELF header names no processor" => parser.options.settings.accepts_unknown_cpu = true;
    "--no-accept-unknown-input-arch", "Refuse them (default)" => parser.options.settings.accepts_unknown_cpu = false;
    "-plugin" = "FILE", "Load this plugin if an input needs link-time optimization"
        => parser.options.plugin = Some(value.path());
    "-plugin-opt" = "OPTION", "Pass an option to the plugin"
        => parser.options.plugin_options.push(value.word());
    "-plugin-save-temps", "Keep the plugin's temporary files" => parser.options.keeps_plugin_files = true;
    "-mllvm" = "OPTION", "Pass an option to LLVM, if the plugin is LLVM's" => parser.tell_llvm("", value);
    "--lto-O0", "LLVM's plugin does not optimize" => parser.tell_llvm("O0", value);
    "--lto-O1", "It optimizes at level 1" => parser.tell_llvm("O1", value);
    "--lto-O2", "It optimizes at level 2" => parser.tell_llvm("O2", value);
    "--lto-O3", "It optimizes at level 3" => parser.tell_llvm("O3", value);
    "--lto-partitions" = "N", "It generates the code of full LTO in N parts" => parser.tell_llvm("lto-partitions=", value);
    "--thinlto-jobs" = "N", "It runs N ThinLTO jobs at once, or all" => parser.tell_llvm("jobs=", value);
    "--thinlto-cache-dir" = "DIR", "It keeps ThinLTO's objects in DIR" => parser.tell_llvm("cache-dir=", value);
    "--thinlto-cache-policy" = "POLICY", "It prunes that folder by POLICY" => parser.tell_llvm("cache-policy=", value);
};

const OUTPUT: Group = group! { "Output", |parser, value|
    "-o" "--output" = "FILE", "Write FILE (default: a.out)" => parser.options.output = Some(value.path());
    "-shared" "-Bshareable", "Make a shared library" => parser.set_output_kind(OutputKind::Shared)?;
    "-pie" "--pic-executable", "Make a position-independent executable"
        => parser.set_output_kind(OutputKind::Pie)?;
    "-no-pie" "--no-pic-executable", "Make an executable with fixed addresses (default)"
        => if parser.options.settings.output_kind == OutputKind::Pie { parser.set_output_kind(OutputKind::Executable)? };
    "-r" "-i" "-Ur" "--relocatable", "Make a relocatable object"
        => parser.set_output_kind(OutputKind::Relocatable)?;
    "-m" = "EMULATION", "Link for this processor (default: that of the first input)"
        => parser.options.settings.emulation = Some(value.text()?);
    "--oformat" = "FORMAT", "Write a memory image as binary, ihex or srec, or name an ELF format"
        => {
            let image_format = super::ImageFormat::named(&value.text()?);
            parser.options.settings.image_format = image_format;
            parser.options.settings.output_format = Some(value.text()?).filter(|_| image_format.is_none());
        };
    "--force-exe-suffix", "Also write a copy whose name ends in .exe, unless the name ends in .exe or .dll"
        => parser.options.force_exe_suffix = true;
    "-O" = "LEVEL", "How hard to work for a smaller output"
        => parser.options.settings.optimization = value.number()?;
    "--build-id" = "[STYLE]", "Add a build ID: uuid, 0xHEX, none, or a hash the size of fast, md5, sha1 (default) or sha256"
        => parser.options.settings.build_id = value.build_id()?;
    "--no-build-id", "Add no build ID (default)" => parser.options.settings.build_id = BuildId::None;
    "--package-metadata" = "JSON", "Add a .note.package section. Escapes such as %2C and %[comma] are decoded"
        => parser.options.settings.package_metadata = Some(value.percent_decoded()?).filter(|text| !text.is_empty());
    "-z" = "KEYWORD", "Any of the keywords on this page" => parser.apply_keyword(value)?;
};

const UPDATES: Group = group! { "Updates and threads", |parser, value|
    "--incremental", "Keep state, and update the last output from it"
        => parser.options.incremental = Some(true);
    "--no-incremental", "Link plainly, whatever RELINK_INCREMENTAL says"
        => parser.options.incremental = Some(false);
    "--verify-update", "After an update, work everything out again and compare"
        => parser.options.verify_update = true;
    "--threads" = "[N]", "Use N threads (default: all cores, or what the jobserver grants)"
        => parser.options.threads = value.thread_count()?;
    "--thread-count" = "N", "The same as --threads=N" => parser.options.threads = value.thread_count()?;
    "--no-threads", "Use one thread" => parser.options.threads = Some(NonZeroUsize::MIN);
    "--fork", "Leave tidying up to a child process (default)" => parser.options.no_fork = false;
    "--no-fork", "Do all work before exiting" => parser.options.no_fork = true;
};

const SYMBOLS: Group = group! { "Symbols", |parser, value|
    "-e" "--entry" = "SYMBOL", "Start at this symbol or address (default: _start)"
        => parser.options.settings.entry = Some(value.text()?);
    "-init" = "SYMBOL", "Call this at load time (default: _init)"
        => parser.options.settings.init = Some(value.text()?);
    "-fini" = "SYMBOL", "Call this at unload time (default: _fini)"
        => parser.options.settings.fini = Some(value.text()?);
    "-u" "--undefined" = "SYMBOL", "Load and keep the definition of SYMBOL, if there is one"
        => parser.options.settings.undefined.push(value.text()?);
    "--undefined-glob" = "PATTERN", "-u for each symbol that matches"
        => parser.options.settings.undefined_globs.push(Glob::new(value.bytes));
    "--require-defined" = "SYMBOL", "-u, and fail if there is no definition"
        => parser.options.settings.require_defined.push(value.text()?);
    "--wrap" = "SYMBOL", "Send references to __wrap_SYMBOL, and those to __real_SYMBOL to SYMBOL"
        => {
            let (name, wrapped) = (value.text()?, &mut parser.options.settings.wrap);
            if !wrapped.contains(&name) {
                wrapped.push(name);
            }
        };
    "--defsym" = "SYMBOL=EXPRESSION", "Define a symbol"
        => parser.options.settings.defsyms.push(parse_defsym(value.bytes)?);
    "--allow-multiple-definition" "-z muldefs", "Take the first of several definitions"
        => parser.options.settings.allow_multiple_definition = true;
    "--no-allow-multiple-definition", "Fail on several definitions (default)"
        => parser.options.settings.allow_multiple_definition = false;
    "-d" "-dc" "-dp", "Give common symbols space even under -r"
        => parser.options.settings.define_common = true;
    "--no-define-common", "In a shared library, leave common symbols for the program to define" => parser.options.settings.inhibits_common = true;
    "-z common", "Under -r, give common symbols the type STT_COMMON" => parser.options.settings.common_type = Some(elf::STT_COMMON);
    "-z nocommon", "Give them STT_OBJECT" => parser.options.settings.common_type = Some(elf::STT_OBJECT);
    "--disable-multiple-abs-defs", "Fail if --just-symbols gives a symbol a second definition" => parser.options.settings.checks_just_symbols = true;
    "--fortran-common", "A common symbol loads the archive member that gives it a value (default)"
        => parser.options.settings.no_fortran_common = false;
    "--no-fortran-common", "It does not" => parser.options.settings.no_fortran_common = true;
    "--dependent-libraries", "Link the libraries that objects name, if they define a symbol that is missing (default)"
        => parser.options.settings.no_dependent_libraries = false;
    "--no-dependent-libraries", "Do not" => parser.options.settings.no_dependent_libraries = true;
    "--force-group-allocation", "Dissolve section groups even under -r"
        => parser.options.settings.force_group_allocation = true;
    "--sort-common" = "[ORDER]", "Sort common symbols by alignment: descending (default) or ascending"
        => parser.options.settings.sort_common = Some(value.choice(&[
            ("", SortCommon::Descending), ("descending", SortCommon::Descending), ("ascending", SortCommon::Ascending),
        ])?);
    "-z start-stop-visibility" = "KIND", "Of __start_ and __stop_ symbols: default, internal, hidden or protected (default)"
        => parser.options.settings.start_stop_visibility = Some(value.choice(&[
            ("default", elf::STV_DEFAULT), ("internal", elf::STV_INTERNAL),
            ("hidden", elf::STV_HIDDEN), ("protected", elf::STV_PROTECTED),
        ])?);
    "-s" "--strip-all", "Leave out the symbol table and debug information"
        => parser.options.settings.strip = Strip::All;
    "-S" "--strip-debug", "Leave out debug information"
        => if parser.options.settings.strip == Strip::None { parser.options.settings.strip = Strip::Debug };
    "-x" "--discard-all", "Leave out local symbols" => parser.options.settings.discard = Discard::All;
    "-X" "--discard-locals", "Leave out temporary local symbols"
        => parser.options.settings.discard = Discard::Temporary;
    "--discard-none", "Keep all local symbols" => parser.options.settings.discard = Discard::None;
    "-z unique-symbol", "Add .0, .1 and so on to local symbols, so that no two have one name" => parser.options.settings.numbers_local_symbols = true;
    "-z nounique-symbol", "Do not (default)" => parser.options.settings.numbers_local_symbols = false;
    "--retain-symbols-file" = "FILE", "Keep only the symbols listed in FILE in the symbol table"
        => parser.options.retain_symbols_file = Some(value.path());
};

const CHECKS: Group = group! { "Checks", |parser, value|
    "--no-undefined" "-z defs", "Fail on undefined symbols, even in a shared library"
        => parser.options.settings.no_undefined = Some(true);
    "-z undefs" "-z nodefs", "Allow undefined symbols in objects" => parser.options.settings.no_undefined = Some(false);
    "--allow-shlib-undefined", "Allow undefined symbols in the shared libraries linked against (default with -shared)"
        => parser.options.settings.no_shlib_undefined = Some(false);
    "--no-allow-shlib-undefined", "Fail on those (default otherwise)"
        => parser.options.settings.no_shlib_undefined = Some(true);
    "--unresolved-symbols" = "METHOD", "report-all, ignore-all, ignore-in-object-files or ignore-in-shared-libs"
        => parser.set_checks(value.choice(&[
            ("report-all", (true, true)), ("ignore-all", (false, false)),
            ("ignore-in-object-files", (false, true)), ("ignore-in-shared-libs", (true, false)),
        ])?);
    "--ignore-unresolved-symbol" = "SYMBOL", "Allow SYMBOL to be undefined"
        => parser.options.settings.ignored_unresolved.push(value.text()?);
    "--warn-unresolved-symbols", "Undefined symbols are warnings"
        => parser.options.settings.warn_unresolved_symbols = true;
    "--error-unresolved-symbols", "Undefined symbols are errors (default)"
        => parser.options.settings.warn_unresolved_symbols = false;
    "--no-undefined-version", "Fail if a version script names a symbol that is not defined"
        => parser.options.settings.no_undefined_version = true;
    "--undefined-version", "Allow that (default)" => parser.options.settings.no_undefined_version = false;
    "--warn-common", "Warn when a common symbol meets another definition"
        => parser.options.settings.warn_common = true;
    "--no-warn-common", "Do not (default)" => parser.options.settings.warn_common = false;
    "--warn-backrefs", "Warn of a reference to an earlier archive, which GNU ld would not find" => parser.options.settings.warn_backrefs = true;
    "--no-warn-backrefs", "Do not (default)" => parser.options.settings.warn_backrefs = false;
    "--warn-backrefs-exclude" = "PATTERN", "Allow those to the archives that match" => parser.options.settings.excused_archives.push(Glob::new(value.bytes));
    "--warn-execstack", "Warn of an executable stack"
        => (parser.options.settings.warn_execstack, parser.warns_of_z_execstack) = (Some(true), true);
    "--warn-execstack-objects", "Warn only if an object is the cause"
        => (parser.options.settings.warn_execstack, parser.warns_of_z_execstack) = (Some(true), false);
    "--no-warn-execstack", "Do not (default)"
        => (parser.options.settings.warn_execstack, parser.warns_of_z_execstack) = (Some(false), false);
    "--error-execstack", "Make that warning an error, and check objects unless told not to warn"
        => parser.options.settings.error_execstack = true;
    "--no-error-execstack", "Do not (default)" => parser.options.settings.error_execstack = false;
    "--warn-rwx-segments", "Warn of a segment that is both writable and executable"
        => parser.options.settings.warn_rwx_segments = Some(true);
    "--no-warn-rwx-segments", "Do not (default)" => parser.options.settings.warn_rwx_segments = Some(false);
    "--error-rwx-segments", "Fail on such a segment, unless told not to warn"
        => parser.options.settings.error_rwx_segments = true;
    "--no-error-rwx-segments", "Do not (default)" => parser.options.settings.error_rwx_segments = false;
    "--warn-section-align", "Warn where alignment moves the start of a section that a script lays out"
        => parser.options.settings.warn_section_align = true;
    "-z text", "Fail on dynamic relocations in read-only sections"
        => parser.options.settings.text_relocations = Some(Report::Error);
    "-z notext" "-z textoff", "Allow them" => parser.options.settings.text_relocations = Some(Report::Ignore);
    "--warn-textrel" "--warn-shared-textrel", "Warn of them (default)"
        => if parser.options.settings.text_relocations != Some(Report::Error) { parser.options.settings.text_relocations = Some(Report::Warning) };
    "-z noreloc-overflow", "On x86-64, leave 32-bit addresses to the dynamic linker, although they may not fit"
        => parser.options.settings.narrow_dynamic_relocations = true;
    "--error-handling-script" = "PROGRAM", "Run PROGRAM with undefined-symbol or missing-lib and the name, before each such error"
        => parser.options.error_handling_script = Some(value.path());
    "--check-sections", "Fail if sections overlap (default)"
        => parser.options.settings.no_check_sections = false;
    "--no-check-sections", "Let sections overlap" => parser.options.settings.no_check_sections = true;
    "--fatal-warnings", "Warnings are errors" => parser.options.settings.fatal_warnings = true;
    "--no-fatal-warnings", "Warnings are not errors (default)"
        => parser.options.settings.fatal_warnings = false;
    "--noinhibit-exec", "Write the output despite undefined symbols"
        => parser.options.settings.noinhibit_exec = true;
};

const DYNAMIC: Group = group! { "Dynamic linking", |parser, value|
    "-I" "--dynamic-linker" = "FILE", "Name the program's loader"
        => parser.options.settings.dynamic_linker = DynamicLinker::Path(value.word());
    "--no-dynamic-linker", "Name no loader, as in a static PIE"
        => parser.options.settings.dynamic_linker = DynamicLinker::None;
    "-h" "-soname" = "NAME", "Set the name that programs will load this library by"
        => parser.options.settings.soname = Some(value.word());
    "-rpath" = "DIR", "Search DIR for libraries at run time (default: $LD_RUN_PATH)" => parser.add_rpath(value.word());
    "-rpath-link" = "DIRS", "Search DIRS for the libraries that shared libraries need"
        => parser.options.rpath_links.extend(value.split(b":").map(|part| part.path()));
    "--enable-new-dtags", "Record -rpath as DT_RUNPATH (default)"
        => parser.options.settings.disable_new_dtags = false;
    "--disable-new-dtags", "Record -rpath as DT_RPATH" => parser.options.settings.disable_new_dtags = true;
    "-f" "--auxiliary" = "NAME", "Add DT_AUXILIARY" => parser.options.settings.auxiliary.push(value.word());
    "-F" "--filter" = "NAME", "Add DT_FILTER" => parser.options.settings.filters.push(value.word());
    "--audit" = "NAME", "Add to DT_AUDIT" => parser.options.settings.audit.push(value.word());
    "-P" "--depaudit" = "NAME", "Add to DT_DEPAUDIT"
        => parser.options.settings.dependency_audit.push(value.word());
    "-E" "--export-dynamic", "Export all of an executable's global symbols"
        => parser.options.settings.export_dynamic = true;
    "--no-export-dynamic", "Export only those that shared libraries use (default)"
        => parser.options.settings.export_dynamic = false;
    "--export-dynamic-symbol" = "PATTERN", "Export the symbols that match, and let them be interposed"
        => parser.options.settings.export_dynamic_symbols.push(Glob::new(value.bytes));
    "--export-dynamic-symbol-list" = "FILE", "--export-dynamic-symbol for each pattern in a dynamic list"
        => parser.options.export_dynamic_symbol_lists.push(value.path());
    "--dynamic-list" = "FILE", "Export these symbols; in a shared library, bind all others locally"
        => parser.options.dynamic_lists.push(value.path());
    "--dynamic-list-data", "Add all data symbols to the dynamic list"
        => parser.options.settings.dynamic_list_data = true;
    "--dynamic-list-cpp-new", "Add operators new and delete to the dynamic list"
        => parser.add_to_dynamic_list(&["_Zn[wa]*", "_Zd[la]*"]);
    "--dynamic-list-cpp-typeinfo", "Add C++ type information to the dynamic list"
        => parser.add_to_dynamic_list(&["_ZT[IS]*"]);
    "--version-script" = "FILE", "Choose exports and their versions"
        => parser.options.version_scripts.push(value.path());
    "--default-symver", "Give unversioned exports the soname as their version"
        => parser.options.settings.default_symver = true;
    "--default-imported-symver", "Give unversioned imports their library's soname as their version" => parser.options.settings.default_imported_symver = true;
    "--exclude-libs" = "ARCHIVES", "Export nothing from these archives, whose .a may be left out, or from ALL"
        => parser.options.settings.exclude_libs.extend(value.split(b",:").map(|part| part.word()));
    "-Bsymbolic", "Bind a shared library's references to its own definitions"
        => parser.options.settings.symbolic = Symbolic::All;
    "-Bsymbolic-functions", "Like -Bsymbolic, for functions"
        => parser.options.settings.symbolic = Symbolic::Functions;
    "-Bsymbolic-non-weak", "Like -Bsymbolic, for symbols that are not weak"
        => parser.options.settings.symbolic = Symbolic::NonWeak;
    "-Bsymbolic-non-weak-functions", "Like -Bsymbolic, for functions that are not weak"
        => parser.options.settings.symbolic = Symbolic::NonWeakFunctions;
    "-Bno-symbolic", "Let definitions be interposed (default)"
        => parser.options.settings.symbolic = Symbolic::None;
    "--hash-style" = "STYLE", "sysv, gnu or both (default)"
        => parser.options.settings.hash_style = value.choice(&[("sysv", HashStyle::Sysv), ("gnu", HashStyle::Gnu), ("both", HashStyle::Both)])?;
    "-z now", "Bind all functions at load time" => parser.set_bind_now(true);
    "-z lazy", "Bind each function at its first call (default)" => parser.set_bind_now(false);
    "-z origin", "Mark the output as using $ORIGIN"
        => parser.set_flags(elf::DF_ORIGIN, elf::DF_1_ORIGIN, true);
    "-Bgroup", "Mark the library to look symbols up only in itself and its dependencies"
        => { parser.set_flags(0, elf::DF_1_GROUP, true); parser.set_checks((true, true)) };
    "-z nodelete", "Never unload the library" => parser.set_flags(0, elf::DF_1_NODELETE, true);
    "-z unique", "Load the library only once, even under dlmopen" => parser.options.settings.is_loaded_once = true;
    "-z nounique", "Do not (default)" => parser.options.settings.is_loaded_once = false;
    "-z nodlopen", "Refuse dlopen" => parser.set_flags(0, elf::DF_1_NOOPEN, true);
    "-z nodump", "Refuse dldump" => parser.set_flags(0, elf::DF_1_NODUMP, true);
    "-z nodefaultlib", "Skip the default folders at run time"
        => parser.set_flags(0, elf::DF_1_NODEFLIB, true);
    "-z initfirst", "Initialize this library before all others"
        => parser.set_flags(0, elf::DF_1_INITFIRST, true);
    "-z interpose", "Put this library's symbols before all but the program's"
        => parser.set_flags(0, elf::DF_1_INTERPOSE, true);
    "-z global", "Offer this library's symbols to libraries loaded later"
        => parser.set_flags(0, elf::DF_1_GLOBAL, true);
    "-z globalaudit", "Audit the whole process" => parser.set_flags(0, elf::DF_1_GLOBAUDIT, true);
    "-z loadfltr", "Load filtees at once" => parser.set_flags(0, elf::DF_1_LOADFLTR, true);
    "-z copyreloc", "Allow copy relocations (default)" => parser.options.settings.no_copy_relocations = false;
    "-z nocopyreloc", "Make no copy relocations" => parser.options.settings.no_copy_relocations = true;
    "-z dynamic-undefined-weak", "Leave undefined weak symbols to the loader"
        => parser.options.settings.dynamic_undefined_weak = Some(true);
    "-z nodynamic-undefined-weak", "Resolve undefined weak symbols to zero"
        => parser.options.settings.dynamic_undefined_weak = Some(false);
    "-z pack-relative-relocs", "Pack relative relocations as DT_RELR"
        => parser.options.settings.pack_relative_relocs = true;
    "-z nopack-relative-relocs", "Do not (default)" => parser.options.settings.pack_relative_relocs = false;
    "--pack-dyn-relocs" = "FORMAT", "relr or none: the same two"
        => parser.options.settings.pack_relative_relocs = value.choice(&[("relr", true), ("none", false)])?;
    "--apply-dynamic-relocs", "Store each dynamic relocation's addend at its site too"
        => parser.options.settings.apply_dynamic_relocs = true;
    "--no-apply-dynamic-relocs", "Do not (default)" => parser.options.settings.apply_dynamic_relocs = false;
    "--spare-dynamic-tags" = "N", "Leave room for N more dynamic tags"
        => parser.options.settings.spare_dynamic_tags = value.number::<u16>()?.into();
};

const SECTIONS: Group = group! { "Sections", |parser, value|
    "--gc-sections", "Remove sections that nothing uses" => parser.options.settings.gc_sections = true;
    "--no-gc-sections", "Keep them (default)" => parser.options.settings.gc_sections = false;
    "--gc-keep-exported", "Keep the sections of all visible global symbols"
        => parser.options.settings.gc_keep_exported = true;
    "-z start-stop-gc", "__start_NAME and __stop_NAME do not keep the sections called NAME"
        => parser.options.settings.start_stop_gc = true;
    "-z nostart-stop-gc", "They do (default)" => parser.options.settings.start_stop_gc = false;
    "--icf" = "MODE", "Fold identical code: none (default), safe or all"
        => parser.options.settings.icf = value.choice(&[("none", Icf::None), ("safe", Icf::Safe), ("all", Icf::All)])?;
    "--no-icf", "Fold nothing" => parser.options.settings.icf = Icf::None;
    "--keep-unique" = "SYMBOL", "Never fold this symbol"
        => parser.options.settings.keep_unique.push(value.text()?);
    "-q" "--emit-relocs", "Keep relocations in the output" => parser.options.settings.emit_relocs = true;
    "--relax", "Rewrite instructions to cheaper forms (default)" => parser.options.settings.no_relax = false;
    "--no-relax", "Rewrite only those that must be" => parser.options.settings.no_relax = true;
    "--relax-gp", "RISC-V: reach data through gp (default if code names __global_pointer$)"
        => parser.options.settings.cpu.relax_global_pointer = Some(true);
    "--no-relax-gp", "RISC-V: leave gp alone" => parser.options.settings.cpu.relax_global_pointer = Some(false);
    "--eh-frame-hdr", "Add the table that unwinders search" => parser.options.settings.eh_frame_hdr = true;
    "--no-eh-frame-hdr", "Do not (default)" => parser.options.settings.eh_frame_hdr = false;
    "--discard-sframe", "Leave out the SFrame table of stack frames" => parser.options.settings.discard_sframe = true;
    "--ld-generated-unwind-info", "Describe the x86-64 PLT in .eh_frame and .sframe (default)"
        => parser.options.settings.no_generated_unwind_info = false;
    "--no-ld-generated-unwind-info", "Do not" => parser.options.settings.no_generated_unwind_info = true;
    "--gdb-index", "Add a .gdb_index section" => parser.options.settings.gdb_index = Some(true);
    "--no-gdb-index", "Do not (default)" => parser.options.settings.gdb_index = Some(false);
    "--compress-debug-sections" = "FORMAT", "none (default), zlib or zstd; zlib-gabi and zlib-gnu both mean zlib"
        => parser.options.settings.compress_debug_sections = value.choice(&[
            ("none", Compression::None), ("zlib", Compression::Zlib),
            ("zlib-gabi", Compression::Zlib), ("zlib-gnu", Compression::Zlib), ("zstd", Compression::Zstd),
        ])?;
    "--sort-section" = "KEY", "Sort the sections that each pattern matches, by name or alignment"
        => parser.options.settings.sort_section = Some(value.choice(&[("name", SortSection::Name), ("alignment", SortSection::Alignment)])?);
    "--symbol-ordering-file" = "FILE", "Put the sections of these symbols first, in this order"
        => parser.options.symbol_ordering_file = Some(value.path());
    "--warn-symbol-ordering", "Warn of those that are not defined (default)"
        => parser.options.settings.no_warn_symbol_ordering = false;
    "--no-warn-symbol-ordering", "Do not" => parser.options.settings.no_warn_symbol_ordering = true;
    "--section-ordering-file" = "FILE", "Put sections first in their output sections, by lines such as .text : { *(.text.main) }"
        => parser.options.section_ordering_file = Some(value.path());
    "--unique" = "[PATTERN]", "Give each input section that matches, or else each orphan, an output section of its own"
        => if value.bytes.is_empty() { parser.options.settings.unique_orphans = true } else { parser.options.settings.unique_sections.push(Glob::new(value.bytes)) };
    "--split-by-file" = "[BYTES]", "Under -r, start a new section of code or data at each file, once one has BYTES (default: 1)"
        => parser.options.settings.split_size = Some(value.number_or(1)?);
    "--split-by-reloc" = "[N]", "Start one where it would have over N relocations (default: 32768)"
        => parser.options.settings.split_relocations = Some(value.number_or(32768)?);
    "--enable-non-contiguous-regions", "Move sections that do not fit in their region to the next output section that matches them"
        => parser.options.settings.non_contiguous_regions = true;
    "--enable-non-contiguous-regions-warnings", "Warn of each section that is moved so" => parser.options.settings.warn_non_contiguous_regions = true;
    "--enable-linker-version", "Let LINKER_VERSION in a script write the linker's version" => parser.options.settings.writes_linker_version = true;
    "--disable-linker-version", "It writes nothing (default)" => parser.options.settings.writes_linker_version = false;
    "--orphan-handling" = "MODE", "For sections that no script names: place (default), warn, error or discard"
        => parser.options.settings.orphan_handling = value.choice(&[
            ("place", OrphanHandling::Place), ("warn", OrphanHandling::Warn),
            ("error", OrphanHandling::Error), ("discard", OrphanHandling::Discard),
        ])?;
};

const SEGMENTS: Group = group! { "Segments and addresses", |parser, value|
    "-z relro", "Make relocated constants read-only after loading (default)"
        => parser.options.settings.no_relro = false;
    "-z norelro", "Leave them writable" => parser.options.settings.no_relro = true;
    "-z separate-code", "Give code pages of its own (default)"
        => parser.separate(true, false);
    "-z noseparate-code", "Let code share pages with read-only data"
        => parser.separate(false, false);
    "-z separate-loadable-segments", "Let no two segments share a page of the file" => parser.separate(true, true);
    "-z memory-seal", "Ask the loader to seal the output's mappings" => parser.options.settings.memory_seal = true;
    "-z nomemory-seal", "Do not (default)" => parser.options.settings.memory_seal = false;
    "-z nosectionheader", "Write only what is loaded, with no section headers"
        => parser.options.settings.no_section_headers = true;
    "-z sectionheader", "Write them (default)" => parser.options.settings.no_section_headers = false;
    "--rosegment", "Put all read-only data in one segment, before the code"
        => (parser.options.settings.one_rosegment, parser.options.settings.no_rosegment) = (true, false);
    "--no-rosegment", "Put it in the code's segment, unless -z separate-code is given"
        => (parser.options.settings.one_rosegment, parser.options.settings.no_rosegment) = (false, true);
    "-z execstack", "Make the stack executable" => parser.options.settings.executable_stack = Some(true);
    "-z noexecstack", "Do not, whatever objects ask for"
        => parser.options.settings.executable_stack = Some(false);
    "-z stack-size" = "BYTES", "Record the stack's size"
        => parser.options.settings.stack_size = Some(value.number()?);
    "-z max-page-size" = "BYTES", "The largest page size to support"
        => parser.options.settings.max_page_size = Some(value.page_size()?);
    "-z common-page-size" = "BYTES", "The usual page size"
        => parser.options.settings.common_page_size = Some(value.page_size()?);
    "--image-base" = "ADDRESS", "Start the first segment here"
        => parser.options.settings.image_base = Some(value.number()?);
    "-Ttext-segment" = "HEX", "Like --image-base, in hexadecimal"
        => parser.options.settings.image_base = Some(value.address()?);
    "-Trodata-segment" = "HEX", "Start the read-only data here" => parser.options.settings.rodata_segment = Some(value.address()?);
    "-Tldata-segment" = "HEX", "Start the large data of x86-64's medium model here" => parser.options.settings.ldata_segment = Some(value.address()?);
    "--section-start" = "SECTION=HEX", "Put an output section at this address"
        => value.named_address().map(|(name, address)| parser.set_section_start(&name, address))?;
    "-Ttext" = "HEX", "Put .text at this address" => parser.set_section_start(".text", value.address()?);
    "-Tdata" = "HEX", "Put .data at this address" => parser.set_section_start(".data", value.address()?);
    "-Tbss" = "HEX", "Put .bss at this address" => parser.set_section_start(".bss", value.address()?);
    "-n" "--nmagic", "Do not align segments to pages; implies -static"
        => (parser.options.settings.paging, parser.state.static_only) = (Paging::Unpaged, true);
    "-N" "--omagic", "-n, and make code writable"
        => (parser.options.settings.paging, parser.state.static_only) = (Paging::UnpagedWritable, true);
    "--no-omagic" "--no-nmagic", "Align segments to pages (default)"
        => parser.options.settings.paging = Paging::Paged;
};

const PROCESSORS: Group = group! { "Processor features", |parser, value|
    "-z ibt", "Mark the output as fit for indirect branch tracking"
        => parser.options.settings.cpu.force_ibt = true;
    "-z ibtplt", "Make a PLT that is fit for it" => parser.options.settings.cpu.ibt_plt = true;
    "-z mark-plt", "Tell the dynamic linker where the PLT's jumps are, so that it can make them direct"
        => parser.options.settings.cpu.mark_plt = true;
    "-z nomark-plt", "Do not (default)" => parser.options.settings.cpu.mark_plt = false;
    "--gnu2-tls-tag", "Make a library with TLS descriptors need GLIBC_ABI_GNU2_TLS, even if the C library lacks it"
        => parser.options.settings.cpu.gnu2_tls_tag = Some(true);
    "--no-gnu2-tls-tag", "Do not, even if it has it" => parser.options.settings.cpu.gnu2_tls_tag = Some(false);
    "-z shstk", "Mark the output as fit for shadow stacks"
        => parser.options.settings.cpu.force_shadow_stack = true;
    "-z cet-report" = "LEVEL", "For objects without those marks: none (default), warning or error"
        => parser.options.settings.cpu.cet_report = value.choice(REPORT_LEVELS)?;
    "-z x86-64-baseline", "Mark the output as needing the baseline instruction set"
        => parser.options.settings.cpu.isa_level = Some(1);
    "-z x86-64-v2", "Mark the output as needing level 2" => parser.options.settings.cpu.isa_level = Some(2);
    "-z x86-64-v3", "Mark the output as needing level 3" => parser.options.settings.cpu.isa_level = Some(3);
    "-z x86-64-v4", "Mark the output as needing level 4" => parser.options.settings.cpu.isa_level = Some(4);
    "-z lam-u48", "Mark the output as fit for pointers with tags above bit 47"
        => parser.options.settings.cpu.lam_u48 = true;
    "-z lam-u57", "Mark the output as fit for pointers with tags above bit 56"
        => parser.options.settings.cpu.lam_u57 = true;
    "-z lam-u48-report" = "LEVEL", "For objects without the first mark: none (default), warning or error"
        => parser.options.settings.cpu.lam_reports[0] = value.choice(REPORT_LEVELS)?;
    "-z lam-u57-report" = "LEVEL", "The same for the second" => parser.options.settings.cpu.lam_reports[1] = value.choice(REPORT_LEVELS)?;
    "-z lam-report" = "LEVEL", "The same for both" => parser.options.settings.cpu.lam_reports = [value.choice(REPORT_LEVELS)?; 2];
    "-z call-nop" = "PADDING", "Pad a call that is made direct: prefix-addr (default), suffix-nop, prefix-BYTE or suffix-BYTE"
        => parser.options.settings.cpu.call_padding = value.call_padding()?;
    "-z indirect-extern-access", "Make no copy relocations, and mark the output as reaching other modules through the GOT"
        => (parser.options.settings.cpu.indirect_extern_access, parser.options.settings.no_copy_relocations) = (true, true);
    "-z noindirect-extern-access", "Do not (default)"
        => if std::mem::take(&mut parser.options.settings.cpu.indirect_extern_access) { parser.options.settings.no_copy_relocations = false };
    "-z force-bti", "Mark the output as fit for branch target identification"
        => parser.options.settings.cpu.force_bti = true;
    "-z bti-report" = "[LEVEL]", "For objects without that mark: none (default), warning or error"
        => parser.options.settings.cpu.bti_report = value.report_or_warning(REPORT_LEVELS)?;
    "-z gcs" = "MODE", "Mark the output as fit for a guarded control stack: always, never, or implicit (default), if all objects are"
        => parser.options.settings.cpu.guarded_stack = value.choice(&[("always", Some(true)), ("never", Some(false)), ("implicit", None)])?;
    "-z gcs-report" = "[LEVEL]", "For objects without that mark under -z gcs=always: none, warning (default) or error"
        => parser.options.settings.cpu.guarded_stack_report = Some(value.report_or_warning(REPORT_LEVELS)?);
    "-z pac-plt", "Authenticate pointers in the PLT" => parser.options.settings.cpu.pac_plt = true;
    "--no-warn-mismatch", "Link objects whose build attributes disagree, as on the float ABI"
        => parser.options.settings.cpu.allows_mismatch = true;
    "--target1-abs", "Cortex-M: tables of constructors hold addresses (default)"
        => parser.options.settings.cpu.relative_constructors = false;
    "--target1-rel", "They hold distances" => parser.options.settings.cpu.relative_constructors = true;
    "--target2" = "KIND", "Cortex-M: exception tables refer to types by rel (default), abs or got-rel"
        => parser.options.settings.cpu.type_references = value.choice(&[
            ("rel", TypeReferences::Relative), ("abs", TypeReferences::Absolute), ("got-rel", TypeReferences::ThroughGot),
        ])?;
    "--merge-exidx-entries", "Cortex-M: drop each unwind entry that repeats the one before (default)"
        => parser.options.settings.cpu.keeps_unwind_entries = false;
    "--no-merge-exidx-entries", "Keep them" => parser.options.settings.cpu.keeps_unwind_entries = true;
    "--out-implib" = "FILE", "Write an import library, an object with the output's global symbols"
        => parser.options.out_implib = Some(value.path());
    "--cmse-implib", "List only TrustZone's secure gateways in it"
        => parser.options.settings.cpu.lists_only_gateways = true;
    "--in-implib" = "FILE", "Keep the secure gateways at the addresses that this import library gives"
        => parser.options.in_implib = Some(value.path());
    "--pic-veneer", "Keep absolute addresses out of range thunks, even in a fixed executable"
        => parser.options.settings.cpu.relative_thunks = true;
    "--no-pic-veneer", "Allow them beyond 4 GiB (default)" => parser.options.settings.cpu.relative_thunks = false;
    "--fix-cortex-a53-843419" = "[METHOD]", "Work around erratum 843419, in the same way for any METHOD"
        => parser.options.settings.cpu.fix_erratum_843419 = value.choice(&[("", true), ("full", true), ("adr", true), ("adrp", true)])?;
    "--no-fix-cortex-a53-843419", "Do not (default)"
        => parser.options.settings.cpu.fix_erratum_843419 = false;
    "--fix-cortex-a53-835769", "Work around erratum 835769"
        => parser.options.settings.cpu.fix_erratum_835769 = true;
    "--no-fix-cortex-a53-835769", "Do not (default)"
        => parser.options.settings.cpu.fix_erratum_835769 = false;
};

const REPORTS: Group = group! { "Reports", |parser, value|
    "--help" "--target-help", "List the options" => parser.options.reports.help = true;
    "--version", "Print the version, and link nothing" => parser.options.reports.version_only = true;
    "--print-output-format", "Print the default output format" => parser.options.reports.output_format = true;
    "--print-sysroot", "Print the --sysroot, if one is given" => parser.options.reports.sysroot = true;
    "-v" "-V", "Print the version, then link any inputs" => parser.options.reports.version = true;
    "--verbose" = "[LEVEL]", "Print the version, the default layout if there is no -T, and each input's name"
        => (parser.options.reports.verbose, parser.options.reports.version, parser.options.reports.trace_files) = (true, true, true);
    "--time" "--stats", "Print how long each stage took" => parser.options.reports.time = true;
    "-t" "--trace", "Print each input's name" => parser.options.reports.trace_files = true;
    "-y" "--trace-symbol" = "SYMBOL", "Print the files that define or use SYMBOL"
        => parser.options.reports.trace_symbols.push(value.text()?);
    "-Map" = "FILE", "Write a link map" => parser.options.reports.map = Some(value.path());
    "-M" "--print-map", "Print a link map" => parser.options.reports.map = Some("-".into());
    "--print-map-discarded", "List in the map the input sections that were left out"
        => parser.options.reports.map_discarded = true;
    "--no-print-map-discarded", "Do not (default)" => parser.options.reports.map_discarded = false;
    "--print-map-locals", "List local symbols in the map too" => parser.options.reports.map_locals = true;
    "--no-print-map-locals", "Do not (default)" => parser.options.reports.map_locals = false;
    "--cref", "Add a cross-reference table to the map, or print one"
        => parser.options.reports.cross_references = true;
    "--why-extract" = "FILE", "Write why each archive member was loaded"
        => parser.options.reports.why_extract = Some(value.path());
    "--why-live" = "PATTERN", "Print the references that keep each symbol that matches" => parser.options.reports.why_live.push(Glob::new(value.bytes));
    "-z report-relative-reloc", "List the output's relative relocations" => parser.options.reports.relative_relocations = true;
    "-z isa-level-report" = "KIND", "Print the x86-64 levels of each object: needed, used, all or none (default)"
        => parser.options.reports.isa_levels = value.choice(&[("none", (false, false)), ("needed", (true, false)), ("used", (false, true)), ("all", (true, true))])?;
    "--reproduce" = "FILE", "Write a tar archive with all that this link reads, and its command line"
        => parser.options.reproduce = (!value.bytes.is_empty()).then(|| value.path());
    "--replay" = "DIR", "Read the inputs of a link that ran in DIR from such an archive, unpacked in the current folder"
        => { replay::start(value.path()); parser.options.is_replay = true };
    "--dependency-file" = "FILE", "Write a makefile rule that lists the files read"
        => parser.options.reports.dependency_file = Some(value.path());
    "--print-gc-sections", "List the sections that were removed" => parser.options.reports.gc_sections = true;
    "--no-print-gc-sections", "Do not (default)" => parser.options.reports.gc_sections = false;
    "--print-icf-sections", "List the sections that were folded"
        => parser.options.reports.icf_sections = true;
    "--no-print-icf-sections", "Do not (default)" => parser.options.reports.icf_sections = false;
    "--print-memory-usage", "Print how full each MEMORY region is"
        => parser.options.reports.memory_usage = true;
    "--color-diagnostics" = "[WHEN]", "always, never or auto (default: on a terminal, unless NO_COLOR is set)"
        => parser.options.renderer.color = value.choice(&[
            ("", ColorChoice::Always), ("always", ColorChoice::Always),
            ("never", ColorChoice::Never), ("auto", ColorChoice::Auto),
        ])?;
    "--no-color-diagnostics", "Use no colour" => parser.options.renderer.color = ColorChoice::Never;
    "--error-limit" = "N", "Show at most N errors; 0 shows all (default: 20)"
        => parser.options.renderer.error_limit = value.number()?;
    "--demangle" = "[STYLE]", "Demangle names in messages (default)" => parser.options.no_demangle = false;
    "--no-demangle", "Show names as they are in objects" => parser.options.no_demangle = true;
    "-w" "--no-warnings", "Show no warnings, and cancel --fatal-warnings"
        => (parser.options.no_warnings, parser.options.settings.fatal_warnings) = (true, false);
};

const NO_EFFECT: Group = group! { "Accepted, with no effect", |parser, value|
    "-EL", "Outputs are always little-endian" => ();
    "-flavor" = "NAME", "gnu, which rustc passes where it would run lld itself"
        => value.choice(&[("gnu", ()), ("ld", ())])?;
    "-g" "-Qy" "-qmagic", "Ignored, as by GNU ld" => ();
    "-A" "--architecture" "-assert" = "WORD", "Ignored, as by GNU ld" => ();
    "--no-strip-discarded", "A symbol in a discarded section has no address to list" => ();
    "--no-ctf-variables", "The .ctf sections are copied as they are" => ();
    "-G" "--gpsize" = "BYTES", "No supported processor has a small-data area" => ();
    "-flto" "-flto-partition" "-fuse-ld" = "[VALUE]", "These are meant for the compiler driver" => ();
    "-z combreloc" "-z nocombreloc", "Dynamic relocations are always in one section" => ();
    "-z nokeep-text-section-prefix", "This is always so"
        => ();
    "-z noextern-protected-data" "-z rela" "--strip-discarded", "This is always so"
        => ();
    "--gnu-unique" "--no-execute-only" "--no-debug-names", "This is always so"
        => ();
    "--no-call-graph-profile-sort", "This is always so" => ();
    "--map-whole-files" "--no-map-whole-files", "These tune how other linkers read" => ();
    "--warn-alternate-em" "--traditional-format" "--warn-constructors" "--warn-multiple-gp", "This concerns other formats and processors"
        => ();
    "--gnu-tls-tag" "--no-gnu-tls-tag", "These concern a function that only 32-bit x86 has" => ();
    "--warn-once", "Each undefined symbol is always reported once" => ();
    "--no-warn-search-mismatch" "--no-warn-ifunc-textrel", "This warning is never given"
        => ();
    "--no-enum-size-warning" "--no-wchar-size-warning", "This warning is never given" => ();
    "--keep-memory" "--no-keep-memory" "--reduce-memory-overheads", "These tune other linkers' use of memory"
        => ();
    "--hash-size" "--max-cache-size" = "N", "These size other linkers' tables" => ();
    "--stub-group-size" = "N", "Range thunks are placed by how far they reach" => ();
    "--mmap-output-file" "--no-mmap-output-file", "These tune how other linkers write" => ();
};
