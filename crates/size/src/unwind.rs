//! Reads the unwind tables: which function each record is for, and what the record keeps in the program.

use crate::claim::Claim;
use crate::image::{Image, Section};
use crate::kind::Kind;
use gimli::{BaseAddresses, CieOrFde, EhFrame, Pointer, RunTimeEndian, UnwindSection as _};
use object::{Endian as _, elf};
use std::ops::Range;

#[derive(Default)]
pub struct Unwinding {
    pub records: Vec<Claim>,
    /// The positions of the functions that have a record in `.eh_frame`.
    pub functions: Vec<Range<u64>>,
    /// From a record's position to the address of its exception table or personality routine.
    pub references: Vec<(u64, u64)>,
}

impl Unwinding {
    /// A damaged table is read as far as it goes.
    pub fn read(image: &Image) -> Self {
        let mut unwinding = Self::default();
        for section in image.sections.iter().filter(|_| image.kind != elf::ET_REL) {
            match &*section.name {
                ".eh_frame" => unwinding.read_eh_frame(image, section),
                ".eh_frame_hdr" => unwinding.read_search_table(image, section),
                _ if image.machine == elf::EM_ARM && section.kind == elf::SHT_ARM_EXIDX => {
                    unwinding.read_exidx(image, section)
                }
                _ => {}
            }
        }
        unwinding
    }

    fn read_eh_frame(&mut self, image: &Image, section: &Section) {
        let endian = if image.endian.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let mut table = EhFrame::new(section.data, endian);
        table.set_address_size(image.word_size as u8);
        let bases = BaseAddresses::default().set_eh_frame(section.address);
        let mut entries = table.entries(&bases);
        let mut last_cie = None;
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let fde = partial.parse(|table, bases, offset| match &last_cie {
                Some((known, cie)) if *known == offset => Ok(Clone::clone(cie)),
                _ => {
                    table.cie_from_offset(bases, offset).inspect(|cie| last_cie = Some((offset, cie.clone())))
                }
            });
            let Ok(fde) = fde else { continue };
            let Some(function) = image.position_of(fde.initial_address()).filter(|_| fde.len() > 0) else {
                continue;
            };
            let record = section.span(fde.offset() as u64, fde.entry_len() as u64 + 4);
            let pointers = fde.lsda().into_iter().chain(fde.personality());
            self.references
                .extend(pointers.map(|(Pointer::Direct(to) | Pointer::Indirect(to))| (record.start, to)));
            self.records.push(Claim::record(record, Kind::Unwinding, Some(function)));
            let code = image.section_at(function);
            self.functions.push(code.span(function - code.start, fde.len()));
        }
    }

    /// `.eh_frame_hdr`, in the one encoding that linkers write: pairs of 32-bit offsets after 12 bytes.
    fn read_search_table(&mut self, image: &Image, section: &Section) {
        let [1, 0x1b, 0x03, 0x3b, _, _, _, _, _, _, _, _, entries @ ..] = section.data else { return };
        for ([function, _], index) in entries.as_chunks().0.as_chunks().0.iter().zip(0..) {
            let address = section.address.wrapping_add_signed(image.endian.read_i32_bytes(*function).into());
            self.records.push(Claim::record(
                section.span(12 + 8 * index, 8),
                Kind::Unwinding,
                image.position_of(address),
            ));
        }
    }

    /// Each entry of `.ARM.exidx` is a function's offset, and then its instructions or the offset of a table.
    fn read_exidx(&mut self, image: &Image, section: &Section) {
        const CANNOT_UNWIND: u32 = 1;
        let prel31 = |address: u64, word: u32| {
            u64::from((address as u32).wrapping_add_signed((word << 1) as i32 >> 1))
        };
        // With the high bit set, a word names one of the ABI's personality routines by number.
        let routines = [0, 1, 2].map(|number| {
            let name = format!("__aeabi_unwind_cpp_pr{number}");
            image.symbols.iter().find(|symbol| symbol.name == name.as_bytes()).map(|symbol| symbol.address)
        });
        let target = |address: u64, word: u32| match word >> 31 {
            0 => Some(prel31(address, word)),
            _ => *routines.get((word >> 24 & 0xf) as usize)?,
        };
        for (entry, index) in section.data.as_chunks().0.as_chunks::<2>().0.iter().zip(0..) {
            let [function, action] = entry.map(|word| image.endian.read_u32_bytes(word));
            let (record, address) = (section.span(8 * index, 8), section.address + 8 * index);
            if let Some(to) = target(address + 4, action).filter(|_| action != CANNOT_UNWIND) {
                self.references.push((record.start, to));
                if let Some(table) = image.position_of(to).filter(|_| action >> 31 == 0) {
                    let routine = image.word_at(table).and_then(|word| target(to, word as u32));
                    self.references.extend(routine.map(|routine| (table, image.code_address(routine))));
                }
            }
            let function = image.position_of(image.code_address(prel31(address, function)));
            self.records.push(Claim::record(record, Kind::Unwinding, function));
        }
    }
}
