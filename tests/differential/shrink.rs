//! Reduces a case that has gone wrong to what it takes to go wrong.

use crate::model::{Access, Case, Entry, Form, Item, Setup};

/// Takes parts away for as long as `is_wrong` holds.
pub fn shrink(mut setup: Setup, mut case: Case, is_wrong: impl Fn(&Setup, &Case) -> bool) -> (Setup, Case) {
    let mut next = 0;
    loop {
        let setups = smaller_setups(&setup).into_iter().map(|setup| (setup, case.clone()));
        let cases = smaller_cases(&case).into_iter().map(|case| (setup.clone(), case));
        match cases.chain(setups).enumerate().skip(next).find(|(_, (setup, case))| is_wrong(setup, case)) {
            Some((index, smaller)) => (next, (setup, case)) = (index, smaller),
            None => return (setup, case),
        }
    }
}

/// A copy of `whole` for each index below `count`, changed by `change`.
fn variants<T: Clone>(whole: &T, count: usize, change: impl Fn(&mut T, usize)) -> Vec<T> {
    let mut copies = vec![whole.clone(); count];
    copies.iter_mut().enumerate().for_each(|(index, copy)| change(copy, index));
    copies
}

fn smaller_setups(setup: &Setup) -> Vec<Setup> {
    [
        variants(setup, setup.options.len(), |setup, index| _ = setup.options.remove(index)),
        variants(setup, setup.patterns.len(), |setup, index| _ = setup.patterns.remove(index)),
    ]
    .concat()
}

pub fn smaller_cases(case: &Case) -> Vec<Case> {
    let mut cases = variants(case, case.line.len(), |case, index| {
        if let Item::Group(items) = case.line.remove(index) {
            case.line.splice(index..index, items);
        }
    });
    cases.extend(variants(case, case.patterns.len(), |case, index| _ = case.patterns.remove(index)));
    let simplifications: [fn(&mut Entry); 5] = [
        |entry| entry.access = Access::None,
        |entry| entry.visibility = 0,
        |entry| entry.size = 8,
        |entry| entry.names = vec![entry.symbol().into()],
        |entry| entry.is_weak &= entry.form == Form::Reference,
    ];
    for (position, file) in case.files().enumerate() {
        let mut add = |change: &dyn Fn(&mut Vec<Entry>)| {
            let mut smaller = case.clone();
            change(&mut smaller.files_mut().nth(position).unwrap().entries);
            cases.extend((smaller.to_string() != case.to_string()).then_some(smaller));
        };
        for index in 0..file.entries.len() {
            add(&|entries| _ = entries.remove(index));
            simplifications.iter().for_each(|simplify| add(&|entries| simplify(&mut entries[index])));
        }
    }
    cases.retain(is_whole);
    cases
}

/// Whether it has every file that it names, and no file has two symbols of one name.
fn is_whole(case: &Case) -> bool {
    let has_archive =
        |wanted| case.items().any(|item| matches!(item, Item::Archive { name, .. } if name == wanted));
    !case.line.is_empty()
        && case.items().all(|item| !matches!(item, Item::Again(name) if !has_archive(name)))
        && case.files().flat_map(|file| &file.needs).all(|name| case.files().any(|file| file.name == *name))
        && case.files().all(|file| {
            let names: Vec<_> = file.entries.iter().flat_map(|entry| &entry.names).collect();
            (1..names.len()).all(|index| !names[..index].contains(&names[index]))
        })
}
