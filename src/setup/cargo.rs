//! `relink setup cargo`: names a script as Cargo's linker, which runs the old one under `relink build`.

use super::files::{quote, read, write};
use crate::{prefix, report};
use anyhow::{Context, Result, ensure};
use cargo_platform::{Cfg, Platform};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use toml_edit::{DocumentMut, Item, Table, TableLike};

const SCRIPT_PREFIX: &str = "relink-";

pub fn run() -> Result<()> {
    let here = env::current_dir().context("cannot find the current folder")?;
    let target = host_target()?;
    let folder = here.join(".cargo");
    let file = configuration_in(&folder);
    let mut configuration = parse(&file)?;

    // rustc chooses its arguments by the end of the linker's name, so the script's name ends alike.
    let driver = configured_driver(&here, &target)?.unwrap_or("cc".into());
    let name = format!("{SCRIPT_PREFIX}{}", driver.file_name().unwrap_or_default().display());
    let keys = ["target", &target];
    let table = keys.iter().try_fold(configuration.as_table_mut() as &mut dyn TableLike, subtable);
    let table = table.with_context(|| format!("{}: target.{target} is not a table", file.display()))?;
    *table.entry("linker").or_insert(Item::None) = toml_edit::value(format!(".cargo/{name}"));

    write(&folder.join(&name), &script(&driver)?, 0o755)?;
    write(&file, &configuration.to_string(), 0o644)?;
    report::line(report::GOOD, "wrote", format!("{} and {name} beside it", file.display()));
    Ok(())
}

/// A linker, unlike `rustflags`, holds for doctests too, and neither hides other flags nor yields to `RUSTFLAGS`.
fn script(driver: &Path) -> Result<String> {
    let (relink, driver) = (quote(&prefix::binary()?)?, quote(driver)?);
    Ok(format!(
        "#!/bin/sh\n# Written by `relink setup cargo`.\nexec {relink} build --quiet -- {driver} \"$@\"\n"
    ))
}

fn driver_in_script(script: &Path) -> Option<PathBuf> {
    let words = shlex::split(&read(script).ok()?)?;
    words.into_iter().skip_while(|word| word != "--").nth(1).map(PathBuf::from)
}

fn ask_rustc(question: &str) -> Result<String> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let answer = Command::new(&rustc)
        .arg(question)
        .output()
        .with_context(|| format!("cannot run {}", rustc.display()))?;
    let complaint = String::from_utf8_lossy(&answer.stderr);
    ensure!(answer.status.success(), "{} {question} failed: {}", rustc.display(), complaint.trim());
    Ok(String::from_utf8_lossy(&answer.stdout).into())
}

fn host_target() -> Result<String> {
    let version = ask_rustc("-vV")?;
    version.lines().find_map(|line| Some(line.strip_prefix("host: ")?.into())).context("rustc names no host")
}

/// The compiler that Cargo links with so far. The target's name counts before a `cfg(…)`, and then the
/// nearest configuration.
fn configured_driver(here: &Path, target: &str) -> Result<Option<PathBuf>> {
    let conditions: Vec<Cfg> = ask_rustc("--print=cfg")?.lines().flat_map(str::parse).collect();
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut found = Vec::new();
    for folder in here.ancestors().map(|folder| folder.join(".cargo")).chain(home) {
        let configuration = parse(&configuration_in(&folder))?;
        let targets = configuration.get("target").and_then(Item::as_table_like);
        for (key, table) in targets.into_iter().flat_map(TableLike::iter) {
            if key.parse::<Platform>().is_ok_and(|platform| platform.matches(target, &conditions))
                && let Some(linker) = table.get("linker").and_then(Item::as_str)
            {
                let base = if linker.contains('/') { folder.with_file_name("") } else { PathBuf::new() };
                found.push((key != target, base.join(linker)));
            }
        }
    }
    let Some((_, path)) = found.into_iter().min_by_key(|&(is_conditional, _)| is_conditional) else {
        return Ok(None);
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Some(match name.strip_prefix(SCRIPT_PREFIX) {
        Some(driver) => driver_in_script(&path).unwrap_or(driver.into()),
        None => path,
    }))
}

/// Cargo prefers the name without an extension.
fn configuration_in(folder: &Path) -> PathBuf {
    Some(folder.join("config")).filter(|path| path.is_file()).unwrap_or_else(|| folder.join("config.toml"))
}

fn parse(path: &Path) -> Result<DocumentMut> {
    read(path)?.parse().with_context(|| format!("cannot read {}", path.display()))
}

fn subtable<'a>(table: &'a mut dyn TableLike, key: &&str) -> Option<&'a mut dyn TableLike> {
    let mut empty = Table::new();
    empty.set_implicit(true);
    table.entry(key).or_insert(Item::Table(empty)).as_table_like_mut()
}
