//! A loopback web site to practise dipnet on.

mod range;
pub mod scripted;

/// The decoded value of `name` in a query or a form.
fn parameter(pairs: &[u8], name: &str) -> Option<String> {
    url::form_urlencoded::parse(pairs).find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
}
