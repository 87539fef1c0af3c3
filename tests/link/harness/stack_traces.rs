//! Judges of unwind information: readelf for SFrame, and libgcc's unwinder for the PLT.

use super::Case;

/// `steps_unwound()` single-steps through a first call of `getppid`, and so through all of lazy binding. It returns
/// the number of instructions that it saw in the PLT, or -1 if a backtrace from one of them misses the caller.
pub const STEPS_THROUGH_PLT: &str = r#"
    int backtrace(void **, int), getppid(void);
    void *signal(int, void (*)(int));
    extern char _init[], before_call[], after_call[];
    extern int _start(void);
    static int steps, misses;
    static void on_step(int number) {
        // This handler, the return from a signal, the instruction, and its caller.
        void *frames[4] = {0};
        backtrace(frames, 4);
        if (frames[2] > (void *)_init && frames[2] < (void *)_start && frames[2] < (void *)before_call) {
            steps++;
            misses += frames[3] != after_call;
        }
    }
    int steps_unwound(void) {
        void *first;
        backtrace(&first, 1);
        signal(5, on_step);
        __asm__ volatile("pushf; orl $0x100, (%%rsp); popf; before_call: call getppid@PLT;"
            "after_call: pushf; andl $~0x100, (%%rsp); popf"
            ::: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
        return misses ? -1 : steps;
    }"#;

/// x86-64 assembly for a global function in a section of its own, which takes `depth` bytes of stack and calls
/// `callees`. `group` is empty, or the name of its COMDAT group.
pub fn function(name: &str, depth: u64, callees: &[&str], group: &str) -> String {
    let calls: String = callees.iter().map(|callee| format!("call {callee}@PLT; ")).collect();
    let (section, binding) = match group {
        "" => (r#""ax", @progbits"#.to_owned(), ".globl"),
        _ => (format!(r#""axG", @progbits, {group}, comdat"#), ".weak"),
    };
    format!(
        ".section .text.{name}, {section}; {binding} {name}; .type {name}, @function
        {name}: .cfi_startproc; sub ${depth}, %rsp; .cfi_adjust_cfa_offset {depth}; {calls}
        add ${depth}, %rsp; .cfi_adjust_cfa_offset -{depth}; xor %eax, %eax; ret; .cfi_endproc; .size {name}, . - {name}\n"
    )
}

impl Case<'_> {
    /// The SFrame table of `file` must be sorted, and describe exactly these functions and the PLT. Each comes with
    /// the depth that [`function`] was given.
    #[track_caller]
    pub fn assert_sframe(&self, readelf: &str, file: &str, functions: &[(&str, u64)]) {
        let (output, text) = (self.elf(file), self.run(&format!("{readelf} --sframe {file} 2>&1")));
        super::check(&text, &["SFRAME_F_FDE_SORTED", "!rror", "!arning"]);
        let described = text.split("pc = 0x").skip(1).map(|entry| {
            let address = u64::from_str_radix(entry.split(',').next().unwrap(), 16).unwrap();
            let rows = entry.split_whitespace().filter_map(|word| word.strip_prefix("sp+")?.parse().ok());
            (address, rows.collect::<Vec<u64>>())
        });
        let mut expected: Vec<_> =
            functions.iter().map(|&(name, depth)| (output.symbol(name), vec![8, 8 + depth, 8])).collect();
        if output.has_section(".plt") {
            let plt = output.section(".plt").address;
            expected.extend([(plt, vec![16, 24]), (plt + 16, vec![8, 16])]);
        }
        expected
            .extend(output.has_section(".plt.sec").then(|| (output.section(".plt.sec").address, vec![8])));
        expected.sort();
        assert_eq!(described.collect::<Vec<_>>(), expected, "{text}");

        let (section, segments) = (output.section(".sframe"), output.segments(object::elf::PT_GNU_SFRAME));
        let extents: Vec<_> = segments.iter().map(|segment| (segment.address, segment.file_size)).collect();
        assert_eq!(extents, [(section.address, section.size)]);
    }
}
