//! Splits a static constructor at its calls, and follows values from one call to the next.
//!
//! A compiler initialises all of a file's variables in one function. This tells which of them a
//! given call is about. It follows registers in the order of the code, not along branches.

use super::node::{Node, Operation};
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

/// The instructions up to a call, and the call.
#[derive(Default)]
pub struct Step {
    /// What they refer to, what is passed to the call, and where its result is stored.
    pub operands: Vec<Node>,
    /// The operands that are in the call's argument registers.
    pub arguments: Vec<Node>,
    /// `None` for an indirect call, and after the last call.
    pub callee: Option<Node>,
    /// The earlier steps whose results this one uses.
    pub inputs: Vec<usize>,
    /// Whether it writes to memory other than the stack, apart from storing an earlier result.
    pub stores: bool,
    /// Whether a branch can pass the call by, as one does the report of an error.
    pub is_conditional: bool,
}

/// What a register's value is derived from.
#[derive(Clone, Copy)]
enum Value {
    Node(Node),
    /// What this step's call returned.
    Result(usize),
    /// An address in the stack frame.
    Temporary,
}

/// In the System V ABI's order. The first is `this`, or where to put a result that is a class.
pub const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
/// Those that a call preserves.
pub const SAVED: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

#[derive(Default)]
struct Tracer {
    steps: Vec<Step>,
    current: Step,
    registers: foldhash::HashMap<Register, Value>,
    /// The last step whose result went into the stack frame.
    in_frame: Option<usize>,
}

/// The steps of some functions that run one after the other.
pub fn steps(functions: impl IntoIterator<Item = impl AsRef<[Operation]>>) -> Vec<Step> {
    let mut tracer = Tracer::default();
    for code in functions {
        let code = code.as_ref();
        // gcc's unoptimised constructors start by testing their own arguments.
        let first_use = code.iter().position(|(_, used)| used.is_some()).unwrap_or(0);
        let mut conditional_until = 0;
        for (instruction, used) in &code[first_use..] {
            let (node, flow) = (used.map(|used| used.node), instruction.flow_control());
            if used.is_some_and(|used| used.is_call)
                || matches!(flow, FlowControl::Call | FlowControl::IndirectCall)
            {
                tracer.current.is_conditional =
                    instruction.ip() < conditional_until || flow == FlowControl::ConditionalBranch;
                tracer.call(node);
            } else {
                tracer.current.operands.extend(node);
                tracer.copy(instruction, node);
            }
            conditional_until = conditional_until.max(match (flow, used) {
                (FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch, None) => {
                    instruction.near_branch_target()
                }
                // Compilers put unlikely blocks after the end.
                (FlowControl::Return | FlowControl::UnconditionalBranch, _) => u64::MAX,
                _ => 0,
            });
        }
        tracer.steps.push(std::mem::take(&mut tracer.current));
        tracer.registers.clear();
    }
    tracer.steps
}

impl Tracer {
    fn held(&self, register: Register) -> Option<Value> {
        self.registers.get(&register.full_register()).copied()
    }

    fn consume(&mut self, value: Option<Value>) {
        match value {
            Some(Value::Node(node)) => self.current.operands.push(node),
            Some(Value::Result(step)) => self.current.inputs.push(step),
            Some(Value::Temporary) => self.current.inputs.extend(self.in_frame),
            None => {}
        }
    }

    fn call(&mut self, callee: Option<Node>) {
        let (index, arguments) = (self.steps.len(), ARGUMENTS.map(|register| self.held(register)));
        arguments.into_iter().for_each(|value| self.consume(value));
        self.current.arguments.extend(arguments.into_iter().filter_map(|value| match value? {
            Value::Node(node) => Some(node),
            _ => None,
        }));
        if matches!(arguments[0], Some(Value::Temporary)) {
            self.in_frame = Some(index);
        }
        self.steps.push(Step { callee, ..std::mem::take(&mut self.current) });
        self.registers.retain(|register, _| SAVED.contains(register));
        self.registers.extend(
            [Register::RAX, Register::XMM0].map(|register| (register.full_register(), Value::Result(index))),
        );
    }

    fn copy(&mut self, instruction: &Instruction, node: Option<Node>) {
        if instruction.op_count() < 2 || matches!(instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test) {
            let pushed =
                self.held(instruction.op0_register()).filter(|_| instruction.mnemonic() == Mnemonic::Push);
            return self.consume(pushed);
        }
        let base = instruction.memory_base();
        let in_frame = matches!(base, Register::RSP | Register::RBP).then_some(Value::Temporary);
        let memory = node.map(Value::Node).or(self.held(base)).or(in_frame);
        let source = match instruction.op1_kind() {
            OpKind::Register if instruction.op1_register() == Register::RSP => Some(Value::Temporary),
            OpKind::Register => self.held(instruction.op1_register()),
            _ => memory,
        };
        if instruction.op0_kind() == OpKind::Memory {
            return self.store(memory, base, source);
        }
        let destination = instruction.op0_register().full_register();
        let is_zeroing = instruction.mnemonic() == Mnemonic::Xor;
        match source.filter(|_| !is_zeroing) {
            _ if matches!(destination, Register::RSP) => {}
            Some(value) => drop(self.registers.insert(destination, value)),
            None if is_zeroing
                || instruction.mnemonic() == Mnemonic::Mov
                || instruction.mnemonic() == Mnemonic::Lea =>
            {
                self.registers.remove(&destination);
            }
            // Arithmetic keeps what the value was derived from.
            None => {}
        }
    }

    fn store(&mut self, destination: Option<Value>, base: Register, source: Option<Value>) {
        match (destination, source) {
            // The store ends the statement that the call was part of.
            (Some(Value::Node(variable)), Some(Value::Result(step))) => {
                self.steps[step].operands.push(variable);
                self.current.operands.retain(|&operand| operand != variable);
                self.registers.retain(|&register, _| register != base || SAVED.contains(&base));
            }
            (Some(Value::Temporary), Some(Value::Result(step))) => self.in_frame = Some(step),
            _ => {
                self.current.stores |= !matches!(destination, Some(Value::Temporary));
                [destination, source].into_iter().for_each(|value| self.consume(value));
            }
        }
    }
}
