//! Parses operators, and the expressions in template arguments and `decltype`.

use super::parser::Parser;
use super::{Node, NodeId};

/// The code, the spelling and the number of operands.
#[rustfmt::skip]
const OPERATORS: &[(&str, (&str, u8))] = &[
    ("nw", (" new", 0)), ("na", (" new[]", 0)), ("dl", (" delete", 0)), ("da", (" delete[]", 0)),
    ("aw", (" co_await", 0)), ("cl", ("()", 0)), ("ix", ("[]", 0)), ("qu", ("?", 0)),
    ("ps", ("+", 1)), ("ng", ("-", 1)), ("ad", ("&", 1)), ("de", ("*", 1)), ("co", ("~", 1)), ("nt", ("!", 1)),
    ("pp", ("++", 1)), ("mm", ("--", 1)),
    ("pl", ("+", 2)), ("mi", ("-", 2)), ("ml", ("*", 2)), ("dv", ("/", 2)), ("rm", ("%", 2)), ("an", ("&", 2)),
    ("or", ("|", 2)), ("eo", ("^", 2)), ("aS", ("=", 2)), ("pL", ("+=", 2)), ("mI", ("-=", 2)), ("mL", ("*=", 2)),
    ("dV", ("/=", 2)), ("rM", ("%=", 2)), ("aN", ("&=", 2)), ("oR", ("|=", 2)), ("eO", ("^=", 2)),
    ("ls", ("<<", 2)), ("rs", (">>", 2)), ("lS", ("<<=", 2)), ("rS", (">>=", 2)), ("eq", ("==", 2)),
    ("ne", ("!=", 2)), ("lt", ("<", 2)), ("gt", (">", 2)), ("le", ("<=", 2)), ("ge", (">=", 2)),
    ("ss", ("<=>", 2)), ("aa", ("&&", 2)), ("oo", ("||", 2)), ("cm", (",", 2)), ("pm", ("->*", 2)),
    ("pt", ("->", 2)), ("dt", (".", 2)), ("ds", (".*", 2)),
];

#[derive(Clone, Copy)]
enum Part {
    Type,
    Expression,
    /// An expression, in parentheses unless it is simple.
    Operand,
    /// Expressions up to an `E`.
    Expressions,
    Operator,
}

/// The expressions that have a form of their own: the code, the pattern, and what fills it.
const FORMS: &[(&str, (&str, &[Part]))] = {
    use Part::*;
    &[
        ("sc", ("static_cast<@>(@)", &[Type, Expression])),
        ("dc", ("dynamic_cast<@>(@)", &[Type, Expression])),
        ("cc", ("const_cast<@>(@)", &[Type, Expression])),
        ("rc", ("reinterpret_cast<@>(@)", &[Type, Expression])),
        ("st", ("sizeof (@)", &[Type])),
        ("sz", ("sizeof @", &[Operand])),
        ("at", ("alignof (@)", &[Type])),
        ("az", ("alignof @", &[Operand])),
        ("nx", ("noexcept(@)", &[Expression])),
        ("tw", ("throw @", &[Operand])),
        ("tr", ("throw", &[])),
        ("dl", ("delete @", &[Operand])),
        ("da", ("delete[] @", &[Operand])),
        ("aw", ("co_await @", &[Operand])),
        ("gs", ("::@", &[Expression])),
        ("pp_", ("++@", &[Operand])),
        ("mm_", ("--@", &[Operand])),
        ("pp", ("@++", &[Operand])),
        ("mm", ("@--", &[Operand])),
        ("gt", ("(@>@)", &[Operand, Operand])),
        ("ix", ("@[@]", &[Operand, Expression])),
        ("qu", ("@?@ : @", &[Operand, Operand, Operand])),
        ("fl", ("(...@@)", &[Operator, Operand])),
    ]
};

/// The same for those that need no parentheses.
const PRIMARY_FORMS: &[(&str, (&str, &[Part]))] = &[
    ("il", ("{@}", &[Part::Expressions])),
    ("tl", ("@{@}", &[Part::Type, Part::Expressions])),
    ("fpT", ("this", &[])),
];

impl Parser<'_> {
    pub fn operator_name(&mut self) -> Option<NodeId> {
        let spelling = match self.eat("li") {
            true => format!("operator\"\" {}", self.identifier()?),
            false => format!("operator{}", self.eat_from(OPERATORS)?.0),
        };
        Some(self.text(spelling))
    }

    pub fn expression(&mut self) -> Option<NodeId> {
        self.deeper(Self::any_expression)
    }

    fn any_expression(&mut self) -> Option<NodeId> {
        if let Some(form) = self.eat_from(FORMS) {
            self.form(form)
        } else if let Some(form) = self.eat_from(PRIMARY_FORMS) {
            self.form(form).map(|node| self.add(Node::Primary(node)))
        } else if self.eat("L") {
            self.literal().filter(|_| self.eat("E"))
        } else if self.peek() == b'T' {
            self.template_parameter()
        } else if self.eat("fp") {
            let number = self.ordinal(10)? + 1;
            let text = self.text(format!("{{parm#{number}}}"));
            Some(self.add(Node::Primary(text)))
        } else if self.eat("sp") {
            self.expression().map(|pattern| self.add(Node::Expansion(pattern)))
        } else if self.eat("sZ") {
            self.expression().map(|pack| self.add(Node::PackLength(pack)))
        } else if self.eat("sr") {
            let has_names = !self.has_typed_scopes && self.peek().is_ascii_digit();
            let scope = if has_names { self.nested_name(false)? } else { self.type_()? };
            self.eat("on");
            let name = self.unqualified_name().map(|name| self.add(Node::Nested(scope, name)))?;
            self.with_arguments(name)
        } else if self.eat("on") || self.peek().is_ascii_digit() {
            self.unqualified_name().and_then(|name| self.with_arguments(name))
        } else if self.eat("cl") {
            let callee = self.expression()?;
            let callee = if let Node::Encoding(name, _) = self.nodes[callee] { name } else { callee };
            let children = [self.enclose(callee), self.part(Part::Expressions)?];
            Some(self.fill("@(@)", &children))
        } else if self.eat("cv") {
            let target = self.type_()?;
            let (pattern, part) =
                if self.eat("_") { ("(@)(@)", Part::Expressions) } else { ("(@)@", Part::Operand) };
            self.part(part).map(|value| self.fill(pattern, &[target, value]))
        } else if self.eat("nw") || self.eat("na") {
            self.new_expression()
        } else if let Some(is_binary) = self.eat_from(&[("fr", false), ("fL", true), ("fR", true)]) {
            let (operator, left) = (self.part(Part::Operator)?, self.part(Part::Operand)?);
            Some(match is_binary {
                true => self
                    .part(Part::Operand)
                    .map(|right| self.fill("(@@...@@)", &[left, operator, operator, right]))?,
                false => self.fill("(@@...)", &[left, operator]),
            })
        } else {
            self.operation()
        }
    }

    fn operation(&mut self) -> Option<NodeId> {
        let (spelling, count) = self.eat_from(OPERATORS)?;
        let (operator, mut first) = (self.text(spelling), self.expression()?);
        // The address of a member function is shown without its parameters, unless it has qualifiers.
        if let ("&", 1, &Node::Encoding(name, function)) = (spelling, count, &self.nodes[first])
            && let (Node::Nested(..), &Node::Function { qualifiers, .. }) =
                (&self.nodes[name], &self.nodes[function])
            && matches!(&self.nodes[qualifiers], Node::Text(text) if text.is_empty())
        {
            first = name;
        }
        let parts = match count {
            1 => vec![operator, self.enclose(first)],
            2 => vec![self.enclose(first), operator, self.part(Part::Operand)?],
            _ => return None,
        };
        Some(self.add(Node::Joined(parts)))
    }

    fn new_expression(&mut self) -> Option<NodeId> {
        let pattern = if self.peek() == b'_' { "new @@@" } else { "new (@) @@" };
        let (placement, target) = (self.list_until("_", Self::expression)?, self.type_()?);
        let initializer = match self.eat_from(&[("E", ("", &[][..])), ("pi", ("(@)", &[Part::Expressions]))])
        {
            Some(form) => self.form(form)?,
            None => self.expression()?,
        };
        Some(self.fill(pattern, &[placement, target, initializer]))
    }

    fn form(&mut self, (pattern, parts): (&'static str, &[Part])) -> Option<NodeId> {
        let children: Vec<_> = parts.iter().map(|&part| self.part(part)).collect::<Option<_>>()?;
        Some(self.fill(pattern, &children))
    }

    fn part(&mut self, part: Part) -> Option<NodeId> {
        match part {
            Part::Type => self.type_(),
            Part::Expression => self.expression(),
            Part::Operand => self.expression().map(|operand| self.enclose(operand)),
            Part::Expressions => self.list_until("E", Self::expression),
            Part::Operator => self.eat_from(OPERATORS).map(|(spelling, _)| self.text(spelling)),
        }
    }

    fn enclose(&mut self, operand: NodeId) -> NodeId {
        match self.nodes[operand] {
            Node::Name(_) | Node::Nested(..) | Node::Primary(_) => operand,
            _ => self.fill("(@)", &[operand]),
        }
    }

    fn literal(&mut self) -> Option<NodeId> {
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding(true);
        } else if let Some(text) = self.eat_from(&[("b0", "false"), ("b1", "true")]) {
            return Some(self.text(text));
        }
        let suffix =
            self.eat_from(&[("i", ""), ("j", "u"), ("l", "l"), ("m", "ul"), ("x", "ll"), ("y", "ull")]);
        let pattern = if matches!(self.peek(), b'd'..=b'g') { "(@)[@]" } else { "(@)@" };
        let cast = if suffix.is_none() { Some(self.type_()?) } else { None };
        let sign = if self.eat("n") { "-" } else { "" };
        let digits = self.take_while(|c| c != 'E');
        let value = self.text(format!("{sign}{digits}{}", suffix.unwrap_or("")));
        Some(match cast {
            Some(cast) if digits.is_empty() => cast,
            Some(cast) => self.fill(pattern, &[cast, value]),
            None => value,
        })
    }
}
