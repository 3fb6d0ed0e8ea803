//! Writes a job file that repeats a copied request.

use super::curl::Request;

/// A name that holds one of these is taken for a secret's.
const SECRET_WORDS: [&str; 12] = [
    "cookie",
    "authoriz",
    "-auth-",
    "token",
    "secret",
    "passw",
    "session",
    "csrf",
    "xsrf",
    "apikey",
    "-key-",
    "signature",
];

pub struct Draft {
    pub text: String,
    /// The names of what the text holds that should not be shared.
    pub secrets: Vec<String>,
}

pub fn draft(request: &Request) -> Draft {
    let (mut vars, mut headers, mut secrets) = (String::new(), String::new(), Vec::new());
    let mut secret_var = |name: &str, value: &str| {
        let mut var: String =
            name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' }).collect();
        while var.starts_with(|c: char| c.is_ascii_digit()) || secrets.contains(&var) {
            var.insert_str(0, "x_");
        }
        vars += &format!(
            "{var} = {} # A secret: better \"\" here, and set DIPNET_VAR_{}.\n",
            quoted(value),
            var.to_uppercase()
        );
        secrets.push(var.clone());
        var
    };
    for (name, value) in &request.headers {
        let value = if is_secret(name) { format!("{{{{ {} }}}}", secret_var(name, value)) } else { literal(value) };
        let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        headers += &format!("{} = {}\n", if is_bare { name.clone() } else { quoted(name) }, quoted(&value));
    }
    if let Some(login) = &request.login
        && !request.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
    {
        headers += &format!("Authorization = \"Basic {{{{ {} | b64encode }}}}\"\n", secret_var("login", login));
    }

    let mut step = String::new();
    let method = Some(&request.method).filter(|method| *method != "GET");
    for (key, value) in [("url", Some(&request.url)), ("method", method), ("body", request.body.as_ref())] {
        let Some(value) = value else { continue };
        let found = secret_names(value);
        let remark =
            if found.is_empty() { String::new() } else { format!(" # May hold a secret: {}.", found.join(", ")) };
        step += &format!("{key} = {}{remark}\n", quoted(&literal(value)));
        secrets.extend(found.into_iter().map(str::to_owned));
    }
    step += "# Say what to take from the reply. `dipnet try` shows the result, and what is there if it is empty.\n\
             # each = \"json.items\"            # or \"css('li.item')\"\n\
             # fields.title = \"it.title\"      # or \"it.css('h2').text\"\n\
             fields.text = \"reply.text\"\n\
             records = \"rows.jsonl\"\n";

    let settings = if request.insecure { "insecure = true # Certificates are not verified.\n" } else { "" };
    let mut text = String::from("# Made from a curl command.\n");
    for (table, entries) in
        [("vars", &*vars), ("settings", settings), ("step.page", &step), ("step.page.headers", &headers)]
    {
        if !entries.is_empty() {
            text += &format!("\n[{table}]\n{entries}");
        }
    }
    Draft { text, secrets }
}

fn is_secret(name: &str) -> bool {
    let name = format!("-{}-", name.to_lowercase().replace('_', "-"));
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// The names of the parameters and JSON keys in `text` that look like secrets.
fn secret_names(text: &str) -> Vec<&str> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let before_values = text.match_indices(['=', ':']).map(|(at, _)| text[..at].trim_end_matches('"'));
    let mut names: Vec<_> = before_values
        .filter_map(|before| before.rsplit(|c| !is_in_name(c)).next())
        .filter(|name| is_secret(name))
        .collect();
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    names.extend(authority.filter(|authority| authority.contains('@')).map(|_| "the URL's password"));
    names.dedup();
    names
}

/// A template that gives exactly `text`.
fn literal(text: &str) -> String {
    let mut template = String::new();
    for (at, c) in text.char_indices() {
        match c {
            '{' if text[at + 1..].starts_with(['{', '%', '#']) => template += "{{ '{' | safe }}",
            c => template.push(c),
        }
    }
    template
}

/// A TOML string on one line.
fn quoted(text: &str) -> String {
    if text.contains(['"', '\\']) && !text.contains(|c: char| c == '\'' || c.is_control()) {
        return format!("'{text}'");
    }
    // JSON's escapes are TOML's too.
    let mut line = Vec::new();
    crate::lines::write_line(&text, &mut line);
    String::from_utf8_lossy(&line).trim_end().to_owned()
}
