//! A CTest test's `ENVIRONMENT` and `ENVIRONMENT_MODIFICATION`, as cmake-properties(7) defines them.

use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use std::ffi::OsString;

/// The variables to set, and with `None` those to remove.
pub fn changes(
    assignments: &[String],
    modifications: &[String],
) -> Result<Vec<(OsString, Option<OsString>)>> {
    let mut assigned = BTreeMap::new();
    for assignment in assignments.iter().filter(|assignment| !assignment.is_empty()) {
        // A name with no value removes the variable.
        let (name, value) = assignment.split_once('=').unzip();
        assigned.insert(name.unwrap_or(assignment), value.map(OsString::from));
    }
    let mut modified = BTreeMap::new();
    for modification in modifications {
        let parts = modification.split_once('=').and_then(|(name, rest)| Some((name, rest.split_once(':')?)));
        let (name, (operation, operand)) =
            parts.with_context(|| format!("{modification} is not NAME=OP:VALUE"))?;
        let old = modified.remove(name).or_else(|| assigned.get(name).cloned());
        let old = old.unwrap_or_else(|| std::env::var_os(name)).unwrap_or_default();
        let separator = match operation.rsplit_once('_') {
            Some(("path_list", _)) if !old.is_empty() => ":",
            Some(("cmake_list", _)) if !old.is_empty() => ";",
            _ => "",
        };
        let value = match operation {
            "reset" => continue,
            "unset" => None,
            "set" => Some(operand.into()),
            "string_append" | "path_list_append" | "cmake_list_append" => {
                Some(OsString::from_iter([old, separator.into(), operand.into()]))
            }
            "string_prepend" | "path_list_prepend" | "cmake_list_prepend" => {
                Some(OsString::from_iter([operand.into(), separator.into(), old]))
            }
            _ => bail!("{modification} has an unknown operation"),
        };
        modified.insert(name, value);
    }
    assigned.extend(modified);
    Ok(assigned.into_iter().map(|(name, value)| (name.into(), value)).collect())
}
