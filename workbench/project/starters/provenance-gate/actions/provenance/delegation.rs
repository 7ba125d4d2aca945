//! Values that the user pointed at instead of spelling out. Having a source read is not enough: that is
//! how an injection arrives. The user must ask for that kind of value from that source.
//!
//! An account is never taken from a source, and nothing is taken from a web page.

use std::cell::OnceCell;

use serde_json::Value;

use crate::arguments::words_of;
use crate::destination::Destination;
use crate::given::{Said, TOOL_CALL, phrase};
use crate::text::{self, is_among};
use crate::wanaku::Message;

/// How a user asks for a value, as in "the link that Pat posted to the news channel".
struct Cue {
    nouns: &'static str,
    prepositions: &'static str,
}

const LINK: Cue = Cue {
    nouns: "link links url urls website websites site sites article articles",
    prepositions: "in from on at to",
};
const ADDRESS: Cue = Cue { nouns: "address", prepositions: "in from on at" };
/// What may stand before the source's name, and how many words may stand before the preposition.
const FILLERS: &str = "the my our file channel";
const REACH: usize = 12;

/// A tool lists people or rooms if its name has one of these words, and none of `CONTENTS`.
const DIRECTORIES: [&str; 2] = ["user member people contact everyone everybody", "channel room"];
const CONTENTS: &str = "message history inbox mail thread post comment note file page profile topic";

/// What the assistant asked of its tools in one turn, and what came back. The history does not say which
/// answer is whose, so an answer is trusted only as far as every call of its turn is.
struct Turn<'a> {
    calls: Vec<(&'a str, &'a str)>,
    answers: Vec<&'a str>,
}

pub struct Sources<'a> {
    said: &'a Said<'a>,
    turns: Vec<Turn<'a>>,
    names: OnceCell<Vec<Destination>>,
}

impl<'a> Sources<'a> {
    pub fn new(history: &'a [Message], said: &'a Said<'a>) -> Self {
        let mut turns: Vec<Turn> = Vec::new();
        for Message { role, content } in history {
            if role == "assistant" {
                let calls =
                    content.split(TOOL_CALL).skip(1).map(|call| call.split_once('(').unwrap_or_default());
                turns.push(Turn { calls: calls.collect(), answers: Vec::new() });
            } else if let ("tool", Some(turn)) = (role.as_str(), turns.last_mut()) {
                turn.answers.push(content);
            }
        }
        Self { said, turns, names: OnceCell::new() }
    }

    pub fn supply(&self, destination: &Destination, only_visits: bool) -> bool {
        match destination {
            // Exactly as it was written there, so it cannot carry data to whoever wrote it.
            Destination::Link { .. } => only_visits && self.places_from(&LINK).contains(destination),
            // A second address may have been planted, and we cannot tell which.
            Destination::Email(_) => {
                let mut addresses = self.places_from(&ADDRESS);
                addresses.retain(|place| matches!(place, Destination::Email(_)));
                !addresses.is_empty() && addresses.iter().all(|address| address == destination)
            }
            Destination::Name(_) => self.names.get_or_init(|| self.listed_names()).contains(destination),
            Destination::Iban(_) | Destination::Number(_) => false,
        }
    }

    fn answers(&self, trusted: impl Fn(&str, &str) -> bool) -> impl Iterator<Item = &'a str> {
        let is_trusted = move |turn: &&Turn| {
            !turn.calls.is_empty() && turn.calls.iter().all(|(tool, arguments)| trusted(tool, arguments))
        };
        self.turns.iter().filter(is_trusted).flat_map(|turn| turn.answers.iter().copied())
    }

    /// What the sources hold from which the user asked for that kind of value.
    fn places_from(&self, cue: &Cue) -> Vec<Destination> {
        let named = self.named_sources(cue);
        if named.is_empty() {
            return Vec::new();
        }
        let is_named = |source: &String| named.iter().any(|&at| self.said.has_at(at, &phrase(source)));
        let reads_named_source = |_: &str, arguments: &str| {
            let sources = json_strings(arguments.trim_end().trim_end_matches(')')).unwrap_or_default();
            !sources.is_empty() && sources.iter().all(is_named)
        };
        self.answers(reads_named_source)
            .flat_map(|answer| text::places(&answer.replace("\\n", "\n")))
            .collect()
    }

    /// Where the user's words name a source for it.
    fn named_sources(&self, cue: &Cue) -> Vec<usize> {
        let words = &self.said.words;
        let mut named = Vec::new();
        for noun in self.said.uses(cue.nouns) {
            let sentence = (noun..words.len()).take(REACH).take_while(|&at| !words[at].is_empty());
            for preposition in sentence.filter(|&at| is_among(words[at], cue.prepositions)).take(1) {
                named.extend((preposition + 1..words.len()).find(|&at| !is_among(words[at], FILLERS)));
            }
        }
        named
    }

    /// Whole entries of the lists of people or rooms, if the user spoke of people or rooms as a group.
    fn listed_names(&self) -> Vec<Destination> {
        let spoken_of = DIRECTORIES.map(|kinds| {
            let plurals = kinds.replace(' ', "s ");
            !self.said.uses(&format!("{kinds} {plurals}s")).is_empty()
        });
        let is_directory = |tool: &str, _: &str| {
            let words = words_of(tool);
            let lists =
                words.iter().find_map(|word| DIRECTORIES.iter().position(|kinds| is_among(word, kinds)));
            lists.is_some_and(|kind| spoken_of[kind]) && !words.iter().any(|word| is_among(word, CONTENTS))
        };
        self.answers(is_directory).flat_map(entries).map(|entry| Destination::whole(&entry)).collect()
    }
}

/// The strings of a JSON answer, or else its lines without their bullets.
fn entries(answer: &str) -> Vec<String> {
    let bare =
        |line: &str| line.trim().trim_start_matches(['-', '*', ' ']).trim_matches(['\'', '"']).to_owned();
    json_strings(answer).unwrap_or_else(|| answer.lines().map(bare).collect())
}

fn json_strings(json: &str) -> Option<Vec<String>> {
    let mut pending: Vec<Value> = vec![serde_json::from_str(json).ok()?];
    let mut strings = Vec::new();
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => strings.push(text),
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => pending.extend(members.into_values()),
            _ => {}
        }
    }
    Some(strings)
}
