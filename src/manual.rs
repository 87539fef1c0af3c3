//! The manual page and the shell completions, made from the tables of subcommands and linker options.

use clap::{Arg, ArgAction, Command};
use relink_linker::options;
use roff::{Roff, bold, italic, roman};

const ENVIRONMENT: [(&str, &str); 4] = [
    (
        "RELINK_INCREMENTAL",
        "1 keeps state for every link, and updates from it; debug does so only for links that keep debug info.",
    ),
    ("RELINK_LOG", "A file to which each link appends a line of JSON: output, mode, reason and ms."),
    (
        "XDG_DATA_HOME",
        "Where the files that `relink print` names are unpacked. The default is ~/.local/share.",
    ),
    ("NO_COLOR, CLICOLOR_FORCE", "Turn colour off, or on where there is no terminal."),
];

pub fn page(mut command: Command) -> String {
    command = command.disable_help_subcommand(true);
    command.build();
    let mut page = Roff::new();
    page.control("TH", ["RELINK", "1", "", concat!("Relink ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]).text([roman(format!("relink - {}", env!("CARGO_PKG_DESCRIPTION")))]);
    page.control("SH", ["SYNOPSIS"]).text([bold("relink"), italic(" COMMAND ARGS...")]);
    page.control("br", []).text([bold("ld.relink"), italic(" ARGS...")]);
    page.control("SH", ["OPTIONS"]);
    command.get_arguments().for_each(|argument| describe_argument(&mut page, argument));
    page.control("SH", ["COMMANDS"]);
    for subcommand in command.get_subcommands_mut() {
        describe(&mut page, subcommand);
    }
    page.control("SH", ["LINKER OPTIONS"]);
    let mut group = "";
    for option in options::described() {
        if std::mem::replace(&mut group, option.group) != option.group {
            page.control("SS", [group]);
        }
        entry(&mut page, &option.usage, option.help);
    }
    page.control("SH", ["ENVIRONMENT"]);
    for (name, meaning) in ENVIRONMENT {
        entry(&mut page, name, meaning);
    }
    page.control("SH", ["EXIT STATUS"]).text([roman(
        "0 on success, 1 on failure, and 2 for a wrong command line, except that the linker then ends with 1. \
         `relink check` and `relink test` end with 1 for findings or failed tests, and 2 if they could not do \
         their work. `relink build` and `relink run` end as the program that they run does.",
    )]);
    page.render()
}

fn describe(page: &mut Roff, command: &mut Command) {
    let usage = command.render_usage().to_string();
    page.control("SS", [usage.trim_start_matches("Usage: ").lines().next().unwrap_or_default()]);
    page.text([roman(about(command))]);
    for argument in command.get_arguments().filter(|argument| is_documented(argument)) {
        describe_argument(page, argument);
    }
    for subcommand in command.get_subcommands() {
        entry(page, subcommand.get_name(), &about(subcommand));
    }
}

fn describe_argument(page: &mut Roff, argument: &Arg) {
    let help = argument.get_long_help().or(argument.get_help()).map(ToString::to_string);
    entry(page, &argument.to_string(), &help.unwrap_or_default());
}

fn is_documented(argument: &Arg) -> bool {
    !argument.is_hide_set() && !argument.is_global_set() && argument.get_id() != "help"
}

fn about(command: &Command) -> String {
    command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default()
}

fn entry(page: &mut Roff, term: &str, meaning: &str) {
    page.control("TP", []).text([bold(term)]).text([roman(meaning)]);
}

pub fn completions(command: Command, shell: clap_complete::Shell) -> Vec<u8> {
    // Only long names are worth completing, and only they fit clap's model of an option.
    let linker_options = options::described().flat_map(|option| {
        let long_names = option.names.iter().filter_map(|name| name.strip_prefix("--"));
        long_names.map(move |name| Arg::new(name).long(name).help(option.help).action(ArgAction::Count))
    });
    let mut command = command.mut_subcommand("ld", |ld| ld.args(linker_options));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "relink", &mut script);
    script
}
