//! What a relocation means, in terms that are the same for every CPU.
//!
//! Its value is `base + addend - origin`, and is stored in a field. So the ABI's `S + A - P` in 32 bits is
//! [`Base::Symbol`], [`Origin::Pc`] and [`Field::SIGNED32`].

use super::Arch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::NoUninit, bytemuck::CheckedBitPattern)]
#[repr(u8)]
pub enum Base {
    Nothing,
    Symbol,
    /// Where a call goes: the symbol's PLT entry if it has one, and otherwise the symbol.
    Plt,
    /// The symbol's GOT entry.
    Got,
    /// `_GLOBAL_OFFSET_TABLE_`.
    GotTable,
    /// The symbol's size.
    Size,
    /// The symbol's address as debug info records it. What was left out of the link is at zero.
    DebugAddress,

    // Thread-locals. Each thread has its own copy of each module's TLS block, so a variable has no one address.
    // There are four models of finding it. The more that is known of the module, the faster the model can be.
    /// General dynamic, which always works: two GOT entries hold a module and an offset, for `__tls_get_addr`.
    TlsGd,
    /// General dynamic through a descriptor: the dynamic linker puts a function and its argument in the GOT.
    /// The call is cheaper, since that function saves all registers.
    TlsDesc,
    /// Local dynamic, for a module's own variables: GOT entries that make `__tls_get_addr` return its block.
    TlsLd,
    /// A variable's offset in its module's block, which local dynamic code then adds.
    DtpOff,
    /// Initial exec: a GOT entry with the offset from the thread pointer. The module must be there
    /// when the thread starts.
    GotTpOff,
    /// Local exec: that offset itself, which is known only in an executable.
    TpOff,
}

impl Base {
    #[inline]
    pub fn is_thread_local(self) -> bool {
        self as u8 >= Self::TlsGd as u8
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::NoUninit, bytemuck::CheckedBitPattern)]
#[repr(u8)]
pub enum Origin {
    Zero,
    /// The address of the relocated field.
    Pc,
    /// That address, rounded down to a multiple of four.
    PcWord,
    /// The page of the relocated field. The value is then the distance between two pages, as `adrp` takes it.
    Page,
    /// The page of `base + addend` itself. The value is then the offset in that page, which the instruction
    /// after `adrp` adds. A program is loaded at a whole number of pages, so this needs no dynamic relocation.
    OwnPage,
    GotTable,
    /// The page of `_GLOBAL_OFFSET_TABLE_`.
    GotPage,
    /// The start of the program's variables, which some firmware keeps in a register.
    StaticBase,
}

/// The size of a page in relocations, whatever size the kernel uses.
pub const PAGE_SIZE: u64 = 0x1000;

#[inline]
pub fn page(address: u64) -> u64 {
    address & !(PAGE_SIZE - 1)
}

/// Where a value is stored, and which values fit. Numbers below [`Field::INSTRUCTION`] are data words, of which
/// `EITHER` takes signed and unsigned values. The others are bits of an instruction, which a CPU's module defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Field(pub u8);

/// The value does not fit its field, or the field does not fit its section.
#[derive(Debug)]
pub struct Overflow;

impl Field {
    pub const NONE: Self = Self(0);
    pub const WORD64: Self = Self(1);
    pub const SIGNED32: Self = Self(2);
    pub const UNSIGNED32: Self = Self(3);
    pub const EITHER16: Self = Self(4);
    pub const SIGNED8: Self = Self(5);
    pub const EITHER8: Self = Self(6);
    pub const EITHER32: Self = Self(7);
    /// These two come as a pair, and store the difference of their values as an unsigned LEB128 number. Neither can be
    /// stored alone.
    pub const MINUEND: Self = Self(14);
    pub const LEB128_DIFFERENCE: Self = Self(15);
    pub const INSTRUCTION: u8 = 16;
    /// From here on, the instruction has only two bytes.
    pub const SHORT_INSTRUCTION: u8 = 128;

    #[inline]
    pub fn is_instruction(self) -> bool {
        self.0 >= Self::INSTRUCTION
    }

    pub fn size(self) -> usize {
        match self {
            Self::NONE => 0,
            Self::WORD64 => 8,
            Self::EITHER16 | Self(Self::SHORT_INSTRUCTION..) => 2,
            Self::SIGNED8 | Self::EITHER8 | Self::MINUEND | Self::LEB128_DIFFERENCE => 1,
            _ => 4,
        }
    }

    /// Stores `value` at the start of `bytes`.
    #[inline(always)]
    pub fn store(self, arch: Arch, value: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
        match self.store_exactly(arch, value, bytes) {
            Ok(()) => Ok(()),
            Err(Overflow) => self.store_wrapped(arch, value, bytes),
        }
    }

    /// On a 32-bit CPU, a value that does not fit may do so once it has lost its high bits.
    #[cold]
    fn store_wrapped(self, arch: Arch, value: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
        self.store_exactly(arch, arch.wrap(value), bytes)
    }

    #[inline(always)]
    fn store_exactly(self, arch: Arch, value: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
        #[inline(always)]
        fn put<const SIZE: usize>(bytes: &mut [u8], value: u64, min: i64, max: i64) -> Result<(), Overflow> {
            let field = bytes.first_chunk_mut::<SIZE>().filter(|_| (min..=max).contains(&(value as i64)));
            field.ok_or(Overflow)?.copy_from_slice(&value.to_le_bytes()[..SIZE]);
            Ok(())
        }
        match self {
            Self::SIGNED32 => put::<4>(bytes, value, i32::MIN.into(), i32::MAX.into()),
            Self::UNSIGNED32 => put::<4>(bytes, value, 0, u32::MAX.into()),
            Self::WORD64 => put::<8>(bytes, value, i64::MIN, i64::MAX),
            Self::EITHER32 => put::<4>(bytes, value, i32::MIN.into(), u32::MAX.into()),
            Self::EITHER16 => put::<2>(bytes, value, i16::MIN.into(), u16::MAX.into()),
            Self::SIGNED8 => put::<1>(bytes, value, i8::MIN.into(), i8::MAX.into()),
            Self::EITHER8 => put::<1>(bytes, value, i8::MIN.into(), u8::MAX.into()),
            Self::NONE => Ok(()),
            Self::MINUEND | Self::LEB128_DIFFERENCE => Err(Overflow),
            Self(field) => arch.encode(field - Self::INSTRUCTION, value, bytes),
        }
    }
}

/// Replaces the unsigned LEB128 number at the start of `bytes`, and keeps its length.
pub fn store_leb128(mut value: u64, bytes: &mut [u8]) -> Result<(), Overflow> {
    for byte in bytes {
        *byte = *byte & 0x80 | value as u8 & 0x7f;
        value >>= 7;
        if *byte < 0x80 {
            return if value == 0 { Ok(()) } else { Err(Overflow) };
        }
    }
    Err(Overflow)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::NoUninit, bytemuck::CheckedBitPattern)]
#[repr(C)]
pub struct RelocExpr {
    pub base: Base,
    pub origin: Origin,
    pub field: Field,
}

impl RelocExpr {
    pub const NOTHING: Self = Self::new(Base::Nothing, Origin::Zero, Field::NONE);

    pub const fn new(base: Base, origin: Origin, field: Field) -> Self {
        Self { base, origin, field }
    }
}

/// Defines a CPU module's `classify` and `relocation_name` from one table. Type 0 does nothing. The fields are
/// constants of [`Field`], unless the table starts with the name of a module that has them.
macro_rules! relocation_table {
    ($($name:ident => $base:ident, $origin:ident, $field:ident;)*) => {
        $crate::arch::expr::relocation_table! { Field: $($name => $base, $origin, $field;)* }
    };
    ($fields:ident: $($name:ident => $base:ident, $origin:ident, $field:ident;)*) => {
        #[inline]
        pub fn classify(relocation_type: u32) -> Option<RelocExpr> {
            const COUNT: usize = { let mut max = 0; $(if $name > max { max = $name; })* max as usize + 1 };
            static TABLE: [Option<RelocExpr>; COUNT] = {
                let mut table = [None; COUNT];
                table[0] = Some(RelocExpr::NOTHING);
                $(table[$name as usize] = Some(RelocExpr::new(Base::$base, Origin::$origin, $fields::$field));)*
                table
            };
            *TABLE.get(relocation_type as usize)?
        }

        pub fn relocation_name(relocation_type: u32) -> Option<&'static str> {
            match relocation_type {
                $($name => Some(stringify!($name)),)*
                _ => None,
            }
        }
    };
}

pub(crate) use relocation_table;
