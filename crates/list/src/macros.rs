//! The macros that declare lists and entries. Each mechanism supplies the four that start with `__` here.

/// Declares a list: `list!(pub commands: Command);`.
///
/// `commands` becomes a type with two functions, which return a [`View`](crate::View): `all()` for
/// every loaded module, and `in_module()` for the caller's own program or library.
///
/// The name is shared with C and C++ and with every crate, so a second declaration does not link. For
/// C to read the entries, their type must be `#[repr(C)]`.
///
/// ```compile_fail,E0277
/// relink_list::list!(counters: std::cell::Cell<u32>); // Entries are shared between threads.
/// ```
#[macro_export]
macro_rules! list {
    ($(#[$attribute:meta])* $visibility:vis $name:ident: $entry:ty $(,)?) => {
        $(#[$attribute])*
        #[allow(non_camel_case_types)]
        $visibility enum $name {}

        // SAFETY: the name is the type's own, and the symbol below stops another from taking it.
        unsafe impl $crate::__private::Declared for $name {
            type Entry = $entry;
            const NAME: &'static str = ::core::stringify!($name);

            #[inline(always)]
            #[allow(unused_unsafe)]
            fn holds() {
                // SAFETY: the assembly has no instructions.
                unsafe { $crate::__holds!(::core::stringify!($name), $entry); }
            }
        }

        const _: () = {
            ::core::assert!(::core::mem::size_of::<$entry>() > 0, "an entry cannot be empty");
            $crate::__only_once!(::core::concat!("__relink_only_one_crate_may_declare_list_", ::core::stringify!($name)));
        };

        // Inline, so that only a crate which reads the list is marked as walking it.
        #[allow(dead_code)]
        impl $name {
            /// The entries of every loaded module.
            #[inline]
            $visibility fn all() -> $crate::View<$entry> {
                // SAFETY: the home is this list's.
                unsafe { $crate::View::all::<Self>($crate::__home!($name, $entry)) }
            }

            /// The entries of this program or library alone.
            #[inline]
            $visibility fn in_module() -> $crate::View<$entry> {
                // SAFETY: the home is this list's.
                unsafe { $crate::View::in_module::<Self>($crate::__home!($name, $entry)) }
            }
        }
    };
}

/// Adds an entry with the key 0: `entry!(commands, Command { .. });`.
///
/// It stands wherever an item can, and its value is a constant expression.
///
/// ```compile_fail,E0308
/// relink_list::list!(numbers: u32);
/// relink_list::entry!(numbers, "seven");
/// ```
///
/// ```compile_fail,E0015
/// relink_list::list!(names: String);
/// relink_list::entry!(names, String::from("needs code to run"));
/// ```
#[macro_export]
macro_rules! entry {
    ($($list:ident)::+, $value:expr $(,)?) => {
        $crate::entry_at!($($list)::+, 0, $value);
    };
}

/// Adds an entry with an `i32` key. Lower keys come first: `entry_at!(commands, -10, Command { .. });`.
///
/// The list may be named by a path, but not renamed:
///
/// ```compile_fail,E0080
/// relink_list::list!(numbers: u32);
/// type Other = numbers;
/// relink_list::entry_at!(Other, 1, 7);
/// ```
#[macro_export]
macro_rules! entry_at {
    ($($list:ident)::+, $key:expr, $value:expr $(,)?) => {
        $crate::__entry!([$($list)::+] [$($list)+] $key, $value);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __entry {
    ([$list:ty] [$name:ident] $key:expr, $value:expr) => {
        const _: () = {
            $crate::__private::check_name(<$list as $crate::__private::Declared>::NAME, ::core::stringify!($name));

            // Assembly needs a module, which cannot see the surrounding block. The trait carries the
            // entry into it.
            impl $crate::__private::Value for __relink::Tag {
                type List = $list;
                const KEY: i32 = $key;
                const VALUE: <$list as $crate::__private::Declared>::Entry = $value;
            }

            mod __relink {
                use $crate::__private::{Declared, Value};
                pub(super) enum Tag {}
                #[used]
                static ENTRY: <<Tag as Value>::List as Declared>::Entry = <Tag as Value>::VALUE;
                $crate::__slot!(::core::stringify!($name), <Tag as Value>::List, ENTRY, <Tag as Value>::KEY);
            }
        };
    };
    ([$list:ty] [$parent:ident $($rest:ident)+] $key:expr, $value:expr) => {
        $crate::__entry!([$list] [$($rest)+] $key, $value);
    };
}

/// A list.
///
/// # Safety
/// Every entry of the list called `NAME` must be an `Entry`.
pub unsafe trait Declared {
    /// The type of the list's entries.
    type Entry: Sync + 'static;
    /// The name that every module knows the list by.
    const NAME: &'static str;

    /// Marks the object that it is compiled into as holding entries. It is never called.
    fn holds();
}

/// One entry, as a type.
pub trait Value {
    /// The list that it joins.
    type List: Declared;
    /// Lower keys are walked first.
    const KEY: i32;
    /// The entry itself.
    const VALUE: <Self::List as Declared>::Entry;
}

/// Refuses, at compile time, a list that is used under another name than it was declared with.
pub const fn check_name(declared: &str, used: &str) {
    let (a, b) = (declared.as_bytes(), used.as_bytes());
    let mut same = 0;
    while same < a.len() && same < b.len() && a[same] == b[same] {
        same += 1;
    }
    assert!(
        same == a.len() && same == b.len(),
        "a list must be called by the name that it was declared with"
    );
}

/// `text` and then zeros.
pub const fn terminated<const LENGTH: usize>(text: &str) -> [u8; LENGTH] {
    let mut bytes = [0; LENGTH];
    bytes.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
    bytes
}
