//! Builds the engine for the library to embed.

fn main() {
    let level = if reinsman_embed::is_release() { "s" } else { "0" };
    reinsman_embed::build("engine", &[("OPT_LEVEL", level), ("PANIC", "abort")], &[]);
}
