"""Generates and builds one program per kind of list.

Every entry is a function pointer and a number. With no argument a program exits at once, with one it
checks a walk's sum, and with two it prints the nanoseconds per entry of its fastest batch of walks.
"""

import subprocess
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
ENTRIES_PER_FILE = 1000


@dataclass(frozen=True)
class Contender:
    name: str
    title: str
    declaration: str
    # With NUMBER in place of the entry's number.
    entry: str
    walk: str
    is_rust: bool = False

    @property
    def baseline(self) -> str:
        return "rust_array" if self.is_rust else "array"


C_LIST = "#include <relink/list.h>\nRELINK_LIST(items, struct item);"
C_ENTRY = "RELINK_ENTRY(items, {run, NUMBER});"
RUST_ITEM = "Item { run, number: NUMBER }"
CONTENDERS = [
    Contender(
        "array",
        "C, array of pointers",
        "extern const struct item *const *first, *const *last;",
        "const struct item item_NUMBER = {run, NUMBER};",
        "for (const struct item *const *it = first, *const *end = last; it != end; it++) sum += (*it)->number;",
    ),
    Contender("module", "C, `RELINK_MODULE_FOR_EACH`", C_LIST, C_ENTRY, "RELINK_MODULE_FOR_EACH(items, it) sum += it->number;"),
    Contender("everywhere", "C, `RELINK_FOR_EACH`", C_LIST, C_ENTRY, "RELINK_FOR_EACH(items, it) sum += it->number;"),
    Contender(
        "vector",
        "C++, constructor-filled vector",
        "#include <vector>\ninline std::vector<item> &items() { static std::vector<item> all; return all; }\n"
        "struct adder { adder(item); };",
        "static adder adder_NUMBER({run, NUMBER});",
        "for (const item &it : items()) sum += it.number;",
    ),
    Contender(
        "rust_array",
        "Rust, array of references",
        "",
        f"pub static ITEM_NUMBER: Item = {RUST_ITEM};",
        "black_box(ITEMS).iter()",
        True,
    ),
    Contender(
        "rust_module",
        "Rust, `in_module()`",
        "relink_list::list!(items: Item);",
        "",  # It walks the C program's entries: the format is the same.
        "items::in_module().iter()",
        True,
    ),
    Contender(
        "linkme",
        "Rust, linkme",
        "#[linkme::distributed_slice] static ITEMS: [Item];",
        f"#[linkme::distributed_slice(ITEMS)] static ITEM_NUMBER: Item = {RUST_ITEM};",
        "ITEMS.iter()",
        True,
    ),
    Contender(
        "inventory",
        "Rust, inventory",
        "inventory::collect!(Item);",
        f"inventory::submit!({RUST_ITEM});",
        "inventory::iter::<Item>.into_iter()",
        True,
    ),
]

C_MAIN = """
#include <stdio.h>
#include <time.h>
void run(void) {}
__attribute__((noinline)) static unsigned long walk(void) {
    unsigned long sum = 0;
    __asm__ volatile("" ::: "memory");
    WALK
    return sum;
}
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}
int main(int count, char **arguments) {
    (void)arguments;
    if (count < 3) return count == 2 && walk() != TOTAL;
    double best = 1e9;
    for (int batch = 0; batch < 200; batch++) {
        double began = now();
        for (int i = 0; i < REPEATS; i++) if (walk() != TOTAL) return 1;
        double each = (now() - began) / REPEATS / COUNT;
        if (each < best) best = each;
    }
    printf("%f\\n", best);
}
"""

RUST_MAIN = """
use std::hint::black_box;
#[repr(C)]
pub struct Item { pub run: extern "C" fn(), pub number: u64 }
#[unsafe(no_mangle)]
extern "C" fn run() {}
#[inline(never)]
fn walk() -> u64 {
    let mut sum = 0;
    for item in WALK { sum += item.number; }
    black_box(sum)
}
fn main() {
    match std::env::args_os().len() {
        1 => {}
        2 => assert_eq!(walk(), TOTAL),
        _ => {
            let batches = (0..200).map(|_| {
                let began = std::time::Instant::now();
                (0..REPEATS).for_each(|_| assert_eq!(walk(), TOTAL));
                began.elapsed()
            });
            println!("{}", batches.min().unwrap().as_nanos() as f64 / (REPEATS * COUNT) as f64);
        }
    }
}
"""

MANIFEST = f"""
[package]
name = "lists"
edition = "2024"
[workspace]
[dependencies]
inventory = "0.3"
linkme = "0.3"
relink-list = {{ path = '{SOURCE / "crates/list"}' }}
"""


def write(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that a second run builds nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def main_text(template: str, contender: Contender, count: int) -> str:
    values = {"TOTAL": count * (count - 1) // 2, "REPEATS": max(1, 200_000 // count), "COUNT": count}
    for name, value in values.items():
        template = template.replace(name, str(value))
    return template.replace("WALK", contender.walk)


def files_of_entries(contender: Contender, count: int) -> list[str]:
    entries = [contender.entry.replace("NUMBER", str(number)) for number in range(count)]
    return ["\n".join(entries[at : at + ENTRIES_PER_FILE]) + "\n" for at in range(0, count, ENTRIES_PER_FILE)]


def c_rules(folder: Path, contender: Contender, count: int) -> str:
    """Writes a C or C++ program, and returns its makefile rule."""
    head = f"struct item {{ void (*run)(void); unsigned long number; }};\nvoid run(void);\n{contender.declaration}\n"
    main = main_text(C_MAIN, contender, count)
    if contender.name == "array":
        names = [f"item_{number}" for number in range(count)]
        main += f"extern const struct item {', '.join(names)};\n"
        main += f"static const struct item *const all[] = {{&{', &'.join(names)}}};\n"
        main += f"const struct item *const *first = all, *const *last = all + {count};\n"
    if contender.name == "vector":
        main += "adder::adder(item value) { items().push_back(value); }\n"
    suffix, linker = ("cc", "$(CXX) -static-libstdc++ -static-libgcc") if contender.name == "vector" else ("c", "$(CC)")
    # Both walks of Relink's list link the same entries.
    owner = "module" if contender.name == "everywhere" else contender.name
    sources = {f"{owner}_{index}": text for index, text in enumerate(files_of_entries(contender, count))}
    sources[f"{contender.name}_main"] = main
    for stem, text in sources.items():
        write(folder / f"{stem}.{suffix}", head + text)
    objects = " ".join(f"{stem}.o" for stem in sources)
    headers = f"{SOURCE}/include/relink/list.h $(wildcard {SOURCE}/include/relink/list/*)"
    header = f"{objects}: {headers}\n" if contender.declaration == C_LIST else ""
    return f"{header}{contender.name}: {objects}\n\t{linker} $^ -o $@\n"


def write_rust(folder: Path, contender: Contender, count: int) -> None:
    files = files_of_entries(contender, count)
    text = f"#![allow(warnings)]\n{contender.declaration}\n{main_text(RUST_MAIN, contender, count)}"
    text += "".join(f"mod m{index} {{ use super::*;\n{entries}}}\n" for index, entries in enumerate(files))
    if contender.name == "rust_array":
        names = ", ".join(f"&m{number // ENTRIES_PER_FILE}::ITEM_{number}" for number in range(count))
        text += f"static ITEMS: &[&Item] = &[{names}];\n"
    if contender.name == "rust_module":
        objects = [folder / f"module_{index}.o" for index in range(len(files))]
        lines = "".join(f"cargo::rustc-link-arg-bin=rust_module={path}\ncargo::rerun-if-changed={path}\n" for path in objects)
        write(folder / "build.rs", f'fn main() {{ print!("{{}}", r#"{lines}"#); }}')
    write(folder / f"src/bin/{contender.name}.rs", text)


def build(folder: Path, count: int) -> None:
    # Aligned loops, or where a loop happens to land outweighs what it does.
    rules = f"CPPFLAGS = -O2 -falign-loops=64 -I{SOURCE}/include\n"
    rules += "".join(c_rules(folder, contender, count) for contender in CONTENDERS if not contender.is_rust)
    write(folder / "Makefile", rules)
    write(folder / "Cargo.toml", MANIFEST)
    for contender in CONTENDERS:
        if contender.is_rust:
            write_rust(folder, contender, count)
    subprocess.run(["make", "-s", *(one.name for one in CONTENDERS if not one.is_rust)], cwd=folder, check=True)
    subprocess.run(["cargo", "build", "-q", "-j1", "--release", "--target-dir=target"], cwd=folder, check=True)
