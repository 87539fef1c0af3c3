//! Builds types, layouts and qualified names from a unit's entries.

use super::entries::{Entries, Entry};
use super::enumeration::Enumerators;
use super::types::{Field, Layout, Pointee, ScalarClass, Type, Virtual};
use foldhash::{HashMap, HashMapExt};
use gimli::constants as dw;
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;

/// Deeper than this a type is `Unknown`, which also ends the cycles of a damaged file.
const MAX_DEPTH: u32 = 24;

/// How much of a named class or an enum to describe.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Detail {
    Name,
    Members,
}

pub struct TypeReader<'u, 'a> {
    entries: &'u Entries<'a>,
    /// The unit's source files, by the numbers that its entries use.
    paths: &'u [Option<Arc<Path>>],
    /// `typedef struct { … } Name;` gives the struct its name.
    typedef_names: HashMap<usize, &'a [u8]>,
    types: HashMap<(usize, Detail), Type>,
    layouts: HashMap<usize, Arc<Layout>>,
    names: HashMap<usize, Arc<str>>,
    shared: HashMap<usize, bool>,
}

impl<'u, 'a> TypeReader<'u, 'a> {
    pub fn new(entries: &'u Entries<'a>, paths: &'u [Option<Arc<Path>>]) -> Self {
        let mut typedef_names = HashMap::new();
        for typedef in entries.all.iter().filter(|entry| entry.tag == dw::DW_TAG_typedef) {
            if let Some(target) = typedef.type_offset.and_then(|offset| entries.at(offset))
                && entries.all[target].name.is_empty()
                && entries.all[target].parent == typedef.parent
                && entries.all[target].file == typedef.file
                && entries.all[target].line <= typedef.line
            {
                typedef_names.entry(target).or_insert(typedef.name);
            }
        }
        let (types, layouts, names, shared) = Default::default();
        Self { entries, paths, typedef_names, types, layouts, names, shared }
    }

    pub fn path(&self, entry: &Entry) -> Option<&'u Arc<Path>> {
        self.paths.get(entry.file? as usize)?.as_ref()
    }

    pub fn own_name(&self, index: usize) -> &'a [u8] {
        self.typedef_names.get(&index).copied().unwrap_or(self.entries.all[index].name)
    }

    pub fn qualified_name(&mut self, index: usize) -> Arc<str> {
        if let Some(name) = self.names.get(&index) {
            return name.clone();
        }
        let scopes = std::iter::successors(Some(index), |&scope| Some(self.entries.scope(scope)));
        let mut parts: Vec<_> = scopes
            .take_while(|&scope| scope != 0)
            .take(MAX_DEPTH as usize)
            .map(|scope| Some(self.own_name(scope)).filter(|name| !name.is_empty()).unwrap_or(b"(anonymous)"))
            .collect();
        parts.reverse();
        let name: Arc<str> = String::from_utf8_lossy(&parts.join(&b"::"[..])).into();
        self.names.insert(index, name.clone());
        name
    }

    /// Whether every translation unit that uses this name for a type must mean the same one.
    pub fn is_shared(&mut self, index: usize, depth: u32) -> bool {
        if index == 0 {
            return true;
        }
        if let Some(&known) = self.shared.get(&index) {
            return known;
        }
        let entries = self.entries;
        let (entry, name) = (&entries.all[index], self.own_name(index));
        let is_shared = depth < MAX_DEPTH
            && if entry.is_record() || matches!(entry.tag, dw::DW_TAG_namespace | dw::DW_TAG_enumeration_type)
            {
                !name.is_empty()
                    && !names_something_local(name)
                    && self.is_shared(entries.scope(index), depth + 1)
                    && (!entry.is_record() || self.has_shared_arguments(index, name, depth))
            } else if matches!(entry.tag, dw::DW_TAG_subprogram | dw::DW_TAG_lexical_block) {
                false
            } else {
                self.mentions_shared_types(entry, depth)
            };
        self.shared.insert(index, is_shared);
        is_shared
    }

    /// clang leaves the function out of the name of a local class, so `Box<Local>` may be two types.
    fn has_shared_arguments(&mut self, index: usize, name: &[u8], depth: u32) -> bool {
        let entries = self.entries;
        let is_argument = |entry: &&Entry| {
            matches!(entry.tag, dw::DW_TAG_template_type_parameter | dw::DW_TAG_template_value_parameter)
        };
        // Arguments sit directly in the class, or in a parameter pack there.
        let packs =
            entries.children(index).filter(|child| child.tag == dw::DW_TAG_GNU_template_parameter_pack);
        let packed = packs.flat_map(|pack| entries.children(entries.index_of(pack)));
        entries
            .children(index)
            .chain(packed)
            .filter(is_argument)
            .all(|argument| name.contains(&b'<') && self.mentions_shared_types(argument, depth))
    }

    fn mentions_shared_types(&mut self, entry: &Entry, depth: u32) -> bool {
        let entries = self.entries;
        entry
            .type_offset
            .is_none_or(|offset| entries.at(offset).is_some_and(|inner| self.is_shared(inner, depth + 1)))
    }

    /// The type of a variable or member, or the result of a function.
    pub fn type_of(&mut self, entry: &Entry, detail: Detail, depth: u32) -> Type {
        let Some(offset) = entry.type_offset else { return Type::Void };
        if let Some(known) = self.types.get(&(offset, detail)) {
            return known.clone();
        }
        let Some(index) = self.entries.at(offset).filter(|_| depth < MAX_DEPTH) else { return Type::Unknown };
        let read = self.read(index, detail, depth + 1);
        self.types.insert((offset, detail), read.clone());
        read
    }

    fn read(&mut self, index: usize, detail: Detail, depth: u32) -> Type {
        let entries = self.entries;
        let entry = &entries.all[index];
        let is_wanted_enum = entry.tag == dw::DW_TAG_enumeration_type && detail == Detail::Members;
        let enumerators = is_wanted_enum.then(|| self.enumerators(index)).flatten();
        let scalar = |class| match entry.size {
            Some(size) => Type::Scalar { name: self.qualified_name(index), class, size, enumerators },
            None => Type::Unknown,
        };
        match entry.tag {
            dw::DW_TAG_base_type => scalar(match gimli::DwAte(entry.number.unwrap_or(0) as u8) {
                _ if entry.name == b"wchar_t" => ScalarClass::Integer,
                dw::DW_ATE_signed => ScalarClass::Signed,
                dw::DW_ATE_unsigned => ScalarClass::Unsigned,
                dw::DW_ATE_float | dw::DW_ATE_complex_float => ScalarClass::Float,
                _ => ScalarClass::Integer,
            }),
            dw::DW_TAG_enumeration_type => scalar(ScalarClass::Integer),
            dw::DW_TAG_typedef
            | dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type => self.type_of(entry, detail, depth),
            _ if is_pointer(entry) => Type::Pointer(Arc::new(self.type_of(entry, detail, depth))),
            dw::DW_TAG_array_type => {
                let bounds = entries.children(index).take(MAX_DEPTH as usize);
                let lengths: Vec<_> = bounds.map(|bound| bound.number.filter(|&length| length > 0)).collect();
                let element = self.type_of(entry, detail, depth);
                let wrap =
                    |inner, length: Option<i64>| Type::Array(Arc::new(inner), length.map(|n| n as u64));
                lengths.into_iter().rev().fold(element, wrap)
            }
            // Callbacks are cast freely, so only that this is a function is compared.
            dw::DW_TAG_subroutine_type => {
                Type::Function { result: Arc::new(Type::Unknown), parameters: None, is_variadic: false }
            }
            _ if entry.is_record() => {
                let name = self.qualified_name(index);
                let size = entry.size.filter(|_| !entry.is_declaration);
                let is_library = crate::names::is_standard_class(&name);
                let is_wanted = detail == Detail::Members || self.own_name(index).is_empty();
                let layout = (is_wanted && !is_library && size.is_some()).then(|| self.layout(index, depth));
                Type::Record { name, size, layout }
            }
            _ => Type::Unknown,
        }
    }

    /// The type of the function `entry`, whose parameters are the children of `declaration`.
    pub fn function(&mut self, entry: &Entry, declaration: usize) -> Type {
        let entries = self.entries;
        let is_mangled = entry.linkage_name.starts_with(b"_Z");
        let detail = if is_mangled { Detail::Name } else { Detail::Members };
        let has = |tag| entries.children(declaration).filter(move |child| child.tag == tag);
        let parameters = (!is_mangled && (entry.is_prototyped || entries.is_cxx()))
            .then(|| has(dw::DW_TAG_formal_parameter).map(|child| self.type_of(child, detail, 0)).collect());
        Type::Function {
            result: Arc::new(self.type_of(entry, detail, 0)),
            parameters,
            is_variadic: has(dw::DW_TAG_unspecified_parameters).next().is_some(),
        }
    }

    /// `None` for an enum that is only declared, or has no enumerators.
    pub fn enumerators(&self, index: usize) -> Option<Arc<Enumerators>> {
        let children = self.entries.children(index).filter(|child| child.tag == dw::DW_TAG_enumerator);
        let values: Vec<_> = children
            .filter_map(|child| Some((String::from_utf8_lossy(child.name).into(), child.number?)))
            .collect();
        let size = self.entries.all[index].size.filter(|_| !values.is_empty())?;
        Some(Arc::new(Enumerators { size, values }))
    }

    fn pointee(&self, holder: &Entry, member: &Entry) -> Option<Pointee> {
        let entries = self.entries;
        let next = |entry: &Entry| Some(&entries.all[entries.at(entry.type_offset?)?]);
        let chain = std::iter::successors(next(member), |entry| next(entry)).take(MAX_DEPTH as usize);
        let target = chain.skip_while(|entry| !is_pointer(entry)).find(|entry| entry.is_record())?;
        if self.own_name(entries.index_of(target)).is_empty() {
            return None;
        }
        if entries.is_cxx() {
            return Some(Pointee::Class);
        }
        let (path, folder) = (self.path(target)?, self.path(holder)?.parent()?);
        Some(Pointee::Struct(path.strip_prefix(folder).unwrap_or(path).into()))
    }

    pub fn layout(&mut self, index: usize, depth: u32) -> Arc<Layout> {
        if let Some(known) = self.layouts.get(&index) {
            return known.clone();
        }
        let entries = self.entries;
        let record = &entries.all[index];
        let (mut fields, mut virtuals) = (Vec::new(), Vec::new());
        // Compilers list implicit members only where they are used.
        for child in entries.children(index).filter(|child| !child.is_artificial) {
            match (child.tag, child.number) {
                (dw::DW_TAG_member | dw::DW_TAG_inheritance, _) if !child.is_declaration => {
                    let is_base = child.tag == dw::DW_TAG_inheritance;
                    fields.push(Field {
                        name: (!is_base).then(|| String::from_utf8_lossy(child.name).into_owned()),
                        bit_offset: child.number.or((!is_base).then_some(0)),
                        bit_size: child.bit_size,
                        r#type: self.type_of(child, Detail::Name, depth),
                        pointee: self.pointee(record, child),
                    });
                }
                // gcc and clang number destructors differently.
                (dw::DW_TAG_subprogram, Some(slot)) if !child.name.starts_with(b"~") => {
                    virtuals.push(Virtual { slot, symbol: child.symbol_name().into() });
                }
                _ => {}
            }
        }
        // gcc lists bases in the order of the source, and clang puts virtual ones last.
        fields.sort_by_key(|field| field.bit_offset.is_none());
        let size = record.size.filter(|_| !record.is_declaration);
        let fingerprint = foldhash::quality::FixedState::default().hash_one((size, &fields, &virtuals));
        let layout = Arc::new(Layout { size, fields, virtuals, fingerprint });
        self.layouts.insert(index, layout.clone());
        layout
    }
}

/// A pointer or a reference.
fn is_pointer(entry: &Entry) -> bool {
    matches!(
        entry.tag,
        dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type
    )
}

/// Whether a name has a template argument that is private to its translation unit.
fn names_something_local(name: &[u8]) -> bool {
    let marks = ["(anonymous", "{anonymous", "lambda", "unnamed", ")::", " const::", "._anon"];
    name.contains(&b'<') && marks.iter().any(|mark| memchr::memmem::find(name, mark.as_bytes()).is_some())
}
