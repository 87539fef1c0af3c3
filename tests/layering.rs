//! Reads the imports of every crate, and checks that they point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// In these modules of the linker, each submodule may use only those before it.
const LAYERS: [(&str, &str); 3] = [
    ("", "base options input model config stages checks full session incremental driver"),
    ("stages", "orphans reloc resolve gc merge layout gdb_index synthetic emit"),
    ("incremental", "reason fillers state guard policy update verify locked_state"),
];

/// For each submodule, the other submodules that it names.
type Graph = BTreeMap<String, BTreeSet<String>>;

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each file under `src` with its module's path, and its code without comments and tests.
fn modules(src: &Path) -> impl Iterator<Item = (PathBuf, Vec<String>, String)> {
    let files = WalkDir::new(src).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).filter_map(move |path| {
        let relative = path.strip_prefix(src).unwrap().with_extension("");
        let words = relative.iter().map(|word| word.to_str().unwrap().to_owned());
        let module: Vec<_> = words.filter(|word| !["mod", "lib", "main"].contains(&word.as_str())).collect();
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code: Vec<_> = lines.filter_map(|line| line.split("//").next()).collect();
        (!module.contains(&"tests".into())).then(|| (path, module, code.join("\n")))
    })
}

/// Every path in `code` that starts with `crate` or `super`, from the crate's root, with `use` trees expanded.
fn paths(module: &[String], code: &str) -> Vec<Vec<String>> {
    let spaced = code.replace("::", " \0 ");
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut tokens = spaced.split_inclusive(|letter| !is_word(letter)).flat_map(|text| {
        let (word, mark) = text.split_at(text.trim_end_matches(|letter| !is_word(letter)).len());
        [word, mark.trim()]
    });
    let tokens: Vec<&str> = tokens.by_ref().filter(|token| !token.is_empty()).collect();
    let (mut found, mut rest) = (Vec::new(), &tokens[..]);
    while let [first, others @ ..] = rest {
        rest = match (*first, others.first()) {
            ("crate" | "super", Some(&"\0")) => expand(module.to_vec(), rest, &mut found),
            _ => others,
        };
    }
    found
}

/// Reads one path or `use` tree that continues `path`, and returns the tokens after it.
fn expand<'a>(
    mut path: Vec<String>,
    mut tokens: &'a [&'a str],
    found: &mut Vec<Vec<String>>,
) -> &'a [&'a str] {
    if tokens[0] == "{" {
        while tokens[0] != "}" && tokens[1] != "}" {
            tokens = expand(path.clone(), &tokens[1..], found);
            tokens = &tokens[tokens.iter().position(|token| [",", "}"].contains(token)).unwrap()..];
        }
        return &tokens[if tokens[0] == "}" { 1 } else { 2 }..];
    }
    match tokens[0] {
        "crate" => path.clear(),
        "super" => _ = path.pop(),
        word => path.push(word.to_owned()),
    }
    if tokens.get(1) == Some(&"\0") {
        return expand(path, &tokens[2..], found);
    }
    found.push(path);
    &tokens[1..]
}

/// The graph of the submodules of `parent`, which is empty for a crate's root.
fn graph(src: &Path, parent: &str) -> Graph {
    let parent: Vec<String> = parent.split_terminator("::").map(str::to_owned).collect();
    let child = |path: &[String]| path.strip_prefix(&parent[..])?.first().cloned();
    let mut graph = Graph::new();
    for (_, module, code) in modules(src) {
        let Some(user) = child(&module) else { continue };
        let used = paths(&module, &code).into_iter().filter_map(|path| child(&path));
        graph.entry(user.clone()).or_default().extend(used.filter(|used| *used != user));
    }
    graph
}

/// What is left of a graph once all that is on no cycle has been taken away.
fn cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.values_mut().for_each(|used| used.retain(|used| before.contains_key(used)));
        graph.retain(|user, used| !used.is_empty() && before.values().any(|used| used.contains(user)));
        if graph == before {
            return graph;
        }
    }
}

#[test]
fn the_reader_of_imports_sees_paths_and_cycles() {
    let found =
        paths(&["a".into(), "b".into()], "use crate::{c::{self, D}, e as f,}; fn g() { super::h::i(); }");
    assert_eq!(found.iter().map(|path| path.join(" ")).collect::<Vec<_>>(), ["c self", "c D", "e", "a h i"]);
    let edges = [("a", "b"), ("b", "c"), ("c", "b")].map(|(user, used)| (user.into(), [used.into()].into()));
    assert!(cycles(edges.into()).keys().eq(["b", "c"]));
}

#[test]
fn the_linkers_layers_use_only_those_below() {
    for (parent, order) in LAYERS {
        let (graph, order) =
            (graph(&workspace().join("crates/linker/src"), parent), Vec::from_iter(order.split(' ')));
        assert!(
            graph.keys().eq(BTreeSet::from_iter(&order)),
            "give each of {:?} a place in LAYERS",
            graph.keys()
        );
        for (position, user) in order.iter().enumerate() {
            let above: Vec<_> =
                order[position..].iter().filter(|&&other| graph[*user].contains(other)).collect();
            assert!(above.is_empty(), "{parent}::{user} uses {above:?}");
        }
    }
}

#[test]
fn no_crate_has_a_cycle_among_its_modules() {
    let crates = fs::read_dir(workspace().join("crates")).unwrap().map(|entry| entry.unwrap().path());
    let roots = crates.chain([workspace().to_owned()]).map(|folder| (folder.join("src"), ""));
    let in_linker = ["model", "config", "full", "incremental::update"];
    let all = roots.chain(in_linker.map(|parent| (workspace().join("crates/linker/src"), parent)));
    let found = all.map(|(src, parent)| (cycles(graph(&src, parent)), src, parent));
    let found: Vec<_> = found.filter(|(cycles, ..)| !cycles.is_empty()).collect();
    assert!(found.is_empty(), "{found:?}");
}

/// So that adding a CPU is adding a module to `arch/`.
#[test]
fn only_arch_names_a_cpu() {
    let names_a_cpu = |line: &&str| {
        let code = line.trim().to_lowercase().replace("0x", "");
        // The option table has to spell GNU ld's options.
        !code.starts_with("\"-")
            && ["x86", "amd64", "i386", "aarch64", "arm64", "elf::em_"].iter().any(|word| code.contains(word))
    };
    assert!(["if arch == Arch::AArch64 {", "R_X86_64_PC32 => 4,"].iter().all(names_a_cpu));
    for name in ["elf", "explain", "linker", "script"] {
        let src = workspace().join("crates").join(name).join("src");
        for (path, _, code) in modules(&src).filter(|(_, module, _)| !module.contains(&"arch".into())) {
            assert_eq!(code.lines().find(names_a_cpu), None, "in {}", path.display());
        }
    }
}
