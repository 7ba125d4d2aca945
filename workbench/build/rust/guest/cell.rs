// Follows the source of a single-file action, so that the author's lines keep their numbers.
mod bindings;

#[allow(unused_imports)]
mod wanaku {
    pub use crate::bindings::wanaku::evaluator::{self, types::*, *};
}

struct WorkbenchAction;

impl bindings::Guest for WorkbenchAction {
    fn evaluate(ctx: bindings::EvaluationContext) {
        crate::evaluate(ctx)
    }
}

bindings::export!(WorkbenchAction with_types_in bindings);
