//! A report for people.

use crate::finding::{Finding, Kind, Report};
use relink_diagnostic::{ERROR, NOTE};
use std::io::{self, Write};

/// Writes with colour codes, for a stream that removes them where they are not wanted.
pub fn write_text(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for like in report.findings.chunk_by(have_one_cause) {
        let finding = &like[0];
        writeln!(out, "{ERROR}{}:{ERROR:#} {}", finding.kind.id(), printable(&finding.headline()))?;
        for site in &finding.sites {
            let place = site.place.as_ref().map(|place| format!("{place} in ")).unwrap_or_default();
            writeln!(out, "  {}", printable(&format!("{place}{} {}", site.file, site.detail)))?;
        }
        for other in &like[1..] {
            writeln!(out, "  {NOTE}likewise:{NOTE:#} `{}`", printable(&other.name))?;
        }
        writeln!(out, "  {NOTE}result:{NOTE:#} {}", printable(&finding.outcome))?;
        writeln!(out, "  {NOTE}remedy:{NOTE:#} {}\n", finding.remedy)?;
    }
    for gap in &report.gaps {
        writeln!(out, "{NOTE}note:{NOTE:#} {}", printable(gap))?;
    }
    let findings = if report.findings.is_empty() {
        "no findings".into()
    } else {
        counted(report.findings.len(), "finding")
    };
    write!(out, "checked {}: {findings}", counted(report.file_count, "file"))?;
    if report.suppressed_count > 0 {
        write!(out, ", {} suppressed", report.suppressed_count)?;
    }
    writeln!(out)
}

/// "1 file", or "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Two files that clash in these ways usually do so in many names.
fn have_one_cause(a: &Finding, b: &Finding) -> bool {
    let have_same_details =
        || a.sites.iter().map(|site| &site.detail).eq(b.sites.iter().map(|site| &site.detail));
    (matches!(a.kind, Kind::CpuFeatures | Kind::HiddenDefinition | Kind::ArchiveOrder)
        || matches!(a.kind, Kind::TypeMismatch | Kind::DuplicatedState) && have_same_details())
        && a.kind == b.kind
        && a.sites.iter().map(|site| &site.file).eq(b.sites.iter().map(|site| &site.file))
}

/// Names come from the inputs, and must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
