//! Packs the console's script, which is half a megabyte, for the library to embed.

use std::{env, fs, io::Write, path::Path};

use flate2::{Compression, write::DeflateEncoder};

const SCRIPT: &str = "console/console.js";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let out = env::var("OUT_DIR").expect("cargo sets this for build scripts");
    let mut packed = DeflateEncoder::new(Vec::new(), Compression::default());
    packed.write_all(&fs::read(SCRIPT)?)?;
    fs::write(Path::new(&out).join("console.js.deflate"), packed.finish()?)
}
