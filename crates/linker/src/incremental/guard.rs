//! Turns damaged state, or a fault in Relink, into a reason for a full link.

use super::reason::FullLinkReason;
use super::state::checksums::Damaged;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `step`, which reads the state. Any read may unwind with [`Damaged`], since each block's checksum is
/// tested when the block is first touched.
pub fn guarded<T>(step: impl FnOnce() -> Result<T, FullLinkReason>) -> Result<T, FullLinkReason> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|payload| {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(if payload.is::<Damaged>() {
            FullLinkReason::Damaged
        } else {
            FullLinkReason::Failed(message.unwrap_or("a panic").to_owned())
        })
    })
}
