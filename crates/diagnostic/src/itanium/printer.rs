//! Prints a parsed name.
//!
//! C++ writes some types around what they declare, as in `void (*f)(int)`, so a node has a left and a right half.

use super::{MAX_DEPTH, Node, NodeId};

/// Substitutions let a short name stand for a huge one.
const MAX_STEPS: usize = 1 << 20;
const MAX_LENGTH: usize = 1 << 22;

/// What template parameters mean where a node is printed.
#[derive(Clone, Copy, Default)]
struct Context {
    /// An index in [`Printer::scopes`].
    scope: Option<usize>,
    /// The element of packs that is being printed.
    element: Option<usize>,
    /// The names of the parameters of the lambda whose signature this is.
    closure: Option<NodeId>,
}

struct Printer<'a> {
    nodes: &'a [Node<'a>],
    text: String,
    /// The last character written, even if it was taken back. binutils spaces `> >` by this.
    last: char,
    /// A template's arguments, and the scope that they are written in.
    scopes: Vec<(&'a [NodeId], Option<usize>)>,
    /// For a parameter that a reference refers to: the scope in which it was first printed, which it keeps.
    first_scopes: Vec<Option<usize>>,
    depth: usize,
    steps: usize,
}

pub fn print(nodes: &[Node], root: NodeId) -> Option<String> {
    let first_scopes = vec![None; nodes.len()];
    let mut printer = Printer {
        nodes,
        text: String::new(),
        last: ' ',
        scopes: Vec::new(),
        first_scopes,
        depth: 0,
        steps: 0,
    };
    printer.whole(root, Context::default())?;
    Some(printer.text)
}

impl<'a> Printer<'a> {
    fn write(&mut self, text: &str) {
        self.text.push_str(text);
        self.last = text.chars().next_back().unwrap_or(self.last);
    }

    fn deeper<T>(&mut self, print: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth, self.steps) = (self.depth + 1, self.steps + 1);
        let is_allowed = self.depth < MAX_DEPTH && self.steps < MAX_STEPS && self.text.len() < MAX_LENGTH;
        let printed = if is_allowed { print(self) } else { None };
        self.depth -= 1;
        printed
    }

    fn items(&self, node: NodeId) -> Option<&'a [NodeId]> {
        if let Node::List(items) = &self.nodes[node] { Some(items) } else { None }
    }

    /// The context for the signature of the function called `name`.
    fn enter(&mut self, mut name: NodeId, context: Context) -> Context {
        while let Node::Local(_, entity) = self.nodes[name] {
            name = entity;
        }
        let Node::Template(_, arguments) = self.nodes[name] else { return context };
        self.scopes.push((self.items(arguments).unwrap_or_default(), context.scope));
        Context { scope: Some(self.scopes.len() - 1), ..context }
    }

    /// Replaces a template parameter by its argument.
    fn resolve(&self, mut node: NodeId, mut context: Context) -> Option<(NodeId, Context)> {
        while let (&Node::Parameter(index), None) = (&self.nodes[node], context.closure) {
            let (arguments, outer) = self.scopes[context.scope?];
            (node, context.scope) = (*arguments.get(index)?, outer);
            if let (Some(pack), Some(element)) = (self.items(node), context.element) {
                node = *pack.get(element)?;
            }
        }
        Some((node, context))
    }

    /// The length of the first pack that a pattern names.
    fn pack_length(&mut self, node: NodeId, context: Context) -> Option<usize> {
        let children = match self.nodes[node] {
            Node::Parameter(index) if context.closure.is_none() => {
                return Some(self.items(*self.scopes[context.scope?].0.get(index)?)?.len());
            }
            Node::Joined(ref children) | Node::List(ref children) => children.clone(),
            Node::Nested(a, b) | Node::Local(a, b) | Node::Template(a, b) | Node::Encoding(a, b) => {
                vec![a, b]
            }
            Node::MemberPointer { class: a, target: b } | Node::Array { length: a, element: b } => vec![a, b],
            Node::Function { result, parameters, .. } => result.into_iter().chain([parameters]).collect(),
            Node::Qualified(a, _)
            | Node::Pointer(a)
            | Node::Reference { target: a, .. }
            | Node::Primary(a) => vec![a],
            _ => return None,
        };
        children.into_iter().find_map(|child| self.deeper(|printer| printer.pack_length(child, context)))
    }

    /// For a pointer, a reference or a qualified type: what it modifies, and its own spelling.
    fn modifier(&mut self, node: NodeId, mut context: Context) -> Option<(NodeId, Context, &'static str)> {
        let (target, spelling) = match self.nodes[node] {
            Node::Qualified(target, spelling) => (target, spelling),
            Node::Pointer(target) => (target, "*"),
            Node::MemberPointer { target, .. } => (target, "::*"),
            Node::Reference { target, mut is_rvalue } => {
                if let (Node::Parameter(_), None) = (&self.nodes[target], context.closure) {
                    context.scope = Some(*self.first_scopes[target].get_or_insert(context.scope?));
                }
                // A reference to a reference collapses.
                let (mut target, inner) = self.resolve(target, context)?;
                if let Node::Reference { target: referent, is_rvalue: is_also_rvalue } = self.nodes[target] {
                    (target, is_rvalue) = (referent, is_rvalue && is_also_rvalue);
                }
                context = inner;
                (target, if is_rvalue { "&&" } else { "&" })
            }
            _ => return None,
        };
        let (target, context) = self.resolve(target, context)?;
        Some((target, context, spelling))
    }

    /// What opens the parentheses that a modifier of `target` needs, if any.
    fn opening(&self, mut target: NodeId, mut context: Context, spelling: &str) -> Option<&'static str> {
        if let Node::Function { .. } = self.nodes[target] {
            let is_tight =
                self.last == ' ' || matches!(self.last, '(' | '*') && spelling.starts_with(['*', '&']);
            return Some(if is_tight { "(" } else { " (" });
        }
        while let Node::Qualified(inner, _) = self.nodes[target] {
            (target, context) = self.resolve(inner, context)?;
        }
        (matches!(self.nodes[target], Node::Array { .. }) && !spelling.starts_with(' ')).then_some(" (")
    }

    fn whole(&mut self, node: NodeId, context: Context) -> Option<()> {
        if self.left(node, context)? {
            self.right(node, context)?;
        }
        Some(())
    }

    /// Returns whether the node has a right half.
    fn left(&mut self, node: NodeId, context: Context) -> Option<bool> {
        let (node, context) = self.resolve(node, context)?;
        self.deeper(|printer| match printer.nodes[node] {
            Node::Function { result: Some(result), .. } => {
                if !printer.left(result, context)? {
                    printer.write(" ");
                }
                Some(true)
            }
            Node::Function { result: None, .. } => Some(true),
            Node::Array { element, .. } => printer.left(element, context).map(|_| true),
            Node::Qualified(..) | Node::Pointer(_) | Node::Reference { .. } | Node::MemberPointer { .. } => {
                printer.left_of_modifier(node, context)
            }
            _ => printer.undivided(node, context).map(|()| false),
        })
    }

    fn left_of_modifier(&mut self, node: NodeId, context: Context) -> Option<bool> {
        let (target, inner, spelling) = self.modifier(node, context)?;
        let has_right = self.left(target, inner)?;
        self.write(self.opening(target, inner, spelling).unwrap_or(""));
        if let Node::MemberPointer { class, .. } = self.nodes[node] {
            self.write(if self.last == '(' { "" } else { " " });
            self.whole(class, context)?;
        }
        // An argument may have the qualifier already.
        if !spelling.starts_with(' ') || !self.text.ends_with(spelling) {
            self.write(spelling);
        }
        Some(has_right)
    }

    fn right(&mut self, node: NodeId, context: Context) -> Option<()> {
        let (node, context) = self.resolve(node, context)?;
        self.deeper(|printer| match printer.nodes[node] {
            Node::Function { result, parameters, qualifiers } => {
                printer.write("(");
                printer.whole(parameters, context)?;
                printer.write(")");
                printer.whole(qualifiers, context)?;
                result.map_or(Some(()), |result| printer.right(result, context))
            }
            Node::Array { element, length } => {
                printer.write(if printer.last == ']' { "[" } else { " [" });
                printer.whole(length, context)?;
                printer.write("]");
                printer.right(element, context)
            }
            _ => {
                let Some((target, inner, spelling)) = printer.modifier(node, context) else {
                    return Some(());
                };
                printer.write(printer.opening(target, inner, spelling).map_or("", |_| ")"));
                printer.right(target, inner)
            }
        })
    }

    fn undivided(&mut self, node: NodeId, context: Context) -> Option<()> {
        match self.nodes[node] {
            Node::Name(text) => self.write(text),
            Node::Text(ref text) => self.write(text),
            Node::Joined(ref parts) => parts.iter().try_for_each(|&part| self.whole(part, context))?,
            Node::List(ref items) => {
                // Empty packs at the end leave no commas.
                let mut end = self.text.len();
                for (index, &item) in items.iter().enumerate() {
                    self.write(if index == 0 { "" } else { ", " });
                    let start = self.text.len();
                    self.whole(item, context)?;
                    end = if self.text.len() > start { self.text.len() } else { end };
                }
                self.text.truncate(end);
            }
            Node::Nested(scope, name) | Node::Local(scope, name) => {
                self.whole(scope, context)?;
                self.write("::");
                self.whole(name, context)?;
            }
            Node::Template(name, arguments) => {
                let last = if let Node::Nested(_, last) = self.nodes[name] { last } else { name };
                // A conversion operator's type is written in terms of the arguments that follow it.
                let is_conversion = matches!(self.nodes[last], Node::Conversion(_));
                let inner = if is_conversion { self.enter(node, context) } else { context };
                self.whole(name, inner)?;
                self.write(if self.last == '<' { " <" } else { "<" });
                self.whole(arguments, context)?;
                self.write(if self.last == '>' { " >" } else { ">" });
            }
            Node::Structor(inner) | Node::Primary(inner) => self.whole(inner, context)?,
            Node::Conversion(target) => {
                self.write("operator ");
                self.whole(target, context)?;
            }
            Node::Closure { signature, names } => {
                self.whole(signature, Context { closure: Some(names), ..context })?
            }
            Node::Parameter(index) => match self.items(context.closure?)?.get(index) {
                Some(&name) => self.whole(name, context)?,
                None => self.write(&format!("auto:{}", index + 1)),
            },
            Node::Expansion(pattern) => self.expansion(pattern, context)?,
            Node::PackLength(pack) => {
                let length = self.pack_length(pack, context).unwrap_or(0);
                self.write(&length.to_string());
            }
            Node::Encoding(name, function) => {
                let inner = self.enter(name, context);
                self.left(function, inner)?;
                self.whole(name, context)?;
                self.right(function, inner)?;
            }
            _ => return None,
        }
        Some(())
    }

    fn expansion(&mut self, pattern: NodeId, context: Context) -> Option<()> {
        let Some(length) = self.pack_length(pattern, context) else {
            let is_simple =
                matches!(self.nodes[pattern], Node::Name(_) | Node::Nested(..) | Node::Primary(_));
            self.write(if is_simple { "" } else { "(" });
            self.whole(pattern, context)?;
            self.write(if is_simple { "..." } else { ")..." });
            return Some(());
        };
        (0..length).try_for_each(|element| {
            self.write(if element == 0 { "" } else { ", " });
            self.whole(pattern, Context { element: Some(element), ..context })
        })
    }
}
