# shellcheck shell=bash
# The commands of a test's script, for the processor $CPU.

triple=$CPU-linux-gnu
# Relink links only static programs for RISC-V.
static=()
[[ $CPU != riscv64 ]] || static=(-static -fno-PIE)

cc() { "$triple-gcc" -B"$RELINK_LD" "${static[@]}" "$@"; }
cxx() { "$triple-g++" -B"$RELINK_LD" "${static[@]}" "$@"; }
clang() { clang-22 --target="$triple" --ld-path="$RELINK_LD/ld" -Qunused-arguments "${static[@]}" "$@"; }
clangxx() { clang --driver-mode=g++ "$@"; }
rustc() { command rustc --edition=2021 -Clinker-features=-lld -Clink-arg=-B"$RELINK_LD" "$@"; }
ld() { timeout 60 "$RELINK_LD/ld" "$@"; }
ar() { "$triple-ar" "$@"; }
nm() { "$triple-nm" "$@"; }
objcopy() { "$triple-objcopy" "$@"; }

# Programs find shared libraries in the test's folder.
run() {
    if [[ $CPU == "$HOSTTYPE" ]]; then
        LD_LIBRARY_PATH=${LIBRARIES-.} timeout 60 "$@"
    else
        timeout 60 "qemu-$CPU" -L "/usr/$triple" -E LD_LIBRARY_PATH="${LIBRARIES-.}" "$@"
    fi
}

# library NAME ARGUMENTS... makes libNAME.so.
library() { cc -shared -fPIC -o "lib$1.so" "${@:2}"; }
