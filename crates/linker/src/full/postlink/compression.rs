//! `--compress-debug-sections`. Sections are cut into shards of a fixed size, which threads compress
//! independently: zstd frames may follow each other, and so may deflate blocks that end on a byte.

use super::image::Image;
use crate::options::{Compression, Settings};
use flate2::{Compress, FlushCompress};
use object::{U32, U64};
use rayon::prelude::*;
use relink_elf::encoding::Encoding;
use relink_elf::{self as elf, LE};
use std::io;
use std::os::unix::fs::FileExt;
use zlib_rs::adler32::{adler32, adler32_combine};

const SHARD_SIZE: u64 = 1 << 20;
/// Deflate with a 32 KiB window.
const ZLIB_HEADER: [u8; 2] = [0x78, 0x01];
/// An empty last block.
const DEFLATE_END: [u8; 2] = [0x03, 0x00];

struct Shard {
    section: usize,
    size: u64,
    bytes: Vec<u8>,
    /// For zlib, the Adler-32 sum of the plain bytes.
    checksum: u32,
}

/// What a thread keeps from shard to shard.
enum Compressor {
    Zlib(Compress),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    /// A higher `-O` level compresses harder.
    fn new(settings: &Settings) -> io::Result<Self> {
        let is_thorough = settings.optimization >= 2;
        Ok(if settings.compress_debug_sections == Compression::Zlib {
            Self::Zlib(Compress::new(
                flate2::Compression::new(if is_thorough { 6 } else { 1 + u32::from(settings.optimization) }),
                false,
            ))
        } else {
            Self::Zstd(zstd::bulk::Compressor::new(if is_thorough { 6 } else { 3 })?)
        })
    }

    /// Returns the compressed bytes, and the checksum.
    fn compress(&mut self, plain: &[u8]) -> io::Result<(Vec<u8>, u32)> {
        match self {
            Self::Zstd(compressor) => Ok((compressor.compress(plain)?, 0)),
            Self::Zlib(compressor) => {
                // Deflate needs at most about nine bits for a byte, so this buffer lets one call compress the
                // shard.
                let mut packed = Vec::with_capacity(plain.len() + plain.len() / 4 + 128);
                compressor.reset();
                compressor.compress_vec(plain, &mut packed, FlushCompress::Sync)?;
                assert!(compressor.total_in() == plain.len() as u64 && packed.len() < packed.capacity());
                Ok((packed, adler32(1, plain)))
            }
        }
    }
}

pub fn compress(settings: &Settings, image: &mut Image) -> io::Result<()> {
    let extent =
        |section: usize| (image.headers[section].sh_offset.get(LE), image.headers[section].sh_size.get(LE));
    let has_bytes = |&section: &usize| image.headers[section].sh_type.get(LE) != elf::SHT_NOBITS;
    let is_debug = |&section: &usize| {
        image.headers[section].sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) == 0
            && image.name(section).starts_with(b".debug_")
    };
    let sections = || (1..image.headers.len()).filter(has_bytes);
    let mut jobs = Vec::new();
    for section in sections().filter(is_debug) {
        let (offset, size) = extent(section);
        let starts = (0..size).step_by(SHARD_SIZE as usize);
        jobs.extend(starts.map(|start| (section, offset + start, SHARD_SIZE.min(size - start))));
    }
    let Some(start) = jobs.iter().map(|&(_, offset, _)| offset).min() else { return Ok(()) };

    let shards = jobs.par_iter().map_init(
        || (None, Vec::new()),
        |(compressor, plain), &(section, offset, size)| {
            let compressor = match compressor {
                Some(compressor) => compressor,
                None => compressor.insert(Compressor::new(settings)?),
            };
            plain.resize(size as usize, 0);
            image.file.read_exact_at(plain, offset)?;
            let (bytes, checksum) = compressor.compress(plain)?;
            Ok(Shard { section, size, bytes, checksum })
        },
    );
    let mut shards = shards.collect::<io::Result<Vec<_>>>()?.into_iter().peekable();

    // Everything from the first debug section on moves towards the start of the file.
    let mut moved = Vec::new();
    for section in sections().filter(|&section| extent(section).0 >= start) {
        let own = std::iter::from_fn(|| shards.next_if(|shard| shard.section == section));
        let parts = frame(image.encoding, settings.compress_debug_sections, &image.headers[section], own);
        let is_smaller = parts.iter().map(|part| part.len() as u64).sum::<u64>() < extent(section).1;
        moved.push((section, is_smaller && is_debug(&section), parts));
    }
    moved.par_iter_mut().filter(|(_, is_compressed, _)| !is_compressed).for_each(|(section, _, parts)| {
        *parts = vec![image.contents(*section).to_vec()];
    });
    image.end = start;
    for (section, is_compressed, parts) in moved {
        if is_compressed {
            let header = &mut image.headers[section];
            header.sh_flags.set(LE, header.sh_flags.get(LE) | u64::from(elf::SHF_COMPRESSED));
            header.sh_addralign.set(LE, image.encoding.address_size());
        }
        image.replace(section, &parts)?;
    }
    Ok(())
}

/// A compressed section's contents.
fn frame(
    encoding: Encoding,
    format: Compression,
    plain: &elf::SectionHeader,
    shards: impl Iterator<Item = Shard>,
) -> Vec<Vec<u8>> {
    let is_zlib = format == Compression::Zlib;
    let header = elf::CompressionHeader64 {
        ch_type: U32::new(LE, if is_zlib { elf::ELFCOMPRESS_ZLIB } else { elf::ELFCOMPRESS_ZSTD }),
        ch_reserved: U32::new(LE, 0),
        ch_size: U64::new(LE, plain.sh_size.get(LE)),
        ch_addralign: U64::new(LE, plain.sh_addralign.get(LE)),
    };
    let mut parts = vec![encoding.encode_one(&header).into_owned()];
    let mut checksum = 1;
    for shard in shards {
        checksum = adler32_combine(checksum, shard.checksum, shard.size);
        parts.push(shard.bytes);
    }
    if is_zlib {
        parts[0].extend(ZLIB_HEADER);
        parts.push([&DEFLATE_END[..], &checksum.to_be_bytes()].concat());
    }
    parts
}
