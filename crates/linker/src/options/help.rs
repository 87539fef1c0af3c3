//! `--version`, `--help` and the manual's option page.

use super::entry::Entry;
use super::table::GROUPS;

/// What `-v` prints. CMake, Kbuild and configure scripts recognise a linker by this form, and choose features
/// by the number. 2.41 is the lowest at which CMake uses `--dependency-file`. Meson takes the first number
/// that it finds, so Relink's own version is not in the line.
pub const VERSION_LINE: &str = "GNU ld (Relink) 2.41";
/// The second line of `--version`, and the mark in an output's `.comment`.
pub const VERSION: &str = concat!("Relink v", env!("CARGO_PKG_VERSION"), " (compatible with GNU linkers)");

/// `targets` are format names and `emulations` are values of `-m`. libtool builds shared libraries
/// only if it finds an ELF format among the former.
pub fn help(targets: &[&str], emulations: &[&str]) -> String {
    let mut text = String::from("Usage: relink ld [OPTION | FILE | @RESPONSE_FILE]...\n");
    for group in GROUPS {
        text += &format!("\n{}:\n", group.title);
        for entry in group.entries {
            let usage = spellings(entry).join(", ");
            let gap = if usage.len() > 30 { format!("\n{:32}", "") } else { String::new() };
            text += &format!("  {usage:30}{gap} {}\n", entry.help);
        }
    }
    let (targets, emulations) = (targets.join(" "), emulations.join(" "));
    text + &format!("\nrelink: supported targets: {targets}\nrelink: supported emulations: {emulations}\n")
}

/// The text of `docs/options.md`.
pub fn manual() -> String {
    let mut text = String::from(include_str!("manual_introduction.md"));
    for group in GROUPS {
        text += &format!("\n## {}\n\n| Option | Meaning |\n|---|---|\n", group.title);
        for entry in group.entries {
            let help = entry.help.replace('_', "\\_").replace('$', "\\$");
            text += &format!("| `{}` | {help} |\n", spellings(entry).join("`, `"));
        }
    }
    text += "\n## Refused\n\n| Option | Reason |\n|---|---|\n";
    for (names, reason) in super::refused::REFUSED {
        text += &format!("| `{}` | {reason} |\n", names.join("`, `"));
    }
    text
}

/// An option as the manual page and the shell completions need it.
pub struct Described {
    pub group: &'static str,
    pub names: &'static [&'static str],
    /// Every spelling, with its value.
    pub usage: String,
    pub help: &'static str,
}

pub fn described() -> impl Iterator<Item = Described> {
    GROUPS.iter().flat_map(|group| {
        group.entries.iter().map(|entry| Described {
            group: group.title,
            names: entry.names,
            usage: spellings(entry).join(", "),
            help: entry.help,
        })
    })
}

fn spellings(entry: &Entry) -> Vec<String> {
    let spell = |name: &&str| match entry.value.strip_prefix('[') {
        Some(optional) => format!("{name}[={optional}"),
        None if entry.value.is_empty() => (*name).to_owned(),
        None => format!("{name}{}{}", if name.len() == 2 { ' ' } else { '=' }, entry.value),
    };
    entry.names.iter().map(spell).collect()
}
