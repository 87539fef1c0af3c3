//! Marks a linked program again, as `--gc-sections` did: from its roots, along references, by whole input sections.

use crate::account::Account;
use crate::columns::is_firmware;
use crate::kind::Kind;
use crate::names::UNKNOWN;
use foldhash::HashMap;
use object::elf;
use std::collections::VecDeque;

const UNREFERENCED: &str =
    "nothing is seen to refer to it: it may be under KEEP, marked retain, or linked without --gc-sections";

/// How a search came to a piece.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Unreached,
    Root,
    ReferredToBy(u32),
    SharesSectionWith(u32),
}

pub struct Search<'a> {
    account: &'a Account<'a>,
    /// For each piece, the first piece of its input section.
    group_of: Vec<u32>,
    /// The roots whose reason is known, and then those that stand in for whatever else kept the rest.
    roots: Vec<usize>,
    known_roots: usize,
    reasons: HashMap<usize, &'static str>,
}

impl<'a> Search<'a> {
    pub fn new(account: &'a Account) -> Self {
        let known = known_roots(account);
        let mut search = Self {
            account,
            group_of: Vec::new(),
            roots: known.iter().map(|root| root.0).collect(),
            known_roots: known.len(),
            reasons: known.into_iter().rev().collect(),
        };
        search.group_of = search.groups();

        // Every piece is in the file for some reason. Those that nothing refers to are the likeliest causes.
        let mut steps = search.run(&[]);
        let mut is_referred_to = vec![false; steps.len()];
        for (piece, &group) in search.group_of.iter().enumerate() {
            let others = account
                .graph
                .targets(piece)
                .map(|target| search.group_of[target])
                .filter(|&other| other != group);
            others.for_each(|other| is_referred_to[other as usize] = true);
        }
        for takes_any in [false, true] {
            for (index, piece) in account.pieces.iter().enumerate() {
                let is_candidate = (piece.kind.is_named() || piece.kind.is_unnamed())
                    && (takes_any || !is_referred_to[search.group_of[index] as usize]);
                if is_candidate && steps[index] == Step::Unreached {
                    search.roots.push(index);
                    search.spread(&[&[index]], &[], &mut steps);
                }
            }
        }
        search
    }

    /// A map gives the input sections. Without one, a function that nothing refers to is taken to share the section
    /// of a neighbour from the same object, and so are unnamed bytes that continue other unnamed bytes.
    fn groups(&self) -> Vec<u32> {
        let Account { pieces, graph, owner_of, input, .. } = self.account;
        let mut group_of: Vec<u32> = (0..pieces.len() as u32).collect();
        if let Some((_, map)) = &input.map {
            for section in
                map.input_sections.iter().filter(|section| section.file.is_some() && !section.is_merged())
            {
                let members = pieces.starting_in(&section.positions);
                if input.image.section_at(section.positions.start).table.is_none() {
                    group_of[members.clone()].fill(members.start as u32);
                }
            }
            return group_of;
        }
        let is_loose = |piece: usize| !graph.has_referrer[piece] && !self.reasons.contains_key(&piece);
        for section in input.image.sections.iter().filter(|section| section.takes_memory()) {
            let members = pieces
                .starting_in(&(section.start..section.end()))
                .filter(|&piece| pieces[piece].kind != Kind::Padding);
            let (mut previous, mut is_group_loose): (Option<usize>, _) = (None, false);
            for piece in members {
                let joined = previous.filter(|&previous| match [pieces[previous].kind, pieces[piece].kind] {
                    [Kind::Function, Kind::Function] => {
                        owner_of[previous] == owner_of[piece]
                            && owner_of[piece] != UNKNOWN
                            && (is_loose(piece) || is_group_loose)
                    }
                    [first, second] => first.is_unnamed() && second.is_unnamed() && is_loose(piece),
                });
                if let Some(previous) = joined {
                    let group = group_of[previous];
                    group_of[previous..=piece].fill(group);
                }
                is_group_loose = is_loose(piece) && (is_group_loose || joined.is_none());
                previous = Some(piece);
            }
        }
        group_of
    }

    /// How each piece is reached if nothing refers to those in `cut`, which is sorted.
    pub fn run(&self, cut: &[usize]) -> Vec<Step> {
        let mut steps = vec![Step::Unreached; self.account.pieces.len()];
        // The entry point goes first, since a chain from there explains the most.
        let (known, guessed) = self.roots.split_at(self.known_roots);
        let (entry, others) = known.split_at(known.len().min(1));
        self.spread(&[entry, others], cut, &mut steps);
        self.spread(&[guessed], cut, &mut steps);
        steps
    }

    /// Breadth first from each set of roots in turn, and through shared sections only once references have run out.
    fn spread(&self, mut roots: &[&[usize]], cut: &[usize], steps: &mut [Step]) {
        let (mut queue, mut entered) = (VecDeque::new(), VecDeque::new());
        let visit = |piece: usize, step, steps: &mut [Step], queue: &mut VecDeque<_>| {
            if steps[piece] == Step::Unreached
                && (matches!(step, Step::SharesSectionWith(_)) || cut.binary_search(&piece).is_err())
            {
                steps[piece] = step;
                queue.push_back(piece);
            }
        };
        let mut opened = foldhash::HashSet::default();
        loop {
            if let Some(piece) = queue.pop_front() {
                for target in self.account.graph.targets(piece) {
                    visit(target, Step::ReferredToBy(piece as u32), steps, &mut queue);
                }
                let group = self.group_of[piece];
                let is_alone = group as usize == piece && self.group_of.get(piece + 1) != Some(&group);
                entered.extend((!is_alone && opened.insert(group)).then_some(piece));
            } else if let Some(next) = roots.split_off_first() {
                next.iter().for_each(|&root| visit(root, Step::Root, steps, &mut queue));
            } else if let Some(piece) = entered.pop_front() {
                let group = self.group_of[piece];
                for member in
                    (group as usize..steps.len()).take_while(|&member| self.group_of[member] == group)
                {
                    visit(member, Step::SharesSectionWith(piece as u32), steps, &mut queue);
                }
            } else {
                return;
            }
        }
    }

    /// The link before a piece in its chain. A root needs none, even if the search came to it by a reference.
    pub fn parent(&self, piece: usize, step: Step) -> Option<usize> {
        match step {
            _ if self.reasons.contains_key(&piece) => None,
            Step::ReferredToBy(parent) | Step::SharesSectionWith(parent) => Some(parent as usize),
            Step::Unreached | Step::Root => None,
        }
    }

    pub fn reason(&self, piece: usize, step: Step) -> Option<&'static str> {
        match step {
            _ if self.reasons.contains_key(&piece) => self.reasons.get(&piece).copied(),
            Step::ReferredToBy(_) => None,
            Step::SharesSectionWith(_) if self.account.input.map.is_some() => {
                Some("in the same input section")
            }
            Step::SharesSectionWith(_) => Some("probably in the same input section"),
            Step::Root | Step::Unreached => Some(UNREFERENCED),
        }
    }
}

/// The pieces that a program is entered by, each with its reason.
fn known_roots(account: &Account) -> Vec<(usize, &'static str)> {
    let (image, pieces) = (&account.input.image, &account.pieces);
    let entry =
        image.position_of(image.code_address(image.entry)).filter(|_| image.entry != 0 || !image.is_hosted);
    let mut roots: Vec<_> =
        entry.map(|position| (pieces.at(position), "the entry point")).into_iter().collect();
    let loaded = image.sections.iter().filter(|section| section.takes_memory() && section.table.is_none());
    let inputs = account.input.map.iter().flat_map(|(_, map)| &map.input_sections);
    let inputs = inputs.filter(|input| image.section_at(input.positions.start).takes_memory());
    let named = loaded.clone().map(|section| (&*section.name, section.start..section.end()));
    for (name, positions) in named.chain(inputs.map(|input| (input.name, input.positions.clone()))) {
        let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let reason = if is(&[".init_array", ".preinit_array", ".ctors"]) || name == ".init" {
            "run at start-up"
        } else if is(&[".fini_array", ".dtors"]) || name == ".fini" {
            "run at exit"
        } else if is(&[".vector", ".isr_vector", ".intvec"]) {
            "the vector table"
        } else if name != "COMMON"
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && image.is_hosted
        {
            "in a section that is walked from __start_ to __stop_"
        } else {
            continue;
        };
        roots.extend(pieces.starting_in(&positions).map(|piece| (piece, reason)));
    }
    let first = loaded.filter(|section| !section.data.is_empty()).min_by_key(|section| section.load_address);
    roots.extend(
        first
            .filter(|_| is_firmware(image))
            .map(|section| (pieces.at(section.start), "the start of the image")),
    );
    let exports = image
        .dynamic_symbols
        .iter()
        .filter(|symbol| symbol.is_function_or_variable() && symbol.binding != elf::STB_LOCAL);
    roots.extend(exports.filter_map(|symbol| Some((pieces.at(symbol.position?), "exported"))));
    roots
}
