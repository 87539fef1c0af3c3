//! Expressions, with `.text` at 0x1010 and the location counter at 0x1034.

use super::*;

const TEXT: SectionStart = SectionStart { id: 7, address: 0x1010 };

struct Layout(Registers<'static>);

fn layout(is_inside: bool, is_final: bool) -> Layout {
    Layout(Registers {
        is_final,
        dot: 0x1034,
        current: is_inside.then_some(TEXT),
        nearby: Some(TEXT),
        max_page_size: 0x10000,
        common_page_size: 0x1000,
        ..Registers::default()
    })
}

impl Environment for Layout {
    fn registers(&self) -> &Registers<'_> {
        &self.0
    }
    fn script_symbol(&self, _: &str) -> Option<Value> {
        None
    }
    fn input_symbol(&self, name: &str) -> Option<Value> {
        match name {
            "start" => Some(Value::in_section(TEXT, 0x1014)),
            "eight" => Some(Value::absolute(8)),
            _ => None,
        }
    }
    fn section(&self, name: &str) -> Option<SectionPlacement> {
        (name == ".text").then_some(SectionPlacement {
            start: TEXT,
            load_address: 0x9000,
            size: 0x24,
            alignment: 16,
        })
    }
    fn region(&self, name: &str) -> Option<(u64, u64)> {
        (name == "RAM").then_some((0x4000, 0x100))
    }
    fn size_of_headers(&self) -> u64 {
        64
    }
}

fn assign(text: &str, is_inside: bool) -> Result<Value> {
    parse_defsym(format!("x={text}").as_bytes())?.evaluate(&mut layout(is_inside, true))
}

#[test]
fn arithmetic() {
    for (text, expected) in [
        ("1 + 2 * 3 << 1 | 1", 15),
        ("10 - 3 - 2", 5),
        ("010 + 10h + 11b + $10 + 1K + 0x1M", 8 + 16 + 3 + 16 + 1024 + (1 << 20)),
        ("-7 / 2", -3),
        ("1 < 2 == 1 && !0", 1),
        ("DEFINED(other) ? other : DEFINED(eight) ? 2 : 3", 2),
        ("ALIGN(10, 6) + MAX(1, 2) + MIN(1, 2) + LOG2CEIL(5) + LOG2CEIL(0)", 18),
        ("ORIGIN(RAM) + LENGTH(RAM)", 0x4100),
        ("LOADADDR(.text) + SIZEOF(.text) + ALIGNOF(.text)", 0x9034),
        ("SEGMENT_START(\"text-segment\", 0x100) + SIZEOF_HEADERS", 0x140),
    ] {
        assert_eq!(assign(text, false), Ok(Value::absolute(i64::cast_unsigned(expected))), "{text}");
    }
}

#[test]
fn what_values_are_relative_to() {
    let (absolute, relative) = (Value::absolute, |address| Value::in_section(TEXT, address));
    let near = |address| Value { address, base: crate::Base::Near(TEXT) };
    for (text, outside, inside) in [
        ("4", absolute(4), relative(0x1014)),
        ("eight", absolute(8), relative(0x1018)),
        ("start + 4", relative(0x1018), relative(0x1018)),
        (". + eight", near(0x103c), relative(0x103c)),
        (". - start", absolute(0x20), relative(0x1030)),
        ("ABSOLUTE(. - start)", absolute(0x20), absolute(0x20)),
        ("ALIGN(0x100)", near(0x1100), relative(0x1100)),
        ("(. + 0xff) & ~0xff", near(0x1100), relative(0x1110)),
        ("ADDR(.text) + SIZEOF(.text)", relative(0x1034), relative(0x1034)),
        ("DATA_SEGMENT_ALIGN(CONSTANT(MAXPAGESIZE), 0x1000)", near(0x11034), relative(0x11034)),
        ("DATA_SEGMENT_RELRO_END(24, .)", near(0x1fe8), relative(0x1fe8)),
    ] {
        assert_eq!(
            [false, true].map(|is_inside| assign(text, is_inside).unwrap()),
            [outside, inside],
            "{text}"
        );
    }
}

#[test]
fn failures_wait_for_the_last_pass() {
    for (text, expected) in [
        ("later", "undefined symbol in expression: later"),
        ("ADDR(.none)", "undefined section in expression: .none"),
        ("ORIGIN(ROM)", "undefined memory region: ROM"),
        ("x * 2", "undefined symbol in expression: x"),
        ("1 % 0", "division by zero"),
        ("ASSERT(0, \"too big\")", "too big"),
    ] {
        assert!(headline(assign(text, false)).ends_with(expected), "{text}");
        let early = parse_defsym(format!("x={text}").as_bytes()).unwrap().evaluate(&mut layout(false, false));
        assert_eq!(early, Ok(Value::absolute(0)));
    }
}

#[test]
fn extreme_operands_never_panic() {
    let operands = ["0", "-1", "(1 << 63)", "64", ".", "start"];
    let forms = [
        "a + b",
        "a - b",
        "a * b",
        "a / b",
        "a % b",
        "a << b",
        "a >> b",
        "ALIGN(a, b)",
        "LOG2CEIL(a)",
        "DATA_SEGMENT_ALIGN(a, b)",
    ];
    for (form, a, b) in
        forms.iter().flat_map(|form| operands.map(|a| operands.map(|b| (form, a, b)))).flatten()
    {
        let text = form.replace('a', a).replace('b', b);
        assert_eq!(assign(&text, true).is_err(), b == "0" && form.contains(['/', '%']), "{text}");
    }
}
