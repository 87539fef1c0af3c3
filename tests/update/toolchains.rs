//! The ways in which a test program is built. Each is one command, which both compiles and links.

use crate::harness::{Case, Cases, Variant};

pub const GCC: Variant = ("gcc", "cc -g -fPIE -pie -ffunction-sections -fdata-sections -Wl,--gc-sections");
pub const CLANG: Variant = ("clang", "clang -g -fPIE -pie -ffunction-sections -Wl,--gc-sections");
pub const GCC_FIXED: Variant = ("fixed_O2_dwarf4", "cc -gdwarf-4 -O2 -fno-PIE -no-pie -Wl,--gc-sections");
pub const GCC_SHARED: Variant = ("shared", "cc -g -fPIC -shared -ffunction-sections -Wl,--gc-sections");
pub const GCC_STATIC: Variant = ("static", "cc -g -fno-PIE -static -ffunction-sections -Wl,--gc-sections");
pub const GCC_O2: Variant = ("gcc_O2", "cc -g -O2 -fPIE -pie -ffunction-sections -Wl,--gc-sections");
pub const CLANG_O2: Variant = ("clang_O2", "clang -g -gpubnames -gdwarf-aranges -O2 -fPIE -pie");
pub const CLANG_DWARF4: Variant =
    ("clang_O2_dwarf4", "clang -gdwarf-4 -gdwarf-aranges -O2 -fno-PIE -no-pie -Wl,--gc-sections");
pub const SPLIT_DWARF: Variant = ("split_dwarf", "cc -g -gsplit-dwarf -fPIE -pie -Wl,--gc-sections");

const ALL: &[Variant] = &[
    GCC_O2,
    CLANG,
    GCC_FIXED,
    GCC_SHARED,
    CLANG_O2,
    SPLIT_DWARF,
    ("version_script", "clang -g -O2 -fPIC -shared -Wl,--version-script=exports.map,--gc-sections"),
    CLANG_DWARF4,
    ("no_debug_info", "cc -fPIE -pie"),
    ("gcov", "cc -g --coverage -fPIE -pie -Wl,--gc-sections"),
    ("gcc_sanitizers", "cc -g -fsanitize=address,undefined -fPIE -pie -Wl,--gc-sections"),
    GCC_STATIC,
    ("static_pie", "cc -g -O2 -fPIE -static-pie -Wl,--gc-sections"),
    ("clang_sanitizer", "clang -g -fsanitize=address -fPIE -pie -ffunction-sections -Wl,--gc-sections"),
    ("clang_coverage", "clang -g -fprofile-instr-generate -fcoverage-mapping -fPIE -pie -Wl,--gc-sections"),
];

pub trait Toolchains {
    fn with(&mut self, name: &str, toolchains: &[Variant], body: fn(&Case));

    /// With every toolchain.
    fn everywhere(&mut self, name: &str, body: fn(&Case)) {
        self.with(name, &[&[GCC], ALL].concat(), body);
    }

    /// With gcc and one more toolchain, which differs from test to test, or with all on request.
    /// Those with a word from `unfit` in their command are left out.
    fn sampled(&mut self, name: &str, unfit: &[&str], body: fn(&Case)) {
        let is_fit = |(_, command): &Variant| !unfit.iter().any(|word| command.contains(word));
        let mut toolchains: Vec<_> = ALL.iter().copied().filter(is_fit).collect();
        if std::env::var("RELINK_TEST_TOOLCHAINS").as_deref() != Ok("all") {
            let turn = name.bytes().map(usize::from).sum::<usize>() % toolchains.len();
            toolchains = vec![toolchains[turn]];
        }
        toolchains.push(GCC);
        self.with(name, &toolchains, body);
    }
}

impl Toolchains for Cases {
    fn with(&mut self, name: &str, toolchains: &[Variant], body: fn(&Case)) {
        for &toolchain @ (_, command) in toolchains {
            if command.starts_with("clang") {
                self.needs("clang-22");
            }
            if command.contains("-fsanitize") || command.contains("-fprofile") {
                self.native();
            }
            self.each(name, &[toolchain], body);
        }
    }
}
