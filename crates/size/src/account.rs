//! Runs the steps that account for a file's bytes.

use crate::columns::{Column, columns};
use crate::dwarf;
use crate::graph::Graph;
use crate::input::Input;
use crate::names::{Name, Owner, Owners};
use crate::owners::Ownership;
use crate::pieces::Pieces;
use crate::references::References;
use crate::symbols::Claims;
use crate::unwind::Unwinding;
use std::ops::Range;

/// A file's pieces, with their names and owners and the references among them.
pub struct Account<'a> {
    pub(crate) input: &'a Input,
    pub(crate) columns: Vec<Column>,
    pub(crate) pieces: Pieces,
    pub(crate) names: Vec<Name<'static>>,
    pub(crate) owners: Owners,
    pub(crate) owner_of: Vec<Owner>,
    pub(crate) graph: Graph,
    pub(crate) references: References,
    has_debug_info: bool,
}

impl<'a> Account<'a> {
    pub fn new(input: &'a Input) -> Self {
        let (image, map) = (&input.image, input.map.as_ref().map(|(_, map)| map));
        let find_references = || {
            let unwinding = Unwinding::read(image);
            let claims = Claims::new(image, map, &unwinding);
            (References::find(image, &claims.symbols, &unwinding), claims)
        };
        // A map names the owner of every variable, except in objects that it knows only by a temporary name.
        let mut probe = Owners::new();
        let mut files =
            map.iter().flat_map(|map| &map.input_sections).filter_map(|input| input.file).collect::<Vec<_>>();
        files.sort_unstable();
        files.dedup();
        let reads_entries = map.is_none() || files.iter().any(|file| probe.of_linked_file(file).is_vague);
        let ((mut references, Claims { mut symbols, mut records, names }), units) =
            rayon::join(find_references, || dwarf::units(image, reads_entries));

        symbols.append(&mut records);
        let ranges = units.iter().flat_map(|unit| &unit.ranges).flat_map(|range| [range.start, range.end]);
        let mapping = image.symbols.iter().filter(|symbol| symbol.starts_code());
        let bounds = ranges.chain(mapping.filter_map(|symbol| symbol.position));
        let pieces = Pieces::new(image, map, symbols, &references, bounds);
        let graph = Graph::new(image, &pieces, &std::mem::take(&mut references.all));
        let (owners, owner_of) = Ownership::new(image, &pieces).decide(&names, map, &units, &graph);
        let columns = columns(image, &input.regions);
        Self {
            input,
            columns,
            pieces,
            names,
            owners,
            owner_of,
            graph,
            references,
            has_debug_info: !units.is_empty(),
        }
    }

    /// A piece's name, perhaps mangled, or else the label of its kind.
    pub(crate) fn name(&self, piece: usize) -> &str {
        let piece = &self.pieces[piece];
        piece.name.map_or(piece.kind.label(), |name| &self.names[name as usize].text)
    }

    /// The pieces in a stretch, each with the number of its bytes that are in it.
    pub(crate) fn shares(&self, stretch: &Range<u64>) -> impl Iterator<Item = (usize, u64)> {
        let first = self.pieces.at(stretch.start);
        let pieces = self.pieces[first..]
            .iter()
            .map(|piece| &piece.positions)
            .take_while(|piece| piece.start < stretch.end);
        (first..).zip(pieces.map(|piece| piece.end.min(stretch.end) - piece.start.max(stretch.start)))
    }

    /// Where the owners and the regions come from, and how to learn more.
    pub(crate) fn notes(&self) -> Vec<String> {
        let (input, image) = (self.input, &self.input.image);
        let mut notes = input.notes.clone();
        let advice = "Link with -Map and pass --map for exact libraries and objects.";
        notes.push(match &input.map {
            Some((path, _)) => format!("Libraries and objects come from {}.", path.display()),
            None if image.kind == object::elf::ET_REL => {
                "This is an object, so its sections have no addresses yet.".into()
            }
            None if self.has_debug_info => format!(
                "Owners come from debug info and symbols, and a folder stands for a library. {advice}"
            ),
            None if image.symbols.is_empty() => {
                format!("The file is stripped, so only what it exports has a name. {advice}")
            }
            None => format!("Owners are inferred from symbols alone. {advice}"),
        });
        if input.regions.is_empty() && crate::columns::is_firmware(image) {
            notes.push(
                "Flash and RAM are inferred from the segments. Pass --script for their names and capacities."
                    .into(),
            );
        }
        let thread_local = image.sections.iter().filter(|section| section.has(object::elf::SHF_TLS));
        if let size @ 1.. = thread_local.map(|section| section.size).sum::<u64>() {
            notes.push(format!("Each thread also gets {size} bytes of thread-local variables."));
        }
        notes
    }
}
