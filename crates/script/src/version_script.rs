//! Matches symbols against version scripts, to find which version each gets or whether it is made local.

use crate::{GlobSet, SymbolPattern, VersionNode};
use foldhash::{HashMap, HashSet};
use object::elf;
use relink_diagnostic::{Result, demangle_cxx};
use std::cell::LazyCell;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SymbolScope {
    Local,
    /// The index for `.gnu.version`: 1 for an anonymous node, and from 2 for the named ones.
    Global(u16),
}

/// All of a link's version scripts, or all its dynamic lists. The default matches nothing.
#[derive(Clone, Debug, Default)]
pub struct VersionScript {
    nodes: Vec<VersionNode>,
    /// Built at the first lookup: an update that adds no symbol never needs it.
    index: OnceLock<Index>,
}

impl VersionScript {
    pub fn new(nodes: Vec<VersionNode>) -> Result<Self> {
        let mut names = HashSet::default();
        for node in nodes.iter().filter(|node| !node.name.is_empty()) {
            if !names.insert(&node.name) {
                return Err(node.location.error(format!("duplicate version: {}", node.name)));
            } else if names.len() >= usize::from(elf::VERSYM_VERSION) {
                return Err(node.location.error("more versions than ELF can number"));
            }
        }
        for node in &nodes {
            if let Some(parent) = node.parents.iter().find(|parent| !names.contains(parent)) {
                return Err(node.location.error(format!("undefined parent version: {parent}")));
            }
        }
        Ok(Self { nodes, index: OnceLock::new() })
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// In order, anonymous ones too.
    pub fn nodes(&self) -> &[VersionNode] {
        &self.nodes
    }

    /// The named nodes in order, each with its version index.
    pub fn versions(&self) -> impl Iterator<Item = (u16, &VersionNode)> {
        self.numbered().filter(|(_, node)| !node.name.is_empty())
    }

    pub fn version_index(&self, name: &[u8]) -> Option<u16> {
        self.index().versions.get(name).copied()
    }

    /// GNU ld's precedence: the first exact name, a node's globals before its locals; then the last
    /// global wildcard; then a local wildcard; then the last global `*`; then a local `*`.
    pub fn lookup(&self, name: &[u8]) -> Option<SymbolScope> {
        let Index { plain, cxx, .. } = self.index();
        let demangled = if cxx.is_empty() { None } else { demangle_cxx(name) };
        let languages = [(plain, name), (cxx, demangled.as_ref().map_or(name, String::as_bytes))];
        let exact = languages.iter().filter_map(|(rules, name)| rules.exact.get(*name));
        let wild =
            languages.iter().filter_map(|(rules, name)| Some(&rules.wild[rules.globs.first_match(name)?]));
        let rule = exact.min_by_key(|rule| rule.rank).or_else(|| wild.min_by_key(|rule| rule.rank));
        rule.map(|rule| rule.scope)
    }

    /// Whether a symbol with a version in its name is made local, which only that version's node can do. As in
    /// lld, a wildcard does not hide a default version, unless some node has the very name among its locals.
    pub fn hides(&self, name: &[u8], version: &[u8], is_default: bool) -> bool {
        let Some((_, node)) = self.versions().find(|(_, node)| node.name.as_bytes() == version) else {
            return false;
        };
        let demangled = LazyCell::new(|| demangle_cxx(name));
        let matches = |pattern: &SymbolPattern| {
            let demangled = if pattern.is_cxx { demangled.as_deref() } else { None };
            pattern.glob.matches(demangled.map_or(name, str::as_bytes))
        };
        let is_named = || {
            self.nodes
                .iter()
                .flat_map(|node| &node.locals)
                .filter(|pattern| pattern.glob.exact().is_some())
                .any(matches)
        };
        node.locals.iter().any(matches) && !node.globals.iter().any(matches) && (!is_default || is_named())
    }

    fn numbered(&self) -> impl Iterator<Item = (u16, &VersionNode)> {
        self.nodes.iter().scan(elf::VER_NDX_GLOBAL, |last, node| {
            *last += u16::from(!node.name.is_empty());
            Some((if node.name.is_empty() { elf::VER_NDX_GLOBAL } else { *last }, node))
        })
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index {
            plain: self.rules(false),
            cxx: self.rules(true),
            versions: self.versions().map(|(index, node)| (node.name.as_bytes().into(), index)).collect(),
        })
    }

    fn rules(&self, is_cxx: bool) -> Rules {
        let mut exact = HashMap::default();
        let mut wild = Vec::new();
        for (position, (version, node)) in self.numbered().enumerate() {
            for (patterns, scope) in
                [(&node.globals, SymbolScope::Global(version)), (&node.locals, SymbolScope::Local)]
            {
                let local = usize::from(scope == SymbolScope::Local);
                for SymbolPattern { glob, .. } in patterns.iter().filter(|pattern| pattern.is_cxx == is_cxx) {
                    if let Some(name) = glob.exact() {
                        exact.entry(name.into()).or_insert(Rule { rank: (position, local), scope });
                    } else {
                        let tier = 2 * usize::from(glob.matches_everything()) + local;
                        wild.push((Rule { rank: (tier, usize::MAX - position), scope }, glob.clone()));
                    }
                }
            }
        }
        wild.sort_by_key(|(rule, _)| rule.rank);
        let (wild, globs) = wild.into_iter().unzip();
        Rules { exact, wild, globs: GlobSet::new(globs) }
    }
}

impl Hash for VersionScript {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nodes.hash(state);
    }
}

#[derive(Clone, Debug)]
struct Index {
    plain: Rules,
    cxx: Rules,
    versions: HashMap<Box<[u8]>, u16>,
}

/// The patterns of one language.
#[derive(Clone, Debug)]
struct Rules {
    exact: HashMap<Box<[u8]>, Rule>,
    /// The rule of each of `globs`, best first.
    wild: Vec<Rule>,
    globs: GlobSet,
}

impl Rules {
    fn is_empty(&self) -> bool {
        self.exact.is_empty() && self.globs.is_empty()
    }
}

#[derive(Clone, Copy, Debug)]
struct Rule {
    /// The lowest wins.
    rank: (usize, usize),
    scope: SymbolScope,
}
