//! Which part of the cgroups v2 tree this process may divide. By systemd's rules that is the group of its own unit,
//! if the unit has `Delegate=`, and never a slice.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
};

use super::is_writable;

/// Where this process goes, since a group with limited children may hold none.
const SUBGROUP: &str = "reinsman";
const CONTROLLERS: [&str; 2] = ["memory", "pids"];

/// The group under which limited ones can be made, given this process's own.
pub(super) fn claim(own: &Path) -> Option<PathBuf> {
    let top = own.parent().filter(|_| own.ends_with(SUBGROUP)).unwrap_or(own);
    if !is_writable(top) || !lists_controllers(&top.join("cgroup.controllers")) {
        return None;
    }
    // The machine's root alone has no type, and may hold both processes and limited groups.
    let members = if top.join("cgroup.type").exists() { members(top)? } else { Vec::new() };
    if !members.iter().all(|&pid| is_ours(pid)) || !may_divide(top) {
        return None;
    }
    let divided = divide(top, &members);
    divided.inspect_err(|error| tracing::debug!(%error, "sandbox: cannot divide {}", top.display())).ok()?;
    Some(top.into())
}

fn divide(top: &Path, members: &[u32]) -> io::Result<()> {
    let subgroup = top.join(SUBGROUP);
    for pid in members {
        fs::create_dir_all(&subgroup)?;
        // It may have ended. If it stays behind, the kernel refuses the next step.
        let _ = fs::write(subgroup.join("cgroup.procs"), pid.to_string());
    }
    fs::write(top.join("cgroup.subtree_control"), CONTROLLERS.map(|name| format!("+{name}")).join(" "))
}

fn lists_controllers(file: &Path) -> bool {
    let listed = fs::read_to_string(file).unwrap_or_default();
    CONTROLLERS.iter().all(|wanted| listed.split_whitespace().any(|name| name == *wanted))
}

fn members(group: &Path) -> Option<Vec<u32>> {
    fs::read_to_string(group.join("cgroup.procs")).ok()?.lines().map(|line| line.parse().ok()).collect()
}

/// Whether it is this process or one of its descendants. A terminal's group has the user's shell, which stays put.
fn is_ours(pid: u32) -> bool {
    let parent = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    std::iter::successors(Some(pid), parent).any(|ancestor| ancestor == std::process::id())
}

fn may_divide(group: &Path) -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    let ask = || ask_systemd(group).map(|answer| ANSWER.get_or_init(|| answer));
    !Path::new("/run/systemd/system").exists() || ANSWER.get().or_else(ask) == Some(&true)
}

/// Root, and a user under their own manager, can write to every unit's group, so only the manager knows.
fn ask_systemd(group: &Path) -> Option<bool> {
    let is_a_user_s = group.iter().any(|name| name.as_encoded_bytes().starts_with(b"user@"));
    let mut command = Command::new("systemctl");
    command.arg(if is_a_user_s { "--user" } else { "--system" });
    command.args(["show", "--property=Delegate,KillMode,ExecStopPost", "--"]).arg(group.file_name()?);
    // The path is fixed, since the user's may lead into a workspace.
    command.env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin").stdin(Stdio::null());
    let unit = String::from_utf8(command.output().ok()?.stdout).ok()?;
    let has = |property| unit.lines().any(|line| line == property);
    // systemd cannot start a process in a group that is still divided, as it would be with sandboxes left in it.
    let stays_divided =
        (has("KillMode=process") || has("KillMode=none")) && !unit.contains("cgroup.subtree_control");
    if has("Delegate=yes") && stays_divided {
        tracing::warn!(
            "sandbox: a watchdog keeps the limits, since with cgroups this unit could not restart; give it the \
             ExecStopPost line of deploy/reinsman.service"
        );
    }
    Some(has("Delegate=yes") && !stays_divided)
}
