//! Symbol names as their authors wrote them.

/// Demangles a C++ or Rust name, keeping any `@VERSION`. Other names come back as they are.
pub fn demangle(name: &[u8]) -> String {
    let (name, version) = name.split_at(memchr::memchr(b'@', name).unwrap_or(name.len()));
    let demangled = demangle_rust(name).or_else(|| demangle_cxx(name));
    demangled.unwrap_or_else(|| String::from_utf8_lossy(name).into_owned())
        + &String::from_utf8_lossy(version)
}

/// `None` unless `name` is mangled by the Itanium C++ ABI.
pub fn demangle_cxx(name: &[u8]) -> Option<String> {
    crate::itanium::demangle(str::from_utf8(name).ok()?)
}

fn demangle_rust(name: &[u8]) -> Option<String> {
    let symbol = rustc_demangle::try_demangle(str::from_utf8(name).ok()?).ok()?;
    let without_hash = format!("{symbol:#}");
    // The legacy scheme is a subset of C++'s: only its hash tells them apart.
    let is_rust = name.starts_with(b"_R") || name.starts_with(b"_ZN") && without_hash != symbol.to_string();
    is_rust.then_some(without_hash)
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_of_each_language() {
        for (mangled, expected) in [
            ("f", "f"),
            ("_Z", "_Z"),
            ("_ZN2ns3addEii", "ns::add(int, int)"),
            ("_ZN2ns5countE", "ns::count"),
            ("_Z1fv@@V1", "f()@@V1"),
            ("_ZN1AILm4EE1fEl", "A<4ul>::f(long)"),
            ("_ZNH1A1fERS_", "A::f(this A&)"),
            ("_Z1fIJiRcEEvDpOT_", "void f<int, char&>(int&&, char&)"),
            ("_Z1fRA2_KcM1AKFPFviEcE", "f(char const (&) [2], void (* (A::*)(char) const)(int))"),
            ("_Z1fIiEDTplfp_Li1EET_", "decltype ({parm#1}+(1)) f<int>(int)"),
            (
                "_ZZ1fvENKUlTyT_T0_E_clIicEEDaS_S0_",
                "auto f()::{lambda<typename $T0>($T0, auto:2)#1}::operator()<int, char>(int, char) const",
            ),
            ("_ZTV5Shape", "vtable for Shape"),
            ("_ZTT5Shape", "VTT for Shape"),
            ("_ZTI5Shape", "typeinfo for Shape"),
            ("_ZThn8_N1A1fEv", "non-virtual thunk to A::f()"),
            ("_ZTv0_n24_N1A1fEv", "virtual thunk to A::f()"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvCs1234_5hello4main", "hello::main"),
        ] {
            assert_eq!(demangle(mangled.as_bytes()), expected);
        }
    }

    #[test]
    fn endless_names_stay_mangled() {
        let doubling: String =
            "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|id| format!("S_IS{id}_S{id}_E")).collect();
        for name in [
            format!("_Z1f{}i", "P".repeat(10_000)),
            format!("_ZN{}E", "1a".repeat(10_000)),
            format!("_Z1f1AIiE{doubling}"),
            "_Z1fIT_EvT_".into(),
        ] {
            assert_eq!(demangle(name.as_bytes()), name);
        }
    }
}
