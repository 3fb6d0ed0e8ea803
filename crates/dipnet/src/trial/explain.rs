//! Says where an expression that gave nothing lost its way, and what was there instead.

use minijinja::Value;
use minijinja::value::ValueKind;

use crate::extract::expr::{Context, Expr, Field, Known, Problem, value};
use crate::job::{CompiledStep, Input};
use crate::{Reply, Selection};

const NAMES_LISTED: usize = 12;
const NODES_LOOKED_AT: usize = 2000;
const LONGEST_HINT: usize = 400;

/// Evaluates an expression as the step would, or says why it cannot.
type Probe<'a> = &'a dyn Fn(&str) -> Result<Value, String>;

/// A sentence for each of the step's expressions that gave nothing. `rows` are all that the step made.
pub(super) fn hints(step: &CompiledStep, input: &Input, reply: Option<&Reply>, rows: &[Input]) -> Vec<String> {
    let form = &step.form;
    let context = Context { reply, ..Context::new(&step.globals, input) };
    let is_true = |expr: &Expr, context: &Context| expr.try_eval(context).is_ok_and(|found| found.is_true());
    if let Some(ok) = form.ok.as_ref().filter(|ok| rows.is_empty() && !is_true(ok, &context)) {
        return vec![hint("ok is false", ok, &context)];
    }
    let mut elements = Vec::new();
    if let Some(each) = &form.each {
        let list = each.try_eval(&context).ok().filter(value::is_list);
        elements = list.and_then(|list| value::elements(&list).ok()).unwrap_or_default();
        if elements.is_empty() {
            return Vec::from_iter(rows.is_empty().then(|| hint("each gave no rows", each, &context)));
        }
    }
    let is_kept = |it: &&Value| form.filter.iter().all(|filter| is_true(filter, &Context { it: Some(it), ..context }));
    let context = Context { it: elements.iter().find(is_kept).or(elements.first()), ..context };

    let spread = form.spread.as_ref().and_then(|spread| spread.try_eval(&context).ok()).unwrap_or_default();
    let mut own: Vec<Field> = value::entries(&spread).map(|(name, found)| (name.to_string().into(), found)).collect();
    let mut hints = Vec::new();
    for (name, field) in &form.fields {
        let context = Context { own: &own, ..context };
        let found = field.try_eval(&context).unwrap_or_default();
        if is_empty(&found) && rows.iter().all(|made| made.row.get(name).is_none_or(is_empty)) {
            hints.push(hint(&format!("{name} is empty"), field, &context));
        }
        own.push((name.clone(), found));
    }
    let context = Context { own: &own, ..context };
    let filter = form.filter.iter().filter(|filter| rows.is_empty() && !is_true(filter, &context));
    hints.extend(filter.map(|filter| hint("where kept no row", filter, &context)));
    hints
}

fn hint(verdict: &str, expr: &Expr, context: &Context) -> String {
    let known = Known { open: true, it: context.it.map(|_| false), ..Known::default() };
    let probe = |text: &str| {
        let part = Expr::parse(text, &known, expr.site.clone()).map_err(|flaw| flaw.message)?;
        part.try_eval(context).map_err(|(Problem::Unreadable(why) | Problem::Invalid(why))| why)
    };
    let whole = || match context.it {
        Some(it) => Some(describe("it", it)),
        None => context.reply.map(|reply| describe("the reply", &Value::from(reply.text()))),
    };
    match what_was_there(expr.written.trim(), &probe).or_else(whole) {
        Some(instead) => format!("{verdict}: {instead}"),
        None => verdict.to_owned(),
    }
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value.as_str() {
        Some(text) => text.trim().is_empty(),
        None => !value.is_true() && !matches!(value.kind(), ValueKind::Bool | ValueKind::Number),
    }
}

/// A string as it is, and any other value as JSON.
pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value::to_json(value), str::to_owned)
}

/// Follows a chain such as `json.a[0].b | f` or `css('p').text` to its first link that gives nothing.
fn what_was_there(source: &str, probe: Probe<'_>) -> Option<String> {
    let mut last_good: Option<(&str, Value)> = None;
    for end in cuts(source, |c| ".[|".contains(c) || c.is_whitespace()).into_iter().chain([source.len()]) {
        let chain = source[..end].trim_end();
        // Half an operation or filter is no link.
        let value = match probe(chain) {
            Err(_) if last_good.is_some() && end < source.len() => continue,
            value => value,
        };
        if let Ok(value) = &value
            && !is_empty(value)
        {
            last_good = Some((chain, value.clone()));
            continue;
        }
        let base = last_good.as_ref().map_or("", |(base, _)| base);
        return match (selector_call(&chain[base.len()..]), last_good, value) {
            (Some((function, selector)), ..) => Some(nearest_match(base, function, selector, probe)),
            (None, _, Ok(value)) if matches!(value.kind(), ValueKind::Seq | ValueKind::String) => {
                Some(describe(chain, &value))
            }
            (None, Some((base, had)), _) => {
                Some(format!("`{}` finds nothing; {}", chain[base.len()..].trim(), describe(base, &had)))
            }
            (None, None, value) => value.err(),
        };
    }
    last_good.filter(|(_, value)| value.kind() != ValueKind::Bool).map(|(chain, value)| describe(chain, &value))
}

/// Where `text` has a wanted character outside all quotes and brackets, its start aside.
fn cuts(text: &str, wanted: impl Fn(char) -> bool) -> Vec<usize> {
    let (mut cuts, mut depth, mut quote, mut escaped) = (Vec::new(), 0, None, false);
    for (at, c) in text.char_indices() {
        if at > 0 && depth == 0 && quote.is_none() && !escaped && wanted(c) {
            cuts.push(at);
        }
        match c {
            _ if escaped => {}
            '\'' | '"' if quote.is_none() => quote = Some(c),
            _ if quote.is_some() => quote = quote.filter(|&open| open != c),
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
        escaped = c == '\\' && !escaped;
    }
    cuts
}

/// The function and the quoted selector of a link such as `.css('p')`.
fn selector_call(link: &str) -> Option<(&str, &str)> {
    let (function, argument) = link.trim_start_matches('.').strip_suffix(')')?.split_once('(')?;
    let argument = argument.trim();
    let is_literal =
        argument.len() > 2 && ['\'', '"'].iter().any(|&q| argument.starts_with(q) && argument.ends_with(q));
    (is_literal && matches!(function, "css" | "xpath")).then_some((function, argument))
}

/// Finds the longest start of a selector that matches below `base`, and says what is under it.
fn nearest_match(base: &str, function: &str, quoted: &str, probe: Probe<'_>) -> String {
    let (quote, selector) = (&quoted[..1], &quoted[1..quoted.len() - 1]);
    let owner = if base.is_empty() { String::new() } else { format!("{base}.") };
    let select = |call: String| probe(&format!("{owner}{call}")).ok().filter(Value::is_true);
    let marks = if function == "css" { " >+~.#[:" } else { "/[" };
    for cut in cuts(selector, |c| marks.contains(c)).into_iter().rev() {
        let start = selector[..cut].trim_end();
        let Some(found) = select(format!("{function}({quote}{start}{quote})")).filter(|_| start != "/") else {
            continue;
        };
        let Some(nodes) = found.downcast_object_ref::<Selection>() else { continue };
        let rest = &selector[start.len()..];
        let goes_down = rest.starts_with([' ', '>', '/']);
        let there = match nodes.css("*") {
            Ok(below) if goes_down && !below.is_empty() => format!("under it: {}", tags(&below, rest)),
            _ if goes_down => describe("it", &found),
            _ => format!("it finds: {}", tags(nodes, rest)),
        };
        return format!("`{selector}` matches nothing, but `{start}` matches {}; {there}", nodes.len());
    }
    let all = select(format!("css('{}')", if base.is_empty() { "body *" } else { "*" }))
        .or_else(|| select("css('*')".into()));
    let there = match all.as_ref().and_then(Value::downcast_object_ref::<Selection>) {
        Some(nodes) => format!("{} has: {}", if base.is_empty() { "the page" } else { base }, tags(nodes, selector)),
        None => probe(base).map(|value| describe(base, &value)).unwrap_or_default(),
    };
    format!("`{selector}` matches nothing; {there}")
}

/// The kinds of element among `nodes`, as selectors, those most like `wanted` first.
fn tags(nodes: &Selection, wanted: &str) -> String {
    let mut kinds = Vec::new();
    for node in nodes.iter().take(NODES_LOOKED_AT) {
        let mut kind = node.tag().unwrap_or_default().to_owned();
        for (attribute, mark) in [("id", '#'), ("class", '.')] {
            kind.extend(
                node.attr(attribute).unwrap_or_default().split_whitespace().take(3).map(|name| format!("{mark}{name}")),
            );
        }
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    listed(kinds, Some(wanted))
}

fn listed(mut names: Vec<String>, wanted: Option<&str>) -> String {
    if let Some(wanted) = wanted.filter(|_| names.len() > NAMES_LISTED) {
        names.sort_by_cached_key(|name| ((1.0 - strsim::sorensen_dice(name, wanted)) * 1000.0) as u32);
    }
    let shown = if wanted.is_some() { NAMES_LISTED } else { 3 * NAMES_LISTED };
    let more = if names.len() > shown { format!(" and {} more", names.len() - shown) } else { String::new() };
    names.truncate(shown);
    names.join(", ") + &more
}

fn describe(name: &str, value: &Value) -> String {
    if let Some(nodes) = value.downcast_object_ref::<Selection>() {
        return format!("{name} is {}", nodes.html().unwrap_or_default());
    }
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Map if value.is_true() => {
            format!("{name} has the keys {}", listed(items().map(|key| text(&key)).collect(), None))
        }
        ValueKind::Seq if value.is_true() => {
            let first = describe(&format!("{name}[0]"), &items().next().unwrap_or_default());
            format!("{name} is a list of {}, and {first}", items().count())
        }
        ValueKind::String => format!("{name} is the text \"{}\"", text(value)),
        _ => format!("{name} is {}", text(value)),
    }
}

/// A hint on one line, cut short. Secrets are hidden first, since half of one would not be known again.
pub(super) fn excerpt(text: &str) -> String {
    let start: String = text.trim().chars().take(LONGEST_HINT).collect();
    let more = if start.len() < text.trim().len() { "…" } else { "" };
    start.split_whitespace().collect::<Vec<_>>().join(" ") + more
}
