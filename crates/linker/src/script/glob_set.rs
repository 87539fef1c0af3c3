//! Matches a name against thousands of patterns at once.

use super::Glob;
use foldhash::HashMap;

/// Each pattern is filed under one run of its plain bytes, and tried only on names that hold that run.
#[derive(Clone, Debug, Default)]
pub struct GlobSet {
    globs: Vec<Glob>,
    /// By the bytes that a match starts with.
    prefixes: Trie,
    /// By bytes that a match has somewhere.
    infixes: Trie,
}

impl GlobSet {
    pub fn new(globs: Vec<Glob>) -> Self {
        let runs = |glob: &Glob| {
            let prefix = (true, glob.prefix().to_vec());
            glob.inner_literals().map(|run| (false, run)).chain([prefix]).collect::<Vec<_>>()
        };
        let mut uses = HashMap::<_, usize>::default();
        for run in globs.iter().flat_map(runs) {
            *uses.entry(run).or_default() += 1;
        }
        let (mut prefixes, mut infixes) = (Trie::default(), Trie::default());
        for (index, glob) in globs.iter().enumerate() {
            // The rarest run, so that patterns in one namespace are not all tried on all its names.
            let cost =
                |run: &(bool, Vec<u8>)| (run.1.is_empty(), uses[run], !run.0, usize::MAX - run.1.len());
            if let Some((is_prefix, run)) = runs(glob).into_iter().min_by_key(cost) {
                if is_prefix { &mut prefixes } else { &mut infixes }.insert(&run, index as u32);
            }
        }
        Self { globs, prefixes, infixes }
    }

    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    /// The position of the first pattern that matches.
    pub fn first_match(&self, name: &[u8]) -> Option<usize> {
        let mut first = usize::MAX;
        let mut consider = |candidates: &[u32]| {
            let earlier = candidates.iter().map(|&index| index as usize).take_while(|&index| index < first);
            first = { earlier }.find(|&index| self.globs[index].matches(name)).unwrap_or(first);
        };
        self.prefixes.walk(name, &mut consider);
        if !self.infixes.nodes.is_empty() {
            (0..name.len()).for_each(|start| self.infixes.walk(&name[start..], &mut consider));
        }
        (first != usize::MAX).then_some(first)
    }
}

#[derive(Clone, Debug, Default)]
struct Trie {
    nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    children: Vec<(u8, u32)>,
    /// The patterns that are filed here, in order.
    patterns: Vec<u32>,
}

impl Trie {
    fn child(&self, node: usize, byte: u8) -> Option<usize> {
        self.nodes[node].children.iter().find(|(label, _)| *label == byte).map(|&(_, child)| child as usize)
    }

    fn insert(&mut self, key: &[u8], pattern: u32) {
        if self.nodes.is_empty() {
            self.nodes.push(Node::default());
        }
        let mut node = 0;
        for &byte in key {
            node = self.child(node, byte).unwrap_or_else(|| {
                let child = self.nodes.len();
                self.nodes[node].children.push((byte, child as u32));
                self.nodes.push(Node::default());
                child
            });
        }
        self.nodes[node].patterns.push(pattern);
    }

    /// Visits the patterns under each key that `text` starts with.
    fn walk(&self, text: &[u8], visit: &mut impl FnMut(&[u32])) {
        let mut bytes = text.iter();
        let mut next = (!self.nodes.is_empty()).then_some(0);
        while let Some(node) = next {
            visit(&self.nodes[node].patterns);
            next = bytes.next().and_then(|&byte| self.child(node, byte));
        }
    }
}
