//! Reads the version scripts and dynamic lists, which say what the output exports.

use crate::base::key::Key;
use crate::model::naming::key_of;
use crate::options::Options;
use relink_diagnostic::Result;
use relink_script::{self as script, Command, GlobSet, SymbolPattern, VersionNode, VersionScript};
use std::path::{Path, PathBuf};

pub struct Exports {
    pub versions: VersionScript,
    /// `--dynamic-list`. In a shared library, only the symbols on it are preemptible.
    pub dynamic_list: Option<VersionScript>,
    /// `--export-dynamic-symbol-list` and `--export-dynamic-symbol`.
    pub further_list: VersionScript,
    pub further_globs: GlobSet,
}

/// A symbol that a version script or dynamic list names exactly, and the index of the `global:` or `local:`
/// list that names it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ListedName {
    pub key: Key,
    list: u32,
}

fn plain_name(pattern: &SymbolPattern) -> Option<&[u8]> {
    pattern.glob.exact().filter(|_| !pattern.is_cxx)
}

fn read_nodes(
    paths: &[PathBuf],
    parse: fn(&Path, &[u8]) -> Result<Vec<VersionNode>>,
) -> Result<Vec<VersionNode>> {
    let mut nodes = Vec::new();
    for path in paths {
        nodes.extend(parse(path, &crate::input::read_text(path)?)?);
    }
    Ok(nodes)
}

impl Exports {
    pub fn new(options: &Options, commands: &[Command]) -> Result<Self> {
        let mut nodes = read_nodes(&options.version_scripts, script::parse_version_script)?;
        for command in commands {
            if let Command::Versions(more) = command {
                nodes.extend_from_slice(more);
            }
        }
        if options.settings.default_symver {
            let name = options.own_name().to_string_lossy().into_owned();
            nodes.insert(0, VersionNode { name, ..VersionNode::default() });
        }
        let read_list = |paths| VersionScript::new(read_nodes(paths, script::parse_dynamic_list)?);
        Ok(Self {
            versions: VersionScript::new(nodes)?,
            dynamic_list: (!options.dynamic_lists.is_empty() || options.settings.has_dynamic_list)
                .then(|| read_list(&options.dynamic_lists))
                .transpose()?,
            further_list: read_list(&options.export_dynamic_symbol_lists)?,
            further_globs: GlobSet::new(options.settings.export_dynamic_symbols.clone()),
        })
    }

    /// Whether a dynamic list or `--export-dynamic-symbol` is given.
    pub fn has_lists(&self) -> bool {
        self.dynamic_list.is_some() || !self.further_list.is_empty() || !self.further_globs.is_empty()
    }

    /// The `global:` and `local:` lists of every node, each with its node.
    fn pattern_lists(&self) -> impl Iterator<Item = (&VersionNode, &[SymbolPattern])> {
        let scripts = [Some(&self.versions), self.dynamic_list.as_ref(), Some(&self.further_list)]
            .into_iter()
            .flatten();
        scripts
            .flat_map(VersionScript::nodes)
            .flat_map(|node| [(node, &node.globals[..]), (node, &node.locals[..])])
    }

    /// Everything but the exact names. If this changes, the link cannot be an update.
    pub fn structure(&self) -> impl std::hash::Hash {
        let lists = self.pattern_lists().map(|(node, patterns)| {
            (
                &node.name,
                &node.parents,
                // An empty version is marked as weak.
                !node.name.is_empty() && node.globals.is_empty() && node.locals.is_empty(),
                patterns.iter().filter(|pattern| plain_name(pattern).is_none()).collect::<Vec<_>>(),
            )
        });
        (
            self.versions.nodes().len(),
            self.dynamic_list.as_ref().map(|list| list.nodes().len()),
            lists.collect::<Vec<_>>(),
        )
    }

    /// The exact names. An update can follow changes to these, which matters because rustc lists each export
    /// of a library by name.
    pub fn listed_names(&self) -> Vec<ListedName> {
        let lists = self.pattern_lists().zip(0..);
        lists
            .flat_map(|((node, patterns), list)| {
                // A node that has a `local:` list also decides on `NAME@VERSION`.
                let version =
                    Some(node.name.as_bytes()).filter(|name| !name.is_empty() && !node.locals.is_empty());
                let keys = patterns.iter().filter_map(plain_name).map(key_of);
                keys.flat_map(move |key| [Some(key), version.map(|version| key.versioned(version))])
                    .flatten()
                    .map(move |key| ListedName { key, list })
            })
            .collect()
    }
}
