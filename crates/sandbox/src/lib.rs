//! Starts reinsman's sandboxes and talks to them.
