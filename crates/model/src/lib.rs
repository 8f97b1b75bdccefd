//! Model providers for reinsman.
