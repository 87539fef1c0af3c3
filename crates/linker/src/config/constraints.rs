//! `ONLY_IF_RO` and `ONLY_IF_RW`, which keep or drop a whole output section, with its assignments.
//!
//! A link starts as if every input section that they test were read-only, as is nearly always so. If one of the
//! loaded objects proves that wrong, it starts again with the commands that [`settle`] returns.

use super::parts::admits;
use crate::input::Source;
use relink_script::{Command, Constraint, OutputSection, Statement};

/// An input section with `SHF_WRITE`. `source` is `None` if the linker makes it.
pub struct WritableSection<'a> {
    pub name: &'a [u8],
    pub flags: u64,
    pub source: Option<&'a Source>,
}

pub fn are_used(commands: &[Command]) -> bool {
    commands.iter().flat_map(Command::output_sections).any(|section| section.constraint.is_some())
}

/// The commands without constraints, and without the output sections whose constraints fail. `None` if no
/// constraint sees a writable section.
pub fn settle<'a>(
    commands: &[Command],
    writable: impl Iterator<Item = WritableSection<'a>>,
) -> Option<Vec<Command>> {
    let outputs: Vec<&OutputSection> = commands.iter().flat_map(Command::output_sections).collect();
    let constrained: Vec<_> = outputs.iter().filter(|output| output.constraint.is_some()).collect();
    let mut sees_writable = vec![false; outputs.len()];
    for WritableSection { name, flags, source } in writable {
        let takes = |output: &OutputSection| {
            output.inputs().any(|input| {
                let mut patterns = input.patterns.iter();
                patterns.any(|pattern| pattern.name.matches(name) && admits(input, pattern, flags, source))
            })
        };
        if !constrained.iter().any(|output| takes(output)) {
            continue;
        }
        for (output, sees) in outputs.iter().zip(&mut sees_writable).filter(|(output, _)| takes(output)) {
            *sees |= output.constraint.is_some();
            if output.constraint != Some(Constraint::OnlyIfReadOnly) {
                break;
            }
        }
    }
    if !sees_writable.contains(&true) {
        return None;
    }
    let mut commands = commands.to_vec();
    let mut sees_writable = sees_writable.into_iter();
    for command in &mut commands {
        let Command::Sections { statements, .. } = command else { continue };
        statements.retain_mut(|statement| {
            let Statement::Section(output) = statement else { return true };
            (output.constraint.take() == Some(Constraint::OnlyIfWritable))
                == (sees_writable.next() == Some(true))
        });
    }
    Some(commands)
}
