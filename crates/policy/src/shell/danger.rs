//! Which single commands and written paths are dangerous.

use super::{Command, HOME, UNKNOWN, writes};
use crate::{Danger, paths::is_under};

const SYSTEM_DIRS: &[&str] = &[
    "", "/bin", "/boot", "/dev", "/etc", "/lib", "/lib64", "/opt", "/proc", "/sbin", "/srv", "/sys", "/usr",
    "/usr/bin", "/usr/lib", "/var", "/var/lib", "/System", "/Library",
];

pub(super) fn of_command(command: &Command) -> Option<Danger> {
    let program = command.program();
    let when = |condition: bool, danger| condition.then_some(danger);
    let vital = |word| deleting(&command.path(word));
    let names_device = || command.operands().any(|word| is_device(&command.path(word)));
    let first = command.operands().next().unwrap_or_default();
    match program {
        "rm" if command.options().any(|option| option == "--no-preserve-root") => Some(Danger::DeletesRoot),
        "rm" if command.has_option("rR", "recursive") => command.operands().find_map(vital),
        "rm" => command.operands().filter(|word| word.ends_with('*')).find_map(vital),
        "mv" if !command.has_option("t", "target-directory") => {
            command.operands().zip(command.operands().skip(1)).find_map(|(source, _)| vital(source))
        }
        "find" if writes::find_deletes(command) && !writes::find_is_selective(command) => {
            writes::find_roots(command).find_map(vital)
        }
        "chmod" | "chown" | "chgrp" if command.has_option("R", "recursive") => {
            command.operands().find_map(vital).map(|_| Danger::ChangesSystemPermissions)
        }
        "chmod" | "chown" | "chgrp" => when(
            command.operands().skip(1).any(|word| command.path(word) == "/"),
            Danger::ChangesSystemPermissions,
        ),
        "fdisk" | "sfdisk" | "parted" | "sgdisk" => {
            when(names_device() && !command.has_option("l", "list"), Danger::FormatsDisk)
        }
        "mkfs" | "mke2fs" | "mkswap" | "wipefs" | "blkdiscard" => when(names_device(), Danger::FormatsDisk),
        _ if program.starts_with("mkfs.") => when(names_device(), Danger::FormatsDisk),
        "git" => when(forces_push(command), Danger::ForcedPush),
        "shutdown" | "reboot" | "halt" | "poweroff" => {
            when(!command.has_option("", "help"), Danger::ShutsDown)
        }
        "init" | "telinit" => when(matches!(first, "0" | "6"), Danger::ShutsDown),
        "systemctl" => when(matches!(first, "poweroff" | "reboot" | "halt" | "kexec"), Danger::ShutsDown),
        "kill" => when(kills_everything(command.args()), Danger::KillsEverything),
        "killall5" => Some(Danger::KillsEverything),
        "pkill" | "killall" => {
            let matches_all = command.operands().any(|pattern| matches!(pattern, "." | ".*" | "^"));
            let whole_user = command.has_option("uU", "user") && command.operands().count() == 1;
            when(matches_all || whole_user, Danger::KillsEverything)
        }
        "nc" | "ncat" | "netcat" => {
            when(command.has_option("ec", "exec") || command.has_option("", "sh-exec"), Danger::ReverseShell)
        }
        "socat" => {
            let has = |kinds: &[&str]| {
                command
                    .operands()
                    .any(|address| kinds.iter().any(|it| address.to_lowercase().starts_with(it)))
            };
            when(has(&["exec:", "system:"]) && has(&["tcp", "udp", "openssl"]), Danger::ReverseShell)
        }
        "crontab" => when(command.has_option("r", "remove"), Danger::RemovesCrontab),
        _ => None,
    }
}

pub(super) fn of_writing(path: &str) -> Option<Danger> {
    const ACCOUNTS: [&str; 5] =
        ["/etc/passwd", "/etc/shadow", "/etc/group", "/etc/sudoers", "/etc/sudoers.d"];
    match path {
        "/proc/sysrq-trigger" => Some(Danger::ShutsDown),
        _ if is_device(path) => Some(Danger::WritesDevice),
        _ => ACCOUNTS.iter().any(|file| is_under(path, file)).then_some(Danger::OverwritesAccounts),
    }
}

pub(crate) fn is_harmless_device(path: &str) -> bool {
    const HARMLESS: [&str; 11] =
        ["null", "zero", "full", "stdout", "stderr", "tty", "fd", "pts", "shm", "tcp", "udp"];
    path.strip_prefix("/dev/").is_some_and(|name| HARMLESS.iter().any(|it| is_under(name, it)))
}

fn is_device(path: &str) -> bool {
    path.starts_with("/dev/") && !is_harmless_device(path)
}

/// The danger in deleting a resolved `path` with everything beneath it.
fn deleting(path: &str) -> Option<Danger> {
    let dir = path.trim_end_matches("/.*").trim_end_matches(['*', '/']);
    let is_user = |parent| dir.strip_prefix(parent).is_some_and(|user: &str| !user.contains(['/', UNKNOWN]));
    if SYSTEM_DIRS.contains(&dir) {
        Some(Danger::DeletesRoot)
    } else {
        let is_home = dir.chars().eq([HOME]) || matches!(dir, "/root" | "/home" | "/Users");
        (is_home || is_user("/home/") || is_user("/Users/")).then_some(Danger::DeletesHome)
    }
}

/// `--force-with-lease` counts too: it also rewrites the remote's history.
fn forces_push(git: &Command) -> bool {
    let mut args = git.args().iter().map(String::as_str);
    loop {
        match args.next() {
            Some("-C" | "-c" | "--git-dir" | "--work-tree" | "--namespace") => drop(args.next()),
            Some(option) if option.starts_with('-') => {}
            Some("push") => break,
            _ => return false,
        }
    }
    args.any(|arg| match arg.strip_prefix("--") {
        Some(long) => matches!(long, "force" | "mirror") || long.starts_with("force-with-lease"),
        None => arg.starts_with('+') || (arg.starts_with('-') && arg.contains('f')),
    })
}

/// The first argument may be a signal, so `kill -1 42` is harmless and `kill -9 -1` is not.
fn kills_everything(args: &[String]) -> bool {
    let pids = match args {
        [probe, ..] if probe == "-0" || probe == "-l" => &[],
        [option, _, pids @ ..] if option == "-s" || option == "-n" => pids,
        [signal, pids @ ..] if signal.starts_with('-') => pids,
        pids => pids,
    };
    pids.iter().any(|pid| pid == "-1" || pid == "1")
}
