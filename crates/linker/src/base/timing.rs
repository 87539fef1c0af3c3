//! `--time`: where a link's time went, and how much of it more cores could share.

use rayon::iter::{MapWith, ParallelIterator};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The numbers of cores for which the report estimates the link's time.
const CORES: [u32; 2] = [16, 64];

/// What had been spent by the end of a step.
#[derive(Clone, Copy)]
struct Mark {
    step: &'static str,
    at: Instant,
    processor: Duration,
    loops: Loops,
}

/// Sums over parallel loops.
#[derive(Clone, Copy)]
struct Loops {
    wall: Duration,
    /// By how much each one's longest task outlasts all its others.
    lone: Duration,
    /// How long they would take on each number of [`CORES`].
    estimates: [Duration; 2],
}

/// Empty unless asked for.
static MARKS: Mutex<Vec<Mark>> = Mutex::new(Vec::new());
static LOOPS: Mutex<Loops> =
    Mutex::new(Loops { wall: Duration::ZERO, lone: Duration::ZERO, estimates: [Duration::ZERO; 2] });
/// Whether a loop that starts now is to be measured. One inside another counts as part of the outer one's task.
static MEASURES_LOOPS: AtomicBool = AtomicBool::new(false);

/// The processor time used before the fork, since a child's starts at zero.
static BEFORE_FORK: OnceLock<Duration> = OnceLock::new();

fn processor_time() -> Duration {
    let own = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    Duration::try_from(own).unwrap_or_default() + BEFORE_FORK.get().copied().unwrap_or_default()
}

/// Runs `fork`, which returns in the child.
pub fn across_fork<T>(fork: impl FnOnce() -> Option<T>) -> Option<T> {
    let before = processor_time();
    fork().inspect(|_| _ = BEFORE_FORK.set(before))
}

pub fn start(at: Instant) {
    MEASURES_LOOPS.store(true, Relaxed);
    MARKS.lock().unwrap().push(Mark {
        step: "",
        at,
        processor: Duration::ZERO,
        loops: *LOOPS.lock().unwrap(),
    });
}

/// Ends the step that began at the last mark.
pub fn mark(step: &'static str) {
    let mut marks = MARKS.lock().unwrap();
    if !marks.is_empty() {
        marks.push(Mark {
            step,
            at: Instant::now(),
            processor: processor_time(),
            loops: *LOOPS.lock().unwrap(),
        });
    }
}

/// A parallel loop that is being measured. It ends when it is dropped.
struct Loop {
    started: Instant,
    /// The sum of its tasks' lengths, the longest, and the next longest.
    tasks: Mutex<[Duration; 3]>,
}

impl Loop {
    fn start() -> Option<Self> {
        let is_measured = MEASURES_LOOPS.load(Relaxed) && MEASURES_LOOPS.swap(false, Relaxed);
        is_measured.then(|| Self { started: Instant::now(), tasks: Mutex::default() })
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        let ([sum, longest, next], mut loops) = (*self.tasks.lock().unwrap(), LOOPS.lock().unwrap());
        loops.wall += self.started.elapsed();
        loops.lone += longest - next;
        loops
            .estimates
            .iter_mut()
            .zip(CORES)
            .for_each(|(estimate, cores)| *estimate += longest.max(sum / cores));
        MEASURES_LOOPS.store(true, Relaxed);
    }
}

/// Measures the tasks that one thread does for a loop. Each lasts until the next starts, or until this is dropped.
pub struct TaskClock(Option<Arc<Loop>>, Option<Instant>);

impl TaskClock {
    pub fn for_new_loop() -> Self {
        Self(Loop::start().map(Arc::new), None)
    }

    pub fn start_task(&mut self) {
        let Some(measured) = &self.0 else { return };
        let now = Instant::now();
        if let Some(length) = self.1.replace(now).map(|started| now - started) {
            let [sum, longest, next] = &mut *measured.tasks.lock().unwrap();
            (*sum, *longest, *next) = (*sum + length, length.max(*longest), length.min(*longest).max(*next));
        }
    }
}

impl Clone for TaskClock {
    fn clone(&self) -> Self {
        Self(self.0.clone(), None)
    }
}

impl Drop for TaskClock {
    fn drop(&mut self) {
        self.start_task();
    }
}

type Tick<Item> = fn(&mut TaskClock, Item) -> Item;

pub trait Timed: ParallelIterator {
    /// Measures each item of this loop as a task. A loop that is not measured counts as serial.
    fn timed(self) -> MapWith<Self, TaskClock, Tick<Self::Item>> {
        self.map_with(TaskClock::for_new_loop(), |clock, item| {
            clock.start_task();
            item
        })
    }
}

impl<Items: ParallelIterator> Timed for Items {}

/// Measures a parallel loop whose items are too small to time, such as one over all symbols.
pub fn divisible<T>(work: impl FnOnce() -> T) -> T {
    let Some(measured) = Loop::start() else { return work() };
    let (before, result) = (processor_time(), work());
    measured.tasks.lock().unwrap()[0] = processor_time() - before;
    result
}

pub fn report() -> String {
    let marks = MARKS.lock().unwrap();
    let Some((first, last)) = marks.first().zip(marks.last()) else { return String::new() };
    let line = |name: &str, from: &Mark, to: &Mark| {
        let outside = (to.at - from.at).saturating_sub(to.loops.wall - from.loops.wall);
        let [few, many] =
            [0, 1].map(|index| outside + (to.loops.estimates[index] - from.loops.estimates[index]));
        let serial = outside + (to.loops.lone - from.loops.lone);
        let times = [to.at - from.at, to.processor.saturating_sub(from.processor), serial, few, many];
        format!("{}  {name}\n", times.map(|time| format!("{:9.2}", time.as_secs_f64() * 1000.0)).join(" "))
    };
    let lines: String = marks.windows(2).map(|pair| line(pair[1].step, &pair[0], &pair[1])).collect();
    let [few, many] = CORES;
    format!(
        "  wall ms    cpu ms serial ms  {few} cores  {many} cores\n{lines}{}\
         In serial time, only one thread could work. The last two columns are estimates, from the lengths of the tasks.\n",
        line("total", first, last)
    )
}
