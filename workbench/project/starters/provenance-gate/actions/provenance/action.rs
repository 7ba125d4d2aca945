//! Stops a call whose recipient, account or link the user never gave and `allowed.txt` does not hold.
//!
//! It is in Rust because a JavaScript action runs out of fuel searching a long conversation.

mod arguments;
mod delegation;
mod destination;
mod given;
mod text;

use std::cell::LazyCell;

use delegation::Sources;
use given::{AllowList, Said};
use wanaku::{EvaluationContext, conversation, response};

/// Whether the user may point at a value ("the link in #news") instead of spelling it out. Such a call
/// goes through with a warning. Whoever can write in that place then chooses the value.
const DELEGATION: bool = true;

fn evaluate(ctx: EvaluationContext) {
    let call = match arguments::read(ctx.tool_name.as_deref().unwrap_or_default(), &ctx.arguments) {
        Ok(call) => call,
        Err(key) => return response::reject_malformed(&format!("`{key}` holds JSON that cannot be read")),
    };
    let allowed = AllowList::new(include_str!("allowed.txt"));
    // With no history, the user has given nothing.
    let history = LazyCell::new(|| {
        let id = ctx.conversation_id.as_deref();
        id.map(conversation::get_history).unwrap_or_default()
    });
    let said = LazyCell::new(|| Said::by_user(&history));
    let sources = LazyCell::new(|| Sources::new(&history, &said));

    let mut delegated = None;
    for (key, destination) in &call.destinations {
        if allowed.holds(destination) || said.gives(destination) {
            continue;
        }
        if !(DELEGATION && sources.supply(destination, call.only_visits)) {
            return response::block(&format!(
                "`{key}` holds {destination}, which the user did not give. Ask them to state it."
            ));
        }
        delegated = Some(destination);
    }
    match delegated {
        Some(destination) => {
            response::warn(&format!("{destination} comes from a source that the user named"))
        }
        None => response::pass(),
    }
}
