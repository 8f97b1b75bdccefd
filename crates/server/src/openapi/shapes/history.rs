//! Going back in a session.

use reinsman_protocol::{AgentId, Block, Effort, EnvironmentId, EventId, Object, ToolOutput, ToolSpec};

use super::Session;

requests! {
    pub(crate) struct ForkParams { event_id: Option<EventId>, files: Option<bool> }

    pub(crate) struct RewindParams { event_id: EventId, files: Option<bool> }

    pub(crate) struct DiffQuery { from: Option<EventId>, to: Option<EventId>, patch: Option<bool> }

    pub(crate) struct TreeQuery { event_id: Option<EventId>, path: Option<String> }

    pub(crate) struct ContentQuery { event_id: Option<EventId>, path: String }

    pub(crate) struct PromptQuery {
        /// That of a `span.model_request_start`.
        event_id: EventId,
    }

    pub(crate) struct ExportQuery { files: Option<bool> }

    pub(crate) struct ImportQuery { agent_id: AgentId, environment_id: EnvironmentId, files: Option<bool> }
}

replies! {
    pub(crate) struct ForkedSession { #[schemars(flatten)] session: Session, outside_effects: Vec<String> }

    pub(crate) struct RewoundSession {
        #[schemars(flatten)]
        session: Session,
        outside_effects: Vec<String>,
        undo_event_id: EventId,
        not_restored: Vec<String>,
    }

    pub(crate) struct Diff { data: Vec<FileChange>, patch: Option<String> }

    struct FileChange { path: String, change: FileChangeKind, is_directory: bool }

    enum FileChangeKind { Added, Removed, Modified }

    pub(crate) struct Tree { data: Vec<TreeEntry> }

    #[schemars(tag = "type")]
    enum TreeEntry {
        Directory { path: String, mode: u32 },
        File { path: String, mode: u32, size_bytes: u64 },
        Link { path: String, target: String },
        LeftOut { path: String, reason: String },
    }

    pub(crate) struct Prompt {
        model: String,
        effort: Option<Effort>,
        system: String,
        tools: Vec<ToolSpec>,
        messages: Vec<PromptMessage>,
        reminder: Option<String>,
        is_exact: bool,
    }

    struct PromptMessage { role: PromptRole, content: Vec<PromptContent>, from_harness: bool, #[schemars(default)] added_tools: Vec<ToolSpec> }

    enum PromptRole { User, Assistant }

    #[schemars(untagged)]
    enum PromptContent { Block(Block), Part(PromptPart) }

    #[schemars(tag = "type")]
    enum PromptPart {
        Thinking { thinking: String },
        ToolUse { id: String, name: String, input: Object },
        ToolResult { tool_use_id: String, #[schemars(flatten)] output: ToolOutput },
    }
}
