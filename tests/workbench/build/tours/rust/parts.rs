pub fn show(tool: &crate::wanaku::ToolEntry) -> String {
    let namespace = tool.namespace.as_deref().unwrap_or_default();
    [
        &tool.name,
        &tool.description,
        &tool.uri,
        &tool.tool_type,
        namespace,
    ]
    .join("|")
}

pub fn crash(text: &str) {
    panic!("{text}") // Crashes here.
}
