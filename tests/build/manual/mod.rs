//! Runs the examples of README.md and docs/, straight from the pages, each section in an empty folder.

mod pages;
mod scenes;

use crate::projects::INSTALL;
use anyhow::{Context, Result, ensure};
use pages::Section;
use relink_testbed::{Project, Suite};
use scenes::{RUN_BY_SCRIPTS, SCENES, Scene};
use std::fs;
use std::path::Path;

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn add(suite: &mut Suite) {
    let docs = fs::read_dir(checkout().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut names = Vec::new();
    for page in
        docs.filter(|page| page.extension() == Some("md".as_ref())).chain([checkout().join("README.md")])
    {
        for section in pages::sections(&fs::read_to_string(&page).unwrap()) {
            let name = format!("{}::{}", page.file_stem().unwrap().display(), section.heading);
            let scene = SCENES.iter().find(|scene| scene.section == name).unwrap_or(&Scene::EMPTY);
            suite.test(format!("manual::{name}"), scene.needs, move |project| {
                follow(project, &section, scene).unwrap()
            });
            names.push(name);
        }
    }

    suite.test("manual::every_scene_has_its_section", &[], move |_| {
        SCENES
            .iter()
            .for_each(|scene| assert!(names.iter().any(|name| name == scene.section), "{}", scene.section));
    });

    for (name, page) in [
        ("a_failed_command", "```sh\nfalse && true\ntrue\n```"),
        ("other_output", "```console\n$ echo a\nb\n```"),
        ("a_file_that_no_command_follows", "```c\n// a.c\n```"),
        ("a_block_of_no_kind", "    true\n\n```sh\ntrue\n```"),
    ] {
        suite.test(format!("manual::refuses::{name}"), &[], move |project| {
            assert!(follow(project, &pages::sections(page)[0], &Scene::EMPTY).is_err());
        });
    }
}

fn follow(project: &Project, section: &Section, scene: &Scene) -> Result<()> {
    (scene.write)(project);
    for (name, text) in &section.files {
        let name = name.as_deref().or(scene.fragment);
        project.write(
            name.with_context(|| format!("this block is neither run nor marked `text`:\n{text}"))?,
            text,
        );
    }
    ensure!(!section.commands.is_empty() || !scene.after.is_empty(), "no command uses this section's files");

    let mut example = String::new();
    for (number, command) in section.commands.iter().enumerate() {
        // `set -e` passes over a failure before `&&`.
        let lines = command.script.lines().filter(|line| !is_run_by_a_script(line));
        let script = Vec::from_iter(lines).join("\n").replace(" && ", "; ");
        example += &match command.output {
            Some(_) => format!("{{ {script}\n}} > .home/output{number} 2>&1 || true\n"),
            None => script + "\n",
        };
    }
    let modes = r#"modes() { cut -d '"' -f 8 "$RELINK_LOG" | xargs; }"#;
    let Scene { before, after, .. } = scene;
    // A permanent set-up must quote the paths that `relink print` gives.
    let is_set_up = scene.section.starts_with("build-systems::");
    let data = if is_set_up { r#"export XDG_DATA_HOME="$XDG_DATA_HOME/a user""# } else { "" };
    let script = format!("{modes}\n{data}\nexample() {{ :\n{example}}}\n{before}\nexample\n{after}");
    let outcome = project.attempt(&format!("{INSTALL}trap 'echo \"failed: $BASH_COMMAND\"' EXIT\n{script}"));
    ensure!(outcome.code == Some(0), "{}", outcome.stdout);

    for (number, command) in section.commands.iter().enumerate() {
        if let Some(expected) = &command.output {
            let printed = project.read(&format!(".home/output{number}"));
            ensure!(steady(&printed) == steady(expected), "`{}` printed\n{printed}", command.script);
        }
    }
    Ok(())
}

fn is_run_by_a_script(line: &str) -> bool {
    let command = line.split('#').next().unwrap().trim();
    RUN_BY_SCRIPTS.iter().any(|&(listed, script)| {
        listed == command && fs::read_to_string(checkout().join(script)).unwrap().contains(command)
    })
}

/// The words of an output, but for addresses and times.
fn steady(output: &str) -> Vec<&str> {
    let varies = |word: &str| {
        // On a busy machine even the unit of a time does.
        ["ms:", "s:"].contains(&word)
            || word.starts_with("0x")
            || word.contains('.') && word.trim_matches('[').parse::<f64>().is_ok()
    };
    output.split_whitespace().filter(|word| !varies(word)).collect()
}
