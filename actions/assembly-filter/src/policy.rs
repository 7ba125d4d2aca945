pub const SHARED: &str = "default";

/// The result must be a JSON array of nothing but strings. `[]` chooses no tools, not all.
pub fn chosen_names(result: &str) -> Result<Vec<String>, &'static str> {
    serde_json::from_str(result).map_err(|error| {
        let text = result.trim_start();
        if text.starts_with("```") {
            "it is inside a code fence"
        } else if !error.is_data() {
            "it is not JSON"
        } else if text.starts_with('[') {
            "an item is not a string"
        } else {
            "it is another kind of value"
        }
    })
}

/// A model must not be able to pull in a tool from someone else's namespace.
pub fn may_assemble(source: &str, namespace: &str) -> bool {
    source == SHARED || source == namespace
}
