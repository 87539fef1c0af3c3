//! Parses names and types. The methods are called after the ABI's grammar.

use super::{MAX_DEPTH, Node, NodeId};
use std::borrow::Cow;

#[rustfmt::skip]
const BUILTIN_TYPES: &[(&str, &str)] = &[
    ("v", "void"), ("w", "wchar_t"), ("b", "bool"), ("c", "char"), ("a", "signed char"), ("h", "unsigned char"),
    ("s", "short"), ("t", "unsigned short"), ("i", "int"), ("j", "unsigned int"), ("l", "long"),
    ("m", "unsigned long"), ("x", "long long"), ("y", "unsigned long long"), ("n", "__int128"),
    ("o", "unsigned __int128"), ("f", "float"), ("d", "double"), ("e", "long double"), ("g", "__float128"),
    ("z", "..."), ("Da", "auto"), ("Dc", "decltype(auto)"), ("Dd", "decimal64"), ("De", "decimal128"),
    ("Df", "decimal32"), ("Dh", "half"), ("Di", "char32_t"), ("Ds", "char16_t"), ("Du", "char8_t"),
    ("Dn", "decltype(nullptr)"), ("DF16b", "std::bfloat16_t"),
];

/// The code, the short name, and the full name, which constructors and destructors use.
const ABBREVIATIONS: &[(&str, (&str, &str))] = &[
    ("Sa", ("std::allocator", "std::allocator")),
    ("Sb", ("std::basic_string", "std::basic_string")),
    ("Ss", ("std::string", "std::basic_string<char, std::char_traits<char>, std::allocator<char> >")),
    ("Si", ("std::istream", "std::basic_istream<char, std::char_traits<char> >")),
    ("So", ("std::ostream", "std::basic_ostream<char, std::char_traits<char> >")),
    ("Sd", ("std::iostream", "std::basic_iostream<char, std::char_traits<char> >")),
];

pub struct Parser<'a> {
    pub rest: &'a str,
    pub nodes: Vec<Node<'a>>,
    substitutions: Vec<NodeId>,
    /// What a constructor would be called.
    class_name: &'a str,
    depth: usize,
    /// Whether a conversion operator's type is being read. Arguments after `T_` are then the operator's.
    is_in_conversion: bool,
    /// Whether `sr` is followed by a type, as gcc has it, and not by names that end in `E`.
    pub has_typed_scopes: bool,
}

pub fn parse(name: &str) -> Option<(Vec<Node<'_>>, NodeId)> {
    [false, true].into_iter().find_map(|has_typed_scopes| {
        let mut parser = Parser {
            rest: name.strip_prefix("_Z")?,
            nodes: Vec::new(),
            substitutions: Vec::new(),
            class_name: "",
            depth: 0,
            is_in_conversion: false,
            has_typed_scopes,
        };
        let root = parser.encoding(true).and_then(|encoding| parser.clones(encoding))?;
        Some((parser.nodes, root))
    })
}

impl<'a> Parser<'a> {
    pub fn add(&mut self, node: Node<'a>) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn text(&mut self, text: impl Into<Cow<'a, str>>) -> NodeId {
        self.add(Node::Text(text.into()))
    }

    /// A node that prints `pattern`, with the next of `children` for each `@`.
    pub fn fill(&mut self, pattern: &'static str, children: &[NodeId]) -> NodeId {
        let mut parts = Vec::new();
        for (index, text) in pattern.split('@').enumerate() {
            parts.push(self.text(text));
            parts.extend(children.get(index));
        }
        self.add(Node::Joined(parts))
    }

    pub fn peek(&self) -> u8 {
        self.rest.bytes().next().unwrap_or(0)
    }

    pub fn is_at(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.rest.starts_with(prefix))
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    pub fn eat_from<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(code, _)| self.eat(code)).map(|&(_, value)| value)
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !is_wanted(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn digits(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_digit())
    }

    /// `_` is 0, `0_` is 1, and so on.
    pub fn ordinal(&mut self, radix: u32) -> Option<usize> {
        let digits = self.take_while(|c| c.is_digit(radix) && !c.is_ascii_lowercase());
        self.expect("_")?;
        Some(if digits.is_empty() { 0 } else { u32::from_str_radix(digits, radix).ok()? as usize + 1 })
    }

    pub fn deeper<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth < MAX_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    pub fn list_until(&mut self, end: &str, item: fn(&mut Self) -> Option<NodeId>) -> Option<NodeId> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(self.deeper(item)?);
        }
        Some(self.add(Node::List(items)))
    }

    /// The suffixes that compilers give to copies and parts of a function, such as `.isra.0`.
    fn clones(&mut self, mut node: NodeId) -> Option<NodeId> {
        while !self.rest.is_empty() {
            let start = self.rest;
            self.expect(".")?;
            self.take_while(|c| matches!(c, 'a'..='z' | '0'..='9' | '_')).bytes().next()?;
            while matches!(self.rest.as_bytes(), [b'.', b'0'..=b'9', ..]) {
                self.eat(".");
                self.digits();
            }
            let suffix = self.text(&start[..start.len() - self.rest.len()]);
            node = self.fill("@ [clone @]", &[node, suffix]);
        }
        Some(node)
    }

    pub fn encoding(&mut self, shows_result: bool) -> Option<NodeId> {
        if matches!(self.peek(), b'T' | b'G') {
            return self.deeper(Self::special_name);
        }
        let pattern = if self.is_at(&["NH"]) { "this @" } else { "@" };
        let (name, qualifiers) = self.qualified_name()?;
        if matches!(self.peek(), 0 | b'E') {
            return Some(name);
        }
        let result = if self.has_result(name) { Some(self.type_()?) } else { None };
        let parameters = self.parameters().map(|types| self.fill(pattern, &[types]))?;
        let qualifiers = self.text(qualifiers);
        let function =
            self.add(Node::Function { result: result.filter(|_| shows_result), parameters, qualifiers });
        Some(self.add(Node::Encoding(name, function)))
    }

    /// Only templates have their result in their name.
    fn has_result(&self, mut name: NodeId) -> bool {
        let mut is_template = false;
        loop {
            match self.nodes[name] {
                Node::Local(_, inner) | Node::Nested(_, inner) => name = inner,
                Node::Template(inner, _) => (name, is_template) = (inner, true),
                Node::Structor(_) | Node::Conversion(_) => return false,
                _ => return is_template,
            }
        }
    }

    fn special_name(&mut self) -> Option<NodeId> {
        let of_types = [
            ("TV", "vtable for @"),
            ("TT", "VTT for @"),
            ("TI", "typeinfo for @"),
            ("TS", "typeinfo name for @"),
        ];
        let of_variables = [
            ("TH", "TLS init function for @"),
            ("TW", "TLS wrapper function for @"),
            ("GV", "guard variable for @"),
        ];
        let of_functions = [
            ("GA", "hidden alias for @"),
            ("GTt", "transaction clone for @"),
            ("GTn", "non-transaction clone for @"),
        ];
        let (pattern, children) = if let Some(pattern) = self.eat_from(&of_types) {
            (pattern, vec![self.type_()?])
        } else if let Some(pattern) = self.eat_from(&of_variables) {
            (pattern, vec![self.name()?])
        } else if let Some(pattern) = self.eat_from(&of_functions) {
            (pattern, vec![self.encoding(true)?])
        } else if self.eat("TA") {
            ("template parameter object for @", vec![self.template_argument()?])
        } else if self.eat("GR") {
            let name = self.name()?;
            let number = if self.rest.is_empty() { 0 } else { self.ordinal(36)? };
            ("reference temporary #@ for @", vec![self.text(number.to_string()), name])
        } else if self.eat("TC") {
            let derived = self.type_()?;
            self.ordinal(10)?;
            ("construction vtable for @-in-@", vec![self.type_()?, derived])
        } else if self.eat("Tc") {
            self.call_offset().and_then(|_| self.call_offset())?;
            ("covariant return thunk to @", vec![self.encoding(true)?])
        } else {
            self.expect("T")?;
            (self.call_offset()?, vec![self.encoding(true)?])
        };
        Some(self.fill(pattern, &children))
    }

    /// Returns the pattern for a thunk with such an offset.
    fn call_offset(&mut self) -> Option<&'static str> {
        let (count, pattern) =
            self.eat_from(&[("h", (1, "non-virtual thunk to @")), ("v", (2, "virtual thunk to @"))])?;
        for _ in 0..count {
            self.eat("n");
            self.ordinal(10)?;
        }
        Some(pattern)
    }

    fn name(&mut self) -> Option<NodeId> {
        Some(self.qualified_name()?.0)
    }

    /// A name, and the qualifiers that it has if it is a member function's.
    fn qualified_name(&mut self) -> Option<(NodeId, String)> {
        if self.eat("NH") || self.eat("N") {
            let qualifiers =
                self.cv_qualifiers().concat() + self.eat_from(&[("R", " &"), ("O", " &&")]).unwrap_or("");
            return Some((self.nested_name(true)?, qualifiers));
        } else if self.eat("Z") {
            return self.deeper(Self::local_name);
        }
        let mut name = self.unscoped_name()?;
        if self.peek() == b'I' {
            self.substitutions.push(name);
            name = self.with_arguments(name)?;
        }
        Some((name, String::new()))
    }

    fn unscoped_name(&mut self) -> Option<NodeId> {
        let scope = self.eat("St").then(|| self.text("std"));
        let name = self.unqualified_name()?;
        Some(scope.map_or(name, |scope| self.add(Node::Nested(scope, name))))
    }

    /// In the order in which they are printed.
    fn cv_qualifiers(&mut self) -> Vec<&'static str> {
        let all = [("r", " restrict"), ("V", " volatile"), ("K", " const")];
        let mut found: Vec<_> =
            all.into_iter().filter(|(code, _)| self.eat(code)).map(|(_, text)| text).collect();
        found.reverse();
        found
    }

    /// Reads up to and including the `E`.
    pub fn nested_name(&mut self, is_substitutable: bool) -> Option<NodeId> {
        let mut prefix = None;
        loop {
            let is_known = self.peek() == b'S';
            let name = match (self.peek(), prefix) {
                (b'S', None) if self.eat("St") => self.text("std"),
                (b'S', None) => self.substitution()?,
                (b'T', None) => self.template_parameter()?,
                (b'D', None) if self.is_at(&["Dt", "DT"]) => self.decltype()?,
                (b'I', Some(prefix)) => self.with_arguments(prefix)?,
                (b'M', Some(_)) => {
                    self.eat("M");
                    continue;
                }
                (_, None) => self.unqualified_name()?,
                (_, Some(prefix)) => {
                    let name = self.unqualified_name()?;
                    self.add(Node::Nested(prefix, name))
                }
            };
            if self.eat("E") {
                return Some(name);
            }
            self.substitutions.extend((is_substitutable && !is_known).then_some(name));
            prefix = Some(name);
        }
    }

    fn local_name(&mut self) -> Option<(NodeId, String)> {
        let mut function = self.encoding(false)?;
        self.expect("E")?;
        if self.eat("d") {
            let number = self.ordinal(10)? + 1;
            let argument = self.text(format!("{{default arg#{number}}}"));
            function = self.add(Node::Nested(function, argument));
        }
        let (entity, qualifiers) =
            if self.eat("s") { (self.text("string literal"), String::new()) } else { self.qualified_name()? };
        self.discriminator();
        Some((self.add(Node::Local(function, entity)), qualifiers))
    }

    fn discriminator(&mut self) {
        if self.eat("__") {
            self.digits();
            self.eat("_");
        } else if self.eat("_") {
            self.digits();
        }
    }

    pub fn identifier(&mut self) -> Option<&'a str> {
        let length = self.digits().parse().ok().filter(|&length| length > 0)?;
        let identifier;
        (identifier, self.rest) = self.rest.split_at_checked(length)?;
        Some(if identifier.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { identifier })
    }

    pub fn unqualified_name(&mut self) -> Option<NodeId> {
        let is_internal = self.eat("L");
        let name = if self.peek().is_ascii_digit() {
            self.class_name = self.identifier()?;
            if is_internal {
                self.discriminator();
            }
            self.add(Node::Name(self.class_name))
        } else if self.eat("Ut") {
            let number = self.ordinal(10)? + 1;
            self.text(format!("{{unnamed type#{number}}}"))
        } else if self.eat("Ul") {
            self.closure()?
        } else if self.eat("DC") {
            let names = self.list_until("E", Self::unqualified_name)?;
            self.fill("[@]", &[names])
        } else if let Some((tilde, is_inherited)) =
            self.eat_from(&[("CI", ("", true)), ("C", ("", false)), ("D", ("~", false))])
        {
            self.rest = self.rest.strip_prefix(|c: char| c.is_ascii_digit())?;
            if is_inherited {
                self.type_()?;
            }
            let name = self.text(format!("{tilde}{}", self.class_name));
            self.add(Node::Structor(name))
        } else if self.eat("cv") {
            let outer = std::mem::replace(&mut self.is_in_conversion, true);
            let target = self.type_()?;
            self.is_in_conversion = outer;
            self.add(Node::Conversion(target))
        } else {
            self.operator_name()?
        };
        self.with_tags(name)
    }

    fn closure(&mut self) -> Option<NodeId> {
        let (mut declarations, mut names) = (Vec::new(), Vec::new());
        while self.is_at(&["Ty", "Tn", "Tp"]) {
            let pattern = if self.eat("Tp") { "@... @" } else { "@ @" };
            let letter = self.eat_from(&[("Ty", 'T'), ("Tn", 'N')])?;
            let kind = if letter == 'T' { self.text("typename") } else { self.type_()? };
            let name = self.text(format!("${letter}{}", names.len()));
            names.push(name);
            declarations.push(self.fill(pattern, &[kind, name]));
        }
        let pattern = if names.is_empty() { "@(@)" } else { "<@>(@)" };
        let children = [self.add(Node::List(declarations)), self.parameters()?];
        self.expect("E")?;
        let closure =
            Node::Closure { signature: self.fill(pattern, &children), names: self.add(Node::List(names)) };
        let number = self.ordinal(10)? + 1;
        let children = [self.add(closure), self.text(number.to_string())];
        Some(self.fill("{lambda@#@}", &children))
    }

    fn with_tags(&mut self, mut name: NodeId) -> Option<NodeId> {
        let is_untyped = matches!(self.nodes[name], Node::Structor(_) | Node::Conversion(_));
        while self.eat("B") {
            let tag = self.identifier().map(|tag| self.text(tag))?;
            name = self.fill("@[abi:@]", &[name, tag]);
            if is_untyped {
                name = self.add(Node::Structor(name));
            }
        }
        Some(name)
    }

    fn substitution(&mut self) -> Option<NodeId> {
        if let Some((short, full)) = self.eat_from(ABBREVIATIONS) {
            self.class_name = full["std::".len()..].split('<').next()?;
            let is_structor = matches!(self.rest.as_bytes(), [b'C' | b'D', b'0'..=b'9', ..]);
            return Some(self.text(if is_structor { full } else { short }));
        }
        self.expect("S")?;
        let index = self.ordinal(36)?;
        self.substitutions.get(index).copied()
    }

    pub fn template_parameter(&mut self) -> Option<NodeId> {
        self.expect("T")?;
        self.ordinal(10).map(|index| self.add(Node::Parameter(index)))
    }

    /// `name`, with the template arguments that follow, if any.
    pub fn with_arguments(&mut self, name: NodeId) -> Option<NodeId> {
        if !self.eat("I") {
            return Some(name);
        }
        let outer = (self.class_name, std::mem::take(&mut self.is_in_conversion));
        let arguments = self.list_until("E", Self::template_argument)?;
        (self.class_name, self.is_in_conversion) = outer;
        Some(self.add(Node::Template(name, arguments)))
    }

    pub fn template_argument(&mut self) -> Option<NodeId> {
        if self.eat("J") || self.eat("I") {
            self.list_until("E", Self::template_argument)
        } else if self.eat("X") {
            self.expression().filter(|_| self.eat("E"))
        } else if self.peek() == b'L' {
            self.expression()
        } else {
            self.type_()
        }
    }

    fn parameters(&mut self) -> Option<NodeId> {
        let is_void = self.peek() == b'v';
        let mut types = vec![self.type_()?];
        while !matches!(self.peek(), 0 | b'E' | b'.') && !self.is_at(&["RE", "OE"]) {
            types.push(self.type_()?);
        }
        if is_void && types.len() == 1 {
            types.clear();
        }
        Some(self.add(Node::List(types)))
    }

    fn decltype(&mut self) -> Option<NodeId> {
        self.eat_from(&[("Dt", ()), ("DT", ())])?;
        let expression = self.expression().filter(|_| self.eat("E"))?;
        Some(self.fill("decltype (@)", &[expression]))
    }

    pub fn type_(&mut self) -> Option<NodeId> {
        if let Some(name) = self.eat_from(BUILTIN_TYPES) {
            return Some(self.text(name));
        } else if self.eat("DF") {
            let (bits, suffix) = (self.digits(), self.eat_from(&[("_", ""), ("x", "x")])?);
            return Some(self.text(format!("_Float{bits}{suffix}")));
        }
        let node = if self.peek() == b'S' && !self.is_at(&["St"]) {
            let known = self.substitution()?;
            if self.peek() != b'I' {
                return Some(known);
            }
            self.with_arguments(known)?
        } else {
            self.deeper(Self::compound_type)?
        };
        self.substitutions.push(node);
        Some(node)
    }

    fn compound_type(&mut self) -> Option<NodeId> {
        let qualifiers = self.cv_qualifiers();
        let node = if self.is_at(&["F", "Do", "DO", "Dw", "Dx"]) {
            self.function_type(qualifiers.concat())?
        } else if !qualifiers.is_empty() {
            let target = self.type_()?;
            return Some(
                qualifiers.into_iter().fold(target, |target, text| self.add(Node::Qualified(target, text))),
            );
        } else if self.eat("P") {
            Node::Pointer(self.type_()?)
        } else if let Some(is_rvalue) = self.eat_from(&[("R", false), ("O", true)]) {
            Node::Reference { target: self.type_()?, is_rvalue }
        } else if let Some(text) = self.eat_from(&[("C", " _Complex"), ("G", " _Imaginary")]) {
            Node::Qualified(self.type_()?, text)
        } else if self.eat("M") {
            Node::MemberPointer { class: self.type_()?, target: self.type_()? }
        } else if self.eat("A") {
            Node::Array { length: self.dimension()?, element: self.type_()? }
        } else if self.eat("Dp") {
            Node::Expansion(self.type_()?)
        } else {
            return self.named_type();
        };
        Some(self.add(node))
    }

    fn named_type(&mut self) -> Option<NodeId> {
        if self.eat("Dv") {
            self.eat("_");
            let (length, element) = (self.dimension()?, self.type_()?);
            Some(self.fill("@ __vector(@)", &[element, length]))
        } else if self.is_at(&["Dt", "DT"]) {
            self.decltype()
        } else if self.eat("u") {
            self.identifier().map(|name| self.text(name))
        } else if !self.is_at(&["Ut", "Ul"]) && self.eat("U") {
            let qualifier = self.identifier().map(|name| self.text(name))?;
            let (qualifier, target) = (self.with_arguments(qualifier)?, self.type_()?);
            Some(self.fill("@ @", &[target, qualifier]))
        } else if self.peek() == b'T' {
            let parameter = self.template_parameter()?;
            if self.peek() != b'I' || self.is_in_conversion {
                return Some(parameter);
            }
            self.substitutions.push(parameter);
            self.with_arguments(parameter)
        } else {
            self.name()
        }
    }

    fn dimension(&mut self) -> Option<NodeId> {
        let length = match self.digits() {
            "" if self.peek() != b'_' => self.expression()?,
            digits => self.text(digits),
        };
        self.expect("_").map(|()| length)
    }

    fn function_type(&mut self, cv_qualifiers: String) -> Option<Node<'a>> {
        let exceptions = if self.eat("DO") {
            let condition = self.expression().filter(|_| self.eat("E"))?;
            self.fill(" noexcept(@)", &[condition])
        } else if self.eat("Dw") {
            let types = self.list_until("E", Self::type_)?;
            self.fill(" throw(@)", &[types])
        } else {
            let text = if self.eat("Do") { " noexcept" } else { "" };
            self.text(text)
        };
        let safety = if self.eat("Dx") { " transaction_safe" } else { "" };
        self.expect("F")?;
        self.eat("Y");
        let (result, parameters) = (self.type_()?, self.parameters()?);
        let reference = self.eat_from(&[("E", ""), ("RE", " &"), ("OE", " &&")])?;
        let parts = vec![self.text(safety), exceptions, self.text(cv_qualifiers + reference)];
        Some(Node::Function { result: Some(result), parameters, qualifiers: self.add(Node::Joined(parts)) })
    }
}
