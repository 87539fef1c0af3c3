//! Shares tests among threads, each of which keeps one server busy.

use crate::discover::{Kind, is_instrumented};
use crate::process::{Clock, Stop};
use crate::server::{Server, not_run};
use crate::{Interrupt, Launcher, Module, Outcome, Record, Test, Verdict, googletest, protocol};
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How many of the servers that listed tests stay to run them. Each holds five descriptors.
const KEPT_SERVERS: usize = 64;

pub struct Runner<'a> {
    pub launcher: &'a Launcher,
    pub interrupt: &'a Interrupt,
    pub jobs: NonZeroUsize,
    pub timeout: Option<Duration>,
    /// Start no more tests after a failure.
    pub fail_fast: bool,
    /// Start the module afresh for each test.
    pub no_fork: bool,
    pub run_disabled: bool,
    /// Keep the output of tests that pass, too.
    pub keep_output: bool,
}

/// A module and its tests.
pub struct Suite<'a> {
    pub module: &'a Module,
    pub tests: Vec<Test>,
    spare_server: Mutex<Option<Server>>,
}

impl Runner<'_> {
    /// The suites, and a record for each module that would not give its tests.
    pub fn list<'a>(&self, modules: &'a [Module]) -> (Vec<Suite<'a>>, Vec<Record<'a>>) {
        let list = |(index, module): (usize, &'a Module)| {
            let (clock, mut output, mut server) = (self.clock(), String::new(), None);
            let listing = match self.list_module(module, &mut server, &clock, &mut output) {
                Ok(tests) => {
                    let spare_server = Mutex::new(server.take_if(|_| index < KEPT_SERVERS));
                    self.finish(server);
                    Ok(Suite { module, tests, spare_server })
                }
                Err(stop) => {
                    let reason = match stop {
                        Stop::Failed(verdict @ Verdict::TimedOut(_)) => not_run(verdict.to_string()),
                        stop => stop,
                    };
                    output.extend(server.map(|mut server| server.process.take_output()));
                    Err(Record::of_module(module, "start-up", clock.outcome(Err(reason), output)?))
                }
            };
            Some((index, listing))
        };
        let listings =
            self.share(modules.iter().enumerate(), modules.len(), |queue| queue.filter_map(list).collect());
        let (mut suites, mut failures) = (Vec::new(), Vec::new());
        for listing in listings {
            match listing {
                Ok(suite) => suites.push(suite),
                Err(record) => failures.push(record),
            }
        }
        (suites, failures)
    }

    /// Runs each suite's tests `rounds` times. `observe` sees each record when it is made; the
    /// result has them in the suites' order.
    pub fn run<'a>(
        &self,
        suites: &[Suite<'a>],
        rounds: usize,
        observe: impl Fn(&Record) + Sync,
    ) -> Vec<Record<'a>> {
        let has_failed = AtomicBool::new(false);
        let is_code_instrumented = self.launcher.suppliers().any(|path| is_instrumented(path));
        let must_stop =
            || self.interrupt.signal().is_some() || (self.fail_fast && has_failed.load(Ordering::Relaxed));
        let turns = |suite: &Suite| 0..suite.tests.len().saturating_mul(rounds);
        let queues: Vec<_> = suites.iter().map(|suite| Mutex::new(turns(suite))).collect();
        let queue = |index: usize| queues[index].lock().expect("no holder panics");
        let busiest = || {
            (0..suites.len())
                .max_by_key(|&index| queue(index).len())
                .filter(|&index| !queue(index).is_empty())
        };
        let count = suites.iter().map(|suite| turns(suite).len()).fold(0, usize::saturating_add);
        self.share(0..suites.len(), count, |unclaimed| {
            let mut records = Vec::new();
            let mut keep = |place, record: Record<'a>| {
                has_failed.fetch_or(record.outcome.verdict.is_failure(), Ordering::Relaxed);
                observe(&record);
                records.push((place, record));
            };
            // Joining another thread's suite means loading it again, so that comes last.
            while !must_stop()
                && let Some(index) = unclaimed.next().or_else(busiest)
            {
                let (suite, mut server) = (&suites[index], None);
                let next_turn = || queue(index).next();
                while !must_stop()
                    && let Some(turn) = next_turn()
                {
                    let test = &suite.tests[turn % suite.tests.len()];
                    if let Some(outcome) = self.run_test(suite, test, &mut server, is_code_instrumented) {
                        keep((index, turn), Record { module: suite.module, test: test.clone(), outcome });
                    }
                }
                if let Some(outcome) = self.finish(server) {
                    keep((index, usize::MAX), Record::of_module(suite.module, "shutdown", outcome));
                }
            }
            records
        })
    }

    /// Lets the servers that ran no test clean up after themselves.
    pub fn close(&self, suites: Vec<Suite>) {
        for suite in suites {
            self.finish(suite.spare_server.into_inner().expect("no holder panics"));
        }
    }

    /// Calls `work` on up to `count` threads, which share `jobs`. Sorts the results by their places.
    fn share<Job, Place: Ord + Copy + Send, Done: Send>(
        &self,
        jobs: impl Iterator<Item = Job> + Send,
        count: usize,
        work: impl Fn(&mut dyn Iterator<Item = Job>) -> Vec<(Place, Done)> + Sync,
    ) -> Vec<Done> {
        let jobs = Mutex::new(jobs.take_while(|_| self.interrupt.signal().is_none()));
        let work = || work(&mut std::iter::from_fn(|| jobs.lock().expect("no holder panics").next()));
        let mut done = std::thread::scope(|scope| {
            let others: Vec<_> = (1..self.jobs.get().min(count)).map(|_| scope.spawn(work)).collect();
            let mut done = work();
            done.extend(others.into_iter().flat_map(|thread| thread.join().expect("no worker panics")));
            done
        });
        done.sort_by_key(|&(place, _)| place);
        done.into_iter().map(|(_, done)| done).collect()
    }

    fn clock(&self) -> Clock<'_> {
        Clock { started: Instant::now(), limit: self.timeout, interrupt: self.interrupt }
    }

    fn list_module(
        &self,
        module: &Module,
        slot: &mut Option<Server>,
        clock: &Clock,
        output: &mut String,
    ) -> Result<Vec<Test>, Stop> {
        let tests = match module.kind {
            Kind::GoogleTest => googletest::list(self.launcher.command(module)?, clock, output)?,
            Kind::Program | Kind::Library => self.start(module, slot, clock)?.list(clock)?,
        };
        if tests.is_empty() {
            return Err(not_run("it holds no tests"));
        }
        Ok(tests)
    }

    /// The server in `slot`, started if need be. One that fails to start stays there, with its output.
    fn start<'s>(
        &self,
        module: &Module,
        slot: &'s mut Option<Server>,
        clock: &Clock,
    ) -> Result<&'s mut Server, Stop> {
        if let Some(server) = slot {
            return Ok(server);
        }
        let server = slot.insert(Server::spawn(self.launcher.command(module)?)?);
        server.wait_until_ready(clock)?;
        Ok(server)
    }

    /// Returns `None` if interrupted.
    fn run_test(
        &self,
        suite: &Suite,
        test: &Test,
        slot: &mut Option<Server>,
        is_code_instrumented: bool,
    ) -> Option<Outcome> {
        if test.is_disabled() && !self.run_disabled {
            return Some(Verdict::Disabled.into());
        }
        let module = suite.module;
        let (mut clock, mut output) = (self.clock(), String::new());
        let verdict = if module.kind == Kind::GoogleTest {
            let command = self.launcher.command(module).map_err(Stop::from);
            command.and_then(|command| googletest::run(command, test, &clock, &mut output))
        } else {
            if slot.is_none() {
                *slot = suite.spare_server.lock().expect("no holder panics").take();
            }
            self.start(module, slot, &clock).and_then(|server| {
                // What start-up printed, or an earlier test's stray child, is not this test's.
                server.process.take_output();
                let request = match () {
                    () if self.no_fork || !server.can_fork => protocol::RUN_HERE,
                    () if module.is_instrumented || is_code_instrumented => protocol::FORK_AND_EXIT,
                    () => protocol::FORK,
                };
                clock = self.clock();
                server.run(test, request, &clock)
            })
        };
        output.extend(slot.as_mut().map(|server| server.process.take_output()));
        slot.take_if(|server| !server.is_idle);
        if !self.keep_output && matches!(verdict, Ok(Verdict::Passed)) {
            output = String::new();
        }
        clock.outcome(verdict, output)
    }

    /// Ends a server. Returns the outcome if that fails.
    fn finish(&self, server: Option<Server>) -> Option<Outcome> {
        let (clock, mut server) = (self.clock(), server?);
        let verdict = server.finish(&clock);
        clock.outcome(verdict, server.process.take_output()).filter(|outcome| outcome.verdict.is_failure())
    }
}
