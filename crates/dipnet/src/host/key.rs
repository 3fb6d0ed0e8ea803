//! What counts as one host.

use std::fmt;

use smallvec::SmallVec;
use url::Url;

/// A host's name and port. Most names are held inline, since a key is made for every request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostKey {
    name: SmallVec<[u8; 40]>,
    port: u16,
}

impl HostKey {
    pub fn of(url: &Url) -> Self {
        let name = url.host_str().unwrap_or_default();
        Self { name: SmallVec::from_slice(name.as_bytes()), port: url.port_or_known_default().unwrap_or(0) }
    }
}

impl fmt::Display for HostKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", String::from_utf8_lossy(&self.name), self.port)
    }
}
