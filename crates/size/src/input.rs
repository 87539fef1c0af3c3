//! Opens the file to be measured, with its map and its script.

use crate::columns::Region;
use crate::image::Image;
use crate::map::Map;
use crate::script;
use relink_diagnostic::{Error, Result};
use relink_sys::mapping::View;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// An ELF file, and what else is known of its link.
pub struct Input {
    pub(crate) path: PathBuf,
    pub(crate) image: Image<'static>,
    pub(crate) map: Option<(PathBuf, Map<'static>)>,
    pub(crate) regions: Vec<Region>,
    /// What the reader of a report should know of its sources.
    pub(crate) notes: Vec<String>,
}

/// A file's bytes, which stay until the process ends.
fn read(path: &Path) -> Result<&'static [u8]> {
    let read = || {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() > 0 {
            return View::new(&file, metadata.len() as usize).map(View::leak);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(&*bytes.leak())
    };
    read().map_err(|cause| Error::in_file(path, cause))
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = read(path)?;
        if !bytes.starts_with(&object::elf::ELFMAG) {
            let error = Error::in_file(path, "not an ELF file");
            return Err(error.with_hint("give a linked program, a shared library or one object"));
        }
        relink_sys::allocator::expect_input(bytes.len() as u64);
        let image = Image::parse(bytes).map_err(|cause| Error::in_file(path, cause))?;
        Ok(Self { path: path.to_owned(), image, map: None, regions: Vec::new(), notes: Vec::new() })
    }

    /// Fails unless the map is of this very link.
    pub fn use_map(&mut self, path: &Path) -> Result<()> {
        let map = Map::parse(read(path)?, &self.image).map_err(|cause| Error::in_file(path, cause))?;
        self.regions.clone_from(&map.regions);
        self.map = Some((path.to_owned(), map));
        Ok(())
    }

    /// Uses `app.elf.map` or `app.map` for `app.elf`, if one is there and matches.
    pub fn find_map(&mut self) {
        let mut paths = vec![self.path.with_added_extension("map"), self.path.with_extension("map")];
        paths.dedup();
        for path in paths.iter().filter(|path| path.is_file()) {
            match self.use_map(path) {
                Ok(()) => return,
                Err(error) => self.notes.push(format!("Ignored {}.", error.diagnostics()[0].headline)),
            }
        }
    }

    /// Takes the regions from a linker script's `MEMORY`.
    pub fn use_script(&mut self, path: &Path) -> Result<()> {
        self.regions = script::regions(path, read(path)?, &self.image)?;
        Ok(())
    }

    /// Makes two files comparable. A map names objects where debug info names sources, so either both use a map
    /// or neither does. One that knows no regions takes the other's.
    pub fn align_with(&mut self, old: &mut Self) {
        if self.regions.is_empty() {
            self.regions.clone_from(&old.regions);
        } else if old.regions.is_empty() {
            old.regions.clone_from(&self.regions);
        }
        if self.map.is_some() != old.map.is_some() {
            let lacking = if self.map.is_some() { &old.path } else { &self.path };
            self.notes
                .push(format!("{} has no map, so neither file's objects come from one.", lacking.display()));
            (self.map, old.map) = (None, None);
        }
    }
}
