//! Builds the hand as a static executable for the library to embed, so that it runs in any image.

use std::{
    env, fs,
    hash::{DefaultHasher, Hasher},
    path::{Path, PathBuf},
    process::Command,
};

/// What the outer build sets for its own compilers, lints and profiles.
const SCRUBBED: [&str; 9] = [
    "CARGO_BUILD_",
    "CARGO_CFG_",
    "CARGO_FEATURE_",
    "CARGO_INCREMENTAL",
    "CARGO_PROFILE_",
    "CLIPPY_",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTC_WRAPPER",
    "RUSTFLAGS",
];

const PROFILE: [(&str, &str); 3] = [("OPT_LEVEL", "s"), ("STRIP", "true"), ("DEBUG", "false")];

fn main() {
    let variable = |name| env::var(name).expect("cargo sets this for build scripts");
    let source = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../hand");
    println!("cargo::rerun-if-changed={}", source.display());
    println!("cargo::rerun-if-changed={}", source.with_file_name("builtin").display());
    let (out, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    assert!(target.contains("linux"), "reinsman's sandboxes need Linux, and the target is {target}");

    // Link-time optimisation makes the hand smaller and takes a minute, which only a release is worth.
    let is_release = !["0", "1"].contains(&variable("OPT_LEVEL").as_str());
    // Beside the outer build's profiles, so that a lint and a test share one hand.
    // Cargo tags a target directory only if it made it, and scripts/test makes it first.
    let is_root =
        |dir: &&Path| ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|mark| dir.join(mark).exists());
    let build = out.ancestors().find(is_root).map_or_else(|| out.join("build"), |root| root.join("hand"));
    let build = build.join(if is_release { "release" } else { "debug" });
    let mut cargo = Command::new(variable("CARGO"));
    cargo.current_dir(source).args(["build", "--release", "--features", "program", "--target", &target]);
    for (name, _) in env::vars_os() {
        if SCRUBBED.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo.envs(PROFILE.map(|(key, value)| (format!("CARGO_PROFILE_RELEASE_{key}"), value)));
    cargo.env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", if is_release { "1" } else { "16" });
    cargo.env("CARGO_PROFILE_RELEASE_LTO", if is_release { "true" } else { "off" });
    cargo.env("CARGO_PROFILE_RELEASE_INCREMENTAL", (variable("PROFILE") == "debug").to_string());
    cargo.env("CARGO_TARGET_DIR", &build).env("CARGO_BUILD_BUILD_DIR", &build);
    // Without relocations every page of the program is shared between sandboxes.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static\x1f-Crelocation-model=static");
    assert!(cargo.status().expect("cargo runs").success(), "the hand did not build");

    let program = build.join(target).join("release/reinsman-hand");
    let hand = fs::read(&program).expect("cargo built the hand");
    let mut digest = DefaultHasher::new();
    Hasher::write(&mut digest, &hand);
    println!("cargo::rustc-env=HAND_DIGEST={:016x}", digest.finish());
    println!("cargo::rustc-env=HAND_SIZE={}", hand.len());
    // Unpacking delays the first start by some milliseconds, which only a build for size is worth.
    let embedded = if variable("OPT_LEVEL") == "z" {
        let packed = Command::new("zstd").args(["-19", "--stdout"]).arg(program).output();
        packed.ok().filter(|it| it.status.success()).expect("a build for size needs the program zstd").stdout
    } else {
        hand
    };
    fs::write(out.join("reinsman-hand.embedded"), embedded).expect("the output directory is writable");
}
