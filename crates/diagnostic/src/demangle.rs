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
    // Without the prefix, the C function `f` would parse as the type `float`.
    if !name.starts_with(b"_Z") {
        return None;
    }
    let text = with_literal_suffixes(cpp_demangle::Symbol::new(name).ok()?.demangle().ok()?);
    // Version scripts spell these as binutils does: `vtable for T`, where the library has `{vtable(T)}`.
    for (library, binutils) in [("{vtable(", "vtable for "), ("{vtt(", "VTT for ")] {
        if let Some(class) = text.strip_prefix(library).and_then(|rest| rest.strip_suffix(")}")) {
            return Some(format!("{binutils}{class}"));
        }
    }
    for (library, binutils) in
        [("offset(", "non-virtual thunk to "), ("virtual offset(", "virtual thunk to ")]
    {
        let thunk =
            text.strip_prefix("{virtual override thunk({").and_then(|rest| rest.strip_prefix(library));
        if let Some((_, function)) = thunk.and_then(|rest| rest.strip_suffix(")}")?.split_once("}, ")) {
            return Some(format!("{binutils}{function}"));
        }
    }
    Some(text)
}

/// `array<int, (unsigned long)4>` becomes `array<int, 4ul>`.
fn with_literal_suffixes(mut text: String) -> String {
    let casts = [
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(unsigned int)", "u"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ];
    if !text.contains('<') {
        return text;
    }
    for (cast, suffix) in casts {
        let mut start = 0;
        while let Some(found) = text[start..].find(cast) {
            start += found;
            let after = start + cast.len();
            match text[after..].bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'-').count() {
                0 => start = after,
                digits => {
                    text.insert_str(after + digits, suffix);
                    text.replace_range(start..after, "");
                }
            }
        }
    }
    text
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
}
