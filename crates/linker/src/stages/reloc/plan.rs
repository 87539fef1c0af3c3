//! Decides how one relocation is carried out. Scanning and writing both ask here, so they agree.

use super::value::got_need;
use crate::config::mode::Mode;
use crate::model::symbol::{Class, Needs};
use relink_elf::arch::formula::{Base, Field, Formula, Origin};
use relink_elf::arch::{Goal, Relaxation, Rewrite};
use relink_elf::{self as elf, LE, Relocation};
use relink_sys::processor::prefetch_after;

/// The bytes that relocations apply to: a section, or one unwind record.
pub struct Subject {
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
    /// Read-only, and with no place for dynamic relocations.
    Fixed,
}

/// What the dynamic linker is left to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dynamic {
    None,
    /// Add the load address.
    Relative,
    /// The same, through `.relr.dyn`.
    Packed,
    /// Look the symbol up.
    Symbolic,
}

pub struct Plan {
    pub symbol: usize,
    pub formula: Formula,
    /// Where the field is in the subject's code.
    pub offset: usize,
    pub addend: i64,
    pub needs: Needs,
    pub dynamic: Dynamic,
    pub rewrite: Rewrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    UnknownType,
    /// Its symbol or its offset is not there.
    Damaged,
    NotPositionIndependent,
    AbsoluteTarget,
    NoCopy,
    ThreadLocalMismatch,
    LocalExecOutsideExecutable,
    UnknownSequence,
    /// The addend would have to be part of the GOT entry.
    GotAddend,
    DiscardedTarget,
    /// Not a relocation: the instruction at its offset needs a veneer, and none is within reach.
    NoVeneer,
    OutOfRange(u64),
}

/// What a plan depends on, of its symbol. Whether an undefined symbol is an error is judged with the plan, so that is
/// here too.
pub fn dependencies(class: Class) -> Class {
    class - (Class::EXPORTED | Class::LOCAL | Class::MERGED | Class::LATE)
}

impl Subject {
    /// Plans each relocation in turn. `classes` is indexed by symbol.
    #[inline(always)]
    pub fn for_each_plan(
        &self,
        mode: Mode,
        classes: &[Class],
        mut visit: impl FnMut(&Relocation, Result<Plan, Refusal>),
    ) {
        let mut relocations = self.relocations.iter();
        while let Some(relocation) = relocations.next() {
            prefetch_after(relocation, 384);
            let mut skips_next = false;
            visit(relocation, self.plan(mode, classes, relocation, &mut skips_next));
            if skips_next {
                relocations.next();
            }
        }
    }

    #[inline(always)]
    fn plan(
        &self,
        mode: Mode,
        classes: &[Class],
        relocation: &Relocation,
        skips_next: &mut bool,
    ) -> Result<Plan, Refusal> {
        let relocation_type = relocation.r_type(LE, false);
        let symbol = relocation.r_sym(LE, false) as usize;
        let offset = relocation.r_offset.get(LE).wrapping_sub(self.start) as usize;
        let class = *classes.get(symbol).filter(|_| offset <= self.code.len()).ok_or(Refusal::Damaged)?;
        let mut plan = Plan {
            symbol,
            formula: mode.arch.classify(relocation_type).ok_or(Refusal::UnknownType)?,
            offset,
            addend: relocation.r_addend.get(LE),
            needs: Needs::USED,
            dynamic: Dynamic::None,
            rewrite: Rewrite::None,
        };
        // Most relocations are calls or distances to something in this output.
        let is_ordinary = !class.intersects(
            Class::PREEMPTIBLE
                | Class::INDIRECT
                | Class::THREAD_LOCAL
                | Class::ABSOLUTE
                | Class::UNDEFINED
                | Class::DISCARDED,
        );
        if is_ordinary
            && matches!(plan.formula.base, Base::Plt | Base::Symbol)
            && matches!(plan.formula.origin, Origin::Place | Origin::Page | Origin::OwnPage)
        {
            plan.formula.base = Base::Symbol;
            return Ok(plan);
        }

        let base = plan.formula.base;
        if matches!(base, Base::Nothing | Base::GotTable | Base::Size) {
            return Ok(plan);
        }
        if class.contains(Class::DISCARDED) {
            return Err(Refusal::DiscardedTarget);
        }
        if base.is_thread_local() != class.contains(Class::THREAD_LOCAL)
            && !class.intersects(Class::UNDEFINED | Class::LINKER)
        {
            return Err(Refusal::ThreadLocalMismatch);
        }
        let is_preemptible = class.contains(Class::PREEMPTIBLE);
        let is_absent = class.contains(Class::UNDEFINED)
            && (base == Base::Symbol && !(is_preemptible && mode.is_shared)
                || base == Base::Plt && !is_preemptible);
        if is_absent
            && let Some(Relaxation { formula, rewrite, .. }) =
                mode.arch.relax(Goal::Absent, relocation_type, self.code, offset, plan.addend)
        {
            return Ok(Plan { formula, rewrite, ..plan });
        }
        let goal = match base {
            Base::Symbol => return self.plan_address(mode, class, plan),
            Base::Plt if class.intersects(Class::PREEMPTIBLE | Class::INDIRECT) => {
                plan.needs |= Needs::PLT;
                return Ok(plan);
            }
            Base::Plt => {
                plan.formula.base = Base::Symbol;
                return Ok(plan);
            }
            Base::ThreadOffset if mode.is_shared || class.contains(Class::IMPORTED) => {
                return Err(Refusal::LocalExecOutsideExecutable);
            }
            Base::ThreadOffset => return Ok(plan),
            Base::ModuleOffset => {
                // In an executable, local dynamic code gets the thread pointer in place of the block.
                plan.formula.base = if mode.is_shared { base } else { Base::ThreadOffset };
                return Ok(plan);
            }
            Base::Got => {
                let is_near = !class.intersects(
                    Class::PREEMPTIBLE | Class::INDIRECT | Class::ABSOLUTE | Class::UNDEFINED | Class::FAR,
                );
                (is_near && mode.relaxes).then_some(Goal::Direct)
            }
            _ if mode.is_shared => None,
            Base::GotThreadOffset if is_preemptible => None,
            Base::GotGeneral | Base::GotDescriptor if is_preemptible => Some(Goal::InitialExec),
            _ => Some(Goal::LocalExec),
        };
        match goal.map(|goal| mode.arch.relax(goal, relocation_type, self.code, plan.offset, plan.addend)) {
            Some(Some(Relaxation { formula, shift, addend, rewrite, skips_next: skips })) => {
                *skips_next = skips;
                let rewrite = rewrite.moved_by(shift);
                plan = Plan {
                    formula,
                    offset: plan.offset.wrapping_add_signed(shift.into()),
                    addend,
                    rewrite,
                    ..plan
                };
            }
            // A descriptor's instructions are relaxed one by one, so it has to be all or none.
            Some(None) if base == Base::GotDescriptor => return Err(Refusal::UnknownSequence),
            _ => {}
        }
        let got_need = got_need(plan.formula.base);
        if plan.formula.field.is_instruction() && plan.addend != 0 && !got_need.is_empty() {
            return Err(Refusal::GotAddend);
        }
        plan.needs |= got_need;
        if class.contains(Class::INDIRECT) && !is_preemptible {
            plan.needs |= Needs::PLT | Needs::CANONICAL;
        }
        Ok(plan)
    }

    /// A use of the symbol's own address, with no table in between.
    #[inline(always)]
    fn plan_address(&self, mode: Mode, class: Class, mut plan: Plan) -> Result<Plan, Refusal> {
        let Formula { origin, field, .. } = plan.formula;
        let is_pointer = origin == Origin::Zero && field == Field::WORD64 && self.access != Access::Fixed;
        let moves_with_load = origin == Origin::Zero && mode.is_position_independent;

        if class.contains(Class::PREEMPTIBLE) {
            let is_absent = class.contains(Class::UNDEFINED) && !mode.is_shared;
            if is_pointer
                && (self.access == Access::Writable || mode.is_shared || moves_with_load && !is_absent)
            {
                return Ok(Plan { needs: plan.needs | Needs::LOOKUP, dynamic: Dynamic::Symbolic, ..plan });
            }
            if is_absent {
                return Ok(plan);
            }
            if mode.is_shared || moves_with_load {
                return Err(Refusal::NotPositionIndependent);
            }
            // The executable gives the symbol an address of its own, which every module then uses.
            plan.needs |= match class.contains(Class::FUNCTION) {
                true => Needs::PLT | Needs::CANONICAL,
                false if mode.allows_copies => Needs::COPY,
                false => return Err(Refusal::NoCopy),
            };
            return Ok(plan);
        }

        if class.contains(Class::INDIRECT) {
            plan.needs |= Needs::PLT | Needs::CANONICAL;
        }
        if class.intersects(Class::ABSOLUTE | Class::UNDEFINED) {
            let is_distance = !matches!(origin, Origin::Zero | Origin::OwnPage)
                && mode.is_position_independent
                && class.contains(Class::ABSOLUTE);
            return if is_distance && plan.symbol != 0 { Err(Refusal::AbsoluteTarget) } else { Ok(plan) };
        }
        if moves_with_load {
            if !is_pointer {
                return Err(Refusal::NotPositionIndependent);
            }
            let is_packed = mode.packs_relative
                && self.is_aligned
                && (plan.offset as u64).is_multiple_of(elf::ADDRESS_SIZE);
            plan.dynamic = if is_packed { Dynamic::Packed } else { Dynamic::Relative };
        }
        Ok(plan)
    }
}
