//! What the model can see and reach, so that it does not take its sandbox for the user's machine.

use reinsman_protocol::Builtin;

use crate::{OpenDoors, Starter, part::At, surroundings::is_copy};

const MAX_HOSTS: usize = 30;

/// A line for each thing that the model would otherwise get wrong.
pub(super) fn sandbox(at: At<'_>) -> Vec<String> {
    let Some(confinement) = &at.inbox.surroundings.confinement else { return Vec::new() };
    let is_served = confinement.started_by == Starter::Server;
    let mut lines = Vec::new();
    let mut say = |line: &str| lines.push(line.to_owned());
    if confinement.is_sandboxed {
        say("You work in a sandbox, apart from the user's machine.");
        say("- You see the working directory and the installed programs. ~ and /tmp are the sandbox's own.");
        if let Some(top) = &confinement.outer_repository {
            say(&format!("- The rest of the repository, {top}, is read-only."));
        }
        say(&format!(
            "- The user's other files are hidden. Never say that one does not exist: say that you cannot see it, \
             and ask them to {}.",
            if is_served { "add it to the session" } else { "copy it here or add its directory" }
        ));
    } else if is_served {
        say(
            "There is no sandbox: you work directly on a server, whose files and localhost are not the user's.",
        );
    } else {
        say(
            "There is no sandbox: you work directly on the user's machine, with their files and their localhost.",
        );
    }
    if at.thread.agent.may_use(Builtin::Bash) {
        if confinement.is_sandboxed {
            say(
                "- Your localhost and processes are not the user's. You reach a service of theirs, such as a \
                 database, only if its host is allowed, and cannot otherwise tell whether it runs. They cannot \
                 open a server that you start, unless its port is published.",
            );
            say(
                "- The user's environment variables are hidden too, so one that is empty here may be set for them.",
            );
            if !is_served {
                say(
                    "- What you install outside the working directory, even into the user's virtual environment, is \
                     there only for you. Tell them what they need to install.",
                );
            }
            if !is_served && !at.inbox.surroundings.repositories.is_empty() {
                say("- Git works, but no repository can be given a hook or a setting that runs a program.");
            }
        }
        say(match is_served {
            true => "- Your processes are ended once the session has been idle for a while.",
            false => "- Your processes end when this run does.",
        });
    }
    if is_copy(&at.state.session.place) {
        say("- The working directory is a throw-away copy: nothing that you change is kept.");
    } else if confinement.is_sandboxed {
        say(match is_served {
            true => {
                "- Your files last for the session, but the user gets only those in /mnt/session/outputs."
            }
            false => "- The user gets only the files that you leave in the working directory.",
        });
    }
    if confinement.is_sandboxed {
        lines.extend(doors(&confinement.doors, confinement.started_by));
    }
    lines
}

fn doors(OpenDoors { variables, directories, ports }: &OpenDoors, started_by: Starter) -> Vec<String> {
    let mut lines = Vec::new();
    for (path, is_writable) in directories {
        lines.push(format!(
            "- The user has added {path}, {}.",
            if *is_writable { "writable" } else { "read-only" }
        ));
    }
    lines.extend((!variables.is_empty()).then(|| format!("- The user has set {}.", variables.join(", "))));
    for (inside, outside) in ports {
        lines.push(format!("- Your port {inside} is published: the user opens it at localhost:{outside}."));
    }
    let more = match started_by {
        Starter::CommandLine => {
            "- Only the user can lift these limits, by running reinsman with `--add-dir DIR[:rw]`, `--env NAME`, \
             `--publish PORT`, `--allow-host localhost:PORT` or, for all, `--sandbox none`."
        }
        Starter::Library => "- The user can open more with the settings `add_dirs`, `env` and `publish`.",
        Starter::Server => return lines,
    };
    lines.push(more.into());
    lines
}

pub(super) fn network(at: At<'_>) -> Option<String> {
    let confinement = at.inbox.surroundings.confinement.as_ref()?;
    let Some(hosts) = &confinement.allowed_hosts else {
        let how = if confinement.carries_any_tcp { "over TCP" } else { "through the HTTP proxy that is set" };
        return Some(format!("Public hosts can be reached {how}. Private addresses cannot."));
    };
    let mut allowed = Vec::from_iter(hosts.iter().take(MAX_HOSTS).cloned());
    allowed.extend((hosts.len() > MAX_HOSTS).then(|| format!("{} more hosts", hosts.len() - MAX_HOSTS)));
    allowed.extend(confinement.allows_registries.then(|| "the public package registries".to_owned()));
    let reach = match (confinement.is_sandboxed, allowed.is_empty()) {
        (true, true) => "No host is allowed, so downloads and installs fail.".into(),
        (false, true) => "Web requests go through a proxy, which allows no host but localhost.".into(),
        (true, false) if confinement.carries_any_tcp => {
            format!("Any TCP client works, and the network allows only: {}.", allowed.join(", "))
        }
        (_, false) => format!("Web requests go through a proxy, which allows only: {}.", allowed.join(", ")),
    };
    let (hosts, registries) = match confinement.started_by {
        // Nobody is there to allow a copy more.
        Starter::Server if is_copy(&at.state.session.place) => return Some(reach),
        Starter::Server => ("`allowed_hosts` in the environment's networking", "`allow_package_managers`"),
        Starter::Library => ("the setting `allowed_hosts`", "`allow_registries`"),
        Starter::CommandLine => ("`--allow-host HOST[:PORT]`", "`--allow-registries`"),
    };
    Some(match confinement.allows_registries {
        true => format!("{reach} The user can allow a host with {hosts}."),
        false => format!(
            "{reach} The user can allow a host with {hosts}, or package registries with {registries}."
        ),
    })
}
