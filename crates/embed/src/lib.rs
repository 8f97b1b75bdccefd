//! For build scripts: builds a crate's program as a static executable to embed, so that a library's user installs nothing.

use std::{
    env, fs,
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

/// Whether the outer build is worth a minute of optimising.
pub fn is_release() -> bool {
    !["0", "1"].contains(&variable("OPT_LEVEL").as_str())
}

/// Builds the program of the crate in the folder `name`, with these settings and compiler flags, and gives its bytes. It also
/// writes `reinsman-NAME.embedded` in `OUT_DIR`, which a build for size packs with zstd.
pub fn build(name: &str, profile: &[(&str, &str)], flags: &[&str]) -> Vec<u8> {
    let source = PathBuf::from(variable("CARGO_MANIFEST_DIR")).with_file_name(name);
    // A relative path still holds when the tree is moved or copied with its target directory.
    println!("cargo::rerun-if-changed=../{name}");
    let (out, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    assert!(target.contains("linux"), "reinsman needs Linux, and the target is {target}");

    // Beside the outer build's profiles, so that a lint and a test share one program.
    // Cargo tags a target directory only if it made it, and scripts/test makes it first.
    let is_root =
        |dir: &&Path| ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|mark| dir.join(mark).exists());
    let build = out.ancestors().find(is_root).map_or_else(|| out.join("build"), |root| root.join(name));
    let build = build.join(if is_release() { "release" } else { "debug" });
    let mut cargo = Command::new(variable("CARGO"));
    let chosen = if is_release() { "release" } else { "embedded" };
    cargo.current_dir(source).args([
        "build",
        "--profile",
        chosen,
        "--features",
        "program",
        "--target",
        &target,
    ]);
    for (name, _) in env::vars_os() {
        if SCRUBBED.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let (units, lto) = if is_release() { ("1", "true") } else { ("16", "off") };
    let usual = [("CODEGEN_UNITS", units), ("LTO", lto), ("STRIP", "true"), ("DEBUG", "false")];
    cargo.envs(
        usual.iter().chain(profile).map(|(key, value)| (format!("CARGO_PROFILE_RELEASE_{key}"), value)),
    );
    cargo.env("CARGO_PROFILE_RELEASE_INCREMENTAL", (variable("PROFILE") == "debug").to_string());
    cargo.env("CARGO_TARGET_DIR", &build).env("CARGO_BUILD_BUILD_DIR", &build);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", [&["-Ctarget-feature=+crt-static"], flags].concat().join("\x1f"));
    assert!(cargo.status().expect("cargo runs").success(), "the {name} did not build");

    let path = build.join(target).join(format!("{chosen}/reinsman-{name}"));
    let program = fs::read(&path).expect("cargo built it");
    // Unpacking delays its first start by some milliseconds, which only a build for size is worth.
    let packed = (variable("OPT_LEVEL") == "z").then(|| {
        let packed = Command::new("zstd").args(["-19", "--stdout"]).arg(path).output();
        packed.ok().filter(|it| it.status.success()).expect("a build for size needs the program zstd").stdout
    });
    let embedded = out.join(format!("reinsman-{name}.embedded"));
    fs::write(embedded, packed.as_ref().unwrap_or(&program)).expect("the output directory is writable");
    program
}

fn variable(name: &str) -> String {
    env::var(name).expect("cargo sets this for build scripts")
}
