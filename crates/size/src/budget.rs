//! Limits on a region or on the file, for a build to fail by.

use crate::report::Report;
use relink_diagnostic::{Error, Result};
use std::str::FromStr;

/// `NAME=64K`, `NAME=90%`, or for growth `NAME=+512` and `NAME=+1%`.
#[derive(Clone)]
pub struct Budget {
    column: String,
    is_growth: bool,
    limit: Limit,
}

#[derive(Clone, Copy)]
enum Limit {
    Bytes(u64),
    Percent(f64),
}

/// How a file stands to a budget.
pub struct Verdict {
    pub column: String,
    pub is_growth: bool,
    /// The bytes used, or gained.
    pub amount: i64,
    pub limit: u64,
}

impl Verdict {
    /// By how many bytes the budget is broken.
    pub fn excess(&self) -> u64 {
        (self.amount.max(0) as u64).saturating_sub(self.limit)
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a region and a limit, such as FLASH=64K, RAM=90% or file=+512";
        let (column, limit) = text.split_once('=').ok_or(EXPECTED)?;
        let (is_growth, limit) = limit.strip_prefix('+').map_or((false, limit), |limit| (true, limit));
        let decimal =
            |digits: &str| digits.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
        let limit = if let Some(percent) = limit.strip_suffix('%') {
            decimal(percent).map(Limit::Percent)
        } else if let Some(digits) = limit.strip_prefix("0x") {
            u64::from_str_radix(digits, 16).ok().map(Limit::Bytes)
        } else {
            let (digits, unit) = limit.split_at(limit.find(char::is_alphabetic).unwrap_or(limit.len()));
            let units = [["", "B"], ["K", "KiB"], ["M", "MiB"], ["G", "GiB"]];
            let power =
                units.iter().position(|names| names.iter().any(|name| name.eq_ignore_ascii_case(unit)));
            decimal(digits)
                .zip(power)
                .map(|(number, power)| Limit::Bytes((number * 1024f64.powi(power as i32)) as u64))
        };
        Ok(Self { column: column.to_owned(), is_growth, limit: limit.ok_or(EXPECTED)? })
    }
}

impl Budget {
    /// Fails if the budget cannot be judged, so that a misspelt one does not pass for ever.
    pub fn judge(&self, report: &Report) -> Result<Verdict> {
        let name = &self.column;
        let totals = || report.totals.iter();
        let total = totals()
            .find(|total| total.name == name)
            .or_else(|| totals().find(|total| total.name.eq_ignore_ascii_case(name)));
        let total = total.ok_or_else(|| {
            let names = totals().map(|total| total.name).collect::<Vec<_>>().join(", ");
            Error::in_file(report.path, format!("there is no region {name}"))
                .with_hint(format!("a budget can be for {names}"))
        })?;
        let old = total.old.filter(|_| self.is_growth);
        if self.is_growth && old.is_none() {
            return Err(Error::new(format!("the budget for the growth of {name} needs --against")));
        }
        let limit = match self.limit {
            Limit::Bytes(bytes) => bytes,
            Limit::Percent(percent) => {
                let whole = old.or(total.capacity).ok_or_else(|| {
                    Error::in_file(report.path, format!("the capacity of {name} is not known"))
                        .with_hint("give the budget in bytes, or pass --script or --map")
                })?;
                (whole as f64 * percent / 100.0) as u64
            }
        };
        let amount = total.used as i64 - old.unwrap_or(0) as i64;
        Ok(Verdict { column: total.name.to_owned(), is_growth: self.is_growth, amount, limit })
    }
}
