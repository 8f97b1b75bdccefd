//! The paths that well-known commands write, change or delete.

use super::Command;

pub(super) fn of(command: &Command) -> Vec<String> {
    let operands = || command.operands();
    let words: Vec<&str> = match command.program() {
        "rm" | "rmdir" | "unlink" | "shred" | "mkdir" | "mkfifo" | "tee" | "touch" | "truncate" => {
            operands_without(command, &["-r", "--reference", "-s", "-m"])
        }
        "mv" => operands().chain(value_of(command, "-t", "--target-directory")).collect(),
        "cp" | "ln" | "install" => {
            let last = || operands().skip(1).last();
            value_of(command, "-t", "--target-directory").or_else(last).into_iter().collect()
        }
        "rsync" | "scp" => operands().last().filter(|target| !target.contains(':')).into_iter().collect(),
        "chmod" | "chown" | "chgrp" => operands().skip(1).collect(),
        "sed" if command.has_option("i", "in-place") => {
            let script_is_operand = !command.options().any(|option| matches!(option, "-e" | "-f"));
            operands_without(command, &["-e", "-f"]).into_iter().skip(script_is_operand.into()).collect()
        }
        "dd" => operands().filter_map(|operand| operand.strip_prefix("of=")).collect(),
        "curl" | "sort" => value_of(command, "-o", "--output").into_iter().collect(),
        "wget" => {
            let file = value_of(command, "-O", "--output-document");
            file.into_iter().chain(value_of(command, "-P", "--directory-prefix")).collect()
        }
        "unzip" => value_of(command, "-d", "-d").into_iter().collect(),
        "tar" if extracts(command) => value_of(command, "-C", "--directory").into_iter().collect(),
        "find" if find_deletes(command) => find_roots(command).collect(),
        _ => Vec::new(),
    };
    words.into_iter().filter(|word| *word != "-").map(|word| command.path(word)).collect()
}

/// The operands that are not the value of one of the `valued` options. `rm -r` takes no value.
fn operands_without<'a>(command: &'a Command, valued: &[&str]) -> Vec<&'a str> {
    if command.program() == "rm" {
        return command.operands().collect();
    }
    let pairs = command.words.iter().zip(command.args());
    let kept = pairs.filter(|(before, word)| !word.starts_with('-') && !valued.contains(&before.as_str()));
    kept.map(|(_, word)| word.as_str()).collect()
}

/// The value of an option given as `-o VALUE`, at the end of a cluster, as `--long VALUE` or as `--long=VALUE`.
fn value_of<'a>(command: &'a Command, short: &str, long: &str) -> Option<&'a str> {
    let mut args = command.args().iter();
    while let Some(arg) = args.next() {
        let ends_cluster = arg.starts_with('-') && !arg.starts_with("--") && arg.ends_with(&short[1..]);
        if ends_cluster || arg == long {
            return args.next().map(String::as_str);
        }
        if let Some(value) = arg.strip_prefix(long).and_then(|rest| rest.strip_prefix('=')) {
            return Some(value);
        }
    }
    None
}

fn extracts(tar: &Command) -> bool {
    tar.has_option("x", "extract") || tar.args().first().is_some_and(|mode| mode.starts_with('x'))
}

pub(super) fn find_roots(find: &Command) -> impl Iterator<Item = &str> {
    let args = find.args().iter().map(String::as_str).skip_while(|arg| matches!(*arg, "-H" | "-L" | "-P"));
    let mut roots = args.take_while(|arg| !arg.starts_with(['-', '(', '!'])).peekable();
    roots.peek().is_none().then_some(".").into_iter().chain(roots)
}

pub(super) fn find_deletes(find: &Command) -> bool {
    find.options().any(|option| option == "-delete")
}

/// Whether a test narrows what `find` acts on to less than everything.
pub(super) fn find_is_selective(find: &Command) -> bool {
    const TESTS: [&str; 9] = ["name", "path", "regex", "time", "min", "newer", "size", "empty", "user"];
    find.options().any(|option| TESTS.iter().any(|test| option.ends_with(test)))
}
