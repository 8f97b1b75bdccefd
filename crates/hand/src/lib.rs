//! The program inside a reinsman sandbox.
