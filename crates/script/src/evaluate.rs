//! The value of an expression, and what that value is relative to, by the rules of "The Section of
//! an Expression" in GNU ld's manual.

use crate::{
    Assertion, Assignment, BinaryOperator, Expression, Fill, Location, Registers, SectionProperty,
    UnaryOperator,
};
use relink_diagnostic::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    /// The number or the whole address, never an offset.
    pub address: u64,
    pub base: Base,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Number,
    Absolute,
    /// Arithmetic with a number works on the offset from this section.
    Section(SectionStart),
    /// The location counter between sections, or a symbol that took its value. Arithmetic works on the
    /// address, but the symbol belongs to this section, and so moves with a PIE.
    Near(SectionStart),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SectionStart {
    /// Whatever the environment knows the output section by.
    pub id: u32,
    pub address: u64,
}

/// What `ADDR`, `LOADADDR`, `SIZEOF` and `ALIGNOF` read of an output section.
#[derive(Clone, Copy, Debug)]
pub struct SectionPlacement {
    pub start: SectionStart,
    pub load_address: u64,
    pub size: u64,
    pub alignment: u64,
}

impl Value {
    pub fn number(number: u64) -> Self {
        Self { address: number, base: Base::Number }
    }

    pub fn absolute(address: u64) -> Self {
        Self { address, base: Base::Absolute }
    }

    pub fn in_section(section: SectionStart, address: u64) -> Self {
        Self { address, base: Base::Section(section) }
    }

    /// The section that a symbol with this value belongs to.
    pub fn section(self) -> Option<SectionStart> {
        match self.base {
            Base::Section(section) | Base::Near(section) => Some(section),
            Base::Number | Base::Absolute => None,
        }
    }

    /// The address that its offset is counted from: its section's start, or zero.
    fn origin(self) -> u64 {
        if let Base::Section(section) = self.base { section.address } else { 0 }
    }
}

/// What `SIZEOF` and `ALIGNOF` call the next loaded section. Both are zero if there is none.
pub const NEXT_SECTION: &str = "NEXT_SECTION";

/// What expressions ask of the layout.
pub trait Environment {
    fn registers(&self) -> &Registers<'_>;
    /// The value that the script gave a symbol last, in this pass or an earlier one. Never a [`Base::Number`].
    fn script_symbol(&self, name: &str) -> Option<Value>;
    /// The value that an input gives it, even if the script assigns it too.
    fn input_symbol(&self, name: &str) -> Option<Value>;
    /// Also answers for a section that the script describes, but that was left out for being empty.
    fn section(&self, name: &str) -> Option<SectionPlacement>;
    /// A memory region's origin and length.
    fn region(&self, name: &str) -> Option<(u64, u64)>;
    fn size_of_headers(&self) -> u64;

    /// The address that the command line gave a segment, such as `text-segment`.
    fn segment_start(&self, _name: &str) -> Option<u64> {
        None
    }

    /// The value of a symbol that the linker supplies if nothing else does, such as `_end`.
    fn linker_symbol(&self, _name: &str) -> Option<Value> {
        None
    }

    fn is_final(&self) -> bool {
        self.registers().is_final
    }

    fn current_section(&self) -> Option<SectionStart> {
        self.registers().current
    }

    fn dot(&self) -> u64 {
        self.registers().dot
    }

    /// Whether an input, or an assignment before this point, defines it.
    fn is_defined(&self, name: &str) -> bool {
        self.registers().assigned.contains(name) || self.input_symbol(name).is_some()
    }

    /// `DATA_SEGMENT_ALIGN`: the same offset in the next page. The data segment gets pages of its own in
    /// memory, with no padding in the file.
    fn data_segment_align(&mut self, max_page_size: u64, _common_page_size: u64) -> u64 {
        align_up(self.dot(), max_page_size).wrapping_add(self.dot() & max_page_size.wrapping_sub(1))
    }

    /// `DATA_SEGMENT_RELRO_END`: raises `address` so that RELRO, which ends `offset` bytes after it, ends on
    /// a page boundary. The loader can make only whole pages read-only.
    fn data_segment_relro_end(&mut self, offset: u64, address: u64) -> u64 {
        align_up(address.wrapping_add(offset), self.registers().common_page_size).wrapping_sub(offset)
    }

    /// Whether a symbol is a function whose address is odd only to tell its instruction set, as on Cortex-M.
    fn has_mode_bit(&self, _name: &str) -> bool {
        false
    }
}

/// Scripts may align to any number, not only to a power of two.
pub fn align_up(address: u64, alignment: u64) -> u64 {
    address.div_ceil(alignment.max(1)).wrapping_mul(alignment.max(1))
}

impl Expression {
    /// `location` is that of the statement, for errors.
    pub fn evaluate(&self, environment: &mut dyn Environment, location: &Location) -> Result<Value> {
        Evaluator { environment, location, target: None }.value(self)
    }
}

impl Assignment {
    /// What the symbol or the location counter becomes: anything but a number. Inside an output
    /// section, a plain number is an offset from its start.
    pub fn evaluate(&self, environment: &mut dyn Environment) -> Result<Value> {
        let target = Some(self.symbol.as_str());
        let value = Evaluator { environment, location: &self.location, target }.value(&self.value)?;
        Ok(match (value.base, environment.current_section()) {
            (Base::Number, Some(section)) => {
                Value::in_section(section, section.address.wrapping_add(value.address))
            }
            (Base::Number | Base::Absolute, _) => Value::absolute(value.address),
            (Base::Section(_) | Base::Near(_), _) => value,
        })
    }
}

impl Assertion {
    pub fn check(&self, environment: &mut dyn Environment) -> Result<Value> {
        let value = self.condition.evaluate(environment, &self.location)?;
        if value.address == 0 && environment.is_final() {
            let mut lines = self.message.trim().lines();
            let error = self.location.error(lines.next().unwrap_or("an assertion failed"));
            return Err(lines.fold(error, |error, line| error.with_note(line)));
        }
        Ok(value)
    }
}

impl Fill {
    /// The bytes to repeat. There is at least one.
    pub fn pattern(&self, environment: &mut dyn Environment, location: &Location) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Bytes(bytes) => bytes.clone(),
            Self::Expression(value) => {
                (value.evaluate(environment, location)?.address as u32).to_be_bytes().into()
            }
        })
    }
}

struct Evaluator<'a> {
    environment: &'a mut dyn Environment,
    location: &'a Location,
    /// The symbol that is being assigned.
    target: Option<&'a str>,
}

impl Evaluator<'_> {
    fn value(&mut self, expression: &Expression) -> Result<Value> {
        match expression {
            Expression::Number(number) => Ok(Value::number(*number)),
            Expression::Dot => Ok(self.like_dot(self.environment.dot())),
            Expression::Symbol(name) => self.symbol(name),
            Expression::Unary(operator, operand) => Ok(unary(*operator, self.value(operand)?)),
            Expression::Binary(operator, left, right) => {
                let is_function =
                    matches!(&**left, Expression::Symbol(name) if self.environment.has_mode_bit(name));
                let (left, mut right) = (self.value(left)?, self.value(right)?);
                // GNU ld leaves that bit out, so scripts add it themselves, as in `LONG(reset + 1)`.
                if is_function && *operator == BinaryOperator::Add && right.base == Base::Number {
                    right.address &= !1;
                }
                self.binary(*operator, left, right)
            }
            Expression::Conditional(condition, then, otherwise) => {
                let is_true = self.value(condition)?.address != 0;
                self.value(if is_true { then } else { otherwise })
            }
            Expression::Defined(name) => Ok(Value::number(self.environment.is_defined(name).into())),
            Expression::Section(property, name) => self.section(*property, name),
            Expression::Origin(name) | Expression::Length(name) => match self.environment.region(name) {
                Some((origin, _)) if matches!(expression, Expression::Origin(_)) => {
                    Ok(Value::absolute(origin))
                }
                Some((_, length)) => Ok(Value::number(length)),
                None => self.fail("undefined memory region: ", name),
            },
            Expression::SizeOfHeaders => Ok(Value::number(self.environment.size_of_headers())),
            Expression::MaxPageSize => Ok(Value::number(self.environment.registers().max_page_size)),
            Expression::CommonPageSize => Ok(Value::number(self.environment.registers().common_page_size)),
            Expression::SegmentStart(name, default) => {
                let given = self.environment.segment_start(name);
                given.map_or_else(|| self.value(default), |address| Ok(Value::absolute(address)))
            }
            Expression::DataSegmentAlign(first, second) | Expression::DataSegmentRelroEnd(first, second) => {
                let (first, second) = (self.value(first)?.address, self.value(second)?.address);
                let address = match expression {
                    Expression::DataSegmentAlign(..) => self.environment.data_segment_align(first, second),
                    _ => self.environment.data_segment_relro_end(first, second),
                };
                Ok(self.like_dot(address))
            }
            Expression::DataSegmentEnd(address) => self.value(address),
            Expression::Assert(assertion) => assertion.check(self.environment),
        }
    }

    fn fail(&self, cause: &str, name: &str) -> Result<Value> {
        if self.environment.is_final() {
            Err(self.location.error(format!("{cause}{name}")))
        } else {
            Ok(Value::number(0))
        }
    }

    fn like_dot(&self, address: u64) -> Value {
        let inside = self.environment.current_section().map(Base::Section);
        let base = inside.or_else(|| self.environment.registers().nearby.map(Base::Near));
        Value { address, base: base.unwrap_or(Base::Absolute) }
    }

    fn has_plain_numbers(&self) -> bool {
        self.environment.current_section().is_some() || self.environment.registers().has_sane_expressions
    }

    /// An absolute symbol's value, or a difference of addresses. GNU ld treats it as a number inside an
    /// output section or under `SANE_EXPR`, and otherwise as an absolute address.
    fn scalar(&self, address: u64) -> Value {
        if self.has_plain_numbers() { Value::number(address) } else { Value::absolute(address) }
    }

    fn symbol(&self, name: &str) -> Result<Value> {
        let environment = &*self.environment;
        // A first assignment that read its own result from the pass before would never settle.
        let is_own = self.target == Some(name) && !environment.registers().assigned.contains(name);
        let assigned = environment.script_symbol(name).filter(|_| !is_own);
        match assigned.or_else(|| environment.input_symbol(name)).or_else(|| environment.linker_symbol(name))
        {
            Some(Value { address, base: Base::Near(section) })
                if self.environment.current_section().is_some() =>
            {
                Ok(Value::in_section(section, address))
            }
            Some(value) if value.section().is_some() => Ok(value),
            Some(value) => Ok(self.scalar(value.address)),
            None => self.fail("undefined symbol in expression: ", name),
        }
    }

    fn section(&self, property: SectionProperty, name: &str) -> Result<Value> {
        let placement = match self.environment.section(name) {
            None if name == NEXT_SECTION
                && matches!(property, SectionProperty::Size | SectionProperty::Alignment) =>
            {
                return Ok(Value::number(0));
            }
            placement => placement,
        };
        let Some(placement) = placement else {
            return self.fail("undefined section in expression: ", name);
        };
        Ok(match property {
            SectionProperty::Address => Value::in_section(placement.start, placement.start.address),
            SectionProperty::LoadAddress => Value::absolute(placement.load_address),
            SectionProperty::Size => Value::number(placement.size),
            SectionProperty::Alignment => Value::number(placement.alignment),
        })
    }

    fn binary(&self, operator: BinaryOperator, left: Value, right: Value) -> Result<Value> {
        use BinaryOperator::*;
        // The operands' common base, if they have one. Otherwise both count as absolute.
        let base = match (left.base, right.base) {
            // Outside an output section, a number is an address unless it is added or subtracted.
            (Base::Section(section), Base::Number) | (Base::Number, Base::Section(section))
                if !matches!(operator, Add | Subtract) && !self.has_plain_numbers() =>
            {
                Base::Near(section)
            }
            (base, Base::Number) | (Base::Number, base) => base,
            (Base::Near(_), Base::Absolute) | (Base::Absolute, Base::Near(_)) if operator == Add => {
                if left.base == Base::Absolute { right.base } else { left.base }
            }
            (Base::Near(_), Base::Absolute) if operator == Subtract => left.base,
            (left, right) if left == right => left,
            _ => Base::Absolute,
        };
        let origin = Value { address: 0, base }.origin();
        let offset = |value: Value| {
            if value.base == base { value.address.wrapping_sub(origin) } else { value.address }
        };
        let (a, b) = (offset(left), offset(right));
        let truth = |is_true: bool| Ok(Value::number(is_true.into()));
        let result = match operator {
            Less => return truth(a < b),
            LessOrEqual => return truth(a <= b),
            Greater => return truth(a > b),
            GreaterOrEqual => return truth(a >= b),
            Equal => return truth(a == b),
            NotEqual => return truth(a != b),
            LogicalAnd => return truth(a != 0 && b != 0),
            LogicalOr => return truth(a != 0 || b != 0),
            Align => return Ok(Value { address: align_up(left.address, right.address), ..left }),
            Min => return Ok(Value { address: a.min(b).wrapping_add(origin), base }),
            Max => return Ok(Value { address: a.max(b).wrapping_add(origin), base }),
            Divide | Remainder if b == 0 => return self.fail("division by zero", ""),
            Divide => a.cast_signed().wrapping_div(b.cast_signed()).cast_unsigned(),
            Remainder => a.cast_signed().wrapping_rem(b.cast_signed()).cast_unsigned(),
            Multiply => a.wrapping_mul(b),
            Add => a.wrapping_add(b),
            Subtract => a.wrapping_sub(b),
            ShiftLeft => a.wrapping_shl(b as u32),
            ShiftRight => a.wrapping_shr(b as u32),
            And => a & b,
            Xor => a ^ b,
            Or => a | b,
        };
        let has_number = left.base == Base::Number || right.base == Base::Number;
        let is_moved_dot = matches!(base, Base::Near(_)) && left.base != right.base;
        Ok(if has_number || is_moved_dot {
            Value { address: result.wrapping_add(origin), base }
        } else {
            self.scalar(result)
        })
    }
}

fn unary(operator: UnaryOperator, value: Value) -> Value {
    let offset = value.address.wrapping_sub(value.origin());
    let result = match operator {
        UnaryOperator::Absolute => return Value::absolute(value.address),
        UnaryOperator::Negate => offset.wrapping_neg(),
        UnaryOperator::Not => (offset == 0).into(),
        UnaryOperator::Complement => !offset,
        UnaryOperator::Log2Ceiling => (u64::BITS - offset.saturating_sub(1).leading_zeros()).into(),
    };
    Value { address: result.wrapping_add(value.origin()), ..value }
}
