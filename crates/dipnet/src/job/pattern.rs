//! Ranges and sets in a URL, as in curl: `[1-50]`, `[001-100:2]`, `[a-z]` and `{a,b}`.

use std::fmt::Write;

use crate::Error;

/// The URLs that one argument stands for. The last range or set changes fastest.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pieces: Vec<Piece>,
    len: u64,
}

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Set(Vec<String>),
    Range { first: u64, step: u64, count: u64, form: Form },
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Letter,
    Number { width: usize },
}

impl Pattern {
    /// Brackets and braces that hold no range or set are plain text, as are those after a backslash.
    pub fn parse(url: &str) -> Result<Self, Error> {
        let (mut pieces, mut text, mut rest) = (Vec::new(), String::new(), url);
        let mut in_query = false;
        while let Some(letter) = rest.chars().next() {
            rest = &rest[letter.len_utf8()..];
            in_query |= letter == '?';
            let found = match letter {
                '[' => match rest.split_once(']') {
                    Some((inside, after)) => range(inside)?.zip(Some(after)),
                    None => None,
                },
                '{' => rest.split_once('}').and_then(|(inside, after)| Some((set(inside, in_query)?, after))),
                _ => None,
            };
            if let Some((piece, after)) = found {
                pieces.extend([Piece::Text(std::mem::take(&mut text)), piece]);
                rest = after;
            } else if letter == '\\' && rest.starts_with(['[', ']', '{', '}']) {
                text.push_str(&rest[..1]);
                rest = &rest[1..];
            } else {
                text.push(letter);
            }
        }
        pieces.push(Piece::Text(text));
        let len = pieces.iter().try_fold(1u64, |len, piece| len.checked_mul(piece.len()));
        let len = len.filter(|&len| len <= MOST).ok_or_else(too_many)?;
        Ok(Self { pieces, len })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The `n`th URL, counted from 0.
    pub fn get(&self, n: u64) -> String {
        let mut url = String::with_capacity(96);
        let mut period = self.len;
        for piece in &self.pieces {
            period /= piece.len();
            let choice = n / period % piece.len();
            match *piece {
                Piece::Text(ref text) => url.push_str(text),
                Piece::Set(ref items) => url.push_str(&items[choice as usize]),
                Piece::Range { first, step, form: Form::Letter, .. } => {
                    url.push(char::from((first + choice * step) as u8))
                }
                Piece::Range { first, step, form: Form::Number { width }, .. } => {
                    // Writing to a string cannot fail.
                    let _ = write!(url, "{:0width$}", first + choice * step);
                }
            }
        }
        url
    }
}

/// The most URLs that one argument may stand for.
const MOST: u64 = 1_000_000_000_000;

fn too_many() -> Error {
    Error::Usage("the ranges in a URL stand for more than 1,000,000,000,000 requests; narrow them".into())
}

impl Piece {
    fn len(&self) -> u64 {
        match self {
            Self::Text(_) => 1,
            Self::Set(items) => items.len() as u64,
            Self::Range { count, .. } => *count,
        }
    }
}

fn range(inside: &str) -> Result<Option<Piece>, Error> {
    let refuse = |why: &str| Error::Usage(format!("the range [{inside}] {why}; for plain text, write \\[{inside}\\]"));
    let is_number = |text: &str| (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    let number = |text: &str| text.parse::<u64>().map_err(|_| refuse("holds too large a number"));
    let (bounds, step) = inside.split_once(':').unwrap_or((inside, "1"));
    let Some((from, to)) = bounds.split_once('-').filter(|_| is_number(step)) else { return Ok(None) };
    let (first, last, form) = match (from.as_bytes(), to.as_bytes()) {
        (&[a @ b'a'..=b'z'], &[z @ b'a'..=b'z']) | (&[a @ b'A'..=b'Z'], &[z @ b'A'..=b'Z']) => {
            (a.into(), z.into(), Form::Letter)
        }
        _ if is_number(from) && is_number(to) => (number(from)?, number(to)?, Form::Number { width: from.len() }),
        _ => return Ok(None),
    };
    let span = last.checked_sub(first).ok_or_else(|| refuse("runs backwards"))?;
    let step = number(step)?;
    let count = span.checked_div(step).ok_or_else(|| refuse("has a step of zero"))?.saturating_add(1);
    Ok(Some(Piece::Range { first, step, count, form }))
}

fn set(inside: &str, in_query: bool) -> Option<Piece> {
    let is_member = |item: &str| item.split_once(':').is_some_and(|(_, value)| !value.starts_with("//"));
    let is_json =
        inside.contains(['"', '{']) || inside.starts_with("%22") || in_query && inside.split(',').all(is_member);
    (inside.contains(',') && !is_json).then(|| Piece::Set(inside.split(',').map(String::from).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(url: &str) -> String {
        let pattern = Pattern::parse(url).unwrap();
        (0..pattern.len()).map(|n| pattern.get(n)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ranges_and_sets_expand_in_order() {
        for (url, expected) in [
            ("p[8-11]", "p8 p9 p10 p11"),
            ("[098-103:2].jpg", "098.jpg 100.jpg 102.jpg"),
            ("{a,图}/[x-y]", "a/x a/y 图/x 图/y"),
            ("a.{tar.gz,txt,}", "a.tar.gz a.txt a."),
            ("{h:1,h:2}/", "h:1/ h:2/"),
            ("?q={\"id\":[1-2],\"n\":2}", "?q={\"id\":1,\"n\":2} ?q={\"id\":2,\"n\":2}"),
            ("\\[1-2\\]\\{a,b\\}", "[1-2]{a,b}"),
        ] {
            assert_eq!(expand(url), expected);
        }
    }

    #[test]
    fn other_brackets_are_text() {
        for url in
            ["//[::1]/", "?ids[]=1&a[b-cd]=[1,2]", "?q={\"id\":1,\"n\":2}", "?q={id:1,n:2}", "{a}[1-", "}{a,b", ""]
        {
            assert_eq!(expand(url), url);
        }
    }

    #[test]
    fn impossible_ranges_are_refused() {
        for (url, cause) in [
            ("[5-1]", "backwards"),
            ("[1-5:0]", "step of zero"),
            ("[1-99999999999999999999]", "too large"),
            ("[0-18446744073709551615]", "narrow"),
            ("[1-9999999][1-9999999][1-9999999]", "narrow"),
        ] {
            assert!(Pattern::parse(url).unwrap_err().to_string().contains(cause), "{url}");
        }
    }
}
