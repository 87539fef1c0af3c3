//! Decides how one relocation is carried out: directly, through the GOT or the PLT, with a relaxed
//! instruction, or by the dynamic linker. Scanning and writing both ask here, so they agree.
//!
//! That depends above all on whether the symbol is *preemptible*. The dynamic linker binds a name to the
//! first definition that it finds, searching the executable and then the libraries. So the address of an
//! import is unknown until load time, and so is that of a shared library's own export, which an earlier
//! module may replace. References to such a symbol go through a GOT slot, a PLT entry or a dynamic
//! relocation. Any other symbol is at a fixed distance from the code, and is reached directly.
//!
//! An *ifunc* (`STT_GNU_IFUNC`) is the exception. Its value is a resolver, which runs at load time and
//! returns the implementation that suits the CPU. Calls to it go through a PLT entry, whose slot receives
//! that result. If it is not preemptible, the entry also serves as its address.

use super::value::got_need;
use crate::base::id::SymbolIndex;
use crate::base::id_vec::IdSlice;
use crate::config::mode::OutputMode;
use crate::model::symbol::{Needs, SymbolFlags};
use relink_elf::arch::expr::{Base, Origin, RelocExpr};
use relink_elf::arch::{Goal, Relaxation, Rewrite};
use relink_elf::{LE, Relocation};
use relink_sys::processor::prefetch_after;

/// The bytes that relocations apply to: a section, or one unwind record.
pub struct RelocatedBytes {
    pub code: &'static [u8],
    pub relocations: &'static [Relocation],
    /// The relocation offset of `code[0]`.
    pub start: u64,
    pub access: Access,
    /// Whether `code[0]` is aligned as a pointer is.
    pub is_aligned: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Writable,
    ReadOnly,
    /// Read-only, and not even text relocations are allowed: an unwind record.
    Fixed,
}

/// What the dynamic linker is left to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DynamicReloc {
    None,
    /// Add the load address.
    Relative,
    /// The same, through `.relr.dyn`.
    Relr,
    /// Look the symbol up.
    Symbol,
    /// Look the symbol up, and take its size. The relocation keeps its type.
    Size,
    /// `-z noreloc-overflow`: the dynamic linker fills in a field of 32 bits.
    Narrow,
}

pub struct Plan {
    pub symbol: SymbolIndex,
    pub expr: RelocExpr,
    /// Where the field is in [`RelocatedBytes::code`]. A relaxation may have moved it.
    pub offset: usize,
    pub addend: i64,
    pub needs: Needs,
    pub dynamic: DynamicReloc,
    pub rewrite: Rewrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocError {
    UnknownType,
    /// Its symbol index or its offset is out of bounds.
    Damaged,
    NotPositionIndependent,
    AbsoluteSymbol,
    NoCopy,
    ThreadLocalMismatch,
    LocalExecOutsideExecutable,
    UnknownSequence,
    /// The addend would have to be part of the GOT entry.
    GotAddend,
    DiscardedSymbol,
    /// It is for the low part of a value, and the instruction that it names has no high part.
    NoHighPart,
    /// Not a relocation: the instruction at its offset needs a veneer, and none is within reach.
    NoVeneer,
    OutOfRange(u64),
}

/// The flags of a relocation's symbol that its plan depends on. They include `REQUIRED`, because undefined symbols are
/// checked whenever a file's relocations are planned.
pub fn dependencies(flags: SymbolFlags) -> SymbolFlags {
    flags - (SymbolFlags::EXPORTED | SymbolFlags::LOCAL | SymbolFlags::MERGED | SymbolFlags::LATE)
}

impl RelocatedBytes {
    /// Plans each relocation in turn. A relaxed TLS sequence no longer calls `__tls_get_addr`, so the
    /// relocation of that call is skipped.
    #[inline(always)]
    pub fn for_each_plan(
        &self,
        mode: OutputMode,
        symbol_flags: &IdSlice<SymbolIndex, SymbolFlags>,
        mut visit: impl FnMut(&Relocation, Result<Plan, RelocError>),
    ) {
        let mut relocations = self.relocations.iter();
        while let Some(relocation) = relocations.next() {
            prefetch_after(relocation, 384);
            let mut skips_next = false;
            visit(relocation, self.plan(mode, symbol_flags, relocation, &mut skips_next));
            if skips_next {
                relocations.next();
            }
        }
    }

    /// Plans one relocation, on a CPU where none is skipped.
    #[inline]
    pub fn plan_one(
        &self,
        mode: OutputMode,
        symbol_flags: &IdSlice<SymbolIndex, SymbolFlags>,
        relocation: &Relocation,
    ) -> Result<Plan, RelocError> {
        self.plan(mode, symbol_flags, relocation, &mut false)
    }

    #[inline(always)]
    fn plan(
        &self,
        mode: OutputMode,
        symbol_flags: &IdSlice<SymbolIndex, SymbolFlags>,
        relocation: &Relocation,
        skips_next: &mut bool,
    ) -> Result<Plan, RelocError> {
        let relocation_type = relocation.r_type(LE, false);
        let symbol = SymbolIndex::of(relocation);
        let offset = relocation.r_offset.get(LE).wrapping_sub(self.start) as usize;
        let flags =
            *symbol_flags.get(symbol).filter(|_| offset <= self.code.len()).ok_or(RelocError::Damaged)?;
        let mut plan = Plan {
            symbol,
            expr: mode.arch.classify(relocation_type).ok_or(RelocError::UnknownType)?,
            offset,
            addend: relocation.r_addend.get(LE),
            needs: Needs::USED,
            dynamic: DynamicReloc::None,
            rewrite: Rewrite::None,
        };
        // The fast path: most relocations are PC-relative references to something in this output.
        let is_ordinary = !flags.intersects(
            SymbolFlags::PREEMPTIBLE
                | SymbolFlags::IFUNC
                | SymbolFlags::THREAD_LOCAL
                | SymbolFlags::ABSOLUTE
                | SymbolFlags::UNDEFINED
                | SymbolFlags::DISCARDED,
        );
        if is_ordinary
            && matches!(plan.expr.base, Base::Plt | Base::Symbol)
            && matches!(plan.expr.origin, Origin::Pc | Origin::Page | Origin::OwnPage)
        {
            plan.expr.base = Base::Symbol;
            return Ok(plan);
        }

        let base = plan.expr.base;
        if base == Base::Size && self.leaves_size_to_loader(mode, flags) {
            return Ok(Plan {
                needs: plan.needs | Needs::DYNAMIC_RELOC,
                dynamic: DynamicReloc::Size,
                ..plan
            });
        }
        if matches!(base, Base::Nothing | Base::GotTable | Base::Size) {
            return Ok(plan);
        }
        if flags.contains(SymbolFlags::DISCARDED) {
            return Err(RelocError::DiscardedSymbol);
        }
        if base.is_thread_local() != flags.contains(SymbolFlags::THREAD_LOCAL)
            && !flags.intersects(SymbolFlags::UNDEFINED | SymbolFlags::LINKER)
        {
            return Err(RelocError::ThreadLocalMismatch);
        }
        let is_preemptible = flags.contains(SymbolFlags::PREEMPTIBLE);
        // An undefined weak symbol is at address zero, which PC-relative code may be unable to reach. Some
        // CPUs rewrite the instruction.
        let is_absent = flags.contains(SymbolFlags::UNDEFINED)
            && (base == Base::Symbol && !(is_preemptible && mode.is_shared)
                || base == Base::Plt && !is_preemptible);
        if is_absent
            && let Some(Relaxation { expr, rewrite, .. }) =
                mode.arch.relax(Goal::Absent, relocation_type, self.code, offset, plan.addend)
        {
            return Ok(Plan { expr, rewrite, ..plan });
        }
        let goal = match base {
            Base::Symbol => return self.plan_address(mode, flags, plan),
            Base::Plt if flags.intersects(SymbolFlags::PREEMPTIBLE | SymbolFlags::IFUNC) => {
                plan.needs |= Needs::PLT;
                return Ok(plan);
            }
            Base::Plt => {
                plan.expr.base = Base::Symbol;
                return Ok(plan);
            }
            Base::TpOff if mode.is_shared || flags.contains(SymbolFlags::IMPORTED) => {
                return Err(RelocError::LocalExecOutsideExecutable);
            }
            Base::TpOff => return Ok(plan),
            Base::DtpOff => {
                // In an executable, a local dynamic sequence yields the thread pointer and not the start of
                // the TLS block, so the offsets that are added to it must count from there.
                let has_local_dynamic = mode.arch.abi().module_offset_bias == 0;
                plan.expr.base = if mode.is_shared || !has_local_dynamic { base } else { Base::TpOff };
                return Ok(plan);
            }
            Base::Got => {
                // If the symbol is at a fixed distance and within reach, an instruction that loads its
                // address from the GOT can compute it instead, and needs no slot.
                let is_near = !flags.intersects(
                    SymbolFlags::PREEMPTIBLE
                        | SymbolFlags::IFUNC
                        | SymbolFlags::ABSOLUTE
                        | SymbolFlags::UNDEFINED
                        | SymbolFlags::LARGE,
                );
                (is_near && mode.relaxes).then_some(Goal::Direct)
            }
            // What remains is TLS, whose four models [`Base`] describes. A compiler must choose one that
            // works wherever its code may end up, and the linker, which knows more, relaxes it to a faster
            // one. A shared library may be loaded by `dlopen`, so its code stays as it is. An executable's
            // TLS block, and those of the libraries that it starts with, are at fixed offsets from the thread
            // pointer. For its own variables the offset is known now: local exec. For a library's, the
            // dynamic linker puts it in the GOT: initial exec.
            _ if mode.is_shared => None,
            Base::GotTpOff if is_preemptible => None,
            Base::TlsGd | Base::TlsDesc if is_preemptible => Some(Goal::InitialExec),
            _ => Some(Goal::LocalExec),
        };
        match goal.map(|goal| mode.arch.relax(goal, relocation_type, self.code, plan.offset, plan.addend)) {
            Some(Some(mut relaxation)) => {
                if let Some(padding) = mode.call_padding {
                    relaxation = mode.arch.pad_call(relaxation, padding);
                }
                let Relaxation { expr, shift, addend, rewrite, skips_next: skips } = relaxation;
                *skips_next = skips;
                let rewrite = rewrite.moved_by(shift);
                plan = Plan {
                    expr,
                    offset: plan.offset.wrapping_add_signed(shift.into()),
                    addend,
                    rewrite,
                    ..plan
                };
            }
            // Each instruction of a descriptor sequence has its own relocation. If one stayed as it is while
            // the others were relaxed, the code would be wrong.
            Some(None) if base == Base::TlsDesc => return Err(RelocError::UnknownSequence),
            _ => {}
        }
        let got_need = got_need(plan.expr.base);
        if plan.expr.field.is_instruction() && plan.addend != 0 && !got_need.is_empty() {
            return Err(RelocError::GotAddend);
        }
        plan.needs |= got_need;
        // The GOT slot of an ifunc holds its canonical PLT entry, so that all pointers to it are equal.
        if flags.contains(SymbolFlags::IFUNC) && !is_preemptible {
            plan.needs |= Needs::PLT | Needs::CANONICAL;
        }
        Ok(plan)
    }

    /// A size in read-only bytes is the one that is known now, if any is, which spares a text relocation.
    #[cold]
    fn leaves_size_to_loader(&self, mode: OutputMode, flags: SymbolFlags) -> bool {
        let is_undefined = flags.contains(SymbolFlags::UNDEFINED);
        // The dynamic linker crashes if it is asked for the size of a weak symbol that is missing.
        let is_sure = !is_undefined || flags.contains(SymbolFlags::REQUIRED);
        let is_patchable = self.access == Access::Writable
            || self.access == Access::ReadOnly && is_undefined && mode.is_shared;
        flags.contains(SymbolFlags::PREEMPTIBLE) && is_sure && is_patchable
    }

    /// A field that is too narrow for an address which is known only at run time.
    #[cold]
    fn plan_narrow(&self, mode: OutputMode, plan: Plan) -> Result<Plan, RelocError> {
        let is_allowed = mode.allows_narrow_addresses
            && self.access != Access::Fixed
            && mode.arch.narrow_dynamic_type(plan.expr).is_some();
        is_allowed
            .then_some(Plan { dynamic: DynamicReloc::Narrow, ..plan })
            .ok_or(RelocError::NotPositionIndependent)
    }

    /// Plans a relocation that takes the symbol's address directly, and not through the GOT or the PLT.
    #[inline(always)]
    fn plan_address(&self, mode: OutputMode, flags: SymbolFlags, mut plan: Plan) -> Result<Plan, RelocError> {
        let RelocExpr { origin, field, .. } = plan.expr;
        let is_pointer =
            origin == Origin::Zero && field == mode.arch.address_field() && self.access != Access::Fixed;
        let moves_with_load = origin == Origin::Zero && mode.is_position_independent;

        if flags.contains(SymbolFlags::PREEMPTIBLE) {
            // The dynamic linker can fill in a whole pointer, but no narrower field and no distance.
            let is_absent = flags.contains(SymbolFlags::UNDEFINED) && !mode.is_shared;
            if is_pointer
                && (self.access == Access::Writable || mode.is_shared || moves_with_load && !is_absent)
            {
                return Ok(Plan {
                    needs: plan.needs | Needs::DYNAMIC_RELOC,
                    dynamic: DynamicReloc::Symbol,
                    ..plan
                });
            }
            if is_absent {
                return Ok(plan);
            }
            if mode.is_shared || moves_with_load {
                return self.plan_narrow(mode, Plan { needs: plan.needs | Needs::DYNAMIC_RELOC, ..plan });
            }
            // The executable's code needs the address of an import now, at link time. So the executable gives
            // the symbol an address of its own and exports it, which preempts the library's, so that all
            // modules agree.
            //
            // For a function, that is its PLT entry, a *canonical PLT entry*: pointers to the function then
            // compare equal everywhere. For a variable, it is space in the executable, into which a *copy
            // relocation* makes the dynamic linker copy the library's initial value.
            plan.needs |= match flags.contains(SymbolFlags::FUNCTION) {
                true => Needs::PLT | Needs::CANONICAL,
                false if mode.allows_copies => Needs::COPY,
                false => return Err(RelocError::NoCopy),
            };
            return Ok(plan);
        }

        if flags.contains(SymbolFlags::IFUNC) {
            plan.needs |= Needs::PLT | Needs::CANONICAL;
        }
        // These stay put when the output is loaded elsewhere, so they need no dynamic relocation. But the
        // distance from position-independent code to an absolute symbol is unknown.
        if flags.intersects(SymbolFlags::ABSOLUTE | SymbolFlags::UNDEFINED) {
            let is_distance = !matches!(origin, Origin::Zero | Origin::OwnPage)
                && mode.is_position_independent
                && flags.contains(SymbolFlags::ABSOLUTE);
            return if is_distance && plan.symbol != SymbolIndex::NONE {
                Err(RelocError::AbsoluteSymbol)
            } else {
                Ok(plan)
            };
        }
        if moves_with_load {
            if !is_pointer {
                return self.plan_narrow(mode, plan);
            }
            let is_relr = mode.packs_relative
                && self.is_aligned
                && (plan.offset as u64).is_multiple_of(mode.arch.encoding().address_size());
            plan.dynamic = if is_relr { DynamicReloc::Relr } else { DynamicReloc::Relative };
        }
        Ok(plan)
    }
}
