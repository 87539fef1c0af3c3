//! The options that concern only one CPU.

use relink_diagnostic::Report;

/// Each is read by one CPU's module, and ignored for the others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuSettings {
    pub force_ibt: bool,
    pub force_shadow_stack: bool,
    pub ibt_plt: bool,
    pub mark_plt: bool,
    /// `None` leaves it to whether the C library has the version.
    pub gnu2_tls_tag: Option<bool>,
    pub cet_report: Report,
    /// `-z x86-64-baseline` is 1, and `-z x86-64-v4` is 4.
    pub isa_level: Option<u8>,
    /// Linear address masking.
    pub lam_u48: bool,
    pub lam_u57: bool,
    /// For objects that lack the first, and the second.
    pub lam_reports: [Report; 2],
    pub call_padding: Option<CallPadding>,
    pub indirect_extern_access: bool,
    pub force_bti: bool,
    pub bti_report: Report,
    /// `-z gcs`. The objects decide if it is `None`.
    pub guarded_stack: Option<bool>,
    pub guarded_stack_report: Option<Report>,
    pub pac_plt: bool,
    pub relative_thunks: bool,
    pub fix_erratum_843419: bool,
    pub fix_erratum_835769: bool,
    /// Objects whose build attributes disagree are linked all the same.
    pub allows_mismatch: bool,
    /// `--target1-rel`: the tables of constructors hold distances, and not addresses.
    pub relative_constructors: bool,
    /// `--target2`: how exception tables refer to the types that they catch.
    pub type_references: TypeReferences,
    /// `--no-merge-exidx-entries`.
    pub keeps_unwind_entries: bool,
    /// `--cmse-implib`: the import library lists only secure gateways.
    pub lists_only_gateways: bool,
    /// `--relax-gp` or `--no-relax-gp`.
    pub relax_global_pointer: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum TypeReferences {
    Absolute,
    #[default]
    Relative,
    ThroughGot,
}

/// `-z call-nop`: the byte that fills up a call through the GOT, once that is a direct call, which is shorter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallPadding {
    pub byte: u8,
    pub is_suffix: bool,
}
