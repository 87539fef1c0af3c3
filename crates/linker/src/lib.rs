//! An ELF linker that can update its last output.
