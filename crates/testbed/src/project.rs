//! A scratch folder, and shell commands that run in it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

/// Commands find `relink` on their `PATH`. `$RELINK_LD` is a folder whose `ld` is Relink, for
/// `cc -B`, `$RELINK_SOURCE` is the root of the checkout, and `$RELINK_STATE_DIR` is the project's own.
pub struct Project {
    folder: TempDir,
}

#[derive(Debug)]
pub struct Outcome {
    /// The exit code, or `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new(relink: &Path) -> Self {
        let folder = TempDir::with_prefix("relink-test-").unwrap();
        for name in ["bin/relink", "ld/ld", "ld/ld.relink"] {
            let link = folder.path().join(name);
            fs::create_dir_all(link.parent().unwrap()).unwrap();
            symlink(relink, link).unwrap();
        }
        fs::create_dir(folder.path().join("project")).unwrap();
        Self { folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("project").join(name)
    }

    /// Where Relink keeps state for this project. It lies outside the project's folder.
    pub fn state_dir(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// A `bash -e` that will run `script` in the project.
    pub fn command(&self, script: &str) -> Command {
        let root = self.folder.path();
        let mut command = Command::new("bash");
        command
            .args(["-e", "-o", "pipefail", "-c", script])
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env("PATH", format!("{}:{}", root.join("bin").display(), std::env::var("PATH").unwrap()))
            .env("RELINK_LD", root.join("ld"))
            .env("RELINK_SOURCE", Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap())
            .env("RELINK_STATE_DIR", self.state_dir())
            .env("XDG_DATA_HOME", root.join("data"))
            .env_remove("RELINK_GDB_INDEX")
            .env_remove("RELINK_INCREMENTAL")
            .env_remove("RELINK_LOG")
            .env_remove("RELINK_BUILD_LOG")
            .env_remove("CARGO_TARGET_DIR");
        command
    }

    pub fn attempt(&self, script: &str) -> Outcome {
        let output = self.command(script).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let Outcome { code, stdout, stderr } = self.attempt(script);
        assert!(code == Some(0), "`{script}` ended with {code:?}\n{stdout}{stderr}");
        stdout
    }

    /// Runs a script that must fail, and returns its standard error.
    #[track_caller]
    pub fn fail(&self, script: &str) -> String {
        let Outcome { code, stdout, stderr } = self.attempt(script);
        assert!(code != Some(0), "`{script}` succeeded\n{stdout}{stderr}");
        stderr
    }
}
