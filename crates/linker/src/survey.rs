//! The linker's resolution, for tools that reason about a link without making it.

use crate::diagnostic::{Error, Result};
use crate::id::FileId;
use crate::input::Format;
use crate::input::locate::locate;
use crate::link::Analysis;
use crate::options::{InputState, Options};
use crate::resolve::libraries;
use crate::resolve::members::Stage;
use crate::resolve::naming::key_of;
use crate::resolve::role::Facts;
use crate::rules::{Rules, choose_arch};
use std::path::Path;

pub struct Survey {
    /// In rank order.
    pub files: Vec<SurveyedFile>,
    analysis: Analysis,
}

pub struct SurveyedFile {
    /// Such as `libx.a(y.o)`.
    pub name: String,
    pub bytes: &'static [u8],
    pub kind: FileKind,
    /// The archive that holds it, or else its own path.
    pub input: &'static Path,
    pub state: InputState,
    /// For a shared library: whether the output needs it.
    pub is_loaded: bool,
    /// Loaded only for its list entries or constructors, or for a file that was.
    pub is_rescued: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Object,
    Member,
    SharedLibrary,
}

/// Undefined and duplicate symbols are no errors here. The inputs stay mapped until the process ends.
pub fn survey(options: Options) -> Result<Survey> {
    let options: &'static Options = Box::leak(Box::new(options));
    let inputs = locate(options, &|_| None)?;
    let arch = choose_arch(&options.settings, &inputs)?.map_err(Error::new)?;
    let rules = Rules { keeps_all_exports: true, ..Rules::new(options, arch, &inputs, false)? };
    let analysis = Analysis::new(&rules, &inputs.files)?;
    let resolution = &analysis.resolution;
    let needed_if = |walks: bool| {
        let needed = libraries::needed(&rules, &analysis.libraries, |list| {
            walks && resolution.facts_of(list).contains(Facts::WALKED)
        });
        needed.iter().map(|library| library.file).collect::<Vec<_>>()
    };
    let (needed, needed_without_lists) = (needed_if(true), needed_if(false));
    let files = (0..).map(FileId).zip(&resolution.candidates).zip(&resolution.causes).skip(1).map(
        |((id, candidate), cause)| {
            let source = candidate.source;
            let (kind, is_loaded, is_rescued) = match source.input.format {
                Format::Shared => (
                    FileKind::SharedLibrary,
                    needed.contains(&id),
                    needed.contains(&id) && !needed_without_lists.contains(&id),
                ),
                _ => {
                    let kind = if source.archive().is_some() || source.is_lazy() {
                        FileKind::Member
                    } else {
                        FileKind::Object
                    };
                    (kind, cause.is_loaded(), matches!(cause.stage, Stage::RESCUED | Stage::AFTER_RESCUE))
                }
            };
            let input = source.archive().unwrap_or(&source.input.path);
            SurveyedFile {
                name: source.to_string(),
                bytes: source.bytes,
                kind,
                input,
                state: source.input.state,
                is_loaded,
                is_rescued,
            }
        },
    );
    // Indirect libraries come last, and are no part of what the user linked.
    Ok(Survey { files: files.take_while(|file| !file.state.indirect).collect(), analysis })
}

impl Survey {
    /// The index in `files` of the file whose definition of `name` wins.
    pub fn winner(&self, name: &[u8]) -> Option<usize> {
        let resolution = &self.analysis.resolution;
        let name = resolution.find(key_of(name))?;
        let (file, _) = resolution
            .cell(name)
            .winner()
            .filter(|_| resolution.winning_standing(name).is_some_and(|standing| standing.defines()))?;
        file.index().checked_sub(1)
    }
}
