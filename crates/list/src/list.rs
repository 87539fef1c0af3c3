//! A list as its reader knows it, and the ways in which a module can contradict that.

/// `home` is the mechanism's handle on the reader's own module.
#[derive(Clone, Copy)]
pub(crate) struct List<Home> {
    pub name: &'static str,
    pub size: usize,
    pub alignment: usize,
    #[cfg_attr(not(relink_mechanism = "notes"), allow(dead_code))]
    pub home: Home,
}

impl<Home> List<Home> {
    #[inline]
    pub fn of<T>(name: &'static str, home: Home) -> Self {
        Self { name, size: size_of::<T>(), alignment: align_of::<T>(), home }
    }

    /// The format, size and alignment that this reader expects.
    #[inline]
    pub fn shape(&self) -> [u32; 3] {
        [crate::FORMAT, self.size as u32, self.alignment as u32]
    }

    #[cfg(not(relink_mechanism = "notes"))]
    #[inline]
    pub fn check(&self, shape: [u32; 3]) {
        if shape != self.shape() {
            self.reject(shape);
        }
    }

    /// Only the name is passed on, so that a list need not be in memory.
    #[inline]
    pub fn reject(&self, shape: [u32; 3]) -> ! {
        #[cold]
        fn reject(name: &str, format: u32) -> ! {
            match format {
                crate::FORMAT => {
                    panic!("list `{name}`: its entries do not have the same size and alignment everywhere")
                }
                _ => panic!("list `{name}`: some of it was built with another version of the list format"),
            }
        }
        reject(self.name, shape[0])
    }
}

/// Panics if a list that has several declarations has entries that belong to none of them.
#[cfg(not(relink_mechanism = "bare_metal"))]
pub(crate) fn refuse_unowned_entries(name: &str, shared: usize, owned: usize) {
    assert!(
        shared <= owned,
        "list `{name}`: it has several declarations, so its entries from C have no known type"
    );
}
