//! `-z unique-symbol`: numbers the local symbols of each name, so that a tool such as the kernel's live patching can
//! tell them apart.

use super::image::Image;
use foldhash::HashMap;
use relink_elf::{self as elf, LE, StringTable};
use std::io;

pub fn rename(image: &mut Image) -> io::Result<()> {
    let Some(table) = image.headers.iter().position(|header| header.sh_type.get(LE) == elf::SHT_SYMTAB)
    else {
        return Ok(());
    };
    let strtab = image.headers[table].sh_link.get(LE) as usize;
    let mut symbols = image.encoding.decode::<elf::Symbol>(image.contents(table)).into_owned();
    let mut names = StringTable::default();
    let mut counts: HashMap<&[u8], u32> = HashMap::default();
    for symbol in symbols.iter_mut().filter(|symbol| symbol.st_name.get(LE) != 0) {
        let mut name = elf::string_at(image.contents(strtab), symbol.st_name.get(LE)).to_vec();
        // A hidden symbol was global in its object, so its name is unique already.
        if symbol.st_bind() == elf::STB_LOCAL
            && symbol.st_visibility() == elf::STV_DEFAULT
            && !matches!(symbol.st_type(), elf::STT_FILE | elf::STT_SECTION)
        {
            let count =
                counts.entry(elf::string_at(image.contents(strtab), symbol.st_name.get(LE))).or_default();
            name.extend(format!(".{count:x}").bytes());
            *count += 1;
        }
        symbol.st_name.set(LE, names.add(&name));
    }
    image.write(image.headers[table].sh_offset.get(LE), &image.encoding.encode(&symbols))?;
    image.replace(strtab, &[names.0])
}
