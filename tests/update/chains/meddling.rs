//! What people and builds do to an output between links, and what a link owes them: a file that was moved or
//! linked never changes, and each output is as a newly made file.

use crate::harness::Case;
use fastrand::Rng;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

/// Each is read after every link.
const MOST_KEPT: usize = 3;

#[derive(Debug, PartialEq)]
struct Attributes {
    mode: u32,
    owner: (u32, u32),
    modified: SystemTime,
}

/// A former output that has a name of the user's.
struct Kept {
    path: PathBuf,
    attributes: Attributes,
    bytes: Vec<u8>,
}

impl Kept {
    fn at(path: PathBuf) -> Self {
        let metadata = fs::metadata(&path).unwrap();
        let (mode, owner) = (metadata.mode(), (metadata.uid(), metadata.gid()));
        let attributes = Attributes { mode, owner, modified: metadata.modified().unwrap() };
        Self { bytes: fs::read(&path).unwrap(), path, attributes }
    }
}

pub struct Meddler<'a> {
    case: &'a Case<'a>,
    random: Rng,
    kept: Vec<Kept>,
    names_used: usize,
    /// For the links to come.
    pub umask: u32,
}

impl<'a> Meddler<'a> {
    pub fn new(case: &'a Case, random: Rng) -> Self {
        Self { case, random, kept: Vec::new(), names_used: 0, umask: 0o022 }
    }

    /// Does a few things to `output`, or to former outputs, and says what.
    pub fn meddle(&mut self, output: &str) -> String {
        let path = self.case.project.path(output);
        let story: Vec<_> = (0..self.random.usize(1..4)).map(|_| self.operate(&path)).collect();
        // What the user does to a file shows under all its names. `check_new_output` has made sure that those are the user's.
        self.kept = self.kept.drain(..).map(|kept| Kept::at(kept.path)).collect();
        format!("{output}: {}", story.join(", "))
    }

    fn operate(&mut self, output: &Path) -> String {
        let former = self.random.choice(0..self.kept.len());
        let (subject, file) = match former {
            Some(index) if self.random.u8(..4) == 0 => ("a former output", self.kept[index].path.clone()),
            _ => ("it", output.to_owned()),
        };
        match self.random.u8(..12) {
            0 => {
                self.umask = self.random.choice([0o022, 0o077, 0o002, 0o027]).unwrap();
                format!("umask {:03o}", self.umask)
            }
            1 if let Some(index) = former => {
                // A rename between two names of one file would keep both.
                _ = fs::remove_file(output);
                fs::rename(self.kept.remove(index).path, output).unwrap();
                "move a former output back".into()
            }
            _ if !file.exists() => "nothing".into(),
            1..4 if file == output => {
                self.keep(|name| fs::rename(output, name));
                "move it".into()
            }
            4..6 if file == output => {
                self.keep(|name| fs::hard_link(output, name));
                "link it".into()
            }
            6..8 => {
                let mode = self.random.choice([0o700, 0o644, 0o777, 0o4755]).unwrap();
                fs::set_permissions(&file, Permissions::from_mode(mode)).unwrap();
                format!("chmod {mode:o} {subject}")
            }
            8 => {
                let strip = format!("{}-linux-gnu-strip", self.case.cpu);
                let outcome = Command::new(strip).arg(&file).output().unwrap();
                assert!(outcome.status.success(), "strip: {}", String::from_utf8_lossy(&outcome.stderr));
                format!("strip {subject}")
            }
            9 => {
                patch_unnoticed(&file);
                format!("patch {subject}")
            }
            _ => {
                fs::remove_file(&file).unwrap();
                self.kept.retain(|kept| kept.path != file);
                format!("delete {subject}")
            }
        }
    }

    fn keep(&mut self, give_name: impl FnOnce(&Path) -> std::io::Result<()>) {
        if self.kept.len() == MOST_KEPT {
            fs::remove_file(self.kept.remove(0).path).unwrap();
        }
        self.names_used += 1;
        let path = self.case.project.path(&format!("kept{}", self.names_used));
        give_name(&path).unwrap();
        self.kept.push(Kept::at(path));
    }

    /// After any link, even one that failed.
    pub fn check_former_outputs(&self) {
        for kept in &self.kept {
            let now = Kept::at(kept.path.clone());
            assert_eq!(now.attributes, kept.attributes, "the link changed {}", kept.path.display());
            assert!(now.bytes == kept.bytes, "the link wrote to {}", kept.path.display());
        }
    }

    /// After a link that made `output`.
    pub fn check_new_output(&self, output: &str) {
        let [new, folder] = [output, ""].map(|name| fs::metadata(self.case.project.path(name)).unwrap());
        assert_eq!(
            format!("{:o}", new.mode() & 0o7777),
            format!("{:o}", 0o777 & !self.umask),
            "{output}'s mode"
        );
        assert_eq!((new.uid(), new.gid()), (folder.uid(), folder.gid()), "{output}'s owner");
        assert_eq!(new.nlink(), 1, "{output} has another name");
    }
}

/// Changes the generated names in a file, but neither its size nor its time of modification.
fn patch_unnoticed(path: &Path) {
    let bytes = fs::read(path).unwrap();
    let file = File::options().write(true).open(path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    for offset in memchr::memmem::find_iter(&bytes, super::program::PREFIX) {
        file.write_all_at(b"y", offset as u64).unwrap();
    }
    file.set_modified(modified).unwrap();
}
