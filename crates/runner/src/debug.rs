//! Starts gdb on one test.

use crate::framework::googletest_selector;
use crate::launch::Launcher;
use crate::module::{Framework, Kind, Module};
use crate::outcome::Test;
use crate::project::crate_name;
use crate::protocol;
use anyhow::{Context, Result, bail};
use relink_loader::Debugger;
use std::convert::Infallible;
use std::ffi::OsString;

/// Replaces this process with gdb, stopped at the start of `test`.
pub fn debug(launcher: &Launcher, module: &Module, test: &Test) -> Result<Infallible> {
    let whole = module.whole.as_ref().filter(|_| test.is_whole);
    let command = match whole {
        Some(whole) => launcher.whole(module, whole, None)?,
        None => launcher.command(module, None)?,
    };
    let mut arguments: Vec<_> = command.get_args().map(OsString::from).collect();
    let mut add = |words: &[String]| arguments.extend(words.iter().map(OsString::from));
    match module.kind {
        _ if test.is_whole => {}
        Kind::Library if launcher.driver.is_none() => {
            arguments.insert(1, format!("--{}={}", protocol::ONLY_OPTION, test.name).into());
        }
        Kind::Program | Kind::Library => add(&googletest_selector(&test.name)),
        Kind::Framework(Framework::Libtest) => {
            add(&[&["--include-ignored".into(), "--nocapture".into()], &test.selector[..]].concat());
        }
        _ => add(&test.selector),
    }
    if let Some(folder) = command.get_current_dir() {
        std::env::set_current_dir(folder).with_context(|| format!("cannot enter {}", folder.display()))?;
    }
    let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
    let debugger = Debugger {
        program: command.get_program().into(),
        stop_at: if test.is_whole { start_of_command(&arguments) } else { body(module, test)? },
        arguments,
        modules: [&module.path].into_iter().chain(&launcher.with).cloned().collect(),
        environment: command
            .get_envs()
            .filter_map(|(name, value)| Some((text(name), text(value?))))
            .collect(),
    };
    Err(debugger.exec())
}

/// Where the test's own code starts. A function's name finds it even without debug info.
fn body(module: &Module, test: &Test) -> Result<String> {
    Ok(match (module.kind, &test.place) {
        (Kind::Program | Kind::Library, _) => {
            let (set, name) = set_and_bare_name(&test.name);
            format!("utest_{set}_x_{name}")
        }
        (Kind::Framework(Framework::GoogleTest), _) => googletest_body(&test.name),
        (Kind::Framework(Framework::Libtest), _) => format!("{}::{}", crate_name(&module.path), test.name),
        // The body has no name of its own, and its first line also holds the code that registers it.
        (_, Some((file, line))) => {
            format!(r#"-source "{file}" -line {line} if !$_any_caller_matches("_GLOBAL__sub_I_.*", 2)"#)
        }
        (_, None) => bail!("{} does not say where {} is", module.path.display(), test.name),
    })
}

/// `gtest_discover_tests` registers each test as a command with a filter.
fn start_of_command(arguments: &[OsString]) -> String {
    let mut filters = arguments.iter().filter_map(|word| word.to_str()?.strip_prefix("--gtest_filter="));
    filters
        .next()
        .filter(|name| !name.contains(['*', '?', ':']))
        .map_or_else(|| "main".into(), googletest_body)
}

fn googletest_body(name: &str) -> String {
    let (set, name) = set_and_bare_name(name);
    // A set is `Set`, `Prefix/Set`, `Set/0` or `Prefix/Set/0`, where the number stands for a type.
    let is_number = |part: &&str| part.starts_with(|first: char| first.is_ascii_digit());
    let set = set.rsplit('/').find(|part| !is_number(part)).unwrap_or(set);
    format!("{set}_{name}_Test::TestBody")
}

fn set_and_bare_name(name: &str) -> (&str, &str) {
    let (set, name) = name.split_once('.').unwrap_or(("", name));
    (set, name.split('/').next().unwrap_or(name))
}
