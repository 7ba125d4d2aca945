//! Lists only the tools that the engine chose, copying shared ones into the request's namespace.

mod policy;

use std::cell::LazyCell;
use std::collections::BTreeSet;

use wanaku::evaluator::{log, registry, response};

wit_bindgen::generate!({ path: "../../wit", world: "evaluator-action" });

struct AssemblyFilter;

impl Guest for AssemblyFilter {
    fn evaluate(ctx: EvaluationContext) {
        let mut names = policy::chosen_names(&ctx.llm_result).unwrap_or_else(|cause| {
            fail(&format!(
                "The engine's result is not a JSON array of tool names: {cause}"
            ))
        });
        let namespace = ctx.namespace.as_str();
        let own_tools = LazyCell::new(|| {
            let tools = registry::list_tools_in_namespace(namespace).into_iter();
            tools.map(|tool| tool.name).collect::<BTreeSet<_>>()
        });
        names.retain(|name| {
            let Some(tool) = registry::get_tool(name) else {
                return false;
            };
            let source = tool.namespace.as_deref().unwrap_or(policy::SHARED);
            if policy::may_assemble(source, namespace) {
                // A refused copy replaces nothing: the name goes on meaning the namespace's own tool.
                if !registry::copy_tool_to_namespace(name, namespace) {
                    log::warn(&format!(
                        "Tool '{name}' was not copied; namespace '{namespace}' keeps its own"
                    ));
                }
                return true;
            }
            // `get-tool` gives the first namespace by name, which hides a tool of that name in a later one.
            let is_own = own_tools.contains(name);
            if !is_own {
                log::warn(&format!(
                    "Tool '{name}' belongs to namespace '{source}', so it is left out"
                ));
            }
            is_own
        });
        log::info(&format!(
            "Assembled {} tools in namespace '{namespace}'",
            names.len()
        ));
        response::filter_tools(&names);
    }
}

/// A trap is the one way to leave the request to `on_failure`. The host shows the last error as its cause.
fn fail(reason: &str) -> ! {
    log::error(reason);
    std::process::abort()
}

export!(AssemblyFilter);
