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

# Firmware prints and exits through semihosting, and QEMU starts it at its entry point.
if [[ $CPU == arm ]]; then
    triple=arm-none-eabi
    cc() { "$triple-gcc" -mcpu=cortex-m3 --specs=rdimon.specs -B"$RELINK_LD" "$@"; }
    cxx() { "$triple-g++" -mcpu=cortex-m3 --specs=rdimon.specs -B"$RELINK_LD" "$@"; }
    clang() { clang-22 --target=thumbv7m-none-eabi --ld-path="$RELINK_LD/ld" -Qunused-arguments "$@"; }
    run() {
        timeout 20 qemu-system-arm -M mps2-an385 -display none -serial none -monitor none -semihosting \
            -device "loader,file=$1,cpu-num=0"
    }
fi

# library NAME ARGUMENTS... makes libNAME.so.
library() { cc -shared -fPIC -o "lib$1.so" "${@:2}"; }
