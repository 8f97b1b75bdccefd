//! Walks bash's syntax tree and lists the simple commands in it.

use std::{mem, ops::ControlFlow, rc::Rc};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::{Command, HOME, PIPE, Script, Stdin, TOO_DEEP, TOO_LARGE, UNKNOWN, enter, locate, word};
use crate::Danger;

const MAX_DEPTH: usize = 256;

pub(super) fn parse(script: &mut Script, text: &str, dir: &str, stdin: &Stdin) -> Vec<Command> {
    let text = text.trim_start_matches('\u{FEFF}');
    // Starting a parser costs about as much as reading this many bytes.
    let tree = script.spend(text.len() + 64).then(|| tree_of(text)).flatten();
    let Some(tree) = tree else {
        script.doubt = Some(TOO_LARGE);
        return Vec::new();
    };
    if tree.root_node().has_error() {
        script.doubt = Some("it does not parse as bash");
    }
    let dir = dir.to_owned();
    let stdin = stdin.clone();
    let mut walk = Walk { script, text, dir, stdin, depth: 0, commands: Vec::new() };
    walk.visit(tree.root_node());
    walk.commands
}

/// `None` if parsing takes more than linear work, which is counted since a verdict may not depend on a clock.
fn tree_of(text: &str) -> Option<Tree> {
    const CHUNK: usize = 256;
    // The grammar's scanner hands code points to C's `isdigit`, which is undefined beyond one byte.
    let ascii: Vec<u8> = text.bytes().map(|byte| if matches!(byte, 1..128) { byte } else { b'_' }).collect();
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar suits the library");
    let mut reads_left = 4096 + text.len() / 4;
    let mut rounds_left = 64 + text.len() / 16;
    let mut read = |at: usize, _| {
        reads_left = reads_left.saturating_sub(1);
        let rest = ascii.get(at..).filter(|_| reads_left > 0).unwrap_or_default();
        &rest[..rest.len().min(CHUNK)]
    };
    let mut progress = |_: &ParseState| {
        rounds_left = rounds_left.saturating_sub(1);
        if rounds_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut progress);
    parser.parse_with_options(&mut read, None, Some(options)).filter(|_| reads_left > 0)
}

pub(super) struct Walk<'a> {
    pub(super) script: &'a mut Script,
    pub(super) commands: Vec<Command>,
    pub(super) dir: String,
    pub(super) text: &'a str,
    stdin: Stdin,
    depth: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn visit(&mut self, node: Node) {
        self.nested(|walk| match node.kind() {
            "command" => walk.command(node),
            "redirected_statement" => walk.redirected(node),
            "function_definition" => walk.function(node),
            "variable_assignment" => walk.assignment(node),
            "subshell" | "command_substitution" | "process_substitution" => walk.subshell(node),
            "file_redirect" | "heredoc_redirect" | "herestring_redirect" => walk.redirect(node, None),
            _ => walk.sequence(node),
        });
    }

    /// Runs `step` one level down, unless that is too deep for the stack.
    pub(super) fn nested(&mut self, step: impl FnOnce(&mut Self)) {
        if self.depth == MAX_DEPTH {
            self.script.doubt = Some(TOO_DEEP);
            return;
        }
        self.depth += 1;
        step(self);
        self.depth -= 1;
    }

    pub(super) fn source(&self, node: Node) -> &'a str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    pub(super) fn sequence(&mut self, node: Node) {
        let inherited = self.stdin.clone();
        for child in node.children(&mut node.walk()) {
            match child.kind() {
                _ if child.is_named() => self.visit(child),
                "|" | "|&" if node.kind() == "pipeline" => {
                    let echo =
                        self.commands.last().filter(|last| matches!(last.program(), "echo" | "printf"));
                    self.stdin =
                        Stdin::Piped(echo.into_iter().flat_map(Command::operands).map(Into::into).collect());
                    self.leave_running();
                }
                "&" => self.leave_running(),
                ">(" => self.stdin = Stdin::Piped(Rc::default()),
                _ => {}
            }
        }
        self.stdin = inherited;
    }

    fn leave_running(&mut self) {
        if let Some(last) = self.commands.last_mut() {
            last.concurrent = true;
        }
    }

    fn subshell(&mut self, node: Node) {
        let dir = self.dir.clone();
        self.sequence(node);
        self.dir = dir;
    }

    fn command(&mut self, node: Node) {
        let mut parts = Vec::new();
        let mut redirects = Vec::new();
        for child in node.named_children(&mut node.walk()) {
            match child.kind() {
                "file_redirect" | "herestring_redirect" => redirects.push(child),
                "variable_assignment" => self.sequence(child),
                "subshell" => self.visit(child),
                _ => parts.push(child),
            }
        }
        let words = self.words(&parts);
        let command = Command { words, dir: self.dir.clone(), stdin: self.stdin.clone(), concurrent: false };
        if matches!(command.program(), "cd" | "pushd" | "popd") {
            self.dir = match (command.program(), command.operands().next()) {
                ("cd", None) => HOME.into(),
                (_, None | Some("-")) => UNKNOWN.into(),
                (_, Some(dir)) => enter(&self.dir, dir),
            };
        }
        let index = self.commands.len();
        self.commands.push(command);
        redirects.into_iter().for_each(|redirect| self.redirect(redirect, Some(index)));
    }

    /// The grammar hangs a redirection on a whole list or pipeline, where bash gives it to the last command.
    fn redirected(&mut self, node: Node) {
        let before = self.commands.len();
        let body = node.child_by_field_name("body");
        body.into_iter().for_each(|body| self.visit(body));
        let last = (before..self.commands.len()).last();
        for child in node.named_children(&mut node.walk()).filter(|child| Some(*child) != body) {
            self.redirect(child, last);
        }
    }

    /// Applies a redirection to the command at `index`.
    fn redirect(&mut self, node: Node, index: Option<usize>) {
        let field = |name| node.children_by_field_name(name, &mut node.walk()).collect::<Vec<_>>();
        let mut stdin = None;
        let mut arguments = Vec::new();
        match node.kind() {
            "file_redirect" => {
                // The grammar takes the arguments after a redirection for more of its targets.
                let mut words = self.words(&field("destination")).into_iter();
                let operator = node.children(&mut node.walk()).find(|child| !child.is_named());
                stdin = words.next().and_then(|file| self.open(operator?.kind(), &file));
                arguments.extend(words);
            }
            "herestring_redirect" => {
                let parts: Vec<_> = node.named_children(&mut node.walk()).collect();
                stdin = Some(Stdin::Text(self.words(&parts).join(" ").into()));
            }
            "heredoc_redirect" => {
                arguments = self.words(&field("argument"));
                let mut is_literal = false;
                for child in node.named_children(&mut node.walk()) {
                    match child.kind() {
                        "heredoc_start" => is_literal = self.source(child).contains(['\'', '"', '\\']),
                        "heredoc_body" if is_literal => stdin = Some(Stdin::Text(self.source(child).into())),
                        "heredoc_body" => stdin = Some(Stdin::Text(self.heredoc(child).into())),
                        "file_redirect" => self.redirect(child, index),
                        kind if word::is_word(kind) => {}
                        _ => self.visit(child),
                    }
                }
            }
            _ => self.visit(node),
        }
        if let Some(command) = index.and_then(|index| self.commands.get_mut(index)) {
            command.words.append(&mut arguments);
            command.stdin = stdin.unwrap_or_else(|| mem::take(&mut command.stdin));
        }
    }

    /// Notes a redirection to `file`, and returns what the command then reads, if that matters.
    fn open(&mut self, operator: &str, file: &str) -> Option<Stdin> {
        if file.starts_with("/dev/tcp/") || file.starts_with("/dev/udp/") {
            return Some(Stdin::Network);
        }
        let is_descriptor = operator.contains(">&") && file.chars().all(|c| c.is_ascii_digit() || c == '-');
        if operator.contains('>') && !is_descriptor && self.script.spend(self.dir.len() / 8) {
            self.script.redirected.push(locate(&self.dir, file));
        }
        (operator == "<" && file.contains(PIPE)).then(|| Stdin::Piped(Rc::default()))
    }

    fn function(&mut self, node: Node) {
        let before = self.commands.len();
        self.subshell(node);
        let name = node.child_by_field_name("name").map(|name| self.source(name));
        let calls: Vec<_> =
            self.commands[before..].iter().filter(|call| Some(call.program()) == name).collect();
        if calls.len() > 1 && calls.iter().any(|call| call.concurrent) {
            self.script.structural.push(Danger::ForkBomb);
        }
    }

    fn assignment(&mut self, node: Node) {
        let value = node.child_by_field_name("value").map(|value| self.unsplit(value)).unwrap_or_default();
        if let Some(name) = node.child_by_field_name("name") {
            let appends = node.child(1).is_some_and(|operator| operator.kind() == "+=");
            let name = self.source(name).to_owned();
            self.script.variables.insert(name, if appends { UNKNOWN.into() } else { value });
        }
    }
}
