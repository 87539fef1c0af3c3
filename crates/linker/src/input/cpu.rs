//! Decides which CPU a link is for.

use super::locate::Inputs;
use super::{Format, InputFile, archive, cpu_of};
use crate::options::{ImageFormat, Settings};
use relink_diagnostic::{Error, Result};
use relink_elf::arch::Arch;
use relink_script::Command;

/// The link's CPU. The inner error says why Relink does not support it, in which case another linker may.
pub fn choose_arch(settings: &Settings, inputs: &Inputs) -> Result<Result<Arch, String>> {
    let named = match named_arches(settings, &inputs.commands) {
        Ok(named) => named,
        Err(reason) => return Ok(Err(reason)),
    };
    let given = match &settings.emulation {
        Some(name) => {
            Some(Arch::from_emulation(name).ok_or_else(|| format!("the emulation {name} is not supported")))
        }
        None => arch_of_inputs(inputs)?,
    };
    let chosen = given.unwrap_or_else(|| {
        let arch = named.first().map(|&(_, arch)| arch).or(Arch::host());
        arch.ok_or_else(|| "no input names a CPU: pass -m".to_owned())
    });
    if let Ok(arch) = chosen
        && let Some((name, _)) = named.iter().find(|&&(name, _)| !is_named(arch, name))
    {
        return Err(Error::new(format!("the output is to be {name}, but the link is for {}", arch.name())));
    }
    Ok(chosen)
}

/// What `--oformat`, `OUTPUT_FORMAT` and `OUTPUT_ARCH` name.
fn named_arches<'a>(settings: &'a Settings, commands: &'a [Command]) -> Result<Vec<(&'a str, Arch)>, String> {
    let in_scripts = commands.iter().filter_map(|command| match command {
        Command::OutputFormat(name) if ImageFormat::named(name).is_none() => Some(("format", name)),
        Command::OutputArch(name) => Some(("architecture", name)),
        _ => None,
    });
    let find = |(what, name): (&str, &'a String)| {
        let arch = Arch::ALL.into_iter().find(|&arch| is_named(arch, name));
        arch.map(|arch| (name.as_str(), arch))
            .ok_or_else(|| format!("the output {what} {name} is not supported"))
    };
    settings.output_format.iter().map(|name| ("format", name)).chain(in_scripts).map(find).collect()
}

fn is_named(arch: Arch, name: &str) -> bool {
    let abi = arch.abi();
    // Firmware's scripts may name a variant of the CPU, by adding to its name.
    abi.is_firmware && name.starts_with(abi.output_arch)
        || [abi.output_format, abi.output_arch, abi.triple_name]
            .iter()
            .any(|own| own.eq_ignore_ascii_case(name))
}

/// Whether a script that stands for a library, as glibc's `libc.so` does, is meant for another CPU.
pub fn names_another_format(script: &InputFile, arch: Arch) -> bool {
    let is_other = |command: &Command| matches!(command, Command::OutputFormat(name) if ImageFormat::named(name).is_none() && !is_named(arch, name));
    let parsed = script.bytes().and_then(|text| {
        relink_script::parse(&script.path, text, &mut |included| Ok((included.to_owned(), Vec::new())))
    });
    parsed.is_ok_and(|parsed| parsed.commands.iter().any(is_other))
}

/// The CPU of the first input that has one.
fn arch_of_inputs(inputs: &Inputs) -> Result<Option<Result<Arch, String>>> {
    for input in inputs.files.iter().filter(|input| !input.state.binary) {
        for source in archive::sources(input)? {
            if Format::of(source.bytes) == Format::Foreign {
                return Ok(Some(Err(format!("{source}: its CPU or its object format is not supported"))));
            }
            if let Some(cpu) = cpu_of(source.bytes) {
                let unsupported =
                    |machine| format!("{source}: its CPU (ELF machine {machine}) is not supported");
                return Ok(Some(cpu.map_err(unsupported)));
            }
        }
    }
    Ok(None)
}
