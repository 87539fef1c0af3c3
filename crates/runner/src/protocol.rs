//! What passes between the runner and a server: a process that has loaded one module's tests.
//!
//! A server is a test program, whose side is in `include/relink/test/serve.inc`, or `relink` as a host. Its
//! environment names a stream socket. Every message is two native 32-bit words: a kind and a value.

use std::path::{Path, PathBuf};

/// Names the descriptor of the socket.
pub const CHANNEL_VARIABLE: &str = "RELINK_TEST_CHANNEL";
/// Tells a driver program which test library to load.
pub const LIBRARY_VARIABLE: &str = "RELINK_TEST_LIBRARY";

/// Names the server's temporary folder. The test of the Nth fork, counting from 1, gets [`forked_folder`].
pub const FOLDER_VARIABLE: &str = "RELINK_TEST_FOLDER";

/// The hidden subcommand that makes `relink` a server, and its option for running one test instead.
pub const HOST_SUBCOMMAND: &str = "test-host";
pub const ONLY_OPTION: &str = "only";

/// Sent with [`READY`]. Changes whenever a message does.
pub const VERSION: u32 = 1;

// Requests. The value of all but the first is a position in the listing.

/// Answered by [`LISTING`].
pub const LIST: u32 = 0;
/// Run the test in a child that skips exit handlers: they are the server's, and may undo what other
/// tests still need. Answered by [`RESULT`] if the test returns, and then by [`ENDED`].
pub const FORK: u32 = 1;
/// As [`FORK`], but the child calls `exit`, so that leaks are found and coverage is written.
pub const FORK_AND_EXIT: u32 = 2;
/// Run the test in the server itself. Answered by [`RESULT`] if the test returns.
pub const RUN_HERE: u32 = 3;

// Replies.

/// The tests are loaded.
pub const READY: u32 = 4;
/// The value counts the tests that follow: for each a name, a file and a line, as C strings.
pub const LISTING: u32 = 5;
/// The value is the test's `*utest_result`.
pub const RESULT: u32 = 6;
/// The value is the child's wait status.
pub const ENDED: u32 = 7;

pub const PASSED: u32 = 0;
pub const SKIPPED: u32 = 2;

pub type Message = [u8; 8];

/// The runner makes the folder before it asks for the fork.
pub fn forked_folder(folder: &Path, number: u64) -> PathBuf {
    folder.with_added_extension(number.to_string())
}

pub fn encode(kind: u32, value: u32) -> Message {
    bytemuck::cast([kind, value])
}

pub fn decode(message: Message) -> [u32; 2] {
    bytemuck::cast(message)
}
