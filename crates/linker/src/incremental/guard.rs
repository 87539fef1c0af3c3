//! Turns damaged state, or a fault in Relink, into a reason for a full link.

use super::reason::FullLinkReason;
use super::state::checksums::Damaged;
use relink_diagnostic::Error;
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

/// The reason for the full link that follows an update which gave up. After a fault in Relink, a user still gets a
/// program. But a test must not take that full link for a success, so the link fails if `is_testing`.
pub fn fall_back(reason: FullLinkReason, is_testing: bool) -> Result<FullLinkReason, Error> {
    match reason {
        FullLinkReason::Failed(_) if is_testing => Err(Error::new(reason.to_string()).into_final()),
        reason => Ok(reason),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_fails_a_tests_link_but_not_a_users() {
        let reason = || guarded::<()>(|| panic!("a fault")).unwrap_err();
        assert_eq!(fall_back(reason(), false).ok(), Some(FullLinkReason::Failed("a fault".into())));
        assert!(fall_back(reason(), true).is_err_and(|error| error.is_final()));
    }

    #[test]
    fn damaged_state_fails_no_link() {
        let reason = guarded::<()>(|| std::panic::resume_unwind(Box::new(Damaged))).unwrap_err();
        assert_eq!(fall_back(reason, true).ok(), Some(FullLinkReason::Damaged));
    }
}
