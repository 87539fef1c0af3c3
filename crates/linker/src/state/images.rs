//! The two copies of the output. An update patches one that nobody else can see, and then links it
//! under the output's name.

use super::folder::{Folder, touch};
use crate::emit::output;
use crate::input::Stamp;
use relink_sys::lease::is_sole_opener;
use relink_sys::mapping::View;
use serde::{Deserialize, Serialize};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Images {
    /// `None` for one that is missing, or that someone else has changed.
    images: [Option<Image>; 2],
    /// The one that was published last.
    current: usize,
    /// Whether a lease on this file system is refused while the file is mapped. On overlayfs it is not.
    leases_see_mappings: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Image {
    stamp: Stamp,
    mode: u32,
    links: u64,
    /// Whether others can have seen it.
    was_published: bool,
    /// Where it differs from the latest program.
    lag: Vec<Range<u64>>,
}

/// The image that an update is to write, and the program as it stands.
pub struct Canvas {
    index: usize,
    /// `None` if both images are in use, so that a new one has to be made.
    file: Option<File>,
    lag: Vec<Range<u64>>,
    source: File,
    pub bytes: View,
}

impl Canvas {
    /// Makes it a copy of the program as it stands. If the update then gives up, the state on disk sees an
    /// image that has been changed, and does without it.
    pub fn level(&self) -> io::Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| replay(&self.bytes, &self.lag, file))
    }
}

impl Image {
    fn new(metadata: &Metadata, was_published: bool) -> Self {
        Self {
            stamp: Stamp::new(metadata),
            mode: metadata.mode(),
            links: metadata.nlink(),
            was_published,
            lag: Vec::new(),
        }
    }

    /// Builds make and remove links to the output, which moves its ctime. Nothing else may.
    fn is_intact(&self, now: &Metadata, output: Option<&Metadata>) -> bool {
        let stamp = Stamp::new(now);
        let is_output = output.is_some_and(|output| Stamp::new(output).identity() == stamp.identity());
        let may_be_relinked = self.was_published && (!is_output || now.nlink() != self.links);
        now.mode() == self.mode
            && self.stamp
                == if may_be_relinked { Stamp { changed: self.stamp.changed, ..stamp } } else { stamp }
    }
}

/// Makes a new, empty file. The old one may live on under other names.
pub fn create(path: &Path) -> io::Result<File> {
    output::remove(path)?;
    File::options().read(true).write(true).create_new(true).mode(0o777).open(path)
}

/// Gives a file an mtime that no write would: a nanosecond after the file system's present.
fn sign(file: &File) -> io::Result<()> {
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(touch(file)?.modified as u64 + 1))
}

/// Holes stay holes, and where the file system can share blocks, the kernel does.
fn copy(mut from: &File, mut to: &File) -> io::Result<()> {
    /// The kernel caches aligned writes of this size in one piece, and a program starts faster from those.
    const BLOCK: u64 = 64 << 10;
    let size = from.metadata()?.len();
    output::set_size(to, size)?;
    let block = if size >= output::LEAST_ALLOCATED { BLOCK } else { 1 };
    let mut end = 0;
    loop {
        let data = match rustix::fs::seek(from, rustix::fs::SeekFrom::Data(end)) {
            Err(rustix::io::Errno::NXIO) => return Ok(()),
            data => data?,
        };
        let start = data - data % block;
        end = rustix::fs::seek(from, rustix::fs::SeekFrom::Hole(data))?.next_multiple_of(block);
        from.seek(io::SeekFrom::Start(start))?;
        to.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
}

fn replay(from: &[u8], lag: &[Range<u64>], to: &File) -> io::Result<()> {
    lag.iter()
        .try_for_each(|range| to.write_all_at(&from[range.start as usize..range.end as usize], range.start))
}

fn leases_see_mappings(folder: &Folder) -> io::Result<bool> {
    let path = folder.image(1);
    let file = create(&path)?;
    file.set_len(1)?;
    let is_granted_alone = is_sole_opener(&file);
    let _mapping = View::new(&File::open(&path)?, 1)?;
    let is_refused = !is_sole_opener(&file);
    file.set_len(0)?;
    Ok(is_granted_alone && is_refused)
}

impl Images {
    /// Publishes image 0, which a full link has just written.
    pub fn publish_first(folder: &Folder, file: File, output: &Path) -> io::Result<Self> {
        let mut images = Self { leases_see_mappings: leases_see_mappings(folder)?, ..Self::default() };
        images.publish(folder, 0, file, output)?;
        Ok(images)
    }

    fn publish(&mut self, folder: &Folder, index: usize, file: File, output: &Path) -> io::Result<()> {
        sign(&file)?;
        // A program cannot be run while it is open for writing.
        drop(file);
        let path = folder.image(index);
        let identity =
            |path: &Path| fs::symlink_metadata(path).ok().map(|metadata| Stamp::new(&metadata).identity());
        if identity(output) != identity(&path) {
            output::link_into_place(&path, output)?;
        }
        self.images[index] = Some(Image::new(&fs::metadata(&path)?, true));
        self.current = index;
        Ok(())
    }

    /// Forgets the images that have been changed. Returns whether the latest program is still there.
    pub fn check(&mut self, folder: &Folder, output: &Path) -> bool {
        let output = fs::symlink_metadata(output).ok();
        for (index, image) in self.images.iter_mut().enumerate() {
            let now = fs::symlink_metadata(folder.image(index));
            image.take_if(|image| !now.is_ok_and(|now| image.is_intact(&now, output.as_ref())));
        }
        self.latest([0, 1]).is_some()
    }

    fn latest(&self, order: [usize; 2]) -> Option<usize> {
        order.into_iter().find(|&index| self.images[index].as_ref().is_some_and(|image| image.lag.is_empty()))
    }

    /// Opens an image for writing if it has no other name, and nobody has it open, mapped or running.
    fn open_if_free(&self, folder: &Folder, index: usize) -> Option<File> {
        let image = self.images[index].as_ref()?;
        let path = folder.image(index);
        if fs::symlink_metadata(&path).ok()?.nlink() != 1 {
            return None;
        }
        let file = File::options().read(true).write(true).open(path).ok()?;
        (if self.leases_see_mappings { is_sole_opener(&file) } else { !image.was_published }).then_some(file)
    }

    /// For a link in which nothing has changed.
    pub fn publish_again(&mut self, folder: &Folder, output: &Path) -> io::Result<()> {
        let index = self.latest([self.current, 1 - self.current]).ok_or(io::ErrorKind::NotFound)?;
        self.publish(folder, index, File::open(folder.image(index))?, output)
    }

    pub fn choose(&self, folder: &Folder, size: u64) -> io::Result<Canvas> {
        let order = [1 - self.current, self.current];
        let source = self.latest(order).ok_or(io::ErrorKind::NotFound)?;
        let free = order.into_iter().find_map(|index| Some((index, self.open_if_free(folder, index)?)));
        let (index, file) = free.map_or((1 - source, None), |(index, file)| (index, Some(file)));
        let source = File::open(folder.image(source))?;
        let lag = self.images[index].as_ref().map(|image| image.lag.clone()).unwrap_or_default();
        Ok(Canvas { index, file, lag, bytes: View::sparse(&source, size as usize)?, source })
    }

    /// Lets `paint` write to a canvas that is level, and publishes it. `paint` is given the old
    /// bytes, and returns the ranges that it wrote.
    pub fn update(
        &mut self,
        folder: &Folder,
        canvas: Canvas,
        output: &Path,
        paint: impl FnOnce(&[u8], &File) -> io::Result<Vec<Range<u64>>>,
    ) -> io::Result<()> {
        let Canvas { index, file, source, bytes, .. } = canvas;
        let file = match file {
            Some(file) => file,
            None => create(&folder.image(index)).and_then(|file| copy(&source, &file).map(|()| file))?,
        };
        let written = paint(&bytes, &file)?;
        // Unmapping takes time, and the mapping is read-only, so it is left to the end of the process.
        bytes.leak();
        if let Some(other) = &mut self.images[1 - index] {
            other.lag.extend(written);
            other.lag.sort_unstable_by_key(|range| range.start);
            other.lag.dedup_by(|next, kept| {
                let overlaps = next.start <= kept.end;
                if overlaps {
                    kept.end = kept.end.max(next.end);
                }
                overlaps
            });
        }
        self.publish(folder, index, file, output)
    }

    /// Readies the other image for the next update, once the build has stopped waiting for us.
    pub fn prepare_spare(&mut self, folder: &Folder, is_first: bool) -> io::Result<()> {
        let spare = 1 - self.current;
        if self.images[spare].as_ref().is_some_and(|image| image.lag.is_empty()) {
            return Ok(());
        }
        let source = File::open(folder.image(self.current))?;
        let file = match (self.open_if_free(folder, spare), self.images[spare].take()) {
            (Some(file), Some(image)) => {
                replay(&View::new(&source, image.stamp.size as usize)?, &image.lag, &file).map(|()| file)?
            }
            // It is running, or the build still has a link to it. By the next update it may be free.
            (None, Some(image)) if self.leases_see_mappings => {
                self.images[spare] = Some(image);
                return Ok(());
            }
            _ => {
                // The empty file that tested leases has been made already, while the build still waited.
                let path = folder.image(spare);
                let file =
                    if fs::metadata(&path).is_ok_and(|old| old.len() == 0 && old.nlink() == 1 && is_first) {
                        folder.open(&path)
                    } else {
                        create(&path)
                    }?;
                copy(&source, &file).map(|()| file)?
            }
        };
        // The build has gone on, and may have stripped the output while we were reading it.
        let published = self.images[self.current].as_ref();
        if published.is_some_and(|image| source.metadata().is_ok_and(|now| image.is_intact(&now, None))) {
            sign(&file)?;
            self.images[spare] = Some(Image::new(&file.metadata()?, false));
        }
        Ok(())
    }
}
