//! A file's mode, owner and other attributes. An old file is reused for an output only if these equal a new
//! file's.

use rustix::io::Errno;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

#[derive(PartialEq, Eq)]
pub struct Attributes {
    pub mode: u32,
    owner: u32,
    group: u32,
    /// As `lsattr` shows them, on a file system that has them.
    flags: Option<u32>,
    /// These include ACLs, capabilities and security labels.
    extended: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Attributes {
    pub fn of(file: &File) -> io::Result<Self> {
        /// From `<linux/fs.h>`: huge file, extents and inline data. They tell only how ext4 stores the bytes.
        const STORAGE_FLAGS: u32 = 0x0004_0000 | 0x0008_0000 | 0x1000_0000;
        let status = file.metadata()?;
        let names = match read_short(|buffer| rustix::fs::flistxattr(file, buffer)) {
            Err(Errno::OPNOTSUPP) => Vec::new(),
            names => names?,
        };
        let with_value = |name: &[u8]| {
            read_short(|buffer| rustix::fs::fgetxattr(file, name, buffer)).map(|value| (name.to_vec(), value))
        };
        let names = names.split(|&byte| byte == 0).filter(|name| !name.is_empty());
        Ok(Self {
            mode: status.mode(),
            owner: status.uid(),
            group: status.gid(),
            flags: rustix::fs::ioctl_getflags(file).ok().map(|flags| flags.bits() & !STORAGE_FLAGS),
            extended: names.map(with_value).collect::<Result<_, _>>()?,
        })
    }

    pub fn are_those_of(&self, file: &File) -> bool {
        Self::of(file).is_ok_and(|attributes| attributes == *self)
    }
}

/// Anything longer than a page is an error, and then the file is not reused.
fn read_short(read: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    let mut buffer = [0; 4096];
    read(&mut buffer).map(|length| buffer[..length].to_vec())
}
