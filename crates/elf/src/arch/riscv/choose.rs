//! Picks the shortest form of each site that reaches its target, at the addresses of one round of layout.

use super::code::{Code, Form, Role, Site};
use super::fields::{fits, high_part};
use super::instructions::{GP, TP, ZERO};
use crate::arch::shrinking::Round;
use crate::records::{LE, Relocation};

/// The low parts of absolute addresses and of thread-local offsets in one object, sorted and without repeats.
///
/// Nothing says which `lui` each of them completes, and several may share one, as in `%hi(x)` with `%lo(x)` and
/// `%lo(x + 4)`. A `lui` can go only if all that might use it can do without.
#[derive(Default)]
pub struct LowParts(Vec<LowPart>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LowPart {
    name: Name,
    may_relax: bool,
    /// Some `lui` has the very same symbol and addend.
    has_own_high: bool,
}

/// A symbol's index, and an addend.
type Name = (u32, i64);

fn name_of(relocation: &Relocation) -> Name {
    (relocation.r_sym(LE, false), relocation.r_addend.get(LE))
}

impl LowParts {
    pub fn new<'a>(sections: impl Iterator<Item = &'a Code>) -> Self {
        let (mut lows, mut highs) = (Vec::new(), Vec::new());
        for code in sections {
            for site in &code.sites {
                let name = || name_of(code.relocation(site));
                match site.role {
                    Role::High | Role::ThreadHigh => highs.push(name()),
                    Role::Low | Role::ThreadLow => {
                        lows.push(LowPart { name: name(), may_relax: site.may_relax, has_own_high: false })
                    }
                    _ => {}
                }
            }
        }
        highs.sort_unstable();
        lows.sort_unstable();
        lows.dedup();
        lows.iter_mut().for_each(|low| low.has_own_high = highs.binary_search(&low.name).is_ok());
        Self(lows)
    }

    /// Whether the `lui` of `value` has users, and `is_near` holds for the values of all of them.
    fn can_spare(&self, (symbol, addend): Name, value: u64, is_near: impl Fn(u64) -> bool) -> bool {
        let first = self.0.partition_point(|low| low.name < (symbol, addend.saturating_sub(0xfff)));
        let nearby =
            self.0[first..].iter().take_while(|low| low.name <= (symbol, addend.saturating_add(0xfff)));
        // A compiler shares a `lui` only where alignment proves that the high parts are equal.
        let alignment_log = value.trailing_zeros().max(value.wrapping_sub(addend as u64).trailing_zeros());
        let mut users = nearby.filter_map(|low| {
            let distance = low.name.1 - addend;
            let own = value.wrapping_add_signed(distance);
            let may_share = !low.has_own_high || distance.unsigned_abs() >> alignment_log.min(12) == 0;
            (may_share && high_part(own) == high_part(value)).then(|| low.may_relax && is_near(own))
        });
        users.next() == Some(true) && users.all(|can_do_without| can_do_without)
    }
}

/// How many bytes a form saves, with those of the sites that follow this one.
fn saving(role: Role, form: Form) -> u8 {
    match (role, form) {
        (Role::DescriptorHigh, Form::Halved) => 8,
        (Role::DescriptorHigh, Form::Based(_)) => 12,
        _ => role.removes(form),
    }
}

impl Code {
    /// Chooses the forms for a section that is at `address`. Returns whether any size has changed. A site whose
    /// `target` is `None` keeps its original form.
    pub fn choose(
        &mut self,
        round: &Round,
        low_parts: &LowParts,
        address: u64,
        target: impl Fn(&Relocation) -> Option<u64>,
        is_code: impl Fn(&Relocation) -> bool,
    ) -> bool {
        let mut has_changed = false;
        for index in 0..self.sites.len() {
            let mut site = self.sites[index];
            let keeps_size = matches!(site.role, Role::Low | Role::ThreadLow);
            if !site.may_relax || site.role.leader().is_some() || keeps_size != round.is_last {
                continue;
            }
            let before = saving(site.role, site.form);
            if !round.may_shrink {
                site.max_saving = before;
            }
            let target = target(self.relocation(&site));
            site.form =
                target.map_or(Form::Original, |to| self.best_form(&site, round, low_parts, address, to));
            // Code takes its own address to find out where it is running, which may not be where it was linked to run.
            if site.role == Role::PcHigh && site.form != Form::Original && is_code(self.relocation(&site)) {
                site.form = Form::Original;
            }
            let after = saving(site.role, site.form);
            if after < before && round.is_growth_final {
                site.max_saving = after;
            }
            has_changed |= after != before;
            self.sites[index] = site;
        }
        for index in 0..self.sites.len() {
            self.sites[index].form = self.sites[self.sites[index].leader as usize].form;
        }
        has_changed
    }

    #[inline]
    fn best_form(&self, site: &Site, round: &Round, low_parts: &LowParts, address: u64, value: u64) -> Form {
        let margin = round.margin;
        let reaches = |value: u64, bits| {
            let value = self.wrap(value);
            fits(value.wrapping_add(margin), bits) && fits(value.wrapping_sub(margin), bits)
        };
        let base_of = |value: u64| match site.role {
            Role::ThreadHigh | Role::ThreadAdd | Role::ThreadLow => reaches(value, 12).then_some(TP),
            _ if reaches(value, 12) => Some(ZERO),
            _ => round.global_pointer.filter(|&gp| reaches(value.wrapping_sub(gp), 12)).map(|_| GP),
        };
        let based = || base_of(value).map(Form::Based);
        let candidates = match site.role {
            Role::Call => {
                let distance = value.wrapping_sub(address.wrapping_add(site.output.into()));
                let is_even = distance & 1 == 0;
                [
                    (is_even && site.may_compress && reaches(distance, 12)).then_some(Form::Compressed),
                    match is_even && reaches(distance, 21) {
                        true => Some(Form::Halved),
                        false => reaches(value, 12).then_some(Form::Based(ZERO)),
                    },
                ]
            }
            Role::High | Role::ThreadHigh | Role::ThreadAdd => {
                let name = name_of(self.relocation(site));
                [
                    based().filter(|_| low_parts.can_spare(name, value, |low| base_of(low).is_some())),
                    (site.may_compress && reaches(high_part(value), 18)).then_some(Form::Compressed),
                ]
            }
            Role::DescriptorHigh => [reaches(value, 12).then_some(Form::Based(ZERO)), Some(Form::Halved)],
            _ => [based(), None],
        };
        let mut candidates = candidates.into_iter().flatten();
        candidates.find(|&form| saving(site.role, form) <= site.max_saving).unwrap_or(Form::Original)
    }
}
