//! The contents of the synthetic sections, which the linker makes itself. Each submodule renders some from
//! plain data.

pub mod dynamic_section;
pub mod dynamic_symbols;
pub mod eh_frame_hdr;
pub mod glibc_versions;
pub mod got;
pub mod headers;
pub mod notes;
pub mod plt;
pub mod plt_frames;
pub mod sframe;
pub mod symbol_hashes;
pub mod symbol_table;
pub mod versions;

use super::layout::Layout;
use crate::config::LinkConfig;
use crate::model::properties::ObjectProperties;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use dynamic_symbols::DynamicSummary;
use relink_diagnostic::Diagnostic;
use serde::{Deserialize, Serialize};

/// What the headers and `.dynamic` say besides the layout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramInfo {
    pub properties: ObjectProperties,
    pub dynamic: DynamicSummary,
    pub entry: u64,
    pub init_and_fini: [Option<u64>; 2],
}

impl ProgramInfo {
    /// `find` looks up a global symbol by name.
    pub fn new(
        config: &LinkConfig,
        layout: &Layout,
        properties: ObjectProperties,
        dynamic: DynamicSummary,
        find: impl Fn(&str) -> Option<ResolvedSymbol>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        let address = |name: &str| {
            find(name)
                .filter(|resolved| resolved.flags.contains(SymbolFlags::PLACED))
                .map(|resolved| resolved.address)
        };
        let name = config.entry();
        let as_number = || {
            name.strip_prefix("0x")
                .map_or_else(|| name.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
        };
        let entry = match config.mode.is_shared && config.given_entry().is_none() {
            true => 0,
            false => address(name).or_else(as_number).unwrap_or_else(|| {
                let text = layout
                    .sections
                    .iter()
                    .find(|section| section.name == b".text")
                    .map_or(0, |section| section.address);
                // Only the default layout asks for `_start`. Firmware is often entered through a table.
                if config.parts.is_default || config.given_entry().is_some() {
                    diagnostics.push(Diagnostic::warning(format!(
                        "cannot find entry symbol {name}; defaulting to {text:#x}"
                    )));
                }
                text
            }),
        };
        Self { properties, dynamic, entry, init_and_fini: config.init_and_fini().map(address) }
    }
}
