//! Merges the objects' build attributes and `e_flags`, on a CPU that has them.
//!
//! The first object's section of attributes is given the merged ones, and the others are dropped. So scripts, `-r`
//! and the map treat it as they do any input section.

use super::resolve::Resolution;
use crate::config::LinkConfig;
use crate::input::damaged;
use crate::model::object::Object;
use crate::model::object::sections::SectionKind;
use relink_diagnostic::{Diagnostic, Result};
use relink_elf::attributes::{AttributeRules, AttributedFile, BuildAttributes, Merged};
use relink_elf::{self as elf, LE, reader};

/// Sets [`Resolution::attributes`], and returns the ways in which the objects disagree.
pub fn merge(config: &LinkConfig, resolution: &mut Resolution) -> Result<Vec<Diagnostic>> {
    let Some(rules) = &config.arch.abi().attributes else { return Ok(Vec::new()) };
    let files = resolution.objects.iter().filter(|object| !object.headers.is_empty());
    let files = files.map(|object| read(rules, object)).collect::<Result<Vec<_>>>()?;
    let Merged { attributes, mismatches } = (rules.merge)(&files)?;

    let mut contents = (!attributes.tags.is_empty()).then(|| attributes.write(rules));
    for object in resolution.objects.iter_mut() {
        for section in object.sections.indexes() {
            if object.headers[section].sh_type.get(LE) == rules.section_type
                && object.sections[section].kind.is_copied()
            {
                match contents.take() {
                    Some(contents) => object.replace_contents(section, contents),
                    None => object.sections[section].kind = SectionKind::Ignored,
                }
            }
        }
    }
    resolution.attributes = attributes;
    Ok(if config.settings.cpu.allows_mismatch { Vec::new() } else { mismatches })
}

fn read<'a>(rules: &AttributeRules, object: &'a Object) -> Result<AttributedFile<'a>> {
    let header = reader::file_header(object.source.bytes).map_err(|cause| object.source.error(cause))?;
    let mut attributes = BuildAttributes { flags: header.e_flags.get(LE), ..BuildAttributes::default() };
    let mut has_code = false;
    for (section, header) in object.headers.enumerated() {
        has_code |= object.has_flag(section, elf::SHF_EXECINSTR) && header.sh_size.get(LE) > 0;
        if header.sh_type.get(LE) == rules.section_type {
            let outcome = attributes.read(rules, object.contents(section));
            outcome.ok_or_else(|| object.source.error(damaged("its attributes are cut short")))?;
        }
    }
    Ok(AttributedFile { name: &object.source, attributes, has_code })
}
