//! A selection as a value in expressions.

use std::fmt;
use std::sync::Arc;

use dipnet_html::Scalar;
use minijinja::value::{Enumerator, Kwargs, Object, ObjectRepr, from_args};
use minijinja::{Error, ErrorKind, State, Value};

use super::Selection;

const MAX_LIST_BYTES: usize = 128 << 20;

impl Selection {
    /// What expressions can read of a selection.
    pub(crate) const ATTRIBUTES: [&str; 10] =
        ["text", "paragraphs", "html", "markdown", "link", "texts", "links", "tag", "attrib", "parsed"];
    /// What expressions can call on a selection.
    pub(crate) const METHODS: [&str; 8] =
        ["css", "xpath", "without", "attr", "get", "getall", "extract_first", "extract"];

    /// The selection that a list of one document's nodes amounts to, such as a slice or what `select` kept.
    pub(crate) fn gather(list: &Value) -> Option<Self> {
        let mut elements = list.try_iter().ok()?;
        let mut nodes = elements.next()?.downcast_object_ref::<Self>()?.nodes.clone();
        let appended =
            |element: Value| element.downcast_object_ref::<Self>().is_some_and(|more| nodes.append(&more.nodes));
        elements.all(appended).then_some(Self { nodes, is_element: false })
    }

    /// A text from each node. Nested nodes repeat their text, so the list can be far larger than the page.
    fn list(&self, read: fn(&Self) -> Option<String>) -> Result<Value, Error> {
        let mut room = MAX_LIST_BYTES;
        let texts = self.iter().filter_map(|node| read(&node)).map(|text| {
            room = room.checked_sub(text.len())?;
            Some(Value::from(text))
        });
        texts.collect::<Option<Vec<_>>>().map(Value::from).ok_or_else(|| {
            let message = format!("the nodes' texts come to over {} MiB; select fewer nodes", MAX_LIST_BYTES >> 20);
            Error::new(ErrorKind::InvalidOperation, message)
        })
    }
}

impl Object for Selection {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.is_element { ObjectRepr::Plain } else { ObjectRepr::Seq }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        if let Some(name) = key.as_str() {
            return self.get_value_by_str(name);
        }
        let index = isize::try_from(key.as_i64()?).ok()?;
        let start = if index < 0 { self.len() } else { 0 };
        self.nth(start.checked_add_signed(index)?).map(Selection::into_value)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        match name {
            "text" => self.text().map(Value::from),
            "paragraphs" => self.paragraphs().map(Value::from),
            "html" => self.html().map(Value::from),
            "markdown" => self.markdown().map(Value::from),
            "link" => self.link().map(Value::from),
            "tag" => self.tag().map(Value::from),
            "texts" => Some(self.list(Selection::text).unwrap_or_else(Value::from)),
            "links" => Some(self.list(Selection::link).unwrap_or_else(Value::from)),
            "attrib" => Some(Value::from_pairs(self.nodes.attrs())),
            "parsed" => Some(found(self.parsed()).unwrap_or_else(Value::from)),
            _ => None,
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.len())
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.nodes.scalar().map_or(!self.is_empty(), Scalar::is_true)
    }

    fn call_method(self: &Arc<Self>, _: &mut State<'_, '_>, method: &str, args: &[Value]) -> Result<Value, Error> {
        let argument = || from_args(args).map(|(text,): (&str,)| text);
        match method {
            "css" => found(self.css(argument()?)),
            "xpath" => found(self.xpath(argument()?)),
            "without" => found(self.without(argument()?)),
            "attr" => Ok(self.attr(argument()?).map(Value::from).unwrap_or_default()),
            "get" | "extract_first" => {
                let (default, named): (Option<Value>, Kwargs) = from_args(args)?;
                let default = default.or(named.get("default")?);
                named.assert_all_used()?;
                Ok(self.get().map(Value::from).or(default).unwrap_or_default())
            }
            "extract" if self.is_element => Ok(self.get().map(Value::from).unwrap_or_default()),
            "getall" | "extract" => self.list(Selection::get),
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }

    fn render(self: &Arc<Self>, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text().unwrap_or_default())
    }
}

fn found(selection: Result<Selection, crate::Error>) -> Result<Value, Error> {
    selection.map(Selection::into_value).map_err(|cause| Error::new(ErrorKind::InvalidOperation, cause.to_string()))
}
