//! The macros that declare lists and entries. Each mechanism supplies `__holds`, `__walks`, `__find`,
//! `__slot` and `__only_once`.

/// Declares a list: `list!(pub commands: Command);`.
///
/// `commands` becomes a type with two functions, which return a [`View`](crate::View): `all()` for
/// every loaded module, and `in_module()` for the caller's own program or library. As in a `static`, an
/// elided lifetime in the entries' type is `'static`.
///
/// The name is shared with C and C++. For them to read the entries, the type must be `#[repr(C)]`.
///
/// If a module has several declarations of one name, as with two versions of a crate, each sees only the
/// entries that were added to it. Reading then panics if C adds entries too, since their type is unknown.
/// On bare metal a second declaration does not link.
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

        const _: () = {
            mod __relink {
                use $crate::__private::{self as private, OwnName};
                pub const NAME: &str = private::plain(::core::stringify!($name));
                pub const DIGITS: [u128; 4] = private::digits(NAME);
                pub const ID: u32 = private::declaration_id(
                    ::core::concat!(::core::module_path!(), ::core::stringify!($name: $entry)),
                    ::core::option_env!("CARGO_PKG_VERSION"),
                    ::core::file!(),
                );
                pub const OWN_NAME: &OwnName<{ private::own_name_length(NAME) }> = &OwnName::new(NAME, ID);

                // Makes the linker load this object, and so meet the symbol below.
                #[used]
                static LINKED: () = ();
                $crate::__only_once!(DIGITS, ID);
            }

            // SAFETY: no other declaration has this id, or the symbol above would be defined twice.
            unsafe impl $crate::__private::Declared for $name {
                type Entry = <fn(&'static ()) -> $entry as $crate::__private::Returns>::Output;
                const NAME: &'static str = __relink::NAME;
                const OWN_NAME: &'static str = __relink::OWN_NAME.as_str();
                const DIGITS: [u128; 4] = __relink::DIGITS;
                const ID: u32 = __relink::ID;

                #[inline(always)]
                fn holds() {
                    $crate::__holds!($name);
                }

                #[inline(always)]
                fn walks() {
                    $crate::__walks!($name);
                }
            }

            ::core::assert!(::core::mem::size_of::<$entry>() > 0, "an entry cannot be empty");
        };

        // Inline, so that only a crate which reads the list is marked as walking it.
        #[allow(dead_code)]
        impl $name {
            /// The entries of every loaded module.
            #[inline]
            $visibility fn all() -> $crate::View<<Self as $crate::__private::Declared>::Entry> {
                // SAFETY: what was found is this list's.
                unsafe { $crate::View::all::<Self>($crate::__find!($name)) }
            }

            /// The entries of this program or library alone.
            #[inline]
            $visibility fn in_module() -> $crate::View<<Self as $crate::__private::Declared>::Entry> {
                // SAFETY: what was found is this list's.
                unsafe { $crate::View::in_module::<Self>($crate::__find!($name)) }
            }
        }
    };
}

/// Adds an entry with the key 0: `entry!(commands, Command { .. });`.
///
/// It stands wherever an item can, and its value is a constant expression. Any path to the list will do,
/// under any name.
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
    ($list:ty, $($value:tt)+) => {
        $crate::entry_at!($list, 0, $($value)+);
    };
}

/// Adds an entry with an `i32` key. Lower keys come first: `entry_at!(commands, -10, Command { .. });`.
#[macro_export]
macro_rules! entry_at {
    ($list:ty, $key:expr, $value:expr $(,)?) => {
        const _: () = {
            // Assembly needs a module, which cannot see the surrounding block. The traits carry the
            // entry into it.
            impl $crate::__private::Joins for __relink::Tag {
                type List = $list;
                const KEY: i32 = $key;
            }

            impl $crate::__private::Value for __relink::Tag {
                const VALUE: <$list as $crate::__private::Declared>::Entry = $value;
            }

            mod __relink {
                use $crate::__private::{Declared, Joins, Value};
                pub(super) enum Tag {}
                #[used]
                static ENTRY: <<Tag as Joins>::List as Declared>::Entry = <Tag as Value>::VALUE;
                $crate::__slot!(<Tag as Joins>::List, ENTRY, <Tag as Joins>::KEY);
            }
        };
    };
    // In this crate's edition, `expr` does not match an expression that starts with `const`.
    ($list:ty, const $key:block, $($value:tt)+) => {
        $crate::entry_at!($list, $key, $($value)+);
    };
    ($list:ty, $key:expr, const $($value:tt)+) => {
        $crate::entry_at!($list, $key, ::core::convert::identity(const $($value)+));
    };
}

/// Defines functions and statics, and adds each to the list that its `#[entry]` names.
///
/// A function's entry is a pointer to it. A static is its own entry, so it can also be used by name. It
/// must stand directly in a module, and a shared library does not export it. Other attributes follow
/// `#[entry]`, and a `#[cfg]` that removes an item removes its entry.
///
/// ```
/// relink_list::list!(steps: fn(u32) -> u32);
/// relink_list::list!(names: &str);
///
/// relink_list::entries! {
///     #[entry(steps)]
///     fn double(number: u32) -> u32 {
///         number * 2
///     }
///
///     #[entry(steps, key = -1)]
///     pub fn increment(number: u32) -> u32 {
///         number + 1
///     }
///
///     #[entry(names)]
///     pub static FIRST: &str = "first";
/// }
///
/// fn main() {
///     assert_eq!(steps::all().iter().fold(2, |number, step| step(number)), double(increment(2)));
///     assert!(std::ptr::eq(&FIRST, &names::all()[0]));
/// }
/// ```
///
/// ```compile_fail,E0308
/// relink_list::list!(numbers: u32);
/// relink_list::entries! { #[entry(numbers)] static SMALL: u8 = 7; }
/// fn main() {}
/// ```
#[macro_export]
macro_rules! entries {
    ($(
        $(#[doc = $doc:expr])*
        #[entry($list:ty $(, key = $key:expr)? $(,)?)]
        $(#[$attribute:meta])*
        $visibility:vis $($word:ident $($abi:literal)?)+
        $(: $type:ty = $value:expr;)?
        $(($($parameter:tt)*) $(-> $output:ty)? $body:block)?
    )*) => {$(
        $crate::__item!(
            [$list, 0 $(+ $key)?] [$(#[doc = $doc])* $(#[$attribute])* $visibility] $($word $($abi)?)+
            $(: $type = $value;)? $(($($parameter)*) $(-> $output)? $body)?
        );
    )*};
}

/// One item of `entries!`. Its entry is added from inside it, so that the item's attributes govern both.
#[doc(hidden)]
#[macro_export]
macro_rules! __item {
    ([$list:ty, $key:expr] [$($head:tt)*] static $name:ident: $type:ty = $value:expr;) => {
        #[used]
        $($head)* static $name: $type = {
            impl $crate::__private::Joins for __relink::Tag {
                type List = $list;
                const KEY: i32 = $key;
            }

            mod __relink {
                use $crate::__private::{Declared, Joins};
                pub(super) enum Tag {}
                // The static must have the type of the list's entries.
                const _: fn() -> *const <<Tag as Joins>::List as Declared>::Entry = || &raw const super::$name;
                $crate::__slot!(<Tag as Joins>::List, super::$name, <Tag as Joins>::KEY);
            }

            $value
        };
    };
    ([$list:ty, $key:expr] [$($head:tt)*] fn $name:ident $parameters:tt $(-> $output:ty)? $body:block) => {
        $($head)* fn $name $parameters $(-> $output)? {
            $crate::entry_at!($list, $key, $name);
            $body
        }
    };
    ($place:tt [$($head:tt)*] $qualifier:ident $($abi:literal)? $word:ident $($rest:tt)+) => {
        $crate::__item!($place [$($head)* $qualifier $($abi)?] $word $($rest)+);
    };
}

/// A declaration of a list.
///
/// # Safety
/// Every entry of the list called `OWN_NAME` must be an `Entry`, and so must every entry of the list
/// called `NAME` unless the module has another declaration of that.
pub unsafe trait Declared {
    /// The type of the list's entries.
    type Entry: Sync + 'static;
    /// The name that every module and language knows the list by.
    const NAME: &'static str;
    /// The name of the list that has only the entries that were added through this declaration.
    const OWN_NAME: &'static str;
    /// `NAME`, for the assembler.
    const DIGITS: [u128; 4];
    /// The number that ends `OWN_NAME`.
    const ID: u32;

    /// Marks the object that it is compiled into as holding entries. It is never called.
    fn holds();
    /// Likewise, as walking the list.
    fn walks();
}

/// Where an entry goes.
pub trait Joins {
    /// The list that it joins.
    type List: Declared;
    /// Lower keys are walked first.
    const KEY: i32;
}

/// An entry that has no name, as a type.
pub trait Value: Joins {
    /// The entry itself.
    const VALUE: <Self::List as Declared>::Entry;
}

/// Fills in elided lifetimes: in a function's output, they are that of its one input.
pub trait Returns {
    /// The output, with `'static` for each.
    type Output;
}

impl<T> Returns for fn(&'static ()) -> T {
    type Output = T;
}
