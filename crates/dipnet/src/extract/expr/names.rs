//! Which names an expression may read, which it does read, and what to suggest for a wrong one.

use std::sync::Arc;

use crate::Selection;
use crate::suggest::{closest, did_you_mean};

/// The names that neither a var nor a field may have.
pub(crate) const RESERVED: [&str; 8] = ["row", "json", "css", "xpath", "reply", "it", "index", "now"];
pub(super) const FUNCTIONS: [&str; 5] = ["css", "xpath", "now", "range", "dict"];

/// The names that exist at one place in a job.
#[derive(Clone, Default)]
pub(crate) struct Known {
    pub vars: Vec<Arc<str>>,
    pub fields: Vec<Arc<str>>,
    /// The rows may have further fields, which only the data will tell.
    pub open: bool,
    /// Fields that the step makes, but not by this point.
    pub later: Vec<Arc<str>>,
    /// The fields of other steps, each with its step.
    pub elsewhere: Vec<(String, String)>,
    /// Why there is no reply to read here, if there is none.
    pub no_reply: Option<&'static str>,
    /// Whether there is an `it`, and if so whether it is sure to be a selection.
    pub it: Option<bool>,
}

impl Known {
    pub fn has_field(&self, name: &str) -> bool {
        self.open || self.fields.iter().any(|field| &**field == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.has_field(name) || self.vars.iter().any(|var| &**var == name)
    }

    /// Whether `name` is a var that no field named in the job or in a list's header hides.
    pub fn is_var(&self, name: &str) -> bool {
        self.vars.iter().any(|var| &**var == name) && !self.fields.iter().any(|field| &**field == name)
    }

    pub fn add(&mut self, name: &Arc<str>) {
        if !self.fields.contains(name) {
            self.fields.push(name.clone());
        }
    }

    /// What to do about a `name` that does not exist here.
    pub fn hint(&self, name: &str) -> String {
        if self.later.iter().any(|field| &**field == name) {
            return format!(
                "the field `{name}` is not made yet here: the order is the request, `ok`, `each`, `fields` as written, `save`, `join`"
            );
        }
        if let Some((_, step)) = self.elsewhere.iter().find(|(field, _)| field == name) {
            return format!("step `{step}` makes it: take its rows with from = \"{step}\"");
        }
        if matches!(name, "null" | "nil" | "undefined") {
            return "write `none`".into();
        }
        let own = || self.fields.iter().chain(&self.vars).map(|name| &**name);
        if let Some(near) = closest(name, own().chain(RESERVED).filter(|name| *name != "it" || self.it.is_some())) {
            let plain = near.chars().all(|c| c.is_alphanumeric() || c == '_');
            return if plain { format!("did you mean `{near}`?") } else { format!("did you mean `row['{near}']`?") };
        }
        let names = own().collect::<Vec<_>>().join(", ");
        let listed = if names.is_empty() { "there are no vars or fields here" } else { "the names here are " };
        format!("{listed}{names}; a plain text needs quotes of its own, as in '{name}'")
    }
}

/// What an expression reads.
#[derive(Clone, Default)]
pub(crate) struct Uses {
    /// Vars and fields.
    pub names: Vec<Arc<str>>,
    /// All of `row`.
    pub row: bool,
    pub index: bool,
    pub now: bool,
    /// The reply, or an element of `each`.
    pub reply: bool,
    /// More of the reply than its head and first bytes.
    pub body: bool,
}

impl Uses {
    pub fn add_name(&mut self, name: &Arc<str>) {
        if !self.names.contains(name) {
            self.names.push(name.clone());
        }
    }

    pub fn add(&mut self, other: &Uses) {
        other.names.iter().for_each(|name| self.add_name(name));
        self.row |= other.row;
        self.index |= other.index;
        self.now |= other.now;
        self.reply |= other.reply;
        self.body |= other.body;
    }

    /// Whether the value is the same for every row of the job, and known before the pass begins.
    pub fn is_fixed(&self, known: &Known) -> bool {
        !(self.row || self.index || self.now || self.reply) && self.names.iter().all(|name| known.is_var(name))
    }
}

/// The form to use for a method or attribute that Python, JavaScript or Scrapy would have.
pub(super) fn member_hint(name: &str) -> String {
    let form = match name {
        "strip" | "trim" => "| trim",
        "get" | "extract_first" | "get_text" | "innerText" | "textContent" | "string" => ".text` or `| default(…)",
        "getall" | "extract" => ".texts",
        "href" | "src" | "url" => ".link",
        "attrib" | "attrs" | "getAttribute" => ".attr('name')",
        "select" | "find" | "find_all" | "querySelector" | "querySelectorAll" => ".css('…')",
        "len" | "length" | "size" | "count" => "| length",
        "startswith" | "startsWith" => "is startingwith(…)",
        "endswith" | "endsWith" => "is endingwith(…)",
        "zfill" => "| pad(WIDTH)",
        "keys" => "| list",
        "values" => "| items | map('last')",
        _ if Selection::ATTRIBUTES.contains(&name) => return format!("write `.{name}` with no parentheses"),
        _ if Selection::METHODS.contains(&name) => return format!("write `.{name}('…')`"),
        _ if super::filters::NAMES.split(' ').any(|filter| filter == name) => {
            return format!("write it as a filter: `| {name}`");
        }
        _ => return did_you_mean(name, Selection::ATTRIBUTES.into_iter().chain(Selection::METHODS)),
    };
    format!("write `{form}`")
}
