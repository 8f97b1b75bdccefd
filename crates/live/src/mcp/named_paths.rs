//! The paths that a local server's entry names, and whether each is a program or data.

use std::path::{Component, Path, PathBuf};

use reinsman_connectors::McpCommand;

/// Until one of these has its script, whatever path follows may be that.
const INTERPRETERS: [&str; 21] = [
    "bash",
    "bun",
    "cargo",
    "deno",
    "dotnet",
    "fastmcp",
    "go",
    "java",
    "mcp",
    "node",
    "perl",
    "php",
    "python",
    "ruby",
    "sh",
    "ts-node",
    "tsx",
    "uv",
    "vite-node",
    "zsh",
    "poetry",
];
/// These take a package, which may be a path.
const RUNNERS: [&str; 5] = ["bunx", "npx", "pipx", "pnpx", "uvx"];
const PROGRAM_FLAGS: [&str; 12] = [
    "--config",
    "--cwd",
    "--directory",
    "--from",
    "--package",
    "--prefix",
    "--project",
    "--require",
    "--spec",
    "--with",
    "--with-editable",
    "-C",
];
const PROGRAM_VARIABLES: [&str; 15] = [
    "BASH_ENV",
    "CLASSPATH",
    "GEM_PATH",
    "HOME",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NODE_OPTIONS",
    "NODE_PATH",
    "PATH",
    "PERL5LIB",
    "PYTHONHOME",
    "PYTHONPATH",
    "RUBYLIB",
    "UV_PROJECT",
    "VIRTUAL_ENV",
];
/// With `run` or `exec`, these look for a project in their directory.
const PROJECT_TOOLS: [&str; 12] =
    ["bun", "bundle", "cargo", "deno", "dotnet", "go", "npm", "pdm", "pnpm", "poetry", "uv", "yarn"];
const DATA_EXTENSIONS: [&str; 10] =
    ["csv", "db", "duckdb", "jsonl", "log", "md", "parquet", "sqlite", "sqlite3", "txt"];

pub(super) struct NamedPath {
    /// Absolute, with no `..`. Links are not followed.
    pub path: PathBuf,
    /// Whether it may be run, or may say what is.
    pub is_program: bool,
}

/// Only its place and its spelling make a path data, since the agent decides what is at it.
pub(super) fn of(command: &McpCommand, cwd: &Path, top: &Path) -> Vec<NamedPath> {
    let mut named = Vec::new();
    let mut add = |text: &str, is_program: bool| {
        let path = normal(&cwd.join(text));
        let has_data_name =
            path.extension().is_none_or(|found| DATA_EXTENSIONS.iter().any(|known| found == *known));
        let stays_a_folder = path.is_dir() && (!path.starts_with(top) || cwd.starts_with(&path));
        let is_program = is_program || !has_data_name && !stays_a_folder;
        if is_spelled_as_path(text)
            || is_program && !text.is_empty() && path.exists() && (text.contains(['.', '/']))
        {
            named.push(NamedPath { path, is_program });
        }
    };
    let (mut awaits_script, mut awaits_package, mut before) = (false, true, "");
    for word in &command.words {
        let (flag, text) = word.split_once('=').filter(|_| word.starts_with('-')).unwrap_or((before, word));
        let is_flagged = PROGRAM_FLAGS.contains(&flag);
        add(text, awaits_script || awaits_package || is_flagged);
        if text.contains(' ') && awaits_script {
            // It may be a script for a shell.
            text.split([' ', '"', '\'', ';']).for_each(|part| add(part, true));
        }
        if !word.starts_with('-') && !is_flagged {
            let name = program_name(word);
            let is_script = before == "-m" || Path::new(word).extension().is_some() && word.starts_with('/');
            awaits_script = INTERPRETERS.contains(&name) || awaits_script && !is_script;
            awaits_package = RUNNERS.contains(&name);
        }
        before = word;
    }
    for (name, value) in &command.env {
        match PROGRAM_VARIABLES.contains(&name.as_str()) {
            true => value.split([':', ' ', '=']).filter(|part| !part.starts_with('-')).for_each(|part| {
                add(&format!("{}{part}", if part.starts_with('/') { "" } else { "./" }), true)
            }),
            false => add(value, false),
        }
    }
    named
}

/// Whether it looks for its program in the directory where it starts, as `npm run` does.
pub(super) fn runs_from(command: &McpCommand, cwd: &Path) -> bool {
    let words = &command.words;
    let has = |names: &[&str]| words.iter().any(|word| names.contains(&word.as_str()));
    let is_module = |name: &str| {
        let top = name.split('.').next().unwrap_or_default();
        cwd.join(top).is_dir() || cwd.join(top).with_extension("py").exists()
    };
    PROJECT_TOOLS.contains(&program_name(&words[0]))
        && has(&["run", "exec", "start"])
        && !has(&["--directory", "--prefix", "--project", "tool"])
        || words.windows(2).any(|pair| pair[0] == "-m" && is_module(&pair[1]))
        || words.get(1).is_some_and(|word| {
            INTERPRETERS.contains(&program_name(&words[0]))
                && !word.starts_with('/')
                && cwd.join(word).is_file()
        })
}

/// `text` for a server that starts elsewhere than in `cwd`.
pub(super) fn absolute(text: &str, cwd: &Path) -> String {
    match text.split_once('=').filter(|_| text.starts_with('-')) {
        Some((flag, value)) => format!("{flag}={}", absolute(value, cwd)),
        None if is_spelled_as_path(text) && !text.starts_with('/') => {
            normal(&cwd.join(text)).to_string_lossy().into()
        }
        None => text.to_owned(),
    }
}

fn is_spelled_as_path(text: &str) -> bool {
    [".", ".."].contains(&text) || ["/", "./", "../"].iter().any(|start| text.starts_with(start))
}

/// `python` for `/usr/bin/python3.12`, and `tsx` for `tsx@latest`.
fn program_name(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or_default().split('@').next().unwrap_or_default();
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

pub(super) fn normal(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normal, part| {
        match part {
            Component::ParentDir => _ = normal.pop(),
            part => normal.push(part),
        }
        normal
    })
}
