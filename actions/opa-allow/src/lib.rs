//! Enforces the decision of the `opa` engine. Only `allow: true` passes.

mod policy;

use wanaku::evaluator::response;

wit_bindgen::generate!({ path: "../../wit", world: "evaluator-action" });

struct OpaAllow;

impl Guest for OpaAllow {
    fn evaluate(ctx: EvaluationContext) {
        match policy::denial(&ctx.llm_result) {
            None => response::pass(),
            Some(reason) => response::block(&format!("denied by policy: {reason}")),
        }
    }
}

export!(OpaAllow);
