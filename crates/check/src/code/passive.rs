//! What a function refers to without changing it in a way that lasts.

use super::graph::Graph;
use super::node::{Node, Operation};
use super::steps::{ARGUMENTS, SAVED, Step, steps};
use crate::names::starts_with_any;
use foldhash::HashSet;
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};

/// What the code only locks, only reads a number from, or uses only on its way to ending the process.
pub fn passive_nodes(graph: Graph, code: &[Operation]) -> HashSet<Node> {
    let function = Function { graph, code };
    let returns = function.can_return();
    let mut passive: HashSet<_> = code.iter().filter_map(|(_, used)| Some((*used)?.node)).collect();
    for (index, (_, used)) in code.iter().enumerate() {
        if let Some(used) = used.filter(|used| returns[index] && passive.contains(&used.node))
            && (used.is_call || !function.only_reads_number(index))
        {
            passive.remove(&used.node);
        }
    }
    if code.iter().any(|(_, used)| used.is_some_and(|used| lock_size(graph.name(used.node)).is_some())) {
        passive.extend(steps([code]).iter().filter_map(|step| lock(graph, step)));
    }
    passive
}

/// The variable that a step uses as a lock, if it is too small to hold anything else.
fn lock(graph: Graph, step: &Step) -> Option<Node> {
    let size = lock_size(graph.name(step.callee?))?;
    step.arguments.iter().copied().find(|&argument| graph.size(argument) == Some(size))
}

/// The size of the lock that a function works on.
fn lock_size(function: &[u8]) -> Option<u64> {
    const SIZES: [(u64, &[&str]); 3] = [
        (
            40,
            &[
                "pthread_mutex_",
                "_ZNSt5mutex",
                "_ZNSt10lock_guard",
                "_ZNSt11unique_lock",
                "_ZNSt11scoped_lock",
            ],
        ),
        (48, &["pthread_cond_", "_ZNSt18condition_variable"]),
        (56, &["pthread_rwlock_"]),
    ];
    SIZES.iter().find(|(_, prefixes)| starts_with_any(function, prefixes)).map(|&(size, _)| size)
}

fn never_returns(name: &[u8]) -> bool {
    matches!(
        name,
        b"abort"
            | b"exit"
            | b"_exit"
            | b"__assert_fail"
            | b"__stack_chk_fail"
            | b"__cxa_throw"
            | b"_Unwind_Resume"
    )
}

struct Function<'c> {
    graph: Graph<'c>,
    /// By address.
    code: &'c [Operation],
}

impl Function<'_> {
    fn index_at(&self, address: u64) -> Option<usize> {
        self.code.binary_search_by_key(&address, |(instruction, _)| instruction.ip()).ok()
    }

    /// The instructions that can run next, and whether control can also leave the function here.
    fn successors(&self, index: usize) -> ([Option<usize>; 2], bool) {
        let (instruction, used) = &self.code[index];
        let is_fatal = used.is_some_and(|used| used.is_call && never_returns(self.graph.name(used.node)));
        let next = Some(index + 1)
            .filter(|&next| self.code.get(next).is_some_and(|(next, _)| next.ip() == instruction.next_ip()));
        let target = || self.index_at(instruction.near_branch_target()).filter(|_| used.is_none());
        match instruction.flow_control() {
            FlowControl::ConditionalBranch => ([next, target()], target().is_none()),
            _ if is_fatal => ([None; 2], false),
            FlowControl::UnconditionalBranch => ([target(), None], target().is_none()),
            FlowControl::Return | FlowControl::IndirectBranch => ([None; 2], true),
            FlowControl::Exception => ([None; 2], false),
            _ => ([next, None], false),
        }
    }

    /// For each instruction, whether some path from it leads back to the caller.
    fn can_return(&self) -> Vec<bool> {
        let (mut edges, mut pending) = (Vec::new(), Vec::new());
        for index in 0..self.code.len() {
            let (successors, leaves) = self.successors(index);
            edges.extend(successors.into_iter().flatten().map(|to| (to, index)));
            pending.extend(leaves.then_some(index));
        }
        edges.sort_unstable();
        let mut returns = vec![false; self.code.len()];
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut returns[index], true) {
                let into = edges[edges.partition_point(|edge| edge.0 < index)..].iter();
                pending.extend(into.take_while(|edge| edge.0 == index).map(|edge| edge.1));
            }
        }
        returns
    }

    /// Whether the variable that an instruction refers to is only read, in parts too small to be pointers.
    fn only_reads_number(&self, start: usize) -> bool {
        let (first, mut factory) = (&self.code[start].0, InstructionInfoFactory::new());
        if reads_number(first, &mut factory) {
            return true;
        }
        // Otherwise the instruction may put the variable's address, or a pointer that it holds, in a register.
        let address = first.op0_register();
        if !matches!(first.mnemonic(), Mnemonic::Mov | Mnemonic::Lea) || !address.is_gpr64() {
            return false;
        }
        let size = self.code[start].1.and_then(|used| self.graph.size(used.node));
        let may_be_result = address == Register::RAX && !matches!(size, Some(1..8));
        let (mut pending, mut seen, mut is_read) = (vec![start + 1], HashSet::default(), false);
        while let Some(index) = pending.pop() {
            let Some((instruction, _)) = self.code.get(index).filter(|_| seen.insert(index)) else {
                continue;
            };
            let (successors, leaves) = self.successors(index);
            let is_call = matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
            let is_handed_on = match instruction.flow_control() {
                FlowControl::Return => may_be_result,
                _ => (is_call || leaves) && ARGUMENTS.contains(&address),
            };
            let is_reading = instruction.memory_base() == address && reads_number(instruction, &mut factory);
            let (is_used, is_replaced) = register_access(instruction, address, &mut factory);
            if is_handed_on || is_used && !is_reading {
                return false;
            }
            is_read |= is_reading;
            if !is_replaced && (!is_call || SAVED.contains(&address)) {
                pending.extend(successors.into_iter().flatten());
            }
        }
        is_read
    }
}

fn reads_number(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> bool {
    let [memory] = factory.info(instruction).used_memory() else { return false };
    memory.access() == OpAccess::Read && memory.memory_size().size() < 8
}

/// Whether an instruction uses a register's value, and whether it replaces that.
fn register_access(
    instruction: &Instruction,
    register: Register,
    factory: &mut InstructionInfoFactory,
) -> (bool, bool) {
    let uses = factory.info(instruction).used_registers().iter();
    uses.filter(|used| used.register().full_register() == register).fold(
        (false, false),
        |(is_used, is_replaced), used| {
            let is_write = used.access() == OpAccess::Write;
            (is_used || !is_write, is_replaced || is_write)
        },
    )
}
