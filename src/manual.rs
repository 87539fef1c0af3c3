//! The manual page and the shell completions, made from the tables of subcommands and linker options.

use clap::{Arg, ArgAction, Command};
use relink_linker::options;
use roff::{Roff, bold, italic, roman};

const DESCRIPTION: [&str; 3] = [
    "Relink is an ELF linker that takes GNU ld's command line. It can keep state, so that the next link of \
     the same output patches the last one, at a cost that follows the edit rather than the program.",
    "`relink build` runs any build with Relink as its linker. Large links that keep debug info are updated, and \
     their outputs hold unused space. The others are plain and reproducible. To ship a program that is \
     compiled with -g, build it from a clean tree with `relink build --no-incremental`.",
    "Under the names ld, ld.relink, ld.bfd, ld.gold, ld.lld and TRIPLE-ld, the binary is the linker.",
];

const EXAMPLES: [(&str, &str); 5] = [
    ("relink build -- make -j8", "Build, and after each edit update the programs that it reaches."),
    ("relink build --no-incremental -- make", "Build a clean tree with plain links only, for shipping."),
    ("relink explain app", "Say what the last link of app did, and why."),
    ("relink build --check -- cmake --build build", "Check every link for clashing definitions."),
    ("cc -B\"$(relink print ld-dir)\" -Wl,--incremental *.o -o app", "Update one program, with no wrapper."),
];

const FILES: [(&str, &str); 3] = [
    (
        "$XDG_CACHE_HOME/relink/",
        "The state of links and the records of tests. It is a cache, and safe to delete.",
    ),
    (".relink-suppressions", "The findings that checks in this folder leave out."),
    (
        "$XDG_DATA_HOME/relink/",
        "The binary's other names, its preloaded library, the headers and the CMake package.",
    ),
];

const ENVIRONMENT: [(&str, &str); 6] = [
    ("RELINK_STATE_DIR", "Where state is kept, in place of $XDG_CACHE_HOME/relink or ~/.cache/relink."),
    (
        "RELINK_INCREMENTAL",
        "1 keeps state for every link, and updates from it; debug does so only for large links that keep debug info. \
         0 makes every link plain, even one with --incremental.",
    ),
    (
        "RELINK_GDB_INDEX",
        "1 gives every output that keeps state a .gdb_index, unless its link has --no-gdb-index.",
    ),
    (
        "RELINK_LOG",
        "A file to which each link that succeeds appends a line of JSON: output, mode, reason and ms.",
    ),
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
    page.control("SH", ["DESCRIPTION"]);
    for paragraph in DESCRIPTION {
        page.control("PP", []).text([roman(paragraph)]);
    }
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
    page.control("SH", ["EXIT STATUS"]).text([roman(
        "0 on success, 1 on failure, and 2 for a wrong command line, except that the linker then ends with 1. \
         `relink check` and `relink test` end with 1 for findings or failed tests, and 2 if they could not do \
         their work. `relink build` and `relink run` end as the program that they run does. If \
         that cannot be started, `relink run` ends with 1, and `relink build` with 126, or 127 if it is not found.",
    )]);
    for (title, entries) in [("ENVIRONMENT", &ENVIRONMENT[..]), ("FILES", &FILES), ("EXAMPLES", &EXAMPLES)] {
        page.control("SH", [title]);
        entries.iter().for_each(|(term, meaning)| entry(&mut page, term, meaning));
    }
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
        let operands = Vec::from_iter(subcommand.get_positionals());
        let term: String = operands.iter().map(|operand| format!(" {operand}")).collect();
        let meaning: String = operands.into_iter().map(values).collect();
        entry(page, &format!("{}{term}", subcommand.get_name()), &(about(subcommand) + &meaning));
    }
}

fn describe_argument(page: &mut Roff, argument: &Arg) {
    let help = argument.get_long_help().or(argument.get_help()).map(ToString::to_string);
    let short = argument.get_short().filter(|_| argument.get_long().is_some());
    let short = short.map(|letter| format!("-{letter}, ")).unwrap_or_default();
    entry(page, &format!("{short}{argument}"), &(help.unwrap_or_default() + &values(argument)));
}

/// The default and the possible values, as `--help` gives them.
fn values(argument: &Arg) -> String {
    let defaults = argument.get_default_values().iter().map(|value| value.to_string_lossy().into_owned());
    let possible = argument.get_possible_values().into_iter().map(|value| value.get_name().to_owned());
    [("default", Vec::from_iter(defaults)), ("possible values", Vec::from_iter(possible))]
        .into_iter()
        .filter(|(_, values)| argument.get_action().takes_values() && !values.is_empty())
        .map(|(title, values)| format!(" [{title}: {}]", values.join(", ")))
        .collect()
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
