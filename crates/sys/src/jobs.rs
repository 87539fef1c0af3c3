//! The jobserver of make or Cargo, which shares the machine among a build's processes.

pub struct Jobserver(jobserver::Client);

/// The right to run one more thread, until it is dropped.
pub type Token = jobserver::Acquired;

impl Jobserver {
    /// Must be called before the process opens any file.
    pub fn inherited() -> Option<Self> {
        // SAFETY: the environment's descriptors were inherited, since we have opened none, and they
        // are checked to be pipes.
        unsafe { jobserver::Client::from_env_ext(true) }.client.ok().map(Self)
    }

    pub fn try_acquire(&self) -> Option<Token> {
        self.0.try_acquire().ok().flatten()
    }
}
