//! Decides whether two unoptimised copies of a function, from one compiler, had different sources.
//!
//! Even unoptimised, one source gives different code under `-fPIC`, a stack protector or another
//! language standard, and gcc drops cleanups around calls that it has seen cannot throw. So the
//! more that two copies differ in such things, the less of them is compared:
//!
//! | The copies agree in | Compared |
//! |---|---|
//! | nothing | the names and strings that they use |
//! | cleanups and standard library calls | also their constants |
//! | addressing and instruction set too | also their operations and field offsets |
//! | length too | every instruction |

use super::features::Features;
use super::referent::Referent;
use super::{Decoded, decode};
use crate::debug::Difference;
use crate::names::{is_standard, starts_with_any};
use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use memchr::memmem;
use object::elf;
use relink_diagnostic::demangle;
use relink_elf::initializers::is_instrumentation;
use relink_elf::inspect::{ElfFile, Pointee, Symbol};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Whether the two objects are known to have had the same code generation options.
#[derive(Clone, Copy, PartialEq)]
pub enum Flags {
    Same,
    Different,
    Unknown,
}

/// Something that a function does, whichever registers and stack slots it does it with.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Use(Referent),
    Constant(i64),
    Offset(i64),
    Operation(Mnemonic),
}

#[derive(Default)]
pub struct Body<'a> {
    steps: Vec<Step>,
    /// Each instruction, without the fields that relocations fill.
    instructions: Vec<(u64, Instruction)>,
    /// The program's own names and strings.
    uses: BTreeSet<Step>,
    constants: BTreeSet<i64>,
    /// Calls of destructors, the language runtime and the standard library.
    support: Vec<String>,
    /// The standard library's among them, mangled.
    standard: Vec<&'a [u8]>,
    /// The sanitizers and profilers that it reports to, and whether it traps, catches or has thread state.
    traits: BTreeSet<&'a [u8]>,
    /// The relocation types of all but calls.
    addressing: Vec<u32>,
    has_canary: bool,
    /// The variables that it names, and whether its own object defines each as a constant.
    variables: BTreeMap<&'a [u8], bool>,
    features: Features,
}

impl<'a> Body<'a> {
    pub fn read(file: &ElfFile<'a>, function: &Symbol) -> Self {
        let mut body = Self { features: Features::of_function(file, function), ..Self::default() };
        for decoded in decode(file, function) {
            let instruction = decoded.instruction;
            // Only calls within a section go without a relocation.
            let callee = || {
                let section = function.section.filter(|_| instruction.is_call_near())?;
                let index = file.symbol_at(section as usize, instruction.near_branch_target())?;
                Some(Pointee::Symbol { index, offset: 0 })
            };
            match decoded.pointee(file).or_else(callee) {
                Some(target) => body.add_reference(file, &decoded, target),
                None if !instruction.is_call_near() => {
                    body.instructions.push((instruction.ip() - function.value, instruction))
                }
                None => {}
            }
            body.add_operation(&decoded);
        }
        body.support.sort();
        body.addressing.sort_unstable();
        body
    }

    fn add_use(&mut self, referent: Referent) {
        if referent != Referent::Opaque {
            self.uses.insert(Step::Use(referent.clone()));
            self.steps.push(Step::Use(referent));
        }
    }

    fn add_reference(&mut self, file: &ElfFile<'a>, decoded: &Decoded, target: Pointee) {
        if !decoded.instruction.is_call_near() {
            self.addressing.extend(decoded.relocation.map(|relocation| relocation.kind));
        }
        let Pointee::Symbol { index, offset } = target else {
            return self.add_use(Referent::of(file, target, decoded.instruction.memory_size().size()));
        };
        let symbol = &file.symbols[index];
        let name = symbol.name;
        if name.starts_with(b"__stack_chk_") {
            self.has_canary = true;
        } else if is_instrumentation(name) {
            self.traits.insert(&name[..name.len().min(6)]);
        } else if name == b"__cxa_begin_catch" || starts_with_any(name, &["_ZTW", "_ZTH"]) {
            self.traits.insert(name);
        } else if is_runtime(name) || is_destructor(name) || is_deallocator(name) {
            // clang calls a base's destructor in place of one that adds nothing to it.
            self.support.push(if is_runtime(name) { demangle(name) } else { "~".into() });
        } else if is_standard(name) {
            self.standard.push(name);
            self.support.push(demangle(name));
        } else {
            self.variables
                .extend((!decoded.instruction.is_call_near()).then(|| (name, is_constant(file, symbol))));
            self.add_use(Referent::of(file, target, 0));
            self.steps.extend((offset != 0).then_some(Step::Offset(offset)));
        }
    }

    fn add_operation(&mut self, decoded: &Decoded) {
        use Mnemonic::*;
        let instruction = &decoded.instruction;
        let mnemonic = instruction.mnemonic();
        if matches!(mnemonic, Jo | Jno | Seto | Ud1) {
            self.traits.insert(b"traps");
        }
        let is_framing = instruction.op0_register() == Register::RSP
            || matches!(mnemonic, Nop | Endbr64 | Pop | Leave | Ret | Jmp | Int3 | Ud2 | Vzeroupper);
        if is_framing {
            return;
        }
        if !matches!(mnemonic, Mov | Lea | Push | Call) {
            self.steps.push(Step::Operation(mnemonic));
        }
        // A relocated field holds zero.
        for operand in 0..instruction.op_count() {
            if let Ok(value) = instruction.try_immediate(operand) {
                if value == 0 && decoded.relocation.is_some() {
                    continue;
                }
                let is_narrow = instruction.op_kind(operand) == OpKind::Immediate32;
                let value = if is_narrow { i64::from(value as i32) } else { value as i64 };
                // Zero is also loaded by `xor`, and multiplication is tuned into shifts.
                self.constants
                    .extend((value != 0 && !matches!(mnemonic, Shl | Shr | Sar | Imul)).then_some(value));
                self.steps.push(Step::Constant(value));
            } else if instruction.op_kind(operand) == OpKind::Memory
                && !matches!(instruction.memory_base(), Register::RBP | Register::RSP | Register::RIP)
                && instruction.memory_displacement64() != 0
            {
                self.steps.push(Step::Offset(instruction.memory_displacement64() as i64));
            }
        }
    }

    /// Whether this copy loads a constant that `other` does not, and so may have folded into its code.
    pub fn loads_constant_beyond(&self, other: &Self, is_constant_there: impl Fn(&[u8]) -> bool) -> bool {
        let mut extra = self.variables.iter().filter(|(name, _)| !other.variables.contains_key(*name));
        extra.any(|(name, &is_constant_here)| is_constant_here || is_constant_there(name))
    }

    pub fn difference(&self, other: &Self, flags: Flags) -> Option<Difference> {
        if self.traits != other.traits {
            return None;
        }
        let uses = set_difference(&self.uses, &other.uses);
        if uses.is_some() {
            return uses;
        }
        if self.support != other.support {
            let extra = |name| (format!("calls the standard library's `{name}`"), "does not".to_owned());
            let swapped =
                || other.standard_call_beyond(self).map(extra).map(|(calls, does_not)| (does_not, calls));
            return self.standard_call_beyond(other).map(extra).or_else(swapped);
        }
        let is_alike = flags != Flags::Different
            && (&self.addressing, self.has_canary) == (&other.addressing, other.has_canary)
            && self.features == other.features;
        if !is_alike {
            return self.replaced_constant(other);
        }
        if self.steps != other.steps {
            // C++17 changed the order in which operands are evaluated.
            let sorted = |steps: &[Step]| {
                let mut steps = steps.to_vec();
                steps.sort();
                steps
            };
            let is_reordering = flags == Flags::Unknown && sorted(&self.steps) == sorted(&other.steps);
            return (!is_reordering).then(|| first_difference(&self.steps, &other.steps));
        }
        self.operand_difference(other)
    }

    fn standard_call_beyond(&self, other: &Self) -> Option<String> {
        let is_in_other = |name: &String| {
            other.standard.iter().any(|symbol| memmem::find(symbol, name.as_bytes()).is_some())
        };
        self.standard
            .iter()
            .filter_map(|symbol| stable_name(&demangle(symbol)))
            .find(|name| !is_in_other(name))
    }

    /// Other options add and remove constants, such as offsets into variables, but do not swap them.
    fn replaced_constant(&self, other: &Self) -> Option<Difference> {
        // With a stack protector clang selects instructions another way, where `> 3` becomes `>= 4`.
        let slack = u64::from(self.has_canary != other.has_canary);
        let only_in = |own: &Self, other: &Self| -> Vec<i64> {
            let is_near =
                |a: i64, b: i64| a == b || slack > 0 && a.unsigned_abs().abs_diff(b.unsigned_abs()) <= slack;
            own.constants
                .iter()
                .copied()
                .filter(|&a| !other.constants.iter().any(|&b| is_near(a, b)))
                .collect()
        };
        let (a, b) = (only_in(self, other), only_in(other, self));
        (a.len() == b.len())
            .then_some((Step::Constant(*a.first()?).to_string(), Step::Constant(*b.first()?).to_string()))
    }

    /// Catches `a - b` against `b - a`, where only the stack slots differ.
    fn operand_difference(&self, other: &Self) -> Option<Difference> {
        let pairs = || self.instructions.iter().zip(&other.instructions);
        let is_parallel = self.instructions.len() == other.instructions.len()
            && pairs().all(|(a, b)| a.0 == b.0 && a.1.code() == b.1.code());
        let slots = |body: &Self| -> BTreeSet<_> {
            body.instructions.iter().filter_map(|(_, i)| frame_slot(i)).collect()
        };
        if !is_parallel || !self.support.is_empty() || slots(self) != slots(other) {
            return None;
        }
        let (a, b) = pairs().find(|(a, b)| frame_slot(&a.1) != frame_slot(&b.1))?;
        let describe = |(at, instruction): &(u64, Instruction)| {
            format!(
                "uses the local variable at {}(%rbp) at byte {at}",
                instruction.memory_displacement64() as i64
            )
        };
        Some((describe(a), describe(b)))
    }
}

fn frame_slot(instruction: &Instruction) -> Option<u64> {
    (instruction.memory_base() == Register::RBP).then(|| instruction.memory_displacement64())
}

/// Whether compilers call this by themselves, as their options have it.
fn is_runtime(name: &[u8]) -> bool {
    let prefixes =
        ["__cxa_", "_Unwind_", "__clang_", "__tls_", "__dso_", "__x86_", "_GLOBAL_", "_ZGV", "_Zdl", "_Zda"];
    starts_with_any(name, &prefixes)
        || matches!(name, b"memcpy" | b"memset" | b"memmove" | b"strlen" | b"atexit" | b"_ZSt9terminatev")
        // Arithmetic helpers, such as `__addvsi3` under -ftrapv.
        || name.starts_with(b"__") && matches!(name.last(), Some(b'2' | b'3'))
}

/// A class's `operator delete` is also called when a constructor throws.
fn is_deallocator(name: &[u8]) -> bool {
    ["dlE", "daE"].iter().any(|code| memmem::find(name, code.as_bytes()).is_some())
        && demangle(name).contains("operator delete")
}

pub fn is_destructor(name: &[u8]) -> bool {
    name.starts_with(b"_Z") && ["D0Ev", "D1Ev", "D2Ev"].iter().any(|end| name.ends_with(end.as_bytes()))
}

/// The bare name of a standard function that the source must have called in so many words. The
/// overload, and which constructors and operators run, depend on the language standard.
fn stable_name(demangled: &str) -> Option<String> {
    let mut depth = 0;
    let outside_arguments = demangled.chars().filter(|&c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0 && c != '>'
    });
    let text: String = outside_arguments.collect();
    let qualified = text.split_once('(')?.0.rsplit(' ').next()?;
    let mut scopes = qualified.rsplit("::");
    let (name, scope) = (scopes.next()?, scopes.next()?);
    let is_cast = matches!(
        name,
        "move" | "forward" | "addressof" | "as_const" | "begin" | "end" | "size" | "max" | "min"
    );
    let is_implicit = name == scope || name.starts_with('_') || demangled.contains("operator");
    (!is_cast && !is_implicit).then(|| name.to_owned())
}

fn set_difference(a: &BTreeSet<Step>, b: &BTreeSet<Step>) -> Option<Difference> {
    let (only_a, only_b) = (a.difference(b).next(), b.difference(a).next());
    let describe = |step: Option<&Step>| step.map_or("does not".into(), Step::to_string);
    (only_a.is_some() || only_b.is_some()).then(|| match (only_a, only_b) {
        (None, Some(step)) => (format!("never {step}"), step.to_string()),
        _ => (describe(only_a), describe(only_b)),
    })
}

fn first_difference(a: &[Step], b: &[Step]) -> Difference {
    let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let describe = |steps: &[Step]| steps.get(same).map_or("ends there".into(), Step::to_string);
    (describe(a), describe(b))
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Use(referent) => write!(out, "uses {referent}"),
            Self::Constant(value) => write!(out, "uses the constant {value}"),
            Self::Offset(offset) => write!(out, "uses the offset {offset}"),
            Self::Operation(mnemonic) => write!(out, "runs `{}`", format!("{mnemonic:?}").to_lowercase()),
        }
    }
}

/// Whether a symbol is a variable that no code can change.
pub fn is_constant(file: &ElfFile, symbol: &Symbol) -> bool {
    symbol.is_variable()
        && file
            .section_of(symbol)
            .is_some_and(|section| !section.has(elf::SHF_WRITE) || section.name.starts_with(b".data.rel.ro"))
}
