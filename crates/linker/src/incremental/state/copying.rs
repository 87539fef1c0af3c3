//! Copies and compares large files, keeping sparse files sparse.

use crate::base::output;
use rayon::prelude::*;
use relink_sys::mapping::View;
use rustix::fs::SeekFrom;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread::JoinHandle;
use xxhash_rust::xxh3::xxh3_128;

/// The page cache keeps an aligned write of this size in one folio. A program starts faster from such folios
/// than from single pages, and patching larger ones is slower.
const BLOCK: u64 = 128 << 10;

/// The parts of a file that are not holes.
#[derive(Clone)]
pub struct Extents {
    size: u64,
    /// None is longer than [`BLOCK`].
    chunks: Vec<Range<u64>>,
}

impl Extents {
    pub fn of(file: &File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let (mut chunks, mut start) = (Vec::new(), 0);
        loop {
            start = match rustix::fs::seek(file, SeekFrom::Data(start)) {
                Err(rustix::io::Errno::NXIO) => return Ok(Self { size, chunks }),
                data => data?,
            };
            let hole = rustix::fs::seek(file, SeekFrom::Hole(start))?;
            while start < hole {
                let end = (start + 1).next_multiple_of(BLOCK).min(hole);
                chunks.push(start..end);
                start = end;
            }
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// A hash of these extents. The file is mapped, so nobody else may be able to change it.
    pub fn hash(&self, file: &File) -> io::Result<u128> {
        let bytes = View::new(file, self.size as usize)?;
        let hashes: Vec<u128> = self.chunks.par_iter().map(|chunk| xxh3_128(part(&bytes, chunk))).collect();
        Ok(xxh3_128(bytemuck::cast_slice(&hashes)))
    }

    /// Copies these parts of `from` to the empty file `to`, or shares their blocks if the file system can.
    pub fn copy(&self, from: &File, to: &File) -> io::Result<()> {
        if rustix::fs::ioctl_ficlone(to, from).is_ok() {
            return Ok(());
        }
        self.write(&View::new(from, self.size as usize)?, to)
    }

    /// Between two file systems, writing from a mapping is several times as fast as `sendfile`. Only the
    /// kernel reads `from`, so a file that is cut short meanwhile gives an error and not SIGBUS.
    fn write(&self, from: &[u8], to: &File) -> io::Result<()> {
        output::set_size(to, self.size)?;
        replay(from, &self.chunks, to)
    }
}

fn part<'a>(bytes: &'a [u8], range: &Range<u64>) -> &'a [u8] {
    &bytes[range.start as usize..range.end as usize]
}

pub fn copy(from: &File, to: &File) -> io::Result<()> {
    Extents::of(from)?.copy(from, to)
}

/// Writes some ranges of `from` to the same places in `to`.
pub fn replay(from: &[u8], ranges: &[Range<u64>], to: &File) -> io::Result<()> {
    ranges.iter().try_for_each(|range| to.write_all_at(part(from, range), range.start))
}

/// `file` is read rather than mapped, since others may be changing it.
pub fn starts_with(file: &File, bytes: &[u8]) -> bool {
    let mut buffer = vec![0; BLOCK as usize];
    bytes.chunks(buffer.len()).zip((0..).step_by(buffer.len())).all(|(expected, offset)| {
        let found = &mut buffer[..expected.len()];
        file.read_exact_at(found, offset).is_ok() && found == expected
    })
}

/// A copy that another thread makes while this one works out the update.
pub struct BackgroundCopy {
    source: Arc<View>,
    writer: JoinHandle<io::Result<()>>,
}

impl BackgroundCopy {
    pub fn start(from: &File, to: &File) -> io::Result<Self> {
        let source = Arc::new(View::new(from, from.metadata()?.len() as usize)?);
        let (bytes, from, to) = (Arc::clone(&source), from.try_clone()?, to.try_clone()?);
        let writer = relink_sys::cores::spawn_elsewhere(move || {
            rustix::fs::ioctl_ficlone(&to, &from).or_else(|_| Extents::of(&from)?.write(&bytes, &to))
        })?;
        Ok(Self { source, writer })
    }

    pub fn finish(self) -> io::Result<()> {
        // A third of the writer's time goes to page faults on the source, so this thread takes them while it
        // waits.
        if !self.writer.is_finished() {
            self.source.populate();
        }
        // Unmapping takes time, so it is left to the end of the process.
        std::mem::forget(self.source);
        self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
