//! The Managed Agents API over HTTP. Routes check, store and show; what a session does is not their concern.
