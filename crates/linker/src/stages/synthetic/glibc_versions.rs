//! The versions of glibc that stand for features of its dynamic linker, and that no symbol has.
//!
//! A module that relies on such a feature lists the version as needed. An older glibc lacks it, and so refuses the
//! module where it would otherwise run it wrongly.

use crate::config::LinkConfig;
use crate::model::properties::ObjectProperties;
use crate::stages::resolve::libraries::LibrarySummary;
use relink_elf::arch::PltStyle;

pub fn is_c_library(soname: &[u8]) -> bool {
    soname.starts_with(b"libc.so.")
}

/// Those that the output relies on. They are listed only if it needs one of glibc's numbered versions too.
pub fn relied_on(
    config: &LinkConfig,
    properties: &ObjectProperties,
    needed: &[&LibrarySummary],
) -> Vec<Vec<u8>> {
    let (arch, cpu) = (config.arch, &config.settings.cpu);
    let is_defined = |version: &[u8]| {
        needed.iter().flat_map(|library| &library.feature_versions).any(|own| own == version)
    };
    let relr = config.mode.packs_relative.then_some(&b"GLIBC_ABI_DT_RELR"[..]);
    let descriptors = arch.tls_descriptor_version().filter(|version| {
        properties.tls_descriptors && cpu.gnu2_tls_tag.unwrap_or_else(|| is_defined(version))
    });
    let marks = arch.plt_marks(cpu, PltStyle::default()).map(|marks| {
        let [own, older] = marks.versions;
        if is_defined(own) { own } else { older }
    });
    [relr, descriptors, marks].into_iter().flatten().map(<[u8]>::to_vec).collect()
}
