//! Where a job was written, and messages that point there with file, line and caret.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use unicode_width::UnicodeWidthStr;

use crate::extract::expr::Flaw;
use crate::suggest::{closest, did_you_mean, lookalike};
use crate::{Error, Settings};

#[derive(Clone, Default)]
pub(super) struct Origin {
    pub path: Option<PathBuf>,
    /// Empty for a job that was built in code.
    pub text: Arc<str>,
}

impl Origin {
    pub fn name(&self) -> String {
        self.path.as_ref().map_or_else(|| "the job".to_owned(), |path| path.display().to_string())
    }

    /// A path that the job names, which is relative to its file.
    pub fn beside(&self, path: impl AsRef<std::path::Path>) -> PathBuf {
        self.path
            .as_ref()
            .and_then(|file| file.parent())
            .map_or_else(|| path.as_ref().into(), |folder| folder.join(&path))
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text[..self.text.floor_char_boundary(offset)].matches('\n').count() + 1
    }

    pub fn error_at(&self, span: Range<usize>, message: &str, hint: Option<String>) -> Error {
        let line = self.line_at(span.start);
        Error::Usage(format!("{}, line {line}: {message}{}", self.name(), excerpt(&self.text, span, Some(line), hint)))
    }

    /// The error for TOML that does not parse, or does not have the shape of a job.
    pub fn unreadable(&self, cause: &toml::de::Error) -> Error {
        let (message, hint) = explain(cause.message());
        let Some(span) = cause.span() else { return Error::Usage(format!("{}: {message}", self.name())) };
        let start = self.text[..self.text.floor_char_boundary(span.start)].rfind('\n').map_or(0, |end| end + 1);
        let line = self.text[start..].lines().next().unwrap_or_default();
        let offset = self.text.floor_char_boundary(span.start) - start;
        self.error_at(span, &message, hint.or_else(|| syntax_hint(&message, line, offset)))
    }
}

/// The likely cause of a TOML error at `offset` of `line`.
fn syntax_hint(message: &str, line: &str, offset: usize) -> Option<String> {
    let (key, rest) = (line.split(['"', '\'', '#']).next()?, line.get(offset..)?.split('#').next()?);
    let in_open_text = || lookalike(line).filter(|_| line.matches('"').count() % 2 == 1);
    let typed = lookalike(key).or_else(|| lookalike(rest).filter(|(at, _)| *at == 0)).or_else(in_open_text);
    Some(match typed {
        _ if message.contains("escape") || message.contains("unicode") => {
            "between double quotes a backslash is written twice; between '''three single quotes''', once".into()
        }
        Some((_, hint)) => hint,
        None if message.contains("unquoted key") => "put such a key in quotes, as in fields.\"标题\" = \"…\"".into(),
        None if key.trim_start().starts_with("form") && message.contains("expected a map") => {
            "did you mean `from`? A form is a table, as in form.user = \"me\"".into()
        }
        None if key.trim_start().starts_with("follow") && message.contains("invalid type") => {
            "name the links, as in follow = \"css('a').links\"".into()
        }
        None if message.contains("a step") => "a step begins with its name, as in [step.page]".into(),
        None if message.contains("expected") && line.matches('"').count() > 2 => {
            "between double quotes, quote with single ones, as in \"css('h1').text\"".into()
        }
        None => return None,
    })
}

/// Splits serde's words for an unknown key into a message and a suggestion.
pub(super) fn explain(message: &str) -> (String, Option<String>) {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(typed) = quoted.next().filter(|_| message.starts_with("unknown field")) else {
        return (message.trim().replace("missing field", "missing key").replace("struct StepSpec", "a step"), None);
    };
    let choices: Vec<&str> = quoted.collect();
    let (at_top, in_step) = (choices.contains(&"step"), choices.contains(&"each"));
    let hint = match typed {
        _ if (at_top || in_step) && Settings::NAMES.contains(&typed) => "it belongs under [settings]".into(),
        _ if at_top && closest(typed, choices.iter().copied()).is_none() => {
            "a step's keys go under [step.NAME], and values of your own under [vars]".into()
        }
        "params" if in_step => "did you mean `query`?".into(),
        "data" if in_step => "did you mean `form` or `json`?".into(),
        "encoding" if in_step => "did you mean `charset`?".into(),
        "if" | "filter" if in_step => "did you mean `where`?".into(),
        _ => did_you_mean(typed, choices),
    };
    (format!("unknown key `{typed}`"), Some(hint))
}

/// The line of `text` that holds `span`, a caret under that, and the hint.
fn excerpt(text: &str, span: Range<usize>, number: Option<usize>, hint: Option<String>) -> String {
    let at = text.floor_char_boundary(span.start);
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    let marked = &text[at..text.floor_char_boundary(span.end.min(start + line.len())).max(at)];
    let (indent, carets) =
        (" ".repeat(text[start..at].replace('\t', "    ").width()), "^".repeat(marked.width().max(1)));
    let (number, line) = (number.map_or(String::new(), |number| number.to_string()), line.replace('\t', "    "));
    let (gutter, hint) = (" ".repeat(number.len()), hint.map_or(String::new(), |hint| format!("\n  {hint}")));
    format!("\n  {number} | {line}\n  {gutter} | {indent}{carets}{hint}")
}

/// A key in a job, such as `step.chapter.save.path`.
#[derive(Clone)]
pub(super) struct Place<'a> {
    origin: &'a Origin,
    keys: Vec<String>,
    value: Option<&'a DeValue<'a>>,
    /// Of this key and its value or, where they are not written out, of the nearest above.
    spans: Option<(Range<usize>, Range<usize>)>,
}

impl<'a> Place<'a> {
    pub fn document(origin: &'a Origin) -> Option<DeValue<'a>> {
        DeTable::parse(&origin.text).ok().map(|table| DeValue::Table(table.into_inner()))
    }

    pub fn top(origin: &'a Origin, document: Option<&'a DeValue<'a>>) -> Self {
        Self { origin, keys: Vec::new(), value: document, spans: None }
    }

    pub fn key(&self, name: &str) -> Self {
        let found = self
            .value
            .and_then(DeValue::as_table)
            .and_then(|table| table.iter().find(|(key, _)| key.get_ref() == name));
        let spans = found.map(|(key, value)| (key.span(), value.span())).or_else(|| self.spans.clone());
        let keys = self.keys.iter().cloned().chain([name.to_owned()]).collect();
        Self { origin: self.origin, keys, value: found.map(|(_, value)| value.get_ref()), spans }
    }

    /// An element of a list; or this same place, if the one value was written without a list.
    pub fn item(&self, index: usize) -> Self {
        match self.value.and_then(DeValue::as_array).and_then(|items| items.get(index)) {
            Some(item) => {
                Self { value: Some(Spanned::get_ref(item)), spans: Some((item.span(), item.span())), ..self.clone() }
            }
            None => self.clone(),
        }
    }

    /// How a fault at run time names this key.
    pub fn site(&self) -> Arc<str> {
        let key = self.keys.get(2..).unwrap_or(&self.keys).join(".");
        match &self.spans {
            Some((span, _)) => format!("{key} (line {})", self.origin.line_at(span.start)).into(),
            None => key.into(),
        }
    }

    /// A mistake in having this key here.
    pub fn misplaced(&self, message: &str, hint: impl Into<Option<String>>) -> Error {
        self.error(self.spans.clone().map(|(key, _)| key), message, hint.into())
    }

    /// A mistake in this key's value.
    pub fn wrong(&self, message: &str, hint: impl Into<Option<String>>) -> Error {
        self.error(self.spans.clone().map(|(_, value)| value), message, hint.into())
    }

    /// A mistake inside `text`, the expression or template that is this key's value.
    pub fn flawed(&self, text: &str, flaw: Flaw) -> Error {
        let Some((_, span)) = self.spans.clone() else {
            return Error::Usage(format!(
                "{}: {}{}",
                self.site(),
                flaw.message,
                excerpt(text, flaw.at, None, flaw.hint)
            ));
        };
        // With escapes in the string, the flawed part is looked for on its own.
        let (written, part) = (&self.origin.text[span.clone()], text.get(flaw.at.clone()).unwrap_or(text));
        let start = written.find(text).map(|start| start + flaw.at.start).or_else(|| written.find(part));
        let span = start.map_or(span.clone(), |start| span.start + start..span.start + start + part.len());
        self.origin.error_at(span, &flaw.message, flaw.hint)
    }

    fn error(&self, span: Option<Range<usize>>, message: &str, hint: Option<String>) -> Error {
        // A fault that was found ahead of its time already names its key and line.
        let message = message.strip_prefix(&format!("{}: ", self.site())).unwrap_or(message);
        match span {
            Some(span) => self.origin.error_at(span, message, hint),
            None => Error::Usage(format!(
                "{}: {message}{}",
                self.site(),
                hint.map_or(String::new(), |hint| format!("; {hint}"))
            )),
        }
    }
}
