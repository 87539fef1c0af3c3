//! Turns the command line into a list of files: searches for libraries, and follows the scripts
//! and thin archives that name further files.

use super::cpu::{choose_arch, names_another_format};
use super::dependencies::{self, dynamic_info};
use super::{Format, InputFile, Stamp, archive, cpu_of, read_text, synthetic_object};
use crate::base::key::Key;
use crate::base::replay::on_disk;
use crate::base::timing::Timed;
use crate::options::{InputSource, InputState, Options, under_sysroot};
use foldhash::{HashMap, HashMapExt, HashSet};
use rayon::prelude::*;
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use relink_elf::runtime::is_runtime_library;
use relink_script::{
    self as script, Command, Content, FilePattern, Glob, InputSections, Insert, ScriptInput,
};
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How deep scripts and thin archives may name one another.
const MAX_NESTING: usize = 32;
/// How many scripts and thin archives one link may read.
const MAX_EXPANSIONS: usize = 100_000;

pub struct Inputs {
    /// Objects, archives and shared libraries in link order. An archive or library that is named twice is
    /// listed once.
    pub files: Vec<&'static InputFile>,
    /// The commands of all scripts, except those that name inputs or search folders.
    pub commands: Vec<Command>,
    /// The scripts and thin archives that were read.
    pub followed: Vec<PathBuf>,
    /// The signatures of the COMDAT groups that link-time optimization has replaced, and that no file keeps.
    pub replaced_groups: Vec<Key>,
}

impl Inputs {
    /// About how many bytes a full link reads. Of a shared library, that is only the symbols.
    pub fn size(&self) -> u64 {
        self.files
            .iter()
            .map(|file| file.stamp.size / if file.format == Format::Shared { 8 } else { 1 })
            .sum()
    }

    /// The same with further libraries, which come after all that the command line names.
    pub fn with_libraries(&self, libraries: Vec<&'static InputFile>) -> Self {
        let is_replaced = |file: &InputFile| {
            libraries.iter().any(|library| library.stamp.identity() == file.stamp.identity())
        };
        let (indirect, given): (Vec<&'static InputFile>, Vec<_>) =
            self.files.iter().partition(|file| file.state.indirect);
        let indirect: Vec<_> = indirect.into_iter().filter(|file| !is_replaced(file)).collect();
        let files = [given, libraries, indirect].concat();
        Self {
            files,
            commands: self.commands.clone(),
            followed: self.followed.clone(),
            replaced_groups: self.replaced_groups.clone(),
        }
    }

    /// Refuses an output that would replace a file which the command line names as an input.
    pub fn check_against(&self, output: &Path) -> Result<()> {
        let Ok(metadata) = std::fs::symlink_metadata(output) else { return Ok(()) };
        let identity = Stamp::new(&metadata).identity();
        let is_output = |file: &&&InputFile| {
            !file.was_searched
                && file.stamp.identity() == identity
                && file.path.canonicalize().ok() == output.canonicalize().ok()
        };
        let clash = self.files.iter().find(is_output);
        clash.map_or(Ok(()), |file| Err(Error::in_file(&file.path, "it is both an input and the output")))
    }

    /// Makes objects of the inputs after `-b binary` and `--just-symbols`.
    fn make_synthetic_objects(&mut self, options: &Options) -> Result<()> {
        let is_raw = |file: &InputFile| file.state.binary || file.state.just_symbols;
        if !self.files.iter().any(|file| is_raw(file)) {
            return Ok(());
        }
        let Ok(arch) = choose_arch(&options.settings, self)? else { return Ok(()) };
        for file in self.files.iter_mut().filter(|file| is_raw(file)) {
            let make =
                if file.state.binary { synthetic_object::of_raw } else { synthetic_object::of_symbols };
            let bytes = make(arch, file)?.into();
            *file = Box::leak(Box::new(InputFile {
                path: file.path.clone(),
                later_turns: Vec::new(),
                bytes,
                ..**file
            }));
        }
        Ok(())
    }
}

/// Gives the format of a file that an earlier link has seen, so that it need not be opened.
pub type KnownFormats<'a> = &'a (dyn Fn(&Stamp) -> Option<Format> + Sync);

pub fn locate(options: &Options, known: KnownFormats) -> Result<Inputs> {
    let mut locator = Locator {
        options,
        known,
        arch: options.settings.emulation.as_deref().and_then(Arch::from_emulation),
        search_paths: options.search_paths.clone(),
        files: Vec::with_capacity(options.inputs.len()),
        positions: HashMap::new(),
        commands: Vec::new(),
        followed: Vec::new(),
        open: Vec::new(),
        turn: 0,
        archives: Vec::new(),
        pattern_files: Vec::new(),
    };
    let mut problems = Vec::new();
    // Overrides come first, so that no archive member is loaded for what they define.
    let (overrides, others): (Vec<_>, Vec<_>) =
        options.inputs.iter().enumerate().partition(|(_, input)| input.state.overrides);
    let inputs = [overrides, others].concat();
    let probed = inputs.par_iter().with_min_len(16).timed().map(|(_, input)| match &input.source {
        InputSource::Path(path) => {
            options.remapped(path).map(|path| locator.probe_named(path, input.state, None)).transpose()
        }
        _ => Ok(None),
    });
    let mut archives_before = vec![0; inputs.len()];
    for (&(index, input), probed) in inputs.iter().zip(probed.collect::<Vec<_>>()) {
        archives_before[index] = locator.archives.len();
        let outcome = match &input.source {
            InputSource::Path(_) => probed.and_then(|file| file.map_or(Ok(()), |file| locator.add(file))),
            InputSource::Library(name) => locator.add_library(name, input.state),
            InputSource::Script(path) => locator.add_layout(path, input.state),
        };
        problems.extend(outcome.err().into_iter().flat_map(Error::into_diagnostics));
        locator.open.clear();
        let ended = options.groups.iter().filter(|group| group.end == index + 1 && !group.is_empty());
        ended.for_each(|group| locator.end_group(archives_before[group.start]));
    }
    if !problems.is_empty() {
        // If the link is for an unsupported CPU, these errors mean nothing. The caller reports the CPU
        // instead.
        let inputs = locator.finish();
        let is_foreign =
            !inputs.files.is_empty() && matches!(choose_arch(&options.settings, &inputs), Ok(Err(_)));
        return if is_foreign { Ok(inputs) } else { Err(problems.into()) };
    }
    let has_layout =
        locator.commands.iter().any(|command| matches!(command, Command::Sections { insert: None, .. }));
    if let Some(path) = options.default_script.as_ref().filter(|_| !has_layout) {
        locator.add_layout(path, InputState::default())?;
    }
    if let Some(path) = &options.section_ordering_file {
        locator.commands.push(script::parse_section_order(path, &read_text(path)?)?);
        locator.followed.push(path.clone());
    }
    locator.add_files_of_patterns()?;
    if options.ends_keeping_initializers {
        crate::input::locate::widen_if_trailing(&mut locator.files);
    }
    let lent = InputState { lends_dependencies: true, ..InputState::default() };
    locator.add_dependencies(lent, |file| file.state.lends_dependencies);
    if dependencies::are_wanted(options) {
        let indirect = InputState { indirect: true, ..InputState::default() };
        locator.add_dependencies(indirect, |file| !dependencies::is_system_library(options, &file.path));
    }
    let mut inputs = locator.finish();
    inputs.make_synthetic_objects(options)?;
    Ok(inputs)
}

struct Locator<'a> {
    options: &'a Options,
    known: KnownFormats<'a>,
    /// From `-m`, or else from the files so far. A search passes over libraries for other CPUs.
    arch: Option<Arch>,
    search_paths: Vec<PathBuf>,
    files: Vec<InputFile>,
    /// Where in `files` each archive, library and lazy object is.
    positions: HashMap<(u64, u64), usize>,
    commands: Vec<Command>,
    followed: Vec<PathBuf>,
    /// The scripts and thin archives that are being read.
    open: Vec<(u64, u64)>,
    /// See [`InputFile::turn`].
    turn: u32,
    /// The identity of each archive and thin archive's member, whenever it is named.
    archives: Vec<(u64, u64)>,
    /// The files that section patterns name without wildcards, each with the place of its script in `files`.
    pattern_files: Vec<(PathBuf, usize)>,
}

impl Locator<'_> {
    fn finish(self) -> Inputs {
        Inputs {
            files: self.files.leak().iter().collect(),
            commands: self.commands,
            followed: self.followed,
            replaced_groups: Vec::new(),
        }
    }

    fn probe(&self, path: PathBuf, state: InputState, was_searched: bool) -> io::Result<InputFile> {
        let metadata = std::fs::metadata(on_disk(&path))?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let stamp = Stamp::new(&metadata);
        // Compilers' drivers name their libraries several times.
        let listed = self.positions.get(&stamp.identity()).and_then(|&position| self.files.get(position));
        let known = listed.map(|file| file.format).or_else(|| (self.known)(&stamp));
        let mut head = Vec::with_capacity(Format::HEAD);
        if known.is_none() && stamp.size > 0 {
            File::open(on_disk(&path))?.take(Format::HEAD as u64).read_to_end(&mut head)?;
        }
        let is_raw = state.binary || state.just_symbols;
        let format = if is_raw { Format::Object } else { known.unwrap_or_else(|| Format::of(&head)) };
        let file = InputFile {
            path,
            thin_archive: None,
            member: None,
            state,
            stamp,
            format,
            was_searched,
            turn: 0,
            later_turns: Vec::new(),
            bytes: Default::default(),
        };
        let is_passed_over = was_searched && known.is_none() && !self.suits_cpu(&file, &head);
        if is_passed_over { Err(io::ErrorKind::NotFound.into()) } else { Ok(file) }
    }

    fn suits_cpu(&self, file: &InputFile, head: &[u8]) -> bool {
        let Some(arch) = self.arch else { return true };
        let head = match file.format {
            // A pipe has no size, and can be read only once.
            Format::Script if file.stamp.size > 0 => return !names_another_format(file, arch),
            // Debian's picolibc has a 64-bit placeholder in each 32-bit `libm.a`.
            Format::Archive if archive::has_empty_index(file) => return true,
            Format::Archive | Format::ThinArchive => archive::first_member(file).unwrap_or_default(),
            _ => head,
        };
        Format::of(head) != Format::Foreign && cpu_of(head).is_none_or(|cpu| cpu == Ok(arch))
    }

    /// Without `-m`, the first input that has a CPU decides.
    fn learn_arch(&mut self) {
        if self.arch.is_none() {
            let cpu = |file: &InputFile| match file.format {
                Format::Archive => cpu_of(archive::first_member(file)?),
                _ => cpu_of(file.bytes().ok()?),
            };
            let mut files = self.files.iter().filter(|file| !file.state.binary);
            self.arch = files.find_map(cpu).and_then(Result::ok);
        }
    }

    fn add_path(
        &mut self,
        path: &Path,
        state: InputState,
        thin_archive: Option<&'static Path>,
    ) -> Result<()> {
        let Some(path) = self.options.remapped(path) else { return Ok(()) };
        self.add(self.probe_named(path, state, thin_archive)?)
    }

    fn probe_named(
        &self,
        path: &Path,
        state: InputState,
        thin_archive: Option<&'static Path>,
    ) -> Result<InputFile> {
        let cannot_open = |cause| {
            let error = Error::new(format!("cannot open {}: {cause}", path.display())).into_final();
            thin_archive
                .iter()
                .fold(error, |error, archive| error.with_note(format!("named by {}", archive.display())))
        };
        let file = self.probe(path.to_owned(), state, false).map_err(cannot_open)?;
        Ok(InputFile { thin_archive, ..file })
    }

    fn add_library(&mut self, name: &OsStr, state: InputState) -> Result<()> {
        self.learn_arch();
        let spell = |ending: &str| OsString::from_iter([OsStr::new("lib"), name, OsStr::new(ending)]);
        let file_names = match name.as_bytes().strip_prefix(b":") {
            Some(whole) => vec![OsStr::from_bytes(whole).to_owned()],
            None if state.static_only || self.options.settings.is_relocatable() => vec![spell(".a")],
            None => vec![spell(".so"), spell(".a")],
        };
        let found = self.folders().find_map(|folder| {
            file_names.iter().find_map(|file_name| self.probe(folder.join(file_name), state, true).ok())
        });
        // The error is not final: the link may go to another linker, which may have more folders built in.
        let missing = || {
            self.options.ask_error_script("missing-lib", &[b"-l", name.as_bytes()].concat());
            Error::new(format!("unable to find library -l{}", name.display()))
                .with_hint("install the library, or name its folder with -L")
        };
        let found = found.ok_or_else(missing)?;
        if self.options.remapped(&found.path) == Some(&found.path) {
            self.add(found)
        } else {
            self.add_path(&found.path, state, None)
        }
    }

    /// The given folders, then the system's.
    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let arch = self.arch.or(Arch::host()).filter(|_| !self.options.only_given_search_paths);
        let system = arch.into_iter().flat_map(Arch::library_folders);
        self.search_paths.iter().cloned().chain(system.map(|folder| self.options.in_sysroot(&folder)))
    }

    /// Appends the libraries that the chosen shared libraries need, and that the command line does not name.
    fn add_dependencies(&mut self, state: InputState, is_chosen: impl Fn(&InputFile) -> bool) {
        let options = self.options;
        let is_followed = |file: &InputFile| file.format == Format::Shared && is_chosen(file);
        let followed = self.files.iter().filter(|file| is_followed(file));
        let mut pending: VecDeque<_> =
            followed.filter_map(|file| Some((file.path.clone(), dynamic_info(file)?))).collect();
        if pending.is_empty() {
            return;
        }
        self.learn_arch();
        let shared = self.files.iter().filter(|file| file.format == Format::Shared);
        let mut known: HashSet<Vec<u8>> =
            shared.filter_map(|file| Some(file.path.file_name()?.as_bytes().to_vec())).collect();
        known.extend(pending.iter().filter_map(|(_, needs)| Some(needs.soname?.to_vec())));

        let state = InputState { as_needed: true, ..state };
        while let Some((user, needs)) = pending.pop_front() {
            for &name in needs.needed.iter().filter(|name| known.insert(name.to_vec())) {
                let open = |folder: PathBuf| {
                    let file = self.probe(folder.join(OsStr::from_bytes(name)), state, true).ok()?;
                    (file.format == Format::Shared).then_some(file)
                };
                // A name with a slash is a path, and is not searched for.
                let found = if name.contains(&b'/') {
                    open(PathBuf::new())
                } else {
                    dependencies::folders(options, self.arch, &user, needs.run_path)
                        .chain(self.folders())
                        .find_map(open)
                };
                let is_new = |file: &InputFile| !self.positions.contains_key(&file.stamp.identity());
                let Some(file) = found.filter(is_new) else { continue };
                let Some(further) = dynamic_info(&file) else { continue };
                pending.extend(is_followed(&file).then(|| (file.path.clone(), further)));
                self.positions.insert(file.stamp.identity(), self.files.len());
                self.files.push(file);
            }
        }
    }

    /// Has the archives from this one on searched again.
    fn end_group(&mut self, first_archive: usize) {
        self.turn += 1;
        for identity in self.archives.iter().skip(first_archive) {
            self.files[self.positions[identity]].later_turns.push(self.turn);
        }
    }

    fn add(&mut self, mut file: InputFile) -> Result<()> {
        let continues_library = file.state.lazy && self.files.last().is_some_and(|last| last.state.lazy);
        self.turn += u32::from(file.thin_archive.is_none() && !continues_library);
        file.turn = self.turn;
        match file.format {
            Format::Script if file.thin_archive.is_some() => return Ok(()),
            Format::Script => {
                let known = self.commands.len();
                self.follow_script(&file.path, file.stamp, file.state)?;
                // Only `-T` replaces the default layout.
                for command in &mut self.commands[known..] {
                    if let Command::Sections { insert, .. } = command {
                        insert.get_or_insert(Insert::Last);
                    }
                }
                return Ok(());
            }
            Format::ThinArchive => return self.follow_thin_archive(file),
            Format::Shared if file.state.static_only => {
                return Err(Error::in_file(&file.path, "attempted static link of a shared library"));
            }
            _ => {}
        }
        if file.format != Format::Object || file.thin_archive.is_some() {
            let position = *self.positions.entry(file.stamp.identity()).or_insert(self.files.len());
            self.archives.extend((file.format != Format::Shared).then_some(file.stamp.identity()));
            if let Some(first) = self.files.get_mut(position) {
                first.later_turns.push(self.turn);
                first.state.whole_archive |= file.state.whole_archive;
                first.state.keep_initializers |= file.state.keep_initializers;
                first.state.lends_dependencies |= file.state.lends_dependencies;
                first.state.as_needed &= file.state.as_needed;
                return Ok(());
            }
        }
        self.files.push(file);
        Ok(())
    }

    fn enter(&mut self, path: &Path, stamp: Stamp) -> Result<()> {
        if self.open.contains(&stamp.identity()) {
            return Err(Error::in_file(path, "it includes itself"));
        }
        if self.open.len() == MAX_NESTING || self.followed.len() >= MAX_EXPANSIONS {
            let limits = format!("{MAX_NESTING} deep and {MAX_EXPANSIONS} in all");
            return Err(Error::in_file(
                path,
                format!("too many scripts and thin archives: the limit is {limits}"),
            ));
        }
        self.open.push(stamp.identity());
        self.followed.push(path.to_owned());
        Ok(())
    }

    fn follow_thin_archive(&mut self, file: InputFile) -> Result<()> {
        self.enter(&file.path, file.stamp)?;
        let file: &'static InputFile = Box::leak(Box::new(file));
        for member in archive::thin_members(file)? {
            self.add_path(&member, file.state, Some(&file.path))?;
        }
        self.open.pop();
        Ok(())
    }

    /// Finds a file that a script or `-T` names: beside the script, in the working folder, or in a library
    /// folder.
    fn find_named(&self, name: &Path, script: Option<&Path>) -> PathBuf {
        self.find_suitable(name, script, |path| on_disk(path).is_file())
    }

    fn find_suitable(&self, name: &Path, script: Option<&Path>, suits: impl Fn(&Path) -> bool) -> PathBuf {
        if let Some(path) = under_sysroot(name, self.options.sysroot.as_deref()) {
            return path;
        }
        if name.is_absolute() {
            let is_inside = |(script, sysroot): (&Path, &PathBuf)| {
                Some(on_disk(script).canonicalize().ok()?.starts_with(on_disk(sysroot).canonicalize().ok()?))
            };
            let is_rooted = script.zip(self.options.sysroot.as_ref()).and_then(is_inside) == Some(true);
            return if is_rooted { self.options.in_sysroot(name) } else { name.to_owned() };
        }
        let nearby = script.and_then(Path::parent).into_iter().chain([Path::new("")]).map(Path::to_owned);
        let mut candidates = nearby.chain(self.folders()).map(|folder| folder.join(name));
        candidates.find(|path| suits(path)).unwrap_or_else(|| name.to_owned())
    }

    fn add_layout(&mut self, name: &Path, state: InputState) -> Result<()> {
        let path = self.find_named(name, None);
        let metadata = std::fs::metadata(on_disk(&path));
        let metadata = metadata
            .map_err(|cause| Error::new(format!("cannot open the script {}: {cause}", path.display())))?;
        self.follow_script(&path, Stamp::new(&metadata), state)
    }

    fn follow_script(&mut self, path: &Path, stamp: Stamp, state: InputState) -> Result<()> {
        self.enter(path, stamp)?;
        let text = read_text(path)?;
        let mut included = Vec::new();
        let script = script::parse(path, &text, &mut |name| {
            let found = self.find_named(name, Some(path));
            let text = read_text(&found)?;
            included.push(found.clone());
            Ok((found, text))
        })?;
        self.followed.append(&mut included);
        for command in script.commands {
            match command {
                Command::Inputs(inputs) => {
                    let first_archive = self.archives.len();
                    inputs.iter().try_for_each(|input| self.add_script_input(input, path, state))?;
                    self.end_group(first_archive);
                }
                Command::Startup(name) => {
                    self.insert_path(&self.find_named(&name, Some(path)), state, 0)?;
                }
                Command::SearchDir(_) if self.options.only_given_search_paths => {}
                Command::SearchDir(folder) => self.search_paths.push(self.find_named(&folder, None)),
                other => {
                    let placing = other.output_sections().filter(|section| !section.is_discard());
                    let names = placing.flat_map(|section| section.inputs()).filter_map(exact_file);
                    self.pattern_files.extend(names.map(|name| (name.to_owned(), self.files.len())));
                    self.commands.push(other);
                }
            }
        }
        self.open.pop();
        Ok(())
    }

    /// Adds a file before those from `place` on.
    fn insert_path(&mut self, path: &Path, state: InputState, place: usize) -> Result<()> {
        let count = self.files.len();
        self.add_path(path, state, None)?;
        let added = self.files.len() - count;
        self.files[count..].iter_mut().for_each(|file| file.turn = 0);
        self.files[place..].rotate_right(added);
        for position in self.positions.values_mut().filter(|position| **position >= place) {
            *position = if *position < count { *position + added } else { *position - count + place };
        }
        Ok(())
    }

    /// Loads the files that only a section pattern names, as in `startup.o(.text)`. A name that is no file may still
    /// match an archive member.
    fn add_files_of_patterns(&mut self) -> Result<()> {
        let mut seen = HashSet::default();
        let mut named = std::mem::take(&mut self.pattern_files);
        named.retain(|(name, _)| seen.insert(name.clone()));
        for (name, place) in named.into_iter().rev() {
            if self.files.iter().any(|file| file.path.as_os_str() == name.as_os_str()) {
                continue;
            }
            let Ok(found) = self.probe(self.find_named(&name, None), InputState::default(), true) else {
                continue;
            };
            let known = self.files.iter().find(|file| file.stamp.identity() == found.stamp.identity());
            let path = known.map_or(&found.path, |known| &known.path).clone();
            match found.format {
                _ if known.is_some() => {}
                Format::Object | Format::Bitcode => self.insert_path(&path, found.state, place)?,
                // Only what no other input defines is to come from it.
                Format::Archive | Format::ThinArchive => self.add(found)?,
                _ => continue,
            }
            for section in self.commands.iter_mut().flat_map(Command::output_sections_mut) {
                for content in &mut section.contents {
                    if let Content::Input(input) = content
                        && exact_file(input) == Some(&name)
                    {
                        input.file = FilePattern::Name(Glob::literal(path.as_os_str().as_bytes()));
                    }
                }
            }
        }
        Ok(())
    }

    fn add_script_input(&mut self, input: &ScriptInput, script: &Path, state: InputState) -> Result<()> {
        let state = InputState { as_needed: state.as_needed || input.as_needed, ..state };
        let outcome = if input.is_library {
            self.add_library(&input.name, state)
        } else {
            self.learn_arch();
            let suits = |path: &Path| self.probe(path.to_owned(), state, true).is_ok();
            let path = self.find_suitable(Path::new(&input.name), Some(script), suits);
            self.add_path(&path, state, None)
        };
        outcome.map_err(|error| error.with_note(format!("named by {}", script.display())))
    }
}

fn exact_file(input: &InputSections) -> Option<&Path> {
    let FilePattern::Name(name) = &input.file else { return None };
    Some(Path::new(OsStr::from_bytes(name.exact()?)))
}

/// If `--keep-initializers` applies to none of the user's archives, applies it to all. Cargo and many
/// makefiles can put an option only after the libraries.
pub(crate) fn widen_if_trailing(files: &mut [InputFile]) {
    let is_archived =
        |file: &InputFile| file.format == Format::Archive || file.thin_archive.is_some() || file.state.lazy;
    // A compiler names its runtime by absolute paths, which tells it from a project's own `libutil.a`.
    let is_runtime = |file: &InputFile| file.path.is_absolute() && is_runtime_library(&file.path);
    if !files.iter().any(|file| file.state.keep_initializers && is_archived(file) && !is_runtime(file)) {
        files
            .iter_mut()
            .filter(|file| is_archived(file))
            .for_each(|file| file.state.keep_initializers = true);
    }
}
