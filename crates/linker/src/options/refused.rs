//! The options of other linkers that Relink refuses, each with the reason.

/// A `-z` keyword is here if a program may depend on it. Any other unknown one is only a warning.
pub const REFUSED: &[(&[&str], &str)] = &[
    (&["-EB", "--be8"], "No supported processor is big-endian"),
    (&["-c", "--mri-script"], "MRI scripts are an older language for 68000 linkers. Write a linker script"),
    (&["--embedded-relocs"], "Only Blackfin, CR16 and 68000 programs have such a table"),
    (&["--task-link"], "Task-level linking is for the COFF format"),
    (
        &["--version-exports-section"],
        "No compiler writes the .exports section that it reads. Use --version-script",
    ),
    (&["--ctf-variables", "--ctf-share-types"], "Relink does not merge the types in .ctf sections"),
    (&["-z retpolineplt", "-z hazardplt", "-z ifunc-noplt"], "Relink does not make this kind of PLT"),
    (&["-z force-ibt"], "Use -z ibt with -z cet-report=warning"),
    (&["-z nobtcfi", "-z wxneeded", "-z nognustack", "-z rodynamic"], "It is for systems other than Linux"),
    (&["-z rel"], "The dynamic linkers of the supported processors expect RELA"),
    (&["-z dead-reloc-in-nonalloc", "-z lrodata-after-bss"], "Relink has no such choice"),
];

/// `spelling` has no value, and its dashes do not matter.
pub fn reason(spelling: &[u8]) -> Option<&'static str> {
    let name = &spelling[spelling.iter().take_while(|&&byte| byte == b'-').count()..];
    let is_it = |known: &&str| super::entry::without_dashes(known) == name;
    REFUSED.iter().find(|(names, _)| names.iter().any(is_it)).map(|&(_, reason)| reason)
}
