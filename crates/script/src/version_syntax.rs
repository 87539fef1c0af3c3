//! Parses version scripts and dynamic lists.

use crate::scanner::{Scanner, Word};
use crate::{Glob, SymbolPattern, VersionNode};
use relink_diagnostic::Result;
use std::path::Path;

const MAX_DEPTH: usize = 16;

/// Hand the nodes of all of a link's scripts to [`crate::VersionScript::new`].
pub fn parse_version_script(path: &Path, text: &[u8]) -> Result<Vec<VersionNode>> {
    let nodes = nodes(path, text)?;
    match nodes.iter().find(|node| node.name.is_empty()) {
        Some(anonymous) if nodes.iter().any(|node| !node.name.is_empty()) => {
            Err(anonymous.location.error("an anonymous version cannot be combined with named ones"))
        }
        _ => Ok(nodes),
    }
}

/// A dynamic list is a version script whose nodes have no names and no local symbols.
pub fn parse_dynamic_list(path: &Path, text: &[u8]) -> Result<Vec<VersionNode>> {
    let nodes = nodes(path, text)?;
    match nodes.iter().find(|node| !node.name.is_empty() || !node.locals.is_empty()) {
        Some(node) => Err(node.location.error("a dynamic list cannot have versions or local symbols")),
        None => Ok(nodes),
    }
}

fn nodes(path: &Path, text: &[u8]) -> Result<Vec<VersionNode>> {
    let mut scanner = Scanner::new(path, text);
    let mut nodes = Vec::new();
    while !scanner.is_at_end() {
        nodes.push(node(&mut scanner)?);
    }
    Ok(nodes)
}

pub fn node(scanner: &mut Scanner) -> Result<VersionNode> {
    let mut node = VersionNode { location: scanner.location(), ..VersionNode::default() };
    if !scanner.is_at("{") {
        node.name = scanner.text(Word::Name, "a version or '{'")?;
    }
    scanner.expect("{")?;
    let mut is_local = false;
    while !scanner.eat("}") {
        // Read as a whole word, so that `local::f` is a pattern.
        let word = scanner.peek(Word::Export);
        if word == b"global" && scanner.eat_pair("global", ":") {
            is_local = false;
        } else if word == b"local" && scanner.eat_pair("local", ":") {
            is_local = true;
        } else {
            pattern(scanner, if is_local { &mut node.locals } else { &mut node.globals }, false, 0)?;
        }
    }
    while !scanner.eat(";") {
        node.parents.push(scanner.text(Word::Name, "';'")?);
    }
    Ok(node)
}

/// Reads a pattern, or an `extern` block of them.
fn pattern(
    scanner: &mut Scanner,
    patterns: &mut Vec<SymbolPattern>,
    is_cxx: bool,
    depth: usize,
) -> Result<()> {
    let is_quoted = scanner.is_at("\"");
    let word = scanner.word(Word::Export, "a symbol or '}'")?;
    if word == b"extern" && !is_quoted && scanner.is_at("\"") {
        let is_cxx = scanner.eat("\"C++\"") || scanner.eat("\"c++\"");
        if !is_cxx && !scanner.eat("\"C\"") && !scanner.eat("\"c\"") {
            return Err(scanner.error("the language must be \"C\" or \"C++\""));
        } else if depth == MAX_DEPTH {
            return Err(scanner.error(&format!("extern blocks are nested more than {MAX_DEPTH} deep")));
        }
        scanner.expect("{")?;
        while !scanner.eat("}") {
            pattern(scanner, patterns, is_cxx, depth + 1)?;
        }
        scanner.eat(";");
        return Ok(());
    }
    patterns
        .push(SymbolPattern { glob: if is_quoted { Glob::literal(word) } else { Glob::new(word) }, is_cxx });
    if scanner.is_at("}") { Ok(()) } else { scanner.expect(";") }
}
