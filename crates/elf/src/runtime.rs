//! Knows the libraries and start files that a compiler adds to a link by itself.

use std::path::Path;

const C: &[&str] =
    &["libc", "libc_nonshared", "libm", "libmvec", "libpthread", "libdl", "librt", "libutil", "libresolv"];
const SUPPORT: &[&str] = &[
    "libgcc",
    "libgcc_s",
    "libgcc_eh",
    "libatomic",
    "libunwind",
    "libgcov",
    "libclang_rt",
    "libssp_nonshared",
];
const SANITIZERS: &[&str] = &["libasan", "libasan_preinit", "libtsan", "liblsan", "libubsan", "libhwasan"];
const CXX: &[&str] = &["libstdc++", "libstdc++fs", "libsupc++", "libc++", "libc++abi"];
const FORTRAN_AND_OPENMP: &[&str] = &["libgfortran", "libquadmath", "libgomp", "libomp"];
const RUST: &[&str] = &["libstd", "libcore", "liballoc", "libcompiler_builtins"];
const START_FILES: &[&str] = &["crt1", "Scrt1", "rcrt1", "gcrt1", "crti", "crtn"];

/// Whether a file, by its name, is part of a language's runtime.
pub fn is_runtime_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.split(['.', '-']).next().unwrap_or_default();
    [C, SUPPORT, SANITIZERS, CXX, FORTRAN_AND_OPENMP, START_FILES].iter().any(|names| names.contains(&stem))
        || RUST.contains(&stem) && name.contains('-')
        || ["crtbegin", "crtend", "ld-linux"].iter().any(|prefix| name.starts_with(prefix))
}
