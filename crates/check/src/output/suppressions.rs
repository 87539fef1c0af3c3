//! The suppression file: a line `KIND NAME` or `KIND file:PATH` for each thing that is known and meant.

use crate::finding::{Finding, Kind, Report};
use anyhow::{Context, Result, bail};
use relink_script::Glob;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

#[derive(Default)]
pub struct Suppressions(Vec<Rule>);

struct Rule {
    /// `None` for every kind.
    kind: Option<Kind>,
    is_for_files: bool,
    pattern: Glob,
}

impl Suppressions {
    pub fn read(path: &Path) -> Result<Self> {
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        let rules = lines
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(|(line, number)| Rule::parse(line).with_context(|| format!("{}:{number}", path.display())));
        rules.collect::<Result<_>>().map(Self)
    }

    pub fn apply(&self, report: &mut Report) {
        let before = report.findings.len();
        report.findings.retain(|finding| !self.0.iter().any(|rule| rule.matches(finding)));
        report.suppressed_count += before - report.findings.len();
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Self> {
        let Some((id, pattern)) = line.split_once(char::is_whitespace) else {
            bail!("expected a kind and a pattern, such as `hidden-definition xmalloc`");
        };
        let kind = Kind::ALL.into_iter().find(|kind| kind.id() == id);
        if kind.is_none() && id != "*" {
            bail!("unknown kind `{id}`: expected * or one of {}", Kind::ALL.map(Kind::id).join(", "));
        }
        let pattern = pattern.trim_start();
        let path = pattern.strip_prefix("file:").filter(|path| !path.starts_with(':'));
        // Only `*` and `?` are wild, so that `operator[]` can be pasted from a report.
        let glob = path.unwrap_or(pattern).replace('\\', "\\\\").replace('[', "\\[");
        Ok(Self { kind, is_for_files: path.is_some(), pattern: Glob::new(glob) })
    }

    fn matches(&self, finding: &Finding) -> bool {
        let matches = |text: &str| self.pattern.matches(text.as_bytes());
        let matches_subject = if self.is_for_files {
            finding.sites.iter().any(|site| {
                matches(&site.file)
                    || site
                        .place
                        .as_ref()
                        .is_some_and(|place| self.pattern.matches(place.short_path().as_os_str().as_bytes()))
            })
        } else {
            matches(&finding.name) || finding.symbol.as_deref().is_some_and(matches)
        };
        self.kind.is_none_or(|kind| kind == finding.kind) && matches_subject
            || finding.consequences.iter().any(|consequence| self.matches(consequence))
    }
}
