//! Applies one object's relocations, always to a fresh copy of its bytes.

use super::render::Rendering;
use crate::config::mode::Mode;
use crate::model::symbol::{Class, Target};
use crate::stages::gc::Problem;
use crate::stages::layout::chunks::Contributor;
use crate::stages::merge::AddressMap;
use crate::stages::reloc::plan::{Dynamic, Refusal, Subject};
use crate::stages::reloc::value::Anchors;
use crate::stages::reloc::value::moves_with_winner;
use bytemuck::{Pod, Zeroable};
use relink_elf::arch::formula::{Base, Field, Formula, Origin};
use relink_elf::{self as elf, LE, Relocation};
use relink_sys::processor::prefetch_after;

/// A field whose value depends on a name: enough to write it again without opening its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    /// The file offset's low bytes, then its highest, and the formula's three.
    offset: u32,
    packed: [u8; 4],
    addend: i32,
}

impl Site {
    /// The largest output that sites can describe.
    pub const MOST_OFFSET: u64 = 1 << 40;
    const TOO_WIDE: i32 = i32::MIN;

    #[inline]
    fn new(offset: u64, formula: Formula, addend: i64) -> Self {
        let [base, origin, field] = bytemuck::cast(formula);
        let addend = addend.try_into().unwrap_or(Self::TOO_WIDE);
        Self { offset: 0, packed: [0, base, origin, field], addend }.moved_to(offset)
    }

    pub fn offset(self) -> u64 {
        u64::from(self.packed[0]) << 32 | u64::from(self.offset)
    }

    #[inline]
    pub fn moved_to(mut self, offset: u64) -> Self {
        (self.offset, self.packed[0]) = (offset as u32, (offset >> 32) as u8);
        self
    }

    pub fn formula(self) -> Formula {
        bytemuck::checked::pod_read_unaligned(&self.packed[1..])
    }

    /// `None` if it takes more than 32 bits, which is too rare to keep room for.
    pub fn addend(self) -> Option<i64> {
        (self.addend != Self::TOO_WIDE).then_some(self.addend.into())
    }
}

/// Where the bytes being relocated end up.
#[derive(Clone, Copy)]
pub struct Position {
    pub section: usize,
    pub address: u64,
    pub file_offset: Option<u64>,
    /// The words are in the opposite order to the input's.
    pub is_reversed: bool,
}

/// What a debug section holds in place of the address of something that was not linked.
pub fn tombstone(section: &[u8]) -> u64 {
    match section {
        // There, a pair of zeros would end the list.
        b".debug_ranges" | b".debug_loc" => 1,
        b".debug_names" => u32::MAX.into(),
        _ => 0,
    }
}

pub struct Relocator<'a> {
    pub mode: Mode,
    pub anchors: &'a Anchors,
    pub file: Contributor<'a>,
    /// See [`crate::stages::merge::Strings::gather_addresses`].
    pub string_addresses: &'a [u64],
    /// By symbol. For a merged section's symbol, `size` is the section's index among the merged ones.
    pub targets: &'a [Target],
    /// The file offset of the object's relative relocations.
    pub relative_offset: u64,
    pub records_sites: bool,
    pub out: &'a mut Rendering,
}

impl Relocator<'_> {
    #[inline(always)]
    fn string_address(&self, target: &Target, addend: i64) -> Option<u64> {
        self.file
            .strings
            .map(target.size as usize, self.string_addresses)
            .address(target.address.wrapping_add_signed(addend))
    }

    #[cold]
    pub fn refuse(&mut self, section: usize, relocation: &Relocation, refusal: Refusal) {
        self.out.problems.push(Problem { section: section as u32, relocation: *relocation, refusal });
    }

    #[inline]
    fn record(&mut self, symbol: usize, file_offset: Option<u64>, formula: Formula, addend: i64) {
        let Some(mention) = symbol.checked_sub(self.file.object.first_global) else { return };
        let is_own =
            self.file.binding.wins[mention] && moves_with_winner(formula, self.targets[symbol].class);
        if let Some(offset) = file_offset.filter(|_| !is_own && formula.field != Field::NONE) {
            self.out.sites.push((mention as u32, Site::new(offset, formula, addend)));
        }
    }

    /// `bytes` is a copy of the subject's code.
    #[inline]
    pub fn relocate(&mut self, subject: &Subject, position: Position, bytes: &mut [u8]) {
        let (mode, targets) = (self.mode, self.targets);
        let types = &mode.arch.abi().dynamic;
        let mut packed = Vec::new();
        subject.for_each_plan(mode, &self.file.binding.classes, |relocation, plan| {
            // Marking has reported every refusal that matters.
            let Ok(plan) = plan else { return };
            let offset =
                if position.is_reversed { bytes.len().saturating_sub(plan.offset + 8) } else { plan.offset };
            let place = position.address.wrapping_add(offset as u64);
            let target = &targets[plan.symbol];
            let value = if target.class.contains(Class::MERGED) {
                let Some(address) = self.string_address(target, plan.addend) else {
                    return self.refuse(position.section, relocation, Refusal::Damaged);
                };
                self.anchors.value(plan.formula, &Target { address, ..*target }, 0, place)
            } else {
                self.anchors.value(plan.formula, target, plan.addend, place)
            };
            plan.rewrite.apply(bytes, offset);
            match plan.dynamic {
                Dynamic::None => {}
                Dynamic::Packed => packed.push(place),
                Dynamic::Relative => {
                    if self.records_sites {
                        let addend_field =
                            self.relative_offset + self.out.relative.len() as u64 * elf::RELOCATION_SIZE + 16;
                        self.record(plan.symbol, Some(addend_field), plan.formula, plan.addend);
                    }
                    self.out.relative.push(elf::relocation(place, types.relative, 0, value));
                }
                Dynamic::Symbolic => {
                    if mode.stores_addends {
                        _ = plan.formula.field.store(mode.arch, plan.addend as u64, &mut bytes[offset..]);
                    }
                    return self.out.symbolic.push(elf::relocation(
                        place,
                        types.absolute,
                        target.dynamic,
                        plan.addend as u64,
                    ));
                }
            }
            if plan.formula.field.store(mode.arch, value, &mut bytes[offset..]).is_err() {
                let is_inside = offset + plan.formula.field.size() <= bytes.len();
                self.refuse(
                    position.section,
                    relocation,
                    if is_inside { Refusal::OutOfRange(value) } else { Refusal::Damaged },
                );
            }
            if self.records_sites {
                self.record(
                    plan.symbol,
                    position.file_offset.map(|start| start + offset as u64),
                    plan.formula,
                    plan.addend,
                );
            }
        });
        if !packed.is_empty() {
            crate::stages::reloc::relr::encode(&mut packed, |word| {
                self.out.packed.extend(word.to_le_bytes())
            });
        }
    }

    /// For a section that is not loaded. There is nothing to plan, and most of a debug link's
    /// relocations come through here.
    pub fn relocate_unloaded(&mut self, position: Position, bytes: &mut [u8]) {
        let (object, arch, targets) = (self.file.object, self.mode.arch, self.targets);
        let tombstone = tombstone(object.section_name(position.section));
        // Most are of one type, against the symbol of `.debug_str`.
        let mut usual: Option<(u64, AddressMap)> = None;
        for relocation in object.relocations(position.section) {
            prefetch_after(relocation, 1024);
            if let Some((info, strings)) = &usual
                && relocation.r_info.get(LE) == *info
                && let Some(address) = strings.address(relocation.r_addend.get(LE) as u64)
                && let Some(field) = bytes.get_mut(relocation.r_offset.get(LE) as usize..)
                && Field::UNSIGNED32.store(arch, address, field).is_ok()
            {
                continue;
            }
            let symbol = relocation.r_sym(LE, false) as usize;
            let (offset, addend) = (relocation.r_offset.get(LE), relocation.r_addend.get(LE));
            let (Some(target), Some(field)) = (targets.get(symbol), bytes.get_mut(offset as usize..)) else {
                self.refuse(position.section, relocation, Refusal::Damaged);
                continue;
            };
            let Some(mut formula) = arch.classify(relocation.r_type(LE, false)) else {
                self.refuse(position.section, relocation, Refusal::UnknownType);
                continue;
            };
            let is_address = formula.base == Base::Symbol && formula.origin == Origin::Zero;
            let value = if is_address && target.class.contains(Class::MERGED) {
                if formula.field == Field::UNSIGNED32 && target.address == 0 {
                    usual = Some((
                        relocation.r_info.get(LE),
                        self.file.strings.map(target.size as usize, self.string_addresses),
                    ));
                }
                self.string_address(target, addend).unwrap_or(tombstone)
            } else if is_address && symbol < object.first_global {
                if target.class.contains(Class::PLACED) {
                    target.address.wrapping_add_signed(addend)
                } else {
                    tombstone
                }
            } else {
                formula.base = match formula.base {
                    Base::Symbol | Base::Plt => Base::Described,
                    Base::Nothing | Base::Size | Base::ModuleOffset | Base::ThreadOffset | Base::GotTable => {
                        formula.base
                    }
                    _ => {
                        self.refuse(position.section, relocation, Refusal::UnknownType);
                        continue;
                    }
                };
                if self.records_sites {
                    self.record(symbol, position.file_offset.map(|start| start + offset), formula, addend);
                }
                self.anchors.value(formula, target, addend, position.address + offset)
            };
            if formula.field.store(arch, value, field).is_err() {
                let refusal = if formula.field.size() <= field.len() {
                    Refusal::OutOfRange(value)
                } else {
                    Refusal::Damaged
                };
                self.refuse(position.section, relocation, refusal);
            }
        }
    }
}
