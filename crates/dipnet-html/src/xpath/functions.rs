//! XPath 1.0's functions, and a few that people know from Scrapy and from later versions.

use std::borrow::Cow;

use foldhash::HashSet;

use super::syntax::Expr;
use super::value::Value;
use super::{Context, Evaluator};
use crate::query::{Item, local_part};

use crate::tree::{Kind, ROOT};

macro_rules! functions {
    ($($function:ident $name:literal $least:literal..=$most:literal,)+) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum Function { $($function,)+ }
        /// Each function's name, and the least and the most arguments that it takes.
        const SIGNATURES: &[(&str, Function, usize, usize)] = &[$(($name, Function::$function, $least, $most),)+];
    };
}

functions! {
    Last "last" 0..=0, Position "position" 0..=0, Count "count" 1..=1, Id "id" 1..=1,
    LocalName "local-name" 0..=1, NamespaceUri "namespace-uri" 0..=1, Name "name" 0..=1,
    String "string" 0..=1, Concat "concat" 2..=64, StartsWith "starts-with" 2..=2, Contains "contains" 2..=2,
    SubstringBefore "substring-before" 2..=2, SubstringAfter "substring-after" 2..=2, Substring "substring" 2..=3,
    StringLength "string-length" 0..=1, NormalizeSpace "normalize-space" 0..=1, Translate "translate" 3..=3,
    Boolean "boolean" 1..=1, Not "not" 1..=1, True "true" 0..=0, False "false" 0..=0, Lang "lang" 1..=1,
    Number "number" 0..=1, Sum "sum" 1..=1, Floor "floor" 1..=1, Ceiling "ceiling" 1..=1, Round "round" 1..=1,
    EndsWith "ends-with" 2..=2, LowerCase "lower-case" 1..=1, UpperCase "upper-case" 1..=1, HasClass "has-class" 1..=64,
}

impl Function {
    /// The function of that name, if it takes these arguments.
    pub fn find(name: &str, arguments: &[Expr]) -> Result<Self, String> {
        let Some(&(_, function, least, most)) = SIGNATURES.iter().find(|(known, ..)| *known == name) else {
            let advice = match name {
                "matches" | "replace" | "re:test" | "re:match" | "re:replace" => {
                    "use contains(), or the `re` filter on `.text`"
                }
                "string-join" => "write `.texts | join(' ')` after the selection",
                _ => "check its spelling",
            };
            return Err(format!("XPath 1.0 has no function {name}(); {advice}"));
        };
        if !(least..=most).contains(&arguments.len()) {
            let count = if least == most { least.to_string() } else { format!("{least} to {most}") };
            return Err(format!("{name}() takes {count} argument{}", if most == 1 { "" } else { "s" }));
        }
        let takes_nodes =
            matches!(function, Self::Count | Self::Sum | Self::Name | Self::LocalName | Self::NamespaceUri);
        if takes_nodes && !arguments.iter().all(Expr::is_nodes) {
            return Err(format!("{name}() takes a path"));
        }
        Ok(function)
    }

    pub fn gives_number(self) -> bool {
        use Function::{Ceiling, Count, Floor, Last, Number, Position, Round, StringLength, Sum};
        matches!(self, Last | Position | Count | StringLength | Number | Sum | Floor | Ceiling | Round)
    }
}

/// Halves go up, also below zero.
fn round(number: f64) -> f64 {
    if number - number.floor() >= 0.5 { number.ceil() } else { number.floor() }
}

impl<'a> Evaluator<'a> {
    pub(super) fn call(&self, function: Function, arguments: &'a [Expr], context: Context) -> Value<'a> {
        let value = |index: usize| match arguments.get(index) {
            Some(argument) => self.evaluate(argument, context),
            None => Value::Nodes(vec![context.item]),
        };
        let text = |index| self.text(value(index));
        let number = |index| self.number(value(index));
        let node = || value(0).into_nodes().first().copied();
        let made = |text: String| Value::Text(text.into());
        match function {
            Function::Last => Value::Number(context.size as f64),
            Function::Position => Value::Number(context.position as f64),
            Function::Count => Value::Number(value(0).into_nodes().len() as f64),
            Function::Id => Value::Nodes(self.with_ids(value(0))),
            Function::Name => Value::Text(node().map(|item| self.name(item)).unwrap_or_default()),
            Function::LocalName => made(node().map(|item| local_part(&self.name(item)).into()).unwrap_or_default()),
            Function::NamespaceUri => Value::Text(node().and_then(|item| self.namespace(item)).unwrap_or_default()),
            Function::String => Value::Text(text(0)),
            Function::Concat => made((0..arguments.len()).map(text).collect()),
            Function::StartsWith => Value::Boolean(text(0).starts_with(&*text(1))),
            Function::EndsWith => Value::Boolean(text(0).ends_with(&*text(1))),
            Function::Contains => Value::Boolean(text(0).contains(&*text(1))),
            Function::SubstringBefore => made(text(0).split_once(&*text(1)).unwrap_or_default().0.into()),
            Function::SubstringAfter => made(text(0).split_once(&*text(1)).unwrap_or_default().1.into()),
            Function::Substring => {
                let start = round(number(1));
                let end = if arguments.len() > 2 { start + round(number(2)) } else { f64::INFINITY };
                let whole = text(0);
                made(
                    whole
                        .chars()
                        .zip(1..)
                        .filter(|&(_, at)| (start..end).contains(&f64::from(at)))
                        .map(|(kept, _)| kept)
                        .collect(),
                )
            }
            Function::StringLength => Value::Number(text(0).chars().count() as f64),
            Function::NormalizeSpace => made(text(0).split_ascii_whitespace().collect::<Vec<_>>().join(" ")),
            Function::Translate => {
                let (whole, from, to) = (text(0), text(1), text(2));
                let translate =
                    |old| from.chars().position(|each| each == old).map_or(Some(old), |index| to.chars().nth(index));
                let affordable = self.budget.spend(whole.len().saturating_mul(from.len()) / 16);
                made(whole.chars().take_while(|_| affordable).filter_map(translate).collect())
            }
            Function::LowerCase => made(text(0).to_lowercase()),
            Function::UpperCase => made(text(0).to_uppercase()),
            Function::Boolean => Value::Boolean(value(0).is_true()),
            Function::Not => Value::Boolean(!value(0).is_true()),
            Function::True => Value::Boolean(true),
            Function::False => Value::Boolean(false),
            Function::Lang => Value::Boolean(crate::query::is_in_language(self.tree, context.item.id, &text(0))),
            Function::HasClass => {
                let classes = self.tree.attribute(context.item.id, "class").unwrap_or_default();
                let has = |wanted: Cow<str>| classes.split_ascii_whitespace().any(|class| class == wanted);
                Value::Boolean((0..arguments.len()).map(text).all(has))
            }
            Function::Number => Value::Number(number(0)),
            Function::Sum => Value::Number(self.numbers(value(0)).into_iter().sum()),
            Function::Floor => Value::Number(number(0).floor()),
            Function::Ceiling => Value::Number(number(0).ceil()),
            Function::Round => Value::Number(round(number(0))),
        }
    }

    fn with_ids(&self, ids: Value<'a>) -> Vec<Item> {
        let texts = match ids {
            Value::Nodes(items) => items.into_iter().map(|item| self.string_value(item)).collect(),
            _ => vec![self.text(ids)],
        };
        let mut wanted: HashSet<&str> = texts.iter().flat_map(|text| text.split_ascii_whitespace()).collect();
        let nodes = self.tree.descendants(ROOT).take_while(|_| self.budget.spend(1));
        nodes
            .filter(|&id| self.tree.attribute(id, "id").is_some_and(|value| wanted.remove(&*value)))
            .map(Item::node)
            .collect()
    }

    fn name(&self, item: Item) -> Cow<'a, str> {
        let attribute = item.as_attribute(self.tree);
        attribute.map_or(self.tree.name(item.id).into(), |attribute| self.tree.attribute_name(item.id, attribute.name))
    }

    fn namespace(&self, item: Item) -> Option<Cow<'a, str>> {
        let declaration = match (self.name(item).split_once(':'), self.tree.node(item.id).kind) {
            (Some(("xml", _)), _) => return Some("http://www.w3.org/XML/1998/namespace".into()),
            (Some((prefix, _)), _) => format!("xmlns:{prefix}"),
            _ if item.attribute.is_some() => return None,
            (None, Kind::Html) => return Some(crate::parse::XHTML.into()),
            (None, Kind::Svg) => return Some("http://www.w3.org/2000/svg".into()),
            (None, Kind::MathMl) => return Some("http://www.w3.org/1998/Math/MathML".into()),
            (None, Kind::Xml) => "xmlns".into(),
            _ => return None,
        };
        self.tree.inherited(item.id, &[&declaration])
    }
}
