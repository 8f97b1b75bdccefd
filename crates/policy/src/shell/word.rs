//! Turns the syntax of words into the text that a program would get.

use tree_sitter::Node;

use super::{Command, FETCHED, HOME, PIPE, UNKNOWN, syntax::Walk};

/// Where one word ends and the next begins.
const SPLIT: char = '\u{E004}';
const MAX_BRACE_BYTES: usize = 256;
const MAX_BRACE_WORDS: usize = 64;

pub(super) fn is_word(kind: &str) -> bool {
    matches!(kind, "word" | "number" | "string" | "raw_string" | "concatenation" | "command_substitution")
}

impl Walk<'_> {
    pub(super) fn words(&mut self, nodes: &[Node]) -> Vec<String> {
        let mut line = String::new();
        let mut end = None;
        for &node in nodes {
            // The grammar takes the descriptor in `0>&1` for an argument.
            if self.source(node) == "0" && self.text[node.end_byte()..].starts_with(['<', '>']) {
                continue;
            }
            // The grammar ends a word at an escaped newline, which bash simply drops.
            let gap = end.replace(node.end_byte()).and_then(|end| self.text.get(end..node.start_byte()));
            if gap.is_some_and(|gap| !gap.trim_start_matches("\\\n").is_empty()) {
                line.push(SPLIT);
            }
            let start = line.len();
            self.expand(node, false, &mut line);
            let source = self.source(node);
            if source.contains('{') && !source.contains(['\'', '"', '\\']) {
                let words = expand_braces(line.split_off(start));
                if self.script.spend(words.len()) {
                    line.push_str(&words);
                }
            }
        }
        line.split(SPLIT).filter(|word| !word.is_empty()).map(Into::into).collect()
    }

    /// The value of `node` where bash does not split words, as in an assignment.
    pub(super) fn unsplit(&mut self, node: Node) -> String {
        let mut value = String::new();
        self.expand(node, false, &mut value);
        value.replace(SPLIT, " ")
    }

    pub(super) fn heredoc(&mut self, body: Node) -> String {
        // The grammar misses backquotes here, though bash runs them.
        for code in self.source(body).replace("\\`", "").split('`').skip(1).step_by(2) {
            let words = vec!["eval".into(), code.into()];
            self.commands.push(Command { words, dir: self.dir.clone(), ..Command::default() });
        }
        let mut text = String::new();
        self.interpolate(body, body.byte_range(), &mut text);
        text
    }

    fn expand(&mut self, node: Node, quoted: bool, out: &mut String) {
        let source = self.source(node);
        let inner = |open: usize| source.get(open..source.len().saturating_sub(1)).unwrap_or_default();
        self.nested(|walk| match node.kind() {
            "command_name" | "concatenation" | "translated_string" => {
                node.named_children(&mut node.walk()).for_each(|part| walk.expand(part, quoted, out));
            }
            "string" => walk.interpolate(node, node.start_byte() + 1..node.end_byte().saturating_sub(1), out),
            "raw_string" => out.push_str(inner(1)),
            "ansi_c_string" => decode_ansi_c(inner(2), out),
            "simple_expansion" | "expansion" => walk.variable(node, quoted, out),
            "command_substitution" => {
                let before = walk.commands.len();
                walk.visit(node);
                let fetches = |program| matches!(program, "curl" | "wget" | "nc" | "base64" | "xxd");
                let fetched = walk.commands[before..].iter().any(|command| fetches(command.program()));
                out.push(if fetched { FETCHED } else { UNKNOWN });
            }
            "process_substitution" => {
                walk.visit(node);
                out.push(PIPE);
            }
            _ if node.child_count() == 0 => {
                let starts_word = out.is_empty() || out.ends_with([SPLIT, '=']);
                match source.strip_prefix('~').filter(|_| starts_word) {
                    Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                        out.push(HOME);
                        unescape(rest, |_| true, out);
                    }
                    Some(user) => unescape(&format!("/home/{user}"), |_| true, out),
                    None => unescape(source, |_| true, out),
                }
            }
            _ => {
                walk.sequence(node);
                out.push(UNKNOWN);
            }
        });
    }

    /// Text in double quotes or a here-document, with its expansions.
    fn interpolate(&mut self, node: Node, mut rest: std::ops::Range<usize>, out: &mut String) {
        let text = self.text;
        let escapable = |c| matches!(c, '$' | '`' | '"' | '\\');
        for part in node.named_children(&mut node.walk()).filter(|part| !part.kind().ends_with("_content")) {
            // An expansion's node may begin with the blanks before it.
            let start = part.end_byte() - self.source(part).trim_start().len();
            unescape(text.get(rest.start..start).unwrap_or_default(), escapable, out);
            self.expand(part, true, out);
            rest.start = part.end_byte();
        }
        unescape(text.get(rest).unwrap_or_default(), escapable, out);
    }

    fn variable(&mut self, node: Node, quoted: bool, out: &mut String) {
        self.sequence(node);
        let inside = self.source(node).trim_start().trim_start_matches(['$', '{']).trim_end_matches('}');
        // `${NAME:?}` and `${NAME:-default}` are the variable itself whenever it is set.
        let name =
            [":?", ":-"].iter().find_map(|operator| inside.split_once(operator)).map_or(inside, |it| it.0);
        let value = match (self.script.variables.get(name), name) {
            (Some(value), _) => value.clone(),
            (None, "HOME") => HOME.into(),
            (None, "PWD") => self.dir.clone(),
            (None, "IFS") => " ".into(),
            (None, "SHELL" | "BASH") => "sh".into(),
            (None, _) => UNKNOWN.into(),
        };
        if self.script.spend(value.len()) {
            out.extend(value.chars().map(|c| if !quoted && c.is_ascii_whitespace() { SPLIT } else { c }));
        } else {
            self.script.variables.clear();
            out.push(UNKNOWN);
        }
    }
}

fn unescape(text: &str, escapable: impl Fn(char) -> bool, out: &mut String) {
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c == '\\').then(|| chars.next()).flatten() {
            Some('\n') => {}
            Some(escaped) if escapable(escaped) => out.push(escaped),
            Some(other) => out.extend([c, other]),
            None => out.push(c),
        }
    }
}

/// The inside of `$'…'`.
fn decode_ansi_c(mut text: &str, out: &mut String) {
    while let Some((plain, escape)) = text.split_once('\\') {
        out.push_str(plain);
        let Some(letter) = escape.chars().next() else { return };
        text = &escape[letter.len_utf8()..];
        let (digits, radix, most) = match letter {
            'x' => (text, 16, 2),
            'u' => (text, 16, 4),
            'U' => (text, 16, 8),
            '0'..='7' => (escape, 8, 3),
            'n' | 't' => {
                out.push(if letter == 'n' { '\n' } else { '\t' });
                continue;
            }
            _ => {
                out.push(letter);
                continue;
            }
        };
        let length = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        out.extend(u32::from_str_radix(&digits[..length], radix).ok().and_then(char::from_u32));
        text = &digits[length..];
    }
    out.push_str(text);
}

/// `a{b,c}` as `ab` and `ac`, joined by [`SPLIT`]. A large expansion stops part of the way.
fn expand_braces(word: String) -> String {
    let mut pending = vec![word];
    let mut done = Vec::new();
    while let Some(word) = pending.pop() {
        let is_small = word.len() <= MAX_BRACE_BYTES && pending.len() + done.len() < MAX_BRACE_WORDS;
        let group = word.split_once('}').and_then(|(head, after)| Some((head.rsplit_once('{')?, after)));
        match group {
            Some(((before, choices), after)) if is_small && choices.contains(',') => {
                pending.extend(choices.rsplit(',').map(|choice| format!("{before}{choice}{after}")));
            }
            _ => done.push(word),
        }
    }
    done.join(SPLIT.encode_utf8(&mut [0; 4]))
}
