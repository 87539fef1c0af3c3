//! Which definitions other modules can see, and which they can replace.

use super::naming::{Spelling, key_of};
use super::role::{Facts, Standing};
use super::target::{Class, Target};
use crate::diagnostic::Result;
use crate::elf;
use crate::input::object::Object;
use crate::key::Key;
use crate::options::{Options, Symbolic};
use crate::rules::Rules;
use crate::script::{self, Command, GlobSet, SymbolPattern, SymbolScope, VersionNode, VersionScript};
use std::path::{Path, PathBuf};

pub struct Exports {
    pub versions: VersionScript,
    /// `--dynamic-list`. In a shared library, what it leaves out is bound within the library.
    dynamic_list: Option<VersionScript>,
    /// `--export-dynamic-symbol-list` and `--export-dynamic-symbol`.
    further_list: VersionScript,
    further_globs: GlobSet,
}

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
            dynamic_list: (!options.dynamic_lists.is_empty())
                .then(|| read_list(&options.dynamic_lists))
                .transpose()?,
            further_list: read_list(&options.export_dynamic_symbol_lists)?,
            further_globs: GlobSet::new(options.settings.export_dynamic_symbols.clone()),
        })
    }

    /// Each list of patterns, with its node.
    fn pattern_lists(&self) -> impl Iterator<Item = (&VersionNode, &[SymbolPattern])> {
        let scripts = [Some(&self.versions), self.dynamic_list.as_ref(), Some(&self.further_list)]
            .into_iter()
            .flatten();
        scripts
            .flat_map(VersionScript::nodes)
            .flat_map(|node| [(node, &node.globals[..]), (node, &node.locals[..])])
    }

    /// What an update must find the same: all but the plain names.
    pub fn structure(&self) -> impl std::hash::Hash {
        let lists = self.pattern_lists().map(|(node, patterns)| {
            (
                &node.name,
                &node.parents,
                patterns.iter().filter(|pattern| plain_name(pattern).is_none()).collect::<Vec<_>>(),
            )
        });
        (
            self.versions.nodes().len(),
            self.dynamic_list.as_ref().map(|list| list.nodes().len()),
            lists.collect::<Vec<_>>(),
        )
    }

    /// The plain names, which an update can follow: rustc lists each export of a library by name.
    pub fn listed_names(&self) -> Vec<ListedName> {
        let lists = self.pattern_lists().zip(0..);
        lists
            .flat_map(|((_, patterns), list)| {
                patterns.iter().filter_map(plain_name).map(move |name| ListedName { key: key_of(name), list })
            })
            .collect()
    }

    /// Whether `--exclude-libs` names the object's archive.
    pub fn excludes(&self, rules: &Rules, object: &Object) -> bool {
        let archive = object.source.archive().and_then(Path::file_name);
        archive.is_some_and(|archive| {
            rules.settings.exclude_libs.iter().any(|name| name == "ALL" || name == archive)
        })
    }

    /// `LOCAL`, `EXPORTED` and `PREEMPTIBLE`, for a name that the output defines.
    pub fn scope(
        &self,
        rules: &Rules,
        object: &Object,
        mention: usize,
        target: &Target,
        facts: Facts,
    ) -> Class {
        let settings = rules.settings;
        let visibility = target.other & 3;
        let text = object.mention_text(mention);
        // A symbol that spells out its version is not subject to the script's patterns.
        let is_made_local = || {
            self.versions.lookup(text) == Some(SymbolScope::Local) && Spelling::new(text).version.is_none()
        };
        if visibility == elf::STV_HIDDEN
            || object.mentions[mention].role.standing() == Standing::Alias
            || !settings.exclude_libs.is_empty() && self.excludes(rules, object)
            || !self.versions.is_empty() && is_made_local()
        {
            return Class::LOCAL;
        }
        if !rules.mode.is_dynamic {
            return Class::empty();
        }

        let is_function = matches!(target.info & 15, elf::STT_FUNC | elf::STT_GNU_IFUNC);
        let is_in = |list: &VersionScript| {
            !list.is_empty() && matches!(list.lookup(text), Some(SymbolScope::Global(_)))
        };
        let is_listed = || {
            self.dynamic_list.as_ref().is_some_and(is_in)
                || is_in(&self.further_list)
                || !self.further_globs.is_empty() && self.further_globs.first_match(text).is_some()
                || settings.dynamic_list_data && !is_function
        };
        if !rules.mode.is_shared {
            let is_exported =
                settings.export_dynamic || facts.contains(Facts::KNOWN_TO_LIBRARY) || is_listed();
            return if is_exported { Class::EXPORTED } else { Class::empty() };
        }
        let is_weak = target.info >> 4 == elf::STB_WEAK;
        let is_symbolic = self.dynamic_list.is_some()
            || settings.dynamic_list_data
            || match settings.symbolic {
                Symbolic::None => false,
                Symbolic::All => true,
                Symbolic::NonWeak => !is_weak,
                Symbolic::Functions => is_function,
                Symbolic::NonWeakFunctions => is_function && !is_weak,
            };
        let is_preemptible = visibility == elf::STV_DEFAULT
            && (!is_symbolic || is_listed())
            && !target.class.contains(Class::LINKER);
        if is_preemptible { Class::EXPORTED | Class::PREEMPTIBLE } else { Class::EXPORTED }
    }
}
