//! Link-time optimization: turns a link with intermediate code into one of ordinary objects.
//!
//! gcc names its plugin on every link, so the plugin is loaded only if resolution has met intermediate code.
//! Each file that the plugin claims is then replaced by a *stand-in*, an ELF object with only its symbols
//! ([`symbols_object`]), and the usual rules resolve the link. The plugin is told the [`resolutions`] and
//! compiles, and an ordinary link takes its objects.

mod bitcode;
mod compiled;
mod registrations;
mod replaced_groups;
mod resolutions;
mod symbols_object;

use super::analysis::Analysis;
use super::resolve::Resolution;
use crate::base::id::{Id, SymbolRefIndex};
use crate::base::key::Key;
use crate::checks::{CheckedLink, symbols};
use crate::config::LinkConfig;
use crate::input::intermediate_code::{has_intermediate_code, is_indexed_by_plugin};
use crate::input::locate::Inputs;
use crate::input::{InputFile, Source, archive};
use crate::model::symbol_ref::SymbolKind;
use crate::options::warnings::Warnings;
use crate::options::{InputState, Options, OutputKind};
use foldhash::HashMap;
use rayon::prelude::*;
use relink_diagnostic::{Diagnostic, Error, Result};
use relink_elf::arch::Arch;
use relink_sys::plugin::{self, Claim, Message, Output, Plugin, Setup};

/// Whether the link needs the plugin: a loaded file has intermediate code, or an unloaded one that has some
/// might define a symbol or be force-loaded without its archive's index showing it. If so, `resolution` is
/// incomplete and must not be used further.
pub fn is_needed(config: &LinkConfig, resolution: &Resolution) -> bool {
    if config.options.plugin.is_none() {
        return false;
    }
    let objects = &resolution.objects;
    let forces_lists = config.mode.is_shared
        || objects.iter().any(|object| {
            let first = object
                .library
                .as_ref()
                .map_or(SymbolRefIndex::new(object.global_count()), |library| library.first_alias);
            let further = object.symbol_refs.starting_at(first);
            further.iter().any(|symbol_ref| symbol_ref.ref_info.kind() == SymbolKind::ListWalk)
        });
    let may_be_forced = |source: &Source| {
        let keeps_initializers = source.input.state.keep_initializers;
        (forces_lists || keeps_initializers)
            && is_indexed_by_plugin(source.bytes)
            && (keeps_initializers || !registrations::held_lists(source.bytes).is_empty())
    };
    let files = resolution.candidates.par_iter().zip(&resolution.extract_reasons).with_min_len(256);
    resolution.has_unindexed_code
        || objects.iter().any(|object| object.has_intermediate_code)
        || files.any(|(file, reason)| !reason.is_loaded() && may_be_forced(&file.source))
}

/// A file that the plugin has claimed.
struct Claimed {
    source: Source,
    claim: Claim,
}

/// The claimed files, by the address of their stand-ins' bytes.
#[derive(Default)]
struct Claims(HashMap<usize, Claimed>);

impl Claims {
    /// The file that `source` stands in for.
    fn behind(&self, source: &Source) -> Option<&Claimed> {
        self.0.get(&source.bytes.as_ptr().addr())
    }
}

/// Returns the options and inputs of the ordinary link that finishes the job.
pub fn compile(
    options: &'static Options,
    arch: Arch,
    inputs: &Inputs,
    diagnostics: &mut Warnings,
) -> Result<(&'static Options, Inputs)> {
    let outcome = run_plugin(&LinkConfig::new(options, arch, inputs, false)?, inputs, diagnostics);
    diagnostics.add(to_diagnostics(plugin::messages()))?;
    let (commands, mut followed) = (inputs.commands.clone(), inputs.followed.clone());
    // The output depends on the claimed files, although the link will not see them again.
    followed.extend(inputs.files.iter().map(|file| file.path.clone()));
    let options = Options { plugin: None, incremental: Some(false), ..options.clone() };
    let (files, replaced_groups) = outcome?;
    Ok((Box::leak(Box::new(options)), Inputs { files, commands, followed, replaced_groups }))
}

/// Returns the files of the ordinary link, and its [`Inputs::replaced_groups`].
fn run_plugin(
    config: &LinkConfig,
    inputs: &Inputs,
    diagnostics: &mut Warnings,
) -> Result<(Vec<&'static InputFile>, Vec<Key>)> {
    let mut plugin = load(config)?;
    let (files, mut claims) = claim_all(config, &plugin, &inputs.files)?;
    let analysis = registrations::analyse(config, files, &claims)?;
    // Check now, since the plugin would silently drop a second definition.
    diagnostics.add(symbols::duplicates(config, &analysis, &analysis.files()))?;
    let loaded = || analysis.resolution.objects.iter().map(|object| &object.source);
    let count = loaded().filter(|source| claims.behind(source).is_some()).count();

    // gcc's plugin compiles every file that it has claimed. If some are not loaded, restart it with the rest.
    if count < claims.0.len() {
        plugin = match plugin.unload() {
            Some(plugin) => plugin,
            None => claim_again(config, &analysis, &mut claims)?,
        };
    }
    let resolutions = resolutions::Resolutions::new(config, &analysis, &claims);
    for object in &analysis.resolution.objects {
        if let Some(claimed) = claims.behind(&object.source) {
            plugin.include(&claimed.claim, resolutions.of(object));
        }
    }
    let additions = if count == 0 { Ok(Default::default()) } else { plugin.compile() };
    let additions = additions.map_err(|cause| Error::new(format!("link-time optimization: {cause}")))?;
    let repairs = resolutions.repairs();
    if !plugin.heeds_wrapping() {
        diagnostics.add(repairs.warnings(config))?;
    }
    let (files, objects) = compiled::inputs(config, &analysis.resolution, &claims, additions, &repairs)?;
    Ok((files, replaced_groups::find(config, &analysis.resolution, &resolutions, &objects)?))
}

fn load(config: &LinkConfig) -> Result<Plugin> {
    let (options, settings) = (config.options, config.settings);
    let path = options.plugin.as_deref().expect("only a link with a plugin gets here");
    let output = match () {
        () if settings.output_kind == OutputKind::Relocatable => Output::Relocatable,
        () if settings.is_shared() => Output::Shared,
        () if settings.is_position_independent() => Output::PositionIndependent,
        () => Output::Executable,
    };
    let mut plugin_options = options.plugin_options.clone();
    // gcc's plugin would hand them to the compiler, which refuses them.
    if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"LLVMgold")) {
        plugin_options.extend_from_slice(&options.llvm_options);
    }
    let setup = Setup {
        path,
        options: &plugin_options,
        output,
        output_path: options.output_path(),
        wrapped: &settings.wrap,
        last_words: Box::new(move |messages| options.renderer.print(&to_diagnostics(messages))),
    };
    let plugin = Plugin::load(setup)
        .map_err(|cause| Error::new(format!("cannot load the plugin {}: {cause}", path.display())))?;
    if options.keeps_plugin_files {
        plugin::keep_files();
    }
    Ok(plugin)
}

/// Converts the plugin's warnings and errors, and prints its remarks as they are.
fn to_diagnostics(messages: Vec<Message>) -> Vec<Diagnostic> {
    let convert = |message| match message {
        Message::Remark(text) => {
            crate::full::reports::print(&format!("{text}\n"));
            None
        }
        Message::Warning(text) => Some(Diagnostic::warning(text)),
        Message::Error(text) => Some(Diagnostic::error(text)),
    };
    messages.into_iter().filter_map(convert).collect()
}

fn offer(plugin: &Plugin, source: &Source) -> Result<Option<Claim>> {
    let offset = source.bytes.as_ptr().addr() - source.input.bytes()?.as_ptr().addr();
    plugin
        .offer(
            &source.to_string(),
            &crate::base::replay::on_disk(&source.input.path),
            offset as u64,
            source.bytes,
        )
        .map_err(|cause| source.error(cause))
}

/// Offers the plugin every file with intermediate code. Returns the inputs, with a stand-in for each claimed
/// file. An archive with a claimed member becomes one input for each member.
fn claim_all(
    config: &LinkConfig,
    plugin: &Plugin,
    inputs: &[&'static InputFile],
) -> Result<(Vec<&'static InputFile>, Claims)> {
    let (mut files, mut claims) = (Vec::new(), Claims::default());
    for &input in inputs {
        let (mut parts, count) = (Vec::new(), claims.0.len());
        for source in archive::sources(input)? {
            let claim = if has_intermediate_code(&source) { offer(plugin, &source)? } else { None };
            let Some(claim) = claim else {
                parts.push(source);
                continue;
            };
            if input.state.overrides {
                let error = source.error("an override cannot be intermediate code");
                return Err(error.with_hint("compile it without -flto"));
            }
            let object = symbols_object::object(config.arch, claims.0.len(), &claim.symbols, source.bytes);
            parts.push(Source { bytes: object, ..source });
            claims.0.insert(object.as_ptr().addr(), Claimed { source, claim });
        }
        if claims.0.len() == count {
            files.push(input);
        } else {
            files.extend(parts.iter().map(|part| InputFile::apart(part, input.state)));
        }
    }
    Ok((files, claims))
}

fn claim_again(config: &LinkConfig, analysis: &Analysis, claims: &mut Claims) -> Result<Plugin> {
    let plugin = load(config)?;
    for object in &analysis.resolution.objects {
        if let Some(claimed) = claims.0.get_mut(&object.source.bytes.as_ptr().addr()) {
            let claim = offer(&plugin, &claimed.source)?;
            claimed.claim = claim.ok_or_else(|| claimed.source.error("the plugin no longer claims it"))?;
        }
    }
    Ok(plugin)
}

/// The same file as an input of its own, which is loaded whether or not anything refers to it.
fn forced(source: &Source) -> &'static InputFile {
    InputFile::apart(source, InputState { whole_archive: true, ..source.input.state })
}
