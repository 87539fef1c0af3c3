//! Keeps code aligned under `-r`, on a CPU where the final link shrinks it.
//!
//! That link aligns the start of each section, and the padding that relocations mark. A section that was joined to
//! the end of another would have neither, and would move when the code before it shrank.

use super::sections::{ChunkKind, Sections};
use crate::base::id::SectionIndex;
use crate::config::LinkConfig;
use crate::full::analysis::Analysis;
use crate::model::object::Object;
use relink_diagnostic::Result;
use relink_elf as elf;
use relink_elf::arch::shrinking::Code;

fn may_shrink(object: &Object, section: SectionIndex) -> bool {
    object.has_flag(section, elf::SHF_ALLOC) && Code::may_shrink(object.relocations(section))
}

/// The largest alignment that shrinking cannot disturb. `None` if the CPU's code never shrinks.
fn safe_alignment(config: &LinkConfig, analysis: &Analysis) -> Option<u64> {
    Some((config.arch.abi().shrinking.as_ref()?.instruction_alignment)(analysis.resolution.attributes.flags))
}

/// Whether sections of code are not to be joined to their namesakes. It holds for all or none, to keep their order.
pub fn keeps_code_apart(config: &LinkConfig, analysis: &Analysis) -> bool {
    let Some(safe) = safe_alignment(config, analysis) else { return false };
    let code = || {
        analysis.resolution.objects.iter().flat_map(|object| {
            let sections =
                object.sections.indexes().filter(|&section| object.has_flag(section, elf::SHF_EXECINSTR));
            sections.map(move |section| (object, section))
        })
    };
    code().any(|(object, section)| object.extent(section).1 > safe)
        && code().any(|(object, section)| may_shrink(object, section))
}

/// Fails if a script has joined such sections all the same.
pub fn check(config: &LinkConfig, analysis: &Analysis, sections: &Sections) -> Result<()> {
    let Some(safe) = safe_alignment(config, analysis) else { return Ok(()) };
    for output in &sections.outputs {
        let mut may_move = false;
        for chunk in &sections.chunks[output.chunks.clone()] {
            let ChunkKind::Section(section) = chunk.kind else { continue };
            let object = &analysis.resolution.objects[chunk.file];
            if may_move && chunk.attributes.alignment > safe {
                let (name, output) =
                    (object.section_name(section).escape_ascii(), output.name.escape_ascii());
                let cause =
                    format!("-r cannot keep section {name} aligned in {output}, after code that will shrink");
                let hint = "give it an output section of its own, or compile with -mno-relax";
                return Err(object.source.error(cause).with_hint(hint));
            }
            may_move = may_move || may_shrink(object, section);
        }
    }
    Ok(())
}
