use wanaku::{EvaluationContext, conversation, log, registry, response, validation};

mod parts;

fn evaluate(ctx: EvaluationContext) {
    let text = &ctx.llm_result;
    match ctx.tool_name.as_deref() {
        None => {
            let tools = registry::list_tools_in_namespace(&ctx.namespace);
            response::filter_tools(&tools.into_iter().map(|tool| tool.name).collect::<Vec<_>>())
        }
        Some("context") => {
            for (key, value) in &ctx.arguments {
                response::set_metadata(key, value);
            }
            let id = ctx.conversation_id.as_deref().unwrap_or("-");
            response::warn(&format!("{} {} {id}", ctx.method, ctx.namespace))
        }
        Some("tools") => response::block(
            &registry::list_tools()
                .iter()
                .map(parts::show)
                .collect::<Vec<_>>()
                .join(","),
        ),
        Some("tool") => {
            response::block(&registry::get_tool(text).map_or("-".into(), |tool| parts::show(&tool)))
        }
        Some("copy") if registry::copy_tool_to_namespace(text, &ctx.namespace) => response::pass(),
        Some("copy") => response::block("not copied"),
        Some("history") => {
            let history = ctx
                .conversation_id
                .map_or(vec![], |id| conversation::get_history(&id));
            let lines: Vec<_> = history
                .iter()
                .map(|each| format!("{}: {}", each.role, each.content))
                .collect();
            response::block(&lines.join(","))
        }
        Some("verify") => match validation::verify_llm_result(text) {
            Ok(valid) => response::warn(&valid),
            Err(why) => response::reject_malformed(&why),
        },
        Some("log") => {
            log::info(text);
            log::warn(text);
            log::error(text)
        }
        Some("crash") => parts::crash(text),
        Some(_) => {}
    }
}
