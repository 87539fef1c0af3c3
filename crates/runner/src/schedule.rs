//! Lists and runs the modules' tests on several threads.

use crate::framework::Program;
use crate::image::Image;
use crate::interrupt::Interrupt;
use crate::launch::Launcher;
use crate::module::{Framework, Kind, Module};
use crate::outcome::{Outcome, Record, Test, Verdict};
use crate::process::{Clock, Stop, not_run};
use crate::queue::{Claim, Queue, Work};
use crate::scratch::Scratch;
use crate::server::Server;
use crate::traits::Traits;
use crate::{protocol, whole};
use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How many of the servers that listed tests stay to run them. Each holds five descriptors.
const KEPT_SERVERS: usize = 64;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// The default of CMake's CTest module. Projects' suites were not written to a shorter limit.
const DEFAULT_TIMEOUT_IN_PROJECT: Duration = Duration::from_secs(1500);

pub struct Runner<'a> {
    pub launcher: &'a Launcher,
    pub interrupt: &'a Interrupt,
    pub scratch: &'a Scratch,
    pub jobs: NonZeroUsize,
    /// For the tests that have no time-out of their own. Zero is no limit.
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
    /// How the tests were listed, and so how they run.
    pub(crate) kind: Kind,
    spare_server: Mutex<Option<Server>>,
}

/// What one thread has done, and what tells it to stop.
struct Worker<'r, 'a> {
    /// Each with its suite, and its place among that suite's records.
    records: Vec<((usize, usize), Record<'a>)>,
    has_failed: &'r AtomicBool,
    observe: &'r (dyn Fn(&Record) + Sync),
}

impl<'a> Worker<'_, 'a> {
    fn keep(&mut self, claim: &mut Claim, place: usize, record: Record<'a>) {
        claim.has_failed |= record.outcome.verdict.is_failure();
        self.has_failed.fetch_or(claim.has_failed, Ordering::Relaxed);
        (self.observe)(&record);
        self.records.push(((claim.suite, place), record));
    }
}

impl Runner<'_> {
    /// The suites, and a record for each module that would not give its tests.
    pub fn list<'a>(&self, modules: &'a [Module]) -> (Vec<Suite<'a>>, Vec<Record<'a>>) {
        let unlisted = Mutex::new(modules.iter().enumerate());
        let next = || {
            unlisted.lock().expect("no holder panics").next().filter(|_| self.interrupt.signal().is_none())
        };
        let list = |(index, module)| Some((index, self.suite(module, index < KEPT_SERVERS)?));
        let (mut suites, mut failures) = (Vec::new(), Vec::new());
        for listing in self.share(modules.len(), || std::iter::from_fn(next).filter_map(list).collect()) {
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
        let work = Vec::from_iter(suites.iter().map(|suite| Work {
            turns: suite.tests.len().saturating_mul(rounds),
            priority: (
                suite.module.setting.as_ref().map_or(0.0, |setting| setting.cost),
                suite.tests.iter().map(|test| test.expected_time).max().unwrap_or_default(),
            ),
            is_shared: !matches!(suite.kind, Kind::Whole | Kind::Image),
            path: &suite.module.path,
            name: suite.module.whole.as_ref().map(|whole| whole.name.as_str()),
            constraints: suite.module.whole.as_ref().map(|whole| &whole.constraints),
        }));
        let queue = Queue::new(&work, self.jobs.get());
        let has_failed = AtomicBool::new(false);
        let is_instrumented =
            |path: &std::path::PathBuf| Traits::of(path).is_ok_and(|traits| traits.is_instrumented);
        let is_code_instrumented = self.launcher.suppliers().any(is_instrumented);
        self.share(work.iter().map(|work| work.turns).fold(0, usize::saturating_add), || {
            let mut worker = Worker { records: Vec::new(), has_failed: &has_failed, observe: &observe };
            while !self.must_stop(&worker)
                && let Some(mut claim) = queue.claim()
            {
                let suite = &suites[claim.suite];
                match suite.kind {
                    Kind::Image => self.run_image(suite, rounds, &mut claim, &mut worker),
                    _ => self.run_turns(suite, is_code_instrumented, &mut claim, &mut worker),
                }
            }
            worker.records
        })
    }

    /// Lets the servers that ran no test clean up after themselves.
    pub fn close(&self, suites: Vec<Suite>) {
        for suite in suites {
            self.finish(suite.module, suite.spare_server.into_inner().expect("no holder panics"));
        }
    }

    /// Calls `work` on up to `count` threads. Sorts the results by their places.
    fn share<Place: Ord + Copy + Send, Done: Send>(
        &self,
        count: usize,
        work: impl Fn() -> Vec<(Place, Done)> + Sync,
    ) -> Vec<Done> {
        let mut done = std::thread::scope(|scope| {
            let others: Vec<_> = (1..self.jobs.get().min(count)).map(|_| scope.spawn(&work)).collect();
            let mut done = work();
            done.extend(others.into_iter().flat_map(|thread| thread.join().expect("no worker panics")));
            done
        });
        done.sort_by_key(|&(place, _)| place);
        done.into_iter().map(|(_, done)| done).collect()
    }

    fn must_stop(&self, worker: &Worker) -> bool {
        self.interrupt.signal().is_some() || (self.fail_fast && worker.has_failed.load(Ordering::Relaxed))
    }

    fn clock(&self, module: &Module) -> Clock<'_> {
        let limit = match &module.setting {
            Some(setting) => setting
                .timeout
                .or(self.timeout)
                .or(setting.default_timeout)
                .unwrap_or(DEFAULT_TIMEOUT_IN_PROJECT),
            None => self.timeout.unwrap_or(DEFAULT_TIMEOUT),
        };
        Clock {
            started: Instant::now(),
            limit: Some(limit).filter(|limit| !limit.is_zero()),
            interrupt: self.interrupt,
        }
    }

    fn program<'p>(&'p self, module: &'p Module, clock: &'p Clock, output: &'p mut String) -> Program<'p> {
        Program { module, launcher: self.launcher, scratch: self.scratch, clock, output }
    }

    fn image<'i>(&'i self, module: &'i Module) -> Image<'i> {
        Image { module, launcher: self.launcher, scratch: self.scratch, clock: self.clock(module) }
    }

    /// Returns `None` if interrupted.
    fn suite<'a>(&self, module: &'a Module, keeps_server: bool) -> Option<Result<Suite<'a>, Record<'a>>> {
        let (clock, mut output, mut server) = (self.clock(module), String::new(), None);
        let kind = self.launcher.kind(module);
        let listing = match kind {
            Kind::Program | Kind::Library => {
                self.start(module, &mut server, &clock).and_then(|server| server.list(&clock))
            }
            Kind::Image => self.image(module).list(&mut output),
            Kind::Framework(framework) => self.program(module, &clock, &mut output).list(framework),
            Kind::Whole => Ok(Vec::new()),
        };
        let reason = match listing {
            // Cargo makes a test program of every target, with tests or without.
            Ok(tests) if !tests.is_empty() || kind == Kind::Framework(Framework::Libtest) => {
                let spare_server = Mutex::new(server.take_if(|_| keeps_server));
                self.finish(module, server);
                return Some(Ok(Suite { module, tests, kind, spare_server }));
            }
            Err(Stop::Interrupted) => return None,
            Err(Stop::Failed(verdict @ Verdict::TimedOut(_))) => not_run(verdict.to_string()),
            _ if let Some(whole) = module.whole.as_ref().filter(|_| kind != Kind::Image) => {
                let tests = vec![Test::whole(whole)];
                return Some(Ok(Suite { module, tests, kind: Kind::Whole, spare_server: Mutex::default() }));
            }
            Ok(_) if matches!(kind, Kind::Framework(_)) => {
                not_run("it listed no tests; --whole would run it as one")
            }
            Ok(_) => not_run("it holds no tests"),
            Err(stop) => stop,
        };
        output.extend(server.map(|mut server| server.process.take_output()));
        Some(Err(Record::of_module(module, "start-up", clock.outcome(Err(reason), output)?)))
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
        let folder = self.scratch.folder()?;
        let server = slot.insert(Server::spawn(self.launcher.command(module, Some(folder.path()))?, folder)?);
        server.wait_until_ready(clock)?;
        Ok(server)
    }

    fn run_turns<'a>(
        &self,
        suite: &Suite<'a>,
        is_code_instrumented: bool,
        claim: &mut Claim,
        worker: &mut Worker<'_, 'a>,
    ) {
        let mut order = Vec::from_iter(0..suite.tests.len());
        order.sort_by_key(|&index| Reverse(suite.tests[index].expected_time));
        let mut server = None;
        while !self.must_stop(worker)
            && let Some(turn) = claim.next_turn()
        {
            let (round, index) = (turn / order.len(), order[turn % order.len()]);
            let test = &suite.tests[index];
            let outcome = match &claim.obstacle {
                _ if self.leaves_out(test) => Some(Verdict::Disabled.into()),
                Some(obstacle) => Some(Verdict::Unmet(obstacle.clone()).into()),
                None => self.run_test(suite, test, &mut server, is_code_instrumented),
            };
            if let Some(outcome) = outcome {
                worker.keep(claim, round * order.len() + index, self.record(suite, test, outcome));
            }
        }
        if let Some(outcome) = self.finish(suite.module, server) {
            worker.keep(claim, usize::MAX, Record::of_module(suite.module, "shutdown", outcome));
        }
    }

    /// One boot runs many tests. After a crash, the next boot goes on with the rest.
    fn run_image<'a>(
        &self,
        suite: &Suite<'a>,
        rounds: usize,
        claim: &mut Claim,
        worker: &mut Worker<'_, 'a>,
    ) {
        let (disabled, mut tests): (Vec<_>, Vec<_>) =
            suite.tests.iter().partition(|test| self.leaves_out(test));
        tests.sort_by_key(|test| test.position);
        for round in 0..rounds {
            for test in &disabled {
                worker.keep(claim, round, self.record(suite, test, Verdict::Disabled.into()));
            }
            let mut done = 0;
            while done < tests.len() && !self.must_stop(worker) {
                let end = if self.no_fork { done + 1 } else { tests.len() };
                self.image(suite.module).run(&tests[done..end], |outcome| {
                    worker.keep(claim, round, self.record(suite, tests[done], outcome));
                    done += 1;
                    !self.must_stop(worker)
                });
            }
            if self.must_stop(worker) {
                return;
            }
        }
    }

    fn leaves_out(&self, test: &Test) -> bool {
        test.is_disabled && !self.run_disabled
    }

    fn record<'a>(&self, suite: &Suite<'a>, test: &Test, mut outcome: Outcome) -> Record<'a> {
        if !self.keep_output && outcome.verdict == Verdict::Passed {
            outcome.output = String::new();
        }
        Record::of_test(suite.module, test.clone(), outcome)
    }

    /// Returns `None` if interrupted.
    fn run_test(
        &self,
        suite: &Suite,
        test: &Test,
        slot: &mut Option<Server>,
        is_code_instrumented: bool,
    ) -> Option<Outcome> {
        let module = suite.module;
        let (mut clock, mut output) = (self.clock(module), String::new());
        let verdict = match (suite.kind, &module.whole) {
            (Kind::Framework(framework), _) => {
                self.program(module, &clock, &mut output).run(framework, test, self.run_disabled)
            }
            (Kind::Whole, Some(whole)) => {
                whole::run(module, whole, self.launcher, self.scratch, &clock, &mut output)
            }
            _ => {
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
                    clock = self.clock(module);
                    server.run(test, request, &clock)
                })
            }
        };
        output.extend(slot.as_mut().map(|server| server.process.take_output()));
        slot.take_if(|server| !server.is_idle);
        clock.outcome(verdict, output)
    }

    /// Ends a server. Returns the outcome if that fails.
    fn finish(&self, module: &Module, server: Option<Server>) -> Option<Outcome> {
        let (clock, mut server) = (self.clock(module), server?);
        let verdict = server.finish(&clock);
        clock.outcome(verdict, server.process.take_output()).filter(|outcome| outcome.verdict.is_failure())
    }
}
