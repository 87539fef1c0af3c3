//! Finds the instructions of a section that the linker may shorten, or that depend on each other.
//!
//! A compiler takes two instructions for every call and address, since it cannot know how far away things are:
//!
//! ```text
//! auipc ra, f;     jalr ra, f(ra)      can become   jal f,  c.jal f  or  c.j f
//! lui a0, %hi(x);  lw a0, %lo(x)(a0)   can become   lw a0, x(gp)  or  lw a0, x(zero),  or start with c.lui
//! ```
//!
//! It marks them with `R_RISCV_RELAX`, and keeps a relocation for every distance that would change if they shrank.
//! Where code must be aligned, it leaves the most padding that could be needed, with `R_RISCV_ALIGN`.
//!
//! This file reads a section into [`Code`]. `choose.rs` picks the forms, and `write.rs` writes them.

use super::instructions::*;
use crate::arch::Arch;
use crate::arch::shrinking::{Fault, Shifts};
use crate::encoding::Class;
use crate::records::*;

/// What the instruction at a site does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Padding,
    /// `auipc` and `jalr`.
    Call,
    /// `lui`, with the high part of an address.
    High,
    /// An instruction that adds the low part.
    Low,
    /// The same two for an offset from the thread pointer, and the `add` of `tp` between them.
    ThreadHigh,
    ThreadAdd,
    ThreadLow,
    /// `auipc`, with the high part of the distance to a symbol or to a GOT slot.
    PcHigh,
    /// An instruction that adds the low part of that distance.
    PcLow,
    /// The four instructions that call a TLS descriptor.
    DescriptorHigh,
    DescriptorLoad,
    DescriptorAdd,
    DescriptorCall,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Original,
    /// A call is one `jal`. A descriptor's four instructions are two.
    Halved,
    /// `c.j`, `c.jal` or `c.lui`.
    Compressed,
    /// The target is within 2 KiB of what this register holds, so no high part is needed.
    Based(Register),
}

/// An instruction, a call's pair of them, or a stretch of padding.
#[derive(Clone, Copy)]
pub(super) struct Site {
    /// Where it is in the input, and in the output.
    pub offset: u32,
    pub output: u32,
    pub size: u32,
    pub output_size: u32,
    pub relocation: u32,
    /// The index of the site whose value and form it shares. Most sites lead themselves.
    pub leader: u32,
    pub role: Role,
    pub form: Form,
    /// The most bytes that its form may save.
    pub max_saving: u8,
    pub may_relax: bool,
    pub may_compress: bool,
    /// It adds its own addend to its leader's value. The psABI forbids that, but gcc's `-mexplicit-relocs` does it.
    pub has_addend: bool,
}

/// What an object's code may be turned into.
#[derive(Clone, Copy)]
pub struct Freedom {
    is_32_bit: bool,
    has_compressed: bool,
    relaxes: bool,
}

impl Freedom {
    /// `flags` is the object's `e_flags`.
    pub fn new(arch: Arch, flags: u32, relaxes: bool) -> Self {
        let is_32_bit = arch.encoding().class == Class::Elf32;
        Self { is_32_bit, has_compressed: flags & EF_RISCV_RVC != 0, relaxes }
    }
}

/// A section's sites, in the order of their offsets.
pub struct Code {
    pub(super) bytes: &'static [u8],
    pub(super) relocations: &'static [Relocation],
    pub(super) sites: Vec<Site>,
    pub(super) is_32_bit: bool,
}

impl Role {
    #[inline]
    fn of(relocation_type: u32) -> Option<Self> {
        Some(match relocation_type {
            R_RISCV_ALIGN => Self::Padding,
            R_RISCV_CALL | R_RISCV_CALL_PLT => Self::Call,
            R_RISCV_HI20 => Self::High,
            R_RISCV_LO12_I | R_RISCV_LO12_S => Self::Low,
            R_RISCV_TPREL_HI20 => Self::ThreadHigh,
            R_RISCV_TPREL_ADD => Self::ThreadAdd,
            R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S => Self::ThreadLow,
            R_RISCV_PCREL_HI20 | R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 => {
                Self::PcHigh
            }
            R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => Self::PcLow,
            R_RISCV_TLSDESC_HI20 => Self::DescriptorHigh,
            R_RISCV_TLSDESC_LOAD_LO12 => Self::DescriptorLoad,
            R_RISCV_TLSDESC_ADD_LO12 => Self::DescriptorAdd,
            R_RISCV_TLSDESC_CALL => Self::DescriptorCall,
            _ => return None,
        })
    }

    /// The role of the instruction whose label this one's relocation names.
    #[inline]
    pub fn leader(self) -> Option<Self> {
        match self {
            Self::PcLow => Some(Self::PcHigh),
            Self::DescriptorLoad | Self::DescriptorAdd | Self::DescriptorCall => Some(Self::DescriptorHigh),
            _ => None,
        }
    }

    /// How many bytes a form removes from a site.
    #[inline]
    pub fn removes(self, form: Form) -> u8 {
        match (self, form) {
            (_, Form::Original) | (Self::DescriptorAdd, Form::Halved) => 0,
            (Self::Low | Self::ThreadLow | Self::PcLow | Self::DescriptorCall, _) => 0,
            (Self::Call, Form::Compressed) => 6,
            (_, Form::Compressed) => 2,
            _ => 4,
        }
    }
}

impl Site {
    /// `None` if it is not inside the section. `is_marked` says that it has an `R_RISCV_RELAX`.
    #[inline]
    fn read(
        bytes: &[u8],
        relocation: &Relocation,
        role: Role,
        is_marked: bool,
        freedom: Freedom,
    ) -> Option<Self> {
        let offset = u32::try_from(relocation.r_offset.get(LE)).ok()?;
        let size = match role {
            Role::Padding => {
                u32::try_from(relocation.r_addend.get(LE)).ok().filter(|&size| size < 1 << 30)?
            }
            Role::Call => 8,
            _ => 4,
        };
        let code = bytes.get(offset as usize..offset.checked_add(size)? as usize)?;
        let [first, second] = [0, 4].map(|at| read_word(code, at).unwrap_or(0));
        let is_usual = match role {
            Role::Call => opcode(first) == AUIPC && opcode(second) == JALR,
            Role::High | Role::ThreadHigh => opcode(first) == LUI,
            Role::ThreadAdd => opcode(first) == ADD,
            Role::PcHigh => opcode(first) == AUIPC && relocation.r_type(LE, false) == R_RISCV_PCREL_HI20,
            Role::Low | Role::ThreadLow | Role::PcLow => can_change_base(first),
            _ => role == Role::DescriptorHigh,
        };
        let has_compressed_form = match role {
            Role::Call => destination(second) == ZERO || destination(second) == RA && freedom.is_32_bit,
            Role::High => !matches!(destination(first), ZERO | SP),
            _ => false,
        };
        Some(Self {
            offset,
            output: offset,
            size,
            output_size: size,
            relocation: 0,
            leader: 0,
            role,
            form: Form::Original,
            max_saving: u8::MAX,
            may_relax: is_marked && is_usual && freedom.relaxes,
            may_compress: has_compressed_form && freedom.has_compressed,
            has_addend: false,
        })
    }

    /// What the code after padding is aligned to.
    fn boundary(&self) -> u32 {
        (self.size + 1).next_power_of_two()
    }
}

impl Code {
    /// `None` if the section has no site. `label` gives a relocation's symbol, if that is in this section.
    pub fn read(
        bytes: &'static [u8],
        relocations: &'static [Relocation],
        freedom: Freedom,
        label: impl Fn(&Relocation) -> Option<&'static Symbol>,
    ) -> Result<Option<Self>, (Relocation, Fault)> {
        let mut sites = Vec::new();
        for (index, relocation) in relocations.iter().enumerate() {
            let Some(role) = Role::of(relocation.r_type(LE, false)) else { continue };
            let is_marked = relocations.get(index + 1).is_some_and(|next| {
                next.r_type(LE, false) == R_RISCV_RELAX && next.r_offset == relocation.r_offset
            });
            let site =
                Site::read(bytes, relocation, role, is_marked, freedom).filter(|_| bytes.len() < 1 << 31);
            let site = site.ok_or((*relocation, Fault::Outside))?;
            if sites.is_empty() {
                sites.reserve((relocations.len() - index).div_ceil(2));
            }
            sites.extend((site.size > 0).then_some(Site { relocation: index as u32, ..site }));
        }
        if sites.is_empty() {
            return Ok(None);
        }
        if !sites.is_sorted_by_key(|site| site.offset) {
            sites.sort_by_key(|site| site.offset);
        }
        let mut code = Self { bytes, relocations, sites, is_32_bit: freedom.is_32_bit };
        code.find_leaders(label)?;
        Ok(Some(code))
    }

    /// Joins each instruction to the `auipc` that it completes. That can go only if all of them can do without it.
    fn find_leaders(
        &mut self,
        label: impl Fn(&Relocation) -> Option<&'static Symbol>,
    ) -> Result<(), (Relocation, Fault)> {
        let mut is_followed = vec![false; self.sites.len()];
        let mut end = 0;
        for index in 0..self.sites.len() {
            let site = self.sites[index];
            let relocation = self.relocation(&site);
            if std::mem::replace(&mut end, site.offset + site.size) > site.offset {
                return Err((*relocation, Fault::Outside));
            }
            self.sites[index].leader = index as u32;
            let Some(role) = site.role.leader() else { continue };
            let symbol = label(relocation).ok_or((*relocation, Fault::NoHighPart))?;
            let (addend, is_section) = (relocation.r_addend.get(LE), symbol.st_type() == STT_SECTION);
            let offset = symbol.st_value.get(LE).wrapping_add_signed(if is_section { addend } else { 0 });
            let found = self.sites.binary_search_by_key(&offset, |site| site.offset.into()).ok();
            let leader = found.filter(|&leader| self.sites[leader].role == role);
            let leader = leader.ok_or((*relocation, Fault::NoHighPart))?;
            self.sites[index].leader = leader as u32;
            let has_addend = addend != 0 && !is_section;
            self.sites[index].has_addend = has_addend;
            self.sites[leader].may_relax &= (site.may_relax || site.role != Role::PcLow) && !has_addend;
            is_followed[leader] = true;
        }
        for (site, is_followed) in self.sites.iter_mut().zip(is_followed) {
            site.may_relax &= is_followed || site.role != Role::PcHigh;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn relocation(&self, site: &Site) -> &'static Relocation {
        &self.relocations[site.relocation as usize]
    }

    /// Whether [`Code::write`] takes care of relocations of this type.
    #[inline]
    pub fn applies(relocation_type: u32) -> bool {
        relocation_type == R_RISCV_RELAX || Role::of(relocation_type).is_some()
    }

    /// Whether a section with these relocations may change its size in the final link.
    pub fn may_shrink(relocations: &[Relocation]) -> bool {
        relocations
            .iter()
            .any(|relocation| matches!(relocation.r_type(LE, false), R_RISCV_RELAX | R_RISCV_ALIGN))
    }

    /// Whether addresses make any difference to its size.
    pub fn has_choices(&self) -> bool {
        self.sites.iter().any(|site| site.may_relax)
    }

    /// What the section must be aligned to for its padding to work.
    pub fn alignment(&self) -> Option<u64> {
        self.sites.iter().filter(|site| site.role == Role::Padding).map(|site| site.boundary().into()).max()
    }

    /// Works out where everything is with the forms that are now chosen.
    pub fn measure(&mut self, shifts: &mut Shifts) {
        shifts.clear();
        let mut removed = 0;
        for site in &mut self.sites {
            site.output = site.offset.wrapping_sub(removed);
            site.output_size = match site.role {
                // This can be two bytes more than there were, if the assembler expected no compressed instructions.
                Role::Padding => site.output.wrapping_neg() & (site.boundary() - 1),
                role => site.size - u32::from(role.removes(site.form)),
            };
            if site.output_size != site.size {
                removed = removed.wrapping_add(site.size).wrapping_sub(site.output_size);
                shifts.push(site.offset + site.size, site.output.wrapping_add(site.output_size));
            }
        }
    }

    /// A value as a register holds it. On RV32, addresses wrap around.
    #[inline]
    pub(super) fn wrap(&self, value: u64) -> u64 {
        if self.is_32_bit { value as i32 as u64 } else { value }
    }
}
