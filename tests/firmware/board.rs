//! What the tests are written with: a board's toolchain and emulator, and the comparison with GNU ld.

use relink_testbed::{Project, Suite};

#[derive(Clone, Copy)]
pub struct Board {
    /// What the names of the GNU tools start with, such as `arm-none-eabi`.
    pub triple: &'static str,
    /// The compiler's options for the CPU.
    pub flags: &'static str,
    /// The emulator and its options. Programs print and exit through semihosting.
    pub qemu: &'static str,
}

/// One test's project, for one board.
pub struct Firmware<'a> {
    pub project: &'a Project,
    pub board: Board,
}

/// The bytes that an image takes.
#[derive(Debug)]
pub struct Footprint {
    pub flash: u64,
    pub ram: u64,
}

impl Board {
    /// Adds a test. `needs` lists what it takes besides the board's compiler and emulator.
    pub fn test(
        self,
        suite: &mut Suite,
        name: &str,
        needs: &[&str],
        body: impl FnOnce(&Firmware) + Send + 'static,
    ) {
        let compiler = format!("{}-gcc", self.triple);
        let own = [&*compiler, self.qemu.split(' ').next().unwrap()];
        suite.test(name, &[&own, needs].concat(), move |project| body(&Firmware { project, board: self }));
    }
}

impl Firmware<'_> {
    /// `script`, with these commands for the board: `cc` and `cxx`, which link with GNU ld unless given `$RELINK`;
    /// `ld`, which is Relink; `gnu TOOL`, such as `gnu objdump`; and `boot IMAGE`.
    fn script(&self, script: &str) -> String {
        let Board { triple, flags, qemu } = self.board;
        format!(
            r#"RELINK=-B$RELINK_LD
            gnu() {{ {triple}-"$@"; }}
            cc() {{ gnu gcc {flags} "$@"; }}
            cxx() {{ gnu g++ {flags} "$@"; }}
            ld() {{ "$RELINK_LD/ld" "$@"; }}
            boot() {{ timeout 20 {qemu} -display none -serial none -monitor none -semihosting -kernel "$@" 2>&1; }}
            {script}"#
        )
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        self.project.write(name, contents);
        self
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.project.run(&self.script(script))
    }

    /// Runs a script that must succeed, and print each of `expected`.
    #[track_caller]
    pub fn shows(&self, script: &str, expected: &[&str]) {
        assert_has(&self.run(script), expected);
    }

    /// Runs a script that must fail, and say each of `expected`.
    #[track_caller]
    pub fn fails(&self, script: &str, expected: &[&str]) {
        let said = self.project.fail(&self.script(script));
        assert!(!said.contains("panicked"), "{said}");
        assert_has(&said, expected);
    }

    pub fn footprint(&self, image: &str) -> Footprint {
        // `size` would count a `.data` that has code in it as flash alone.
        let table = self.run(&format!("gnu objdump -hw {image}"));
        let total = |is_counted: fn(&str) -> bool| {
            let sections = table.lines().filter(|line| line.contains(" ALLOC") && is_counted(line));
            sections
                .map(|line| u64::from_str_radix(line.split_whitespace().nth(2).unwrap(), 16).unwrap())
                .sum()
        };
        let is_in_ram = |line: &str| {
            let (address, load_address) = (line.split_whitespace().nth(3), line.split_whitespace().nth(4));
            !line.contains(" READONLY") || address != load_address
        };
        Footprint { flash: total(|line| line.contains(" LOAD")), ram: total(is_in_ram) }
    }

    /// Runs `link`, a `cc` or `cxx` command, to make `relink.elf` with Relink and `gnu.elf` with GNU ld. Both must
    /// boot and print `expected`, and Relink's must be no larger.
    #[track_caller]
    pub fn boots_as_with_gnu_ld(&self, link: &str, expected: &str) {
        self.run(&format!(
            "{link} -o gnu.elf; {link} $RELINK -o relink.elf; grep -q 'Linker: Relink' relink.elf"
        ));
        assert_eq!(self.run("boot gnu.elf"), expected, "linked by GNU ld");
        assert_eq!(self.run("boot relink.elf"), expected);
        self.assert_no_larger("relink.elf", "gnu.elf");
    }

    /// Compares an image that Relink linked with one that GNU ld did.
    #[track_caller]
    pub fn assert_no_larger(&self, own: &str, gnu: &str) {
        let (own, gnu) = (self.footprint(own), self.footprint(gnu));
        assert!(own.flash <= gnu.flash && own.ram <= gnu.ram, "{own:?}, but GNU ld's has {gnu:?}");
    }
}

#[track_caller]
fn assert_has(text: &str, expected: &[&str]) {
    for piece in expected {
        assert!(text.contains(piece), "no `{piece}` in:\n{text}");
    }
}
