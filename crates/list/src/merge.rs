//! Merges the modules' parts of a list by key, ties in load order, seeing each inline entry once.

use crate::platform::{each_part, List, Part, Slot};

/// Where the last run ended. Nothing else is remembered, so modules may come and go.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    end: Option<End>,
    is_finished: bool,
}

#[derive(Clone, Copy)]
struct End {
    /// The address of the part's slots.
    part: usize,
    split: usize,
    key: i32,
}

/// A part with entries left, and the key and load order by which its next one ranks.
#[derive(Clone, Copy)]
struct Candidate {
    part: Part,
    split: usize,
    key: i32,
    place: usize,
}

/// How many of `slots` come before an entry with `key` in another module.
fn split_at(slots: &[Slot], key: i32, is_loaded_earlier: bool) -> usize {
    slots.partition_point(|slot| slot.key < key || is_loaded_earlier && slot.key == key)
}

impl Cursor {
    /// The longest run of one module's slots that comes next. It is empty only at the end.
    pub(crate) fn next_run(&mut self, list: &List, backward: bool) -> &'static [Slot] {
        while !self.is_finished {
            let [Some(best), second] = self.two_best(list, backward) else { break };
            let slots = best.part.slots;
            let limit = second.map(|second| split_at(slots, second.key, best.place < second.place));
            let mut run = match backward {
                true => limit.unwrap_or(0)..best.split,
                false => best.split..limit.unwrap_or(slots.len()),
            };
            self.is_finished = second.is_none();
            let mut is_repeat = false;
            if best.place > 0 && best.part.has_inlines() {
                // Cut the run before its first inline entry, or down to that one.
                let slot_at = |step| &slots[if backward { run.end - 1 - step } else { run.start + step }];
                let inline =
                    (0..run.len()).find_map(|step| Some((step, best.part.identity_of(slot_at(step))?)));
                if let Some((step, identity)) = inline {
                    is_repeat = step == 0 && is_held_before(list, best.place, identity);
                    run = if backward {
                        run.end - step.max(1)..run.end
                    } else {
                        run.start..run.start + step.max(1)
                    };
                    self.is_finished = false;
                }
            }
            let (split, last) = if backward { (run.start, run.start) } else { (run.end, run.end - 1) };
            self.end = Some(End { part: slots.as_ptr() as usize, split, key: slots[last].key });
            if !is_repeat {
                return &slots[run];
            }
        }
        &[]
    }

    fn two_best(&self, list: &List, backward: bool) -> [Option<Candidate>; 2] {
        let (mut best, mut places, mut has_passed_end) = ([None; 2], 0, false);
        each_part(list, &mut |part| {
            let (slots, place) = (part.slots, places);
            places += 1;
            let split = match self.end {
                None if backward => slots.len(),
                None => 0,
                Some(end) if end.part == slots.as_ptr() as usize => {
                    has_passed_end = true;
                    end.split
                }
                Some(end) => split_at(slots, end.key, !has_passed_end),
            };
            let Some(next) = slots.get(split.wrapping_sub(backward.into())) else { return };
            let beats =
                |other: Option<Candidate>| other.is_none_or(|other| (next.key < other.key) != backward);
            let candidate = Some(Candidate { part, split, key: next.key, place });
            if beats(best[0]) {
                best = [candidate, best[0]];
            } else if beats(best[1]) {
                best[1] = candidate;
            }
        });
        best
    }
}

fn is_held_before(list: &List, place: usize, identity: &[u8]) -> bool {
    let (mut earlier, mut is_held) = (0..place, false);
    each_part(list, &mut |part| is_held |= earlier.next().is_some() && part.holds_identity(identity));
    is_held
}

pub(crate) fn count(list: &List) -> usize {
    let (mut count, mut may_repeat) = (0, false);
    each_part(list, &mut |part| {
        may_repeat |= count > 0 && part.has_inlines();
        count += part.slots.len();
    });
    if !may_repeat {
        return count;
    }
    let mut cursor = Cursor::default();
    core::iter::repeat_with(|| cursor.next_run(list, false).len()).take_while(|&length| length > 0).sum()
}
