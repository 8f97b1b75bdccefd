//! Builds the engine as a small executable for the library to embed, so that a library's user installs nothing.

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

fn main() {
    let variable = |name| env::var(name).expect("cargo sets this for build scripts");
    let source = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../engine");
    println!("cargo::rerun-if-changed={}", source.display());
    let (out, target, level) =
        (PathBuf::from(variable("OUT_DIR")), variable("TARGET"), variable("OPT_LEVEL"));

    // Optimising QuickJS takes a minute, which only a release is worth.
    let is_release = !["0", "1"].contains(&level.as_str());
    // Beside the outer build's profiles, so that a lint and a test share one engine.
    let is_root =
        |dir: &&Path| ["CACHEDIR.TAG", ".rustc_info.json"].iter().any(|mark| dir.join(mark).exists());
    let build = out.ancestors().find(is_root).map_or_else(|| out.join("build"), |root| root.join("engine"));
    let build = build.join(if is_release { "release" } else { "debug" });
    let mut cargo = Command::new(variable("CARGO"));
    cargo.current_dir(source).args(["build", "--release", "--features", "program", "--target", &target]);
    for (name, _) in env::vars_os() {
        if SCRUBBED.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let profile = match is_release {
        true => [("OPT_LEVEL", "s"), ("LTO", "true"), ("CODEGEN_UNITS", "1"), ("PANIC", "abort")],
        false => [("OPT_LEVEL", "0"), ("LTO", "off"), ("CODEGEN_UNITS", "16"), ("PANIC", "abort")],
    };
    cargo.envs(profile.map(|(key, value)| (format!("CARGO_PROFILE_RELEASE_{key}"), value)));
    cargo.env("CARGO_TARGET_DIR", &build).env("CARGO_BUILD_BUILD_DIR", &build);
    // Static, since packaging sees only the libraries that the outer program needs.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    assert!(cargo.status().expect("cargo runs").success(), "the engine did not build");

    let program = build.join(target).join("release/reinsman-engine");
    // Unpacking delays the first script by some milliseconds, which only a build for size is worth.
    let embedded = if level == "z" {
        let packed = Command::new("zstd").args(["-19", "--stdout"]).arg(program).output();
        packed.ok().filter(|it| it.status.success()).expect("a build for size needs the program zstd").stdout
    } else {
        fs::read(program).expect("cargo built the engine")
    };
    fs::write(out.join("reinsman-engine.embedded"), embedded).expect("the output directory is writable");
}
