//! The forms of a report.

pub mod html;
pub mod json;
pub mod text;
