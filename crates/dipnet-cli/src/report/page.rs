//! The report as one HTML page, which holds no script and loads nothing.

use std::cmp::Reverse;

use dipnet::{Cause, Summary};

use super::chart::{Layer, stacked};
use super::timeline::{Slice, Timeline, Traffic, top_of_class};
use crate::{summary, text};

/// How every report page begins, by which one is known again.
pub const OPENING: &str = "<!doctype html><meta charset=\"utf-8\"><meta name=\"generator\" content=\"dipnet report\">";

const HOSTS_CHARTED: usize = 8;
const HOSTS_LISTED: usize = 50;
const EXAMPLES_LISTED: usize = 10;
const FULL_WIDTH: f64 = 1000.0;
const HALF_WIDTH: f64 = 490.0;
const LEGEND: &str = "<span class=\"key ok\">ok</span><span class=\"key refused\">refused</span>\
                      <span class=\"key failed\">failed</span>";

pub fn render(timeline: &Timeline, summary: &Summary) -> String {
    let title = summary::tally(summary::counts(summary));
    let state = if summary.interrupted { "stopped" } else { "finished" };
    let (style, figures, hosts) = (include_str!("page.css"), figures(&timeline.all, summary), hosts(timeline));
    let rate = rate_chart(timeline, &timeline.all, FULL_WIDTH);
    let in_flight = timeline.all.slices.iter().map(|slice| slice.busy.div_duration_f64(timeline.slice)).collect();
    let in_flight = over_time(timeline, &[("plain", in_flight)], HALF_WIDTH);
    let latencies = latency_chart(&timeline.all);
    let failures: String = summary.causes.iter().map(failures).collect();
    let failures = if failures.is_empty() { "<p>None.</p>" } else { &failures };
    format!(
        r#"{OPENING}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<title>dipnet: {title}</title>
<style>{style}</style>
<h1>dipnet {state}: {title}</h1>
<dl>{figures}</dl>
<section><h2>Attempts a second {LEGEND}</h2>{rate}</section>
<div class="pair">
<section><h2>Requests in flight</h2>{in_flight}</section>
<section><h2>Attempts by latency</h2>{latencies}</section>
</div>
<section><h2>Hosts</h2>{hosts}</section>
<section><h2>Failures by cause</h2>{failures}</section>
"#
    )
}

/// Text from outside, made fit to stand between tags.
fn escaped(text: &str) -> String {
    text::brief(text, 300).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn figures(all: &Traffic, summary: &Summary) -> String {
    let total = all.total();
    [
        ("time", text::span(summary.elapsed)),
        ("received", text::size(summary.bytes)),
        ("attempts", text::number(total.attempts())),
        ("refused", format!("{:.1}%", 100.0 * total.refused as f64 / total.attempts().max(1) as f64)),
        ("median latency", text::span(all.latency(0.5))),
        ("99% within", text::span(all.latency(0.99))),
    ]
    .map(|(name, figure)| format!("<div><dt>{name}</dt><dd>{figure}</dd></div>"))
    .concat()
}

fn over_time(timeline: &Timeline, layers: &[Layer], width: f64) -> String {
    let label = |n| if n == 0 { "0".to_owned() } else { text::span(timeline.slice * n as u32) };
    stacked(layers, timeline.all.slices.len(), width, label)
}

fn rate_chart(timeline: &Timeline, traffic: &Traffic, width: f64) -> String {
    let rates = |count: fn(&Slice) -> u64| {
        traffic.slices.iter().map(|slice| count(slice) as f64 / timeline.slice.as_secs_f64()).collect()
    };
    let layers = [("ok", rates(|s| s.ok)), ("refused", rates(|s| s.refused)), ("failed", rates(|s| s.failed))];
    over_time(timeline, &layers, width)
}

fn latency_chart(traffic: &Traffic) -> String {
    let first = traffic.latencies.iter().position(|&count| count > 0).unwrap_or(0);
    let counts: Vec<_> = traffic.latencies[first..].iter().map(|&count| count as f64).collect();
    let columns = counts.len();
    stacked(&[("plain", counts)], columns, HALF_WIDTH, |n| text::span(top_of_class((first + n).saturating_sub(1))))
}

fn hosts(timeline: &Timeline) -> String {
    let mut hosts: Vec<_> = timeline.hosts.iter().map(|(name, traffic)| (name, traffic, traffic.total())).collect();
    hosts.sort_by_key(|(name, _, total)| (Reverse((total.refused, total.attempts())), *name));
    hosts.truncate(HOSTS_LISTED);

    let mut html = String::from("<table><tr><th>host<th>attempts<th>ok<th>refused<th>failed<th>median<th>99% within");
    for (name, traffic, total) in &hosts {
        let counts = [total.attempts(), total.ok, total.refused, total.failed].map(text::number);
        let times = [0.5, 0.99].map(|share| text::span(traffic.latency(share)));
        html += &format!("<tr><td>{}<td>{}<td>{}", escaped(name), counts.join("<td>"), times.join("<td>"));
    }
    html += "</table>";
    let unlisted = timeline.all.total().attempts() - hosts.iter().map(|(.., total)| total.attempts()).sum::<u64>();
    if unlisted > 0 {
        html += &format!("<p>And {} not listed here.</p>", text::counted(unlisted, "attempt"));
    }
    // A lone host's chart is the one at the top of the page.
    if hosts.len() > 1 {
        html += "<div class=\"pair\">";
        for (name, traffic, _) in hosts.iter().take(HOSTS_CHARTED) {
            let chart = rate_chart(timeline, traffic, HALF_WIDTH);
            html += &format!("<div><h3>{}, attempts a second</h3>{chart}</div>", escaped(name));
        }
        html += "</div>";
    }
    html
}

fn failures(cause: &Cause) -> String {
    let mut html = format!("<h3>{}</h3><ul>", summary::title(cause.kind, cause.status, cause.count));
    for example in cause.examples.iter().take(EXAMPLES_LISTED) {
        let message = escaped(example.message.as_deref().unwrap_or_default());
        html += &format!("<li><code>{}</code> {message}</li>", escaped(&example.url));
    }
    let advice = summary::advice(cause.kind, cause.status).map(|advice| format!("<p>Hint: {}.</p>", escaped(advice)));
    html + "</ul>" + &advice.unwrap_or_default()
}
