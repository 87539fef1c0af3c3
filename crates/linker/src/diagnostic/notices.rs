//! The warnings that inputs carry: `.gnu.warning.NAME` for those who use `NAME`, as glibc has for
//! `gets`, and `.gnu.warning` for whoever links the file.

use super::Diagnostic;
use crate::elf;
use crate::input::object::Object;
use crate::link::Analysis;
use crate::resolve::naming::key_of;

pub const SECTION: &[u8] = b".gnu.warning";

pub fn notices(analysis: &Analysis) -> Vec<Diagnostic> {
    let resolution = &analysis.resolution;
    let warn = |object: &Object, text: &[u8]| {
        let text = String::from_utf8_lossy(elf::string_at(text, 0));
        Diagnostic::warning(format!("{}: {}", object.source, text.trim_end()))
    };
    let mut found = Vec::new();
    for carrier in resolution.objects.iter().filter(|object| object.has_notices || object.library.is_some()) {
        for section in 0..carrier.headers.len() {
            let symbol = match carrier.section_name(section).strip_prefix(SECTION) {
                Some([b'.', symbol @ ..]) => symbol,
                Some([]) => {
                    found.push(warn(carrier, carrier.contents(section)));
                    continue;
                }
                _ => continue,
            };
            let Some(name) = resolution.find(key_of(symbol)) else { continue };
            let is_carriers = resolution.cell(name).winner().is_some_and(|(file, _)| file == carrier.id);
            if !is_carriers || analysis.targets[name.index()].needs.is_empty() {
                continue;
            }
            let user = resolution.objects.iter().zip(&analysis.marks).find(|(object, marks)| {
                let mut uses = object.mentions.iter().zip(&marks.needs);
                object.id != carrier.id
                    && uses.any(|(mention, needs)| mention.name == name && !needs.is_empty())
            });
            found.extend(user.map(|(object, _)| warn(object, carrier.contents(section))));
        }
    }
    found
}
