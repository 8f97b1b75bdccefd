use reinsman_protocol::Builtin;
use serde_json::json;

use crate::{Rig, assert_has};

fn notebook(source: &[&str]) -> String {
    let plot = json!({ "output_type": "display_data", "data": { "image/png": "QUJD".repeat(50_000) } });
    let printed = json!({ "output_type": "stream", "name": "stdout", "text": ["42\n"] });
    let cells = json!([
        { "cell_type": "markdown", "metadata": {}, "source": "# Größe" },
        { "cell_type": "code", "metadata": {}, "source": source, "outputs": [printed, plot] },
    ]);
    format!("{:#}\n", json!({ "cells": cells, "metadata": { "version": "3.12" }, "nbformat": 4 }))
}

#[tokio::test]
async fn a_notebook_is_read_and_searched_as_its_cells() {
    let rig = Rig::new();
    rig.write("a.ipynb", &notebook(&["x = \"a\"\n", "plot(x)"])).await.unwrap();
    let cells = "[cell 1: markdown]\n# Größe\n[cell 2: code]\nx = \"a\"\nplot(x)\n[output]\n42\n(image/png, not shown)\n";
    assert_has(&rig.read("a.ipynb").await.unwrap(), cells);
    let found = rig.tool(Builtin::Grep, json!({ "pattern": "plot|QUJD" })).await;
    assert_eq!(found.unwrap(), "/workspace/a.ipynb:5:plot(x)");
    assert_has(&rig.write("a.ipynb", cells).await.unwrap_err(), "valid notebook");
    rig.end().await;
}

#[tokio::test]
async fn an_edit_changes_a_cell_and_leaves_a_valid_notebook() {
    let rig = Rig::new();
    rig.write("a.ipynb", &notebook(&["x = \"a\"\n", "plot(x)"])).await.unwrap();
    rig.edit("a.ipynb", "\"a\"\nplot", "\"b\\n\"\n\tshow(x)\nplot").await.unwrap();
    let edited = notebook(&["x = \"b\\n\"\n", "\tshow(x)\n", "plot(x)"]);
    assert_eq!(rig.bytes("a.ipynb"), edited.as_bytes());
    assert_has(&rig.edit("a.ipynb", "(x)", "(y)").await.unwrap_err(), "2 times, in cells 2, 2");
    assert_has(&rig.edit("a.ipynb", "3.12", "\"").await.unwrap_err(), "valid notebook");
    rig.edit("a.ipynb", "3.12", "3.13").await.unwrap();
    assert_eq!(rig.bytes("a.ipynb"), edited.replace("3.12", "3.13").as_bytes());
    rig.end().await;
}
