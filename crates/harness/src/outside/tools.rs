//! An outside harness's tools in our terms, so that one policy holds for every harness.

use reinsman_protocol::{Action, Builtin, Object};

use super::{OutsideMessage, Runner};
use crate::{part::At, state::Target, toolbox::Offer};

/// The name under which a tool's calls are judged and logged.
pub(crate) fn our_name(name: &str) -> &str {
    Builtin::like(name).map_or(name, |tool| tool.name())
}

/// An input as it is judged: its file is under `file_path` too.
pub(crate) fn our_input(at: At<'_>, name: &str, input: &Object) -> Object {
    let spec = match at.inbox.outside.unanswered().map(|received| &received.message) {
        Some(OutsideMessage::Step(prompt)) => prompt.tools.iter().find(|tool| tool.name == name),
        _ => None,
    };
    // The key that counts is the one that the tool declares, whatever else the model put beside it.
    let declared = spec.and_then(|spec| spec.input_schema.get("properties")?.as_object()).unwrap_or(input);
    let key = ["file_path", "filePath", "notebook_path", "path"]
        .into_iter()
        .find(|key| declared.contains_key(*key));
    let mut ours = input.clone();
    if matches!(Builtin::like(name).map(Builtin::action), Some(Action::ReadsFile | Action::WritesFile)) {
        ours.extend(key.and_then(|key| input.get(key)).map(|path| ("file_path".into(), path.clone())));
    }
    ours
}

/// What stands behind a name, if it is a tool of the outside harness's own that the agent may use.
pub(crate) fn offered(at: At<'_>, name: &str) -> Option<Offer> {
    let is_its_own = match &at.inbox.outside.unanswered()?.message {
        OutsideMessage::Step(prompt) => {
            prompt.tools.iter().any(|tool| tool.name == name) && is_shown(at, name)
        }
        OutsideMessage::Call(_, runner) => *runner != Runner::Host,
        _ => false,
    };
    offer(at, name).filter(|_| is_its_own)
}

/// Whether the model is shown this tool of theirs. Our web tools, which have the agent's options, replace theirs.
pub(super) fn is_shown(at: At<'_>, name: &str) -> bool {
    offer(at, name).is_some_and(|offer| {
        !matches!(offer.target, Target::Web(_))
            && at.toolbox().find(name).is_none()
            && !at.thread.parts().any(|part| part.hides(at, our_name(name), &offer))
    })
}

fn offer(at: At<'_>, name: &str) -> Option<Offer> {
    let toolset = at.thread.agent.toolset()?;
    let like = Builtin::like(name);
    let access = like.map_or(toolset.default_config, |tool| toolset.access(tool));
    let target = like.map_or(Target::Outside, Target::from);
    access.enabled.then(|| Offer { name: name.to_owned(), target, policy: access.permission_policy })
}
