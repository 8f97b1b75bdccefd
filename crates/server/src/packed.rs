//! The large texts that the build script packs.

use std::io;

use flate2::bufread::DeflateDecoder;

/// The text of the file with this name.
macro_rules! unpack {
    ($name:literal) => {
        $crate::packed::inflate(include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".deflate")))
    };
}

pub(crate) use unpack;

pub(crate) fn inflate(packed: &[u8]) -> String {
    io::read_to_string(DeflateDecoder::new(packed)).expect("the build packed it")
}
