//! Turns a safety classification into a decision: red blocks, yellow warns, green passes.

mod arena;
mod policy;

use policy::Verdict;
use wanaku::evaluator::{log, response};

wit_bindgen::generate!({ path: "../../wit", world: "evaluator-action" });

struct SafetyReview;

impl Guest for SafetyReview {
    fn evaluate(ctx: EvaluationContext) {
        match policy::review(&ctx.llm_result) {
            Verdict::Green => response::pass(),
            Verdict::Yellow(reason) => {
                let message = format!("Safety warning: {reason}");
                log::warn(&message);
                response::warn(&message);
            }
            Verdict::Red(reason) => {
                let message = format!("Tool call blocked by safety classification: {reason}");
                log::warn(&message);
                response::block(&message);
            }
            Verdict::Unreadable(cause) => response::reject_malformed(cause),
        }
    }
}

export!(SafetyReview);
