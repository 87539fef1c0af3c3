//! One class with two layouts or two sets of virtual functions, as debug info shows them.

use crate::debug::{Class, Names};
use crate::finding::{Finding, Kind};
use crate::link::{File, Link};
use foldhash::{HashMap, HashSet};

pub fn check(link: &Link) -> Vec<Finding> {
    // The first file to describe each distinct layout of each name.
    let mut variants: HashMap<&str, Vec<(&File, &Class)>> = HashMap::default();
    let mut seen = HashSet::default();
    for (_, file) in link.checked_files() {
        for class in &file.debug().classes {
            if seen.insert((&*class.name, class.layout.fingerprint, file.is_shared())) {
                variants.entry(&class.name).or_default().push((file, class));
            }
        }
    }
    let clashes: HashMap<_, _> =
        variants.iter().filter_map(|(&name, all)| Some((name, clash(all)?))).collect();
    // A class that holds a clashing one clashes too, and is mended with it.
    let is_knock_on = |name: &str, class: &Class| {
        let mut parts = class.layout.fields.iter().filter_map(|field| field.r#type.record_name());
        parts.any(|part| part != name && clashes.contains_key(part))
    };
    let causes =
        clashes.iter().filter(|(name, (_, both))| !both.iter().all(|class| is_knock_on(name, class)));
    causes.map(|(_, (finding, _))| finding.clone()).collect()
}

fn clash<'c>(variants: &[(&File, &'c Class)]) -> Option<(Finding, [&'c Class; 2])> {
    let &(first_file, first) =
        variants.iter().find(|(_, class)| class.layout.size.is_some()).or(variants.first())?;
    variants.iter().find_map(|&(file, class)| {
        let is_one_header = first.place.as_ref().zip(class.place.as_ref()).map(|(a, b)| a.path.file_name() == b.path.file_name());
        // A library's private classes are its own affair.
        if (file.is_shared() || first_file.is_shared()) && is_one_header != Some(true) {
            return None;
        }
        let (a, b) = first.layout.difference(&class.layout, Names::MustMatch)?;
        let remedy = if is_one_header == Some(false) {
            "if these are different classes, rename one or put it in an anonymous namespace; otherwise share one definition"
        } else {
            "compile both files with the same macros and packing, against the same version of the header"
        };
        let finding = Finding::new(Kind::ClassLayout, &*class.name)
            .site(&first_file.name, first.place.clone(), format!("has {a}"))
            .site(&file.name, class.place.clone(), format!("has {b}"))
            .outcome(format!(
                "each file uses its own layout, but {} wins every inline member and vtable that both have",
                if first_file.is_shared() { &file.name } else { &first_file.name }
            ))
            .remedy(remedy);
        Some((finding, [first, class]))
    })
}
