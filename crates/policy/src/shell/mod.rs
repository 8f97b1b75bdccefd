//! Reads a bash command into the programs that it would run, without running anything.
//!
//! Words are plain strings. What only the running shell knows stands in them as a private-use character,
//! which survives being read again as part of a nested script.

mod danger;
mod launch;
mod syntax;
mod word;
mod writes;

use std::collections::{HashMap, VecDeque};

pub(crate) use danger::is_harmless_device;

use self::launch::Launch;
use crate::{Danger, paths::resolve};

/// The user's home directory.
pub(crate) const HOME: char = '\u{E000}';
/// The value of a variable or the output of a command.
pub(crate) const UNKNOWN: char = '\u{E001}';
/// The output of a command that downloads or decodes.
const FETCHED: char = '\u{E002}';
/// The file that a process substitution stands for.
const PIPE: char = '\u{E003}';

/// The bytes that one call may have parsed, with its nested scripts and expanded words.
const MAX_BYTES: usize = 512 * 1024;
/// How often a command may launch another, as `sudo` and `bash -c` do.
const MAX_LAUNCHES: usize = 16;
const MAX_PATH_BYTES: usize = 1024;
const TOO_LARGE: &str = "it is too long or too complex";
const TOO_DEEP: &str = "it is nested too deeply";

/// Everything that a command line does, as far as its text tells.
#[derive(Default)]
pub(crate) struct Script {
    /// Why this is not the whole of it.
    pub(crate) doubt: Option<&'static str>,
    commands: Vec<Command>,
    /// The resolved targets of output redirections.
    redirected: Vec<String>,
    /// The dangers that lie in how commands are put together.
    structural: Vec<Danger>,
    variables: HashMap<String, String>,
    bytes_spent: usize,
}

#[derive(Clone, Default)]
struct Command {
    /// The program and its arguments.
    words: Vec<String>,
    dir: String,
    stdin: Stdin,
    /// It runs beside the next command, in a pipeline or the background.
    concurrent: bool,
}

#[derive(Clone, Default, PartialEq)]
enum Stdin {
    #[default]
    Inherited,
    /// Another command's output, with its words if that command is `echo`.
    Piped(std::rc::Rc<[String]>),
    Text(std::rc::Rc<str>),
    Network,
}

impl Script {
    pub(crate) fn read(text: &str, workdir: &str) -> Self {
        let mut script = Self::default();
        let commands = syntax::parse(&mut script, text, workdir, &Stdin::Inherited);
        let mut pending: VecDeque<_> = commands.into_iter().map(|command| (command, 0)).collect();
        while let Some((command, depth)) = pending.pop_front() {
            let launched = match launch::of(&command) {
                Launch::Nothing => Vec::new(),
                _ if depth == MAX_LAUNCHES => {
                    script.doubt = Some(TOO_DEEP);
                    Vec::new()
                }
                Launch::Commands(commands) => commands,
                Launch::Script(text, stdin) => syntax::parse(&mut script, &text, &command.dir, &stdin),
                Launch::Danger(danger) => {
                    script.structural.push(danger);
                    Vec::new()
                }
            };
            if script.spend(launched.iter().map(|command| command.words.len()).sum()) {
                pending.extend(launched.into_iter().map(|command| (command, depth + 1)));
            }
            // Each word may be resolved against the directory.
            if script.spend(command.words.len() * (command.dir.len() / 8)) || command.words.len() <= 16 {
                script.commands.push(command);
            }
        }
        script
    }

    pub(crate) fn dangers(&self) -> impl Iterator<Item = Danger> {
        (self.structural.iter().copied())
            .chain(self.commands.iter().filter_map(danger::of_command))
            .chain(self.written().filter_map(|path| danger::of_writing(&path)))
    }

    /// The resolved paths that redirections and well-known commands write, change or delete.
    pub(crate) fn written(&self) -> impl Iterator<Item = String> {
        self.redirected.iter().cloned().chain(self.commands.iter().flat_map(writes::of))
    }

    /// Whether `bytes` more are within the limit.
    fn spend(&mut self, bytes: usize) -> bool {
        self.bytes_spent = self.bytes_spent.saturating_add(bytes);
        if self.bytes_spent > MAX_BYTES {
            self.doubt = Some(TOO_LARGE);
        }
        self.bytes_spent <= MAX_BYTES
    }
}

impl Command {
    /// The program's name without its directory.
    fn program(&self) -> &str {
        self.words.first().and_then(|word| word.rsplit('/').next()).unwrap_or_default()
    }

    fn args(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    fn options(&self) -> impl Iterator<Item = &str> {
        self.args().iter().map(String::as_str).take_while(|arg| *arg != "--").filter(|arg| is_option(arg))
    }

    fn operands(&self) -> impl Iterator<Item = &str> {
        let mut ended = false;
        self.args().iter().map(String::as_str).filter(move |arg| {
            let is_operand = ended || !is_option(arg);
            ended |= *arg == "--";
            is_operand
        })
    }

    /// Whether one of the `short` letters is given, alone or in a cluster, or the `long` option.
    fn has_option(&self, short: &str, long: &str) -> bool {
        self.options().any(|option| match option.strip_prefix("--") {
            Some(name) => name.split('=').next() == Some(long),
            None => option.contains(|letter| short.contains(letter)),
        })
    }

    fn path(&self, word: &str) -> String {
        locate(&self.dir, word)
    }
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// The file that `word` names from `dir`.
fn locate(dir: &str, word: &str) -> String {
    resolve(dir, &word.replace([FETCHED, PIPE], UNKNOWN.encode_utf8(&mut [0; 4])))
}

/// The directory that a change to `word` leads to. Every command carries a copy, so it is kept short.
fn enter(dir: &str, word: &str) -> String {
    Some(locate(dir, word)).filter(|dir| dir.len() <= MAX_PATH_BYTES).unwrap_or_else(|| UNKNOWN.into())
}

/// A resolved path as a person would write it.
pub(crate) fn spell(path: &str) -> String {
    path.replace(HOME, "~").replace(UNKNOWN, "…")
}
