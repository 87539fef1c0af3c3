//! Matches a name against thousands of patterns at once.

use crate::Glob;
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
            // File it under its rarest run, so that the patterns for one C++ namespace are not all tried on
            // all its names.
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

/// A radix tree: mangled names share long runs, which are compared at once.
#[derive(Clone, Debug, Default)]
struct Trie {
    nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    /// The bytes between the one that leads here and this node.
    run: Vec<u8>,
    children: Vec<(u8, u32)>,
    /// The patterns that are filed here, in order.
    patterns: Vec<u32>,
}

impl Node {
    fn child(&self, byte: u8) -> Option<usize> {
        self.children.iter().find(|(label, _)| *label == byte).map(|&(_, child)| child as usize)
    }
}

impl Trie {
    fn insert(&mut self, mut key: &[u8], pattern: u32) {
        if self.nodes.is_empty() {
            self.nodes.push(Node::default());
        }
        let mut node = 0;
        while let [byte, rest @ ..] = key {
            node = self.nodes[node].child(*byte).unwrap_or_else(|| {
                self.add_child(node, *byte, Node { run: rest.to_vec(), ..Node::default() })
            });
            let shared = self.nodes[node].run.iter().zip(rest).take_while(|(a, b)| a == b).count();
            if let Some(&fork) = self.nodes[node].run.get(shared) {
                let upper = Node { run: rest[..shared].to_vec(), ..Node::default() };
                let mut lower = std::mem::replace(&mut self.nodes[node], upper);
                lower.run.drain(..=shared);
                self.add_child(node, fork, lower);
            }
            key = &rest[shared..];
        }
        self.nodes[node].patterns.push(pattern);
    }

    fn add_child(&mut self, parent: usize, byte: u8, child: Node) -> usize {
        let index = self.nodes.len();
        self.nodes[parent].children.push((byte, index as u32));
        self.nodes.push(child);
        index
    }

    /// Visits the patterns under each key that `text` starts with.
    #[inline]
    fn walk(&self, mut text: &[u8], visit: &mut impl FnMut(&[u32])) {
        let Some(mut node) = self.nodes.first() else { return };
        loop {
            if !node.patterns.is_empty() {
                visit(&node.patterns);
            }
            let Some(child) = text.first().and_then(|&byte| node.child(byte)) else { return };
            node = &self.nodes[child];
            let Some(rest) = text[1..].strip_prefix(&node.run[..]) else { return };
            text = rest;
        }
    }
}
