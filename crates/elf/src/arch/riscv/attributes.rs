//! Merges `e_flags` and `.riscv.attributes`, and finds the objects that cannot work together.

use super::isa::Isa;
use crate::attributes::{AttributeRules, AttributedFile, BuildAttributes, Form, Merged, Value};
use crate::records::*;
use relink_diagnostic::Diagnostic;

const PT_RISCV_ATTRIBUTES: u32 = 0x7000_0003;

pub const RULES: AttributeRules = AttributeRules {
    section_type: SHT_RISCV_ATTRIBUTES,
    segment_type: Some(PT_RISCV_ATTRIBUTES),
    vendor: b"riscv",
    form: |tag| if tag % 2 == 1 { Form::Text } else { Form::Number },
    merge,
};

// The tags, without their prefix `Tag_RISCV_`.
const STACK_ALIGN: u64 = 4;
const ARCH: u64 = 5;
const UNALIGNED_ACCESS: u64 = 6;
const PRIV_SPEC: [u64; 3] = [8, 10, 12];
const ATOMIC_ABI: u64 = 14;
const X3_REG_USAGE: u64 = 16;

/// The atomics ABI that works with both of the others.
const A6S: u64 = 2;
/// The use of x3 that does not work even with objects that say nothing of it.
const TEMPORARY: u64 = 3;

const SAME_ABI: &str = "pass the same -march and -mabi when compiling and when linking";

/// Whether no object has another use for `gp`.
pub fn allows_global_pointer(attributes: &BuildAttributes) -> bool {
    attributes.number(X3_REG_USAGE) <= 1
}

/// The size of the shortest instruction. Shrinking moves code by a multiple of it.
pub fn instruction_alignment(flags: u32) -> u64 {
    if flags & EF_RISCV_RVC != 0 { 2 } else { 4 }
}

struct Merger<'a> {
    files: &'a [AttributedFile<'a>],
    merged: Merged,
}

fn merge(files: &[AttributedFile]) -> Result<Merged, Diagnostic> {
    const KNOWN_FLAGS: u32 = EF_RISCV_RVC | EF_RISCV_FLOAT_ABI | EF_RISCV_RVE | EF_RISCV_TSO | 0xff00_0000;
    for AttributedFile { name, attributes, .. } in files {
        if attributes.flags & !KNOWN_FLAGS != 0 {
            let flags = attributes.flags;
            return Err(Diagnostic::error(format!("{name}: its ABI (e_flags {flags:#x}) is not supported")));
        }
        // A tool may pass over a tag that it does not know only if bit 6 is set.
        let is_known =
            |tag: u64| tag == ARCH || tag.is_multiple_of(2) && (STACK_ALIGN..=X3_REG_USAGE).contains(&tag);
        if let Some(tag) = attributes.tags.keys().find(|&&tag| !is_known(tag) && tag & 64 == 0) {
            return Err(Diagnostic::error(format!("{name}: its attribute {tag} is not supported")));
        }
    }
    let mut merger = Merger { files, merged: Merged::default() };
    merger.merge_flags();
    merger.merge_numbers();
    merger.merge_extensions()?;
    Ok(merger.merged)
}

impl Merger<'_> {
    /// The value that the first file to have one has. A file with another is a mismatch.
    fn agree(
        &mut self,
        value_of: impl Fn(&AttributedFile) -> Option<u64>,
        show: fn(u64) -> String,
    ) -> Option<u64> {
        let mut values = self.files.iter().filter_map(|file| Some((file.name, value_of(file)?)));
        let (first, expected) = values.next()?;
        if let Some((name, value)) = values.find(|&(_, value)| value != expected) {
            let headline = format!("{name}: it uses {}, but {first} uses {}", show(value), show(expected));
            self.merged.mismatches.push(Diagnostic::error(headline).with_hint(SAME_ABI));
        }
        Some(expected)
    }

    fn set(&mut self, tag: u64, value: Option<u64>) {
        let value = value.filter(|&value| value != 0);
        self.merged.attributes.tags.extend(value.map(|value| (tag, Value::Number(value))));
    }

    fn merge_flags(&mut self) {
        let bits = |mask: u32| {
            move |file: &AttributedFile| file.has_code.then_some(u64::from(file.attributes.flags & mask))
        };
        let float = self.agree(bits(EF_RISCV_FLOAT_ABI), |abi| {
            format!("the {}-float ABI", ["soft", "single", "double", "quad"][abi as usize >> 1])
        });
        let reduced = self.agree(bits(EF_RISCV_RVE), |is_reduced| {
            if is_reduced == 0 { "the ABI for 32 registers" } else { "the ABI for 16 registers (RVE)" }.into()
        });
        let any = self.files.iter().fold(0, |any, file| any | file.attributes.flags);
        self.merged.attributes.flags = match float.zip(reduced) {
            Some((float, reduced)) => any & !(EF_RISCV_FLOAT_ABI | EF_RISCV_RVE) | (float | reduced) as u32,
            None => any,
        };
    }

    fn merge_numbers(&mut self) {
        let files = self.files;
        let given = |tag: u64| {
            move |file: &AttributedFile| Some(file.attributes.number(tag)).filter(|&value| value != 0)
        };
        let largest = |tag: u64| files.iter().filter_map(given(tag)).max();

        let stack = self.agree(given(STACK_ALIGN), |bytes| format!("a stack alignment of {bytes} bytes"));
        self.set(STACK_ALIGN, stack);
        self.set(UNALIGNED_ACCESS, largest(UNALIGNED_ACCESS));

        let show_atomics = |abi| match abi {
            1 => "the atomics ABI A6C".into(),
            3 => "the atomics ABI A7".into(),
            _ => format!("the atomics ABI {abi}"),
        };
        let atomics = self.agree(|file| given(ATOMIC_ABI)(file).filter(|&abi| abi != A6S), show_atomics);
        self.set(ATOMIC_ABI, atomics.or(largest(ATOMIC_ABI)));

        let is_exclusive = largest(X3_REG_USAGE) >= Some(TEMPORARY);
        let usage = |file: &AttributedFile| {
            given(X3_REG_USAGE)(file).or((is_exclusive && file.has_code).then_some(0))
        };
        self.agree(usage, |usage| {
            let uses = ["a fixed register", "the global pointer", "the shadow stack pointer", "a temporary"];
            uses.get(usage as usize)
                .map_or(format!("x3 as platform register {usage}"), |name| format!("x3 as {name}"))
        });
        self.set(X3_REG_USAGE, largest(X3_REG_USAGE));

        // Libraries are marked with whichever version was current. Only 1.9 numbers its registers differently.
        let version = |file: &AttributedFile| {
            Some(PRIV_SPEC.map(|tag| file.attributes.number(tag))).filter(|version| *version != [0; 3])
        };
        self.agree(
            |file| version(file).map(|version| u64::from(version < [1, 10, 0])),
            |is_old| {
                format!(
                    "{} privileged specification",
                    if is_old == 1 { "version 1.9 of the" } else { "a later" }
                )
            },
        );
        let latest = files.iter().filter_map(version).max().unwrap_or_default();
        PRIV_SPEC.into_iter().zip(latest).for_each(|(tag, number)| self.set(tag, Some(number)));
    }

    fn merge_extensions(&mut self) -> Result<(), Diagnostic> {
        // Most files have the same string, so only the first with each is read.
        let mut seen = std::collections::BTreeSet::new();
        let mut each = Vec::new();
        for AttributedFile { name, attributes, .. } in self.files {
            let Some(text) = attributes.text(ARCH).filter(|&text| seen.insert(text)) else { continue };
            let malformed =
                || Diagnostic::error(format!("{name}: cannot read its ISA string {}", text.escape_ascii()));
            each.push((name, Isa::parse(text).ok_or_else(malformed)?));
        }
        let Some((first, Isa { width, .. })) = each.first() else { return Ok(()) };
        let mut all = Isa::default();
        all.width = *width;
        let mut mismatch =
            |headline| self.merged.mismatches.push(Diagnostic::error(headline).with_hint(SAME_ABI));
        for (name, isa) in &each {
            if isa.width != all.width {
                mismatch(format!("{name}: it is for RV{}, but {first} is for RV{width}", isa.width));
            }
            all.add(isa);
        }
        if let Some(conflict) = all.conflict() {
            let user = |extension: &&str| {
                let (name, _) = each.iter().find(|(_, isa)| isa.has(extension))?;
                Some(format!("{extension} in {name}"))
            };
            let users: Vec<_> = conflict.iter().filter_map(user).collect();
            mismatch(format!("no CPU has all of these extensions: {}", users.join(", ")));
        }
        self.merged.attributes.tags.insert(ARCH, Value::Text(all.to_string().into()));
        Ok(())
    }
}
