//! Writes a section with each site in its chosen form.

use super::code::{Code, Form, Role, Site};
use super::fields::{encode, fits, high_part};
use super::instructions::*;
use crate::arch::expr::{Field, Overflow};
use crate::records::*;

/// What a site that leads itself stores.
#[derive(Clone, Copy)]
struct Value {
    number: u64,
    /// Its `auipc` cannot reach the target, and becomes a `lui`. That is how code far from address zero refers to a
    /// weak symbol that nothing defines.
    is_absolute: bool,
}

impl Code {
    /// Appends the section, which is at `address`. `target` gives a relocation's symbol plus addend, or its GOT slot
    /// or thread-local offset. Returns each relocation that is out of range, with its value.
    pub fn write(
        &self,
        address: u64,
        global_pointer: u64,
        mut target: impl FnMut(&Relocation) -> u64,
        out: &mut Vec<u8>,
    ) -> Vec<(Relocation, u64)> {
        let value_of = |site: &Site| {
            let has_own = site.role != Role::Padding && site.role.leader().is_none();
            let target = if has_own { target(self.relocation(site)) } else { 0 };
            let distance = target.wrapping_sub(address.wrapping_add(site.output.into()));
            let is_relative = matches!(site.role, Role::Call | Role::PcHigh);
            let is_absolute = is_relative && !self.has_high_part(distance) && self.has_high_part(target);
            let number = match site.form {
                Form::Based(GP) => target.wrapping_sub(global_pointer),
                Form::Based(_) => target,
                _ if is_relative && !is_absolute => distance,
                _ => target,
            };
            Value { number: self.wrap(number), is_absolute }
        };
        let values: Vec<Value> = self.sites.iter().map(value_of).collect();
        let (mut copied, mut failures) = (0, Vec::new());
        for site in &self.sites {
            out.extend_from_slice(&self.bytes[copied..site.offset as usize]);
            copied = (site.offset + site.size) as usize;
            let (end, value) = (out.len() + site.output_size as usize, values[site.leader as usize]);
            if site.output_size > 0 && self.write_site(site, value, out).is_err() {
                failures.push((*self.relocation(site), value.number));
                out.resize(end, 0);
            }
        }
        out.extend_from_slice(&self.bytes[copied..]);
        failures
    }

    /// Whether `lui` or `auipc` can supply the high part of a value.
    #[inline]
    fn has_high_part(&self, value: u64) -> bool {
        self.is_32_bit || fits(high_part(value), 32)
    }

    #[inline]
    fn write_site(&self, site: &Site, value: Value, out: &mut Vec<u8>) -> Result<(), Overflow> {
        let addend = if site.has_addend { self.relocation(site).r_addend.get(LE) } else { 0 };
        let (number, is_absolute) = (value.number.wrapping_add_signed(addend), value.is_absolute);
        let [first, second] = [0, 4].map(|at| read_word(self.bytes, site.offset as usize + at).unwrap_or(0));
        let is_in_range = match (site.role, site.form) {
            (_, Form::Based(_)) => fits(number, 12),
            (Role::Call | Role::High | Role::ThreadHigh | Role::PcHigh | Role::DescriptorAdd, _) => {
                self.has_high_part(number)
            }
            _ => high_part(number) == high_part(value.number),
        };
        if !is_in_range {
            return Err(Overflow);
        }
        let mut put = |instruction: u32, field: Field| {
            let mut bytes = instruction.to_le_bytes();
            if field != Field::NONE {
                encode(field.0 - Field::INSTRUCTION, number, &mut bytes)?;
            }
            out.extend_from_slice(&bytes[..site.output_size.min(4) as usize]);
            Ok(())
        };
        let high = if is_absolute { first & !0x7f | LUI } else { first };
        let low = if self.is_store(site) { Field::RV_LOW_S } else { Field::RV_LOW_I };
        match (site.role, site.form) {
            (Role::Padding, _) => {
                write_padding(site.output_size as usize, out);
                Ok(())
            }
            (Role::Call, Form::Original) => put(high, Field::RV_HIGH).and_then(|()| put(second, low)),
            (Role::Call, Form::Halved) => put(with_destination(JAL, destination(second)), Field::RV_JUMP),
            (Role::Call, Form::Compressed) => {
                put(if destination(second) == ZERO { C_J } else { C_JAL }, Field::RV_SHORT_JUMP)
            }
            (Role::Call, Form::Based(base)) => put(with_source(second, base), low),
            (Role::High, Form::Compressed) => {
                // `c.lui` cannot load zero.
                let operation = if high_part(number) == 0 { C_LI } else { C_LUI };
                put(with_destination(operation, destination(first)), Field::RV_SHORT_HIGH)
            }
            (Role::High | Role::ThreadHigh | Role::PcHigh, _) => put(high, Field::RV_HIGH),
            (Role::Low | Role::ThreadLow | Role::PcLow, Form::Based(base)) => {
                put(with_source(first, base), low)
            }
            (Role::Low | Role::ThreadLow | Role::PcLow, _) => put(first, low),
            (Role::ThreadAdd, _) => put(first, Field::NONE),
            // A descriptor's call returns the offset from the thread pointer in `a0`.
            (Role::DescriptorHigh | Role::DescriptorLoad, _) => put(NOP, Field::NONE),
            (Role::DescriptorAdd, _) => put(with_destination(LUI, A0), Field::RV_HIGH),
            (Role::DescriptorCall, Form::Based(base)) => {
                put(with_source(with_destination(ADDI, A0), base), low)
            }
            (Role::DescriptorCall, _) => put(with_source(with_destination(ADDI, A0), A0), low),
        }
    }

    #[inline]
    fn is_store(&self, site: &Site) -> bool {
        let relocation_type = self.relocation(site).r_type(LE, false);
        matches!(relocation_type, R_RISCV_LO12_S | R_RISCV_PCREL_LO12_S | R_RISCV_TPREL_LO12_S)
    }

    /// The section's relocations as they describe the output, for `--emit-relocs`. The offsets are still the input's.
    /// The psABI has no types for `c.lui` and for offsets from `gp`, so those get the ones that binutils knows.
    pub fn final_relocations(&self) -> Vec<Relocation> {
        let mut all = self.relocations.to_vec();
        for site in &self.sites {
            let leader = self.relocation(&self.sites[site.leader as usize]);
            let pick = |load, store| if self.is_store(site) { store } else { load };
            let relocation_type = match (site.role, site.form) {
                (Role::Padding | Role::DescriptorHigh | Role::DescriptorLoad, _) => R_RISCV_NONE,
                _ if site.output_size == 0 => R_RISCV_NONE,
                (Role::DescriptorAdd, _) => R_RISCV_TPREL_HI20,
                (Role::DescriptorCall, _) => R_RISCV_TPREL_LO12_I,
                (_, Form::Original | Form::Based(TP)) => continue,
                (_, Form::Based(GP)) => pick(R_RISCV_GPREL_I, R_RISCV_GPREL_S),
                (_, Form::Based(_)) => pick(R_RISCV_LO12_I, R_RISCV_LO12_S),
                (_, Form::Halved) => R_RISCV_JAL,
                (Role::Call, Form::Compressed) => R_RISCV_RVC_JUMP,
                (_, Form::Compressed) => R_RISCV_RVC_LUI,
            };
            let (symbol, addend) = if relocation_type == R_RISCV_NONE {
                (0, 0)
            } else {
                (leader.r_sym(LE, false), leader.r_addend.get(LE))
            };
            all[site.relocation as usize] =
                relocation(site.offset.into(), relocation_type, symbol, addend as u64);
            // Its mark would now be on an instruction that cannot be relaxed again.
            let mark = all.get_mut(site.relocation as usize + 1);
            if let Some(mark) = mark.filter(|mark| mark.r_type(LE, false) == R_RISCV_RELAX) {
                *mark = relocation(site.offset.into(), R_RISCV_NONE, 0, 0);
            }
        }
        all
    }
}

/// The short pieces come first, so that each `nop` is aligned.
fn write_padding(size: usize, out: &mut Vec<u8>) {
    out.resize(out.len() + size % 2, 0);
    out.extend_from_slice(&C_NOP.to_le_bytes()[..size & 2]);
    (0..size / 4).for_each(|_| out.extend_from_slice(&NOP.to_le_bytes()));
}
