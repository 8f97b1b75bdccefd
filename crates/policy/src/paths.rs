//! The path allow-list. Paths are compared as text, so links are not followed.

use reinsman_protocol::{Action, Builtin, Object};

use crate::shell::{HOME, UNKNOWN, is_harmless_device};

pub(crate) struct AllowList(Vec<String>);

impl AllowList {
    pub(crate) fn new(roots: &[String], workdir: &str) -> Self {
        Self(roots.iter().map(|root| resolve(workdir, &expand_tilde(root))).collect())
    }

    pub(crate) fn contains(&self, path: &str) -> bool {
        self.0.iter().any(|root| root == "/" || is_under(path, root))
    }

    /// Commands need scratch space, and a path that only running them would reveal cannot be judged.
    pub(crate) fn lets_shell_write(&self, path: &str) -> bool {
        let could_be_allowed = |(known, _): (&str, _)| {
            "/tmp".starts_with(known) || self.0.iter().any(|root| root.starts_with(known))
        };
        self.contains(path)
            || is_under(path, "/tmp")
            || is_harmless_device(path)
            || path.split_once(UNKNOWN).is_some_and(could_be_allowed)
    }
}

/// The paths that a call to a file tool reaches.
pub(crate) fn named_by(tool: &str, input: &Object, workdir: &str) -> Vec<String> {
    let argument = |key| input.get(key)?.as_str().map(expand_tilde);
    let searched = || resolve(workdir, &argument("path").unwrap_or_default());
    match Builtin::named(tool).map(Builtin::action) {
        Some(Action::ReadsFile | Action::WritesFile) => {
            argument("file_path").iter().map(|path| resolve(workdir, path)).collect()
        }
        Some(Action::SearchesFiles) => vec![searched()],
        Some(Action::ListsFiles) => vec![resolve(&searched(), &argument("pattern").unwrap_or_default())],
        Some(Action::RunsCommand | Action::FetchesPage | Action::SearchesWeb) | None => Vec::new(),
    }
}

/// `path` as seen from `dir`, without `.`, `..` or doubled slashes. It starts with `/`, [`HOME`] or [`UNKNOWN`].
pub(crate) fn resolve(dir: &str, path: &str) -> String {
    let is_anchored = path.starts_with(['/', HOME, UNKNOWN]);
    let whole = if is_anchored { path.to_owned() } else { format!("{dir}/{path}") };
    let mut steps = whole.split('/');
    let mut kept: Vec<&str> = steps.next().into_iter().collect();
    for step in steps {
        match (step, kept.as_slice()) {
            ("" | ".", _) => {}
            ("..", [anchor]) if anchor.starts_with(HOME) => kept = vec!["", "home"],
            ("..", [_]) => {}
            ("..", _) => _ = kept.pop(),
            _ => kept.push(step),
        }
    }
    if kept == [""] { "/".to_owned() } else { kept.join("/") }
}

pub(crate) fn is_under(path: &str, dir: &str) -> bool {
    path.strip_prefix(dir).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn expand_tilde(path: &str) -> String {
    if is_under(path, "~") { format!("{HOME}{}", &path[1..]) } else { path.to_owned() }
}
