//! Eval suites and ablation for reinsman.
