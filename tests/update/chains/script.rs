//! The linker scripts that are added to a generated program's link. `runtime.c` prints what they lay out.

use super::program::PREFIX;
use fastrand::Rng;

/// What may stand between the start and the end of `.steps`. Its elements take 16 bytes, so these do too.
const STATEMENTS: [&str; 9] = [
    "KEEP(*(.steps.2))",
    "KEEP(*(.steps.3 .steps.1))",
    "KEEP(*(SORT(.steps.[01])))",
    "KEEP(*(SORT(.steps.*)))",
    "KEEP(*fast/*(.steps.*))",
    "KEEP(*slow/*(.steps.0 .steps.3))",
    "KEEP(*/unit2.o(.steps.*))",
    ". += 16;",
    "QUAD(SIZEOF(sized)) QUAD(0)",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Alias {
    None,
    ByOption,
    ByScript,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    statements: Vec<&'static str>,
    position: &'static str,
    /// What wraps the assignments that mark the bounds of `sized`.
    wrapper: &'static str,
    /// How the root function gets a second name.
    alias: Alias,
}

impl Script {
    pub fn new(random: &mut Rng) -> Self {
        let mut statements = STATEMENTS.to_vec();
        random.shuffle(&mut statements);
        statements.truncate(random.usize(..5));
        statements.insert(random.usize(..=statements.len()), "steps_middle = .;");
        Self {
            statements,
            position: random.choice(["AFTER .data", "BEFORE .data", "BEFORE .bss"]).unwrap(),
            wrapper: random.choice(["", "PROVIDE", "HIDDEN"]).unwrap(),
            alias: random.choice([Alias::None, Alias::ByOption, Alias::ByScript]).unwrap(),
        }
    }

    /// Each script's name and text.
    pub fn files(&self) -> [(&'static str, String); 2] {
        let steps = format!(
            "SECTIONS {{
  .steps : ALIGN(8) {{
    steps_start = .;
    {}
    KEEP(*(.steps.*))
    steps_end = .;
  }}
}} INSERT {};\n",
            self.statements.join("\n    "),
            self.position
        );
        let assign = |assignment| match self.wrapper {
            "" => format!("{assignment};\n"),
            wrapper => format!("{wrapper}({assignment});\n"),
        };
        let mut bounds =
            assign("sized_start = ADDR(sized)") + &assign("sized_end = ADDR(sized) + SIZEOF(sized)");
        bounds += "steps_limit = ADDR(.steps) + SIZEOF(.steps);\n";
        bounds += &format!("{PREFIX}sizes = SIZEOF(sized) * 1000 + SIZEOF(.steps);\n");
        if self.alias == Alias::ByScript {
            bounds += &format!("root_alias = {PREFIX}Root0;\n");
        }
        [("steps.ld", steps), ("bounds.ld", bounds)]
    }

    pub fn arguments(&self) -> Vec<String> {
        let alias = (self.alias == Alias::ByOption).then(|| format!("--defsym=root_alias={PREFIX}Root0"));
        ["--script=steps.ld".into(), "bounds.ld".into()].into_iter().chain(alias).collect()
    }
}
