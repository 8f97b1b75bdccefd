//! Jupyter notebooks, which the model sees as their cells and not as JSON.

use std::{fmt::Write, io, ops::Range, path::Path};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::shorten;

const MAX_OUTPUT: usize = 2000;

pub(super) struct Notebook {
    pub(super) cells: Vec<Cell>,
}

pub(super) struct Cell {
    kind: String,
    pub(super) source: String,
    /// Where the source's JSON is in the file.
    pub(super) span: Range<usize>,
    outputs: Vec<Value>,
}

#[derive(Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    cells: Vec<StoredCell<'a>>,
}

#[derive(Deserialize)]
struct StoredCell<'a> {
    cell_type: String,
    #[serde(borrow)]
    source: &'a RawValue,
    #[serde(default)]
    outputs: Vec<Value>,
}

pub(super) fn is_named_as_one(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

pub(super) fn check(json: &str) -> io::Result<()> {
    let advice = "a notebook is JSON; use `edit` on the text of a cell, as `read` shows it";
    let invalid = |why| io::Error::other(format!("it would not be a valid notebook ({why}): {advice}"));
    Notebook::parse(json.trim_start_matches('\u{feff}')).map(drop).map_err(invalid)
}

impl Notebook {
    pub(super) fn parse(json: &str) -> serde_json::Result<Self> {
        let cell = |StoredCell { cell_type, source, outputs }| {
            let start = source.get().as_ptr().addr() - json.as_ptr().addr();
            let span = start..start + source.get().len();
            Ok(Cell { kind: cell_type, source: joined(&serde_json::from_str(source.get())?), span, outputs })
        };
        let cells = serde_json::from_str::<Stored<'_>>(json)?.cells.into_iter().map(cell);
        Ok(Self { cells: cells.collect::<serde_json::Result<_>>()? })
    }

    pub(super) fn render(&self) -> String {
        let mut text = String::new();
        for (number, cell) in (1..).zip(&self.cells) {
            let _ = writeln!(text, "[cell {number}: {}]\n{}", cell.kind, cell.source);
            if !cell.outputs.is_empty() {
                let outputs = Vec::from_iter(cell.outputs.iter().map(render_output)).join("\n");
                let _ = writeln!(text, "[output]\n{}", shorten(&outputs, MAX_OUTPUT));
            }
        }
        text
    }
}

/// A source as JSON, laid out like the JSON that it replaces.
pub(super) fn source_json(source: &str, replaced: &str) -> String {
    let Some(inside) = replaced.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
        return Value::from(source).to_string();
    };
    let lines = Vec::from_iter(source.split_inclusive('\n').map(|line| Value::from(line).to_string()));
    if lines.is_empty() {
        return "[]".into();
    }
    let indent = &inside[..inside.len() - inside.trim_start().len()];
    format!("[{indent}{}{}]", lines.join(&format!(",{indent}")), &inside[inside.trim_end().len()..])
}

fn render_output(output: &Value) -> String {
    let text = match &output["data"] {
        Value::Object(data) => {
            let others =
                data.keys().filter(|kind| *kind != "text/plain").map(|kind| format!("({kind}, not shown)"));
            Vec::from_iter(data.get("text/plain").map(joined).into_iter().chain(others)).join("\n")
        }
        _ if output["output_type"] == "error" => {
            format!("{}: {}", joined(&output["ename"]), joined(&output["evalue"]))
        }
        _ => joined(&output["text"]),
    };
    text.trim_end().into()
}

/// A notebook stores text as a string or as a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        text => text.as_str().unwrap_or_default().into(),
    }
}
