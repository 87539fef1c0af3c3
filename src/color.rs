//! `--color`. Without it, `anstream` colours only a terminal, and obeys `NO_COLOR` and `CLICOLOR_FORCE`.

use clap::{ColorChoice, ValueEnum};
use std::env;
use std::ffi::OsStr;
use std::process::Command;

/// Takes `relink build`'s choice to its links. `NO_COLOR` would reach the rest of the build too.
const BUILD_VARIABLE: &str = "RELINK_BUILD_COLOR";

pub fn choose(choice: ColorChoice) {
    match choice {
        ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
        ColorChoice::Auto => {}
    }
}

fn choose_by_name(name: &OsStr) {
    choose(name.to_str().and_then(|name| ColorChoice::from_str(name, false).ok()).unwrap_or_default());
}

/// For help and mistakes, at which clap stops without saying what else it has read.
pub fn choose_from_unparsed_words() {
    let mut words = env::args_os().take_while(|word| word != "--");
    while let Some(word) = words.next() {
        if word == "--color" {
            choose_by_name(&words.next().unwrap_or_default());
        } else if let Some(name) = word.to_str().and_then(|word| word.strip_prefix("--color=")) {
            choose_by_name(name.as_ref());
        }
    }
}

pub fn is_option(word: &OsStr) -> bool {
    word == "--color" || word.as_encoded_bytes().starts_with(b"--color=")
}

pub fn pass_on(build: &mut Command) {
    match anstream::ColorChoice::global() {
        anstream::ColorChoice::Always => _ = build.env(BUILD_VARIABLE, "always"),
        anstream::ColorChoice::Never => _ = build.env(BUILD_VARIABLE, "never"),
        _ => {}
    }
}

pub fn inherit() {
    choose_by_name(&env::var_os(BUILD_VARIABLE).unwrap_or_default());
}
