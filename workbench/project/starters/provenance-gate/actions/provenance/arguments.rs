//! The destinations of a call: whatever its destination fields hold, and any address, link or IBAN
//! anywhere else in it.

use serde_json::Value;

use crate::destination::Destination;
use crate::text::{self, is_among};

/// A field is a destination if its name ends in one of these. Add your own tools' words.
const FIELDS: &str = "to cc bcc recipient receiver addressee payee beneficiary account acct iban wallet \
    address email phone mobile url uri link href host hostname server domain endpoint webhook \
    callback destination dest";
/// So are these, unless the tool only reads: nothing is sent to a channel by reading it.
const PARTIES: &str = "channel room chat user username login handle member person people contact assignee \
    attendee participant invitee guest collaborator reviewer";
/// A tool only reads if its name starts with one of these, and does not go on with "and" or "or".
const READING: &str = "get list read search find lookup show describe";
/// They say how a destination is written, as in `channel_id` or `accountNumber`.
const SUFFIXES: &str = "id name number num no list";
/// Inside a destination field, they only describe it.
const DETAILS: &str = "type kind role amount currency";

#[derive(Default)]
pub struct Call {
    /// Each with the argument that holds it.
    pub destinations: Vec<(String, Destination)>,
    /// Whether a link is the only text in it, so that it can carry nothing away.
    pub only_visits: bool,
}

/// Fails with the name of an argument that could hide a field from us.
pub fn read<'a>(tool: &str, arguments: &'a [(String, String)]) -> Result<Call, &'a str> {
    let name = words_of(tool);
    let only_reads = name.first().is_some_and(|verb| is_among(verb, READING))
        && !name.iter().any(|word| is_among(word, "and or then"));
    let mut call = Call::default();
    let mut texts = Vec::new();
    for (key, value) in arguments.iter().filter(|(key, _)| key != "x-request-id") {
        let mut reader = Reader { only_reads, found: text::places(key) };
        reader.text(value, reader.is_destination(key)).ok_or(key.as_str())?;
        let mut found = reader.found;
        found.sort_unstable();
        found.dedup();
        call.destinations.extend(found.into_iter().map(|destination| (format!("{key:.60}"), destination)));
        if !(is_among(value, "true false null") || value.parse::<u16>().is_ok()) {
            texts.push(value);
        }
    }
    if let ([text], [(_, link @ Destination::Link { .. })]) = (&texts[..], &call.destinations[..]) {
        call.only_visits = Destination::whole(text) == *link;
    }
    Ok(call)
}

/// `sendTo`, `send_to` and `send-to` alike, each word in the singular.
pub fn words_of(identifier: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for c in identifier.chars() {
        if after_lowercase && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        after_lowercase = c.is_ascii_lowercase();
    }
    spaced.split_ascii_whitespace().map(singular).collect()
}

fn singular(word: &str) -> String {
    match word.strip_suffix('s') {
        Some(stem) if stem.ends_with("sse") => stem[..stem.len() - 1].to_owned(),
        Some(stem) if stem.ends_with("ie") => format!("{}y", &stem[..stem.len() - 2]),
        Some(stem) if !stem.ends_with('s') => stem.to_owned(),
        _ => word.to_owned(),
    }
}

struct Reader {
    only_reads: bool,
    found: Vec<Destination>,
}

impl Reader {
    fn is_destination(&self, key: &str) -> bool {
        let words = words_of(key);
        let last = words.iter().rfind(|word| !is_among(word, SUFFIXES));
        // `recipient_ref` is told by its first word.
        last.is_some_and(|word| is_among(word, FIELDS) || (!self.only_reads && is_among(word, PARTIES)))
            || words.first().is_some_and(|word| is_among(word, "recipient payee beneficiary"))
    }

    fn text(&mut self, value: &str, in_field: bool) -> Option<()> {
        let value = value.trim();
        if value.starts_with(['{', '[']) && value.ends_with(['}', ']']) {
            match serde_json::from_str::<Value>(value) {
                // A repeated key: the upstream may keep the value that we dropped.
                Ok(nested) if count_keys(value) != count_keys(&nested.to_string()) => return None,
                Ok(nested) => return self.json(&nested, in_field),
                Err(_) if value.contains("\":") && !value.contains('\n') => return None,
                Err(_) => {}
            }
        }
        if !in_field {
            self.found.extend(text::places(value));
            return Some(());
        }
        let separators: &[char] = if value.contains("://") { &[' ', '\n'] } else { &[',', ';', '\n'] };
        for part in value.split(separators).map(|part| part.trim().trim_end_matches(',')) {
            let mailbox = part.strip_suffix('>').and_then(|part| part.split_once('<'));
            match mailbox {
                Some((name, address)) if address.contains('@') && !name.contains('@') => {
                    self.found.push(Destination::whole(address));
                }
                _ if part.is_empty() || is_among(part, "true false null") || is_date(part) => {}
                _ => self.found.push(Destination::whole(part)),
            }
        }
        Some(())
    }

    fn json(&mut self, value: &Value, in_field: bool) -> Option<()> {
        match value {
            Value::String(text) => self.text(text, in_field),
            Value::Array(items) => items.iter().try_for_each(|item| self.json(item, in_field)),
            Value::Object(members) => members.iter().try_for_each(|(key, member)| {
                self.found.extend(text::places(key));
                let in_field = if in_field { !is_among(key, DETAILS) } else { self.is_destination(key) };
                self.json(member, in_field)
            }),
            _ if in_field => self.text(&value.to_string(), in_field),
            _ => Some(()),
        }
    }
}

fn count_keys(json: &str) -> usize {
    let (mut keys, mut in_string, mut bytes) = (0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b':' if !in_string => keys += 1,
            _ => {}
        }
    }
    keys
}

/// As in `{"from": "2030-01-01", "to": "2030-01-31"}`.
fn is_date(value: &str) -> bool {
    let is_time = |byte: &u8| byte.is_ascii_digit() || b"TZ:.+-".contains(byte);
    matches!(value.as_bytes(), [b'1' | b'2', _, _, _, b'-', b'0' | b'1', _, b'-', b'0'..=b'3', _, time @ ..]
        if matches!(time, [] | [b'T', ..]) && value.as_bytes().iter().all(is_time))
}
