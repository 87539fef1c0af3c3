//! What an object asks of the program as a whole.

use relink_elf::arch::Arch;
use relink_elf::arch::settings::CpuSettings;
use relink_elf::properties::GnuProperties;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectProperties {
    pub gnu: GnuProperties,
    pub executable_stack: bool,
    /// Ifuncs or unique symbols.
    pub uses_gnu_extensions: bool,
    pub text_relocations: bool,
    /// It reaches thread-locals by their offset from the thread pointer.
    pub static_tls: bool,
}

impl ObjectProperties {
    /// The traits of a program made of these objects.
    pub fn combine<'a>(arch: Arch, cpu: &CpuSettings, mut objects: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = objects.next().cloned().unwrap_or_default();
        for object in objects {
            all.executable_stack |= object.executable_stack;
            all.uses_gnu_extensions |= object.uses_gnu_extensions;
            all.text_relocations |= object.text_relocations;
            all.static_tls |= object.static_tls;
            all.gnu.combine(&object.gnu, |kind| arch.property_combination(kind));
        }
        arch.force_properties(cpu, &mut all.gnu);
        all.gnu.0.retain(|&(_, value)| value != 0);
        all
    }
}
