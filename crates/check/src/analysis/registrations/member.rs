//! What the constructors of a dropped archive member would do to the program.

use super::effects::{Effects, Purpose, StartUp, is_guard, is_inert, run_by};
use crate::code::can_decode;
use crate::code::graph::Graph;
use crate::code::node::{Node, Use};
use crate::code::steps::steps;
use crate::link::{Entity, File, Link};
use foldhash::{HashMap, HashSet};
use object::elf;
use relink_elf::initializers::{is_generated, own_initializers};
use relink_elf::inspect::Symbol;

/// The `static` variables of the program's objects, one for each name.
pub type Statics<'l> = HashMap<&'l [u8], Entity<'l>>;

pub fn statics<'l>(link: &'l Link) -> Statics<'l> {
    let in_file = |(rank, file): (usize, &'l File)| {
        let variables = file.elf.symbols.iter().filter(|symbol| symbol.is_local() && symbol.is_variable());
        variables.map(move |symbol| (symbol.name, Entity { file, rank, symbol }))
    };
    link.checked_files().flat_map(in_file).collect()
}

pub fn start_up<'l>(effects: &Effects<'l>, statics: &Statics, rank: usize) -> Option<StartUp<'l>> {
    let member = &effects.link.files[rank];
    let (graph, constructors) = (member.graph(), constructors(effects, member));
    let first = graph.symbol(*constructors.first()?)?;
    // gcc moves the code that handles exceptions into a function of its own.
    let usual = constructors.iter().filter(|&&constructor| !graph.name(constructor).ends_with(b".cold"));
    let steps = steps(usual.map(|&constructor| graph.code(constructor)));
    let repeated = effects.repeated_calls(graph, &steps);
    let uses = run_by(graph, &constructors, &repeated);
    let registries = effects.registries(graph, &uses);
    let outside = if registries.is_empty() { Some(effects.first_outside(graph, &uses)?) } else { None };

    let interface = interface(effects.link, rank, &constructors)?;
    let (from_headers, own): (Vec<_>, Vec<_>) =
        constructed(member, &constructors).into_iter().partition(|(_, symbol)| {
            statics.get(symbol.name).filter(|_| symbol.is_local()).is_some_and(|twin| {
                twin.place()
                    .zip(member.place_of(symbol))
                    .map_or(!interface.is_empty(), |(a, b)| a.resembles(&b))
            })
        });
    // A header's variables are constructed by every file that includes it, so the program has them already.
    let touched = || uses.iter().filter_map(|used| graph.symbol(used.node));
    let runs_header_code =
        !from_headers.is_empty() || touched().any(|symbol| effects.is_shared_guard(symbol.name));
    let has_own_cause = !own.is_empty()
        || constructors.iter().any(|&constructor| !is_generated(graph.name(constructor)))
        || touched().any(|symbol| {
            !symbol.is_local() && is_guard(symbol.name) && !effects.is_shared_guard(symbol.name)
        })
        || touched().any(|symbol| symbol.is_function() && symbol.is_local() && !is_generated(symbol.name))
            && interface.is_empty();
    // Using the system is a member's purpose only if it has nothing else to offer.
    let has_other_use = || !interface.is_empty() || sets_export(graph, &constructors, &uses);
    if runs_header_code && !has_own_cause || registries.is_empty() && has_other_use() {
        return None;
    }
    let variable = own.iter().find_map(|(_, symbol)| member.place_of(symbol));
    let place = variable.filter(|_| is_generated(first.name)).or_else(|| member.place_of(first));
    let variables = if interface.is_empty() || !can_decode(&member.elf) {
        own.iter().map(|&(node, _)| node).collect()
    } else {
        // Inline variables are not the member's: whatever uses one constructs it.
        let is_own = |&node: &Node| {
            graph.symbol(node).is_some_and(|symbol| !member.elf.is_comdat(symbol))
                && from_headers.iter().all(|&(shared, _)| shared != node)
        };
        effects.registered_variables(graph, &steps, &repeated).into_iter().filter(is_own).collect()
    };
    Some(StartUp { registries, outside, purpose: Purpose::of(graph, &interface, &variables), place })
}

/// Whether start-up code writes to a variable that the member defines for other files.
fn sets_export(graph: Graph, constructors: &[Node], uses: &[Use]) -> bool {
    let is_export = |&node: &Node| {
        graph.is_mutable(node) && graph.symbol(node).is_some_and(|symbol| symbol.binding == elf::STB_GLOBAL)
    };
    let callees = uses.iter().filter(|used| used.is_call).map(|used| used.node);
    let functions: HashSet<_> = constructors.iter().copied().chain(callees).collect();
    let steps = steps(functions.into_iter().map(|function| graph.code(function)));
    steps.iter().any(|step| step.stores && step.operands.iter().any(is_export))
}

fn constructors(effects: &Effects, member: &File) -> Vec<Node> {
    let graph = member.graph();
    // clang gives each inline variable a constructor of its own, in the variable's group.
    let is_members_own = |&node: &Node| {
        let Some(constructor) = graph.symbol(node) else { return false };
        let is_in_group =
            member.elf.section_of(constructor).is_some_and(|section| section.has(elf::SHF_GROUP));
        !is_in_group || !graph.uses(node).iter().any(|used| effects.is_shared_guard(graph.name(used.node)))
    };
    own_initializers(&member.elf).into_iter().map(Node::Symbol).filter(is_members_own).collect()
}

/// The symbols that a member could be there for, other than its constructors: tests and plug-ins define
/// only what those hand over. `None` if the program has its own, so that the member is replaced, not lost.
fn interface(link: &Link, rank: usize, constructors: &[Node]) -> Option<Vec<Node>> {
    let member = &link.files[rank];
    let graph = member.graph();
    // Aliases, such as a constructor's two symbols, have one address.
    let address = |symbol: &Symbol| (symbol.section, symbol.value);
    let reached = graph.reach(constructors, |_| true);
    let handed_over: HashSet<_> =
        reached.into_iter().filter_map(|node| graph.symbol(node)).map(address).collect();
    let mut interface = Vec::new();
    let symbols = member.elf.symbols.iter().enumerate();
    for (index, symbol) in
        symbols.filter(|(_, symbol)| symbol.is_defined && symbol.binding == elf::STB_GLOBAL)
    {
        let mentions = link.names.mentions(symbol.name);
        if link
            .definition_at_run_time(symbol.name)
            .is_some_and(|winner| winner.is_strong() && winner.rank != rank)
        {
            return None;
        }
        if !handed_over.contains(&address(symbol))
            || link.entities(mentions).any(|other| !other.symbol.is_defined)
        {
            interface.push(Node::Symbol(index));
        }
    }
    Some(interface)
}

/// The member's own variables that its constructors refer to directly.
fn constructed<'f>(member: &'f File, constructors: &[Node]) -> Vec<(Node, &'f Symbol<'f>)> {
    let graph = member.graph();
    let used = constructors.iter().flat_map(|&constructor| graph.uses(constructor));
    let variables = used
        .filter(|used| graph.is_mutable(used.node))
        .filter_map(|used| Some((used.node, graph.symbol(used.node)?)));
    variables
        .filter(|(_, symbol)| {
            symbol.section.is_some() && !member.elf.is_comdat(symbol) && !is_inert(symbol.name)
        })
        .collect()
}
