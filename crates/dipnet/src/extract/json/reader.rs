//! The JSON grammar, with what real APIs add to it.
//!
//! The JSON libraries refuse lone surrogates and raw control characters in strings, or round long integers, and each
//! of those loses a whole reply or a digit of an id. `NaN` and `Infinity`, which Python servers send, are read too.

use std::borrow::Cow;

use minijinja::Value;

use super::map::Map;
use super::{Digits, Wanted};

/// Reads one JSON value that fills the text. The error says what is wrong, and where.
pub(in crate::extract) fn parse_within(text: &str, max_depth: usize, wanted: &Wanted) -> Result<Value, String> {
    let mut reader = Reader { text, at: 0 };
    let problem = match reader.value(max_depth, wanted) {
        Ok(value) if reader.peek().is_none() => return Ok(value),
        Ok(_) => Problem::Expected("nothing more"),
        Err(problem) => problem,
    };
    Err(match problem {
        Problem::TooDeep => format!("nested more than {max_depth} deep"),
        Problem::Expected(_) if reader.at >= text.len() => "it ends early".to_owned(),
        Problem::Expected(what) => format!("expected {what} at byte {}", reader.at + 1),
    })
}

enum Problem {
    Expected(&'static str),
    TooDeep,
}

struct Reader<'a> {
    text: &'a str,
    /// Only ever moved past whole characters.
    at: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn expect(&mut self, byte: u8, what: &'static str) -> Result<(), Problem> {
        if self.take(byte) { Ok(()) } else { Err(Problem::Expected(what)) }
    }

    /// Of what is not wanted, only the cheap values are made.
    fn value(&mut self, depth_left: usize, wanted: &Wanted) -> Result<Value, Problem> {
        match self.peek() {
            Some(b'"') if wanted.is_nothing() => self.string().map(|_| Value::UNDEFINED),
            Some(b'"') => self.string().map(Value::from),
            Some(b'{' | b'[') if depth_left == 0 => Err(Problem::TooDeep),
            Some(b'{') => self.map(depth_left - 1, wanted),
            Some(b'[') => self.list(depth_left - 1, if wanted.is_nothing() { wanted } else { &Wanted::All }),
            Some(b't') => self.word("true", true),
            Some(b'f') => self.word("false", false),
            Some(b'n') => self.word("null", ()),
            Some(b'N') => self.word("NaN", f64::NAN),
            Some(b'I') => self.word("Infinity", f64::INFINITY),
            Some(b'-') if self.rest().get(1) == Some(&b'I') => self.word("-Infinity", f64::NEG_INFINITY),
            _ => self.number(),
        }
    }

    fn word(&mut self, word: &str, value: impl Into<Value>) -> Result<Value, Problem> {
        if !self.rest().starts_with(word.as_bytes()) {
            return Err(Problem::Expected("a value"));
        }
        self.at += word.len();
        Ok(value.into())
    }

    fn map(&mut self, depth_left: usize, wanted: &Wanted) -> Result<Value, Problem> {
        self.at += 1;
        let mut map = Map::new();
        let mut more = !self.take(b'}');
        while more {
            let key = self.string()?;
            self.expect(b':', "`:`")?;
            let of_member = wanted.member(&key);
            let value = self.value(depth_left, of_member)?;
            if !of_member.is_nothing() {
                map.insert(&key, value);
            }
            more = !self.take(b'}');
            if more {
                self.expect(b',', "`,` or `}`")?;
            }
        }
        Ok(if wanted.is_nothing() { Value::UNDEFINED } else { Value::from_object(map) })
    }

    fn list(&mut self, depth_left: usize, wanted: &Wanted) -> Result<Value, Problem> {
        self.at += 1;
        let mut items = Vec::new();
        let mut more = !self.take(b']');
        while more {
            let item = self.value(depth_left, wanted)?;
            if !wanted.is_nothing() {
                items.push(item);
            }
            more = !self.take(b']');
            if more {
                self.expect(b',', "`,` or `]`")?;
            }
        }
        Ok(if wanted.is_nothing() { Value::UNDEFINED } else { Value::from_object(items) })
    }

    fn number(&mut self) -> Result<Value, Problem> {
        let rest = self.rest();
        let whole = rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-')).count();
        let fraction = rest[whole..].iter().take_while(|byte| b"0123456789.eE+-".contains(byte)).count();
        let written = &self.text[self.at..self.at + whole + fraction];
        let digits = written.strip_prefix('-').unwrap_or(written).as_bytes();
        if !matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..]) {
            return Err(Problem::Expected("a value"));
        }
        let value = match written.parse::<i64>() {
            Ok(small) => Value::from(small),
            Err(_) => match written.parse::<f64>().map_err(|_| Problem::Expected("a number"))? {
                float if fraction > 0 && float.is_finite() => Value::from(float),
                _ => (written.parse::<u64>().map(Value::from))
                    .or_else(|_| written.parse::<i128>().map(Value::from))
                    .unwrap_or_else(|_| Value::from_object(Digits(written.into()))),
            },
        };
        self.at += written.len();
        Ok(value)
    }

    #[inline]
    fn string(&mut self) -> Result<Cow<'a, str>, Problem> {
        self.expect(b'"', "a name in double quotes")?;
        let plain = self.plain_run()?;
        if self.take(b'"') { Ok(plain.into()) } else { self.escaped_string(plain).map(Cow::Owned) }
    }

    /// The text up to the next quote or backslash.
    #[inline]
    fn plain_run(&mut self) -> Result<&'a str, Problem> {
        let (start, rest) = (self.at, self.rest());
        // Most keys end before a vector search would have started.
        let near = rest.first_chunk().and_then(|&start| quote_or_backslash(start));
        let Some(length) = near.or_else(|| memchr::memchr2(b'"', b'\\', rest)) else {
            self.at = self.text.len();
            return Err(Problem::Expected("`\"`"));
        };
        self.at += length;
        Ok(&self.text[start..self.at])
    }

    fn escaped_string(&mut self, beginning: &str) -> Result<String, Problem> {
        let mut text = String::with_capacity(beginning.len() + 64);
        text.push_str(beginning);
        while !self.take(b'"') {
            text.push(self.escape()?);
            text.push_str(self.plain_run()?);
        }
        Ok(text)
    }

    fn escape(&mut self) -> Result<char, Problem> {
        if let Some(unit) = code_unit(self.rest()) {
            let mut decoded = char::decode_utf16([unit].into_iter().chain(code_unit(&self.rest()[6..])));
            // Half of a surrogate pair is what is left of an emoji in a text cut to length.
            let letter = decoded.next().and_then(Result::ok).unwrap_or(char::REPLACEMENT_CHARACTER);
            self.at += 6 * letter.len_utf16();
            return Ok(letter);
        }
        let letter = match self.rest().get(1) {
            Some(b'n') => '\n',
            Some(b't') => '\t',
            Some(b'r') => '\r',
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(&byte @ (b'"' | b'\\' | b'/' | b'\'')) => char::from(byte),
            _ => return Err(Problem::Expected("a valid escape")),
        };
        self.at += 2;
        Ok(letter)
    }
}

/// Looks at all the bytes at once. A borrow can only mark a byte that lies after a true match.
fn quote_or_backslash(bytes: [u8; 16]) -> Option<usize> {
    const ONES: u128 = u128::MAX / 255;
    let marks = [b'"', b'\\'].map(|sought| {
        let zeroed = u128::from_le_bytes(bytes) ^ (ONES * u128::from(sought));
        zeroed.wrapping_sub(ONES) & !zeroed & (ONES << 7)
    });
    Some((marks[0] | marks[1]).trailing_zeros() as usize / 8).filter(|&at| at < bytes.len())
}

/// The value of the `\uXXXX` that the bytes begin with.
fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
