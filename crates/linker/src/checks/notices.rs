//! The warnings that inputs carry: `.gnu.warning.NAME` for those who use `NAME`, as glibc has for
//! `gets`, and `.gnu.warning` for whoever links the file.

use super::Subject;
use crate::base::id::FileId;
use crate::base::key::Key;
use crate::model::naming::key_of;
use crate::model::object::Object;
use crate::model::object::sections::NOTICE_PREFIX;
use relink_diagnostic::Diagnostic;
use relink_elf as elf;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Notice {
    pub carrier: FileId,
    symbol: Option<Key>,
    text: String,
}

pub fn carried_by(object: &Object) -> impl Iterator<Item = Notice> {
    let sections = if object.has_notices || object.library.is_some() { object.headers.len() } else { 0 };
    (0..sections).filter_map(|section| {
        let symbol = match object.section_name(section).strip_prefix(NOTICE_PREFIX)? {
            [b'.', symbol @ ..] => Some(key_of(symbol)),
            [] => None,
            _ => return None,
        };
        let text = String::from_utf8_lossy(elf::string_at(object.contents(section), 0));
        Some(Notice { carrier: object.id, symbol, text: text.trim_end().to_owned() })
    })
}

pub fn warnings(link: &dyn Subject) -> Vec<Diagnostic> {
    let first_user = |notice: &Notice, symbol: Key| {
        let is_used = |&name: &_| {
            link.winning_file(name) == Some(notice.carrier) && !link.target(name).needs.is_empty()
        };
        let mut users = link.mentioners(link.find(symbol).filter(is_used)?).into_iter();
        users.find_map(|(file, _, needs)| (file != notice.carrier && !needs.is_empty()).then_some(file))
    };
    let warn = |notice: Notice| {
        let file = notice.symbol.map_or(Some(notice.carrier), |symbol| first_user(&notice, symbol))?;
        Some(Diagnostic::warning(format!("{}: {}", link.source(file), notice.text)))
    };
    link.notices().into_iter().filter_map(warn).collect()
}
