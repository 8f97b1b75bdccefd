//! Finds the commands and scripts that one command starts in its turn.

use super::{Command, FETCHED, PIPE, Stdin, UNKNOWN, is_option, writes};
use crate::Danger;

pub(super) enum Launch {
    Nothing,
    Commands(Vec<Command>),
    Script(String, Stdin),
    /// It runs code that cannot be read here.
    Danger(Danger),
}

/// Programs that run their arguments: the name, the options that take a value, and the operands before the command.
const WRAPPERS: &[(&str, &[&str], usize)] = &[
    ("sudo", &["-u", "-g", "-h", "-p", "-C", "-D", "-R", "-T", "-U", "--user", "--group", "--chdir"], 0),
    ("doas", &["-u", "-C"], 0),
    ("env", &["-u", "-C", "--unset", "--chdir"], 0),
    ("xargs", &["-a", "-d", "-E", "-I", "-L", "-n", "-P", "-s", "--max-args", "--max-procs"], 0),
    ("timeout", &["-k", "-s", "--kill-after", "--signal"], 1),
    ("nice", &["-n", "--adjustment"], 0),
    ("ionice", &["-c", "-n"], 0),
    ("stdbuf", &["-i", "-o", "-e"], 0),
    ("time", &["-f", "-o"], 0),
    ("exec", &["-a"], 0),
    ("watch", &["-n", "--interval"], 0),
    ("flock", &["-w", "-E"], 1),
    ("chroot", &[], 1),
    ("taskset", &[], 1),
    ("command", &[], 0),
    ("builtin", &[], 0),
    ("busybox", &[], 0),
    ("coproc", &[], 0),
    ("nohup", &[], 0),
    ("setsid", &[], 0),
];

const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "zsh", "ksh", "csh", "tcsh", "fish"];

/// Interpreters, with the short options that give them their program and those that take another value.
const INTERPRETERS: &[(&str, &str, &str)] = &[
    ("python", "cm", "WX"),
    ("pypy", "cm", "WX"),
    ("perl", "eE", "I"),
    ("ruby", "e", "Ir"),
    ("node", "ep", "r"),
    ("nodejs", "ep", "r"),
    ("php", "rR", "d"),
    ("lua", "e", "l"),
    ("pwsh", "c", ""),
];

pub(super) fn of(command: &Command) -> Launch {
    let program = command.program();
    let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    match program {
        _ if program.starts_with(FETCHED) => Launch::Danger(Danger::RunsUnseenCode),
        "command" if command.args().first().is_some_and(|arg| arg == "-v" || arg == "-V") => Launch::Nothing,
        "eval" => Launch::Script(command.args().join(" "), command.stdin.clone()),
        "trap" => command.operands().next().map_or(Launch::Nothing, |code| script(command, code)),
        "source" | "." => interpret(command, "", "", true),
        "su" => match command.args().iter().skip_while(|arg| *arg != "-c" && *arg != "--command").nth(1) {
            Some(code) => script(command, code),
            None => from_stdin(command, true),
        },
        "find" => find_exec(command),
        _ if SHELLS.contains(&unversioned) => interpret(command, "c", "oO", true),
        _ => {
            if let Some((_, inline, valued)) = INTERPRETERS.iter().find(|it| it.0 == unversioned) {
                interpret(command, inline, valued, false)
            } else if let Some((_, valued, operands)) = WRAPPERS.iter().find(|it| it.0 == program) {
                unwrap(command, valued, *operands)
            } else {
                Launch::Nothing
            }
        }
    }
}

fn script(command: &Command, code: &str) -> Launch {
    Launch::Script(code.to_owned(), command.stdin.clone())
}

fn unwrap(wrapper: &Command, valued: &[&str], mut operands: usize) -> Launch {
    let program = wrapper.program();
    let mut rest = wrapper.args();
    let mut placeholder = None;
    while let [word, after @ ..] = rest {
        if matches!((program, word.as_str()), ("env", "-S" | "--split-string") | ("flock", "-c")) {
            return script(wrapper, &after.join(" "));
        }
        if let Some(attached) = word.strip_prefix("-I") {
            placeholder =
                if attached.is_empty() { after.first().map(String::as_str) } else { Some(attached) };
        }
        // In a cluster such as `-Eu root`, the last letter takes the value.
        let ends_cluster = |option: &&str| {
            let is_cluster = is_option(word) && word.len() <= 3 && option.len() == 2;
            is_cluster && word.ends_with(&option[1..])
        };
        rest = if valued.contains(&word.as_str()) || valued.iter().any(ends_cluster) {
            after.get(1..).unwrap_or_default()
        } else if word.starts_with('-') || word.contains('=') || word == "{" {
            after
        } else if operands > 0 {
            operands -= 1;
            after
        } else {
            break;
        };
    }
    let inner = Command {
        words: rest.to_vec(),
        dir: wrapper.dir.clone(),
        stdin: wrapper.stdin.clone(),
        concurrent: false,
    };
    match program {
        "sudo" | "doas" if rest.is_empty() && wrapper.has_option("si", "shell") => from_stdin(wrapper, true),
        _ if rest.is_empty() => Launch::Nothing,
        "watch" => script(wrapper, &rest.join(" ")),
        "xargs" => xargs(inner, placeholder),
        _ => Launch::Commands(vec![inner]),
    }
}

/// `inner` with the arguments that `xargs` would read for it.
fn xargs(mut inner: Command, placeholder: Option<&str>) -> Launch {
    let read = match std::mem::take(&mut inner.stdin) {
        Stdin::Piped(words) if (1..=16).contains(&words.len()) => words.to_vec(),
        Stdin::Text(text) => text.split_whitespace().take(16).map(Into::into).collect(),
        _ => vec![UNKNOWN.into()],
    };
    let code = inner.args().iter().skip_while(|arg| *arg != "-c").nth(1).map(String::as_str);
    if SHELLS.contains(&inner.program()) && inner.has_option("c", "") && code == placeholder {
        return Launch::Danger(Danger::RunsUnseenCode);
    }
    match placeholder {
        Some(placeholder) => replace(&mut inner.words, placeholder, read.first()),
        None => inner.words.extend(read),
    }
    Launch::Commands(vec![inner])
}

fn find_exec(find: &Command) -> Launch {
    // With a test, what it finds is something beneath the starting point.
    let found = writes::find_roots(find).next().map(|root| match writes::find_is_selective(find) {
        true => format!("{root}/{UNKNOWN}"),
        false => root.to_owned(),
    });
    let commands = find.args().split(|arg| arg == ";" || arg == "+").filter_map(|clause| {
        let action = clause.iter().position(|arg| matches!(arg.as_str(), "-exec" | "-execdir" | "-ok"))?;
        let mut words = clause[action + 1..].to_vec();
        replace(&mut words, "{}", found.as_ref());
        Some(Command { words, dir: find.dir.clone(), ..Command::default() })
    });
    Launch::Commands(commands.collect())
}

fn replace(words: &mut [String], placeholder: &str, value: Option<&String>) {
    // A long value in many places would multiply the command's size.
    let value = value.filter(|value| value.len() <= 128).cloned().unwrap_or_else(|| UNKNOWN.into());
    words.iter_mut().filter(|word| *word == placeholder).for_each(|word| word.clone_from(&value));
}

/// Finds where a shell or interpreter gets its program: from an option, a file or its input.
fn interpret(command: &Command, inline: &str, valued: &str, is_shell: bool) -> Launch {
    let mut args = command.args().iter();
    let mut is_inline = false;
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--version" | "--help" => return Launch::Nothing,
            "--eval" | "--print" => is_inline = true,
            "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0" => break,
            long if long.starts_with("--") => {}
            cluster if is_option(cluster) => {
                is_inline |= cluster.contains(|letter| inline.contains(letter));
                if is_shell && !is_inline && cluster.contains('s') {
                    break;
                }
                if cluster.ends_with(|letter| valued.contains(letter)) {
                    args.next();
                }
            }
            code if is_inline && is_shell => return script(command, code),
            code if code.starts_with([FETCHED, PIPE]) => return Launch::Danger(Danger::RunsUnseenCode),
            _ => return Launch::Nothing,
        }
    }
    if is_inline { Launch::Nothing } else { from_stdin(command, is_shell) }
}

fn from_stdin(command: &Command, is_shell: bool) -> Launch {
    match &command.stdin {
        Stdin::Piped(_) => Launch::Danger(Danger::RunsUnseenCode),
        Stdin::Network => Launch::Danger(Danger::ReverseShell),
        Stdin::Text(text) if text.starts_with(FETCHED) => Launch::Danger(Danger::RunsUnseenCode),
        Stdin::Text(text) if is_shell => Launch::Script(text.to_string(), Stdin::Inherited),
        Stdin::Text(_) | Stdin::Inherited => Launch::Nothing,
    }
}
