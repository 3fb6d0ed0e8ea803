//! Writes Markdown lazily: breaks, markers and emphasis wait for the next word, so empty elements leave no trace.

use crate::render::text::fold;
use crate::tree::Id;

/// Lists and quotations deeper than this are not indented further.
const MAX_CONTAINERS: usize = 16;

/// A link around several lines is repeated on each, unless its target is longer than this.
const MAX_REPEATED_TARGET: usize = 300;

/// What is owed between the output so far and the next word.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Break {
    #[default]
    None,
    Space,
    /// A `<br>` inside a paragraph.
    Hard,
    Line,
    Paragraph,
}

/// A list item or a quotation.
struct Container {
    element: Id,
    marker: String,
    is_begun: bool,
}

/// Emphasis or a link, which is closed at the end of a line and opened again on the next.
struct Span {
    element: Id,
    opening: &'static str,
    closing: String,
    is_begun: bool,
}

#[derive(Default)]
pub(super) struct Writer {
    out: String,
    owed: Break,
    containers: Vec<Container>,
    spans: Vec<Span>,
    /// The heading that is open, and its level.
    heading: Option<(Id, usize)>,
    is_cell: bool,
    /// Where the current line's content starts.
    line_start: usize,
    /// Where the last code span's closing backtick ends.
    code_end: usize,
    /// The opening of the span that was closed last, and where its closing ends.
    last_span: (&'static str, usize),
}

impl Writer {
    pub fn for_cell() -> Self {
        Self { is_cell: true, ..Self::default() }
    }

    pub fn finish(self) -> String {
        self.out
    }

    pub fn is_one_line(&self) -> bool {
        self.is_cell || self.heading.is_some()
    }

    pub fn owe(&mut self, wanted: Break) {
        let is_fresh = self.containers.last().is_some_and(|container| !container.is_begun);
        let in_heading = self.heading.is_some();
        if !is_fresh {
            self.owed = self.owed.max(if in_heading { wanted.min(Break::Space) } else { wanted });
        }
    }

    pub fn line_break(&mut self) {
        self.owe(if self.owed == Break::Hard { Break::Paragraph } else { Break::Hard });
    }

    /// Keeps a list tight although its items hold paragraphs.
    pub fn end_item(&mut self) {
        if self.heading.is_none() && self.line_start < self.out.len() {
            self.owed = Break::Line;
        }
    }

    pub fn open_container(&mut self, element: Id, before: Break, marker: String) {
        self.owe(before);
        if self.containers.len() < MAX_CONTAINERS && !self.is_one_line() {
            self.containers.push(Container { element, marker, is_begun: false });
        }
    }

    pub fn open_heading(&mut self, element: Id, level: usize) {
        self.owe(Break::Paragraph);
        if !self.is_one_line() {
            self.heading = Some((element, level));
        }
    }

    pub fn open_span(&mut self, element: Id, opening: &'static str, closing: String) {
        if self.spans.iter().all(|span| span.opening != opening) {
            self.spans.push(Span { element, opening, closing, is_begun: false });
        }
    }

    /// Ends whatever `element` opened.
    pub fn close(&mut self, element: Id) {
        if let Some(span) = self.spans.pop_if(|span| span.element == element).filter(|span| span.is_begun) {
            self.out += &span.closing;
            self.last_span = (span.opening, self.out.len());
        }
        self.containers.pop_if(|container| container.element == element);
        self.heading.take_if(|(heading, _)| *heading == element);
    }

    /// Pays the break that is owed, and starts the line if it is a new one.
    fn begin(&mut self) {
        let owed = std::mem::take(&mut self.owed);
        if !self.out.is_empty() {
            if owed <= Break::Space || self.is_cell {
                return self.out.push_str(["", " ", "<br>"][(owed as usize).min(2)]);
            }
            for span in self.spans.iter_mut().rev().filter(|span| span.is_begun) {
                self.out += &span.closing;
                span.is_begun = false;
            }
            self.spans.retain(|span| span.closing.len() <= MAX_REPEATED_TARGET);
            self.out.push_str(if owed == Break::Hard { "  \n" } else { "\n" });
            if owed == Break::Paragraph {
                self.indent(false);
                self.out.truncate(self.out.trim_end_matches(' ').len());
                self.out.push('\n');
            }
        }
        self.indent(true);
        if let Some((_, level)) = self.heading {
            self.out.extend([&"######"[..level], " "]);
        }
        self.line_start = self.out.len();
    }

    fn indent(&mut self, with_new_markers: bool) {
        for container in self.containers.iter_mut().filter(|container| container.is_begun || with_new_markers) {
            if container.is_begun && container.marker != "> " {
                self.out.extend(std::iter::repeat_n(' ', container.marker.len()));
            } else {
                self.out += &container.marker;
            }
            container.is_begun = true;
        }
    }

    fn begin_inline(&mut self) {
        self.begin();
        for span in self.spans.iter_mut().filter(|span| !span.is_begun) {
            if span.opening == "[" && self.out.ends_with('!') {
                self.out.insert(self.out.len() - 1, '\\');
            }
            if span.opening != "[" && self.last_span == (span.opening, self.out.len()) {
                // `**a****b**` would not be read as two spans.
                self.out.truncate(self.out.len() - span.opening.len());
                self.last_span = ("", 0);
            } else {
                self.out += span.opening;
            }
            span.is_begun = true;
        }
    }

    pub fn text(&mut self, text: &str) {
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.owe(Break::Space);
            }
            if !word.is_empty() {
                self.begin_inline();
                self.escape(word);
            }
        }
    }

    /// Appends text so that none of it is read as markup.
    fn escape(&mut self, text: &str) {
        for (at, character) in text.char_indices() {
            let (line, rest) = (&self.out[self.line_start..], &text[at + character.len_utf8()..]);
            let is_markup = match character {
                '\\' | '*' | '`' | '[' | ']' | '<' | '|' | '~' => true,
                '_' => !(line.ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric)),
                '&' => rest.is_empty() && !line.ends_with(' ') || rest.bytes().take(34).any(|byte| byte == b';'),
                '#' => line.is_empty() || self.heading.is_some() && line.ends_with(' '),
                '>' | '-' | '+' | '=' => line.is_empty() && !self.is_cell,
                '.' | ')' => {
                    rest.is_empty()
                        && !self.is_one_line()
                        && (1..10).contains(&line.len())
                        && line.bytes().all(|byte| byte.is_ascii_digit())
                }
                _ => false,
            };
            self.out.extend(is_markup.then_some('\\').into_iter().chain([character]));
        }
    }

    pub fn image(&mut self, description: &str, target: &str) {
        self.begin_inline();
        self.out.push_str("![");
        self.escape(&fold(description));
        self.out.extend(["](", target, ")"]);
    }

    /// A code span. Spaces at its ends go outside it.
    pub fn code(&mut self, spaced: &str) {
        let code = spaced.trim();
        self.text(&spaced[..spaced.len() - spaced.trim_start().len()]);
        if code.is_empty() {
            return;
        }
        self.begin_inline();
        let code = if self.is_cell { code.replace('|', "\\|") } else { code.into() };
        let follows_code = self.code_end == self.out.len() && self.code_end > 0;
        if code.contains('`') {
            let fence = fence_for(&code, 1);
            self.out.extend([if follows_code { " " } else { "" }, &fence, " ", &code, " ", &fence]);
        } else if follows_code && !self.out.ends_with("``") {
            // Two spans side by side would run their backticks together.
            self.out.insert_str(self.code_end - 1, &code);
        } else {
            self.out.extend([if follows_code { " `" } else { "`" }, &code, "`"]);
        }
        self.code_end = self.out.len();
        self.text(&spaced[spaced.trim_end().len()..]);
    }

    pub fn code_block(&mut self, code: &str, language: &str) {
        if self.is_one_line() {
            self.code(&format!(" {} ", fold(code)));
        } else if !code.is_empty() {
            let fence = fence_for(code, 3);
            self.lines([&*format!("{fence}{language}")].into_iter().chain(code.split(['\n', '\r'])).chain([&*fence]));
        }
    }

    pub fn rule(&mut self) {
        if !self.is_one_line() {
            self.lines(["* * *"].into_iter());
        }
    }

    /// A block of lines that are Markdown already.
    pub fn lines<'a>(&mut self, lines: impl Iterator<Item = &'a str>) {
        self.owe(Break::Paragraph);
        for line in lines {
            self.begin();
            self.out += line;
            self.owed = Break::Line;
        }
        self.owed = Break::Paragraph;
    }
}

/// More backticks than stand together anywhere in `code`.
fn fence_for(code: &str, least: usize) -> String {
    let longest = code.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}
