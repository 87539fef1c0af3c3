//! Finds the clashing definitions and lost registrations that linkers pass in silence.
//!
//! The linker resolves the inputs (`resolution`), each file's debug info is read once (`debug`), and
//! each check in `analysis` turns that into findings. A check reports only what it can show: where
//! sound code could look the same, it says nothing.

mod analysis;
mod code;
mod debug;
mod finding;
mod gaps;
mod link;
mod names;
mod output;
mod place;
mod resolution;
mod source_text;

pub use finding::{Finding, Kind, Report, Site};
pub use output::{Suppressions, counted, write_sarif, write_text};
pub use place::Place;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use relink_linker::options::Options;
use std::sync::atomic::{AtomicU64, Ordering};

/// Checks the link that `options` describes, and writes nothing. `progress` is called, from any
/// thread, with how many bytes have been read and how many there are.
pub fn check(options: &Options, progress: &(dyn Fn(u64, u64) + Sync)) -> Result<Report> {
    resolution::with_link(options, |link, mut gaps| {
        let files: Vec<_> = link.checked_files().map(|(_, file)| file).collect();
        ensure!(
            files.iter().any(|file| !gaps::is_intermediate_code(file)),
            "no input holds machine code to check{}",
            if files.is_empty() && gaps.is_empty() {
                ""
            } else {
                ": build without -flto, or add -ffat-lto-objects"
            }
        );
        let (done, total) = (AtomicU64::new(0), files.iter().map(|file| file.bytes.len() as u64).sum());
        files.par_iter().with_max_len(1).for_each(|file| {
            file.debug();
            let size = file.bytes.len() as u64;
            progress(done.fetch_add(size, Ordering::Relaxed) + size, total);
        });
        gaps.extend(gaps::of_files(&files));
        let findings = analysis::run(link, &mut gaps);
        Ok(Report { findings, gaps, file_count: files.len(), suppressed_count: 0 })
    })
}
