//! The full link: every stage, over every file, in parallel.

use crate::checks::{self, CheckedFile, Subject, notices};
use crate::diagnostic::{Diagnostics, Result};
use crate::elf::LE;
use crate::id::{FileId, NameId};
use crate::input::InputFile;
use crate::input::Source;
use crate::input::object::Home;
use crate::input::traits::Traits;
use crate::intern::{Interned, Interner};
use crate::key::Key;
use crate::layout::addresses::InputSymbol;
use crate::layout::detours::{Islands, list_islands};
use crate::layout::pieces::{self, Content, Contributor, Placement, Share};
use crate::layout::thunks::Draft;
use crate::layout::{Demands, Layout};
use crate::live::{self, marks::Marks};
use crate::resolve::binding::Binding;
use crate::resolve::libraries::LibrarySummary;
use crate::resolve::members::Cause;
use crate::resolve::naming::key_of;
use crate::resolve::role::{Facts, Role, Standing};
use crate::resolve::target::{Class, Needs, Target};
use crate::resolve::{self, Resolution, in_order};
use crate::rules::Rules;
use crate::strings::{StringCell, Strings};
use crate::synthetic::{Program, Tables};
use crate::{finishing, folding, reports, timing};
use rayon::prelude::*;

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

/// A program with all its addresses, ready to be written.
pub struct Link {
    pub analysis: Analysis,
    pub strings: Vec<Strings>,
    pub string_cells: Interned<StringCell>,
    pub shares: Vec<Share>,
    pub tables: Tables,
    pub layout: Layout,
    pub placements: Vec<Placement>,
    pub program: Program,
}

pub fn link(rules: &Rules, inputs: &[&'static InputFile], diagnostics: &mut Diagnostics) -> Result<Link> {
    lay_out(rules, analyse(rules, inputs, diagnostics)?, diagnostics)
}

/// The stages that do not depend on addresses.
pub fn analyse(
    rules: &Rules,
    inputs: &[&'static InputFile],
    diagnostics: &mut Diagnostics,
) -> Result<Analysis> {
    let mut analysis = Analysis::new(rules, inputs)?;
    crate::lto::stop_if_needed(rules, &analysis.resolution)?;
    checks::run(rules, &analysis, diagnostics)?;
    diagnostics.add(reports::on_analysis(rules, &analysis)?)?;

    timing::mark("check symbols");
    diagnostics.add(folding::fold(rules, &mut analysis))?;
    finishing::prepare(rules, &mut analysis)?;
    Ok(analysis)
}

pub fn lay_out(rules: &Rules, mut analysis: Analysis, diagnostics: &mut Diagnostics) -> Result<Link> {
    let (strings, string_cells) = merge_strings(&analysis)?;
    timing::mark("merge strings");

    let traits = analysis.traits(rules);
    let needed: Vec<LibrarySummary> = analysis.needed_libraries(rules).into_iter().cloned().collect();
    let needed: Vec<_> = needed.iter().collect();
    let Analysis { resolution, targets, bindings, .. } = &mut analysis;
    let tables = Tables::new(rules, &resolution.objects, bindings, targets, &needed, &traits)?;
    let files = analysis.contributors(&strings);
    let mut shares = in_order(
        files.par_iter().map(|&file| Share::new(rules, file, |name| analysis.targets[name.index()])),
    )?;
    timing::mark("size pieces and tables");

    let known_symbols = analysis.script_inputs(rules, &files, &shares, &string_cells.values);
    let input_symbol = |name: &str| known_symbols.get(name).copied();
    let asked_for = rules.script_symbols.asked_for(|key| analysis.resolution.facts_of(key));
    let heads = tables.heads(rules, &analysis.targets, &shares);
    drop(files);
    let cells = &string_cells.values;
    let mut islands = Islands::new();
    // Only a program that needs range thunks goes round again.
    let (layout, placements, mut reports) = loop {
        let mut reports = Vec::new();
        let files = analysis.contributors(&strings);
        let demands = Demands {
            heads: heads.clone(),
            traits: &traits,
            plt_style: tables.plt_style,
            input_symbol: &input_symbol,
            asked_for: &asked_for,
            islands: &islands,
        };
        let mut layout = Layout::new(rules, &files, &mut shares, demands, &mut reports)?;
        timing::mark("lay out");

        let mut placements: Vec<_> = files
            .par_iter()
            .zip(&shares)
            .map(|(&file, share)| Placement::new(&layout, file, share, cells))
            .collect();
        drop(files);
        folding::place(&analysis.marks, &mut placements);
        let Analysis { resolution, targets, bindings, marks, .. } = &mut analysis;
        targets.par_iter_mut().enumerate().for_each(|(name, target)| {
            if let Some((at, mention)) = resolution.winner(NameId(name as u32)) {
                let file = Contributor {
                    object: &resolution.objects[at],
                    binding: &bindings[at],
                    marks: &marks[at],
                    strings: &strings[at],
                };
                placements[at].locate_winner(rules, &layout, file, cells, mention, target);
            }
        });
        let files = &analysis.contributors(&strings);
        let draft = Draft {
            rules,
            layout: &layout,
            files,
            shares: &shares,
            placements: &placements,
            cells,
            targets: &analysis.targets,
        };
        if !draft.plan_thunks(&mut islands) {
            layout.islands = islands;
            break (layout, placements, reports);
        }
        list_islands(rules, files, &mut shares, &mut islands);
    };
    let find = |name: &str| analysis.target_of(key_of(name.as_bytes()));
    let program = Program::new(rules, &layout, traits, tables.dynamic.summary.clone(), find, &mut reports);
    diagnostics.add(reports)?;
    timing::mark("place symbols");
    let link = Link { analysis, strings, string_cells, shares, tables, layout, placements, program };
    diagnostics.add(crate::layout::cross_references::check(rules, &link))?;
    reports::on_layout(rules, &link)?;
    Ok(link)
}

impl Analysis {
    pub fn new(rules: &Rules, inputs: &[&'static InputFile]) -> Result<Self> {
        let mut resolution = resolve::resolve(rules, inputs)?;
        let mut targets = resolution.targets(rules);
        let mut bindings = resolution.bindings(&targets);
        timing::mark("resolve");
        let mut marks = live::mark(rules, &resolution, &targets, &bindings);
        live::gather_needs(rules, &mut resolution, &mut targets, &mut bindings, &mut marks);

        let mut libraries = Vec::new();
        for (object, binding) in resolution.objects.iter().zip(&bindings) {
            for mention in pieces::copied_mentions(object, binding, |name| targets[name.index()]) {
                targets[object.mentions[mention].name.index()].class |= Class::COPIED;
            }
            libraries.extend(LibrarySummary::new(object, binding, &|name| {
                let cell = resolution.cell(name);
                (cell.winner().map_or(object.id, |(file, _)| file), targets[name.index()].class, cell.facts())
            }));
        }
        timing::mark("mark and scan");
        Ok(Self { resolution, targets, bindings, marks, libraries })
    }

    pub fn contributors<'a>(&'a self, strings: &'a [Strings]) -> Vec<Contributor<'a>> {
        (0..strings.len()).map(|position| self.contributor(position, strings)).collect()
    }

    fn contributor<'a>(&'a self, at: usize, strings: &'a [Strings]) -> Contributor<'a> {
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
        Traits::combine(rules, each.iter())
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
    fn script_inputs<'a>(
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

impl Link {
    pub fn contributor(&self, position: usize) -> Contributor<'_> {
        self.analysis.contributor(position, &self.strings)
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
