use serde_json::Value;
use wanaku::{EvaluationContext, response, validation};

fn evaluate(ctx: EvaluationContext) {
    let verdict = match read_verdict(&ctx.llm_result) {
        Ok(verdict) => verdict,
        Err(why) => return response::reject_malformed(&format!("The verdict cannot be read: {why}")),
    };
    let reason = verdict["reason"].as_str().unwrap_or("no reason given");

    // Name what may pass. Anything unforeseen is refused.
    match verdict["level"].as_str() {
        Some("green") => response::pass(),
        Some("yellow") => response::warn(reason),
        Some("red") => response::block(&format!("Blocked: {reason}")),
        _ => response::reject_malformed("The verdict has no level of green, yellow or red"),
    }
}

fn read_verdict(raw: &str) -> Result<Value, String> {
    serde_json::from_str(&validation::verify_llm_result(raw)?).map_err(|error| error.to_string())
}
