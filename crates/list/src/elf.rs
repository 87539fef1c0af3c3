//! Slots on ELF, and the assembly that writes them. It matches `list.h`, which explains it.

/// A distance from the field's own address.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Offset(pub i32);

impl Offset {
    #[inline]
    pub fn target<T>(&self) -> *mut T {
        let address = (&raw const self.0).addr().wrapping_add_signed(self.0 as isize);
        core::ptr::with_exposed_provenance_mut(address)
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
        match (self.1.addr() - self.0.addr()) / size_of::<T>() {
            0 => &[],
            // SAFETY: by the caller's promise.
            count => unsafe { core::slice::from_raw_parts(self.0, count) },
        }
    }
}

/// Names an object after a module in it, for `relink table` to refer to.
pub const fn unit_hash(module_path: &str, line: u32) -> u64 {
    let (mut hash, mut bytes) = (0xcbf2_9ce4_8422_2325 ^ line as u64, module_path.as_bytes());
    while let [byte, rest @ ..] = bytes {
        (hash, bytes) = ((hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3), rest);
    }
    hash >> 1
}

/// Pieces of assembly.
#[doc(hidden)]
#[macro_export]
macro_rules! __text {
    (section [$($name:expr),+] [$($flags:expr),+] $($body:expr),*) => {
        ::core::concat!(".pushsection ", $($name,)+ ",", $($flags,)+ "\n", $($body,)* "\n.popsection\n")
    };
    (weak $($symbol:expr),+) => { ::core::concat!(".weak ", $($symbol,)+ "\n.hidden ", $($symbol,)+ "\n") };
    (define $($symbol:expr),+) => { ::core::concat!($crate::__text!(weak $($symbol),+), $($symbol,)+ ":\n") };
    (bound $bound:literal $name:expr, $kind:literal) => { ::core::concat!("__", $bound, "_relink_", $name, "_", $kind) };
    (once [$($symbol:expr),+] $($body:expr),+) => { ::core::concat!(".ifndef ", $($symbol,)+ "\n", $($body,)+ ".endif\n") };
    (shape $name:expr, $group:expr) => {
        $crate::__text!(once [$group]
            $crate::__text!(section ["relink_", $name, "_shape"] ["\"aGR\",%progbits,", $group, ",comdat"]
                ".balign 4\n", $crate::__text!(define $group), ".long 1,{size},{alignment}"))
    };
}

/// Records the list's shape and marks the object with its role, once per object.
#[doc(hidden)]
#[macro_export]
macro_rules! __mark {
    ($role:literal, $name:expr, $entry:ty, $($body:expr),+) => {{
        #[allow(named_asm_labels)]
        {
            ::core::arch::asm!(
                $crate::__text!(shape $name, ::core::concat!("__relink_shape_", $name, ".1.{size}.{alignment}")),
                $crate::__text!(once ["__relink_", $role, "_", $name]
                    $crate::__text!(section [".rodata.relink"] ["\"a\",%progbits"]
                        $crate::__text!(define "__relink_", $role, "_", $name), ".byte 0"),
                    $($body),+),
                size = const ::core::mem::size_of::<$entry>(),
                alignment = const ::core::mem::align_of::<$entry>(),
                options(nomem, nostack, preserves_flags),
            );
        }
    }};
}

/// An entry's slot. Expanding macros is what an entry costs to compile, so its text is written out,
/// and the rest is in `holds`, which the mention compiles into this object.
#[doc(hidden)]
#[macro_export]
macro_rules! __elf_slot {
    ($name:expr, $list:ty, $entry:ident, $key:expr, [$($text:expr),*] $($operands:tt)*) => {
        ::core::arch::global_asm!(
            ::core::concat!(
                "/* {holds} */\n.ifndef __relink_unit_{unit}\n.pushsection .rodata.relink,\"a\",%progbits\n\
                 .weak __relink_unit_{unit}\n.hidden __relink_unit_{unit}\n__relink_unit_{unit}:.byte 0\n\
                 .popsection\n.endif\n.hidden {entry}\n.pushsection relink_", $name, "_slots,\"aR\",%progbits\n\
                 .balign 4\n.long {entry}-.,{key}\n.popsection\n" $(, $text)*
            ),
            holds = sym <$list as $crate::__private::Declared>::holds,
            unit = const $crate::__private::unit_hash(::core::module_path!(), ::core::line!()),
            entry = sym $entry,
            key = const $key,
            $($operands)*
        );
    };
}

/// Defines a strong symbol in an object that is always linked.
#[doc(hidden)]
#[macro_export]
macro_rules! __only_once {
    ($symbol:expr) => {
        mod __relink {
            #[used]
            static LINKED: u8 = 0;
            ::core::arch::global_asm!($crate::__text!(section [".rodata.relink"] ["\"a\",%progbits"]
                ".globl ", $symbol, "\n.hidden ", $symbol, "\n", $symbol, ":.byte 0"));
        }
    };
}

/// Marks the object as walking a list, and reads the addresses of weak symbols. Stable Rust
/// cannot declare those, so assembly stores them.
#[doc(hidden)]
#[macro_export]
macro_rules! __walk {
    ($name:expr, $entry:ty, $extra:expr, $($more:expr),+) => {{
        unsafe extern "C" {
            #[link_name = ::core::concat!("__relink_home_", $name)]
            static HOME: $crate::__private::Home;
        }
        $crate::__mark!("walks", $name, $entry,
            $extra,
            $crate::__text!(weak $crate::__text!(bound "start" $name, "slots")),
            $crate::__text!(weak $crate::__text!(bound "stop" $name, "slots")),
            $crate::__text!(weak $crate::__text!(bound "start" $name, "shape")),
            $crate::__text!(weak $crate::__text!(bound "stop" $name, "shape")),
            $crate::__text!(section [".data.rel.ro.relink_home"] ["\"awG\",%progbits,__relink_home_", $name, ",comdat"]
                ".balign 8\n", $crate::__text!(define "__relink_home_", $name),
                ".dc.a ", $crate::__text!(bound "start" $name, "slots"), ",",
                $crate::__text!(bound "stop" $name, "slots"), ",",
                $crate::__text!(bound "start" $name, "shape"), ",",
                $crate::__text!(bound "stop" $name, "shape") $(, ",", $more)+));
        HOME
    }};
}
