//! The engine of a build without the feature `cedar`, which refuses every policy.

use reinsman_protocol::Object;

use super::{Denial, Error};

#[derive(Clone, Debug)]
pub(super) enum Policies {}

impl Policies {
    pub(super) fn parse(_: &str) -> Result<Self, Error> {
        Err(Error::LeftOut)
    }

    pub(super) fn judge(&self, _: &str, _: &Object, _: u64, _: u8) -> Result<(), Denial> {
        match *self {}
    }
}
