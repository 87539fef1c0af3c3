//! Parses expressions, assignments and assertions.

use crate::BinaryOperator::{self, *};
use crate::scanner::{Scanner, Word};
use crate::{Assertion, Assignment, Expression, SectionProperty, UnaryOperator};
use relink_diagnostic::Result;

/// These bound the recursion of the parser, and of all that walks the tree.
const MAX_DEPTH: usize = 100;
const MAX_OPERANDS: usize = 500;

/// Each with its precedence, which is C's. `<<` has to come before `<`, since the first match is taken.
const OPERATORS: &[(&str, BinaryOperator, u8)] = &[
    ("||", LogicalOr, 1),
    ("&&", LogicalAnd, 2),
    ("|", Or, 3),
    ("^", Xor, 4),
    ("&", And, 5),
    ("==", Equal, 6),
    ("!=", NotEqual, 6),
    ("<<", ShiftLeft, 8),
    (">>", ShiftRight, 8),
    ("<=", LessOrEqual, 7),
    (">=", GreaterOrEqual, 7),
    ("<", Less, 7),
    (">", Greater, 7),
    ("+", Add, 9),
    ("-", Subtract, 9),
    ("*", Multiply, 10),
    ("/", Divide, 10),
    ("%", Remainder, 10),
];

const ASSIGNMENTS: &[(&str, Option<BinaryOperator>)] = &[
    ("=", None),
    ("+=", Some(Add)),
    ("-=", Some(Subtract)),
    ("*=", Some(Multiply)),
    ("/=", Some(Divide)),
    ("<<=", Some(ShiftLeft)),
    (">>=", Some(ShiftRight)),
    ("&=", Some(And)),
    ("|=", Some(Or)),
    ("^=", Some(Xor)),
];

pub fn expression(scanner: &mut Scanner) -> Result<Expression> {
    Parser { scanner, depth: 0, operands: 0 }.conditional()
}

/// Reads an assignment statement, if one is next.
pub fn assignment(scanner: &mut Scanner) -> Result<Option<Assignment>> {
    let wrappers = [("PROVIDE", (true, false)), ("HIDDEN", (false, true)), ("PROVIDE_HIDDEN", (true, true))];
    if let Some((provide, hidden)) = scanner.eat_call(&wrappers) {
        let inner = bare_assignment(scanner)?.ok_or_else(|| scanner.expected("an assignment"))?;
        if inner.is_dot() {
            return Err(inner.location.error("the location counter cannot be provided or hidden"));
        }
        scanner.expect(")")?;
        scanner.eat(",");
        return Ok(Some(Assignment { provide, hidden, ..inner }));
    }
    let assignment = bare_assignment(scanner)?;
    if assignment.is_some() && !scanner.eat(",") {
        scanner.expect(";")?;
    }
    Ok(assignment)
}

pub fn bare_assignment(scanner: &mut Scanner) -> Result<Option<Assignment>> {
    let location = scanner.location();
    let mut start = |kind| {
        scanner.attempt(|scanner| {
            let symbol = str::from_utf8(scanner.try_word(kind)?).ok()?;
            Some((symbol, ASSIGNMENTS.iter().find(|(spelling, _)| scanner.eat(spelling))?.1))
        })
    };
    // `a-=1` subtracts, and `a-b = 1` defines `a-b`.
    let Some((symbol, operator)) = start(Word::Symbol).or_else(|| start(Word::Name)) else { return Ok(None) };
    let mut value = expression(scanner)?;
    if let Some(operator) = operator {
        value = Expression::binary(operator, reference(symbol.to_owned()), value);
    }
    Ok(Some(Assignment { location, ..Assignment::new(symbol, value) }))
}

/// Reads an `ASSERT` statement, if one is next.
pub fn assertion(scanner: &mut Scanner) -> Result<Option<Assertion>> {
    if !scanner.eat_pair("ASSERT", "(") {
        return Ok(None);
    }
    scanner.closed(|scanner| Parser { scanner, depth: 0, operands: 0 }.assertion()).map(Some)
}

fn reference(name: String) -> Expression {
    if name == "." { Expression::Dot } else { Expression::Symbol(name) }
}

struct Parser<'s, 'a> {
    scanner: &'s mut Scanner<'a>,
    depth: usize,
    operands: usize,
}

impl Parser<'_, '_> {
    fn conditional(&mut self) -> Result<Expression> {
        let condition = self.binary(0)?;
        if !self.scanner.eat("?") {
            return Ok(condition);
        }
        let then = self.boxed()?;
        self.scanner.expect(":")?;
        Ok(Expression::Conditional(Box::new(condition), then, self.boxed()?))
    }

    fn boxed(&mut self) -> Result<Box<Expression>> {
        self.nested(Self::conditional).map(Box::new)
    }

    fn nested(&mut self, read: fn(&mut Self) -> Result<Expression>) -> Result<Expression> {
        if self.depth == MAX_DEPTH {
            return Err(self.scanner.error(&format!("expression is nested more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let inner = read(self);
        self.depth -= 1;
        inner
    }

    /// Reads operators that bind tighter than `floor`.
    fn binary(&mut self, floor: u8) -> Result<Expression> {
        let mut left = self.operand()?;
        // A fill value has no terminator, and the next section may be `/DISCARD/`.
        while !self.scanner.is_at("/DISCARD/")
            && !self.scanner.is_at("/*")
            && let Some(&(spelling, operator, precedence)) =
                OPERATORS.iter().find(|(spelling, ..)| self.scanner.is_at(spelling))
            && precedence > floor
        {
            self.scanner.advance(spelling.len());
            left = Expression::binary(operator, left, self.binary(precedence)?);
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression> {
        self.operands += 1;
        if self.operands > MAX_OPERANDS {
            return Err(self.scanner.error(&format!("expression has more than {MAX_OPERANDS} operands")));
        }
        let signs =
            [("-", UnaryOperator::Negate), ("!", UnaryOperator::Not), ("~", UnaryOperator::Complement)];
        if let Some(&(_, operator)) = signs.iter().find(|(sign, _)| self.scanner.eat(sign)) {
            return Ok(Expression::Unary(operator, Box::new(self.nested(Self::operand)?)));
        } else if self.scanner.eat("+") {
            return self.nested(Self::operand);
        } else if self.scanner.eat("(") {
            let inner = self.nested(Self::conditional)?;
            return self.scanner.expect(")").map(|()| inner);
        }
        let word = self.scanner.peek(Word::Symbol);
        if let Some(number) = number(word) {
            self.scanner.advance(word.len());
            return Ok(Expression::Number(number));
        } else if word.first().is_some_and(u8::is_ascii_digit) {
            return Err(self.scanner.expected("a number that fits in 64 bits"));
        } else if self.scanner.eat_keyword("SIZEOF_HEADERS") || self.scanner.eat_keyword("sizeof_headers") {
            return Ok(Expression::SizeOfHeaders);
        } else if let Some(arguments) = self.scanner.eat_call(FUNCTIONS) {
            let call = arguments(self)?;
            return self.scanner.expect(")").map(|()| call);
        }
        self.scanner.text(Word::Symbol, "an expression").map(reference)
    }

    fn second(&mut self) -> Result<Box<Expression>> {
        self.scanner.expect(",")?;
        self.boxed()
    }

    fn name(&mut self) -> Result<String> {
        self.scanner.text(Word::Name, "a name")
    }

    fn align(&mut self) -> Result<Expression> {
        let first = self.boxed()?;
        Ok(if self.scanner.is_at(",") {
            Expression::Binary(Align, first, self.second()?)
        } else {
            Expression::Binary(Align, Box::new(Expression::Dot), first)
        })
    }

    fn assertion(&mut self) -> Result<Assertion> {
        let location = self.scanner.location();
        let condition = *self.boxed()?;
        self.scanner.expect(",")?;
        let message = String::from_utf8_lossy(self.scanner.word(Word::Name, "a message")?).into_owned();
        Ok(Assertion { condition, message, location })
    }
}

/// Reads what is between a function's parentheses.
type Arguments = fn(&mut Parser) -> Result<Expression>;

const FUNCTIONS: &[(&str, Arguments)] = &[
    ("ALIGN", |parser| parser.align()),
    ("BLOCK", |parser| parser.align()),
    ("NEXT", |parser| parser.align()),
    ("ABSOLUTE", |parser| Ok(Expression::Unary(UnaryOperator::Absolute, parser.boxed()?))),
    ("LOG2CEIL", |parser| Ok(Expression::Unary(UnaryOperator::Log2Ceiling, parser.boxed()?))),
    ("MIN", |parser| Ok(Expression::Binary(Min, parser.boxed()?, parser.second()?))),
    ("MAX", |parser| Ok(Expression::Binary(Max, parser.boxed()?, parser.second()?))),
    ("ADDR", |parser| Ok(Expression::Section(SectionProperty::Address, parser.name()?))),
    ("LOADADDR", |parser| Ok(Expression::Section(SectionProperty::LoadAddress, parser.name()?))),
    ("SIZEOF", |parser| Ok(Expression::Section(SectionProperty::Size, parser.name()?))),
    ("ALIGNOF", |parser| Ok(Expression::Section(SectionProperty::Alignment, parser.name()?))),
    ("DEFINED", |parser| parser.name().map(Expression::Defined)),
    ("ORIGIN", |parser| parser.name().map(Expression::Origin)),
    ("LENGTH", |parser| parser.name().map(Expression::Length)),
    ("SEGMENT_START", |parser| Ok(Expression::SegmentStart(parser.name()?, parser.second()?))),
    ("DATA_SEGMENT_ALIGN", |parser| Ok(Expression::DataSegmentAlign(parser.boxed()?, parser.second()?))),
    ("DATA_SEGMENT_RELRO_END", |parser| {
        Ok(Expression::DataSegmentRelroEnd(parser.boxed()?, parser.second()?))
    }),
    ("DATA_SEGMENT_END", |parser| parser.boxed().map(Expression::DataSegmentEnd)),
    ("ASSERT", |parser| Ok(Expression::Assert(Box::new(parser.assertion()?)))),
    ("CONSTANT", |Parser { scanner, .. }| {
        let sizes =
            [("MAXPAGESIZE", &Expression::MaxPageSize), ("COMMONPAGESIZE", &Expression::CommonPageSize)];
        scanner.eat_one_of(&sizes).cloned().ok_or_else(|| scanner.expected("MAXPAGESIZE or COMMONPAGESIZE"))
    }),
];

/// C's notation, `$` for hexadecimal, or a suffix for the base; `K` and `M` multiply.
pub fn number(word: &[u8]) -> Option<u64> {
    if !matches!(word, [b'0'..=b'9' | b'$', ..]) {
        return None;
    }
    let (word, scale) = match word {
        [word @ .., b'K' | b'k'] => (word, 1 << 10),
        [word @ .., b'M' | b'm'] => (word, 1 << 20),
        _ => (word, 1),
    };
    let (digits, radix) = match word {
        [b'0', b'x' | b'X', digits @ ..] | [b'$', digits @ ..] | [digits @ .., b'h' | b'H' | b'x' | b'X'] => {
            (digits, 16)
        }
        [digits @ .., b'o' | b'O'] => (digits, 8),
        [digits @ .., b'b' | b'B'] => (digits, 2),
        [digits @ .., b'd' | b'D'] => (digits, 10),
        [b'0', ..] => (word, 8),
        _ => (word, 10),
    };
    u64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?.checked_mul(scale)
}
