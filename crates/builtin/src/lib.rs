//! The built-in tools, with all that is known of each. The brain and the hand share this table, so it knows nothing
//! of sessions or of how a tool is run.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// What a call can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    RunsCommand,
    /// The one in `file_path`.
    ReadsFile,
    /// The one in `file_path`.
    WritesFile,
    /// Those under `path` that match `pattern`.
    ListsFiles,
    /// Those under `path`.
    SearchesFiles,
    /// From the brain, and not from a sandbox.
    FetchesPage,
    /// From the brain too.
    SearchesWeb,
}

macro_rules! tools {
    ($($tool:ident $name:literal {
        action: $action:ident,
        called_in_hooks: $hook_name:literal,
        called_elsewhere: $other_names:expr,
        description: $description:literal,
        properties: $properties:tt,
        required: $required:expr,
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
        pub enum Builtin {
            $(#[serde(rename = $name)] $tool,)*
        }

        impl Builtin {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$tool),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$tool => $name,)* }
            }

            pub const fn action(self) -> Action {
                match self { $(Self::$tool => Action::$action,)* }
            }

            /// Its name in Claude Code, for which most hooks are written.
            pub const fn called_in_hooks(self) -> &'static str {
                match self { $(Self::$tool => $hook_name,)* }
            }

            /// The names of other harnesses' tools that do the same job, in lower case and without underscores.
            pub const fn called_elsewhere(self) -> &'static [&'static str] {
                match self { $(Self::$tool => &$other_names,)* }
            }

            /// For the model.
            pub const fn description(self) -> &'static str {
                match self { $(Self::$tool => $description,)* }
            }

            /// The JSON Schema of each argument.
            pub fn properties(self) -> Value {
                match self { $(Self::$tool => json!($properties),)* }
            }

            pub const fn required(self) -> &'static [&'static str] {
                match self { $(Self::$tool => &$required,)* }
            }
        }
    };
}

tools! {
    Bash "bash" {
        action: RunsCommand,
        called_in_hooks: "Bash",
        called_elsewhere: ["bash", "shell", "powershell", "monitor", "runshellcommand"],
        description: "Runs a command in a lasting bash shell: the directory and variables carry over. Standard input is \
            closed. Put what must keep running in the background with `&`; what it prints comes with later results.",
        properties: {
            "command": { "type": "string" },
            "timeout_ms": { "type": "integer" },
            "terminal": {
                "type": "boolean",
                "description": "Only for a program that asks for input. Later calls with `terminal` type their \
                    `command` into it.",
            },
            "restart": { "type": "boolean", "description": "Start a fresh shell." },
        },
        required: [],
    }
    Read "read" {
        action: ReadsFile,
        called_in_hooks: "Read",
        called_elsewhere: ["read", "readfile"],
        description: "Reads a text file, a notebook, an image or a PDF.",
        properties: {
            "file_path": { "type": "string" },
            "view_range": {
                "type": "array",
                "items": { "type": "integer" },
                "description": "The first and the last line, from 1. -1 is the end.",
            },
            "column": { "type": "integer", "description": "Where to start in a very long line." },
        },
        required: ["file_path"],
    }
    Write "write" {
        action: WritesFile,
        called_in_hooks: "Write",
        called_elsewhere: ["write", "writefile"],
        description: "Writes a whole file, making its directories.",
        properties: { "file_path": { "type": "string" }, "content": { "type": "string" } },
        required: ["file_path", "content"],
    }
    Edit "edit" {
        action: WritesFile,
        called_in_hooks: "Edit",
        called_elsewhere: ["edit", "editfile", "multiedit", "notebookedit", "patch", "applypatch"],
        description: "Replaces exact text in a file. It must occur once, unless `replace_all` is set.",
        properties: {
            "file_path": { "type": "string" },
            "old_string": { "type": "string" },
            "new_string": { "type": "string" },
            "replace_all": { "type": "boolean" },
        },
        required: ["file_path", "old_string", "new_string"],
    }
    Glob "glob" {
        action: ListsFiles,
        called_in_hooks: "Glob",
        called_elsewhere: ["glob"],
        description: "Lists the files under `path` that match a pattern such as `**/*.rs`, newest first.",
        properties: {
            "pattern": { "type": "string" },
            "path": { "type": "string" },
            "ignored": { "type": "boolean", "description": "Include what git ignores." },
        },
        required: ["pattern"],
    }
    Grep "grep" {
        action: SearchesFiles,
        called_in_hooks: "Grep",
        called_elsewhere: ["grep"],
        description: "Finds the lines that match a regular expression in the files under `path`.",
        properties: {
            "pattern": { "type": "string" },
            "path": { "type": "string" },
            "glob": { "type": "string", "description": "Only such files, as `*.py`." },
            "context": { "type": "integer", "description": "Lines to show around each." },
            "ignored": { "type": "boolean", "description": "Include what git ignores." },
        },
        required: ["pattern"],
    }
    WebFetch "web_fetch" {
        action: FetchesPage,
        called_in_hooks: "WebFetch",
        called_elsewhere: ["webfetch"],
        description: "Fetches a web page or a PDF as text.",
        properties: {
            "url": { "type": "string" },
            "prompt": { "type": "string", "description": "A question to have answered from the page, in its place." },
        },
        required: ["url"],
    }
    WebSearch "web_search" {
        action: SearchesWeb,
        called_in_hooks: "WebSearch",
        called_elsewhere: ["websearch"],
        description: "Searches the web.",
        properties: { "query": { "type": "string" } },
        required: ["query"],
    }
}

impl Builtin {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// The tool that does the job of another harness's tool.
    pub fn like(name: &str) -> Option<Self> {
        let name = name.to_lowercase().replace('_', "");
        Self::ALL.into_iter().find(|tool| tool.called_elsewhere().contains(&name.as_str()))
    }

    pub const fn changes_files(self) -> bool {
        match self.action() {
            Action::RunsCommand | Action::WritesFile => true,
            Action::ReadsFile
            | Action::ListsFiles
            | Action::SearchesFiles
            | Action::FetchesPage
            | Action::SearchesWeb => false,
        }
    }

    pub const fn runs_in_sandbox(self) -> bool {
        !matches!(self.action(), Action::FetchesPage | Action::SearchesWeb)
    }
}

/// The line in which a tool says that its result is not whole.
pub fn note_of_cut(result: &str) -> Option<&str> {
    let is_note = |note: &str| {
        note.starts_with("truncated") || note.starts_with("output truncated") || note.contains(" left out")
    };
    result
        .lines()
        .rfind(|line| line.strip_prefix('[').and_then(|it| it.strip_suffix(']')).is_some_and(is_note))
}
