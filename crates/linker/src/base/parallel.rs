//! Makes the results of parallel work independent of timing.

use rayon::prelude::*;
use relink_diagnostic::Result;

/// Collects the results, or returns the first error in their order, whichever thread met one first.
pub fn in_order<T: Send>(results: impl IndexedParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}
