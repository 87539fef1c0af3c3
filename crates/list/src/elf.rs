//! Slots on ELF, and the assembly that writes them. It matches `list.h`, which explains it.

/// A distance from the field's own address.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Offset(pub i32);

impl Offset {
    #[inline]
    pub fn target<T>(&self) -> *mut T {
        let address = (&raw const self.0 as usize).wrapping_add_signed(self.0 as isize);
        address as *mut T
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slot {
    pub entry: Offset,
    pub key: i32,
}

impl Slot {
    #[inline]
    pub fn entry(&self) -> *const () {
        self.entry.target()
    }
}

/// What one object takes the format, size and alignment to be.
pub type Shape = [u32; 3];

/// A section's records. Both bounds are null for a section that the module does not have.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Bounds<T>(pub *const T, pub *const T);

impl<T> Bounds<T> {
    /// # Safety
    /// The bounds must be those of a loaded section of `T`.
    #[inline]
    pub unsafe fn records(&self) -> &'static [T] {
        match (self.1 as usize - self.0 as usize) / size_of::<T>() {
            0 => &[],
            // SAFETY: by the caller's promise.
            count => unsafe { core::slice::from_raw_parts(self.0, count) },
        }
    }
}

/// Names an object after a module in it, for `relink table` to refer to.
pub const fn unit_hash(module_path: &str, line: u32) -> u64 {
    crate::name::hash(0xcbf2_9ce4_8422_2325 ^ line as u64, module_path) >> 1
}

/// `L::holds`, for assembly to mention. Rust 1.82 does not resolve a trait's function there.
#[inline(always)]
pub fn holds<L: crate::macros::Declared>() {
    L::holds();
}

/// Runs `$body` as an assembler macro, in which `\name` and `\shared` are the list's name. For each
/// suffix it runs again, with that added to `\name`.
///
/// The name arrives as `name::digits`. The first use in an object spells it out, by defining the macro
/// `__relink_name_…` anew for each letter: an assembler has no other way to build text.
#[doc(hidden)]
#[macro_export]
macro_rules! __named {
    ($asm:ident, $digits:expr, $id:expr, [$($suffix:literal)*] [$($body:expr),+] $($operands:tt)*) => {
        ::core::arch::$asm! {
            ::core::concat!(
                ".ifndef .Lrelink_name_{id}_{a}\n.set .Lrelink_name_{id}_{a},0\n\
                 .macro __relink_name_{id}_{a} call,suffix\n\\call \\suffix\n.endm\n\
                 .macro __relink_keep text,before\n.purgem __relink_name_{id}_{a}\n\
                 .macro __relink_name_{id}_{a} call,suffix\n\\call \\text\\suffix,\\text\n.endm\n.endm\n\
                 .set .Lrelink_code,0\n.irpc digit,{a}{b}{c}{d}\n.set .Lrelink_code,.Lrelink_code*10+\\digit\n\
                 .if .Lrelink_code>9\n\
                 .irpc letter,abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789\n\
                 .if .Lrelink_code==10\n__relink_name_{id}_{a} __relink_keep,\\letter\n.endif\n\
                 .set .Lrelink_code,.Lrelink_code-1\n.endr\n.set .Lrelink_code,0\n.endif\n.endr\n\
                 .purgem __relink_keep\n.endif\n.macro __relink_body name,shared\n",
                $($body,)+
                ".endm\n__relink_name_{id}_{a} __relink_body\n",
                $("__relink_name_{id}_{a} __relink_body,", $suffix, "\n",)*
                ".purgem __relink_body"
            ),
            id = const $id,
            a = const $digits[0],
            b = const $digits[1],
            c = const $digits[2],
            d = const $digits[3],
            $($operands)*
        }
    };
}

/// Pieces of assembly for the list `\name`.
#[doc(hidden)]
#[macro_export]
macro_rules! __elf {
    (weak $($symbol:expr),+) => { ::core::concat!(".weak ", $($symbol,)+ "\n.hidden ", $($symbol,)+ "\n") };
    (define $($symbol:expr),+) => { ::core::concat!($crate::__elf!(weak $($symbol),+), $($symbol,)+ ":\n") };
    (once [$($symbol:expr),+] $($body:expr),+) => {
        ::core::concat!(".ifndef ", $($symbol,)+ "\n", $($body,)+ ".endif\n")
    };
    (rodata $($body:expr),+) => {
        ::core::concat!(".pushsection .rodata.relink,\"a\",%progbits\n", $($body,)+ ".popsection\n")
    };
    (marker $role:literal $(, $body:expr)*) => {
        $crate::__elf!(once ["__relink_", $role, "_\\name"]
            $crate::__elf!(rodata $crate::__elf!(define "__relink_", $role, "_\\name"), ".byte 0\n") $(, $body)*)
    };
    (shape) => { "__relink_shape_\\name\\().1.{size}.{alignment}" };
    (shape_record) => {
        ::core::concat!(
            ".pushsection relink_\\name\\()_shape,\"aGR\",%progbits,", $crate::__elf!(shape), ",comdat\n\
             .balign 4\n", $crate::__elf!(define $crate::__elf!(shape)), ".long 1,{size},{alignment}\n.popsection\n")
    };
    // Stable Rust cannot declare a weak symbol, so assembly stores the addresses of the linker's bounds.
    (weak_bounds $($kind:literal)+) => {
        ::core::concat!($(
            $crate::__elf!(weak "__start_relink_\\name\\()_", $kind),
            $crate::__elf!(weak "__stop_relink_\\name\\()_", $kind),
        )+)
    };
    (relocated) => { ".data.rel.ro.relink_found,\"awG\"" };
    // Rust reads them under a name that is made of tokens, and so may have the `r#` of a raw identifier.
    (found $list:ident, $section:expr, $($words:expr),+) => {
        $crate::__elf!(@found ::core::concat!("\"__relink_found_", ::core::stringify!($list), "\""),
            $section, $($words),+)
    };
    (@found $symbol:expr, $section:expr, $($words:expr),+) => {
        $crate::__elf!(once [$symbol]
            ".pushsection ", $section, ",%progbits,", $symbol, ",comdat\n.balign 8\n",
            $crate::__elf!(define $symbol), $($words,)+ ".popsection\n")
    };
}

/// The body of `holds` or `walks`.
#[doc(hidden)]
#[macro_export]
macro_rules! __mark {
    ($suffixes:tt $body:tt) => {
        // SAFETY: the assembly has no instructions.
        #[allow(named_asm_labels)]
        unsafe {
            $crate::__named!(asm, Self::DIGITS, Self::ID, $suffixes $body
                size = const ::core::mem::size_of::<Self::Entry>(),
                alignment = const ::core::mem::align_of::<Self::Entry>(),
                options(nomem, nostack, preserves_flags));
        }
    };
}

/// An entry's slot. Expanding macros is what an entry costs to compile, so its text is written out,
/// and the rest is in `holds`, which the mention compiles into this object.
#[doc(hidden)]
#[macro_export]
macro_rules! __elf_slot {
    ($list:ty, $entry:path, $key:expr, $suffixes:tt $text:literal $($operands:tt)*) => {
        $crate::__named!(global_asm, <$list as Declared>::DIGITS, <$list as Declared>::ID, $suffixes
            ["/* {holds} */\n.ifndef __relink_unit_{unit}\n.pushsection .rodata.relink,\"a\",%progbits\n\
              .weak __relink_unit_{unit}\n.hidden __relink_unit_{unit}\n__relink_unit_{unit}:.byte 0\n\
              .popsection\n.endif\n.hidden {entry}\n", $text]
            holds = sym $crate::__private::holds::<$list>,
            unit = const $crate::__private::unit_hash(::core::module_path!(), ::core::line!()),
            entry = sym $entry,
            key = const $key,
            $($operands)*);
    };
}

/// Defines a strong symbol for the list's name and this suffix.
#[doc(hidden)]
#[macro_export]
macro_rules! __elf_only_once {
    ($digits:expr, $id:expr, $suffix:literal) => {
        $crate::__named!(global_asm, $digits, $id, [] [$crate::__elf!(rodata
            ".irp symbol,__relink_only_one_crate_may_declare_list_\\name\\()", $suffix,
            "\n.globl \\symbol\n.hidden \\symbol\n\\symbol:.byte 0\n.endr\n")]);
    };
}

/// Marks the object as walking a list, and returns what `walks` stored.
#[doc(hidden)]
#[macro_export]
macro_rules! __find {
    ($name:ident) => {{
        unsafe extern "C" {
            #[link_name = ::core::concat!("__relink_found_", ::core::stringify!($name))]
            static FOUND: $crate::__private::Found;
        }
        ::core::arch::asm!("/* {} */", sym <$name as $crate::__private::Declared>::walks,
            options(nomem, nostack, preserves_flags));
        &FOUND
    }};
}
