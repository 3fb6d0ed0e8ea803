//! Hiding a job's secrets in text that is shown or reported.

use std::borrow::Cow;
use std::fmt::Write;

use encoding_rs::{Encoding, UTF_8};

use crate::extract::step::percent_encoded;

const MASK: &str = "***";
/// Hiding anything shorter would garble reports more than it would protect.
const SHORTEST: usize = 3;

/// Each secret in each form that it takes in a request, or in a reply that repeats it; the longest first.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    /// `charsets` are those in which queries and forms are sent.
    pub fn new(texts: impl Iterator<Item = String>, charsets: &[&'static Encoding]) -> Self {
        let mut forms = Vec::new();
        for text in texts.filter(|text| text.len() >= SHORTEST) {
            let json = serde_json::Value::from(text.as_str()).to_string();
            let quoted = &json[1..json.len() - 1];
            for charset in charsets.iter().copied().chain([UTF_8]) {
                let (bytes, quoted) = (charset.encode(&text).0, charset.encode(quoted).0);
                let (encoded, form) = (percent_encoded(&bytes), url::form_urlencoded::byte_serialize(&bytes).collect());
                forms.extend([encoded.replace("%2F", "/"), encoded, form, percent_encoded(&quoted)]);
            }
            for quoted in [quoted.to_owned(), escape_beyond_ascii(quoted)] {
                forms.extend([quoted.replace('/', "\\/"), quoted]);
            }
            forms.extend([quick_xml::escape::escape(&text).into_owned(), text]);
        }
        forms.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        forms.dedup();
        Self(forms)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mask<'a>(&self, text: Cow<'a, str>) -> Cow<'a, str> {
        let whole = self
            .0
            .iter()
            .fold(text, |text, secret| if text.contains(secret) { text.replace(secret, MASK).into() } else { text });
        if self.is_empty() || !whole.contains('…') {
            return whole;
        }
        whole.split_inclusive('…').map(|piece| self.mask_cut(piece)).collect::<String>().into()
    }

    /// An excerpt may have been cut inside a secret.
    fn mask_cut<'a>(&self, piece: &'a str) -> Cow<'a, str> {
        let Some(excerpt) = piece.strip_suffix('…') else { return piece.into() };
        let starts = self.0.iter().flat_map(|secret| (SHORTEST..secret.len()).filter_map(|end| secret.get(..end)));
        let before = starts.filter_map(|start| excerpt.strip_suffix(start)).min_by_key(|before| before.len());
        before.map_or(piece.into(), |before| format!("{before}{MASK}…").into())
    }
}

/// As PHP and Python write JSON.
fn escape_beyond_ascii(text: &str) -> String {
    text.encode_utf16().fold(String::new(), |mut escaped, unit| {
        let _ = if unit < 128 { escaped.write_char(char::from(unit as u8)) } else { write!(escaped, "\\u{unit:04x}") };
        escaped
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_however_it_is_written_or_cut() {
        let secrets = Secrets::new(["k3y/口令&9".to_owned()].into_iter(), &[encoding_rs::GBK]);
        for (text, shown) in [
            ("bad k3y/口令&9.", "bad ***."),
            ("?k=k3y%2F%E5%8F%A3%E4%BB%A4%269", "?k=***"),
            ("?k=k3y%2F%BF%DA%C1%EE%269", "?k=***"),
            (r#"{"k":"k3y\/\u53e3\u4ee4&9"}"#, r#"{"k":"***"}"#),
            ("<b>k3y/口令&amp;9</b>", "<b>***</b>"),
            ("it begins: bad k3y/口… and so on…", "it begins: bad ***… and so on…"),
        ] {
            assert_eq!(secrets.mask(text.into()), shown);
        }
    }
}
