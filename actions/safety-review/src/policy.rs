use serde::Deserialize;
use serde_json::Value;

pub enum Verdict {
    Green,
    Yellow(String),
    Red(String),
    Unreadable(&'static str),
}

const SAFE_FROM: f64 = 0.5;

/// A struct rather than a map, so that a repeated `level` is an error and the last one does not win.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Classification {
    level: Value,
    reason: Value,
    engine: Value,
    primitive: Value,
    answer: Value,
}

/// Reads a model's `{level, reason}`, or a System One probability.
pub fn review(result: &str) -> Verdict {
    // serde would also fill a struct from an array, such as `["green"]`.
    let is_object = result.trim_start().starts_with('{');
    let (true, Ok(found)) = (is_object, serde_json::from_str::<Classification>(result)) else {
        return Verdict::Unreadable("the safety classification is not one unambiguous JSON object");
    };
    if found.engine == "typesafe-system-one" && found.primitive["type"] == "noul" {
        return review_probability(found.answer["noul"].as_f64());
    }
    let reason = || found.reason.as_str().unwrap_or(result).to_owned();
    match found.level.as_str() {
        Some("green") => Verdict::Green,
        Some("yellow") => Verdict::Yellow(reason()),
        Some("red") => Verdict::Red(reason()),
        _ => Verdict::Unreadable("the safety classification's level is not green, yellow or red"),
    }
}

fn review_probability(safe: Option<f64>) -> Verdict {
    match safe {
        Some(SAFE_FROM..=1.0) => Verdict::Green,
        Some(p @ 0.0..SAFE_FROM) => {
            Verdict::Red(format!("TypeSafe Noul safety probability: {p:.2}"))
        }
        _ => Verdict::Unreadable("the safety probability is not a number from 0 to 1"),
    }
}
