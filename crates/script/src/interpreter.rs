//! Runs a script's assignments, assertions and data commands. A final link and `-r` differ only in where
//! they put sections, which they supply through [`Interpreter`].

use crate::{
    Assignment, BinaryOperator, Content, Environment, Expression, Location, SectionStart, Statement,
    UnaryOperator, Value,
};
use foldhash::HashSet;
use relink_diagnostic::{Error, Result};

/// The state of one pass over a script.
#[derive(Default)]
pub struct Registers<'a> {
    /// Whether this is the last pass. In earlier ones, whatever is unknown or fails counts as zero. In the
    /// last it is an error.
    pub is_final: bool,
    /// The location counter.
    pub dot: u64,
    /// The output section whose braces the pass is in, and the pattern for its gaps.
    pub current: Option<SectionStart>,
    pub fill: Option<Vec<u8>>,
    /// The symbols that this pass has assigned so far.
    pub assigned: HashSet<&'a str>,
    /// Outside any braces: the section that a symbol at the location counter should belong to.
    pub nearby: Option<SectionStart>,
    pub max_page_size: u64,
    pub common_page_size: u64,
    /// Whether the script has `LD_FEATURE("SANE_EXPR")`.
    pub has_sane_expressions: bool,
}

/// Whether the link needs a symbol that a script defines with `PROVIDE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Provision {
    Needed,
    /// Only other `PROVIDE`s may read it, so it is no error if it has no value.
    Optional,
    Unwanted,
}

pub trait Interpreter<'a>: Environment + Sized {
    /// How far one assignment may move the location counter inside a section.
    const MAX_GAP: u64 = u64::MAX;

    fn registers_mut(&mut self) -> &mut Registers<'a>;
    fn provision(&self, name: &str) -> Provision;
    fn set_symbol(&mut self, name: &str, value: Option<Value>);
    /// Notes the bytes of a data command, at the location counter.
    fn put(&mut self, bytes: Vec<u8>);
    /// Notes a gap that starts at the location counter.
    fn leave_gap(&mut self, size: u64);

    /// Does nothing for an output section, which the implementor lays out.
    fn run_statement(&mut self, statement: &'a Statement) -> Result<()> {
        match statement {
            Statement::Assignment(assignment) => assign(self, assignment),
            Statement::Assert(assertion) => assertion.check(self).map(drop),
            Statement::Section(_) => Ok(()),
        }
    }

    /// Does nothing for an input description, whose sections the implementor places.
    fn run_content(&mut self, content: &'a Content) -> Result<()> {
        match content {
            Content::Assignment(assignment) => assign(self, assignment)?,
            Content::Assert(assertion) => _ = assertion.check(self)?,
            Content::Data { size, value, location } => {
                let value = value.evaluate(self, location)?.address;
                append(self, value.to_le_bytes()[..usize::from(*size)].to_vec());
            }
            Content::Bytes(bytes) => append(self, bytes.clone()),
            Content::Fill(fill) => {
                self.registers_mut().fill = Some(fill.pattern(self, &Location::default())?)
            }
            Content::Input(_) | Content::LinkerVersion => {}
        }
        Ok(())
    }

    /// Moves the location counter on, inside a section.
    fn skip_to(&mut self, address: u64) {
        if address > self.dot() {
            self.leave_gap(address - self.dot());
        }
        self.registers_mut().dot = address;
    }

    /// For the optional parts of a section's description, such as its address.
    fn evaluate(&mut self, expression: &Option<Expression>, location: &Location) -> Result<Option<u64>> {
        expression.as_ref().map(|expression| Ok(expression.evaluate(self, location)?.address)).transpose()
    }
}

fn append<'a>(pass: &mut impl Interpreter<'a>, bytes: Vec<u8>) {
    let end = pass.dot().wrapping_add(bytes.len() as u64);
    pass.put(bytes);
    pass.registers_mut().dot = end;
}

fn assign<'a, Pass: Interpreter<'a>>(pass: &mut Pass, assignment: &'a Assignment) -> Result<()> {
    let name = assignment.symbol.as_str();
    let provision = if assignment.provide { pass.provision(name) } else { Provision::Needed };
    if provision == Provision::Unwanted || assignment.is_fallback() && pass.is_defined(name) {
        return Ok(());
    }
    let value = match assignment.evaluate(pass) {
        Err(_) if provision == Provision::Optional => {
            pass.set_symbol(name, None);
            return Ok(());
        }
        value => value?,
    };
    let (from, to) = (pass.dot(), value.address);
    if !assignment.is_dot() {
        pass.registers_mut().assigned.insert(name);
        pass.set_symbol(name, Some(value));
    } else if pass.current_section().is_none() {
        pass.registers_mut().dot = to;
    } else if to >= from && to - from <= Pass::MAX_GAP {
        pass.skip_to(to);
    } else if pass.is_final() {
        let how = if to < from { "backwards" } else { "that far" };
        return Err(assignment
            .location
            .error(format!("cannot move the location counter {how}, from {from:#x} to {to:#x}")));
    }
    Ok(())
}

/// Repeats `pass` until it returns `false`, for no change. Several passes are needed because an expression
/// may read what a later statement decides, and then gets the value from the pass before.
pub fn settle(mut pass: impl FnMut() -> Result<bool>) -> Result<()> {
    const MAX_PASSES: usize = 17;
    for _ in 0..MAX_PASSES {
        if !pass()? {
            return Ok(());
        }
    }
    Err(Error::new("the script's addresses do not settle: an expression depends on its own value"))
}

impl Assignment {
    /// Whether it moves the location counter in a way that gives its output section an address, even if that
    /// is empty. GNU ld exempts `. = 0`, `. += SYMBOL`, `. = ALIGN(. != 0 ? 8 : 1)` and their like.
    pub fn keeps_empty_section(&self) -> bool {
        use Expression::{Binary, Conditional, Dot, Number, Symbol};
        let may_be_zero = |value: &Expression| matches!(value, Number(0) | Symbol(_));
        let is_exempt = match &self.value {
            Binary(BinaryOperator::Add, left, right) => **left == Dot && may_be_zero(right),
            Binary(BinaryOperator::Align, _, by) => matches!(&**by, Conditional(test, _, otherwise)
                if **test == Expression::binary(BinaryOperator::NotEqual, Dot, Number(0)) && **otherwise == Number(1)),
            value => may_be_zero(value),
        };
        self.is_dot() && !is_exempt
    }

    /// Whether it yields to an input's definition: `PROVIDE`, or its older spellings
    /// `x = DEFINED(x) ? x : …` and `x = !DEFINED(x) ? … : x`.
    pub fn is_fallback(&self) -> bool {
        let Expression::Conditional(condition, then, otherwise) = &self.value else {
            return self.provide;
        };
        let (test, if_defined) = match &**condition {
            Expression::Unary(UnaryOperator::Not, test) => (&**test, &**otherwise),
            test => (test, &**then),
        };
        self.provide
            || matches!((test, if_defined), (Expression::Defined(tested), Expression::Symbol(kept))
            if *tested == self.symbol && kept == tested)
    }
}
