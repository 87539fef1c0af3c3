//! The references between pieces, as a list of targets for each piece.

use crate::image::Image;
use crate::kind::Kind;
use crate::pieces::Pieces;
use crate::references::Reference;
use rayon::prelude::*;

pub struct Graph {
    /// Where each piece's list starts in `targets`, and where the last ends.
    starts: Vec<u32>,
    targets: Vec<u32>,
    pub has_referrer: Vec<bool>,
}

impl Graph {
    /// A piece also refers to the records in memory that serve it, since they go when it goes.
    pub fn new(image: &Image, pieces: &Pieces, references: &[Reference]) -> Self {
        let edge = |reference: &Reference| {
            (pieces.at(reference.from) as u32, pieces.at(reference.to) as u32, reference.is_doubtful)
        };
        let mut edges: Vec<_> = references.par_iter().map(edge).collect();
        for section in image.sections.iter().filter(|section| section.takes_memory()) {
            let records = pieces.starting_in(&(section.start..section.end()));
            edges
                .extend(records.filter_map(|index| {
                    Some((pieces.at(pieces[index].serves?) as u32, index as u32, false))
                }));
        }
        // A script's stack or heap stays whether or not anything refers to it.
        edges.retain(|&(from, to, _)| {
            from != to && !matches!(pieces[to as usize].kind, Kind::Reserved | Kind::Padding)
        });
        let mut has_referrer = vec![false; pieces.len()];
        edges.iter().filter(|edge| !edge.2).for_each(|&(_, to, _)| has_referrer[to as usize] = true);
        edges.retain(|&(_, to, is_doubtful)| !is_doubtful || !has_referrer[to as usize]);

        let mut starts = vec![0; pieces.len() + 1];
        for &(from, to, _) in &edges {
            starts[from as usize] += 1;
            has_referrer[to as usize] = true;
        }
        let mut sum = 0;
        for start in &mut starts {
            sum += *start;
            *start = sum;
        }
        let mut targets = vec![0; edges.len()];
        for &(from, to, _) in edges.iter().rev() {
            starts[from as usize] -= 1;
            targets[starts[from as usize] as usize] = to;
        }
        Self { starts, targets, has_referrer }
    }

    pub fn targets(&self, piece: usize) -> impl Iterator<Item = usize> {
        self.targets[self.starts[piece] as usize..self.starts[piece + 1] as usize]
            .iter()
            .map(|&target| target as usize)
    }
}
