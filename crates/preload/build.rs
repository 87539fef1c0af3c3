//! Compiles the preloaded library, which `lib.rs` embeds.

use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=src");
    let library = Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("preload.so");
    let mut compiler = cc::Build::new().opt_level(2).debug(false).get_compiler().to_command();
    // These come after the user's CFLAGS. The library is loaded into programs with any C library or none, so it
    // names no version of a symbol and needs no runtime. Before glibc 2.34, `dlsym` is in libdl.
    compiler.args([
        "-std=gnu11",
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-fno-builtin",
        "-nostdlib",
        "-s",
    ]);
    compiler.args(["-fno-stack-protector", "-fno-sanitize=all", "-fno-lto", "-U_FORTIFY_SOURCE"]);
    // Every step of a build maps it, and each segment costs a system call.
    compiler.args(["-Wl,-z,noseparate-code", "-Wl,-z,now"]);
    let status = compiler.arg("src/preload.c").arg("-ldl").arg("-o").arg(library).status();
    assert!(status.is_ok_and(|status| status.success()), "cannot compile src/preload.c");
}
