//! A request as the scripted server received it.

use std::io::{self, BufRead};
use std::time::Instant;

/// A request that arrived.
#[derive(Clone, Debug)]
pub struct Seen {
    /// `GET`, `POST` and so on.
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    /// The target up to any `?`, as sent.
    pub path: String,
    /// Names and values, as sent.
    pub headers: Vec<(String, String)>,
    /// As many bytes as `Content-Length` declared.
    pub body: Vec<u8>,
    /// When it arrived.
    pub at: Instant,
    /// How many times this target has been asked for, from 1.
    pub attempt: usize,
    /// The number of its connection, from 1.
    pub connection: usize,
    /// Its number on that connection, from 1.
    pub turn: usize,
}

impl Seen {
    /// The first header of that name, in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The decoded value of a query parameter.
    pub fn query(&self, name: &str) -> Option<String> {
        crate::parameter(self.target.split_once('?')?.1.as_bytes(), name)
    }

    /// The decoded value of a field of a posted form.
    pub fn form(&self, name: &str) -> Option<String> {
        crate::parameter(&self.body, name)
    }

    /// The next request, or `None` once the client has closed.
    pub(super) fn read(reader: &mut impl BufRead, connection: usize, turn: usize) -> io::Result<Option<Self>> {
        // A TLS greeting has no line end to wait for.
        if !reader.fill_buf()?.first().is_some_and(u8::is_ascii_alphabetic) {
            return Ok(None);
        }
        let first = line(reader)?;
        let mut words = first.split(' ').map(str::to_owned);
        let (Some(method), Some(target)) = (words.next(), words.next()) else { return Ok(None) };
        let mut headers = Vec::new();
        while let Some((name, value)) = line(reader)?.split_once(':') {
            headers.push((name.to_owned(), value.trim().to_owned()));
        }
        let path = target.split('?').next().unwrap_or_default().to_owned();
        let at = Instant::now();
        let mut seen = Self { method, target, path, headers, body: Vec::new(), at, attempt: 1, connection, turn };
        seen.body = vec![0; seen.header("Content-Length").and_then(|length| length.parse().ok()).unwrap_or(0)];
        reader.read_exact(&mut seen.body)?;
        Ok(Some(seen))
    }
}

fn line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    if reader.read_until(b'\n', &mut line)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(String::from_utf8_lossy(&line).trim_end().to_owned())
}
