//! Reads the regions of a linker script's `MEMORY`.

use crate::columns::Region;
use crate::image::Image;
use foldhash::HashMap;
use relink_diagnostic::{Error, Result};
use relink_script::{Command, Environment, SectionPlacement, SectionStart, Value};
use std::path::Path;

/// What `MEMORY` can read: earlier regions, the script's constants, and the linked file's symbols. Those include
/// what `--defsym` gave.
struct Constants<'a> {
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
    let mut constants = Constants { image, assigned: HashMap::default(), regions: Vec::new() };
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
    fn symbol(&self, name: &str) -> Option<Value> {
        let linked =
            self.image.symbols.iter().rfind(|symbol| symbol.is_defined && symbol.name == name.as_bytes());
        linked.map(|symbol| Value::absolute(symbol.address)).or(self.assigned.get(name).copied())
    }

    fn is_defined(&self, name: &str) -> bool {
        self.symbol(name).is_some()
    }

    fn region(&self, name: &str) -> Option<(u64, u64)> {
        self.regions.iter().find(|region| region.name == name).map(|region| (region.origin, region.length))
    }

    fn is_final(&self) -> bool {
        true
    }

    fn current_section(&self) -> Option<SectionStart> {
        None
    }

    fn nearby_section(&self) -> Option<SectionStart> {
        None
    }

    fn dot(&self) -> u64 {
        0
    }

    fn section(&self, _: &str) -> Option<SectionPlacement> {
        None
    }

    fn size_of_headers(&self) -> u64 {
        self.image.headers[1].end
    }

    fn max_page_size(&self) -> u64 {
        self.common_page_size()
    }

    fn common_page_size(&self) -> u64 {
        0x1000
    }

    fn segment_start(&self, _: &str) -> Option<u64> {
        None
    }
}
