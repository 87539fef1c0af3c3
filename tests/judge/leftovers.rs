//! Looks in an updated file for text that edits have deleted.

use crate::harness::Case;
use std::collections::BTreeSet;

/// Shorter words turn up by chance in code and addresses.
const SHORTEST_WORD: usize = 6;

/// The words in a program's earlier versions.
#[derive(Default)]
pub struct Leftovers {
    words: BTreeSet<String>,
}

/// The names in a file that end in a zero byte, and the corpus's markers wherever they are. No name starts
/// with a digit: in `.gdb_index`, the byte before one may look like it.
fn words(case: &Case, file: &str) -> BTreeSet<String> {
    let script = format!(
        r"export LC_ALL=C
        grep -azoE '[A-Za-z_.+-][A-Za-z0-9_.+-]{{{},}}$' {file} | tr '\0' '\n'
        grep -aoE 'zq[0-9]+rv[0-9]x' {file} || test $? = 1",
        SHORTEST_WORD - 1
    );
    case.run(&script).lines().map(str::to_owned).collect()
}

impl Leftovers {
    pub fn remember(&mut self, case: &Case) {
        self.words.extend(words(case, "updated/output"));
    }

    /// A finding, if the updated file has earlier words that neither fresh link has.
    pub fn find(&self, case: &Case) -> Option<String> {
        let fresh = &words(case, "plain/output") | &words(case, "first/output");
        let deleted: String = self.words.difference(&fresh).map(|word| format!("{word}\n")).collect();
        // A deleted word may also be a part of one that is still in use.
        let found = case.write("deleted", deleted).run(
            r"export LC_ALL=C
            search() { grep -aohFf deleted $* | sort -u || true; }
            comm -23 <(search updated/output) <(search plain/output first/output) | xargs",
        );
        (!found.trim().is_empty()).then(|| format!("updated: deleted text is still there: {found:.300}"))
    }
}
