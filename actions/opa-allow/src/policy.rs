use serde_json::Value;

/// Why the request is denied, if it is.
pub fn denial(result: &str) -> Option<String> {
    let decision: Value = serde_json::from_str(result).unwrap_or_default();
    if decision["engine"] != "opa" {
        Some("invalid_decision".to_owned())
    } else if decision["allow"] == true {
        None
    } else {
        Some(
            decision["reason"]
                .as_str()
                .unwrap_or("not_allowed")
                .to_owned(),
        )
    }
}
