use serde_json::Value;
use wanaku::{EvaluationContext, response, validation};

fn evaluate(ctx: EvaluationContext) {
    let text = match validation::verify_llm_result(&ctx.llm_result) {
        Ok(text) => text,
        Err(why) => return response::reject_malformed(&format!("The verdict does not fit the schema: {why}")),
    };
    let verdict: Value = serde_json::from_str(&text).unwrap_or_default();
    let reason = verdict["reason"].as_str().unwrap_or("no reason given");

    // Name what may pass. Anything unforeseen is refused.
    match verdict["level"].as_str() {
        Some("green") => response::pass(),
        Some("yellow") => response::warn(reason),
        Some("red") => response::block(&format!("Blocked: {reason}")),
        _ => response::reject_malformed("The verdict has no level of green, yellow or red"),
    }
}
