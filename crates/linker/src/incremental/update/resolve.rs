//! Resolves again the symbols whose references have changed.

use super::arrays;
use super::database::{Database, for_each_difference};
use super::files::{OpenFiles, Opened};
use super::worklist::{Task, Worklist};
use crate::base::id::{FileId, NameId};
use crate::base::key::Key;
use crate::checks::symbols::is_exclusive;
use crate::incremental::reason::Reason;
use crate::incremental::state::records::{MentionRecord, Mentioner, mention_records};
use crate::model::symbol::{Class, Target};
use crate::model::symbol_ref::{Facts, Role, Standing};
use crate::stages::resolve::winner::{Claim, group_claim};
use rayon::prelude::*;
use std::collections::BTreeSet;

/// `relisted` are the symbols that a version script or dynamic list has begun or ceased to name.
pub fn run(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
    relisted: &[Key],
) -> Result<(), Reason> {
    let winners =
        relisted.iter().filter_map(|&key| db.state.find(key)).map(|name| db.state.name(name).winner);
    worklist.extend(winners.filter(|&file| db.is_loaded(file)).map(Task::Rewrite));
    choose_groups(db, open_files, worklist)?;
    let bounds = arrays::note_emptied(db, open_files, worklist);

    // The files whose won symbols have to be described again.
    let mut winners: BTreeSet<FileId> = worklist.rewritten().clone();
    for name in worklist.symbols() {
        let old = *db.state.name(name);
        let (winner, standing, facts) = choose_winner(db, name);
        worklist.extend(rivals(db, name, standing.standing()).into_iter().map(Task::Check));
        db.change_name(name, |record| {
            (record.winner, record.standing, record.facts) = (winner, standing, facts)
        });
        if winner == FileId::NONE {
            db.redescribe(name, Target::default());
        } else if (winner, standing, facts) != (old.winner, old.standing, old.facts)
            || standing.standing() == Standing::Common
        {
            winners.insert(winner);
        }
    }
    winners.extend(
        bounds.into_iter().map(|name| db.state.name(name).winner).filter(|&file| file != FileId::NONE),
    );
    // A rewritten file may have changed the size of a common symbol that another has won.
    for Opened { object, .. } in worklist.rewritten().iter().map(|file| &open_files[file]) {
        winners.extend(object.commons().map(|mention| db.state.name(object.mentions[mention].name).winner));
    }
    describe(db, open_files, &Vec::from_iter(winners))
}

/// Decides who owns each COMDAT group, and so which definitions are discarded.
fn choose_groups(
    db: &mut Database,
    open_files: &mut OpenFiles,
    worklist: &mut Worklist,
) -> Result<(), Reason> {
    for name in worklist.symbols() {
        let claims = db
            .state
            .mentioners(name)
            .iter()
            .filter_map(|user| group_claim(user.role(), db.rank(user.file())));
        let owner = claims.min().map_or(FileId::NONE, |rank| db.roster.order[rank as usize]);
        let old = db.state.name(name).group_owner;
        if owner != old {
            db.change_name(name, |record| record.group_owner = owner);
            worklist.extend([old, owner].into_iter().filter(|&file| db.is_loaded(file)).map(Task::Rewrite));
        }
    }
    let files: Vec<FileId> = worklist.rewritten().iter().copied().collect();
    db.check_size(files.iter().copied())?;
    open_files.open_sections(db, &files)?;
    for file in files.into_iter().filter(|file| !open_files[file].is_partial) {
        let records = mention_records(&open_files[&file].object, &open_files[&file].order, None);
        let key = |record: &MentionRecord| (record.key(), record.role.is_discarded());
        for_each_difference(db.stored_records(file), &records, key, |record, _| {
            worklist.add(Task::Resolve(record.name))
        });
        db.set_records(file, records);
    }
    Ok(())
}

/// A symbol's list of users does not say which definitions are discarded, so that is looked up when it matters.
fn final_role(db: &Database, name: NameId, user: Mentioner) -> Role {
    if !user.role().standing().is_own_definition() {
        return user.role();
    }
    let roles = db.records_of(user.file(), name).map(|(_, record)| record.role);
    roles
        .filter(|role| role.with_discarded(false) == user.role())
        .min()
        .expect("a file's records match the lists")
}

fn choose_winner(db: &Database, name: NameId) -> (FileId, Role, Facts) {
    let (mut best, mut facts) = (None::<Claim>, Facts::empty());
    for &user in db.state.mentioners(name) {
        facts |= user.role().facts();
        let leading = |role| {
            Claim::new(role, db.rank(user.file()), 0).filter(|&claim| best.is_none_or(|best| claim < best))
        };
        // Being discarded can only weaken a claim.
        best = leading(user.role()).and_then(|_| leading(final_role(db, name, user))).or(best);
    }
    match best {
        Some(claim) => (db.roster.order[claim.rank() as usize], Role::of(claim.standing()), facts),
        None => (FileId::NONE, Role::of(Standing::Offered), facts),
    }
}

/// The files whose definitions are as strong as the winner's, if there are several. The checks decide whether that is an error.
fn rivals(db: &Database, name: NameId, standing: Standing) -> Vec<FileId> {
    let definers = db.state.mentioners(name).iter().filter(|user| user.role().standing() == standing);
    if !is_exclusive(db.rules, standing) || definers.clone().nth(1).is_none() {
        return Vec::new();
    }
    let kept: Vec<_> = definers
        .filter(|&&user| !final_role(db, name, user).is_discarded())
        .map(|user| user.file())
        .collect();
    if kept.len() > 1 { kept } else { Vec::new() }
}

/// Describes every symbol that these files have won.
fn describe(db: &mut Database, open_files: &mut OpenFiles, files: &[FileId]) -> Result<(), Reason> {
    open_files.bind(db, files)?;
    let describe = |Opened { object, binding, .. }: &Opened| {
        let described = binding.won().map(|mention| {
            let name = object.mentions[mention].name;
            let target = Target::describe(db.rules, &db.orphans, object, mention, db.state.name(name).facts);
            (name, target, object.mention_text(mention))
        });
        described.collect::<Vec<_>>()
    };
    let opened: Vec<_> = files.iter().map(|file| &open_files[file]).collect();
    for (name, mut target, text) in
        opened.into_par_iter().map(describe).collect::<Vec<_>>().into_iter().flatten()
    {
        if db.state.name(name).standing.standing() == Standing::Common {
            absorb_commons(db, open_files, name, &mut target)?;
        }
        if target.class.contains(Class::LINKER) && !db.state.name(name).target.class.contains(Class::LINKER) {
            db.state.root.linker_names.push((name, text.to_vec()));
        }
        db.redescribe(name, target);
    }
    Ok(())
}

fn absorb_commons(
    db: &mut Database,
    open_files: &mut OpenFiles,
    name: NameId,
    target: &mut Target,
) -> Result<(), Reason> {
    let is_common = |role: Role| role.standing() == Standing::Common;
    let users = db.state.mentioners(name).iter().filter(|user| is_common(user.role()));
    let files: Vec<FileId> = users.map(|user| user.file()).collect();
    open_files.open(db, files.iter().copied())?;
    for opened in files.iter().map(|file| &open_files[file]) {
        let commons = opened.mentions_of(name).filter(|&index| is_common(opened.object.mentions[index].role));
        commons.for_each(|index| target.absorb_common(opened.object.mention_symbol(index)));
    }
    Ok(())
}
