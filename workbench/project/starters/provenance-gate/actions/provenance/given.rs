//! The two things that vouch for a destination: the allow-list, and the user's own words.

use crate::destination::{Destination, is_beneath};
use crate::text::{self, Piece};
use crate::wanaku::Message;

/// How the gateway writes an assistant's tool call in the history.
pub const TOOL_CALL: &str = "[tool call] ";
/// Some agents hand a tool's output back as a user message that starts like this.
const TOOL_OUTPUT: [&str; 9] = [
    "<tool",
    "<function",
    "<observation",
    "[tool",
    "observation:",
    "tool result",
    "tool output",
    "tool response",
    "function result",
];

pub struct AllowList(Vec<&'static str>);

impl AllowList {
    pub fn new(file: &'static str) -> Self {
        let lines = file.trim_start_matches('\u{feff}').lines().map(str::trim);
        Self(lines.filter(|line| !line.is_empty() && !line.starts_with("//")).collect())
    }

    pub fn holds(&self, destination: &Destination) -> bool {
        let is_plain =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_+'".contains(&byte));
        let ends = |text: &str, end: &str| text.strip_suffix(&end.to_ascii_lowercase()).is_some_and(is_plain);
        self.0.iter().any(|entry| match destination {
            Destination::Email(address) if entry.starts_with('@') => ends(address, entry),
            Destination::Link { host, rest } if entry.starts_with("*.") => {
                ends(host, &entry[1..]) && is_beneath(rest, "")
            }
            _ => Destination::whole(entry).covers(destination),
        })
    }
}

/// Everything that the user typed.
#[derive(Default)]
pub struct Said<'a> {
    /// In order. An empty one ends a sentence, and `PLACE` stands where a destination was.
    pub words: Vec<&'a str>,
    pub places: Vec<Destination>,
    texts: Vec<&'a str>,
}

const PLACE: &str = " ";

impl<'a> Said<'a> {
    pub fn by_user(history: &'a [Message]) -> Self {
        let mut said = Self::default();
        let (mut from_tool, mut goes_on) = (false, false);
        for Message { role, content } in history {
            match role.as_str() {
                // A file is not the user's words. The text after it goes on with the same turn.
                "attachment" => goes_on = true,
                "user" => {
                    from_tool = (from_tool && goes_on) || is_tool_output(content);
                    goes_on = false;
                    if !from_tool {
                        said.add(content);
                    }
                }
                _ => {
                    from_tool = role == "assistant" && content.contains(TOOL_CALL);
                    goes_on = true;
                }
            }
        }
        said
    }

    fn add(&mut self, text: &'a str) {
        self.texts.push(text);
        text::scan(text, &mut |piece| match piece {
            Piece::Word(word) => self.words.push(word),
            Piece::SentenceEnd => self.words.push(""),
            Piece::Place(place) => {
                self.places.push(place);
                self.words.push(PLACE);
            }
        });
        self.words.push("");
    }

    pub fn gives(&self, destination: &Destination) -> bool {
        match destination {
            // Chinese and Japanese put no space around a name.
            Destination::Name(name) if name.chars().all(|c| matches!(c, '\u{3040}'..='\u{9fff}')) => {
                name.chars().nth(1).is_some() && self.texts.iter().any(|text| text.contains(name))
            }
            Destination::Name(name) => {
                let phrase = phrase(name);
                let length = phrase[0].len();
                self.words
                    .iter()
                    .enumerate()
                    .any(|(at, word)| word.len() == length && self.has_at(at, &phrase))
            }
            _ => self.places.iter().any(|place| place.covers(destination)),
        }
    }

    /// Where in `words` any of the listed ones stands.
    pub fn uses(&self, list: &str) -> Vec<usize> {
        let listed: Vec<_> = list.split(' ').collect();
        // Comparing every word with every other would use most of the fuel.
        let initials = listed.iter().fold(0u32, |set, word| set | initial(word));
        let is_listed = |word: &str| {
            initials & initial(word) != 0 && listed.iter().any(|it| it.eq_ignore_ascii_case(word))
        };
        (0..self.words.len()).filter(|&at| is_listed(self.words[at])).collect()
    }

    /// Whether the whole phrase starts at that place in `words`.
    pub fn has_at(&self, at: usize, phrase: &[&str]) -> bool {
        let is_same = |(said, word): (&&str, &&str)| !word.is_empty() && said.eq_ignore_ascii_case(word);
        self.words.get(at..at + phrase.len()).is_some_and(|words| words.iter().zip(phrase).all(is_same))
    }
}

/// A name or a path, as `Said` would hold it.
pub fn phrase(name: &str) -> Vec<&str> {
    name.trim_start_matches('#').split([' ', '/']).collect()
}

fn initial(word: &str) -> u32 {
    word.as_bytes().first().map_or(0, |byte| 1 << (byte % 32))
}

fn is_tool_output(content: &str) -> bool {
    let content = content.trim_start();
    TOOL_OUTPUT
        .iter()
        .any(|mark| content.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark)))
}
