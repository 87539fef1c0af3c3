//! Puts firmware's archive members in the order in which GNU ld would load them.
//!
//! That order decides where alignment leaves gaps, and which constructor runs first. So with it an image keeps
//! the size and the behaviour that it has with GNU ld. It has no part in choosing members or definitions.

use super::Resolution;
use crate::config::LinkConfig;
use crate::input::Source;

/// After link-time optimization, each loaded member is an input of its own.
fn is_member(source: &Source) -> bool {
    source.is_lazy() || source.input.member.is_some()
}

/// Reorders [`Resolution::objects`].
pub fn apply(config: &LinkConfig, resolution: &mut Resolution) {
    let order = resolution.load_order(config, is_member);
    let archives =
        resolution.candidates.iter().filter(|file| is_member(&file.source)).map(|file| file.source.input);
    let last_turn = archives.map(|archive| *archive.later_turns.last().unwrap_or(&archive.turn)).max();
    // The members that GNU ld would not load at all must still come before `crtend.o`.
    resolution.objects.sort_by_key(|object| {
        (last_turn.is_some_and(|last| object.source.input.turn > last), order[&object.id])
    });
    for (index, object) in resolution.objects.enumerated() {
        resolution.object_indexes[object.id] = Some(index);
    }
}
