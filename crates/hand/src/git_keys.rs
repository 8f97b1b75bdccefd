//! Tables of git's settings, in which each row has a section and the names in it.

/// Whether `key`, in lower case, is in the table. The name `*` stands for a whole section.
pub fn is_listed(table: &[(&str, &str)], key: &str) -> bool {
    let Some(((section, _), (_, name))) = key.split_once('.').zip(key.rsplit_once('.')) else { return false };
    let mut names =
        table.iter().filter(|(listed, _)| *listed == section).flat_map(|(_, names)| names.split_whitespace());
    names.any(|listed| listed == name || listed == "*")
}
