//! Replaces this process with a program, or with a shell around a module's `main`.
//!
//! Nothing of Relink is left running, so arguments, streams, signals and the exit code need no
//! forwarding, and a module's own `malloc` or `error` wins over the C library's, as in a program.

use crate::open_file::OpenFile;
use crate::overriding::Override;
use crate::trace::{Trace, Unresolved};
use crate::{Debugger, Kind, sanitizer, shell};
use anyhow::{Context, Result, ensure};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol};
use relink_diagnostic::{self as diagnostic, Diagnostic};
use relink_explain::overrides::{self, Method};
use relink_sys::mapping::View;
use same_file::is_same_file;
use std::convert::Infallible;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A program or module whose libraries have all been found, and whose symbols all resolve.
pub struct Launch {
    target: PathBuf,
    kind: Kind,
    /// The libraries to load besides a program's own, in the order in which their definitions win.
    added: Vec<PathBuf>,
    overrides: Vec<Override>,
    trace: Trace,
}

impl Launch {
    /// The definitions of `overrides` come before a module's own, and those of `with` after.
    pub fn prepare(target: &Path, overrides: &[PathBuf], with: &[PathBuf]) -> Result<Self> {
        let kind = kind_of(target).with_context(|| format!("cannot run {}", target.display()))?;
        // The loader dies of a truncated library without naming it.
        for library in with.iter().filter(|library| library.exists()) {
            kind_of(library).with_context(|| format!("cannot load {}", library.display()))?;
        }
        let module = (kind == Kind::Module).then(|| target.to_owned());
        let overrides = overrides.iter().map(|path| Override::build(path)).collect::<Result<Vec<_>>>()?;
        let first = overrides.iter().map(|file| file.library.clone());
        let added = first.chain(module).chain(with.iter().cloned()).collect();
        let mut launch = Self { target: target.to_owned(), kind, added, overrides, trace: Trace::default() };
        if kind == Kind::StaticProgram {
            ensure!(
                launch.added.is_empty(),
                diagnostic::Error::new(format!(
                    "{} is statically linked, and loads no library",
                    target.display()
                ))
                .with_hint("to override a function, link it with -Wl,--override=FILE.o")
            );
            return Ok(launch);
        }
        launch.trace = launch.trace()?;
        let runtimes = sanitizer::runtimes(&launch.trace)?;
        if runtimes.first().is_some_and(|runtime| Some(runtime) != launch.trace.libraries.first()) {
            // Only a preloaded runtime needs its companions: a shell loads everything at once.
            launch.added.insert(0, runtimes[0].clone());
            launch.trace = launch.trace()?;
        }
        for Unresolved { referrer, .. } in &mut launch.trace.unresolved {
            if let Some(file) = launch.overrides.iter().find(|file| file.library == Path::new(referrer)) {
                *referrer = format!("override {}", file.name);
            }
        }
        launch.trace.check()?;
        ensure!(
            kind != Kind::Module || launch.owner_of_main().is_some(),
            diagnostic::Error::new(format!("{} exports no `main`", target.display()))
                .with_hint("define one, and give it default visibility")
        );
        Ok(launch)
    }

    /// Warns of the callers that the overrides miss, and fails if one of them would have no effect.
    pub fn check_overrides(&self) -> Result<Vec<Diagnostic>, diagnostic::Error> {
        if self.overrides.is_empty() {
            return Ok(Vec::new());
        }
        let is_override = |library: &Path| {
            self.overrides.iter().any(|file| is_same_file(&file.library, library).unwrap_or(false))
        };
        let libraries = self.trace.libraries.iter().filter(|library| !is_override(library));
        let program = (self.kind != Kind::Module).then_some(&self.target);
        let read = |path: &PathBuf| match map(path) {
            Ok(bytes) => Ok((path.display().to_string(), bytes)),
            Err(cause) => Err(diagnostic::Error::in_file(path, cause)),
        };
        let contents = libraries.chain(program).map(read).collect::<Result<Vec<_>, _>>()?;
        let mut others: Vec<_> =
            contents.iter().map(|(name, bytes)| overrides::File { name, bytes }).collect();
        let method = Method::Loaded { program: program.and_then(|_| others.pop()) };
        let files: Vec<_> = self
            .overrides
            .iter()
            .map(|Override { name, bytes, .. }| overrides::File { name, bytes })
            .collect();
        overrides::check(&files, &others, method)
    }

    pub fn exec(self, arguments: &[OsString]) -> Result<Infallible> {
        let (program, preload) = self.program(|shell| Ok(shell.keep()))?;
        let preload = preload.map(|libraries| ("LD_PRELOAD", libraries));
        let error = Command::new(program).arg0(&self.target).args(arguments).envs(preload).exec();
        Err(error).with_context(|| format!("cannot run {}", self.target.display()))
    }

    /// Becomes gdb, stopped at `main`, with the symbols of its module, the overrides and `modules`.
    pub fn debug(self, arguments: &[OsString], modules: &[PathBuf]) -> Result<Infallible> {
        let (program, preload) = self.program(OpenFile::keep_across_exec)?;
        let preload = preload.map(|libraries| ("LD_PRELOAD".into(), libraries.to_string_lossy().into()));
        let overrides = self.overrides.iter().map(|file| &file.library);
        let debugger = Debugger {
            program,
            arguments: arguments.to_vec(),
            stop_at: "main".into(),
            modules: self.owner_of_main().into_iter().chain(overrides).chain(modules).cloned().collect(),
            environment: preload.into_iter().collect(),
        };
        Err(debugger.exec())
    }

    /// The file to execute, and its `LD_PRELOAD`.
    fn program(&self, keep: fn(OpenFile) -> Result<PathBuf>) -> Result<(PathBuf, Option<OsString>)> {
        if self.kind == Kind::Module {
            return Ok((keep(shell::create(&self.added)?)?, None));
        }
        let preload = preload_list(&self.added, OpenFile::keep_across_exec)?;
        Ok((std::path::absolute(&self.target)?, preload))
    }

    fn trace(&self) -> Result<Trace> {
        if self.kind == Kind::Module {
            return Trace::of_libraries(&self.added);
        }
        let preload = preload_list(&self.added, |file| Ok(file.keep()))?;
        // The kernel resolves symbolic links before `$ORIGIN` is worked out.
        Trace::of_program(&self.target.canonicalize()?, preload.as_deref())
    }

    fn owner_of_main(&self) -> Option<&PathBuf> {
        self.trace.libraries.iter().find(|library| exports_main(library).unwrap_or(false))
    }
}

fn map(path: &Path) -> std::io::Result<View> {
    let file = File::open(path)?;
    View::new(&file, file.metadata()?.len() as usize)
}

fn kind_of(path: &Path) -> Result<Kind> {
    ensure!(path.metadata()?.is_file(), "not a file");
    let bytes = map(path)?;
    let file = ElfFile64::<Endianness>::parse(&bytes).ok().context("not a complete 64-bit ELF file")?;
    ensure!(file.elf_header().e_machine.get(file.endian()) == shell::MACHINE, "built for another CPU");
    Kind::of(&file).context("neither a program nor a shared library")
}

fn exports_main(library: &Path) -> Result<bool> {
    let bytes = map(library)?;
    let file = ElfFile64::<Endianness>::parse(&bytes)?;
    Ok(file.dynamic_symbols().any(|symbol| !symbol.is_undefined() && symbol.name_bytes() == Ok(b"main")))
}

/// An `LD_PRELOAD` for `libraries`, with one more that puts the variable back: the program's children
/// lack the symbols that these libraries use, and would not start.
fn preload_list(libraries: &[PathBuf], keep: fn(OpenFile) -> Result<PathBuf>) -> Result<Option<OsString>> {
    if libraries.is_empty() {
        return Ok(None);
    }
    let mut list = OsString::new();
    for library in libraries {
        let mut name = shell::loader_name(library)?;
        // The variable has no way to quote its separators.
        if name.to_string_lossy().contains([' ', ':']) {
            let file = File::open(library).with_context(|| format!("cannot open {}", library.display()))?;
            name = keep(OpenFile::new(file)?)?;
        }
        list.extend([name.as_os_str(), ":".as_ref()]);
    }
    let mut assignment = OsString::from("LD_PRELOAD");
    if let Some(own) = env::var_os("LD_PRELOAD") {
        assignment.extend(["=".as_ref(), &*own]);
        list.extend([&*own, ":".as_ref()]);
    }
    list.push(keep(shell::variable_setter(&assignment)?)?);
    Ok(Some(list))
}
