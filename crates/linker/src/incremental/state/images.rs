//! The copies of a program that its state keeps, and the choice of the file that an update patches.
//!
//! The *image* is a private copy of the latest program. It is never published, and no file in the state is
//! ever a link to an output, so nothing that happens to an output reaches the state.
//!
//! An update patches the first of these that it can have, and publishes that:
//!
//! 1. The old output, if it is untouched and nobody else can see it.
//! 2. The *spare*, a second private copy. There is one only if the state is on the output's mount.
//! 3. A new copy of the image.
//!
//! Once the build has gone on, the image and the spare are brought up to date.

use super::copying::{self, BackgroundCopy, Extents};
use super::folder::{Folder, touch};
use crate::base::output::{self, PendingOutput};
use crate::input::Stamp;
use relink_sys::mapping::View;
use rustix::fs::{MemfdFlags, OFlags};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A smaller program is copied in a few milliseconds, so no effort is made to hide or to avoid a copy.
const MIN_COSTLY_COPY: u64 = 8 << 20;

/// The stamps of the files that hold the latest program.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Images {
    image: Stamp,
    spare: Option<Stamp>,
    /// `None` unless any change to the output is sure to show in its stamp.
    output: Option<Stamp>,
}

/// The program as it stands, and a new file for the next one.
pub struct NextOutput {
    pub bytes: &'static [u8],
    image: File,
    new: PendingOutput,
    /// A copy of the image to `new`, started early if neither the old output nor a spare can be patched.
    copy: Option<BackgroundCopy>,
}

/// An output that has just been put in place.
pub struct Published {
    path: PathBuf,
    pub stamp: Stamp,
    /// Whether the clock had passed the stamp before the build went on, so that any later write changes the
    /// stamp. That always holds on Linux 6.13 and later.
    is_settled: bool,
    /// What the image is to be copied from, after a full link.
    original: Option<Original>,
}

/// A new output, with the extents and hash that it had before anyone else could see it.
struct Original {
    file: File,
    extents: Extents,
    hash: u128,
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    fs::symlink_metadata(path).ok().map(|status| Stamp::new(&status))
}

/// Gives a file an mtime that no write would: a nanosecond after the file system's present.
fn stamp_file(file: &File) -> io::Result<Stamp> {
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(touch(file)?.modified as u64 + 1))?;
    Ok(Stamp::new(&file.metadata()?))
}

/// Whether any change to a local file from now on will show in its stamp.
fn is_settled(stamp: &Stamp) -> bool {
    let probe = rustix::fs::memfd_create("clock", MemfdFlags::CLOEXEC).map(File::from);
    // An mtime from `stamp_file` may be ahead of the clock, but every change sets the ctime too.
    let stamp = Stamp { modified: 0, ..*stamp };
    probe.is_ok_and(|probe| touch(&probe).is_ok_and(|now| stamp.is_before(now.changed)))
}

impl Published {
    fn new(pending: PendingOutput, path: &Path) -> io::Result<Self> {
        let stamped = stamp_file(&pending.file)?;
        pending.publish()?;
        // Publishing changes the ctime, so only that is read again. If anything else differs, someone has
        // written to the output, and this stamp rightly matches no file.
        let stamp = Stamp { changed: stamp_of(path).unwrap_or_default().changed, ..stamped };
        Ok(Self { path: path.to_owned(), stamp, is_settled: is_settled(&stamp), original: None })
    }

    /// Publishes what a full link has written. A large program is copied to the image afterwards, unless
    /// `copies_at_once`, which is for a build that is known to change its output before that copy is done.
    pub fn first(
        folder: &Folder,
        pending: PendingOutput,
        path: &Path,
        copies_at_once: bool,
    ) -> io::Result<Self> {
        let extents = Extents::of(&pending.file)?;
        let published = if copies_at_once || extents.size() < MIN_COSTLY_COPY {
            extents.copy(&pending.file, &folder.open(&folder.image())?)?;
            Self::new(pending, path)?
        } else {
            let hash = extents.hash(&pending.file)?;
            let published = Self::new(pending, path)?;
            Self { original: Some(Original { file: File::open(path)?, extents, hash }), ..published }
        };
        published.start_spare(folder);
        Ok(published)
    }

    /// Makes an empty spare. It is created in the output's folder, to inherit the same group and ACL as an
    /// output.
    fn start_spare(&self, folder: &Folder) {
        // Failure does no harm: without a spare, updates only take longer.
        if folder.has_room_for(4 * self.stamp.size) {
            _ = PendingOutput::create(&self.path, true).and_then(|new| new.set_aside(&folder.spare()));
        }
    }

    /// The output's stamp, if it can vouch for the output's bytes. A change within one tick of an older
    /// kernel's clock does not show, so there the bytes are compared once that tick is over.
    fn trusted_stamp(&self, image: &[u8]) -> Option<Stamp> {
        const LONGEST_TICK: Duration = Duration::from_millis(10);
        if self.is_settled {
            return Some(self.stamp);
        }
        let is_untouched = || stamp_of(&self.path) == Some(self.stamp);
        if self.stamp.size < MIN_COSTLY_COPY || !is_untouched() {
            return None;
        }
        let file = File::open(&self.path).ok().filter(output::has_exact_leases)?;
        std::thread::sleep(LONGEST_TICK);
        (is_settled(&self.stamp) && copying::starts_with(&file, image) && is_untouched())
            .then_some(self.stamp)
    }
}

impl Images {
    /// For a folder that has been given a copy of another's image.
    pub fn of_copy(folder: &Folder) -> io::Result<Self> {
        Ok(Self { image: stamp_file(&folder.open(&folder.image())?)?, ..Self::default() })
    }

    /// False if the build changed the output before [`Self::bring_up_to_date`] had copied it.
    pub fn was_image_made(&self) -> bool {
        self.image != Stamp::default()
    }

    pub fn is_image_intact(&self, folder: &Folder) -> bool {
        stamp_of(&folder.image()) == Some(self.image)
    }

    fn open_old_output(&self, path: &Path, access: OFlags) -> Option<File> {
        output::open_if_unseen(path, access, |old| Some(Stamp::new(old)) == self.output)
    }

    /// Maps the image and creates a file for the next output. Nothing that others can see is changed.
    pub fn next_output(&mut self, folder: &Folder, path: &Path) -> io::Result<NextOutput> {
        self.spare.take_if(|spare| stamp_of(&folder.spare()) != Some(*spare));
        let image = File::open(folder.image())?;
        let new = PendingOutput::create(path, true)?;
        let needs_costly_copy = self.image.size >= MIN_COSTLY_COPY
            && self.spare.is_none()
            && self.open_old_output(path, OFlags::RDONLY).is_none();
        let copy = needs_costly_copy.then(|| BackgroundCopy::start(&image, &new.file).ok()).flatten();
        // Unmapping takes time, so it is left to the end of the process.
        Ok(NextOutput { bytes: View::sparse(&image, self.image.size as usize)?.leak(), image, new, copy })
    }

    /// Chooses a file that holds the program as it stands, lets `patch` write to it, and publishes it.
    pub fn publish(
        &mut self,
        folder: &Folder,
        next_output: NextOutput,
        path: &Path,
        patch: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<Published> {
        let NextOutput { image, new, copy, .. } = next_output;
        let pending = if let Some(copy) = copy {
            copy.finish().map(|()| new)?
        } else if let Some(old) = self.open_old_output(path, OFlags::RDWR).and_then(|old| new.reuse_old(old))
        {
            old
        } else if let Some(spare) = self.spare.take().and_then(|_| new.reuse_set_aside(&folder.spare())) {
            spare
        } else {
            copying::copy(&image, &new.file).map(|()| new)?
        };
        patch(&pending.file)?;
        let published = Published::new(pending, path)?;
        if self.spare.is_none() {
            published.start_spare(folder);
        }
        Ok(published)
    }

    /// Brings the image and the spare up to date. `patch` does to the image what was done to the output. It
    /// is given the old bytes, and returns the ranges that it wrote.
    pub fn bring_up_to_date(
        &mut self,
        folder: &Folder,
        published: &Published,
        patch: impl FnOnce(&[u8], &File) -> io::Result<Vec<Range<u64>>>,
    ) -> io::Result<()> {
        let open = |path| File::options().read(true).write(true).open(path);
        let image = open(folder.image())?;
        if let Some(Original { file, extents, hash }) = &published.original {
            let copied = extents.copy(file, &image);
            // The build has gone on, and may have stripped or patched the output.
            let is_faithful = Stamp::new(&file.metadata()?).modified == published.stamp.modified && {
                copied?;
                image.metadata()?.len() == extents.size() && extents.hash(&image)? == *hash
            };
            if !is_faithful {
                return image.set_len(0);
            }
        }
        let bytes = View::new(&image, published.stamp.size as usize)?;
        let written = patch(&bytes, &image)?;
        self.image = stamp_file(&image)?;
        let spare = open(folder.spare()).and_then(|spare| {
            let status = spare.metadata()?;
            match self.spare {
                Some(stamp) if stamp == Stamp::new(&status) => copying::replay(&bytes, &written, &spare)?,
                _ if status.len() == 0 => copying::copy(&image, &spare)?,
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
            stamp_file(&spare)
        });
        self.spare = spare.inspect_err(|_| _ = fs::remove_file(folder.spare())).ok();
        self.output = published.trusted_stamp(&bytes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::FileExt;

    #[test]
    fn an_unsettled_stamp_is_trusted_only_if_the_bytes_are_right() {
        let bytes = vec![7; MIN_COSTLY_COPY as usize];
        let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        for (last, is_trusted) in [(7, true), (8, false)] {
            fs::write(&file, &bytes).unwrap();
            file.as_file().write_all_at(&[last], MIN_COSTLY_COPY - 1).unwrap();
            let (path, stamp) = (file.path().to_owned(), stamp_of(file.path()).unwrap());
            let published = Published { path, stamp, is_settled: false, original: None };
            assert_eq!(published.trusted_stamp(&bytes).is_some(), is_trusted);
        }
    }
}
