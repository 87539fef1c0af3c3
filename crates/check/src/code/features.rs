//! Which CPU features code needs, beyond those of every x86-64.

use super::{decode, functions};
use iced_x86::{CpuidFeature, EncodingKind, Instruction, Mnemonic};
use relink_elf::inspect::{ElfFile, Symbol};
use std::fmt;

/// The features that compilers use unasked, given the option. Up to `AVX512F`, each implies
/// those before it.
const KNOWN: [(CpuidFeature, &str); 21] = [
    (CpuidFeature::SSE3, "SSE3"),
    (CpuidFeature::SSSE3, "SSSE3"),
    (CpuidFeature::SSE4_1, "SSE4.1"),
    (CpuidFeature::SSE4_2, "SSE4.2"),
    (CpuidFeature::AVX, "AVX"),
    (CpuidFeature::AVX2, "AVX2"),
    (CpuidFeature::AVX512F, "AVX-512F"),
    (CpuidFeature::AVX512VL, "AVX-512VL"),
    (CpuidFeature::AVX512BW, "AVX-512BW"),
    (CpuidFeature::AVX512DQ, "AVX-512DQ"),
    (CpuidFeature::AVX512CD, "AVX-512CD"),
    (CpuidFeature::AVX512_VBMI, "AVX-512VBMI"),
    (CpuidFeature::AVX512_VPOPCNTDQ, "AVX-512VPOPCNTDQ"),
    (CpuidFeature::FMA, "FMA"),
    (CpuidFeature::F16C, "F16C"),
    (CpuidFeature::POPCNT, "POPCNT"),
    (CpuidFeature::LZCNT, "LZCNT"),
    (CpuidFeature::BMI1, "BMI1"),
    (CpuidFeature::BMI2, "BMI2"),
    (CpuidFeature::MOVBE, "MOVBE"),
    (CpuidFeature::GFNI, "GFNI"),
];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Features {
    /// A bit for each row of `KNOWN`.
    bits: u32,
    /// SSE in its old encoding, which compilers never choose once AVX is allowed.
    has_legacy_sse: bool,
}

fn bit(feature: CpuidFeature) -> u32 {
    KNOWN.iter().position(|known| known.0 == feature).map_or(0, |row| 1 << row)
}

impl Features {
    pub fn of_function(file: &ElfFile, function: &Symbol) -> Self {
        Self::default().with_function(file, function)
    }

    pub fn of_file(file: &ElfFile) -> Self {
        functions(file).fold(Self::default(), |features, function| features.with_function(file, function))
    }

    fn with_function(self, file: &ElfFile, function: &Symbol) -> Self {
        decode(file, function).fold(self, |features, decoded| features.with(&decoded.instruction))
    }

    fn with(mut self, instruction: &Instruction) -> Self {
        // `tzcnt` is encoded as `rep bsf`, so compilers use it for every processor.
        if instruction.mnemonic() != Mnemonic::Tzcnt {
            self.bits |= instruction.cpuid_features().iter().fold(0, |bits, &feature| bits | bit(feature));
        }
        self.has_legacy_sse |= instruction.encoding() == EncodingKind::Legacy
            && (0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_xmm());
        self
    }

    pub fn is_empty(self) -> bool {
        self.bits == 0
    }

    /// Those of these features that code with `other` may run without.
    pub fn beyond(self, other: Self) -> Self {
        use CpuidFeature::*;
        let mut implied = other.bits;
        let wide = (bit(AVX512_VPOPCNTDQ) << 1) - bit(AVX512F);
        for (cause, effect) in [(wide, bit(AVX512F) | bit(FMA) | bit(F16C)), (bit(FMA) | bit(F16C), bit(AVX))]
        {
            implied |= if implied & cause != 0 { effect } else { 0 };
        }
        let chain = implied & ((bit(AVX512F) << 1) - 1);
        implied |= (chain + 1).next_power_of_two() - 1;
        implied |= if implied & bit(SSE4_2) != 0 { bit(POPCNT) } else { 0 };
        Self { bits: self.bits & !implied, has_legacy_sse: false }
    }

    /// Whether this code cannot have been compiled with the options that `needed` takes.
    pub fn rules_out(self, needed: Self) -> bool {
        let vector_extensions = (bit(CpuidFeature::F16C) << 1) - bit(CpuidFeature::AVX);
        self.has_legacy_sse && needed.bits & vector_extensions != 0
    }
}

impl fmt::Display for Features {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let present = KNOWN.iter().filter(|known| self.bits & bit(known.0) != 0).map(|known| known.1);
        out.write_str(&present.collect::<Vec<_>>().join(", "))
    }
}
