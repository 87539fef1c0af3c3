//! Edits generated cases, and checks that each update comes to the same facts as a plain link.

use crate::shrink::smaller_cases;
use crate::workshop::{Linker, RELINK, Workshop, is_refused};
use crate::{Generator, harness, seeds};
use fastrand::Rng;
use std::ops::Range;

const UPDATING: Linker = Linker { options: &["--incremental", "--verify-update"], ..RELINK };

/// Each seed is one case. It loses parts, gets them back, and at last gives way to another.
pub fn check(test: &harness::Case, (make_setup, make_case): Generator, usual_seeds: Range<u64>) {
    let workshop = Workshop::new(test);
    let (mut links, mut updates) = (0, 0);
    for seed in seeds(usual_seeds) {
        let random = &mut Rng::with_seed(seed);
        let setup = make_setup(random);
        let mut steps = vec![make_case(random, &setup, 0)];
        for _ in 0..3 {
            steps.extend(random.choice(smaller_cases(steps.last().unwrap())));
        }
        steps.push(make_case(random, &setup, 0));
        let link = |linker, step: usize| {
            workshop.write(&setup, &steps[step]);
            workshop.facts_of(linker, &setup, &steps[step])
        };
        let plain: Vec<_> = (0..steps.len()).map(|step| link(RELINK, step)).collect();
        let last = steps.len() - 1;
        let mut story = format!("seed {seed}, {setup:?}\n");
        for step in (0..last).chain((0..last - 1).rev()).chain([last]) {
            story += &steps[step].to_string();
            assert_eq!(link(UPDATING, step), plain[step], "{story}{}", workshop.messages.borrow());
            if !is_refused(&plain[step]) {
                links += 1;
                updates += usize::from(test.last_link().0 != "full");
            }
        }
    }
    assert!(updates * 2 > links, "only {updates} of {links} links were updates");
}
