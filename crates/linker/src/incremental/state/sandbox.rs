//! Identifies an output that a build tool links in a new temporary folder each time, and then moves.

use std::path::{Path, PathBuf};

/// The path by which the state of an output is known, without the temporary folder. `output` is absolute.
pub fn lasting_path(output: &Path) -> PathBuf {
    in_bazel(output).or_else(|| in_go(output)).unwrap_or_else(|| output.into())
}

/// Bazel links `BASE/sandbox/KIND/NUMBER/execroot/REST`, and moves it to `BASE/execroot/REST`.
fn in_bazel(output: &Path) -> Option<PathBuf> {
    let sandbox = output.ancestors().filter(|folder| folder.ends_with("execroot")).last()?.parent()?;
    let sandboxes = sandbox.parent()?.parent().filter(|folder| folder.ends_with("sandbox"))?;
    let rest = output.strip_prefix(sandbox).ok().filter(|_| is_numbered(sandbox, ""))?;
    Some(sandboxes.with_file_name(rest))
}

/// `go build` links `TMP/go-buildNUMBER/REST` without saying where it goes. The folder in which it runs tells
/// one project from another.
fn in_go(output: &Path) -> Option<PathBuf> {
    let work = output.ancestors().find(|folder| is_numbered(folder, "go-build"))?;
    Some(std::env::current_dir().ok()?.join("go-build").join(output.strip_prefix(work).ok()?))
}

fn is_numbered(folder: &Path, prefix: &str) -> bool {
    let number = folder.file_name().and_then(|name| name.to_str()?.strip_prefix(prefix));
    number.is_some_and(|number| number.parse::<u64>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sandboxs_number_is_left_out() {
        let of = |path: &str| lasting_path(path.as_ref());
        assert_eq!(of("/b/sandbox/linux-sandbox/7/execroot/w/app"), Path::new("/b/execroot/w/app"));
        assert_eq!(of("/tmp/go-build1/b001/exe/a.out"), of("/tmp/go-build22/b001/exe/a.out"));
        for path in ["/b/execroot/w/app", "/b/sandbox/kind/name/execroot/app", "/go-build/app"] {
            assert_eq!(of(path), Path::new(path));
        }
    }
}
