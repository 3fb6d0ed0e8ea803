//! The filters that dipnet adds to MiniJinja's, and those that it replaces so that values stay data.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use minijinja::value::{Kwargs, Rest};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value, filters as builtin};
use regex::{Captures, Regex};
use sha2::Digest;

use super::{Problem, value};
use crate::extract::json;

/// The work that one expression or template may do. A step is an operation, or 64 bytes of text.
const MAX_STEPS: u64 = 10_000_000;
const CACHED_REGEXES: usize = 64;

/// Every filter's name, for suggestions.
pub(super) const NAMES: &str = "re re_all re_replace fromjson number pad md5 sha256 b64encode b64decode safe escape \
    lower upper title capitalize replace length count dictsort items reverse trim join split lines default round abs \
    int float attr first last min max sort list string bool batch slice sum indent select reject selectattr \
    rejectattr map groupby unique chain zip pprint format tojson urlencode";

pub(super) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    env.set_undefined_behavior(UndefinedBehavior::Chainable);
    env.set_debug(false);
    env.set_fuel(Some(MAX_STEPS));
    env.add_filter("re", |v: &Value, pattern: &str| {
        on_text(v, |text| Ok(regex(pattern)?.captures(text).map(|found| first_group(&found)).unwrap_or_default()))
    });
    env.add_filter("re_all", |v: &Value, pattern: &str| on_text(v, |text| re_all(text, pattern)));
    env.add_filter("re_replace", |v: &Value, pattern: &str, with: &str| {
        on_text(v, |text| re_replace(text, pattern, with))
    });
    env.add_filter("fromjson", |v: &Value| {
        on_text(v, |text| json::parse(text).map_err(|fault| invalid(fault.message)))
    });
    env.add_filter(
        "number",
        |v: &Value| if v.is_number() { Ok(v.clone()) } else { on_text(v, |text| Ok(number(text))) },
    );
    env.add_filter("pad", |v: &Value, width: u8| on_text(v, |text| Ok(pad(text, width.into()).into())));
    env.add_filter("md5", |v: &Value| on_text(v, |text| Ok(hex(&md5::Md5::digest(text)))));
    env.add_filter("sha256", |v: &Value| on_text(v, |text| Ok(hex(&sha2::Sha256::digest(text)))));
    env.add_filter("b64encode", |v: &Value| on_text(v, |text| Ok(STANDARD.encode(text).into())));
    env.add_filter("b64decode", |v: &Value| on_text(v, b64decode));

    env.add_filter("string", |v: &Value| on_text(v, |text| Ok(text.into())));
    env.add_filter("safe", |v: &Value| on_text(v, |text| Ok(Value::from_safe_string(text.into()))));
    env.add_filter("join", join);
    env.add_filter("tojson", tojson);
    for name in ["default", "d"] {
        env.add_filter(name, default);
    }
    for name in ["escape", "e"] {
        // Safe in a page is not safe in a URL or path, so the result is not marked.
        env.add_filter(name, |v: &Value| on_text(v, |text| Ok(minijinja::HtmlEscape(text).to_string().into())));
    }
    env
});

fn invalid(message: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        let (Problem::Unreadable(message) | Problem::Invalid(message)) = problem;
        invalid(message)
    }
}

fn on_text(subject: &Value, filter: impl FnOnce(&str) -> Result<Value, Error>) -> Result<Value, Error> {
    value::text(subject)?.map_or(Ok(Value::UNDEFINED), |text| filter(&text))
}

/// Compiles a pattern, or finds it among this thread's recent ones.
pub(super) fn regex(pattern: &str) -> Result<Rc<Regex>, Error> {
    thread_local!(static CACHE: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default());
    CACHE.with_borrow_mut(|cache| {
        if let Some(regex) = cache.get(pattern) {
            return Ok(regex.clone());
        }
        // A string literal has already turned `\b` into a backspace and `\1` into a control code.
        if pattern.contains(|c| matches!(c, '\x01'..='\x07')) {
            return Err(invalid("a pattern cannot refer back to a group, as `\\1` does"));
        }
        let regex = Regex::new(&pattern.replace('\x08', r"\b")).map_err(|error| {
            let text = error.to_string();
            invalid(text.rsplit("error: ").next().unwrap_or(&text).to_owned())
        })?;
        if cache.len() == CACHED_REGEXES {
            cache.clear();
        }
        Ok(cache.entry(pattern.into()).or_insert(Rc::new(regex)).clone())
    })
}

/// The first group that took part in the match, or the match if the pattern has no groups.
fn first_group(found: &Captures) -> Value {
    let group = found.iter().skip(usize::from(found.len() > 1)).flatten().next();
    group.map(|group| group.as_str().into()).unwrap_or_default()
}

fn re_all(text: &str, pattern: &str) -> Result<Value, Error> {
    let regex = regex(pattern)?;
    let all: Value = regex.captures_iter(text).take(value::MAX_ITEMS + 1).map(|found| first_group(&found)).collect();
    value::check_count(all.len().unwrap_or(0))?;
    Ok(all)
}

fn re_replace(text: &str, pattern: &str, with: &str) -> Result<Value, Error> {
    let regex = regex(pattern)?;
    let with = replacement(with, regex.captures_len());
    let (mut out, mut copied) = (String::new(), 0);
    for found in regex.captures_iter(text) {
        let whole = found.get_match();
        out.push_str(&text[copied..whole.start()]);
        found.expand(&with, &mut out);
        copied = whole.end();
        value::check_length(out.len())?;
    }
    Ok((out + &text[copied..]).into())
}

/// Turns `\1` and `$1` into `${1}`. A dollar sign that names no group is a dollar sign.
fn replacement(with: &str, groups: usize) -> String {
    let mut out = String::new();
    let mut chars = with.chars().peekable();
    while let Some(c) = chars.next() {
        let group = chars.peek().and_then(|next| next.to_digit(10)).filter(|&group| (group as usize) < groups);
        match (c, group) {
            ('\x01'..='\x07', _) => out += &format!("${{{}}}", u32::from(c)),
            ('\\' | '$', Some(group)) => {
                out += &format!("${{{group}}}");
                chars.next();
            }
            ('$', _) if chars.peek() != Some(&'{') => out += "$$",
            _ => out.push(c),
        }
    }
    out
}

/// The first number in a text.
fn number(text: &str) -> Value {
    static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let sign = r"(?:(?:^|[^0-9A-Za-z])(-)[$¥￥€£]?)?";
        let with_decimals = r"(?:\.[0-9]{3})+,[0-9]+|(?:[ \xa0][0-9]{3})+,[0-9]{1,2}(?-u:\b)";
        let whole = r"(?:(?:\.[0-9]{3}){2,}|(?:\xa0[0-9]{3})+)(?-u:\b)";
        let continental = format!("([0-9]{{1,3}}(?:{with_decimals}|{whole}))");
        let grouped = r"[0-9]{1,3}(?:,[0-9]{3})+(?-u:\b)(?:\.[0-9]+)?|[0-9]{1,3}(?:,[0-9]{3})+[A-Za-z]";
        Regex::new(&format!(r"{sign}(?:{continental}|({grouped}|[0-9]+(?:\.[0-9]+)?|(?-u:\B)\.[0-9]+))")).ok()
    });
    let narrow = |c| match c {
        '０'..='９' | '．' | '－' => char::from_u32(u32::from(c) - 0xFEE0).unwrap_or(c),
        '−' => '-',
        '\u{202f}' | '\u{2009}' => '\u{a0}',
        _ => c,
    };
    let text: String = text.replace("..", "…").replace("….", "…").chars().map(narrow).collect();
    let Some(found) = NUMBER.as_ref().and_then(|regex| regex.captures(&text)) else { return Value::UNDEFINED };
    let part = |group| found.get(group).map_or("", |part| part.as_str());
    let continental = part(2).replace(['.', ' ', '\u{a0}'], "").replace(',', ".");
    let digits = format!("{}{continental}{}", part(1), part(3).replace(|c: char| c == ',' || c.is_alphabetic(), ""));
    (digits.parse::<i64>().map(Value::from))
        .or_else(|_| digits.parse::<i128>().map(Value::from))
        .or_else(|_| digits.parse::<f64>().map(Value::from))
        .unwrap_or_default()
}

fn pad(text: &str, width: usize) -> String {
    match text.strip_prefix('-') {
        Some(digits) => format!("-{digits:0>0$}", width.saturating_sub(1)),
        None => format!("{text:0>width$}"),
    }
}

fn hex(bytes: &[u8]) -> Value {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()
}

/// Takes both alphabets, with or without padding and line breaks.
fn b64decode(text: &str) -> Result<Value, Error> {
    let standard = text.replace(|c: char| c == '=' || c.is_ascii_whitespace(), "").replace('-', "+").replace('_', "/");
    let bytes = STANDARD_NO_PAD.decode(standard).map_err(|_| invalid("the text is not Base64"))?;
    String::from_utf8(bytes).map(Value::from).map_err(|_| invalid("the decoded bytes are not UTF-8 text"))
}

fn join(list: &Value, separator: Option<&str>, named: Kwargs) -> Result<Value, Error> {
    let separator = separator.or(named.get("d")?).unwrap_or_default();
    let attribute: Option<&str> = named.get("attribute")?;
    named.assert_all_used()?;
    let mut out = String::new();
    for (at, element) in value::elements(list)?.into_iter().enumerate() {
        let path = attribute.into_iter().flat_map(|path| path.split('.'));
        let element = path.fold(element, |subject, name| value::attribute(&subject, name));
        let Some(text) = value::text(&element)? else { return Ok(Value::UNDEFINED) };
        out.extend([if at > 0 { separator } else { "" }, &text]);
        value::check_length(out.len())?;
    }
    Ok(out.into())
}

/// Compact, as a browser's scripts write it, and not marked safe.
fn tojson(subject: &Value, indent: Option<u8>, named: Kwargs) -> Result<Value, Error> {
    let Some(data) = value::complete(subject)? else { return Ok(Value::UNDEFINED) };
    let indent = indent.or(named.get("indent")?);
    named.assert_all_used()?;
    Ok(match indent {
        None => value::to_json(&data).into(),
        Some(indent) => builtin::tojson(&data, Some(indent.into()), named)?.as_str().into(),
    })
}

/// Also stands in for a null, or a selection of nothing.
fn default(state: &State, subject: &Value, args: Rest<Value>) -> Result<Value, Error> {
    builtin::default(state, if value::is_missing(subject) { &Value::UNDEFINED } else { subject }, args)
}
