//! The tables that the linker makes. Each submodule renders one from plain data.

pub mod dynamic_section;
pub mod dynamic_symbols;
pub mod eh_frame_hdr;
pub mod got;
pub mod headers;
pub mod notes;
pub mod plt;
pub mod symbol_hashes;
pub mod symbol_table;
pub mod versions;

use super::layout::Layout;
use crate::config::Rules;
use crate::model::properties::Traits;
use crate::model::symbol::{Class, Target};
use dynamic_symbols::DynamicSummary;
use rayon::prelude::*;
use relink_diagnostic::Diagnostic;
use serde::{Deserialize, Serialize};

/// What the headers and `.dynamic` say besides the layout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    pub traits: Traits,
    pub dynamic: DynamicSummary,
    pub entry: u64,
    pub init_and_fini: [Option<u64>; 2],
}

impl Program {
    /// `find` gives the target of a name that some file mentions.
    pub fn new(
        rules: &Rules,
        layout: &Layout,
        traits: Traits,
        dynamic: DynamicSummary,
        find: impl Fn(&str) -> Option<Target>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        let address = |name: &str| {
            find(name).filter(|target| target.class.contains(Class::PLACED)).map(|target| target.address)
        };
        let name = rules.entry();
        let as_number = || {
            name.strip_prefix("0x")
                .map_or_else(|| name.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
        };
        let entry = match rules.mode.is_shared && rules.given_entry().is_none() {
            true => 0,
            false => address(name).or_else(as_number).unwrap_or_else(|| {
                let text = layout
                    .sections
                    .iter()
                    .find(|section| section.name == b".text")
                    .map_or(0, |section| section.address);
                diagnostics.push(Diagnostic::warning(format!(
                    "cannot find entry symbol {name}; defaulting to {text:#x}"
                )));
                text
            }),
        };
        Self { traits, dynamic, entry, init_and_fini: rules.init_and_fini().map(address) }
    }
}
