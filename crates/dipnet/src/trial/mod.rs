//! Trying a job out: a few requests for each step, and nothing written.

mod explain;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use minijinja::Value;
use url::Origin;

use crate::fault::Fault;
use crate::job::{CompiledStep, ExpandError, Input, Made, Plan};
use crate::net::{Call, Net};
use crate::request::Outgoing;
use crate::{Client, Error, FaultKind, Job, Reply};

/// The most requests of a trial, unless more steps than this make requests.
const REQUESTS: usize = 5;
/// The most rows shown for a step, though each of its replies gets one.
const ROWS_SHOWN: usize = 5;
/// The most rows handed to a step. One that makes no request may filter out most of them.
const ROWS_GIVEN: usize = 1000;

/// What a job's steps gave for their first rows. Secrets are hidden in all its text.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Trial {
    /// Each step, after the one whose rows it takes.
    pub steps: Vec<StepTrial>,
    /// Things in the job that look wrong.
    pub warnings: Vec<String>,
}

/// One step's part of a [`Trial`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StepTrial {
    /// The step's name.
    pub name: String,
    /// Its requests; for a step without a `url`, the rows that it was given.
    pub requests: Vec<TriedRequest>,
    /// Its `records` files, each after that key's name.
    pub paths: Vec<(&'static str, String)>,
    /// For what came out empty, what the reply had instead.
    pub hints: Vec<String>,
}

/// One request of a [`Trial`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TriedRequest {
    /// The method and URL, if the step makes requests.
    pub asked: Option<String>,
    /// The body that was sent.
    pub body: String,
    /// The HTTP status, if a reply was read.
    pub status: Option<u16>,
    /// The reply's length.
    pub bytes: u64,
    /// Why it failed, and the cause in words.
    pub failure: Option<(FaultKind, String)>,
    /// How many rows it gave.
    pub row_count: u64,
    /// The first of them.
    pub rows: Vec<TriedRow>,
    /// The next page's URL, or what changes if the URL does not.
    pub next: Option<String>,
    /// The links that `follow` found, before its limits are applied.
    pub links: Vec<String>,
}

/// One row of a [`Trial`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TriedRow {
    /// The fields that the step set, as text; `None` if empty.
    pub fields: Vec<(String, Option<String>)>,
    /// The files that it would `save` or `join`, each after that key's name.
    pub paths: Vec<(&'static str, String)>,
}

impl Client {
    /// Runs each step of `job` on its first rows, and writes nothing.
    ///
    /// It makes five requests at most, or one for each step if there are more, and repeats none that fails.
    pub async fn trial(&self, job: &Job) -> Result<Trial, Error> {
        let net = self.net_for(job)?;
        let mut plan = job.compile(&net.settings)?;
        plan.set_began(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as i64));
        let mut steps_left = plan.steps.iter().filter(|step| step.requests).count();
        let mut trier = Trier { net, plan: &plan, requests_left: REQUESTS.max(steps_left), first_origins: Vec::new() };
        let mut trial = Trial { steps: Vec::new(), warnings: plan.warnings.clone() };

        let first_steps = plan.steps.iter().filter(|step| step.parent.is_none());
        let mut waiting: Vec<_> =
            first_steps.rev().map(|step| (step, vec![Input { index: 1, ..Input::default() }])).collect();
        while let Some((step, given)) = waiting.pop() {
            let allowance = if step.requests { trier.requests_left / steps_left } else { ROWS_GIVEN };
            steps_left -= usize::from(step.requests);
            let (tried, rows) = trier.step(step, &given, allowance).await?;
            trial.steps.push(tried);
            waiting.extend(step.children.iter().rev().map(|&child| (&plan.steps[child], rows.clone())));
        }
        Ok(trial)
    }
}

struct Trier<'a> {
    net: Arc<Net>,
    plan: &'a Plan,
    requests_left: usize,
    /// Where the settings' credentials may go.
    first_origins: Vec<Origin>,
}

/// What one request leaves for the rest of the trial.
#[derive(Default)]
struct Yield {
    reply: Option<Reply>,
    rows: Vec<Input>,
    next: Option<Input>,
    /// The server may have acted on it, so one is enough.
    had_effects: bool,
}

impl Trier<'_> {
    /// Tries a step on at most `allowance` rows, and returns the rows that it made.
    async fn step(
        &mut self,
        step: &CompiledStep,
        given: &[Input],
        allowance: usize,
    ) -> Result<(StepTrial, Vec<Input>), Error> {
        let paths = step.records.iter().map(|records| ("records", self.masked(&records.path))).collect();
        let mut trial = StepTrial { name: step.name.clone(), paths, ..StepTrial::default() };
        let (mut waiting, mut rows, mut first) = (first_inputs(step, given, allowance)?, Vec::new(), None);
        for _ in 0..allowance {
            let Some((input, fault)) = waiting.pop_front() else { break };
            let (mut tried, mut gained) = (TriedRequest::default(), Yield::default());
            let result = match fault {
                Some(fault) => Err(fault),
                None => self.request(step, &input, &mut tried, &mut gained).await,
            };
            let fault = result.err().filter(|fault| !step.ends_chain(&input, fault));
            tried.failure = fault.map(|fault| (fault.kind, self.masked(&fault.message)));
            let shown: usize = trial.requests.iter().map(|request| request.rows.len()).sum();
            tried.rows.truncate(ROWS_SHOWN.saturating_sub(shown).max(step.requests.into()));
            let failures = trial.requests.iter().filter(|request| request.failure.is_some()).count();
            if step.requests
                || trial.requests.is_empty()
                || !tried.rows.is_empty()
                || (tried.failure.is_some() && failures < ROWS_SHOWN)
            {
                trial.requests.push(tried);
            }
            rows.extend(gained.rows.into_iter().take(ROWS_GIVEN - rows.len()));
            waiting.extend(gained.next.map(|next| (next, None)));
            if first.is_none() && (gained.reply.is_some() || !step.requests) {
                first = Some((input, gained.reply));
            }
            if gained.had_effects {
                break;
            }
        }
        if let Some((input, reply)) = first {
            trial.hints = explain::hints(step, &input, reply.as_ref(), &rows)
                .iter()
                .map(|hint| explain::excerpt(&self.plan.mask(hint)))
                .collect();
        }
        Ok((trial, rows))
    }

    async fn request(
        &mut self,
        step: &CompiledStep,
        input: &Input,
        tried: &mut TriedRequest,
        gained: &mut Yield,
    ) -> Result<(), Fault> {
        let request = step.requests.then(|| step.request(input)).transpose()?;
        if let Some(request) = &request {
            tried.asked = Some(format!("{} {}", request.method, self.masked(&step.asked(input, Some(request)))));
            tried.body = self.masked(&String::from_utf8_lossy(&request.body));
            gained.had_effects = !step.idempotent.unwrap_or_else(|| request.method.is_safe());
            let reply = gained.reply.insert(self.send(step, input, request.clone()).await?);
            (tried.status, tried.bytes) = (Some(reply.status()), reply.bytes().len() as u64);
        }
        let reply = gained.reply.as_ref();
        let extracted = step.extract(input, request.as_ref().zip(reply))?;
        tried.row_count = extracted.rows.len() as u64;
        tried.links = extracted.links.iter().map(|link| self.masked(link.as_str())).collect();
        tried.next = extracted.next.as_ref().map(|next| self.next_page(step, request.as_ref(), next));
        gained.next = extracted.next;
        for mut made in extracted.rows.into_iter().take(ROWS_GIVEN) {
            let fields = self.fields(step, input, &made);
            let mut paths: Vec<_> = made.saves.iter().map(|save| ("save", self.masked(&save.path))).collect();
            if let Some(save) = made.saves.first() {
                for row in [&mut made.row, &mut made.own] {
                    row.set("saved".into(), Value::from(save.path.as_str()));
                }
            }
            paths.extend(step.parts(input, reply, &made)?.iter().map(|part| ("join", self.masked(&part.path))));
            tried.rows.push(TriedRow { fields, paths });
            gained.rows.push(Input {
                row: made.row,
                index: made.index,
                base: reply.map(|reply| reply.head().url.clone()).or_else(|| input.base.clone()),
                declared_base: reply.map_or_else(|| input.declared_base.clone(), Reply::declared_base),
                guarded: reply.map_or(input.guarded, |reply| reply.head().public),
                ..Input::default()
            });
        }
        Ok(())
    }

    async fn send(&mut self, step: &CompiledStep, input: &Input, mut request: Outgoing) -> Result<Reply, Fault> {
        if input.base.is_none() {
            self.first_origins.push(request.url.origin());
        }
        request.trusted = self.first_origins.contains(&request.url.origin());
        self.requests_left -= 1;
        let rate = step.rate.map(|rate| (step.version as u64, rate));
        let call =
            Call { charset: step.charset, render: step.render.clone(), retries: Some(0), rate, ..Call::new(request) };
        self.net.call(call).await
    }

    /// How the request for `next` differs from the one `before` it.
    fn next_page(&self, step: &CompiledStep, before: Option<&Outgoing>, next: &Input) -> String {
        let request = step.request(next).ok();
        let Some((before, after)) = before.zip(request.as_ref()).filter(|(before, after)| before.url == after.url)
        else {
            return self.masked(&step.asked(next, request.as_ref()));
        };
        let changes = [
            (before.method != after.method, "another method"),
            (before.body != after.body, "another body"),
            (before.headers != after.headers, "other headers"),
        ];
        let changes: Vec<_> = changes.into_iter().filter_map(|(changed, words)| changed.then_some(words)).collect();
        let mut said = match changes.is_empty() {
            true => "the same request".to_owned(),
            false => format!("the same URL with {}", changes.join(" and ")),
        };
        for (name, value) in next.paging.iter().flat_map(|paging| paging.values.iter()) {
            said += &format!(", {name} = {}", explain::excerpt(&self.masked(&explain::text(value))));
        }
        said
    }

    /// The fields that the step set. One that only passes rows on shows them whole.
    fn fields(&self, step: &CompiledStep, input: &Input, made: &Made) -> Vec<(String, Option<String>)> {
        let is_own = |name: &Arc<str>, value: &Value| {
            step.field_names.contains(name)
                || input.row.get(name) != Some(value)
                || (!step.requests && step.field_names.is_empty())
        };
        let text = |value: &Value| (!explain::is_empty(value)).then(|| self.masked(&explain::text(value)));
        made.row
            .iter()
            .filter(|(name, value)| is_own(name, value) && (!name.starts_with('_') || step.field_names.contains(name)))
            .map(|(name, value)| (name.to_string(), text(value)))
            .collect()
    }

    fn masked(&self, text: &str) -> String {
        self.plan.mask(text).into_owned()
    }
}

/// The first `count` rows that a step takes, after its `input` or `for`.
fn first_inputs(step: &CompiledStep, given: &[Input], count: usize) -> Result<VecDeque<(Input, Option<Fault>)>, Error> {
    let mut inputs = VecDeque::new();
    for input in given {
        match step.expands.then(|| step.expand(input)) {
            None => inputs.push_back((input.clone(), None)),
            Some(Ok(expansion)) => inputs.extend(expansion.take(count - inputs.len())),
            Some(Err(ExpandError::Failed(fault))) => inputs.push_back((input.clone(), Some(fault))),
            Some(Err(ExpandError::Fatal(error))) => return Err(error),
        }
        if inputs.len() >= count {
            break;
        }
    }
    Ok(inputs)
}
