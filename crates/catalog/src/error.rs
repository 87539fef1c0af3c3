//! Why lists could not be read or tabled.

use crate::{FORMAT, Shape};
use std::{fmt, io};

#[derive(Debug)]
pub struct Error {
    /// A path, or `ARCHIVE(MEMBER)`.
    pub input: String,
    pub problem: Problem,
}

#[derive(Debug)]
pub enum Problem {
    Io(io::Error),
    NotAnObject,
    Malformed(object::Error),
    /// The file is sound, but the named part of a list is not.
    Damaged(&'static str),
    /// The file holds a compiler's intermediate code, and no data yet.
    NeedsLto,
    OtherFormat(u32),
    OtherShape {
        list: String,
        shape: Shape,
        other: String,
        other_shape: Shape,
    },
    Unsorted {
        list: String,
    },
    AlreadyLinked,
    NoNameOfItsOwn {
        list: String,
    },
    SameUnit {
        other: String,
        symbol: String,
    },
    OtherMechanism {
        list: String,
        other: String,
    },
}

impl Problem {
    pub(crate) fn of(self, input: &str) -> Error {
        Error { input: input.to_owned(), problem: self }
    }
}

impl From<object::Error> for Problem {
    fn from(error: object::Error) -> Self {
        Self::Malformed(error)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Io(error) => write!(out, "{error}"),
            Self::NotAnObject => write!(out, "not an ELF, COFF or Mach-O file, nor an archive of them"),
            Self::Malformed(error) => write!(out, "malformed file: {error}"),
            Self::Damaged(part) => write!(out, "a list's {part} is damaged"),
            Self::NeedsLto => write!(
                out,
                "compiled for link-time optimisation, so its entries cannot be read; compile it without -flto"
            ),
            Self::OtherFormat(format) => {
                write!(out, "its lists have format {format}, and this Relink reads format {FORMAT}")
            }
            Self::OtherShape { list, shape, other, other_shape } => {
                write!(out, "entries of list `{list}` have {shape} here, but {other_shape} in {other}")
            }
            Self::Unsorted { list } => write!(
                out,
                "the linker script left the entries of list `{list}` outside its bounds, so a walk finds none; \
                 place them with KEEP(*(SORT_BY_NAME(relink_*)))"
            ),
            Self::AlreadyLinked => write!(out, "already linked; a table is made from objects and archives"),
            Self::NoNameOfItsOwn { list } => write!(
                out,
                "holds entries of list `{list}`, but defines no symbol of its own by which a linker could \
                 load it; compile it with -DRELINK_UNIT=a_name_for_this_file"
            ),
            Self::SameUnit { other, symbol } => {
                write!(out, "defines `{symbol}`, as {other} does; give each file its own -DRELINK_UNIT")
            }
            Self::OtherMechanism { list, other } => write!(
                out,
                "uses list `{list}` without RELINK_LIST_USE_TABLE, but {other} uses it with; compile both alike"
            ),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.input, self.problem)
    }
}

impl std::error::Error for Problem {}
impl std::error::Error for Error {}
