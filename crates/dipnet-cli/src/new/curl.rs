//! The request that a curl command makes.

use clap::Parser;
use clap::error::ContextKind;

use super::words;

/// Headers about the browser's own connection and cache. Copied, they would break a request or empty its reply.
const NOT_COPIED: [&str; 11] = [
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "priority",
    "range",
    "te",
    "transfer-encoding",
];

/// The options that browsers and API manuals write.
#[derive(Parser)]
#[command(disable_help_flag = true, args_override_self = true)]
struct Curl {
    address: Option<String>,
    #[arg(long)]
    url: Option<String>,
    #[arg(short = 'X', long)]
    request: Option<String>,
    #[arg(short = 'H', long)]
    header: Vec<String>,
    #[arg(short = 'b', long, allow_hyphen_values = true)]
    cookie: Option<String>,
    #[arg(short = 'A', long)]
    user_agent: Option<String>,
    #[arg(short = 'e', long)]
    referer: Option<String>,
    #[arg(short, long)]
    user: Option<String>,
    #[arg(short, long, aliases = ["data-binary", "data-ascii"], allow_hyphen_values = true)]
    data: Vec<String>,
    #[arg(long, allow_hyphen_values = true)]
    data_raw: Vec<String>,
    #[arg(long)]
    json: Option<String>,
    #[arg(short = 'G', long)]
    get: bool,
    #[arg(short = 'I', long)]
    head: bool,
    #[arg(short = 'k', long)]
    insecure: bool,
    #[arg(short, long)]
    globoff: bool,
    /// What dipnet does anyway, and what only concerns curl's output.
    #[arg(long = "compressed", short = 'L', short_aliases = ['s', 'S', 'i', 'v', 'f'])]
    #[arg(aliases = ["location", "silent", "show-error", "include", "verbose", "fail", "http1.1", "http2"])]
    _ignored: bool,
}

pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    /// `user:password`.
    pub login: Option<String>,
    pub insecure: bool,
}

impl Request {
    pub fn parse(command: &str) -> Result<Self, String> {
        let words = words::split(command)?;
        if !words.first().is_some_and(|program| program == "curl" || program == "curl.exe") {
            return Err("this is no curl command; in the browser's network panel, choose \"Copy as cURL\"".into());
        }
        // clap's own message would repeat the command, and any cookie in it.
        let curl = Curl::try_parse_from(words).map_err(|error| match error.get(ContextKind::InvalidArg) {
            Some(option) if option.to_string().starts_with('-') => {
                format!("curl's option {option} cannot be turned into a job; leave it out, and edit the job instead")
            }
            _ => "the text holds more than one request, or lost its quotes; copy one, for `dipnet new --curl -`".into(),
        })?;
        let names_a_file = curl.data.iter().chain(&curl.json).any(|data| data.starts_with('@'))
            || curl.cookie.as_ref().is_some_and(|cookie| !cookie.contains('='));
        if names_a_file {
            return Err("the curl command reads a file; put its content in the command, or use --cookies later".into());
        }

        let mut url = curl.url.or(curl.address).ok_or("the curl command has no URL")?;
        if !curl.globoff {
            url = ['[', ']', '{', '}'].iter().fold(url, |url, c| url.replace(&format!("\\{c}"), &c.to_string()));
        }
        if !url.contains("://") {
            url.insert_str(0, "http://");
        }
        let is_json = curl.json.is_some();
        let data = [curl.data, curl.data_raw, Vec::from_iter(curl.json)].concat();
        let mut body = (!data.is_empty()).then(|| data.join("&"));
        if let Some(query) = body.take_if(|_| curl.get) {
            url = format!("{url}{}{query}", if url.contains('?') { '&' } else { '?' });
        }

        let mut headers = headers(&curl.header);
        let content_type = if is_json { "application/json" } else { "application/x-www-form-urlencoded" };
        for (name, value) in [
            ("Cookie", curl.cookie),
            ("User-Agent", curl.user_agent),
            ("Referer", curl.referer),
            ("Content-Type", body.as_ref().map(|_| content_type.to_owned())),
        ] {
            if !headers.iter().any(|(known, _)| known.eq_ignore_ascii_case(name)) {
                headers.extend(value.map(|value| (name.to_owned(), value)));
            }
        }
        let usual_method = match body {
            _ if curl.head => "HEAD",
            Some(_) => "POST",
            None => "GET",
        };
        let method = curl.request.unwrap_or_else(|| usual_method.to_owned());
        Ok(Self { method, url, headers, body, login: curl.user, insecure: curl.insecure })
    }
}

/// Names and values, each name once.
fn headers(lines: &[String]) -> Vec<(String, String)> {
    let mut headers = Vec::<(String, String)>::new();
    // `Name;` is curl's way to write an empty value.
    for (name, value) in lines.iter().filter_map(|line| line.split_once([':', ';'])) {
        let (name, value, lower) = (name.trim(), value.trim(), name.trim().to_lowercase());
        if name.is_empty() || NOT_COPIED.contains(&lower.as_str()) {
            continue;
        }
        match headers.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, known)) => *known += &format!("{} {value}", if lower == "cookie" { ';' } else { ',' }),
            None => headers.push((name.to_owned(), value.to_owned())),
        }
    }
    headers
}
