//! Which uses of the program by a dropped file's constructor would leave a mark on it.

use crate::code::can_decode;
use crate::code::compare::{is_constant, is_destructor};
use crate::code::graph::Graph;
use crate::code::node::{Node, Operation, Use};
use crate::code::passive::passive_nodes;
use crate::code::steps::{Step, steps};
use crate::link::{Entity, File, Link};
use crate::names::{self, starts_with_any};
use crate::place::Place;
use foldhash::{HashMap, HashSet};
use iced_x86::FlowControl;
use relink_diagnostic::demangle;
use relink_elf::initializers::{is_instrumentation, own_initializers};
use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};

/// What the start-up code of one dropped source file would do.
pub struct StartUp<'l> {
    /// The definitions in the program that it leaves a mark on.
    pub registries: Vec<Entity<'l>>,
    /// If there are none: what it uses outside the program.
    pub outside: Option<&'l [u8]>,
    pub purpose: Purpose,
    pub place: Option<Place>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The file has nothing else to offer.
    Registration,
    /// It sets up variables for the file's other code, which nothing calls.
    OwnUse,
    /// The file has other code, which does not use those variables.
    Unclear,
}

impl Purpose {
    /// `interface` is what the file defines for other files to name.
    pub fn of(graph: Graph, interface: &[Node], variables: &HashSet<Node>) -> Self {
        if interface.is_empty() {
            Self::Registration
        } else if !variables.is_empty()
            && graph.reach(interface, |_| true).iter().any(|node| variables.contains(node))
        {
            Self::OwnUse
        } else {
            Self::Unclear
        }
    }
}

pub struct Effects<'l> {
    pub link: &'l Link<'l>,
    /// Whether calling each of the program's functions can leave a mark.
    known: Mutex<HashMap<&'l [u8], bool>>,
    /// The default constructors that the program's own start-up code calls, demangled.
    default_constructors: OnceLock<HashSet<String>>,
}

/// Whether using this can do no more than build a value.
pub fn is_inert(name: &[u8]) -> bool {
    const C_LIBRARY: &str = "abort aligned_alloc atexit atof atoi atol bcmp calloc ceil cos exp floor free getenv getpagesize \
                             log log10 log2 malloc memchr memcmp memcpy memmove memset posix_memalign pow qsort realloc \
                             secure_getenv sin snprintf sprintf sqrt stpcpy strcasecmp strcat strchr strcmp strcpy strcspn \
                             strdup strlen strncasecmp strncat strncmp strncpy strndup strnlen strrchr strspn strstr strtod \
                             strtol strtoll strtoul strtoull sysconf tolower toupper vsnprintf wcslen";
    let is_output = matches!(name, b"_ZSt4cout" | b"_ZSt4cerr" | b"_ZSt4clog")
        || starts_with_any(
            name,
            &["__printf_chk", "__vprintf_chk", "__fprintf_chk", "__vfprintf_chk", "__dprintf_chk"],
        );
    let is_library = names::is_standard(name) || names::is_reserved(name) || is_instrumentation(name);
    is_library && !is_output
        || starts_with_any(name, &["_Unwind_", "_ITM_", "_ZT", "_ZG", "pthread_"])
        || C_LIBRARY.split(' ').any(|function| function.as_bytes() == name)
}

/// Whether a symbol guards the construction of an inline variable or a template's static member.
pub fn is_guard(name: &[u8]) -> bool {
    name.starts_with(b"_ZGV") && !name.starts_with(b"_ZGVZ") && !names::is_standard(name)
}

fn is_default_constructor(name: &[u8]) -> bool {
    name.starts_with(b"_ZN") && (name.ends_with(b"C1Ev") || name.ends_with(b"C2Ev")) && !is_inert(name)
}

/// The functions in which a constructor's statements are. An unoptimised one only calls those.
pub fn bodies(graph: Graph, constructor: Node) -> Vec<Node> {
    let uses = graph.uses(constructor);
    let is_wrapper = uses.iter().all(|used| used.is_call && matches!(used.node, Node::Address(_)));
    if is_wrapper { uses.iter().map(|used| used.node).collect() } else { vec![constructor] }
}

impl<'l> Effects<'l> {
    pub fn new(link: &'l Link<'l>) -> Self {
        Self { link, known: Mutex::default(), default_constructors: OnceLock::new() }
    }

    /// The program's definition of what is used, if the use can leave a mark there. A function whose
    /// address is taken does not run: most often it is a destructor, on its way to `__cxa_atexit`.
    fn registry(&self, graph: Graph, used: Use) -> Option<Entity<'l>> {
        let name =
            graph.symbol(used.node).filter(|symbol| !symbol.is_local() && !is_inert(symbol.name))?.name;
        let entity = self.link.definition_at_run_time(name).filter(|entity| entity.file.is_in_process())?;
        let leaves_mark = if entity.symbol.is_function() {
            // Of an inline function, the file's own copy is followed instead.
            let is_inline = !entity.is_strong() && graph.symbol(used.node)?.is_defined;
            used.is_call && !is_inline && self.can_leave_mark(entity)
        } else {
            !is_constant(&entity.file.elf, entity.symbol)
        };
        leaves_mark.then_some(entity)
    }

    /// The name of the first use of the system, or of something that no file defines.
    pub fn first_outside<'f>(&self, graph: Graph<'f>, uses: &[Use]) -> Option<&'f [u8]> {
        uses.iter().find(|&&used| self.is_outside(graph, used)).map(|used| graph.name(used.node))
    }

    fn is_outside(&self, graph: Graph, used: Use) -> bool {
        let Some(symbol) = graph.symbol(used.node) else { return false };
        let is_users = || {
            let mut definitions = self.link.definitions(self.link.names.mentions(symbol.name));
            definitions.any(|entity| !entity.file.is_runtime)
                || self.link.definition_at_run_time(symbol.name).is_some_and(|entity| !entity.file.is_runtime)
        };
        !symbol.is_defined
            && !is_inert(symbol.name)
            && (used.is_call || !is_destructor(symbol.name))
            && !is_users()
    }

    /// Whether the program constructs this guard's variable itself.
    pub fn is_shared_guard(&self, name: &[u8]) -> bool {
        is_guard(name) && self.link.definition_at_run_time(name).is_some()
    }

    fn can_leave_mark(&self, function: Entity<'l>) -> bool {
        let name = function.symbol.name;
        let known = self.known.lock().unwrap().get(name).copied();
        known.unwrap_or_else(|| {
            let leaves_mark = self.touches_only_arguments(function).is_none();
            self.known.lock().unwrap().insert(name, leaves_mark);
            leaves_mark
        })
    }

    /// `None` if the function can change a variable, or reach the system or code that cannot be followed.
    fn touches_only_arguments(&self, function: Entity<'l>) -> Option<()> {
        let locate = |entity: Entity| Some((entity.rank, entity.file.graph().node_of(entity.symbol)?));
        let mut pending = vec![(locate(function)?, true)];
        let mut seen = HashSet::default();
        while let Some(((rank, node), is_call)) = pending.pop() {
            let file = &self.link.files[rank];
            let graph = file.graph();
            if graph.is_mutable(node) || is_call && !can_decode(&file.elf) {
                return None;
            }
            let code = graph.code(node);
            if !is_call && !code.is_empty() {
                continue;
            }
            if code.iter().any(is_unknown_call) {
                return None;
            }
            let passive = passive_nodes(graph, &code);
            let is_relevant = |used: &Use| !is_inert(graph.name(used.node)) && !passive.contains(&used.node);
            // A constant can point to a variable.
            for used in graph.uses(node).into_iter().filter(is_relevant) {
                let place = match graph.symbol(used.node).filter(|symbol| !symbol.is_local()) {
                    None => (rank, used.node),
                    Some(symbol) => match self.link.definition_at_run_time(symbol.name) {
                        Some(entity) if !entity.file.is_runtime => locate(entity)?,
                        _ => return None,
                    },
                };
                pending.extend(seen.insert((place, used.is_call)).then_some((place, used.is_call)));
            }
        }
        Some(())
    }

    /// The callees that only repeat what the program does at its own start: a default constructor, after
    /// which nothing is stored in the object. Each file that needs a library started often has such a static.
    pub fn repeated_calls(&self, graph: Graph, steps: &[Step]) -> Vec<Node> {
        let plain =
            steps.array_windows().filter(|[_, next]| !next.stores).filter_map(|[step, _]| step.callee);
        let is_repeated = |&callee: &Node| {
            let name = graph.name(callee);
            is_default_constructor(name) && self.default_constructors().contains(&demangle(name))
        };
        plain.filter(is_repeated).collect()
    }

    fn default_constructors(&self) -> &HashSet<String> {
        let in_file = |file: &'l File<'l>| {
            let graph = file.graph();
            let functions: Vec<_> = match graph.library() {
                Some(library) => {
                    library.constructors().into_iter().flat_map(|entry| bodies(graph, entry)).collect()
                }
                None => own_initializers(&file.elf).into_iter().map(Node::Symbol).collect(),
            };
            let names = functions
                .into_iter()
                .flat_map(move |function| graph.uses(function))
                .map(move |used| graph.name(used.node));
            names.filter(|name| is_default_constructor(name)).map(demangle)
        };
        let files = || self.link.files.iter().filter(|file| file.is_in_process());
        self.default_constructors.get_or_init(|| files().flat_map(in_file).collect())
    }

    /// The program's definitions that `uses` leave a mark on, the first in each file.
    pub fn registries(&self, graph: Graph, uses: &[Use]) -> Vec<Entity<'l>> {
        let mut seen = HashSet::default();
        uses.iter()
            .filter_map(|&used| self.registry(graph, used))
            .filter(|entity| seen.insert(entity.rank))
            .collect()
    }

    /// The file's variables that have to do with a registration: those in a statement that leaves a mark,
    /// and those that are made from them. Calls of `skipped` do not count.
    pub fn registered_variables(
        &self,
        graph: Graph,
        constructor: &[Step],
        skipped: &[Node],
    ) -> HashSet<Node> {
        let mut known = HashMap::default();
        let mut is_marking = |used: Use| {
            *known.entry((used.node, used.is_call)).or_insert_with(|| {
                let run = if used.is_call { run_by(graph, &[used.node], skipped) } else { Vec::new() };
                !skipped.contains(&used.node)
                    && [used].into_iter().chain(run).any(|used| self.registry(graph, used).is_some())
            })
        };
        let mut variables = self.variables_in(graph, constructor, &mut is_marking);
        // Without optimisation, the statements of a class's constructor are in a function of their own.
        let callees: HashSet<_> = constructor.iter().filter_map(|step| step.callee).collect();
        for callee in callees {
            if is_marking(Use { node: callee, is_call: true }) {
                variables.extend(self.variables_in(graph, &steps([graph.code(callee)]), &mut is_marking));
            }
        }
        variables
    }

    fn variables_in(
        &self,
        graph: Graph,
        steps: &[Step],
        is_marking: &mut impl FnMut(Use) -> bool,
    ) -> HashSet<Node> {
        let is_own = |&node: &Node| {
            graph.is_mutable(node)
                && !is_inert(graph.name(node))
                && self.registry(graph, Use { node, is_call: false }).is_none()
        };
        let (mut variables, mut is_involved) = (HashSet::default(), Vec::<bool>::new());
        let mut always_marks = false;
        for step in steps {
            let operands = step.operands.iter().map(|&node| Use { node, is_call: false });
            let marks =
                operands.chain(step.callee.map(|node| Use { node, is_call: true })).any(&mut *is_marking);
            let involved = marks
                || step.inputs.iter().any(|&input| is_involved[input])
                || step.operands.iter().any(|operand| variables.contains(operand));
            if involved {
                variables.extend(step.operands.iter().copied().filter(is_own));
            }
            is_involved.push(involved);
            always_marks |= marks && !step.is_conditional;
        }
        // What is done only on some paths, such as logging a failure, may belong to any variable.
        if always_marks { variables } else { initialized(graph, steps).into_iter().filter(is_own).collect() }
    }
}

/// What the steps refer to, except where they only arrange for a destructor to run at exit.
fn initialized(graph: Graph, steps: &[Step]) -> HashSet<Node> {
    let does_more =
        |step: &&Step| step.stores || step.callee.is_none_or(|callee| graph.name(callee) != b"__cxa_atexit");
    steps.iter().filter(does_more).flat_map(|step| step.operands.iter().copied()).collect()
}

/// What some functions use when they run, with the file's other functions that they call.
pub fn run_by(graph: Graph, functions: &[Node], skipped: &[Node]) -> Vec<Use> {
    let (mut pending, mut all) = (VecDeque::from_iter(functions.iter().copied()), Vec::new());
    let mut seen: HashSet<_> = functions.iter().copied().collect();
    while let Some(function) = pending.pop_front() {
        let uses = active_uses(graph, &graph.code(function), graph.uses(function), skipped);
        pending
            .extend(uses.iter().filter(|used| used.is_call && seen.insert(used.node)).map(|used| used.node));
        all.extend(uses);
    }
    all
}

/// Those of a function's uses that can have a lasting effect, or that show whose variable is being constructed.
pub fn active_uses(graph: Graph, code: &[Operation], mut uses: Vec<Use>, skipped: &[Node]) -> Vec<Use> {
    let passive = passive_nodes(graph, code);
    uses.retain(|used| {
        !skipped.contains(&used.node) && (!passive.contains(&used.node) || is_guard(graph.name(used.node)))
    });
    uses
}

fn is_unknown_call((instruction, used): &Operation) -> bool {
    used.is_none()
        && matches!(instruction.flow_control(), FlowControl::IndirectCall | FlowControl::IndirectBranch)
}
