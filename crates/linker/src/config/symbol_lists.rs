//! Reads the options that name many symbols at once, through a file or a glob.

use crate::input::{Format, InputFile, archive, read_text};
use crate::model::naming::Naming;
use crate::model::object::Object;
use relink_diagnostic::Result;
use relink_script::Glob;
use std::path::Path;

/// One name a line. `#` starts a comment.
pub fn read<Names: FromIterator<Vec<u8>>>(path: &Path) -> Result<Names> {
    let text = read_text(path)?;
    let lines =
        text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).split(|byte| b"\r\n".contains(byte));
    let names = lines.filter_map(|line| line.split(|&byte| byte == b'#').next()).map(<[u8]>::trim_ascii);
    Ok(names.filter(|name| !name.is_empty()).map(<[u8]>::to_vec).collect())
}

/// The symbols that match `--undefined-glob`, among those that objects and archive members define. A damaged
/// file is skipped here, and reported when the link reads it.
pub fn matching(globs: &[Glob], inputs: &[&'static InputFile], naming: &Naming) -> Vec<String> {
    let searched = inputs.iter().filter(|input| !globs.is_empty() && input.format != Format::Shared);
    let sources = searched.flat_map(|input| archive::sources(input).unwrap_or_default());
    let mut names = Vec::new();
    for (object, _) in sources.filter_map(|source| Object::parse(source, naming).ok()) {
        let defined = object
            .global_refs()
            .indexes()
            .filter(|&index| object.symbol_refs[index].ref_info.kind().defines());
        let defined = defined.map(|index| object.symbol_ref_name(index));
        let matched = defined.filter(|name| globs.iter().any(|glob| glob.matches(name)));
        names.extend(matched.filter_map(|name| String::from_utf8(name.to_vec()).ok()));
    }
    names
}
