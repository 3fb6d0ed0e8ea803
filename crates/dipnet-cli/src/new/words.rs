//! Splits a copied command into words, undoing the quoting that browsers apply for bash and for cmd.

use std::iter::Peekable;
use std::str::Chars;

const UNCLOSED: &str =
    "the curl command has a quote that is never closed; `dipnet new --curl -` lets you paste it as it is";

pub fn split(command: &str) -> Result<Vec<String>, String> {
    let command = command.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
    let first_quote = command.find(['\'', '"']).map_or("", |at| &command[..=at]);
    let is_for_cmd = first_quote.ends_with("^\"")
        || (first_quote.ends_with('"') && (command.starts_with("curl.exe") || command.contains("^\n")));
    if is_for_cmd { split_for_cmd(&without_carets(&command)) } else { split_for_bash(&command) }
}

fn split_for_bash(command: &str) -> Result<Vec<String>, String> {
    let (mut words, mut word, mut chars) = (Vec::new(), None::<String>, command.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '\\' if chars.next_if_eq(&'\n').is_some() => {}
            '\\' => word.get_or_insert_default().extend(chars.next()),
            '\'' => quoted(&mut chars, '\'', word.get_or_insert_default(), |_| Ok(Some('\\')))?,
            '"' => quoted(&mut chars, '"', word.get_or_insert_default(), |chars| {
                Ok(chars.next_if(|c| "\"\\$`\n".contains(*c)).or(Some('\\')).filter(|&c| c != '\n'))
            })?,
            '$' if chars.next_if_eq(&'\'').is_some() => {
                quoted(&mut chars, '\'', word.get_or_insert_default(), c_escape)?
            }
            c if c.is_whitespace() => words.extend(word.take()),
            c => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    Ok(words)
}

/// Reads up to the `closing` quote. `escape` reads what follows a backslash.
fn quoted(
    chars: &mut Peekable<Chars<'_>>,
    closing: char,
    word: &mut String,
    escape: fn(&mut Peekable<Chars<'_>>) -> Result<Option<char>, String>,
) -> Result<(), String> {
    loop {
        match chars.next().ok_or(UNCLOSED)? {
            c if c == closing => return Ok(()),
            '\\' => word.extend(escape(chars)?),
            c => word.push(c),
        }
    }
}

/// An escape in `$'…'`. Browsers write a character's number there, also with `\x`.
fn c_escape(chars: &mut Peekable<Chars<'_>>) -> Result<Option<char>, String> {
    fn number(chars: &mut Peekable<Chars<'_>>, radix: u32, digits: usize) -> u32 {
        let digits = std::iter::from_fn(|| chars.next_if(|c| c.is_digit(radix))?.to_digit(radix)).take(digits);
        digits.fold(0, |number, digit| number * radix + digit)
    }
    let code = match chars.next_if(|c| !c.is_digit(8)) {
        None => number(chars, 8, 3),
        Some('x') => number(chars, 16, 2),
        Some('u') => match number(chars, 16, 4) {
            high @ 0xd800..0xdc00 if chars.by_ref().take(2).eq(['\\', 'u']) => {
                0x10000 + ((high & 0x3ff) << 10) + (number(chars, 16, 4) & 0x3ff)
            }
            code => code,
        },
        Some('n') => 10,
        Some('r') => 13,
        Some('t') => 9,
        Some(c) => c.into(),
    };
    char::from_u32(code).map(Some).ok_or_else(|| format!("the curl command holds \\u{code:x}, which is no character"))
}

/// What cmd hands to a program: outside quotes, `^` makes the next character plain, and joins lines.
fn without_carets(command: &str) -> String {
    let (mut plain, mut in_quotes, mut chars) = (String::new(), false, command.chars().peekable());
    while let Some(c) = chars.next() {
        if c == '^' && !in_quotes {
            chars.next_if_eq(&'\n');
            plain.extend(chars.next());
        } else {
            in_quotes ^= c == '"';
            plain.push(c);
        }
    }
    plain
}

fn split_for_cmd(command: &str) -> Result<Vec<String>, String> {
    let (mut words, mut word, mut in_quotes, mut chars) =
        (Vec::new(), None::<String>, false, command.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            // Browsers double every backslash, not only those before a quote.
            '\\' => word.get_or_insert_default().push(chars.next_if(|c| matches!(c, '"' | '\\')).unwrap_or('\\')),
            '"' if in_quotes && chars.next_if_eq(&'"').is_some() => word.get_or_insert_default().push('"'),
            '"' => {
                word.get_or_insert_default();
                in_quotes = !in_quotes;
            }
            ' ' | '\t' if !in_quotes => words.extend(word.take()),
            c => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    if in_quotes { Err(UNCLOSED.into()) } else { Ok(words) }
}
