//! Content-addressed, incremental copies of directories.
