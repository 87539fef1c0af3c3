//! The library that `relink build` preloads into every process of a build, and the variables that steer it.
//!
//! It is C, because it defines `execl`, and must run between `vfork` and `exec` in any program. `preload.c`
//! says what it does.

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// The name in `LD_PRELOAD`, which must be that of a symbolic link to a file with another name.
///
/// AddressSanitizer's shared runtime stops a program unless the first library was loaded by a name with
/// `libasan.so` in it, in case that library replaces `malloc`, which this one does not. Its static runtime
/// stops a program if a mapped file has such a name.
pub const LINK_NAME: &str = "relink-before-libasan.so";

/// The `relink` binary that is to do the links. An empty value turns the take-over off.
pub const BINARY_VARIABLE: &str = "RELINK_BUILD";
/// Where [`LIBRARY`] is, so that it can put itself back into `LD_PRELOAD`.
pub const LIBRARY_VARIABLE: &str = "RELINK_BUILD_PRELOAD";
/// Set only for a Relink that runs in place of another linker: that linker's path.
pub const NAMED_LINKER_VARIABLE: &str = "RELINK_NAMED_LINKER";
