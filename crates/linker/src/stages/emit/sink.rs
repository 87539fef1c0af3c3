//! Joins the chunks that follow each other in the file into runs, so that writes are few and large.

use crate::base::id::PartId;
use crate::base::id_vec::IdVec;
use crate::config::LinkConfig;
use crate::stages::layout::Layout;
use relink_elf::arch::Arch;

/// A run is written out at this size, which is small enough to still be in the cache.
const MAX_RUN_SIZE: u64 = 512 << 10;
/// For a small output, faulting in large buffers would cost more than the calls that they save.
const MIN_RUN_SIZE: u64 = 64 << 10;
/// The widest padding that is written rather than skipped.
pub const MAX_PADDING: u64 = 4096;

/// Receives a run's file offset and bytes. It may take the buffer, or leave it to be reused.
pub type Drain<'a> = dyn FnMut(u64, &mut Vec<u8>) + 'a;

pub struct Sink<'a> {
    layout: &'a Layout,
    arch: Arch,
    /// Whether every chunk is being written, in order. Only then is a gap between two chunks known to be
    /// padding, and not another file's bytes.
    is_complete: bool,
    /// By part: the file offset and the bytes of the run being gathered.
    runs: IdVec<PartId, (u64, Vec<u8>)>,
    run_size: usize,
    open: Vec<PartId>,
    /// A scratch buffer for sections that have no bytes in the file, but whose relocations must still be
    /// processed.
    nowhere: Vec<u8>,
    drain: &'a mut Drain<'a>,
}

impl<'a> Sink<'a> {
    pub fn new(config: &LinkConfig, layout: &'a Layout, is_complete: bool, drain: &'a mut Drain<'a>) -> Self {
        let run_size = (layout.file_size / 128).clamp(MIN_RUN_SIZE, MAX_RUN_SIZE) as usize;
        let runs = layout.part_extents.map_to((0, Vec::new()));
        Self {
            layout,
            arch: config.arch,
            is_complete,
            runs,
            run_size,
            open: Vec::new(),
            nowhere: Vec::new(),
            drain,
        }
    }

    /// A buffer whose next byte goes to `offset` in the part's output section.
    #[inline]
    pub fn at(&mut self, part: PartId, offset: u64) -> &mut Vec<u8> {
        let Some(section) = self.layout.section_of(part).filter(|section| section.attributes.has_bytes())
        else {
            self.nowhere.clear();
            return &mut self.nowhere;
        };
        let offset = section.offset + offset;
        let (start, bytes) = &mut self.runs[part];
        if bytes.is_empty() {
            self.open.push(part);
            *start = offset;
            return bytes;
        }
        let gap = offset.wrapping_sub(*start + bytes.len() as u64);
        let is_padding =
            gap <= MAX_PADDING && self.is_complete && self.layout.part_extents[part].is_sequential;
        if gap > 0 && is_padding {
            bytes.resize(bytes.len() + gap as usize, section.padding(self.arch));
        }
        if gap > 0 && !is_padding || bytes.len() >= self.run_size {
            (self.drain)(*start, bytes);
            bytes.clear();
            *start = offset;
        }
        bytes
    }

    /// Pads the chunk of `size` bytes that was just appended to a whole number of granules, so that no bytes
    /// of an earlier link remain there.
    #[inline]
    pub fn pad(&mut self, part: PartId, size: u64) {
        let Some(section) = self.layout.section_of(part).filter(|section| section.attributes.has_bytes())
        else {
            return;
        };
        let rest = self.layout.part_extents[part].reserve.extent(size) - size;
        if rest > 0 {
            let bytes = &mut self.runs[part].1;
            bytes.resize(bytes.len() + rest as usize, section.padding(self.arch));
        }
    }

    pub fn flush(&mut self) {
        for part in self.open.drain(..) {
            let (start, bytes) = &mut self.runs[part];
            if !bytes.is_empty() {
                (self.drain)(*start, bytes);
                bytes.clear();
            }
        }
    }
}
