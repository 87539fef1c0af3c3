//! GNU ld takes the start of a long option for the whole.
//!
//! Only its own names take part, so that `--start` stays `--start-group` although Relink has `--start-lib`.
//! Those that Relink lacks take part too, or else `-mri-script` would pass for `-m ri-script`.

/// The long options of GNU ld 2.44 for x86-64 and AArch64 ELF.
pub const GNU_NAMES: &str = "
    accept-unknown-input-arch add-needed allow-multiple-definition allow-shlib-undefined architecture
    as-needed assert audit auxiliary Bdynamic Bgroup Bno-symbolic Bshareable Bstatic Bsymbolic
    Bsymbolic-functions build-id call_shared check-sections compress-debug-sections
    copy-dt-needed-entries cref ctf-share-types ctf-variables dc default-imported-symver default-script
    default-symver defsym demangle depaudit dependency-file disable-linker-version
    disable-multiple-abs-defs disable-new-dtags discard-all discard-locals discard-none dn dp dT dy
    dynamic-linker dynamic-list dynamic-list-cpp-new dynamic-list-cpp-typeinfo dynamic-list-data EB
    eh-frame-hdr EL embedded-relocs emit-relocs enable-linker-version enable-new-dtags
    enable-non-contiguous-regions enable-non-contiguous-regions-warnings end-group entry error-execstack
    error-handling-script error-rwx-segments error-unresolved-symbols exclude-libs export-dynamic
    export-dynamic-symbol export-dynamic-symbol-list fatal-warnings filter fini fix-cortex-a53-835769
    fix-cortex-a53-843419 flto flto-partition force-exe-suffix force-group-allocation format fuse-ld
    gc-keep-exported gc-sections gpsize hash-size hash-style help ignore-unresolved-symbol image-base
    init just-symbols ld-generated-unwind-info library library-path Map map-whole-files max-cache-size
    mri-script nmagic no-accept-unknown-input-arch no-add-needed no-allow-shlib-undefined
    no-apply-dynamic-relocs no-as-needed no-check-sections no-copy-dt-needed-entries no-ctf-variables
    no-define-common no-demangle no-dynamic-linker no-eh-frame-hdr no-enum-size-warning
    no-error-execstack no-error-rwx-segments no-export-dynamic no-fatal-warnings no-gc-sections
    no-keep-memory no-ld-generated-unwind-info no-map-whole-files no-omagic no-pie no-print-gc-sections
    no-print-map-discarded no-print-map-locals no-relax no-rosegment no-strip-discarded no-undefined
    no-undefined-version no-warn-execstack no-warn-mismatch no-warn-rwx-segments no-warn-search-mismatch
    no-warnings no-wchar-size-warning no-whole-archive noinhibit-exec non_shared nostdlib oformat omagic
    orphan-handling out-implib output package-metadata pic-executable pic-veneer pie plugin plugin-opt
    plugin-save-temps pop-state print-gc-sections print-map print-map-discarded print-map-locals
    print-memory-usage print-output-format print-sysroot push-state qmagic Qy reduce-memory-overheads
    relax relocatable remap-inputs remap-inputs-file require-defined retain-symbols-file rosegment rpath
    rpath-link script section-ordering-file section-start shared soname sort-common sort-section
    spare-dynamic-tags split-by-file split-by-reloc start-group static stats strip-all strip-debug
    strip-discarded stub-group-size sysroot target-help task-link Tbss Tdata Tldata-segment trace
    trace-symbol traditional-format Trodata-segment Ttext Ttext-segment undefined undefined-version
    unique unresolved-symbols Ur verbose version version-exports-section version-script
    warn-alternate-em warn-common warn-constructors warn-execstack warn-execstack-objects
    warn-multiple-gp warn-once warn-rwx-segments warn-section-align warn-shared-textrel warn-textrel
    warn-unresolved-symbols whole-archive wrap";

/// The options that `start` may stand for. A name that only extends another of them is left out, as
/// `--export-dynamic-symbol` is for `--export-dyn`.
pub fn expansions(start: &[u8]) -> Vec<&'static str> {
    let names: Vec<_> =
        GNU_NAMES.split_ascii_whitespace().filter(|name| name.as_bytes().starts_with(start)).collect();
    let extends_another = |name: &str| names.iter().any(|&other| other != name && name.starts_with(other));
    names.iter().copied().filter(|name| !extends_another(name)).collect()
}
