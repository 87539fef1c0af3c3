//! Reports the warnings that inputs carry in sections. The text in `.gnu.warning.NAME` is printed if the
//! symbol `NAME` is used, as glibc arranges for `gets`. That in `.gnu.warning` is printed if the file is
//! linked at all.

use super::CheckedLink;
use crate::base::id::FileId;
use crate::base::key::Key;
use crate::model::naming::key_of;
use crate::model::object::Object;
use crate::model::object::sections::GNU_WARNING_PREFIX;
use relink_diagnostic::Diagnostic;
use relink_elf as elf;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct GnuWarning {
    pub carrier: FileId,
    symbol: Option<Key>,
    text: String,
}

pub fn carried_by(object: &Object) -> impl Iterator<Item = GnuWarning> {
    let sections = if object.has_gnu_warnings || object.library.is_some() { object.headers.len() } else { 0 };
    object.headers.indexes().take(sections).filter_map(|section| {
        let symbol = match object.section_name(section).strip_prefix(GNU_WARNING_PREFIX)? {
            [b'.', symbol @ ..] => Some(key_of(symbol)),
            [] => None,
            _ => return None,
        };
        let text = String::from_utf8_lossy(elf::string_at(object.contents(section), 0));
        Some(GnuWarning { carrier: object.id, symbol, text: text.trim_end().to_owned() })
    })
}

pub fn warnings(link: &dyn CheckedLink) -> Vec<Diagnostic> {
    let first_user = |warning: &GnuWarning, symbol: Key| {
        let is_used = |&symbol_id: &_| {
            link.winning_file(symbol_id) == Some(warning.carrier)
                && !link.resolved(symbol_id).needs.is_empty()
        };
        let mut users = link.users(link.find(symbol).filter(is_used)?).into_iter();
        users.find_map(|(file, _, needs)| (file != warning.carrier && !needs.is_empty()).then_some(file))
    };
    let warn = |warning: GnuWarning| {
        let file = warning.symbol.map_or(Some(warning.carrier), |symbol| first_user(&warning, symbol))?;
        Some(Diagnostic::warning(format!("{}: {}", link.source(file), warning.text)))
    };
    link.gnu_warnings().into_iter().filter_map(warn).collect()
}
