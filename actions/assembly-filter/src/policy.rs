pub const SHARED: &str = "default";

/// None unless the result is a JSON array of nothing but strings. `[]` chooses no tools, not all.
pub fn chosen_names(result: &str) -> Option<Vec<String>> {
    serde_json::from_str(result).ok()
}

/// A model must not be able to pull in a tool from someone else's namespace.
pub fn may_assemble(source: &str, namespace: &str) -> bool {
    source == SHARED || source == namespace
}
