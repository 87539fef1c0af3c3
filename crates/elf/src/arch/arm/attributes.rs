//! Merges `.ARM.attributes`, by the "Addenda to the ABI for the Arm Architecture".

use crate::attributes::{AttributeRules, AttributedFile, BuildAttributes, Form, Merged, Value};
use crate::records::*;
use relink_diagnostic::Diagnostic;
use std::collections::BTreeSet;

pub const RULES: AttributeRules =
    AttributeRules { section_type: SHT_ARM_ATTRIBUTES, segment_type: None, vendor: b"aeabi", form, merge };

/// The tags, without their prefix `Tag_`.
mod tag {
    pub const CPU_RAW_NAME: u64 = 4;
    pub const CPU_NAME: u64 = 5;
    pub const CPU_ARCH: u64 = 6;
    pub const CPU_ARCH_PROFILE: u64 = 7;
    pub const THUMB_ISA_USE: u64 = 9;
    pub const FP_ARCH: u64 = 10;
    pub const PCS_R9_USE: u64 = 14;
    pub const PCS_RW_DATA: u64 = 15;
    pub const PCS_RO_DATA: u64 = 16;
    pub const PCS_GOT_USE: u64 = 17;
    pub const PCS_WCHAR_T: u64 = 18;
    pub const FP_ROUNDING: u64 = 19;
    pub const FP_DENORMAL: u64 = 20;
    pub const FP_EXCEPTIONS: u64 = 21;
    pub const FP_USER_EXCEPTIONS: u64 = 22;
    pub const FP_NUMBER_MODEL: u64 = 23;
    pub const ALIGN_NEEDED: u64 = 24;
    pub const ALIGN_PRESERVED: u64 = 25;
    pub const ENUM_SIZE: u64 = 26;
    pub const HARD_FP_USE: u64 = 27;
    pub const VFP_ARGS: u64 = 28;
    pub const COMPATIBILITY: u64 = 32;
    pub const CPU_UNALIGNED_ACCESS: u64 = 34;
    pub const FP_HP_EXTENSION: u64 = 36;
    pub const FP_16BIT_FORMAT: u64 = 38;
    pub const DIV_USE: u64 = 44;
    pub const DSP_EXTENSION: u64 = 46;
    pub const MVE_ARCH: u64 = 48;
    pub const PAC_EXTENSION: u64 = 50;
    pub const BTI_EXTENSION: u64 = 52;
    pub const BTI_USE: u64 = 74;
    pub const PACRET_USE: u64 = 76;
}
use tag::*;

// The values of `CPU_ARCH`.
const V6T2: u64 = 8;
const V7: u64 = 10;
const V6_M: u64 = 11;
const V6S_M: u64 = 12;
const V7E_M: u64 = 13;
const V8_M_BASELINE: u64 = 16;
const V8_M_MAINLINE: u64 = 17;
const V8_1_M: u64 = 21;
/// Each has the instructions of those before it, except that the baseline lacks most of v7.
const ARCHITECTURES: [u64; 7] = [V6_M, V6S_M, V7, V7E_M, V8_M_BASELINE, V8_M_MAINLINE, V8_1_M];

const MICROCONTROLLER: u64 = b'M' as u64;

// The values of `VFP_ARGS`.
const IN_FP_REGISTERS: u64 = 1;
const EITHER_WAY: u64 = 3;

fn form(tag: u64) -> Form {
    match tag {
        CPU_RAW_NAME | CPU_NAME => Form::Text,
        COMPATIBILITY => Form::FlaggedText,
        _ if tag > COMPATIBILITY && tag % 2 == 1 => Form::Text,
        _ => Form::Number,
    }
}

/// Whether the CPU has `movw` and `movt`.
pub fn has_wide_moves(attributes: &BuildAttributes) -> bool {
    has_wide_loads(attributes) || attributes.number(CPU_ARCH) == V8_M_BASELINE
}

/// Whether the CPU has `ldr.w`, and the rest of Thumb-2.
pub fn has_wide_loads(attributes: &BuildAttributes) -> bool {
    matches!(attributes.number(CPU_ARCH), V7 | V7E_M | V8_M_MAINLINE | V8_1_M)
}

/// Whether an indirect jump may have to land on a `bti`.
pub fn enforces_branch_targets(attributes: &BuildAttributes) -> bool {
    attributes.number(BTI_EXTENSION) != 0
}

/// Whether a file is for Cortex-M. `None` if it names no profile, as code for any Thumb CPU does.
fn is_for_cortex_m(file: &AttributedFile) -> Option<bool> {
    match (file.attributes.number(CPU_ARCH), file.attributes.number(CPU_ARCH_PROFILE)) {
        (..=V7, 0) => None,
        (V7, profile) => Some(profile == MICROCONTROLLER),
        (architecture, _) => Some(ARCHITECTURES.contains(&architecture)),
    }
}

fn merge(files: &[AttributedFile]) -> Result<Merged, Diagnostic> {
    let files: Vec<_> = files.iter().filter(|file| !file.attributes.tags.is_empty()).collect();
    let has_cortex_m = files.iter().any(|file| is_for_cortex_m(file) == Some(true));
    if let Some(file) = files.iter().find(|file| !is_for_cortex_m(file).unwrap_or(has_cortex_m)) {
        let cause = "it is not for Cortex-M, and no other 32-bit Arm CPU is supported";
        return Err(Diagnostic::error(format!("{}: {cause}", file.name))
            .with_hint("for Cortex-M, pass the same -mcpu when compiling and when linking"));
    }
    let mut merged = Merged::default();
    let tags: BTreeSet<u64> = files.iter().flat_map(|file| file.attributes.tags.keys().copied()).collect();
    for tag in tags.into_iter().chain([CPU_ARCH_PROFILE, DSP_EXTENSION]) {
        let value = merged_value(tag, &files).filter(|value| *value != Value::Number(0));
        merged.attributes.tags.extend(value.map(|value| (tag, value)));
    }
    merged.mismatches.extend(float_mismatch(&files));
    let is_hard = merged.attributes.number(VFP_ARGS) == IN_FP_REGISTERS;
    merged.attributes.flags =
        EF_ARM_EABI_VER5 | if is_hard { EF_ARM_ABI_FLOAT_HARD } else { EF_ARM_ABI_FLOAT_SOFT };
    Ok(merged)
}

/// The least architecture that runs all the files.
fn architecture(files: &[&AttributedFile]) -> u64 {
    let given = || files.iter().map(|file| file.attributes.number(CPU_ARCH));
    let has = |wanted| given().any(|given| given == wanted || (given, wanted) == (V6T2, V7));
    match ARCHITECTURES.into_iter().rfind(|&architecture| has(architecture)).unwrap_or(V6_M) {
        V8_M_BASELINE if has(V7) || has(V7E_M) => V8_M_MAINLINE,
        latest => latest,
    }
}

/// Whether it matters to a file how floating-point arguments are passed.
fn passes_floats(attributes: &BuildAttributes) -> bool {
    attributes.number(FP_NUMBER_MODEL) != 0 && attributes.number(VFP_ARGS) != EITHER_WAY
}

fn merged_value(tag: u64, files: &[&AttributedFile]) -> Option<Value> {
    let all = || files.iter().map(|file| &file.attributes);
    let numbers = || all().map(|attributes| attributes.number(tag));
    let number = match tag {
        CPU_RAW_NAME | CPU_NAME => {
            let architecture = architecture(files);
            return all()
                .find(|attributes| attributes.number(CPU_ARCH) == architecture)?
                .tags
                .get(&tag)
                .cloned();
        }
        CPU_ARCH => architecture(files),
        CPU_ARCH_PROFILE => files.first().map(|_| MICROCONTROLLER)?,
        // v7E-M has the DSP instructions, which later architectures make optional.
        DSP_EXTENSION if architecture(files) > V7E_M && all().any(|own| own.number(CPU_ARCH) == V7E_M) => 1,
        // From 3 on, each version has an odd number for 32 registers and the next for 16.
        FP_ARCH => {
            let has_32 = numbers().any(|version| version >= 3 && version % 2 == 1);
            numbers().max().map(|latest| if has_32 { (latest - 1) | 1 } else { latest })?
        }
        // 1 is single precision only, and 0 is all that the FPU has.
        HARD_FP_USE => all().filter(|own| own.number(FP_ARCH) != 0).all(|own| own.number(tag) == 1).into(),
        VFP_ARGS => all().find(|own| passes_floats(own)).map(|own| own.number(tag)).or(numbers().max())?,
        // For these, 1 asks more than 2.
        FP_DENORMAL | ALIGN_NEEDED => numbers().max_by_key(|&value| (value > 2, value == 1, value))?,
        // For this, 1 forbids what 0 allows.
        DIV_USE => numbers().max_by_key(|&value| (value != 1, value))?,
        // What any file needs, the program needs.
        THUMB_ISA_USE | PCS_GOT_USE | FP_ROUNDING | FP_EXCEPTIONS | FP_USER_EXCEPTIONS | FP_NUMBER_MODEL
        | CPU_UNALIGNED_ACCESS | FP_HP_EXTENSION | DSP_EXTENSION | MVE_ARCH | PAC_EXTENSION
        | BTI_EXTENSION => numbers().max()?,
        // The program promises only what every file does.
        PCS_RW_DATA | PCS_RO_DATA | ALIGN_PRESERVED | BTI_USE | PACRET_USE => numbers().min()?,
        // Zero says that the file has no use for the choice.
        PCS_R9_USE | PCS_WCHAR_T | ENUM_SIZE | FP_16BIT_FORMAT => numbers().find(|&value| value != 0)?,
        _ => {
            let first = all().next()?.tags.get(&tag)?;
            return all().all(|attributes| attributes.tags.get(&tag) == Some(first)).then(|| first.clone());
        }
    };
    Some(Value::Number(number))
}

fn float_mismatch(files: &[&AttributedFile]) -> Option<Diagnostic> {
    let convention = |file: &AttributedFile| file.attributes.number(VFP_ARGS);
    let mut passing = files.iter().filter(|file| passes_floats(&file.attributes));
    let first = passing.next()?;
    let other = passing.find(|file| convention(file) != convention(first))?;
    let describe = |file: &AttributedFile| {
        let way = match convention(file) {
            0 => "in integer registers (-mfloat-abi=soft or softfp)",
            IN_FP_REGISTERS => "in FPU registers (-mfloat-abi=hard)",
            _ => "in its toolchain's own way",
        };
        format!("{} passes floats {way}", file.name)
    };
    let error = Diagnostic::error(format!("{} and {} have different float ABIs", first.name, other.name));
    let hint = "pass the same -mfloat-abi when compiling every file and when linking";
    Some(error.with_note(describe(first)).with_note(describe(other)).with_hint(hint))
}
