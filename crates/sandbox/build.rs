//! Builds the hand for the library to embed. It is static, so that it runs in any image.

use std::hash::{DefaultHasher, Hasher};

fn main() {
    println!("cargo::rerun-if-changed=../builtin");
    // Without relocations every page of the program is shared between sandboxes.
    let hand = reinsman_embed::build("hand", &[("OPT_LEVEL", "s")], &["-Crelocation-model=static"]);
    let mut digest = DefaultHasher::new();
    digest.write(&hand);
    println!("cargo::rustc-env=HAND_DIGEST={:016x}", digest.finish());
    println!("cargo::rustc-env=HAND_SIZE={}", hand.len());
}
