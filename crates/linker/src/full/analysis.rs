//! What is in the program: its files, symbols and live sections, before any has an address.

use super::gc;
use super::resolve::{self, Resolution};
use crate::base::id::{FileId, NameId};
use crate::base::intern::{Interned, Interner};
use crate::base::key::Key;
use crate::base::timing;
use crate::checks::{CheckedFile, Subject, notices};
use crate::config::Rules;
use crate::input::{InputFile, Source};
use crate::model::object::Home;
use crate::model::properties::Traits;
use crate::model::symbol::{Class, Needs, Target};
use crate::model::symbol_ref::{Facts, Role, Standing};
use crate::stages::gc::Marks;
use crate::stages::layout::addresses::InputSymbol;
use crate::stages::layout::chunks::{self, Content, Contributor, Share};
use crate::stages::merge::{StringCell, Strings};
use crate::stages::resolve::libraries::LibrarySummary;
use crate::stages::resolve::members::Cause;
use crate::stages::resolve::object_resolution::Binding;
use rayon::prelude::*;
use relink_diagnostic::Result;
use relink_elf::LE;

pub struct Definition {
    /// Of its object.
    pub position: usize,
    pub mention: usize,
    pub home: Home,
    pub value: u64,
}

/// What is in the program. Vectors are by object, or by name for `targets`.
pub struct Analysis {
    pub resolution: Resolution,
    pub targets: Vec<Target>,
    pub bindings: Vec<Binding>,
    pub marks: Vec<Marks>,
    pub libraries: Vec<LibrarySummary>,
}

impl Analysis {
    pub fn new(rules: &Rules, mut resolution: Resolution) -> Self {
        let mut targets = resolution.targets(rules);
        let mut bindings = resolution.bindings(&targets);
        timing::mark("resolve");
        let mut marks = gc::mark(rules, &resolution, &targets, &bindings);
        gc::gather_needs(&mut resolution, &mut targets, &mut bindings, &mut marks);

        let mut libraries = Vec::new();
        for (object, binding) in resolution.objects.iter().zip(&bindings) {
            for mention in chunks::copied_mentions(object, binding, |name| targets[name.index()]) {
                targets[object.mentions[mention].name.index()].class |= Class::COPIED;
            }
            libraries.extend(LibrarySummary::new(object, binding, &|name| {
                let cell = resolution.cell(name);
                (cell.winner().map_or(object.id, |(file, _)| file), targets[name.index()].class, cell.facts())
            }));
        }
        timing::mark("mark and scan");
        Self { resolution, targets, bindings, marks, libraries }
    }

    pub fn contributors<'a>(&'a self, strings: &'a [Strings]) -> Vec<Contributor<'a>> {
        (0..strings.len()).map(|position| self.contributor(position, strings)).collect()
    }

    pub fn contributor<'a>(&'a self, at: usize, strings: &'a [Strings]) -> Contributor<'a> {
        Contributor {
            object: &self.resolution.objects[at],
            binding: &self.bindings[at],
            marks: &self.marks[at],
            strings: &strings[at],
        }
    }

    pub fn traits(&self, rules: &Rules) -> Traits {
        let each: Vec<Traits> = self
            .resolution
            .objects
            .iter()
            .zip(&self.marks)
            .filter_map(|(object, marks)| marks.traits(rules, object))
            .collect();
        Traits::combine(rules.arch, &rules.settings.cpu, each.iter())
    }

    /// Where an object defines a symbol, as a script sees it.
    pub fn definition(&self, name: &str) -> Option<Definition> {
        let (position, mention) = self.resolution.winner_of(name)?;
        let object = &self.resolution.objects[position];
        let standing = object.mentions[mention].role.final_standing();
        (standing.is_own_definition() && standing != Standing::Assigned).then(|| Definition {
            position,
            mention,
            home: object.home(object.mentions[mention].symbol as usize),
            value: object.mention_symbol(mention).st_value.get(LE),
        })
    }

    /// Where the inputs define the symbols that scripts read or provide.
    pub fn script_inputs<'a>(
        &self,
        rules: &'a Rules,
        files: &[Contributor],
        shares: &[Share],
        cells: &[StringCell],
    ) -> foldhash::HashMap<&'a str, InputSymbol> {
        let in_piece = |position: usize, content, index: usize, offset| {
            let mut pieces = shares[position].pieces.iter();
            let piece = pieces.position(|piece| piece.content == content && piece.index as usize == index)?;
            Some(InputSymbol::InPiece(position, piece, offset))
        };
        let in_string = |position: usize, section, offset| {
            let (owner, cell, inside) = files[position].strings.claimant(section, offset, cells)?;
            let Contributor { object, strings, .. } = files[owner];
            (0..strings.sections.len()).find_map(|merged| {
                let (_, start, _) = strings.owned(object, merged).find(|&(other, ..)| other == cell)?;
                in_piece(owner, Content::Strings, merged, start + inside)
            })
        };
        let locate = |name: &str| {
            let Definition { position, mention, home, value } = self.definition(name)?;
            let placed = match home {
                Home::Section(section) => in_piece(position, Content::Section, section, value)
                    .or_else(|| in_string(position, section, value)),
                Home::Common => in_piece(position, Content::Reserved, mention, 0),
                Home::Absolute | Home::Undefined => Some(InputSymbol::Absolute(value)),
            };
            Some(placed.unwrap_or(InputSymbol::Absolute(0)))
        };
        rules.script_symbols.names().filter_map(|name| Some((name, locate(name)?))).collect()
    }
}

impl Subject for Analysis {
    fn files(&self) -> Vec<CheckedFile<'_>> {
        let files = self.resolution.objects.iter().zip(&self.bindings).zip(&self.marks);
        files.map(|((object, binding), marks)| CheckedFile { object, binding, marks }).collect()
    }

    fn find(&self, key: Key) -> Option<NameId> {
        self.resolution.find(key)
    }

    fn target(&self, name: NameId) -> Target {
        self.targets[name.index()]
    }

    fn facts(&self, name: NameId) -> Facts {
        self.resolution.cell(name).facts()
    }

    fn winning_file(&self, name: NameId) -> Option<FileId> {
        self.resolution.cell(name).winner().map(|(file, _)| file)
    }

    fn winner(&self, name: NameId) -> Option<(usize, usize)> {
        self.resolution.winner(name)
    }

    fn mentioners(&self, name: NameId) -> Vec<(FileId, Role, Needs)> {
        let in_files =
            self.resolution.objects.par_iter().zip(&self.marks).flat_map_iter(|(object, marks)| {
                let namesakes =
                    object.mentions.iter().enumerate().filter(|(_, mention)| mention.name == name);
                namesakes.map(|(index, mention)| {
                    (object.id, mention.role, marks.needs.get(index).copied().unwrap_or_default())
                })
            });
        in_files.collect()
    }

    fn all_files(&self) -> Vec<FileId> {
        (0..self.resolution.candidates.len() as u32).map(FileId).collect()
    }

    fn source(&self, file: FileId) -> Source {
        self.resolution.candidates[file.index()].source
    }

    fn cause(&self, file: FileId) -> Cause {
        self.resolution.causes[file.index()]
    }

    fn libraries(&self) -> &[LibrarySummary] {
        &self.libraries
    }

    fn notices(&self) -> Vec<notices::Notice> {
        self.resolution.objects.iter().flat_map(notices::carried_by).collect()
    }
}

/// Decides which file owns each string of the merged sections.
pub fn merge_strings(analysis: &Analysis) -> Result<(Vec<Strings>, Interned<StringCell>)> {
    let objects = &analysis.resolution.objects;
    let files: Vec<_> =
        objects.iter().zip(&analysis.marks).map(|(object, marks)| (object, &marks.live[..])).collect();
    let cells = Interner::new(Strings::expected_count(&files));
    let mut strings = Strings::claim_all(&files, &cells, None)?;
    let cells = cells.finish();
    Strings::settle_all(&mut strings, &files, &cells.values);
    Ok((strings, cells))
}
