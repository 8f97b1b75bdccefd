//! Packs the large texts that the library embeds.

use std::{env, fs, io::Write, path::Path};

use flate2::{Compression, write::DeflateEncoder};

const TEXTS: [&str; 4] =
    ["console/console.js", "console/console.css", "console/licenses.txt", "openapi.json"];

fn main() -> std::io::Result<()> {
    let out = env::var("OUT_DIR").expect("cargo sets this for build scripts");
    for path in TEXTS {
        println!("cargo::rerun-if-changed={path}");
        let mut packed = DeflateEncoder::new(Vec::new(), Compression::default());
        packed.write_all(&fs::read(path)?)?;
        let name = path.trim_start_matches("console/");
        fs::write(Path::new(&out).join(format!("{name}.deflate")), packed.finish()?)?;
    }
    Ok(())
}
