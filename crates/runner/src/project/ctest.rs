//! The tests of a CMake build folder, from `ctest --show-only=json-v1`.

use super::{CTEST_FILE, Description, ask, environment, module, within};
use crate::launch::OVERRIDDEN_VARIABLES;
use crate::module::{Constraints, Expectation, Module, Setting, Whole};
use crate::outcome::make_unique;
use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};
use tempfile::TempDir;

#[derive(Deserialize)]
struct Listing {
    tests: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    /// Absent if CTest cannot find the program.
    #[serde(default)]
    command: Vec<String>,
    /// The value of `ctest -C`.
    config: Option<String>,
    #[serde(default, deserialize_with = "by_name")]
    properties: Properties,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "SCREAMING_SNAKE_CASE")]
struct Properties {
    working_directory: PathBuf,
    environment: Vec<String>,
    environment_modification: Vec<String>,
    timeout: Option<f64>,
    timeout_after_match: Option<TimeoutAfterMatch>,
    cost: f64,
    disabled: bool,
    required_files: Vec<PathBuf>,
    will_fail: bool,
    skip_return_code: Option<i32>,
    pass_regular_expression: Vec<String>,
    fail_regular_expression: Vec<String>,
    skip_regular_expression: Vec<String>,
    resource_lock: Vec<String>,
    run_serial: bool,
    processors: usize,
    depends: Vec<String>,
    fixtures_required: Vec<String>,
    fixtures_setup: Vec<String>,
    fixtures_cleanup: Vec<String>,
}

#[derive(Deserialize)]
struct TimeoutAfterMatch {
    regex: Vec<String>,
    timeout: f64,
}

/// CTest writes the properties as a list of names and values.
fn by_name<'de, D: Deserializer<'de>>(list: D) -> Result<Properties, D::Error> {
    #[derive(Deserialize)]
    struct Property {
        name: String,
        value: Value,
    }
    let pairs = Vec::<Property>::deserialize(list)?.into_iter().map(|Property { name, value }| (name, value));
    serde_json::from_value(Value::Object(pairs.collect())).map_err(serde::de::Error::custom)
}

/// `arguments` go to `ctest`, which applies its own filters and chooses the configuration.
pub fn ctest(folder: &Path, arguments: &[String]) -> Result<Description> {
    let stand_in = stand_in(folder).context("cannot make a temporary folder for ctest")?;
    let output =
        ask(Command::new("ctest").current_dir(&stand_in).arg("--show-only=json-v1").args(arguments))?;
    let Listing { tests: entries } = serde_json::from_str(&String::from_utf8_lossy(&output))?;

    let mut names = Vec::from_iter(entries.iter().map(|entry| entry.name.clone()));
    make_unique(names.iter_mut());
    let constraints = constraints(&entries, &names);
    let mut uses = HashMap::<_, usize>::new();
    entries.iter().for_each(|entry| *uses.entry(tested_file(&entry.command).cloned()).or_default() += 1);
    let mentioned = entries.iter().flat_map(mentioned_files).collect();

    let default_timeout = default_timeout(folder);
    let convert = |((entry, name), constraints): ((Entry, String), Constraints)| {
        let is_only_use = uses[&tested_file(&entry.command).cloned()] == 1;
        let context = format!("in the test {name}");
        to_module(folder, entry, name, constraints, is_only_use, default_timeout).context(context)
    };
    let modules = entries.into_iter().zip(names).zip(constraints).map(convert).collect::<Result<_>>()?;
    Ok(Description { modules, mentioned })
}

/// A folder whose tests are those of `folder`. Even to show the tests, CTest overwrites the log of the user's
/// last run in the folder where it starts.
fn stand_in(folder: &Path) -> io::Result<TempDir> {
    let (folder, stand_in) = (std::path::absolute(folder)?, TempDir::with_prefix("relink-")?);
    let escape = |&byte: &u8| br#"\"$"#.contains(&byte).then_some(b'\\').into_iter().chain([byte]);
    let quoted = Vec::from_iter(folder.as_os_str().as_bytes().iter().flat_map(escape));
    fs::write(stand_in.path().join(CTEST_FILE), [b"subdirs(\"", &quoted[..], b"\")\n"].concat())?;
    // These may name tests to ignore.
    for name in ["CTestCustom.cmake", "CTestCustom.ctest"] {
        symlink(folder.join(name), stand_in.path().join(name))?;
    }
    Ok(stand_in)
}

/// The project's `DART_TESTING_TIMEOUT`, which the listing leaves out.
fn default_timeout(folder: &Path) -> Option<Duration> {
    let settings = fs::read_to_string(folder.join("DartConfiguration.tcl")).ok()?;
    let seconds = settings.lines().find_map(|line| line.strip_prefix("TimeOut:"))?;
    Duration::try_from_secs_f64(seconds.trim().parse().ok()?).ok()
}

/// The file whose tests a command runs, if it passes no argument that might choose among them.
fn tested_file(command: &[String]) -> Option<&String> {
    match command {
        [program] => Some(program),
        // What `relink_add_test_library` registers.
        [relink, test, file] if relink.ends_with("/relink") && test == "test" && file.starts_with('/') => {
            Some(file)
        }
        _ => None,
    }
}

/// Each word's last part, and its parts between the separators of shell commands, options and lists.
fn mentioned_files(entry: &Entry) -> impl Iterator<Item = OsString> {
    let Properties { environment, environment_modification, .. } = &entry.properties;
    let is_separator = |letter: char| letter.is_whitespace() || "/=:;,'\"&|<>()".contains(letter);
    let words = entry.command.iter().chain(environment).chain(environment_modification);
    words.flat_map(move |word| word.rsplit('/').take(1).chain(word.split(is_separator))).map(OsString::from)
}

fn to_module(
    folder: &Path,
    entry: Entry,
    name: String,
    constraints: Constraints,
    is_only_use: bool,
    default_timeout: Option<Duration>,
) -> Result<Module> {
    let Entry { command, config, properties, .. } = entry;
    // CTest sets these for every test.
    let mut assignments = vec!["CTEST_INTERACTIVE_DEBUG_MODE=1".to_owned()];
    assignments.extend(config.map(|config| format!("CMAKE_CONFIG_TYPE={config}")));
    assignments.extend(properties.environment);
    let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds).unwrap_or_default();
    let setting = Setting {
        folder: folder.join(properties.working_directory),
        environment: environment::changes(&assignments, &properties.environment_modification)?,
        timeout: properties.timeout.map(seconds),
        default_timeout,
        cost: properties.cost,
    };
    let expectation = Expectation {
        required_files: properties.required_files.iter().map(|file| setting.folder.join(file)).collect(),
        will_fail: properties.will_fail,
        skip_code: properties.skip_return_code,
        pass_patterns: properties.pass_regular_expression,
        fail_patterns: properties.fail_regular_expression,
        skip_patterns: properties.skip_regular_expression,
        timeout_after_match: properties
            .timeout_after_match
            .map(|after| (after.regex, seconds(after.timeout))),
    };
    // Anything that is said of the program as a whole holds only if it runs as a whole.
    let can_split = is_only_use
        && !properties.disabled
        && expectation == Expectation::default()
        && constraints == Constraints::default()
        && !setting
            .environment
            .iter()
            .any(|(name, _)| OVERRIDDEN_VARIABLES.iter().any(|other| name == other));
    let whole = Whole {
        name,
        command: command.iter().map(OsString::from).collect(),
        is_own_program: command.first().is_some_and(|program| within(folder, program.as_ref()).is_some()),
        is_disabled: properties.disabled,
        expectation,
        constraints,
    };
    Ok(module(folder, tested_file(&command).filter(|_| can_split).map(Path::new), setting, whole))
}

/// Each entry's constraints, in which entries go by their unique `names`.
fn constraints(entries: &[Entry], names: &[String]) -> Vec<Constraints> {
    let index = |keys: fn(&Entry) -> &[String]| {
        let mut index = HashMap::<&String, Vec<&String>>::new();
        for (entry, name) in entries.iter().zip(names) {
            keys(entry).iter().for_each(|key| index.entry(key).or_default().push(name));
        }
        move |keys: &[String]| {
            Vec::from_iter(keys.iter().filter_map(|key| index.get(key)).flatten().map(|&name| name.clone()))
        }
    };
    let named = index(|entry| std::slice::from_ref(&entry.name));
    let set_ups = index(|entry| &entry.properties.fixtures_setup);
    let users = index(|entry| &entry.properties.fixtures_required);
    let clean_ups = index(|entry| &entry.properties.fixtures_cleanup);

    let of_entry = |(Entry { properties, .. }, name): (&Entry, &String)| {
        let (required, cleaned) = (&properties.fixtures_required, &properties.fixtures_cleanup);
        let mut after =
            [named(&properties.depends), set_ups(required), set_ups(cleaned), users(cleaned)].concat();
        after.retain(|other| other != name);
        Constraints {
            locks: properties.resource_lock.clone(),
            extra_jobs: if properties.run_serial {
                usize::MAX
            } else {
                properties.processors.saturating_sub(1)
            },
            is_in_sequence: !after.is_empty(),
            after,
            set_ups: set_ups(required),
            clean_ups: clean_ups(required),
        }
    };
    let mut all = Vec::from_iter(entries.iter().zip(names).map(of_entry));
    let awaited = HashSet::<_>::from_iter(all.iter().flat_map(|constraints| constraints.after.clone()));
    all.iter_mut()
        .zip(names)
        .for_each(|(constraints, name)| constraints.is_in_sequence |= awaited.contains(name));
    all
}
