//! The kinds of call that "always" approves.

use reinsman::Call;

use crate::calls;

const FILE_CHANGES: &str = "changes to files";

/// Their first argument says what they do.
const WITH_SUBCOMMANDS: &str = "git gh cargo go npm pnpm yarn bun deno pip pip3 uv poetry docker podman kubectl \
    helm terraform aws gcloud az make just apt apt-get brew dotnet gradle mvn systemctl";

/// They run whatever they are given, so their name says nothing.
const RUNNERS: &str = "sh bash zsh dash fish env sudo doas su xargs eval exec source . command builtin time timeout \
    nohup nice setsid stdbuf watch find awk ssh npx uvx python python3 node perl ruby php trap alias if then else \
    elif do while until for case coproc";

/// A call is approved once all of its kinds are. Each reads well after "always allow".
pub(super) fn kinds(call: &Call) -> Vec<String> {
    match (calls::name(call).as_str(), call.input["command"].as_str()) {
        ("bash", Some(command)) => {
            // What is typed into a running program is no command.
            let programs = programs(command).filter(|_| call.input["terminal"] != true);
            programs.unwrap_or_else(|| vec![format!("exactly `{command}`")])
        }
        ("edit" | "write", _) => vec![FILE_CHANGES.into()],
        (name, _) => vec![format!("the tool {name}")],
    }
}

/// `None` unless it is plain which programs run. A separator in quotes can only add a kind, and never hide one.
fn programs(command: &str) -> Option<Vec<String>> {
    let command = command.replace(" 2>&1", " ").replace(" 2>/dev/null ", " ");
    if command.contains(['`', '(', '{', '\\', '<']) {
        return None;
    }
    let is_among = |list: &str, name: &str| list.split_whitespace().any(|known| known == name);
    let is_plain = |word: &&str| {
        !word.starts_with('-') && word.chars().all(|it| it.is_ascii_alphanumeric() || "_-./+".contains(it))
    };
    let mut kinds = Vec::new();
    for part in command.split([';', '&', '|', '\n']).filter(|part| !part.trim().is_empty()) {
        let mut words = part.split_whitespace();
        let program = words.next().filter(is_plain)?;
        let kind = match program.rsplit('/').next()? {
            name if is_among(RUNNERS, name) || name.starts_with("python") => return None,
            name if is_among(WITH_SUBCOMMANDS, name) => {
                format!("`{program} {}`", words.next().filter(is_plain)?)
            }
            _ => format!("`{program}`"),
        };
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    kinds.extend(command.contains('>').then(|| FILE_CHANGES.into()));
    (!kinds.is_empty()).then_some(kinds)
}
