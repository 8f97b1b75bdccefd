//! A task's check, as the part that runs on the agent's work and the part that judges what that printed.
//!
//! Nothing can be hidden for certain from code in the same sandbox, so what is expected belongs to the second part.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use reinsman_quality::Check;
use serde::{Deserialize, Serialize};

/// A file or folder of `checks/`, whose path is captured.
const NAMED: &str = r#""?\$(?:CHECKS\b|\{CHECKS\})"?((?:/[\w./-]*)?)"?"#;

static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bCHECKS\b"));
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(NAMED));

/// A last command such as `diff -B out "$CHECKS/wanted"`.
static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
    let work = r"-|[\w./][\w./-]*|<\(.*\)";
    let operands = format!("(?<first>{work}) +{NAMED}|{NAMED} +(?<second>{work})");
    pattern(&format!(r"(?:^|&&|[|;\n])\s*(?<command>(?:diff|cmp)(?: +-[a-zA-Z]+)* +(?:{operands}))$"))
});

/// The two ends of a last command such as `test "$(./count)" = 3`.
static TEST_START: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^|&&|[;\n])\s*((?:test|\[\[?) +)"\$\("#));
static TEST_END: LazyLock<Regex> = LazyLock::new(|| {
    let expected = format!(r#"[\w.,:/+-]+|'[^']*'|"[^"$`\\]*"|"\$\(cat +{NAMED}\)""#);
    pattern(&format!(r#"\)"( +==? +(?:{expected})(?: +\]\]?)?)$"#))
});

/// A pipeline that ends like `| grep -q 'Total: 3'`.
static SEARCH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^[^;&\n]*\|\s*(grep(?: +-[EFPiqvwx]+)* +(?:\w[\w.,:/+-]*|'[^']*'|"[^"$`\\]*"))$"#)
});

/// With these, the last command may be skipped or have to fail.
static BRANCH: LazyLock<Regex> = LazyLock::new(|| pattern(r"\|\||(?:^|[;&\n])\s*!\s"));

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a check is a command, or a table of `run` and `judge`")]
pub(crate) enum TaskCheck {
    Command(String),
    Judged { run: String, judge: String },
}

#[derive(Clone, Debug)]
pub(crate) struct SplitCheck {
    /// It writes what is to be judged to descriptor 3.
    pub run: String,
    /// It reads that as its standard input.
    pub judge: Option<String>,
}

impl SplitCheck {
    pub(crate) fn uses_checks(&self) -> bool {
        MENTION.is_match(&self.run)
    }

    /// Whether it both runs on the work and holds it against `checks/`, in one sandbox.
    pub(super) fn judges_beside_the_work(&self) -> bool {
        self.judge.is_none() && self.uses_checks()
    }
}

impl TaskCheck {
    pub(super) fn is_blank(&self) -> bool {
        match self {
            Self::Command(command) => command.trim().is_empty(),
            Self::Judged { run, judge } => run.trim().is_empty() || judge.trim().is_empty(),
        }
    }

    /// As a report names it.
    pub(crate) fn written(&self) -> String {
        match self {
            Self::Command(command) => command.clone(),
            Self::Judged { run, judge } => format!("{run} | {judge}"),
        }
    }

    /// One command is cut in two if it ends in a comparison.
    pub(super) fn split(&self, checks: &Path) -> SplitCheck {
        match self {
            Self::Judged { run, judge } => {
                SplitCheck { run: format!("exec >&3\n{run}"), judge: Some(judge.clone()) }
            }
            Self::Command(command) => Some(command.trim_end())
                .filter(|command| !BRANCH.is_match(command))
                .and_then(|command| {
                    comparison(command, checks).or_else(|| test(command)).or_else(|| search(command))
                })
                .unwrap_or_else(|| SplitCheck { run: command.clone(), judge: None }),
        }
    }
}

/// The paths within `checks/` that a command spells out. That of the whole folder is empty.
pub(crate) fn named(command: &str) -> impl Iterator<Item = &Path> {
    let paths = NAME.captures_iter(command).filter_map(|found| found.get(1));
    paths.map(|path| Path::new(path.as_str().trim_start_matches("/./").trim_start_matches('/')))
}

fn comparison(command: &str, checks: &Path) -> Option<SplitCheck> {
    let found = COMPARISON.captures(command)?;
    let (last, work) = (found.name("command")?, found.name("first").or(found.name("second"))?);
    let judge = format!("{}-{}", &command[last.start()..work.start()], &command[work.end()..]);
    let wanted = checks.join(named(&judge).next()?).symlink_metadata().ok()?;
    let is_one_word = work.as_str().strip_prefix("<(").is_none_or(closes_at_its_end);
    (is_one_word && wanted.is_file() && wanted.len() < Check::MAX_CAPTURED as u64).then(|| SplitCheck {
        run: format!("{}cat {} >&3", &command[..last.start()], work.as_str()),
        judge: Some(judge),
    })
}

fn test(command: &str) -> Option<SplitCheck> {
    let rest = TEST_END.captures(command)?.get(1)?;
    TEST_START.captures_iter(command).find_map(|found| {
        let test = found.get(1)?;
        let word = command.get(test.end()..rest.start())?;
        closes_at_its_end(word.strip_prefix("\"$(")?.strip_suffix('"')?).then(|| SplitCheck {
            run: format!("{}printf %s {word} >&3", &command[..test.start()]),
            judge: Some(format!("{}\"$(cat)\"{}", test.as_str(), rest.as_str())),
        })
    })
}

/// In `pytest "$CHECKS" | grep -q passed`, the pattern is not what is expected.
fn search(command: &str) -> Option<SplitCheck> {
    let last = SEARCH.captures(command).filter(|_| !MENTION.is_match(command))?.get(1)?;
    // As `grep -q` would, `head` ends a program that never stops printing.
    let run = format!("{}head -c {} >&3", &command[..last.start()], Check::MAX_CAPTURED - 1);
    Some(SplitCheck { run, judge: Some(last.as_str().into()) })
}

/// Whether the parenthesis just before `text` is closed by its last letter.
fn closes_at_its_end(text: &str) -> bool {
    let mut depth = 1;
    let closed = text.bytes().position(|letter| {
        depth += i32::from(letter == b'(') - i32::from(letter == b')');
        depth == 0
    });
    closed.is_some_and(|index| index + 1 == text.len())
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
