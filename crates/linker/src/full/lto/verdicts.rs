//! What the plugin is told of each symbol, and so what it may drop, inline or make local.

use super::Claims;
use super::compiled::Repairs;
use crate::base::id::{FileId, NameId};
use crate::config::Rules;
use crate::full::analysis::Analysis;
use crate::model::naming::key_of;
use crate::model::object::Object;
use crate::model::symbol::Class;
use crate::model::symbol_ref::Standing;
use crate::options::OutputKind;
use crate::stages::gc::is_root;
use foldhash::HashMap;
use relink_elf::LE;
use relink_sys::plugin::{Kind, Verdict};

pub struct Judge<'a> {
    rules: &'a Rules,
    analysis: &'a Analysis,
    claims: &'a Claims,
    /// By name: whether anything but intermediate code has to do with it.
    is_seen: Vec<bool>,
    /// The size and file of each name's largest common symbol. It must prevail, or its size is lost.
    commons: HashMap<NameId, (u64, FileId)>,
}

impl<'a> Judge<'a> {
    pub fn new(rules: &'a Rules, analysis: &'a Analysis, claims: &'a Claims) -> Self {
        let resolution = &analysis.resolution;
        let mut is_seen = vec![rules.settings.output_kind == OutputKind::Relocatable; analysis.targets.len()];
        let mut commons = HashMap::default();
        for object in &resolution.objects {
            let is_native = claims.behind(&object.source).is_none();
            for (index, mention) in object.mentions.iter().enumerate() {
                is_seen[mention.name.index()] |= is_native;
                if mention.role.standing() == Standing::Common
                    && resolution.winning_standing(mention.name) == Some(Standing::Common)
                {
                    // LLVM gives no size, and compiles a common symbol to one that is merged as usual.
                    let size = object.mention_symbol(index).st_size.get(LE);
                    let ours = (if size == 0 && !is_native { u64::MAX } else { size }, object.id);
                    let largest = commons.entry(mention.name).or_insert(ours);
                    *largest = if ours.0 > largest.0 { ours } else { *largest };
                }
            }
        }
        // The compiler does not know that references will be redirected to these.
        for name in rules.settings.wrap.iter().flat_map(|name| [name.clone(), format!("__wrap_{name}")]) {
            resolution.find(key_of(name.as_bytes())).inspect(|name| is_seen[name.index()] = true);
        }
        Self { rules, analysis, claims, is_seen, commons }
    }

    /// The file whose definition of a name counts.
    fn definer(&self, name: NameId) -> Option<&Object> {
        let resolution = &self.analysis.resolution;
        resolution.winning_standing(name).filter(|standing| standing.defines())?;
        let file =
            self.commons.get(&name).map(|&(_, file)| file).or(Some(resolution.cell(name).winner()?.0))?;
        Some(&resolution.objects[resolution.positions[file.index()] as usize])
    }

    fn is_claimed(&self, object: &Object) -> bool {
        self.claims.behind(&object.source).is_some()
    }

    /// For each of the plugin's symbols in a stand-in.
    pub fn verdicts(&self, object: &Object) -> Vec<Verdict> {
        let symbols = self.claims.behind(&object.source).map_or(&[][..], |claimed| &claimed.claim.symbols);
        let verdict = |(symbol, mention): (&relink_sys::plugin::Symbol, &crate::model::object::Mention)| {
            let class = self.analysis.targets[mention.name.index()].class;
            let Some(definer) = self.definer(mention.name) else { return Verdict::Undefined };
            let is_reference = matches!(symbol.kind, Kind::Undefined | Kind::WeakUndefined);
            match (is_reference, self.is_claimed(definer)) {
                (true, true) => Verdict::BoundToClaimed,
                (true, false) if definer.library.is_some() => Verdict::BoundToLibrary,
                // The compiler must not take it to be near the code, or to be other than zero.
                (true, false) if class.intersects(Class::ABSOLUTE | Class::LINKER) => Verdict::Undefined,
                (true, false) => Verdict::BoundToObject,
                (false, false) => Verdict::PreemptedByObject,
                _ if definer.id != object.id => Verdict::PreemptedByClaimed,
                _ if self.is_seen[mention.name.index()] || symbol.name.contains(&b'@') => Verdict::Prevails,
                _ if is_root(self.rules, class) => Verdict::PrevailsExported,
                _ => Verdict::PrevailsUnseen,
            }
        };
        symbols.iter().zip(&object.mentions).map(verdict).collect()
    }

    /// What compiling will lose by merging the claimed files.
    pub fn repairs(&self) -> Repairs {
        let (resolution, settings) = (&self.analysis.resolution, self.rules.settings);
        let mut repairs = Repairs::default();
        for object in &resolution.objects {
            let Some(claimed) = self.claims.behind(&object.source) else { continue };
            let is_excluded = self.rules.exports.excludes(self.rules, object);
            for symbol in claimed.claim.symbols.iter().filter(|_| is_excluded || !settings.wrap.is_empty()) {
                let definer = resolution.find(key_of(&symbol.name)).and_then(|name| self.definer(name));
                if is_excluded && definer.is_some_and(|definer| definer.id == object.id) {
                    repairs.hidden.insert(symbol.name.clone());
                }
                if matches!(symbol.kind, Kind::Undefined | Kind::WeakUndefined)
                    && settings.wrap.iter().any(|name| name.as_bytes() == symbol.name)
                    && definer.is_some_and(|definer| self.is_claimed(definer))
                {
                    repairs.wrapped.insert(symbol.name.clone());
                }
            }
        }
        repairs
    }
}
