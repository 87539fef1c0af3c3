//! Warns of initial values that are only in RAM, in an image that starts from flash.
//!
//! A debugger or an emulator loads them, so the program works on the bench and fails after a power cycle.

use crate::stages::layout::Layout;
use crate::stages::layout::regions::{Member, Usage};
use relink_diagnostic::Diagnostic;
use relink_elf as elf;

/// What a region's name says of whether it keeps its contents without power.
fn is_volatile_by_name(name: &str) -> Option<bool> {
    let name = name.to_lowercase();
    let has_any = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let is_lasting_ram =
        |word: &str| ["fram", "mram", "rram", "nvram"].iter().any(|kind| word.starts_with(kind));
    if has_any(&["flash", "rom", "otp"]) || name.split('_').any(is_lasting_ram) {
        return Some(false);
    }
    has_any(&["ram", "ccm", "tcm", "ddr", "lim"]).then_some(true)
}

pub fn check(layout: &Layout) -> Vec<Diagnostic> {
    let section = |member: &Member| &layout.sections[member.section];
    let is_copied = |member: &Member| {
        let section = section(member);
        section.attributes.has_bytes() && section.load_address != section.address
    };
    let is_flash = |region: &&Usage| {
        let runs_code = |member: &Member| {
            member.runs_here && !is_copied(member) && section(member).attributes.has(elf::SHF_EXECINSTR)
        };
        let holds_originals = region.members.iter().any(|member| !member.runs_here);
        let is_lasting = is_volatile_by_name(&region.name)
            .map_or(region.is_read_only || holds_originals, |is_volatile| !is_volatile);
        is_lasting && region.members.iter().any(runs_code)
    };
    // With no code in flash, something else loads the whole image into RAM.
    let Some(flash) = layout.regions.iter().find(is_flash) else { return Vec::new() };
    let is_ram = |region: &&Usage| {
        let is_set_up = |member: &Member| {
            member.runs_here && (is_copied(member) || !section(member).attributes.has_bytes())
        };
        let seems_so = || !is_flash(region) && !region.is_read_only && region.members.iter().any(is_set_up);
        is_volatile_by_name(&region.name).unwrap_or_else(seems_so)
    };
    let mut warnings = Vec::new();
    for region in layout.regions.iter().filter(is_ram) {
        let is_lost = |member: &&Member| {
            member.runs_here
                && !member.has_given_load
                && section(member).attributes.has_bytes()
                && !is_copied(member)
        };
        warnings.extend(region.members.iter().filter(is_lost).map(|member| {
            let (name, size) = (section(member).name.escape_ascii(), section(member).size);
            let (ram, flash) = (&region.name, &flash.name);
            Diagnostic::warning(format!("section {name} has {size} bytes of initial values in {ram}, and no copy of them in {flash}"))
                .with_note("a debugger loads them, but they are gone after a power cycle")
                .with_hint(format!(
                    "add AT>{flash} and copy them at start-up, or (NOLOAD) if they need no values; AT>{ram} says that a loader sets them"
                ))
        }));
    }
    warnings
}
