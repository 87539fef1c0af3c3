//! Relink as a user meets it: installed outside the checkout, under real build systems.

mod command;
mod installed;
mod systems;

use relink_testbed::{Project, Suite};
use std::process::ExitCode;

fn main() -> ExitCode {
    let mut suite = Suite::new(env!("CARGO_BIN_EXE_relink"));
    command::add(&mut suite);
    installed::add(&mut suite);
    systems::add(&mut suite);
    suite.run()
}

/// A program in two files that prints `answer 41`.
fn write_c_program(project: &Project) {
    let main =
        "#include <stdio.h>\nint answer(void);\nint main(void) { printf(\"answer %d\\n\", answer()); }\n";
    project.write("main.c", main).write("answer.c", "int answer(void) { return 41; }\n");
}
