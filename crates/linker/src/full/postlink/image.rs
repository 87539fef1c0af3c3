//! A written ELF file whose last sections can be replaced, and to which more can be added.

use crate::base::output;
use crate::config::LinkConfig;
use crate::model::attributes::SectionAttributes;
use crate::model::synthetic_section::SyntheticSection;
use crate::options::BuildId;
use crate::stages::synthetic::{headers, notes};
use rayon::prelude::*;
use relink_elf::encoding::Encoding;
use relink_elf::reader;
use relink_elf::widen::Headers;
use relink_elf::{self as elf, LE, SectionHeader, StringTable};
use relink_sys::mapping::View;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

pub struct Image<'a> {
    pub file: &'a File,
    /// The file as it was. Only what has not been replaced may be read.
    /// While it is mapped, the file counts as open for writing and cannot be run.
    view: View,
    pub encoding: Encoding,
    front: elf::FileHeader,
    pub headers: Vec<SectionHeader>,
    names: StringTable,
    names_index: usize,
    /// Where the next section goes.
    pub end: u64,
    /// The sum of the digests of all that is written through this, if the build ID is a hash.
    digest: Option<Mutex<u128>>,
}

impl<'a> Image<'a> {
    pub fn read(config: &LinkConfig, file: &'a File) -> io::Result<Self> {
        let view = View::new(file, file.metadata()?.len() as usize)?;
        let Headers { file: front, sections, names_index, .. } =
            Headers::parse(&view).map_err(io::Error::other)?;
        let mut image = Self {
            file,
            encoding: config.arch.encoding(),
            front,
            headers: sections.into_owned(),
            names: StringTable::default(),
            names_index: names_index as usize,
            end: front.e_shoff.get(LE),
            digest: matches!(config.settings.build_id, BuildId::Hash(_)).then(Mutex::default),
            view,
        };
        image.names = StringTable(image.contents(image.names_index).to_vec());
        Ok(image)
    }

    pub fn name(&self, section: usize) -> &[u8] {
        elf::string_at(&self.names.0, self.headers[section].sh_name.get(LE))
    }

    pub fn find(&self, name: &[u8]) -> Option<usize> {
        (1..self.headers.len()).find(|&section| self.name(section) == name)
    }

    /// The old contents of a section. It must not have been replaced.
    pub fn contents(&self, section: usize) -> &[u8] {
        let file = reader::File { bytes: &self.view, ..reader::File::default() };
        file.try_bytes_of(&self.headers[section]).unwrap_or_default()
    }

    /// Adds the header of an empty section, and returns its index.
    pub fn add(&mut self, name: &[u8], attributes: SectionAttributes, link: u32, info: u32) -> usize {
        let mut header = attributes.header(0, 0, link, info);
        header.sh_name.set(LE, self.names.add(name));
        self.headers.push(header);
        self.headers.len() - 1
    }

    /// Gives a section room at the end of the file, and returns its offset.
    pub fn reserve(&mut self, section: usize, size: u64) -> io::Result<u64> {
        let header = &mut self.headers[section];
        let offset = self.end.next_multiple_of(header.sh_addralign.get(LE).clamp(1, 64));
        header.sh_offset.set(LE, offset);
        header.sh_size.set(LE, size);
        self.file.write_all_at(&[0; 64][..(offset - self.end) as usize], self.end)?;
        if size > 0 {
            output::allocate(self.file, offset, size)?;
        }
        self.end = offset + size;
        Ok(offset)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if let Some(sum) = &self.digest {
            let digest = notes::digest(offset, bytes);
            let mut sum = sum.lock().unwrap();
            *sum = sum.wrapping_add(digest);
        }
        self.file.write_all_at(bytes, offset)
    }

    /// Gives a section new contents, at the end of the file.
    pub fn replace(&mut self, section: usize, parts: &[Vec<u8>]) -> io::Result<()> {
        let mut end = self.reserve(section, parts.iter().map(|part| part.len() as u64).sum())?;
        let offsets: Vec<u64> = parts.iter().map(|part| (end, end += part.len() as u64).0).collect();
        parts.par_iter().zip(offsets).try_for_each(|(part, offset)| self.write(offset, part))
    }

    /// Writes the headers, and brings the build ID up to date.
    pub fn close(mut self, config: &LinkConfig) -> io::Result<()> {
        let id_note = self.find(SyntheticSection::BuildId.section_name().as_bytes());
        if self.headers[self.names_index].sh_size.get(LE) != self.names.0.len() as u64 {
            let names = std::mem::take(&mut self.names.0);
            self.replace(self.names_index, &[names])?;
        }
        let start = self.end.next_multiple_of(self.encoding.address_size());
        headers::point_to_sections(&mut self.front, &mut self.headers, start, self.names_index as u32);
        let table = self.encoding.encode(&self.headers);
        self.write(self.end, &[0; 8][..(start - self.end) as usize])?;
        self.write(start, &table)?;
        self.write(0, &self.encoding.encode_one(&self.front))?;
        if let (Some(note), Some(sum)) = (id_note, &self.digest) {
            let offset = self.headers[note].sh_offset.get(LE);
            let mut old = vec![0; self.headers[note].sh_size.get(LE) as usize];
            self.file.read_exact_at(&mut old, offset)?;
            let digest = sum.lock().unwrap().wrapping_add(notes::digest(offset, &old));
            self.file.write_all_at(
                &notes::build_id(&config.settings.build_id, digest),
                offset + notes::BUILD_ID_OFFSET,
            )?;
        }
        self.file.set_len(start + table.len() as u64)
    }
}
