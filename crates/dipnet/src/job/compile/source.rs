//! Compiling where a step's rows come from: `input`, `for` and a command's URLs.

use super::step::StepCompiler;
use super::{check_plain, new_name};
use crate::Error;
use crate::extract::expr::{Context, Sink, Uses};
use crate::extract::step::Input;
use crate::job::command::Given;
use crate::job::expand::{Loop, Rows, Source};
use crate::job::list::{List, UrlColumn};
use crate::suggest::did_you_mean;

impl StepCompiler<'_> {
    pub fn source(&mut self, given: Option<Given>) -> Result<Source, Error> {
        let (input, unused) = (Input::default(), &mut Uses::default());
        let context = Context::new(self.globals, &input);
        let rows = match (given, &self.spec.input) {
            (Some(given), _) => {
                self.digest.push(given.arguments());
                self.known.add(&given.column);
                given.list.iter().for_each(|list| self.note_list(list));
                Some(Rows::Command(given))
            }
            (None, Some(path)) => {
                let place = self.place.key("input");
                let path = self.location(path, &place, unused)?;
                if path.uses.is_fixed(&self.known) {
                    let path =
                        path.render_filled(&context, Sink::Text).map_err(|fault| place.wrong(&fault.message, None))?;
                    let path = if path == "-" { path.into() } else { self.job.origin.beside(path) };
                    let list = List::open(&path, UrlColumn::NotNeeded)
                        .map_err(|error| place.wrong(&error.to_string(), None))?;
                    self.note_list(&list);
                    Some(Rows::List(list))
                } else {
                    self.known.open = true;
                    Some(Rows::ListAt(path, self.job.origin.clone()))
                }
            }
            (None, None) => None,
        };
        let mut loops = Vec::new();
        for (name, data) in &self.spec.r#for {
            let place = self.place.key("for").key(name);
            let each = match data.as_object() {
                Some(range) => {
                    if let Some(key) = range.keys().find(|key| !["from", "to", "by"].contains(&key.as_str())) {
                        return Err(place
                            .key(key)
                            .misplaced(&format!("unknown key `{key}`"), did_you_mean(key, ["from", "to", "by"])));
                    }
                    if !range.contains_key("to") {
                        return Err(place.wrong("a range needs `to`", "write it as { from = 1, to = 20 }".to_owned()));
                    }
                    let [from, to, by] = ["from", "to", "by"]
                        .map(|key| self.expr_or_constant(range.get(key).unwrap_or(&1.into()), &place.key(key), unused));
                    Loop::Range(Box::new([from?, to?, by?]))
                }
                None if data.is_number() || data.as_str().is_some_and(is_dotted_range) => {
                    let hint = "name the values, and give a list or a range, as in for.page = { from = 1, to = 20 }";
                    return Err(place.wrong("this is neither a list nor a range", hint.to_owned()));
                }
                None => {
                    let hint = "list the parts that differ, and put them into `url`";
                    data.is_array().then(|| check_plain(data, &self.known, &place, hint)).transpose()?;
                    Loop::Values(self.expr_or_constant(data, &place, unused)?)
                }
            };
            if each.exprs().iter().all(|expr| expr.uses.is_fixed(&self.known) && !self.known.open) {
                each.values(&context).map(drop).map_err(|fault| place.wrong(&fault.message, None))?;
            }
            let name = new_name(name, &place)?;
            self.known.add(&name);
            loops.push((name, each));
        }
        Ok(Source { globals: self.globals.clone(), rows, loops })
    }

    fn note_list(&mut self, list: &List) {
        self.digest.push(list.digest());
        self.known.open |= list.columns().is_none();
        list.columns().into_iter().flatten().for_each(|column| self.known.add(column));
    }
}

/// `1..20`, which an expression would read as an index into `1.0`.
fn is_dotted_range(text: &str) -> bool {
    text.split_once("..").is_some_and(|(from, _)| from.trim().parse::<i64>().is_ok())
}
