//! `--time`: where a link's time went.

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The steps so far, each with the wall and processor time at its end. Empty unless asked for.
static STEPS: Mutex<Vec<(&str, Instant, Duration)>> = Mutex::new(Vec::new());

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
    STEPS.lock().unwrap().push(("", at, Duration::ZERO));
}

/// Ends the step that began at the last mark.
pub fn mark(step: &'static str) {
    let mut steps = STEPS.lock().unwrap();
    if !steps.is_empty() {
        steps.push((step, Instant::now(), processor_time()));
    }
}

pub fn report() -> String {
    let steps = STEPS.lock().unwrap();
    let Some((first, last)) = steps.first().zip(steps.last()) else { return String::new() };
    let line = |name: &str, from: &(&str, Instant, Duration), to: &(&str, Instant, Duration)| {
        let milliseconds = |time: Duration| time.as_secs_f64() * 1000.0;
        format!(
            "{:9.2} {:9.2}  {name}\n",
            milliseconds(to.1 - from.1),
            milliseconds(to.2.saturating_sub(from.2))
        )
    };
    let lines: String = steps.windows(2).map(|pair| line(pair[1].0, &pair[0], &pair[1])).collect();
    format!("  wall ms    cpu ms\n{lines}{}", line("total", first, last))
}
