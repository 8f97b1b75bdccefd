//! Hashes the code that folds a log. A checkpoint is good for every build that has the same.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::Path,
};

const FOLDING_CRATES: [&str; 4] = ["builtin", "harness", "policy", "protocol"];

fn main() -> io::Result<()> {
    let mut digest = DefaultHasher::new();
    for name in FOLDING_CRATES {
        let source = Path::new("..").join(name).join("src");
        println!("cargo::rerun-if-changed={}", source.display());
        hash(&source, &mut digest)?;
    }
    println!("cargo::rustc-env=FOLD_DIGEST={:016x}", digest.finish());
    Ok(())
}

fn hash(path: &Path, digest: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(digest);
        return Ok(());
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| hash(path, digest))
}
