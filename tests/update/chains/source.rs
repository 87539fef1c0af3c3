//! Writes a unit of a generated program as C or C++. The functions that it calls are in `runtime.c`.

use super::program::{Definition, Kind, Name, PREFIX, Place, Program, Unit};
use std::collections::BTreeSet;

const RUNTIME: &str = "typedef void (*action)(void);
int enter(const char *, int, int *);
void note(int), show(int *), walk(const action *), announce(int, int, const action *);
struct entry { int unit, stamp; const action *actions; };
";

pub fn render(program: &Program, number: usize) -> String {
    let unit = &program.units[number];
    let writer = Writer { unit, number };
    let mut names: BTreeSet<Name> = unit.definitions.values().flat_map(|it| &it.uses).copied().collect();
    // The header's definitions use only earlier ones.
    for (name, definition) in program.header.iter().rev() {
        if names.contains(name) {
            names.extend(&definition.uses);
        }
    }
    let (from_header, declared): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| name.kind.is_in_header());
    let declarations: String = declared.into_iter().map(|name| writer.declaration(name)).collect();
    let definitions: String =
        unit.definitions.iter().map(|(&name, it)| writer.definition(name, it)).collect();
    if !unit.is_cplusplus {
        return format!("{RUNTIME}{declarations}{definitions}");
    }
    let header: String =
        from_header.into_iter().map(|name| writer.copy(name, &program.header[&name])).collect();
    format!(
        "extern \"C\" {{\n{RUNTIME}{declarations}}}
#line 1 \"header.h\"
struct {PREFIX}Guard {{ __attribute__((noinline)) ~{PREFIX}Guard() {{ note(0); }} }};
{header}#line 100 \"unit{number}.cc\"
extern \"C\" {{\n{definitions}}}\n"
    )
}

struct Writer<'a> {
    unit: &'a Unit,
    number: usize,
}

impl Writer<'_> {
    fn attributes(&self, name: Name) -> String {
        let Some(definition) = self.unit.definitions.get(&name) else {
            return if self.unit.refers_weakly_to(name) {
                "__attribute__((weak)) ".into()
            } else {
                String::new()
            };
        };
        let weak = if definition.is_weak && name.kind != Kind::Common { "weak" } else { "" };
        let is_hidden = definition.is_hidden && self.unit.place != Place::SharedLibrary;
        format!("__attribute__(({weak}, {})) ", if is_hidden { "visibility(\"hidden\")" } else { "" })
    }

    fn declaration(&self, name: Name) -> String {
        let declarator = match name.kind {
            Kind::Data | Kind::Common => format!("int {name}[]"),
            Kind::ThreadLocal => format!("__thread int {name}[]"),
            Kind::Table => format!("action {name}[]"),
            _ => format!("void {name}(void)"),
        };
        format!("{}extern {declarator};\n", self.attributes(name))
    }

    fn statement(&self, name: Name) -> String {
        match name.kind {
            Kind::Data | Kind::Common | Kind::ThreadLocal => format!("show({name});"),
            Kind::Table => format!("walk({name});"),
            Kind::Thrower => format!("try {{ {name}(); }} catch (int stamp) {{ note(stamp); }}"),
            Kind::Template => format!("{name}<{}>();", name.number),
            Kind::Class => format!("{{ {name} object, *volatile pointer = &object; pointer->run(); }}"),
            _ if self.unit.refers_weakly_to(name) => format!("if ({name}) {name}();"),
            _ => format!("{name}();"),
        }
    }

    /// A function does its work only once, so that cycles end.
    fn body(&self, label: &str, flag: &str, stamp: u32, definition: &Definition) -> String {
        let filler = "sink = 0; ".repeat(definition.bulk);
        let uses: String = definition.uses.iter().map(|&name| self.statement(name) + " ").collect();
        format!(
            "static int {flag}; volatile int sink; {filler}if (enter({label}, {stamp}, &{flag})) {{ {uses}}}"
        )
    }

    fn definition(&self, name: Name, definition: &Definition) -> String {
        let (attributes, Definition { stamp, bulk, .. }) = (self.attributes(name), definition);
        let (unit, length) = (self.number, bulk + 1);
        let local = format!("{name}_unit{unit}");
        let body =
            self.body(&format!("\"{name} of {}\"", stamp % 3), &format!("{local}_done"), *stamp, definition);
        let actions: String = definition.uses.iter().map(|name| format!("{name}, ")).collect();
        let actions = format!("{{{actions}0}}");
        // Zeros go to .bss and .tbss.
        let value = if stamp % 3 == 0 { 0 } else { *stamp };
        let section = match name.kind {
            Kind::Step if stamp % 5 == 0 => "retain, section(\"sized\")".into(),
            Kind::Step => format!("section(\".steps.{}\")", stamp % 4),
            _ => "section(\"entries\")".to_owned(),
        };
        let text = match name.kind {
            Kind::Common if definition.is_weak => format!("{attributes}int {name}[{length}];"),
            Kind::Data | Kind::Common => format!("{attributes}int {name}[{length}] = {{{value}}};"),
            Kind::ThreadLocal => format!("{attributes}__thread int {name}[{length}] = {{{value}}};"),
            Kind::Table => format!("{attributes}action {name}[] = {actions};"),
            Kind::Constructor => format!(
                "static const action {local}_actions[] = {actions};
__attribute__((constructor{})) static void {local}(void) {{ announce({unit}, {stamp}, {local}_actions); }}",
                ["", "", "(200)", "(300)"][*stamp as usize % 4]
            ),
            Kind::Marker => format!(
                r#"__asm__(".pushsection .steps.{},\"aw\"\n.balign 8\n.{} {name}\n{name}:\n.popsection");"#,
                stamp % 4,
                if definition.is_weak { "weak" } else { "globl" }
            ),
            Kind::Entry | Kind::Step => format!(
                "static const action {local}_actions[] = {actions};
__attribute__((used, {section}, aligned(8))) static struct entry {local} = {{{unit}, {stamp}, {local}_actions}};"
            ),
            Kind::Thrower => format!(
                "{attributes}__attribute__((noinline)) void {name}() {{ {PREFIX}Guard guard; {body} throw {stamp}; }}"
            ),
            _ if stamp % 4 == 1 => format!(
                "__attribute__((noinline)) static void {local}(void) {{ {body} }}
{attributes}__attribute__((noinline)) void {name}(void) {{ {local}(); }}"
            ),
            _ => format!("{attributes}__attribute__((noinline)) void {name}(void) {{ {body} }}"),
        };
        text + "\n"
    }

    /// Copies in objects differ, to show which of them won. Those in members do not, since linkers
    /// may load members in any order.
    fn copy(&self, name: Name, definition: &Definition) -> String {
        let mark = if self.unit.place == Place::Object { self.number as u32 + 1 } else { 0 };
        let body = self.body("0", &format!("{name}_done"), definition.stamp * 10 + mark, definition);
        let text = match name.kind {
            Kind::Inline => format!("inline __attribute__((noinline)) void {name}() {{ {body} }}"),
            Kind::Template => format!("template <int> __attribute__((noinline)) void {name}() {{ {body} }}"),
            _ => {
                let others: String = (0..definition.bulk % 4)
                    .map(|n| format!("virtual void other{n}() {{ note({n}); }} "))
                    .collect();
                let run = format!("__attribute__((noinline)) virtual void run() {{ {body} }}");
                format!("struct {name} {{ int fields[{}]; {others}{run} }};", definition.bulk + 1)
            }
        };
        format!("#line {}\n{text}\n", name.kind as u8 * 2 + name.number)
    }
}
