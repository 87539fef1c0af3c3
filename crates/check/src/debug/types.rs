//! C and C++ types with typedefs and qualifiers removed, and how two of them disagree.
//!
//! Compilers describe one type in many ways, and often leave part of it out. So two types differ
//! only where both say something and what they say cannot be the same.

use super::enumeration::{Enumerators, LastEnumerator};
use relink_diagnostic::demangle;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Hash)]
pub enum Type {
    /// Not described. It agrees with every type.
    Unknown,
    Void,
    Scalar {
        name: Arc<str>,
        class: ScalarClass,
        size: u64,
        /// For an enum, where members are described.
        enumerators: Option<Arc<Enumerators>>,
    },
    /// A pointer or a reference.
    Pointer(Arc<Type>),
    Array(Arc<Type>, Option<u64>),
    Record {
        name: Arc<str>,
        size: Option<u64>,
        layout: Option<Arc<Layout>>,
    },
    /// `parameters` is `None` without a prototype, and where a mangled name spells them.
    Function {
        result: Arc<Type>,
        parameters: Option<Vec<Type>>,
        is_variadic: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ScalarClass {
    Signed,
    Unsigned,
    /// Characters, booleans and enumerations, whose sign C and C++ do not agree on.
    Integer,
    Float,
}

pub struct Layout {
    /// `None` for a class that is only declared, which may still list some virtual functions.
    pub size: Option<u64>,
    pub fields: Vec<Field>,
    pub virtuals: Vec<Virtual>,
    /// Equal for equal layouts.
    pub fingerprint: u64,
}

#[derive(Hash)]
pub struct Field {
    /// `None` for a base class.
    pub name: Option<String>,
    /// `None` for a virtual base.
    pub bit_offset: Option<i64>,
    pub bit_size: u32,
    pub r#type: Type,
    pub pointee: Option<Pointee>,
}

/// The named struct or class that a member points to.
#[derive(Hash)]
pub enum Pointee {
    /// In C++. If it has two layouts, that is a finding of its own.
    Class,
    /// In C, with the file that defines it, relative to the folder of the member's file if it is in there.
    Struct(PathBuf),
}

impl Pointee {
    /// A C header may only declare a tag, which each user can then give to an unrelated struct.
    fn is_comparable_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Class, Self::Class) => false,
            (Self::Struct(a), Self::Struct(b)) => a == b,
            _ => true,
        }
    }
}

#[derive(Hash)]
pub struct Virtual {
    pub slot: i64,
    pub symbol: Box<[u8]>,
}

impl std::hash::Hash for Layout {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.fingerprint);
    }
}

/// What each of two sides has, such as `("8 bytes", "12 bytes")`.
pub type Difference = (String, String);

/// Whether members must have the same names. C code and its C++ callers often rename one that
/// is a C++ keyword.
#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    MustMatch,
    MayDiffer,
}

impl Type {
    /// The name of the class that this is, or is an array of.
    pub fn record_name(&self) -> Option<&str> {
        match self {
            Self::Record { name, .. } => Some(name),
            Self::Array(element, _) => element.record_name(),
            _ => None,
        }
    }

    fn renumbering(&self, other: &Self) -> Option<Difference> {
        let (Self::Scalar { enumerators: Some(a), .. }, Self::Scalar { enumerators: Some(b), .. }) =
            (self, other)
        else {
            return None;
        };
        let (a, b) = a.renumbering(b, LastEnumerator::MayMove)?;
        Some((format!("`{self}` with {a}"), format!("`{other}` with {b}")))
    }

    pub fn difference(&self, other: &Self) -> Option<Difference> {
        let whole = || Some((format!("`{self}`"), format!("`{other}`")));
        let within = |a: &Self, b: &Self| {
            let inner = a.difference(b)?;
            if self.to_string() == other.to_string() { Some(inner) } else { whole() }
        };
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) | (Self::Void, Self::Void) => None,
            (Self::Scalar { class: a, size: a_size, .. }, Self::Scalar { class: b, size: b_size, .. }) => {
                use ScalarClass::{Float, Integer};
                let agree = a == b || (*a == Integer || *b == Integer) && *a != Float && *b != Float;
                if agree && a_size == b_size { self.renumbering(other) } else { whole() }
            }
            (Self::Pointer(a), Self::Pointer(b)) => match (&**a, &**b) {
                // Handles: one side deliberately does not know what it points to.
                (Self::Void, _) | (_, Self::Void) => None,
                (Self::Record { name: a_name, .. }, Self::Record { name: b_name, .. })
                    if a_name != b_name =>
                {
                    None
                }
                (Self::Record { layout: Some(a), .. }, Self::Record { layout: Some(b), .. })
                    if a.differs_only_in_tail(b) =>
                {
                    None
                }
                (a, b) => within(a, b),
            },
            (Self::Array(a, a_length), Self::Array(b, b_length)) => {
                if a_length.zip(*b_length).is_some_and(|(a, b)| a != b) { whole() } else { within(a, b) }
            }
            (
                Self::Record { name: a_name, size: a_size, layout: a },
                Self::Record { name: b_name, size: b_size, layout: b },
            ) => {
                let (a, b) = match (a, b, a_size.zip(*b_size)) {
                    (Some(a), Some(b), _) => a.difference(b, Names::MayDiffer)?,
                    (_, _, Some((a, b))) if a != b => (format!("{a} bytes"), format!("{b} bytes")),
                    _ => return None,
                };
                Some((format!("`{a_name}` with {a}"), format!("`{b_name}` with {b}")))
            }
            (
                Self::Function { result: a_result, parameters: a, is_variadic: a_variadic },
                Self::Function { result: b_result, parameters: b, is_variadic: b_variadic },
            ) => within(a_result, b_result).or_else(|| {
                let (a, b) = a.as_ref().zip(b.as_ref())?;
                if a.len() != b.len() || a_variadic != b_variadic {
                    return whole();
                }
                a.iter().zip(b).find_map(|(a, b)| within(a, b))
            }),
            _ => whole(),
        }
    }
}

impl Layout {
    pub fn difference(&self, other: &Self, names: Names) -> Option<Difference> {
        if self.fingerprint == other.fingerprint {
            return None;
        }
        let Some((size, other_size)) = self.size.zip(other.size) else {
            return self.moved_virtual(other);
        };
        let detail = self.field_difference(other, names);
        if size != other_size {
            let (a, b) = detail.map(|(a, b)| (format!(" and {a}"), format!(" and {b}"))).unwrap_or_default();
            // An empty struct has no bytes in C and one in C++.
            return (size + other_size > 1)
                .then(|| (format!("{size} bytes{a}"), format!("{other_size} bytes{b}")));
        }
        detail.or_else(|| self.moved_virtual(other)).or_else(|| self.extra_virtual(other))
    }

    /// C code often ends a struct with an array whose true length is known some other way.
    fn differs_only_in_tail(&self, other: &Self) -> bool {
        let last = self.fields.len().wrapping_sub(1);
        self.fields.len() == other.fields.len()
            && self.fields.iter().zip(&other.fields).enumerate().all(|(index, (a, b))| {
                let difference = match (&a.r#type, &b.r#type) {
                    (Type::Array(a, _), Type::Array(b, _)) if index == last => a.difference(b),
                    _ if index == last => return false,
                    (a, b) => a.difference(b),
                };
                difference.is_none()
                    && (&a.name, a.bit_offset, a.bit_size) == (&b.name, b.bit_offset, b.bit_size)
            })
            && !self.fields.is_empty()
    }

    fn field_difference(&self, other: &Self, names: Names) -> Option<Difference> {
        (0..self.fields.len().max(other.fields.len())).find_map(|index| {
            let (a, b) = (self.fields.get(index), other.fields.get(index));
            if let Some((a, b)) = a.zip(b)
                && (a.bit_offset, a.bit_size) == (b.bit_offset, b.bit_size)
                && (a.name == b.name
                    || names == Names::MayDiffer && other.fields.iter().all(|field| field.name != a.name))
            {
                // clang can be told to describe a bit field as another type than it has.
                let inner = a.r#type.difference(&b.r#type).filter(|_| a.bit_size == 0)?;
                if a.to_string() == b.to_string() {
                    let pointees = a.pointee.as_ref().zip(b.pointee.as_ref());
                    return pointees.is_none_or(|(a, b)| a.is_comparable_with(b)).then_some(inner);
                }
            }
            let describe = |field: Option<&Field>| field.map_or("no further member".into(), Field::to_string);
            Some((describe(a), describe(b)))
        })
    }

    fn moved_virtual(&self, other: &Self) -> Option<Difference> {
        self.virtuals.iter().find_map(|a| {
            let b = other.virtuals.iter().find(|b| b.symbol == a.symbol && b.slot != a.slot)?;
            Some((a.to_string(), b.to_string()))
        })
    }

    fn extra_virtual(&self, other: &Self) -> Option<Difference> {
        let extra = |own: &Self, other: &Self| {
            let extra = own.virtuals.iter().find(|a| other.virtuals.iter().all(|b| b.symbol != a.symbol))?;
            let rival = other.virtuals.iter().find(|b| b.slot == extra.slot);
            Some((extra.to_string(), rival.map_or("no such virtual function".into(), Virtual::to_string)))
        };
        extra(self, other).or_else(|| extra(other, self).map(|(b, a)| (a, b)))
    }
}

impl fmt::Display for Virtual {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "`{}` in vtable slot {}", demangle(&self.symbol), self.slot)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.name, self.bit_size) {
            (None, _) => write!(out, "base `{}`", self.r#type)?,
            (Some(name), 0) => write!(out, "`{} {name}`", self.r#type)?,
            (Some(name), bits) => write!(out, "`{} {name} : {bits}`", self.r#type)?,
        }
        match self.bit_offset {
            Some(bits) if self.bit_size == 0 => write!(out, " at offset {}", bits / 8),
            Some(bits) => write!(out, " at bit {bits}"),
            None => write!(out, ", virtual"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => write!(out, "?"),
            Self::Void => write!(out, "void"),
            Self::Scalar { name, .. } | Self::Record { name, .. } => write!(out, "{name}"),
            Self::Pointer(target) => write!(out, "{target}*"),
            Self::Array(element, Some(length)) => write!(out, "{element}[{length}]"),
            Self::Array(element, None) => write!(out, "{element}[]"),
            Self::Function { result, parameters, is_variadic } => {
                let mut words: Vec<_> = parameters.iter().flatten().map(Self::to_string).collect();
                words.extend((*is_variadic && parameters.is_some()).then(|| "...".into()));
                write!(out, "{result}({})", words.join(", "))
            }
        }
    }
}
