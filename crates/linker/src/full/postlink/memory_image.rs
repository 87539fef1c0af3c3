//! `--oformat binary`, `ihex` and `srec`: only the bytes that are loaded, at their load addresses.

use crate::options::ImageFormat;
use crate::stages::layout::Layout;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Sections' bytes with their load addresses, in order.
type Contents = [(u64, Vec<u8>)];

/// The bytes on one line of text. objcopy writes as many.
const RECORD_SIZE: usize = 16;

/// Replaces the ELF file with its memory image.
pub fn replace(format: ImageFormat, layout: &Layout, entry: u64, file: &File) -> io::Result<()> {
    let mut contents = Vec::new();
    for section in
        layout.sections.iter().filter(|section| section.is_loaded() && section.attributes.has_bytes())
    {
        if format != ImageFormat::Binary && section.load_address.saturating_add(section.size) > 1 << 32 {
            let (name, format) = (section.name.escape_ascii(), format.name());
            return Err(io::Error::other(format!(
                "section {name} is loaded above the 4 GiB that {format} can address"
            )));
        }
        let mut bytes = vec![0; section.size as usize];
        file.read_exact_at(&mut bytes, section.offset)?;
        contents.push((section.load_address, bytes));
    }
    contents.sort_by_key(|&(address, _)| address);
    file.set_len(0)?;
    // A start address is optional, and a program may run far above where it is loaded.
    let entry = u32::try_from(entry).unwrap_or(0);
    match format {
        // Offsets count from the lowest address, and gaps are zeros.
        ImageFormat::Binary => {
            contents.iter().try_for_each(|(address, bytes)| file.write_all_at(bytes, address - contents[0].0))
        }
        ImageFormat::IntelHex => file.write_all_at(&intel_hex(&contents, entry), 0),
        ImageFormat::SRecords => file.write_all_at(&s_records(&contents, entry), 0),
    }
}

/// The contents in portions that each fit on a line, and never cross a multiple of 64 KiB.
fn portions(contents: &Contents) -> impl Iterator<Item = (u32, &[u8])> {
    contents.iter().flat_map(|(start, bytes)| {
        let (mut address, mut rest) = (*start as usize, &bytes[..]);
        std::iter::from_fn(move || {
            let size = rest.len().min(RECORD_SIZE).min(0x1_0000 - address % 0x1_0000);
            let portion = (address as u32, rest.split_off(..size).filter(|_| size > 0)?);
            address += size;
            Some(portion)
        })
    })
}

/// Appends a line: its mark, the fields in hexadecimal, and what `checksum` makes of their sum.
fn push_record(text: &mut Vec<u8>, mark: &str, fields: [&[u8]; 3], checksum: fn(u8) -> u8) {
    let bytes = || fields.into_iter().flatten().copied();
    text.extend_from_slice(mark.as_bytes());
    for byte in bytes().chain([checksum(bytes().fold(0, u8::wrapping_add))]) {
        text.extend([byte >> 4, byte & 15].map(|digit| b"0123456789ABCDEF"[usize::from(digit)]));
    }
    text.extend_from_slice(b"\r\n");
}

/// A data record has the low 16 bits of its address. A record of its own sets the high ones.
fn intel_hex(contents: &Contents, entry: u32) -> Vec<u8> {
    const DATA: u8 = 0;
    const END: u8 = 1;
    const HIGH_ADDRESS: u8 = 4;
    const START_ADDRESS: u8 = 5;
    let mut text = Vec::new();
    let mut push = |kind: u8, address: u16, data: &[u8]| {
        let [high, low] = address.to_be_bytes();
        push_record(&mut text, ":", [&[data.len() as u8], &[high, low, kind], data], u8::wrapping_neg);
    };
    let mut high = 0;
    for (address, data) in portions(contents) {
        if address >> 16 != high {
            high = address >> 16;
            push(HIGH_ADDRESS, 0, &address.to_be_bytes()[..2]);
        }
        push(DATA, address as u16, data);
    }
    if entry != 0 {
        push(START_ADDRESS, 0, &entry.to_be_bytes());
    }
    push(END, 0, &[]);
    text
}

/// Motorola's format. The kinds of the data records and of the last one say how wide their addresses are.
fn s_records(contents: &Contents, entry: u32) -> Vec<u8> {
    let ends = contents.iter().map(|(address, bytes)| (address + bytes.len() as u64).saturating_sub(1));
    let (width, data_mark, end_mark) = match ends.fold(entry.into(), u64::max) {
        ..=0xffff => (2, "S1", "S9"),
        0x1_0000..=0xff_ffff => (3, "S2", "S8"),
        _ => (4, "S3", "S7"),
    };
    let mut text = Vec::new();
    let mut push = |mark, width: usize, address: u32, data: &[u8]| {
        let count = (width + data.len() + 1) as u8;
        push_record(&mut text, mark, [&[count], &address.to_be_bytes()[4 - width..], data], |sum| !sum);
    };
    push("S0", 2, 0, &[]);
    portions(contents).for_each(|(address, data)| push(data_mark, width, address, data));
    push(end_mark, width, entry, &[]);
    text
}
