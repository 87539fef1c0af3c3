//! Walks the command line, and hands each option to its row of the table.

use super::abbreviations::expansions;
use super::entry::{Entry, find};
use super::refused;
use super::{BuildId, Input, InputSource, InputState, Options, OutputKind, response_file};
use crate::base::replay::on_disk;
use relink_diagnostic::{Diagnostic, Error, Report, Result};
use relink_elf::arch::Arch;
use relink_elf::arch::settings::CallPadding;
use relink_script::Glob;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// `arguments` leaves out the program's own name.
pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Options> {
    let (parser, mistake) = walk(arguments)?;
    // Build systems add `-Wl,--version` to a whole command line to learn which linker it runs, so check no
    // further.
    if parser.is_only_asked() {
        return mistake.map_or(Ok(parser.options), Err);
    }
    // A link for an unsupported CPU may have options of its own. Report the CPU later, rather than those now.
    let emulation = parser.options.settings.emulation.as_deref();
    let is_foreign = emulation.is_some_and(|emulation| Arch::from_emulation(emulation).is_none());
    mistake.filter(|_| !is_foreign).map_or_else(|| parser.finish(), Err)
}

/// What Relink understands of a command line that is meant for another linker.
pub fn parse_known(arguments: impl IntoIterator<Item = OsString>) -> Result<Options> {
    Ok(walk(arguments)?.0.options)
}

/// Applies every argument that it can, and returns the first mistake too.
fn walk(arguments: impl IntoIterator<Item = OsString>) -> Result<(Parser, Option<Error>)> {
    let mut arguments = response_file::expand(arguments)?.into_iter();
    let mut parser = Parser::default();
    parser.options.inputs.reserve(arguments.len());
    let may_reproduce = |word: &OsString| {
        word.as_bytes().starts_with(b"--reproduce") || word.as_bytes().starts_with(b"-reproduce")
    };
    if arguments.as_slice().iter().any(may_reproduce) {
        parser.options.arguments = arguments.as_slice().to_vec();
    }
    let mut mistake = None;
    while let Some(argument) = arguments.next() {
        if argument.len() < 2 || !argument.as_bytes().starts_with(b"-") {
            parser.add_input(InputSource::Path(argument.into()));
            continue;
        }
        let (entry, spelling, joined) = match recognize(argument.as_bytes()) {
            Ok(recognized) => recognized,
            Err(error) => {
                mistake.get_or_insert(error);
                continue;
            }
        };
        let separate = if joined.is_none() && entry.needs_value() { arguments.next() } else { None };
        let value = joined.or(separate.as_ref().map(|value| value.as_bytes()));
        mistake = mistake.or(parser.apply(entry, spelling, value).err());
        if parser.is_only_asked() {
            break;
        }
    }
    Ok((parser, mistake))
}

/// An option, its spelling, and any value that is joined to it.
type Recognized<'a> = (&'static Entry, &'a [u8], Option<&'a [u8]>);

fn recognize(argument: &[u8]) -> Result<Recognized<'_>> {
    let unrecognized = || unknown(OsStr::from_bytes(argument));
    let (spelling, value) = split_at_equals(argument);
    let has_two_dashes = spelling.starts_with(b"--");
    let name = &spelling[1 + usize::from(has_two_dashes)..];
    // Long names may have one dash too, but `-omagic` names an output and `-library` a library. Nor does
    // `-L` start any, and a link may have thousands of those.
    if name.len() > 1 && !matches!(argument[1], b'o' | b'l' | b'L') {
        if let Some(entry) = find(name) {
            return Ok((entry, spelling, value));
        }
        match &expansions(name)[..] {
            [] => {}
            [whole] => return Ok((find(whole.as_bytes()).ok_or_else(unrecognized)?, spelling, value)),
            several => {
                let error = Error::new(format!("ambiguous option: {}", spelling.escape_ascii()));
                return Err(error.with_hint(format!("it may be --{}", several.join(" or --"))));
            }
        }
    }
    recognize_letter(argument).ok_or_else(unrecognized)
}

fn recognize_letter(argument: &[u8]) -> Option<Recognized<'_>> {
    let (spelling, value) = argument.split_at(2);
    let entry = find(&spelling[1..])?;
    // Otherwise a misspelt `-export-dynamik` would quietly name an entry point.
    let is_misspelt = entry.value == "SYMBOL" && value.contains(&b'-');
    let is_acceptable = value.is_empty() || !entry.value.is_empty() && !is_misspelt;
    is_acceptable.then_some((entry, spelling, Some(value).filter(|value| !value.is_empty())))
}

fn split_at_equals(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    memchr::memchr(b'=', text).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

fn unknown(option: &OsStr) -> Error {
    let hint = refused::reason(split_at_equals(option.as_bytes()).0).unwrap_or("--help lists the options");
    Error::new(format!("unknown option: {}", option.display())).with_hint(hint)
}

#[derive(Default)]
pub struct Parser {
    pub options: Options,
    pub state: InputState,
    pub saved_states: Vec<InputState>,
    /// Whether `-z execstack` is reported, as an object that asks for such a stack is.
    pub warns_of_z_execstack: bool,
    /// For each open group, the index of its first input.
    open_groups: Vec<usize>,
}

impl Parser {
    fn is_only_asked(&self) -> bool {
        self.options.reports.version_only || self.options.reports.help
    }

    fn apply(&mut self, entry: &Entry, spelling: &[u8], value: Option<&[u8]>) -> Result<()> {
        let option = OsStr::from_bytes(spelling);
        match value {
            None if entry.needs_value() => {
                Err(Error::new(format!("{} needs a value: {}", option.display(), entry.value)))
            }
            Some(_) if entry.value.is_empty() => {
                Err(Error::new(format!("{} takes no value", option.display())))
            }
            _ => (entry.action)(self, Value { option, bytes: value.unwrap_or_default() }),
        }
    }

    pub fn apply_keyword(&mut self, keyword: Value) -> Result<()> {
        let option = [b"-z ", keyword.bytes].concat();
        let (spelling, value) = split_at_equals(&option);
        if let Some(entry) = find(&spelling[1..]) {
            return self.apply(entry, spelling, value);
        }
        if refused::reason(spelling).is_some() {
            return Err(unknown(OsStr::from_bytes(&option)));
        }
        let ignored = format!("unknown keyword ignored: {}", OsStr::from_bytes(&option).display());
        self.options.warnings.push(Diagnostic::warning(ignored));
        Ok(())
    }

    pub fn add_input(&mut self, source: InputSource) {
        self.options.inputs.push(Input { source, state: self.state });
    }

    pub fn add_override(&mut self, path: PathBuf) {
        let state = InputState { overrides: true, ..InputState::default() };
        self.options.inputs.push(Input { source: InputSource::Path(path), state });
    }

    pub fn add_just_symbols(&mut self, path: PathBuf) {
        let state = InputState { just_symbols: true, ..InputState::default() };
        self.options.inputs.push(Input { source: InputSource::Path(path), state });
    }

    pub fn add_rpath(&mut self, path: OsString) {
        if !self.options.settings.rpaths.contains(&path) {
            self.options.settings.rpaths.push(path);
        }
    }

    /// Passes on one of lld's options, which LLVM's plugin spells as `prefix` and then the value.
    pub fn tell_llvm(&mut self, prefix: &str, value: Value) {
        self.options.llvm_options.push(OsString::from_vec([prefix.as_bytes(), value.bytes].concat()));
    }

    /// Takes `PATTERN=FILE`.
    pub fn add_remap(&mut self, value: Value) -> Result<()> {
        let (pattern @ [_, ..], Some(file @ [_, ..])) = split_at_equals(value.bytes) else {
            return Err(value.invalid("PATTERN=FILE"));
        };
        self.options.remaps.push((Glob::new(pattern), OsStr::from_bytes(file).into()));
        Ok(())
    }

    /// Each line has a pattern and a file, with `=` or white space between them. `#` starts a comment.
    pub fn read_remaps(&mut self, path: PathBuf) -> Result<()> {
        for (line, number) in crate::base::text::read_text(&path)?.split(|&byte| byte == b'\n').zip(1..) {
            let line = line.split(|&byte| byte == b'#').next().unwrap_or_default();
            let words = line.split(|&byte| byte == b'=' || byte.is_ascii_whitespace());
            match words.filter(|word| !word.is_empty()).collect::<Vec<_>>()[..] {
                [] => {}
                [pattern, file] => {
                    self.options.remaps.push((Glob::new(pattern), OsStr::from_bytes(file).into()))
                }
                _ => return Err(Error::new(format!("{}:{number}: expected PATTERN=FILE", path.display()))),
            }
        }
        self.options.remap_files.push(path);
        Ok(())
    }

    pub fn add_to_dynamic_list(&mut self, patterns: &[&str]) {
        self.options.settings.has_dynamic_list = true;
        self.options.settings.export_dynamic_symbols.extend(patterns.iter().map(Glob::new));
    }

    pub fn start_group(&mut self) {
        self.open_groups.push(self.options.inputs.len());
    }

    pub fn end_group(&mut self) -> Result<()> {
        let start = self.open_groups.pop().ok_or_else(|| Error::new("--end-group without --start-group"))?;
        self.options.groups.push(start..self.options.inputs.len());
        Ok(())
    }

    pub fn set_lazy(&mut self, lazy: bool) -> Result<()> {
        match (std::mem::replace(&mut self.state.lazy, lazy), lazy) {
            (true, true) => Err(Error::new("--start-lib inside --start-lib")),
            (false, false) => Err(Error::new("--end-lib without --start-lib")),
            _ => Ok(()),
        }
    }

    pub fn pop_state(&mut self) -> Result<()> {
        let saved = self.saved_states.pop().ok_or_else(|| Error::new("--pop-state without --push-state"))?;
        self.state = InputState { lazy: self.state.lazy, ..saved };
        Ok(())
    }

    pub fn set_output_kind(&mut self, kind: OutputKind) -> Result<()> {
        let old = std::mem::replace(&mut self.options.settings.output_kind, kind);
        if old != kind && old != OutputKind::Executable && [old, kind].contains(&OutputKind::Relocatable) {
            return Err(Error::new("-r cannot be used with -shared or -pie"));
        }
        Ok(())
    }

    pub fn set_section_start(&mut self, name: &str, address: u64) {
        let starts = &mut self.options.settings.section_starts;
        starts.retain(|(other, _)| other != name);
        starts.push((name.to_owned(), address));
    }

    pub fn set_flags(&mut self, flags: u32, flags_1: u32, on: bool) {
        let settings = &mut self.options.settings;
        for (word, bits) in [(&mut settings.dynamic_flags, flags), (&mut settings.dynamic_flags_1, flags_1)] {
            *word = if on { *word | bits } else { *word & !bits };
        }
    }

    /// Whether code has pages of its own, and whether every segment has.
    pub fn separate(&mut self, code: bool, segments: bool) {
        self.options.settings.no_separate_code = !code;
        self.options.asks_for_separate_code = code;
        self.options.settings.separate_segments = segments;
    }

    pub fn set_bind_now(&mut self, on: bool) {
        self.options.settings.bind_now = on;
        self.set_flags(object::elf::DF_BIND_NOW, object::elf::DF_1_NOW, on);
    }

    /// Whether undefined symbols are errors in objects, and in shared libraries.
    pub fn set_checks(&mut self, (objects, libraries): (bool, bool)) {
        self.options.settings.no_undefined = Some(objects);
        self.options.settings.no_shlib_undefined = Some(libraries);
    }

    fn finish(self) -> Result<Options> {
        let mut options = self.options;
        options.ends_keeping_initializers = self.state.keep_initializers;
        options.settings.no_rosegment &= !options.asks_for_separate_code;
        let settings = &options.settings;
        if settings.inhibits_common && !settings.is_shared() {
            return Err(Error::new("--no-define-common cannot be used without -shared"));
        }
        if !settings.is_shared() && (!settings.auxiliary.is_empty() || !settings.filters.is_empty()) {
            return Err(Error::new("-f and -F cannot be used without -shared"));
        }
        if self.warns_of_z_execstack && settings.executable_stack == Some(true) {
            let report = settings.executable_stack_report();
            options.warnings.extend(report.diagnostic(|| "-z execstack makes the stack executable".into()));
        }
        if options.retain_symbols_file.is_some() {
            // As in GNU ld, it overrides -s and -S.
            options.settings.strip = crate::options::Strip::None;
        }
        let sysroot = options.sysroot.as_deref();
        for path in options.search_paths.iter_mut().chain(&mut options.rpath_links) {
            if let Some(inside) = under_sysroot(path, sysroot) {
                *path = inside;
            }
        }
        let lists = [
            &mut options.version_scripts,
            &mut options.dynamic_lists,
            &mut options.export_dynamic_symbol_lists,
        ];
        for path in lists.into_iter().flatten().filter(|path| !on_disk(path).exists()) {
            let found = options
                .search_paths
                .iter()
                .map(|folder| folder.join(&*path))
                .find(|path| on_disk(path).is_file());
            if let Some(found) = found {
                *path = found;
            }
        }
        Ok(options)
    }
}

/// Replaces a leading `=` or `$SYSROOT`. `None` if there is neither.
pub fn under_sysroot(path: &Path, sysroot: Option<&Path>) -> Option<PathBuf> {
    let path = path.as_os_str().as_bytes();
    let rest = path.strip_prefix(b"=").or_else(|| path.strip_prefix(b"$SYSROOT"))?;
    let root = sysroot.map_or(&[][..], |root| root.as_os_str().as_bytes());
    Some(OsString::from_vec([root, rest].concat()).into())
}

/// An option's value: empty if it was left out.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    option: &'a OsStr,
    pub bytes: &'a [u8],
}

impl<'a> Value<'a> {
    pub fn invalid(self, expected: &str) -> Error {
        let (option, given) = (self.option.display(), String::from_utf8_lossy(self.bytes));
        Error::new(format!("{option}: expected {expected}, not '{given}'"))
    }

    pub fn word(self) -> OsString {
        OsStr::from_bytes(self.bytes).to_owned()
    }

    pub fn path(self) -> PathBuf {
        self.word().into()
    }

    pub fn text(self) -> Result<String> {
        String::from_utf8(self.bytes.to_vec()).map_err(|_| self.invalid("UTF-8 text"))
    }

    /// Text in which `%2C` or `%[comma]` stands for a character that `-Wl,` or a shell would take for its
    /// own. Any other `%` stands for itself.
    pub fn percent_decoded(self) -> Result<String> {
        const NAMED: [(&str, u8); 5] =
            [("[comma]", b','), ("[lbrace]", b'{'), ("[quot]", b'"'), ("[rbrace]", b'}'), ("[space]", b' ')];
        let escape = |text: &[u8]| {
            let digits = text.get(..2).filter(|digits| digits.iter().all(u8::is_ascii_hexdigit));
            let numbered = digits.and_then(|digits| from_digits(digits, 16)).map(|byte| (byte as u8, 2));
            let named = NAMED.iter().find(|(name, _)| text.starts_with(name.as_bytes()));
            numbered.or(named.map(|(name, byte)| (*byte, name.len())))
        };
        let mut pieces = self.bytes.split(|&byte| byte == b'%');
        let mut decoded = pieces.next().unwrap_or_default().to_vec();
        for piece in pieces {
            let (byte, length) = escape(piece).unwrap_or((b'%', 0));
            decoded.push(byte);
            decoded.extend_from_slice(&piece[length..]);
        }
        let text = String::from_utf8(decoded).ok().filter(|text| !text.contains('\0'));
        text.ok_or_else(|| self.invalid("UTF-8 text without NUL"))
    }

    pub fn split(self, separators: &'a [u8]) -> impl Iterator<Item = Self> {
        let parts = self.bytes.split(|byte| separators.contains(byte)).filter(|part| !part.is_empty());
        parts.map(move |bytes| Self { bytes, ..self })
    }

    /// A number as C writes it.
    pub fn number<T: TryFrom<u64>>(self) -> Result<T> {
        let number = match self.bytes {
            [b'0', b'x' | b'X', digits @ ..] => from_digits(digits, 16),
            [b'0', ..] => from_digits(self.bytes, 8),
            _ => from_digits(self.bytes, 10),
        };
        number.and_then(|number| number.try_into().ok()).ok_or_else(|| self.invalid("a number in range"))
    }

    /// Addresses are hexadecimal, with or without `0x`.
    pub fn address(self) -> Result<u64> {
        let ([b'0', b'x' | b'X', digits @ ..] | digits) = self.bytes;
        from_digits(digits, 16).ok_or_else(|| self.invalid("a hexadecimal address"))
    }

    pub fn named_address(self) -> Result<(String, u64)> {
        let (name, Some(address)) = split_at_equals(self.bytes) else {
            return Err(self.invalid("SECTION=ADDRESS"));
        };
        Ok((Self { bytes: name, ..self }.text()?, Self { bytes: address, ..self }.address()?))
    }

    /// `default` if it was left out.
    pub fn number_or(self, default: u64) -> Result<u64> {
        if self.bytes.is_empty() { Ok(default) } else { self.number() }
    }

    pub fn call_padding(self) -> Result<Option<CallPadding>> {
        let (is_suffix, byte) =
            match (self.bytes.strip_prefix(b"prefix-"), self.bytes.strip_prefix(b"suffix-")) {
                (Some(b"addr"), _) => return Ok(None),
                (_, Some(b"nop")) => (true, 0x90),
                (Some(bytes), _) => (false, Self { bytes, ..self }.number()?),
                (_, Some(bytes)) => (true, Self { bytes, ..self }.number()?),
                _ => return Err(self.invalid("prefix-addr, suffix-nop, prefix-BYTE or suffix-BYTE")),
            };
        Ok(Some(CallPadding { byte, is_suffix }))
    }

    pub fn report_or_warning(self, levels: &[(&str, Report)]) -> Result<Report> {
        if self.bytes.is_empty() { Ok(Report::Warning) } else { self.choice(levels) }
    }

    pub fn page_size(self) -> Result<u64> {
        let size = Some(self.number::<u64>()?).filter(|size| size.is_power_of_two() && *size <= 1 << 32);
        size.ok_or_else(|| self.invalid("a power of two, at most 4 GiB"))
    }

    pub fn thread_count(self) -> Result<Option<std::num::NonZeroUsize>> {
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let count = std::num::NonZeroUsize::new(self.number()?).filter(|count| count.get() <= 4096);
        count.map(Some).ok_or_else(|| self.invalid("a number from 1 to 4096"))
    }

    pub fn choice<T: Clone>(self, choices: &[(&str, T)]) -> Result<T> {
        let chosen = choices.iter().find(|(name, _)| name.as_bytes() == self.bytes);
        chosen.map(|(_, choice)| choice.clone()).ok_or_else(|| {
            let names: Vec<_> =
                choices.iter().map(|(name, _)| *name).filter(|name| !name.is_empty()).collect();
            self.invalid(&format!("one of {}", names.join(", ")))
        })
    }

    pub fn build_id(self) -> Result<BuildId> {
        let bytes = match self.bytes {
            b"none" => return Ok(BuildId::None),
            b"uuid" => return Ok(BuildId::Uuid),
            b"fast" => return Ok(BuildId::Hash(8)),
            b"md5" => return Ok(BuildId::Hash(16)),
            b"" | b"sha1" | b"tree" => return Ok(BuildId::Hash(20)),
            b"sha256" => return Ok(BuildId::Hash(32)),
            [b'0', b'x' | b'X', digits @ ..] => {
                let digits: Vec<u8> = digits.iter().copied().filter(|byte| !b"-:".contains(byte)).collect();
                relink_script::hexadecimal_bytes(&digits).filter(|_| digits.len().is_multiple_of(2))
            }
            _ => None,
        };
        let expected = "none, fast, md5, sha1, sha256, uuid, or 0x and pairs of digits";
        bytes.map(BuildId::Fixed).ok_or_else(|| self.invalid(expected))
    }
}

fn from_digits(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
