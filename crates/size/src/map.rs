//! Reads a link map, in the form of GNU ld and Relink or in that of lld and mold, and checks that it is the map
//! of a given file.

use crate::columns::Region;
use crate::image::Image;
use foldhash::HashMap;
use object::elf;
use std::ops::Range;

pub struct Map<'a> {
    pub regions: Vec<Region>,
    /// Sorted, and without overlaps.
    pub input_sections: Vec<InputSection<'a>>,
    /// Each with its position. Sorted.
    pub symbols: Vec<(u64, &'a str)>,
}

pub struct InputSection<'a> {
    pub positions: Range<u64>,
    pub name: &'a str,
    /// A path, or `ARCHIVE(MEMBER)`. `None` for what the linker made.
    pub file: Option<&'a str>,
}

impl InputSection<'_> {
    /// Whether it holds strings or constants that the linker has pooled. Maps give a whole pool to its first
    /// file, or to none.
    pub fn is_merged(&self) -> bool {
        [".str1.", ".str2.", ".str4.", ".rodata.cst", ".srodata.cst"]
            .iter()
            .any(|part| self.name.contains(part))
            || [".debug_str", ".debug_line_str", ".comment"].contains(&self.name)
    }
}

enum Line<'a> {
    Output { name: &'a str, address: u64, size: u64 },
    Input { name: &'a str, address: u64, size: u64, file: &'a str },
    Symbol { name: &'a str, address: u64 },
}

/// Takes the first word off `text`, and leaves the spaces after it.
fn word<'a>(text: &mut &'a str) -> &'a str {
    let rest = text.trim_ascii_start();
    let word;
    (word, *text) = rest.split_at(rest.bytes().position(|byte| byte == b' ').unwrap_or(rest.len()));
    word
}

/// Takes a number with `0x` off `text`, if that starts with one.
fn number(text: &mut &str) -> Option<u64> {
    let mut rest = *text;
    let value = u64::from_str_radix(word(&mut rest).strip_prefix("0x")?, 16).ok()?;
    *text = rest;
    Some(value)
}

/// GNU ld translates its headings, so the parts are told by their shapes. `*default*` ends the regions.
fn read_gnu<'a>(mut lines: impl Iterator<Item = &'a str>, visit: &mut impl FnMut(Line<'a>)) -> Vec<Region> {
    let mut regions = Vec::new();
    for mut line in lines.by_ref().take_while(|line| !line.starts_with("*default*")) {
        if !line.starts_with(' ')
            && let (name, Some(origin), Some(length)) =
                (word(&mut line), number(&mut line), number(&mut line))
        {
            regions.push(Region { name: name.to_owned(), origin, length });
        }
    }
    // A long name has a line to itself.
    let mut pending = None;
    for mut line in lines {
        let indent = line.len() - line.trim_ascii_start().len();
        let own_name = (indent < 2).then(|| (word(&mut line), indent == 0));
        let named = own_name.or(pending.take());
        match (named, number(&mut line), number(&mut line), line.trim_ascii()) {
            (_, None, _, "") => pending = own_name,
            (Some(("*fill*", _)), ..) => {}
            (Some((name, true)), Some(address), Some(size), _) => visit(Line::Output { name, address, size }),
            (Some((name, false)), Some(address), Some(size), file)
                if !name.starts_with('*') && !name.contains('(') =>
            {
                visit(Line::Input { name, address, size, file });
            }
            (_, Some(address), None, name)
                if !name.contains(" = ") && !name.starts_with(['(', '[']) && !name.starts_with("ASSERT ") =>
            {
                visit(Line::Symbol { name, address });
            }
            _ => {}
        }
    }
    regions
}

/// After the numbers, the depth of a line's text says what it is. mold has no load addresses, and decimal sizes.
fn read_columns<'a>(lines: impl Iterator<Item = &'a str>, is_lld: bool, visit: &mut impl FnMut(Line<'a>)) {
    let read = |mut line: &'a str| {
        let address = u64::from_str_radix(word(&mut line).trim_start_matches("0x"), 16).ok()?;
        if is_lld {
            word(&mut line);
        }
        let size = u64::from_str_radix(word(&mut line), if is_lld { 16 } else { 10 }).ok()?;
        word(&mut line);
        let name = line.trim_ascii_start();
        Some(match line.len() - name.len() {
            ..8 => Line::Output { name, address, size },
            8..16 => {
                let (file, name) = name.strip_suffix(')')?.rsplit_once(":(")?;
                Line::Input { name, address, size, file }
            }
            _ => Line::Symbol { name, address },
        })
    };
    lines.filter_map(read).for_each(visit);
}

impl<'a> Map<'a> {
    pub fn parse(text: &'a [u8], image: &Image) -> Result<Self, String> {
        let text: &str = match str::from_utf8(text) {
            Ok(text) => text,
            Err(_) => String::from_utf8_lossy(text).into_owned().leak(),
        };
        // Sections that are not loaded may have been stripped or compressed since. Then they do not match.
        let mut unseen: HashMap<_, _> = HashMap::default();
        for section in image.sections.iter().filter(|section| section.size > 0) {
            unseen.insert((section.name.to_string(), section.address, section.size), section);
        }
        let (mut input_sections, mut symbols, mut current, mut is_map) =
            (Vec::new(), Vec::new(), None, false);
        let mut visit = |line| match (line, current) {
            (Line::Output { name, address, size }, _) => {
                is_map = true;
                current = unseen.remove(&(name.to_owned(), address, size));
            }
            (Line::Input { name, address, size, file }, Some(section))
                if size > 0 && address >= section.address =>
            {
                let is_linkers = file.is_empty() || file.starts_with('<') || file == "linker stubs";
                let positions = section.span(address - section.address, size);
                input_sections.push(InputSection { positions, name, file: (!is_linkers).then_some(file) });
            }
            (Line::Symbol { name, address }, Some(section)) if !name.starts_with(['$', '.']) => {
                let is_code = section.has(elf::SHF_EXECINSTR);
                let has_thumb_bit = is_code && text.trim_ascii_start().starts_with("VMA");
                let address =
                    if has_thumb_bit { function_start(image, &input_sections, address) } else { address };
                symbols.extend(section.position_of(address).map(|position| (position, name)));
            }
            _ => {}
        };
        let mut regions = Vec::new();
        let mut heading = text.lines().next().unwrap_or_default();
        match [word(&mut heading), word(&mut heading)] {
            ["VMA", second] => read_columns(text.lines(), second == "LMA", &mut visit),
            _ => regions = read_gnu(text.lines(), &mut visit),
        }
        if !is_map {
            return Err("not a map from GNU ld, lld, mold or Relink".into());
        }
        let differing =
            unseen.values().filter(|section| section.takes_memory() && section.name != ".relro_padding");
        if let Some(section) = differing.min_by_key(|section| section.start) {
            return Err(format!("it is the map of another link, in which section {} differs", section.name));
        }
        if let Some(name) = moved_symbol(image, &symbols) {
            return Err(format!("it is the map of another link, in which {name} is elsewhere"));
        }
        symbols.sort_by_key(|&(position, _)| position);
        Ok(Self { regions, input_sections: without_overlaps(input_sections), symbols })
    }

    pub fn input_section_at(&self, position: u64) -> Option<&InputSection<'a>> {
        let before = self.input_sections.partition_point(|section| section.positions.start <= position);
        self.input_sections[..before].last().filter(|section| section.positions.contains(&position))
    }
}

/// lld lists a Thumb function at its odd address. Constants in the same output section may really be at one.
fn function_start(image: &Image, listed: &[InputSection], address: u64) -> u64 {
    let is_data = listed.last().is_some_and(|section| section.name.contains("data"));
    if is_data { address } else { image.code_address(address) }
}

/// A global symbol that the map lists, but never where the file has it.
fn moved_symbol<'a>(image: &Image, listed: &[(u64, &'a str)]) -> Option<&'a str> {
    let globals = image.symbols.iter().filter(|symbol| {
        symbol.binding != elf::STB_LOCAL && matches!(symbol.kind, elf::STT_FUNC | elf::STT_OBJECT)
    });
    let mut positions: HashMap<_, _> =
        globals.filter_map(|symbol| Some((symbol.name, symbol.position?))).collect();
    for &(position, name) in listed {
        // The Thumb bit may or may not be there.
        if positions
            .get(name.as_bytes())
            .is_some_and(|&own| own.abs_diff(position) <= u64::from(image.machine == elf::EM_ARM))
        {
            positions.remove(name.as_bytes());
        }
    }
    listed.iter().map(|&(_, name)| name).find(|name| positions.contains_key(name.as_bytes()))
}

/// GNU ld lists a section that was merged away with its old size, at the address of the next.
fn without_overlaps(mut sections: Vec<InputSection>) -> Vec<InputSection> {
    sections.sort_by_key(|section| section.positions.start);
    let mut limit = u64::MAX;
    for section in sections.iter_mut().rev() {
        section.positions.end = section.positions.end.min(limit);
        limit = section.positions.start;
    }
    sections.retain(|section| !section.positions.is_empty());
    sections
}
