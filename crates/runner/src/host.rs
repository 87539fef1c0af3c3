//! `relink` as the driver of one test library: the server's side of [`crate::protocol`].

use crate::{protocol, scratch};
use anyhow::{Context, Result, bail};
use relink_loader::Scope;
use relink_sys::detach::exit_at_once;
use relink_sys::library::set_variable_at_start_up;
use relink_sys::test_entry::TestEntry;
use relink_sys::test_process;
use rustix::io::retry_on_intr;
use rustix::process::{WaitOptions, waitpid};
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};

/// A test, or one index of a test.
struct Case {
    entry: &'static TestEntry,
    index: Option<i32>,
}

impl Case {
    fn name(&self) -> String {
        let name = self.entry.name().to_string_lossy();
        self.index.map_or_else(|| name.to_string(), |index| format!("{name}/{index}"))
    }

    fn run(&self) -> u32 {
        let result = self.entry.run(self.index.unwrap_or(0) as usize);
        test_process::flush_c_streams();
        result as u32
    }
}

/// Loads `with` and then `library`, and serves the tests that the library brought. Given `only`, just
/// runs that one: a debugger wants no fork.
pub fn host(library: &Path, with: &[PathBuf], only: Option<&str>) -> Result<ExitCode> {
    relink_loader::preload_sanitizers(&[with, &[library.to_owned()]].concat())?;
    let channel = std::env::var(protocol::CHANNEL_VARIABLE);
    let folder = PathBuf::from(std::env::var_os(protocol::FOLDER_VARIABLE).unwrap_or_default());
    set_variable_at_start_up(protocol::CHANNEL_VARIABLE, None);
    set_variable_at_start_up(protocol::FOLDER_VARIABLE, None);
    test_process::prepare_for_c_code();
    let cases = load(library, with)?;
    match only {
        Some(name) => {
            let case = cases
                .iter()
                .find(|case| case.name() == name)
                .with_context(|| format!("no test is named {name}"))?;
            Ok(ExitCode::from(u8::from(is_failure(case.run()))))
        }
        None => {
            let descriptor = channel.context("only relink test starts this subcommand")?.parse()?;
            serve(test_process::inherit(descriptor)?, &cases, &folder).map(|()| ExitCode::SUCCESS)
        }
    }
}

fn is_failure(result: u32) -> bool {
    result != protocol::PASSED && result != protocol::SKIPPED
}

/// In the order in which a test program would run them.
fn load(library: &Path, with: &[PathBuf]) -> Result<Vec<Case>> {
    if !with.is_empty() {
        relink_loader::load(with, Scope::Global)?;
    }
    let not_its_own = TestEntry::all().count();
    relink_loader::load(&[library.to_owned()], Scope::Global)?;
    let mut entries: Vec<_> = TestEntry::all().skip(not_its_own).collect();
    for of_one_file in entries.chunk_by_mut(|one, next| one.file() == next.file()) {
        of_one_file.sort_by_key(|entry| entry.line);
    }
    let cases = |entry: &'static TestEntry| {
        let indices = (entry.count < 0).then_some(None).into_iter().chain((0..entry.count).map(Some));
        indices.map(move |index| Case { entry, index })
    };
    Ok(entries.into_iter().flat_map(cases).collect())
}

fn serve(channel: File, cases: &[Case], folder: &Path) -> Result<()> {
    let send = |kind, value| (&channel).write_all(&protocol::encode(kind, value));
    test_process::flush_c_streams();
    send(protocol::READY, protocol::VERSION)?;
    let mut message = protocol::Message::default();
    let mut forks = 0;
    while (&channel).read_exact(&mut message).is_ok() {
        let [request, position] = protocol::decode(message);
        if request == protocol::LIST {
            let describe = |case: &Case| {
                format!("{}\0{}\0{}\0", case.name(), case.entry.file().to_string_lossy(), case.entry.line)
            };
            send(protocol::LISTING, cases.len() as u32)?;
            (&channel).write_all(cases.iter().map(describe).collect::<String>().as_bytes())?;
            continue;
        }
        let Some(case) = cases.get(position as usize) else {
            bail!("the library changed while its tests ran")
        };
        if request != protocol::RUN_HERE {
            forks += 1;
            if let Some(child) = test_process::fork().context("cannot fork")? {
                let ended = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).ok().flatten();
                send(protocol::ENDED, ended.map_or(0, |(_, status)| status.as_raw() as u32))?;
                continue;
            }
            enter_own_folder(folder, forks);
        }
        let id = process::id();
        let result = case.run();
        // The test may have forked, and returned twice.
        if process::id() != id {
            exit_at_once(is_failure(result).into());
        }
        if send(protocol::RESULT, result).is_err() {
            eprintln!("error: the test closed the descriptor that connects it to relink test");
            exit_at_once(2);
        }
        match request {
            protocol::FORK => exit_at_once(0),
            protocol::FORK_AND_EXIT => process::exit(0),
            _ => {}
        }
    }
    Ok(())
}

/// A variable that the project or the library has set to something else keeps its value.
fn enter_own_folder(folder: &Path, fork: u64) {
    for name in scratch::VARIABLES {
        if std::env::var_os(name).is_some_and(|value| value == folder) {
            set_variable_at_start_up(name, Some(protocol::forked_folder(folder, fork).as_os_str()));
        }
    }
}
