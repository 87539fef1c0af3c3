//! A report in SARIF 2.1.0, for editors and code review tools.

use crate::finding::{Finding, Kind, Report, Site};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub fn write_sarif(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let rules = Kind::ALL.map(|kind| json!({"id": kind.id(), "shortDescription": {"text": format!("Something {}", kind.predicate())}}));
    let notes: Vec<_> =
        report.gaps.iter().map(|gap| json!({"level": "note", "message": message(gap)})).collect();
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "relink check", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": notes}],
            "results": report.findings.iter().map(result).collect::<Vec<_>>(),
        }],
    });
    writeln!(out, "{log:#}")
}

fn result(finding: &Finding) -> Value {
    let mut text = finding.headline();
    for site in &finding.sites {
        text += &format!("\n{} {}", site.file, site.detail);
    }
    text += &format!("\nResult: {}\nRemedy: {}", finding.outcome, finding.remedy);
    let mut locations = finding.sites.iter().enumerate().map(|(id, site)| location(id, finding, site));
    json!({
        "ruleId": finding.kind.id(),
        "level": "error",
        "message": message(&text),
        "locations": [locations.next()],
        "relatedLocations": locations.collect::<Vec<_>>(),
        "partialFingerprints": {"name/v1": finding.name},
    })
}

fn location(id: usize, finding: &Finding, site: &Site) -> Value {
    let physical = match &site.place {
        Some(place) => {
            json!({"artifactLocation": {"uri": uri(place.short_path())}, "region": {"startLine": place.line}})
        }
        None => json!({"artifactLocation": {"uri": uri(Path::new(&site.file))}}),
    };
    json!({
        "id": id,
        "physicalLocation": physical,
        "logicalLocations": [{"fullyQualifiedName": finding.name}],
        "message": message(&format!("{} {}", site.file, site.detail)),
    })
}

/// In a message, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    json!({"text": text.replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")})
}

fn uri(path: &Path) -> String {
    let mut uri = String::from(if path.is_absolute() { "file://" } else { "" });
    for &byte in path.as_os_str().as_bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            uri.push(byte.into());
        } else {
            uri += &format!("%{byte:02X}");
        }
    }
    uri
}
