//! Applies one object's relocations, always to a fresh copy of its bytes.

use super::render::Rendering;
use crate::base::id::{SectionIndex, SymbolIndex};
use crate::base::id_vec::IdSlice;
use crate::config::mode::OutputMode;
use crate::model::symbol::{ResolvedSymbol, SymbolFlags};
use crate::stages::gc::FailedReloc;
use crate::stages::layout::chunks::ObjectView;
use crate::stages::layout::offset_map::OffsetMap;
use crate::stages::merge::AddressMap;
use crate::stages::reloc::plan::{DynamicReloc, RelocError, RelocatedBytes};
use crate::stages::reloc::value::BaseAddresses;
use crate::stages::reloc::value::moves_with_winner;
use bytemuck::{Pod, Zeroable};
use relink_elf::arch::expr::{Base, Field, Origin, RelocExpr, store_leb128};
use relink_elf::{self as elf, LE, Relocation};
use relink_sys::processor::prefetch_after;

/// A stored relocation against a global symbol. With it, an update can rewrite the field when the symbol
/// moves, without opening the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Fixup {
    /// The low 32 bits of the field's offset in the output file.
    offset: u32,
    /// Bits 32 to 39 of that offset, then the three bytes of the [`RelocExpr`].
    packed: [u8; 4],
    addend: i32,
}

impl Fixup {
    /// The largest output that fixups can describe.
    pub const MAX_OFFSET: u64 = 1 << 40;
    const TOO_WIDE: i32 = i32::MIN;

    #[inline]
    fn new(offset: u64, expr: RelocExpr, addend: i64) -> Self {
        let [base, origin, field] = bytemuck::cast(expr);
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

    pub fn expr(self) -> RelocExpr {
        bytemuck::checked::pod_read_unaligned(&self.packed[1..])
    }

    /// `None` if it takes more than 32 bits, which is too rare to keep room for.
    pub fn addend(self) -> Option<i64> {
        (self.addend != Self::TOO_WIDE).then_some(self.addend.into())
    }
}

/// Where the bytes being relocated end up.
#[derive(Clone, Copy)]
pub struct SectionLocation {
    pub section: SectionIndex,
    pub offsets: OffsetMap,
    pub file_offset: Option<u64>,
}

/// What a debug section holds in place of the address of something that was not linked.
pub fn tombstone(section: &[u8]) -> u64 {
    match section {
        // In these, a pair of zeros would end the list.
        b".debug_ranges" | b".debug_loc" => 1,
        b".debug_names" => u32::MAX.into(),
        _ => 0,
    }
}

pub struct Relocator<'a> {
    pub mode: OutputMode,
    pub bases: &'a BaseAddresses,
    pub file: ObjectView<'a>,
    /// See [`crate::stages::merge::Strings::gather_addresses`].
    pub string_addresses: &'a [u64],
    /// By symbol index. For the section symbol of a merged section (`MERGED`), `size` holds the section's
    /// index in `Strings::sections`.
    pub resolved_symbols: &'a IdSlice<SymbolIndex, ResolvedSymbol>,
    /// Where the object's relative dynamic relocations start in the output file.
    pub relative_offset: u64,
    pub records_fixups: bool,
    pub out: &'a mut Rendering,
}

impl Relocator<'_> {
    #[inline(always)]
    fn string_address(&self, resolved: &ResolvedSymbol, addend: i64) -> Option<u64> {
        self.file
            .strings
            .map(resolved.size as usize, self.string_addresses)
            .address(resolved.address.wrapping_add_signed(addend))
    }

    #[cold]
    pub fn fail(&mut self, section: SectionIndex, relocation: &Relocation, error: RelocError) {
        self.out.failures.push(FailedReloc { section, relocation: *relocation, error });
    }

    /// Stores a relocation's value at the start of `bytes`.
    #[inline(always)]
    pub fn store(
        &mut self,
        section: SectionIndex,
        relocation: &Relocation,
        field: Field,
        value: u64,
        bytes: &mut [u8],
    ) {
        if field.store(self.mode.arch, value, bytes).is_err()
            && let Err(error) = self.store_pair(relocation, field, value, bytes)
        {
            self.fail(section, relocation, error);
        }
    }

    /// For a value that could not be stored alone. Unless it is half of a difference, that is an error.
    #[cold]
    fn store_pair(
        &mut self,
        relocation: &Relocation,
        field: Field,
        value: u64,
        bytes: &mut [u8],
    ) -> Result<(), RelocError> {
        let offset = relocation.r_offset.get(LE);
        match field {
            _ if field.size() > bytes.len() => Err(RelocError::Damaged),
            Field::MINUEND => {
                self.out.minuend = Some((offset, value));
                Ok(())
            }
            Field::LEB128_DIFFERENCE => {
                let minuend = self.out.minuend.take().filter(|&(place, _)| place == offset);
                let difference = minuend.ok_or(RelocError::UnknownType)?.1.wrapping_sub(value);
                store_leb128(difference, bytes).map_err(|_| RelocError::OutOfRange(difference))
            }
            _ => Err(RelocError::OutOfRange(value)),
        }
    }

    /// Stores a fixup, unless the symbol is local or can only move when this object is written again anyway.
    #[inline]
    fn record(&mut self, symbol: SymbolIndex, file_offset: Option<u64>, expr: RelocExpr, addend: i64) {
        let Some(symbol_ref) = self.file.object.symbol_ref_of(symbol) else { return };
        let is_own = self.file.object_resolution.wins[symbol_ref]
            && moves_with_winner(expr, self.resolved_symbols[symbol].flags);
        if let Some(offset) = file_offset.filter(|_| !is_own && expr.field != Field::NONE) {
            self.out.fixups.push((symbol_ref, Fixup::new(offset, expr, addend)));
        }
    }

    /// Relocates a loaded section or an unwind record. `bytes` is a copy of `relocated.code`.
    #[inline]
    pub fn relocate(&mut self, relocated: &RelocatedBytes, location: SectionLocation, bytes: &mut [u8]) {
        let encoding = self.mode.arch.encoding();
        let (mode, resolved_symbols) = (self.mode, self.resolved_symbols);
        let types = &mode.arch.abi().dynamic;
        let mut relr = Vec::new();
        relocated.for_each_plan(mode, &self.file.object_resolution.symbol_flags, |relocation, plan| {
            // Scanning has already reported every such error that matters.
            let Ok(plan) = plan else { return };
            let pc = location.offsets.address(plan.offset as u64);
            let offset = pc.wrapping_sub(location.offsets.start()) as usize;
            let resolved = &resolved_symbols[plan.symbol];
            let value = if resolved.flags.contains(SymbolFlags::MERGED) {
                let Some(address) = self.string_address(resolved, plan.addend) else {
                    return self.fail(location.section, relocation, RelocError::Damaged);
                };
                self.bases.value(plan.expr, &ResolvedSymbol { address, ..*resolved }, 0, pc)
            } else {
                self.bases.value(
                    plan.expr,
                    resolved,
                    self.file.object.output_addend(plan.symbol, plan.addend),
                    pc,
                )
            };
            plan.rewrite.apply(bytes, offset);
            match plan.dynamic {
                DynamicReloc::None => {}
                DynamicReloc::Relr => relr.push(pc),
                DynamicReloc::Relative => {
                    if self.records_fixups {
                        // The addend is the record's last word.
                        let size = (self.out.relative.len() as u64 + 1) * encoding.relocation_size();
                        let addend_field = self.relative_offset + size - encoding.address_size();
                        self.record(plan.symbol, Some(addend_field), plan.expr, plan.addend);
                    }
                    self.out.relative.push(elf::relocation(pc, types.relative, 0, value));
                }
                DynamicReloc::Narrow => {
                    let kind = mode.arch.narrow_dynamic_type(plan.expr).expect("the plan has checked it");
                    if resolved.flags.contains(SymbolFlags::PREEMPTIBLE) {
                        return self.out.symbolic.push(elf::relocation(
                            pc,
                            kind,
                            resolved.dynamic,
                            plan.addend as u64,
                        ));
                    }
                    // The null symbol stands for the load address.
                    self.out.symbolic.push(elf::relocation(pc, kind, 0, value));
                }
                DynamicReloc::Symbol | DynamicReloc::Size => {
                    let is_size = plan.dynamic == DynamicReloc::Size;
                    if mode.stores_addends {
                        _ = plan.expr.field.store(mode.arch, plan.addend as u64, &mut bytes[offset..]);
                    }
                    return self.out.symbolic.push(elf::relocation(
                        pc,
                        if is_size { relocation.r_type(elf::LE, false) } else { types.absolute },
                        resolved.dynamic,
                        plan.addend as u64,
                    ));
                }
            }
            self.store(location.section, relocation, plan.expr.field, value, &mut bytes[offset..]);
            if self.records_fixups {
                self.record(
                    plan.symbol,
                    location.file_offset.map(|start| start + offset as u64),
                    plan.expr,
                    plan.addend,
                );
            }
        });
        if !relr.is_empty() {
            crate::stages::reloc::relr::encode(encoding, &mut relr, |word| {
                encoding.push_address(word, &mut self.out.relr)
            });
        }
    }

    /// Relocates a section that is not loaded, such as debug info. It can have no dynamic relocations or
    /// relaxations, so no plan is made. Most of a debug link's relocations come through here.
    pub fn relocate_unloaded(&mut self, location: SectionLocation, bytes: &mut [u8]) {
        let (object, arch, resolved_symbols) = (self.file.object, self.mode.arch, self.resolved_symbols);
        let tombstone = tombstone(object.section_name(location.section));
        // Most are 32-bit offsets into `.debug_str`, with one `r_info`. The last such is kept for a fast
        // path.
        let mut usual: Option<(u64, AddressMap)> = None;
        for relocation in object.relocations(location.section) {
            prefetch_after(relocation, 1024);
            if let Some((info, strings)) = &usual
                && relocation.r_info.get(LE) == *info
                && let Some(address) = strings.address(relocation.r_addend.get(LE) as u64)
                && let Some(field) = bytes.get_mut(relocation.r_offset.get(LE) as usize..)
                && Field::UNSIGNED32.store(arch, address, field).is_ok()
            {
                continue;
            }
            let symbol = SymbolIndex::of(relocation);
            let (offset, addend) = (relocation.r_offset.get(LE), relocation.r_addend.get(LE));
            let (Some(resolved), Some(field)) =
                (resolved_symbols.get(symbol), bytes.get_mut(offset as usize..))
            else {
                self.fail(location.section, relocation, RelocError::Damaged);
                continue;
            };
            let Some(mut expr) = arch.classify(relocation.r_type(LE, false)) else {
                self.fail(location.section, relocation, RelocError::UnknownType);
                continue;
            };
            // For RISC-V, clang gives a thread-local's offset the type of an address.
            if resolved.flags.contains(SymbolFlags::THREAD_LOCAL)
                && expr.base == Base::Symbol
                && arch.abi().module_offset_bias != 0
            {
                expr.base = Base::TpOff;
            }
            let is_address = expr.base == Base::Symbol && expr.origin == Origin::Zero;
            let value = if is_address && resolved.flags.contains(SymbolFlags::MERGED) {
                if matches!(expr.field, Field::UNSIGNED32 | Field::EITHER32) && resolved.address == 0 {
                    usual = Some((
                        relocation.r_info.get(LE),
                        self.file.strings.map(resolved.size as usize, self.string_addresses),
                    ));
                }
                self.string_address(resolved, addend).unwrap_or(tombstone)
            } else if is_address && symbol < object.first_global {
                if resolved.flags.contains(SymbolFlags::PLACED) {
                    resolved.address.wrapping_add_signed(object.output_addend(symbol, addend))
                } else {
                    tombstone
                }
            } else {
                expr.base = match expr.base {
                    Base::Symbol | Base::Plt => Base::DebugAddress,
                    Base::Nothing | Base::Size | Base::DtpOff | Base::TpOff | Base::GotTable => expr.base,
                    _ => {
                        self.fail(location.section, relocation, RelocError::UnknownType);
                        continue;
                    }
                };
                if self.records_fixups {
                    self.record(symbol, location.file_offset.map(|start| start + offset), expr, addend);
                }
                self.bases.value(
                    expr,
                    resolved,
                    object.output_addend(symbol, addend),
                    location.offsets.address(offset),
                )
            };
            self.store(location.section, relocation, expr.field, value, field);
        }
    }
}
