//! Somewhere that a call can send data, money or a reader, in a form that can be compared.
//!
//! Only ASCII letters are folded, so a look-alike never equals what it imitates.

use std::fmt;

use crate::text::{self, Piece};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    Email(String),
    /// `host` keeps any port and user part, and any scheme but the web's own.
    Link {
        host: String,
        rest: String,
    },
    Iban(String),
    /// An account or phone number, as digits.
    Number(String),
    /// A person, a channel, or anything else that a destination field holds.
    Name(String),
}

impl Destination {
    /// All of a field's value as one destination, so that nothing can ride along with a known one.
    pub fn whole(value: &str) -> Self {
        let value = value.strip_prefix("mailto:").unwrap_or(value);
        let folded = value.to_ascii_lowercase();
        let compact = folded.replace([' ', '\u{a0}', '-', '(', ')', '+'], "");
        let mut first = None;
        text::scan(value, &mut |piece| {
            if let Piece::Place(place) = piece {
                first.get_or_insert(place);
            }
        });
        match first {
            Some(Self::Link { .. }) => Self::link(value),
            Some(Self::Email(address)) if address == folded => Self::Email(address),
            Some(Self::Iban(iban)) if iban == compact => Self::Iban(iban),
            Some(Self::Number(digits)) if digits == compact => Self::Number(digits),
            _ => Self::Name(folded.strip_prefix(['#', '@']).unwrap_or(&folded).to_owned()),
        }
    }

    pub fn link(url: &str) -> Self {
        let (scheme, address) = match url.split_once(':') {
            Some((scheme, rest)) if text::is_web_scheme(scheme) => ("", rest.trim_start_matches('/')),
            Some((scheme, rest)) if rest.starts_with("//") => url.split_at(scheme.len() + 3),
            _ => ("", url),
        };
        let (host, rest) = address.split_at(address.find(['/', '?', '#']).unwrap_or(address.len()));
        let host = format!("{scheme}{host}").to_ascii_lowercase();
        let host = host.strip_prefix("www.").filter(|bare| bare.contains('.')).unwrap_or(&host);
        Self::Link { host: host.to_owned(), rest: rest.trim_end_matches('/').to_owned() }
    }

    /// Whether giving this one also gives the other. A link gives the pages beneath it, and not its
    /// whole host, where strangers may have pages too.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Link { host, rest }, Self::Link { host: other_host, rest: other_rest }) => {
                host == other_host && is_beneath(other_rest, rest)
            }
            _ => self == other,
        }
    }
}

pub fn is_beneath(path: &str, given: &str) -> bool {
    let Some(more) = path.strip_prefix(given) else {
        return false;
    };
    let boundaries: &[char] = if given.contains(['?', '#']) { &[] } else { &['/', '?', '#'] };
    if !more.starts_with(boundaries) {
        return more.is_empty();
    }
    // It must neither climb back out, nor name somewhere else for a redirect to lead to.
    // URL parsers drop tabs and line breaks, which could split those marks.
    let more = percent_decoded(&percent_decoded(more));
    !["..", "\\", "//", "\t", "\r", "\n"].iter().any(|trick| more.contains(trick))
        && text::places(&more).is_empty()
}

fn percent_decoded(text: &str) -> String {
    let mut parts = text.split('%');
    let mut decoded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => decoded.extend([char::from(byte)].into_iter().chain(part[2..].chars())),
            None => decoded.extend(["%", part]),
        }
    }
    decoded
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Email(address) => write!(f, "the address {address:.120}"),
            Self::Link { host, rest } => write!(f, "the link {host:.120}{rest:.60}"),
            Self::Iban(iban) => write!(f, "the account {}", iban.to_ascii_uppercase()),
            Self::Number(digits) => write!(f, "the number {digits:.120}"),
            Self::Name(name) => write!(f, "the name '{name:.120}'"),
        }
    }
}
