//! Finds the modules of a run: in the descriptions of CTest and Cargo, and by reading the files of folders.

use crate::launch::Launcher;
use crate::module::{Framework, Kind, Module, Whole};
use crate::project::{self, Description};
use crate::traits::Traits;
use anyhow::{Context, Result, bail};
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;
use wildmatch::WildMatch;

/// What to do with the files that are found. A pattern matches a file's name or its path.
pub struct Search<'a> {
    pub launcher: &'a Launcher,
    /// The files and folders to leave out.
    pub excluded: &'a [String],
    /// The programs to run as one test each.
    pub whole: &'a [String],
    pub ctest_arguments: &'a [String],
    pub cargo_arguments: &'a [String],
}

#[derive(Default)]
pub struct Found {
    pub modules: Vec<Module>,
    pub not_run: Vec<NotRun>,
    /// The given paths that hold no module.
    pub empty_paths: Vec<PathBuf>,
}

/// An executable in a folder that no module stands for.
pub struct NotRun {
    pub path: PathBuf,
    /// Why it looks like a test program, if it does.
    pub suspicion: Option<String>,
}

/// Not `same_file::Handle`, which holds its file open: there may be more modules than descriptors.
type Identity = Option<(u64, u64)>;

fn identity(path: &Path) -> Identity {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Search<'_> {
    /// The modules that `paths` name or hold, each once.
    pub fn run(&self, paths: &[PathBuf]) -> Result<Found> {
        let mut finder = Finder { search: self, found: Found::default(), seen: HashSet::new() };
        for path in paths {
            let count = if path.is_dir() { finder.folder(path)? } else { finder.file(path)? };
            finder.found.empty_paths.extend((count == 0).then(|| path.clone()));
        }
        let Finder { mut found, mut seen, .. } = finder;
        found.not_run.retain(|file| seen.insert(identity(&file.path)));
        Ok(found)
    }
}

struct Finder<'a> {
    search: &'a Search<'a>,
    found: Found,
    /// The modules' files, and the files that describe projects.
    seen: HashSet<Identity>,
}

/// A project within the folder that is being searched.
struct Project {
    folder: PathBuf,
    /// The names of the files that its tests mention.
    mentioned: HashSet<OsString>,
    is_cmake: bool,
}

/// The methods that add modules return how many they met, including those that were known already.
impl Finder<'_> {
    /// A file that the user named is run even with no sign of tests: they may be behind a script, or in
    /// the libraries that it needs.
    fn file(&mut self, path: &Path) -> Result<usize> {
        let traits = Traits::of(path)?;
        if let Some(description) = self.describe(path)? {
            return Ok(self.add_project(path, description.modules));
        }
        let kind = match traits.kind {
            Some(kind) => kind,
            None if traits.is_library => Kind::Library,
            None if is_executable(path) || !self.search.launcher.runner.is_empty() => {
                Kind::Framework(Framework::GoogleTest)
            }
            None => bail!("{} is not a program or a shared library", path.display()),
        };
        self.add_file(path.to_owned(), traits, kind)
    }

    fn folder(&mut self, folder: &Path) -> Result<usize> {
        let suppliers: Vec<_> = self.search.launcher.suppliers().map(|path| identity(path)).collect();
        let (mut count, mut projects) = (0, Vec::<Project>::new());
        let mut entries = WalkDir::new(folder).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry.with_context(|| format!("cannot search {}", folder.display()))?;
            let (path, is_top) = (entry.path(), entry.depth() == 0);
            projects.retain(|project| path.starts_with(&project.folder));
            if !is_top && self.is_left_out(path, &projects) {
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
            } else if is_top || entry.file_type().is_dir() {
                // CTest's description takes in the subfolders. Crates below the top may be others' code.
                let is_in_cmake = projects.iter().any(|project| project.is_cmake);
                for (name, is_read) in [(project::CTEST_FILE, !is_in_cmake), (project::CARGO_FILE, is_top)] {
                    let file = path.join(name);
                    if is_read
                        && file.is_file()
                        && let Some(Description { modules, mentioned }) = self.describe(&file)?
                    {
                        count += self.add_project(&file, modules);
                        projects.push(Project {
                            folder: path.to_owned(),
                            mentioned,
                            is_cmake: name == project::CTEST_FILE,
                        });
                    }
                }
            } else if path.is_file()
                && (is_executable(path) || path.extension().is_some_and(|end| end == "so" || end == "elf"))
                && !suppliers.contains(&identity(path))
            {
                count += self.examine(path, !projects.is_empty())?;
            }
        }
        Ok(count)
    }

    fn is_left_out(&self, path: &Path, projects: &[Project]) -> bool {
        let name = path.file_name().unwrap_or_default();
        let is_projects_own = |project: &Project| {
            if project.is_cmake {
                // With arguments, CTest may have left programs out on purpose.
                !self.search.ctest_arguments.is_empty()
                    || (project.mentioned.contains(name) && !path.is_dir())
            } else {
                // Cargo's target folder, whose test programs it has described or has replaced.
                ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|mark| path.join(mark).exists())
            }
        };
        // Hidden folders hold other tools' state, and CMakeFiles holds probes.
        name.as_encoded_bytes().starts_with(b".")
            || name == "CMakeFiles"
            || matches(self.search.excluded, path)
            || projects.iter().any(is_projects_own)
    }

    fn examine(&mut self, path: &Path, is_in_project: bool) -> Result<usize> {
        let traits = Traits::of(path)?;
        let is_whole = !traits.is_inert && matches(self.search.whole, path);
        if let Some(kind) = traits.kind.or(is_whole.then_some(Kind::Whole)) {
            return self.add_file(path.to_owned(), traits, kind);
        }
        if !traits.is_inert && is_executable(path) {
            // A project has said which programs are its tests, and their helpers have such names too.
            let by_name =
                || (!is_in_project && has_name_of_test(path)).then(|| "it is named like one".into());
            let suspicion = traits.other_framework.map(|name| format!("it uses {name}")).or_else(by_name);
            self.found.not_run.push(NotRun { path: path.to_owned(), suspicion });
        }
        Ok(0)
    }

    fn add_file(&mut self, path: PathBuf, traits: Traits, kind: Kind) -> Result<usize> {
        if self.seen.insert(identity(&path)) {
            let mut module = traits.module(path, kind);
            if kind != Kind::Library && matches(self.search.whole, &module.path) {
                module.kind = Kind::Whole;
                module.whole = Some(Whole {
                    name: module.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                    command: vec![std::path::absolute(&module.path)?.into()],
                    is_own_program: true,
                    ..Whole::default()
                });
            }
            self.found.modules.push(module);
        }
        Ok(1)
    }

    /// `None` unless `file` has the name of a project's description.
    fn describe(&self, file: &Path) -> Result<Option<Description>> {
        let folder = file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let description = match file.file_name().and_then(|name| name.to_str()) {
            Some(project::CTEST_FILE) => project::ctest(folder, self.search.ctest_arguments),
            Some(project::CARGO_FILE) => project::cargo(folder, self.search.cargo_arguments),
            _ => return Ok(None),
        };
        description.map(Some).with_context(|| format!("cannot read the tests of {}", file.display()))
    }

    fn add_project(&mut self, file: &Path, mut modules: Vec<Module>) -> usize {
        let program = |module: &Module| match &module.whole {
            Some(whole) if module.kind == Kind::Whole => whole.command.first().map(PathBuf::from),
            _ => Some(module.path.clone()),
        };
        modules.retain(|module| !program(module).is_some_and(|path| matches(self.search.excluded, &path)));
        let count = modules.len();
        if self.seen.insert(identity(file)) {
            for mut module in modules {
                if module.kind != Kind::Whole && !self.seen.insert(identity(&module.path)) {
                    // It was met as a bare file, but the project knows better how to run it.
                    let file = identity(&module.path);
                    self.found
                        .modules
                        .retain(|other| other.kind == Kind::Whole || identity(&other.path) != file);
                }
                if matches(self.search.whole, &module.path) {
                    module.kind = Kind::Whole;
                }
                self.found.modules.push(module);
            }
        }
        count
    }
}

fn matches(patterns: &[String], path: &Path) -> bool {
    let spellings =
        [path, path.strip_prefix(".").unwrap_or(path), Path::new(path.file_name().unwrap_or_default())];
    patterns.iter().any(|pattern| {
        let pattern = WildMatch::new(pattern.trim_end_matches('/'));
        spellings.iter().any(|spelling| pattern.matches(&spelling.to_string_lossy()))
    })
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.mode() & 0o111 != 0)
}

/// As in `test_io`, `io-tests` and `IoTest`, but not `latest`, nor `run_tests.sh`, which only starts others.
fn has_name_of_test(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().replace("Test", "_test").to_lowercase();
    let words: Vec<_> =
        stem.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    let is_test = |word: &&str| matches!(*word, "test" | "tests" | "unittest" | "unittests");
    words.first() != Some(&"run") && (words.first().is_some_and(is_test) || words.last().is_some_and(is_test))
}
