//! Guardrails and Cedar policies for reinsman.
