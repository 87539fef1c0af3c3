//! What an object requires of the whole output, such as an executable stack or CPU features.

use relink_elf::arch::Arch;
use relink_elf::arch::settings::CpuSettings;
use relink_elf::properties::GnuProperties;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectProperties {
    pub gnu: GnuProperties,
    /// The output's `e_flags`.
    pub header_flags: u32,
    pub executable_stack: bool,
    /// It is marked `ELFOSABI_GNU`, as an object with ifuncs or unique symbols is. The output is then too.
    pub uses_gnu_extensions: bool,
    pub text_relocations: bool,
    /// In a shared library: it uses initial exec TLS, so the output is marked `DF_STATIC_TLS`.
    pub static_tls: bool,
    /// In a shared library: it reaches thread-locals through descriptors.
    pub tls_descriptors: bool,
    /// It was compiled with `-fsplit-stack`.
    pub splits_stack: bool,
    /// The libraries that it asks for, as by `#pragma comment(lib)`. See `model/named_libraries.rs`.
    pub libraries: Vec<Vec<u8>>,
    /// The format of its SFrame table, if it has one. The output's is the latest of them.
    pub sframe: Option<relink_elf::sframe::Format>,
}

impl ObjectProperties {
    pub fn add_libraries<'a>(&mut self, names: impl Iterator<Item = &'a [u8]>) {
        for name in names {
            if !self.libraries.iter().any(|known| known == name) {
                self.libraries.push(name.to_vec());
            }
        }
    }

    /// The properties of an output made of these objects.
    pub fn combine<'a>(arch: Arch, cpu: &CpuSettings, mut objects: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = objects.next().cloned().unwrap_or_default();
        for object in objects {
            all.executable_stack |= object.executable_stack;
            all.uses_gnu_extensions |= object.uses_gnu_extensions;
            all.text_relocations |= object.text_relocations;
            all.static_tls |= object.static_tls;
            all.tls_descriptors |= object.tls_descriptors;
            all.splits_stack |= object.splits_stack;
            all.sframe = all.sframe.max(object.sframe);
            all.add_libraries(object.libraries.iter().map(Vec::as_slice));
            all.gnu.combine(&object.gnu, |kind| arch.property_combination(kind));
        }
        arch.force_properties(cpu, &mut all.gnu);
        all.gnu.0.retain(|&(_, value)| value != 0);
        all
    }
}
