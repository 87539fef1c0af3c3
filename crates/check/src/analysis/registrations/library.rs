//! What the constructors of a dropped shared library would do to the program.

use super::effects::{Effects, Purpose, StartUp, active_uses, bodies, run_by};
use crate::code::graph::Graph;
use crate::code::node::{Node, Operation};
use crate::code::steps::steps;
use crate::link::File;
use crate::names;
use foldhash::HashSet;
use object::elf;
use relink_elf::inspect::Symbol;

/// One for each constructor, and so for each source file, that has an effect.
pub fn start_ups<'l>(effects: &Effects<'l>, file: &'l File<'l>) -> Vec<StartUp<'l>> {
    let graph = file.graph();
    let Some(library) = graph.library() else { return Vec::new() };
    let is_export = |symbol: &&Symbol| {
        symbol.is_defined && symbol.binding == elf::STB_GLOBAL && !names::is_reserved(symbol.name)
    };
    let exports: Vec<_> =
        file.globals().iter().filter(is_export).filter_map(|symbol| graph.node_of(symbol)).collect();
    // The variables of a header that the program shares are constructed already.
    let is_set = |guard| effects.is_shared_guard(graph.name(guard));
    let start_up = |constructor| {
        let code: Vec<_> =
            bodies(graph, constructor).into_iter().map(|body| library.code(body, &is_set)).collect();
        let steps = steps(&code);
        let repeated = effects.repeated_calls(graph, &steps);
        let uses_in = |code: &Vec<Operation>| {
            active_uses(graph, code, code.iter().filter_map(|(_, used)| *used).collect(), &repeated)
        };
        let mut uses: Vec<_> = code.iter().flat_map(uses_in).collect();
        let callees: Vec<_> = uses.iter().filter(|used| used.is_call).map(|used| used.node).collect();
        uses.extend(run_by(graph, &callees, &repeated));

        let registries = effects.registries(graph, &uses);
        if registries.is_empty() {
            // A library that exports nothing can only be there for what it does to the process.
            let outside = effects.first_outside(graph, &uses).filter(|_| exports.is_empty())?;
            return Some(StartUp {
                registries,
                outside: Some(outside),
                purpose: Purpose::Registration,
                place: None,
            });
        }
        let variables = effects.registered_variables(graph, &steps, &repeated);
        let purpose = purpose(graph, &exports, constructor, &variables);
        Some(StartUp { registries, outside: None, purpose, place: None })
    };
    library.constructors().into_iter().filter_map(start_up).collect()
}

/// The exports that the constructor hands over, as a plug-in's does, are no other reason for the library.
fn purpose(graph: Graph, exports: &[Node], constructor: Node, variables: &HashSet<Node>) -> Purpose {
    let handed_over: HashSet<_> = graph.reach(&[constructor], |_| true).into_iter().collect();
    let interface: Vec<_> = exports.iter().copied().filter(|export| !handed_over.contains(export)).collect();
    Purpose::of(graph, &interface, variables)
}
