//! x86-64 code for very large programs, and for very small stacks.

use crate::harness::*;

pub fn add(cases: &mut Cases) {
    cases.only_on("x86_64").needs("clang-22").unlike(&["lld"]).each(
        "large_code_and_data",
        DYNAMIC_PROGRAMS,
        |case| {
            case.write(
                "a.cc",
                "char zeros[3000000000], ones[100000] = {1};
            __attribute__((noinline)) void raise(int value) { throw value; }
            int main() {
                zeros[2999999999] = 41;
                try { raise(ones[0]); } catch (int one) { return zeros[2999999999] + one != 42; }
                return 1;
            }",
            );
            case.run("clangxx $FLAGS -mcmodel=large -c a.cc; clangxx $FLAGS a.o; run ./a.out");
        },
    );
    const CHECKS: &[Variant] = &[("small_frame", "-DSIZE=16"), ("large_frame", "-DSIZE=400 -fcf-protection")];
    cases.only_on("x86_64").unlike(&["bfd"]).each("a_split_stack_has_room_for_other_code", CHECKS, |case| {
        case.write("main.c", "int descend(int); int main(void) { return descend(3000) != 3000; }")
            .write(
                "descend.c",
                "int deep(void);
                int descend(int depth) {
                    volatile char frame[SIZE] = {0};
                    return depth ? deep() + descend(depth - 1) + frame[0] : 0;
                }",
            )
            .write(
                "deep.c",
                "int deep(void) { volatile char frame[200000]; for (int at = 199000; at >= 0; at -= 1000) frame[at] = 1; return frame[0]; }",
            );
        case.run("cc -c deep.c; cc -fsplit-stack -c main.c descend.c $FLAGS");
        case.run("RELINK_LOG=log cc main.o descend.o deep.o -fsplit-stack; run ./a.out");
        if case.has_updates {
            case.assert_linked(&[Full("code compiled with -fsplit-stack cannot be updated")]);
        }
    });
}
