//! Decides which suite each thread works on next, within the constraints that a project puts on its tests.

use crate::module::Constraints;
use std::cmp::Ordering;
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

/// What the queue must know of a suite.
pub struct Work<'a> {
    /// How many times a test of it is to run.
    pub turns: usize,
    /// Suites start in falling order of their cost, and then of the time of their slowest test.
    pub priority: (f64, Duration),
    /// Whether several threads may take its turns.
    pub is_shared: bool,
    /// Names and locks belong to this path.
    pub path: &'a Path,
    pub name: Option<&'a str>,
    pub constraints: Option<&'a Constraints>,
}

pub struct Queue<'a> {
    suites: Vec<Entry<'a>>,
    jobs: usize,
    state: Mutex<State<'a>>,
    released: Condvar,
}

struct Entry<'a> {
    turns: Mutex<Range<usize>>,
    is_shared: bool,
    jobs: usize,
    locks: Vec<&'a str>,
    after: Vec<usize>,
    set_ups: Vec<(usize, &'a str)>,
}

struct State<'a> {
    unclaimed: VecDeque<usize>,
    /// For each suite that has ended, whether a test of it failed.
    endings: Vec<Option<bool>>,
    held_locks: HashSet<&'a str>,
    busy_jobs: usize,
}

/// A thread's right to run a suite's turns. It holds the suite's jobs and locks until it is dropped.
pub struct Claim<'q, 'a> {
    queue: &'q Queue<'a>,
    pub suite: usize,
    /// Why its tests cannot run, if they cannot.
    pub obstacle: Option<String>,
    pub has_failed: bool,
}

impl<'a> Queue<'a> {
    pub fn new(work: &[Work<'a>], jobs: usize) -> Self {
        let chosen = || work.iter().enumerate().filter(|(_, work)| work.turns > 0);
        let by_name =
            HashMap::<_, _>::from_iter(chosen().map(|(index, work)| ((work.path, work.name), index)));
        let entry = |work: &Work<'a>| {
            let find = |names: fn(&'a Constraints) -> &'a Vec<String>| {
                let names = work.constraints.into_iter().flat_map(names);
                Vec::from_iter(
                    names.filter_map(|name| Some((*by_name.get(&(work.path, Some(name)))?, name.as_str()))),
                )
            };
            Entry {
                turns: Mutex::new(0..work.turns),
                is_shared: work.is_shared,
                jobs: 1 + work.constraints.map_or(0, |constraints| constraints.extra_jobs).min(jobs - 1),
                locks: work
                    .constraints
                    .iter()
                    .flat_map(|constraints| &constraints.locks)
                    .map(String::as_str)
                    .collect(),
                after: find(|constraints| &constraints.after).into_iter().map(|(index, _)| index).collect(),
                set_ups: find(|constraints| &constraints.set_ups),
            }
        };
        let mut order = Vec::from_iter(chosen());
        order.sort_by(|(_, one), (_, other)| {
            other.priority.partial_cmp(&one.priority).unwrap_or(Ordering::Equal)
        });
        let state = State {
            unclaimed: order.into_iter().map(|(index, _)| index).collect(),
            endings: vec![None; work.len()],
            held_locks: HashSet::new(),
            busy_jobs: 0,
        };
        Self {
            suites: work.iter().map(entry).collect(),
            jobs,
            state: Mutex::new(state),
            released: Condvar::new(),
        }
    }

    /// Waits until some suite can run. Returns `None` once none is left to start or to join.
    pub fn claim(&self) -> Option<Claim<'_, 'a>> {
        let mut state = lock(&self.state);
        loop {
            let ready = state.unclaimed.iter().position(|&index| self.can_start(&state, index));
            let mut obstacle = None;
            // Joining another thread's suite means loading it again, so that comes last.
            let suite = if let Some(position) = ready {
                state.unclaimed.remove(position)?
            } else if let Some(busiest) = self.busiest()
                && state.busy_jobs < self.jobs
            {
                busiest
            } else if state.busy_jobs == 0 {
                obstacle = Some("it waits for tests that wait for each other".to_owned());
                state.unclaimed.pop_front()?
            } else if state.unclaimed.is_empty() && self.busiest().is_none() {
                return None;
            } else {
                state = self.released.wait(state).expect("no holder panics");
                continue;
            };
            let entry = &self.suites[suite];
            state.busy_jobs += entry.jobs;
            state.held_locks.extend(&entry.locks);
            let failed = entry.set_ups.iter().find(|&&(set_up, _)| state.endings[set_up] == Some(true));
            let obstacle = obstacle.or(failed.map(|(_, name)| format!("its set-up, {name}, failed")));
            return Some(Claim { queue: self, suite, obstacle, has_failed: false });
        }
    }

    fn can_start(&self, state: &State, index: usize) -> bool {
        let entry = &self.suites[index];
        state.busy_jobs + entry.jobs <= self.jobs
            && !entry.locks.iter().any(|name| state.held_locks.contains(name))
            && entry.after.iter().rev().all(|&other| state.endings[other].is_some())
    }

    fn busiest(&self) -> Option<usize> {
        let shared = self.suites.iter().enumerate().filter(|(_, entry)| entry.is_shared);
        let (left, index) = shared.map(|(index, entry)| (lock(&entry.turns).len(), index)).max()?;
        (left > 0).then_some(index)
    }
}

impl Claim<'_, '_> {
    pub fn next_turn(&self) -> Option<usize> {
        lock(&self.queue.suites[self.suite].turns).next()
    }
}

impl Drop for Claim<'_, '_> {
    fn drop(&mut self) {
        let (entry, mut state) = (&self.queue.suites[self.suite], lock(&self.queue.state));
        state.busy_jobs -= entry.jobs;
        state.held_locks.retain(|name| !entry.locks.contains(name));
        state.endings[self.suite] = Some(self.has_failed);
        self.queue.released.notify_all();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}
