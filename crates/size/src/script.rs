//! Reads the regions of a linker script's `MEMORY`.

use crate::columns::Region;
use crate::image::Image;
use foldhash::HashMap;
use relink_diagnostic::{Error, Result};
use relink_script::{Command, Environment, Registers, SectionPlacement, Value};
use std::path::Path;

/// What `MEMORY` can read: earlier regions, the script's constants, and the linked file's symbols. Those include
/// what `--defsym` gave.
struct Constants<'a> {
    registers: Registers<'a>,
    image: &'a Image<'a>,
    assigned: HashMap<&'a str, Value>,
    regions: Vec<Region>,
}

pub fn regions(path: &Path, text: &[u8], image: &Image) -> Result<Vec<Region>> {
    let script = relink_script::parse(path, text, &mut |included| {
        let beside = path.with_file_name(included);
        let found = if beside.exists() { beside } else { included.to_owned() };
        let text = std::fs::read(&found).map_err(|cause| Error::in_file(included, cause))?;
        Ok((found, text))
    })?;
    let mut constants = Constants {
        registers: Registers {
            is_final: true,
            max_page_size: 0x1000,
            common_page_size: 0x1000,
            ..Registers::default()
        },
        image,
        assigned: HashMap::default(),
        regions: Vec::new(),
    };
    for command in &script.commands {
        match command {
            // An assignment that needs the layout fails here. It cannot be one that `MEMORY` reads.
            Command::Assignment(assignment) => {
                let value = assignment.evaluate(&mut constants).ok();
                constants.assigned.extend(value.map(|value| (assignment.symbol.as_str(), value)));
            }
            Command::Memory(regions) => {
                for region in regions {
                    let origin = region.origin.evaluate(&mut constants, &region.location)?.address;
                    let length = region.length.evaluate(&mut constants, &region.location)?.address;
                    constants.regions.push(Region { name: region.name.clone(), origin, length });
                }
            }
            _ => {}
        }
    }
    if constants.regions.is_empty() {
        return Err(Error::in_file(path, "the script has no MEMORY regions"));
    }
    Ok(constants.regions)
}

impl Environment for Constants<'_> {
    fn registers(&self) -> &Registers<'_> {
        &self.registers
    }

    fn script_symbol(&self, _: &str) -> Option<Value> {
        None
    }

    fn input_symbol(&self, name: &str) -> Option<Value> {
        let linked =
            self.image.symbols.iter().rfind(|symbol| symbol.is_defined && symbol.name == name.as_bytes());
        linked.map(|symbol| Value::absolute(symbol.address)).or(self.assigned.get(name).copied())
    }

    fn region(&self, name: &str) -> Option<(u64, u64)> {
        self.regions.iter().find(|region| region.name == name).map(|region| (region.origin, region.length))
    }

    fn section(&self, _: &str) -> Option<SectionPlacement> {
        None
    }

    fn size_of_headers(&self) -> u64 {
        self.image.headers[1].end
    }
}
