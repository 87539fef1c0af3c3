//! No code of the linker outside `arch/` names a CPU, so that adding one is adding a module there.

use std::fs;
use std::path::Path;

const CPU_WORDS: [&str; 6] = ["x86", "amd64", "i386", "aarch64", "arm64", "elf::em_"];

/// Comments may give examples, tests may give inputs, and the option table has to spell GNU ld's options.
fn names_a_cpu(line: &str) -> bool {
    let code = line.split("//").next().unwrap_or_default().trim().to_lowercase().replace("0x", "");
    !code.starts_with("\"-") && CPU_WORDS.iter().any(|word| code.contains(word))
}

fn search(path: &Path, files: &mut usize, found: &mut Vec<String>) {
    if path.file_stem().is_some_and(|name| name == "arch" || name == "tests") {
        return;
    }
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| search(&entry.unwrap().path(), files, found));
    }
    if path.extension().is_some_and(|extension| extension == "rs") {
        *files += 1;
        let text = fs::read_to_string(path).unwrap();
        let lines = text.lines().zip(1..).take_while(|(line, _)| *line != "mod tests {");
        let offending = lines.filter(|(line, _)| names_a_cpu(line));
        found.extend(offending.map(|(line, number)| format!("{}:{number}: {line}", path.display())));
    }
}

#[test]
fn only_arch_names_a_cpu() {
    assert!(names_a_cpu("if arch == Arch::AArch64 {") && names_a_cpu("R_X86_64_PC32 => 4,"));
    let (mut files, mut found) = (0, Vec::new());
    search(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut files, &mut found);
    assert!(files > 0 && found.is_empty(), "move these into arch/:\n{}", found.join("\n"));
}
