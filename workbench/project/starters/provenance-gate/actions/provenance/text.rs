//! Finds destinations in prose, in one pass. The user's words and a call's arguments are read alike and
//! compared whole, so a part of one destination is never taken for another.

use crate::destination::Destination;

const SHORTEST_NUMBER: usize = 7;

pub enum Piece<'a> {
    Word(&'a str),
    Place(Destination),
    SentenceEnd,
}

pub fn is_among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

pub fn is_web_scheme(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("http")
}

/// Addresses, links and IBANs. A plain number in prose is too often an order or a date.
pub fn places(text: &str) -> Vec<Destination> {
    let mut found = Vec::new();
    scan(text, &mut |piece| match piece {
        Piece::Place(Destination::Number(_)) | Piece::Word(_) | Piece::SentenceEnd => {}
        Piece::Place(place) => found.push(place),
    });
    found
}

pub fn scan<'a>(text: &'a str, emit: &mut impl FnMut(Piece<'a>)) {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        let start = at;
        while at < bytes.len() && bytes[at].is_ascii_alphanumeric() {
            at += 1;
        }
        // Most of any text is plain words and marks, and fuel is short.
        let is_plain = match bytes[at..] {
            [b' ', ..] | [b')', ..] => !may_start_account(&bytes[start..]),
            [b':', b'0'..=b'9' | b' ', ..] | [b'/', b'0'..=b'z', ..] => at - start < SHORTEST_NUMBER,
            [b',' | b'=' | b'(' | b'[' | b']' | b'"', ..] => at - start < SHORTEST_NUMBER,
            _ => false,
        };
        if !is_plain {
            at = start + token(&text[start..], at - start, emit);
            continue;
        }
        if at > start {
            emit(Piece::Word(&text[start..at]));
        }
        at += 1;
    }
}

/// Emits what `text` starts with, and returns its length. The first `letters` bytes are alphanumeric.
fn token<'a>(text: &'a str, letters: usize, emit: &mut impl FnMut(Piece<'a>)) -> usize {
    let (run, after) = text.split_at(run_length(text, letters));
    if run.is_empty() {
        if text.strip_prefix("//").is_some_and(|host| host[..run_length(host, 0)].contains('.')) {
            let url = url_at(&text[2..]);
            emit(Piece::Place(Destination::link(url)));
            return 2 + url.len();
        }
        let mark = text.chars().next().unwrap_or_default();
        if matches!(mark, '\n' | '!' | '?' | '。') {
            emit(Piece::SentenceEnd);
        }
        return mark.len_utf8();
    }
    let is_edge = |c| matches!(c, '.' | '-' | '_' | '\'');
    let word = run.trim_start_matches(is_edge);
    let (start, word) = (run.len() - word.len(), word.trim_end_matches(is_edge));
    let word = word.strip_suffix("'s").unwrap_or(word);

    let has_scheme = after.starts_with("://") || (is_web_scheme(word) && starts_address(after));
    let is_dotted = word.len() > letters && word.contains(is_dot);
    if is_dotted && !has_scheme && has_mail_host(word) {
        emit(Piece::Place(Destination::Email(word.to_ascii_lowercase())));
    } else if has_scheme || (is_dotted && is_host(word, after.starts_with('/'))) {
        let goes_on = after.starts_with(['/', ':', '?', '#', '\\']);
        let url = if goes_on { url_at(&text[start..]) } else { word };
        emit(Piece::Place(Destination::link(url)));
        if goes_on {
            return (start + url.len()).max(1);
        }
    } else if let Some((account, length)) = account_at(&text[start..], word) {
        emit(Piece::Place(account));
        return start + length;
    } else if !word.is_empty() {
        emit(Piece::Word(word.trim_start_matches('@')));
    }
    if run.ends_with('.') {
        emit(Piece::SentenceEnd);
    }
    run.len()
}

fn has_mail_host(word: &str) -> bool {
    word.bytes().position(|byte| byte == b'@').is_some_and(|at| word[at..].contains(is_dot))
}

fn starts_address(after_scheme: &str) -> bool {
    after_scheme.strip_prefix(':').is_some_and(|rest| rest.starts_with(|c: char| !c.is_whitespace()))
}

/// Browsers take all four for a dot.
fn is_dot(c: char) -> bool {
    matches!(c, '.' | '。' | '．' | '｡')
}

/// Spaces, quotation marks, dashes, emoji, and the scripts that put no space around a link.
fn is_foreign_gap(c: char) -> bool {
    matches!(c, '\u{80}'..='\u{ac}' | '»' | '\u{2000}'..='\u{200a}' | '\u{2012}'..='\u{202f}'
        | '\u{2600}'..='\u{27bf}' | '\u{3000}'..='\u{9fff}'
        | '！' | '（' | '）' | '，' | '：' | '；' | '？' | '\u{1f300}'..)
}

/// How much of `text` could be one word, address or host.
fn run_length(text: &str, from: usize) -> usize {
    let bytes = text.as_bytes();
    let mut at = from;
    while let Some(&byte) = bytes.get(at) {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_' | b'@' | b'+' | b'%' | b'\'') {
            at += 1;
            continue;
        }
        let Some(c) = text[at..].chars().next().filter(|c| !c.is_ascii()) else { break };
        let joins = at > 0 && is_dot(c) && bytes.get(at + c.len_utf8()).is_some_and(u8::is_ascii_lowercase);
        if is_foreign_gap(c) && !joins {
            break;
        }
        at += c.len_utf8();
    }
    at
}

fn is_host(word: &str, has_path: bool) -> bool {
    let Some((name, ending)) = word.rsplit_once(is_dot) else { return false };
    if ending.bytes().all(|byte| byte.is_ascii_digit()) {
        return word.parse::<std::net::Ipv4Addr>().is_ok();
    }
    if !ending.is_ascii() {
        return name.chars().nth(1).is_some() && ending.chars().nth(1).is_some();
    }
    let is_word = ending.len() > 1 && ending.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_www = name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("www."));
    is_www || ending.starts_with("xn--") || (is_word && (has_path || is_domain(ending)))
}

/// With no scheme, `www.` or path, a host is told from `orders.total` or `notes.txt` by its ending.
#[rustfmt::skip]
fn is_domain(ending: &str) -> bool {
    let ending = ending.to_ascii_lowercase();
    if ending.len() == 2 {
        return !matches!(ending.as_bytes(), b"cs" | b"db" | b"go" | b"gz" | b"id" | b"js" | b"md" | b"ok"
            | b"py" | b"rb" | b"rs" | b"sh" | b"so" | b"ts");
    }
    matches!(ending.as_bytes(), b"com" | b"org" | b"net" | b"edu" | b"gov" | b"mil" | b"info" | b"biz"
        | b"app" | b"dev" | b"xyz" | b"top" | b"site" | b"online" | b"shop" | b"store" | b"club" | b"cloud"
        | b"tech" | b"live" | b"link" | b"click" | b"page" | b"pro" | b"vip" | b"icu" | b"win" | b"work"
        | b"world" | b"space" | b"website" | b"blog" | b"news" | b"help" | b"support" | b"bank" | b"onion"
        | b"example" | b"test" | b"invalid" | b"local" | b"internal")
}

/// Up to the next gap, without the punctuation of the sentence around it.
fn url_at(text: &str) -> &str {
    let is_gap = |c| c <= ' ' || matches!(c, '<' | '>' | '"' | '`' | ']' | '|') || is_foreign_gap(c);
    let url = &text[..text.find(is_gap).unwrap_or(text.len())];
    let closes = if url.contains('(') { '.' } else { ')' };
    url.trim_end_matches(['.', ',', ';', ':', '!', '?', '\'', '*', '}', closes])
}

fn may_start_account(bytes: &[u8]) -> bool {
    match bytes {
        [b'0'..=b'9' | b'+', ..] => {
            let groups = bytes.iter().take(40).take_while(|byte| {
                matches!(byte, b'0'..=b'9' | b' ' | b'-' | b'+' | b'(' | b')' | 0xc2 | 0xa0)
            });
            groups.filter(|byte| byte.is_ascii_digit()).count() >= SHORTEST_NUMBER
        }
        [a, b, b'0'..=b'9', b'0'..=b'9', ..] => a.is_ascii_alphabetic() && b.is_ascii_alphabetic(),
        _ => false,
    }
}

/// An IBAN or a long number, however it is spaced, and its length. `word` is its first group.
fn account_at(text: &str, word: &str) -> Option<(Destination, usize)> {
    if !may_start_account(text.as_bytes()) {
        return None;
    }
    let is_iban = text.as_bytes()[0].is_ascii_alphabetic();
    let (mut compact, mut length) = (String::with_capacity(34), 0);
    let mut checked = None;
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    while compact.len() < 34 {
        let group = &rest[..rest.bytes().take_while(u8::is_ascii_alphanumeric).count()];
        let digits = group.bytes().filter(u8::is_ascii_digit).count();
        let is_bank_code = group.len() == 4 && compact.len() == 4;
        let fits = if is_iban { digits > 0 || is_bank_code } else { digits > 0 && digits == group.len() };
        if !fits {
            break;
        }
        compact.push_str(group);
        length = text.len() - rest.len() + group.len();
        if is_iban && compact.len() >= 15 {
            if has_valid_check_digits(&compact) {
                checked = Some((compact.len(), length));
            }
            if group.len() != 4 {
                break;
            }
        }
        let gap = match text.as_bytes()[length..] {
            [b' ', b'(', ..] | [b')', b' ', ..] | [0xc2, 0xa0, ..] => 2,
            [b' ' | b')' | b'-', ..] => 1,
            _ => break,
        };
        rest = &text[length + gap..];
    }
    // An amount may follow an IBAN, and look like one more group. The check digits tell.
    if let Some((characters, bytes)) = checked {
        compact.truncate(characters);
        length = bytes;
    }
    compact.make_ascii_lowercase();
    match compact.len() {
        _ if length < word.len() => None,
        15..=34 if is_iban => Some((Destination::Iban(compact), length)),
        SHORTEST_NUMBER.. if !is_iban => Some((Destination::Number(compact), length)),
        _ => None,
    }
}

fn has_valid_check_digits(iban: &str) -> bool {
    let values = iban[4..].chars().chain(iban[..4].chars()).filter_map(|c| c.to_digit(36));
    values.fold(0, |sum, value| (sum * if value < 10 { 10 } else { 100 } + value) % 97) == 1
}
