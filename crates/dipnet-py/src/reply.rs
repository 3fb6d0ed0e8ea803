//! Replies and selections. The comments here are their docstrings.

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyList, PyString};

use crate::errors::raise;

/// A server's reply, with its whole body.
#[pyclass(frozen, module = "dipnet")]
pub struct Reply {
    reply: dipnet::Reply,
    /// The URL as it was given, before redirects and `params`.
    #[pyo3(get)]
    asked: Py<PyString>,
}

impl Reply {
    pub fn new(reply: dipnet::Reply, asked: Py<PyString>) -> Self {
        Self { reply, asked }
    }
}

/// Below this many bytes, decoding takes less time than getting the GIL back.
const BRIEF: usize = 32 << 10;

impl Reply {
    fn read<'a, T: Send>(&'a self, py: Python<'_>, view: fn(&'a dipnet::Reply) -> T) -> T {
        if self.reply.bytes().len() < BRIEF { view(&self.reply) } else { py.detach(|| view(&self.reply)) }
    }
}

#[pymethods]
impl Reply {
    /// The HTTP status.
    #[getter]
    fn status(&self) -> u16 {
        self.reply.status()
    }

    /// The URL that answered, after redirects.
    #[getter]
    fn url(&self) -> &str {
        self.reply.url()
    }

    /// The headers, as a mapping that ignores letter case.
    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("dipnet._results")?.call_method1("Headers", (self.reply.headers().collect::<Vec<_>>(),))
    }

    /// The body, after decompression.
    #[getter]
    fn content<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, self.reply.bytes())
    }

    /// The body as text, in the encoding that a BOM, the header, the page or the bytes themselves point to.
    #[getter]
    fn text(&self, py: Python<'_>) -> &str {
        self.read(py, dipnet::Reply::text)
    }

    /// The name that a browser would save it under. It may hold characters that a file system refuses.
    #[getter]
    fn filename(&self) -> String {
        self.reply.filename()
    }

    /// The extension that suits the content, with no dot.
    #[getter]
    fn ext(&self) -> Option<&str> {
        self.reply.ext()
    }

    /// The next page's URL, from the `Link` header.
    #[getter]
    fn next(&self) -> Option<String> {
        self.reply.next()
    }

    /// The page's main content.
    #[getter]
    fn article(&self, py: Python<'_>) -> PyResult<Selection> {
        selection(py.detach(|| self.reply.article()))
    }

    /// The body as JSON, whatever its content type. A BOM and a JSONP wrapper are passed over.
    fn json<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        static LOADS: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        LOADS.import(py, "json", "loads")?.call1((self.read(py, dipnet::Reply::strict_json).map_err(raise)?,))
    }

    /// The nodes that a CSS selector matches.
    fn css(&self, py: Python<'_>, selector: &str) -> PyResult<Selection> {
        selection(py.detach(|| self.reply.css(selector)))
    }

    /// The nodes that an XPath 1.0 expression gives.
    fn xpath(&self, py: Python<'_>, expression: &str) -> PyResult<Selection> {
        selection(py.detach(|| self.reply.xpath(expression)))
    }

    fn __repr__(&self) -> String {
        format!("<Reply {}, {} bytes>", self.reply.status(), self.reply.bytes().len())
    }
}

/// A list of nodes, true when not empty. What is read from the first node is `None` if there is none.
#[pyclass(frozen, sequence, module = "dipnet")]
pub struct Selection(dipnet::Selection);

fn selection(found: Result<dipnet::Selection, dipnet::Error>) -> PyResult<Selection> {
    found.map(Selection).map_err(raise)
}

#[pymethods]
impl Selection {
    /// The first node's text, with white space folded.
    #[getter]
    fn text(&self) -> Option<String> {
        self.0.text()
    }

    /// The first node's text, a line for each block or `<br>`.
    #[getter]
    fn paragraphs(&self) -> Option<String> {
        self.0.paragraphs()
    }

    /// The first node as HTML.
    #[getter]
    fn html(&self) -> Option<String> {
        self.0.html()
    }

    /// The first node as Markdown.
    #[getter]
    fn markdown(&self) -> Option<String> {
        self.0.markdown()
    }

    /// The absolute URL in the first node's `href`, lazy-load attribute, `srcset` or `src`.
    #[getter]
    fn link(&self) -> Option<String> {
        self.0.link()
    }

    /// The first node's element name.
    #[getter]
    fn tag(&self) -> Option<&str> {
        self.0.tag()
    }

    /// Every node's text.
    #[getter]
    fn texts(&self) -> Vec<String> {
        self.0.texts()
    }

    /// Every node's link.
    #[getter]
    fn links(&self) -> Vec<String> {
        self.0.links()
    }

    /// The first node as Scrapy's `get()` gives it.
    fn get(&self) -> Option<String> {
        self.0.get()
    }

    /// Every node as Scrapy's `getall()` gives them.
    fn getall(&self) -> Vec<String> {
        self.0.getall()
    }

    /// An attribute of the first node.
    fn attr(&self, name: &str) -> Option<String> {
        self.0.attr(name)
    }

    /// The nodes below these that a CSS selector matches.
    fn css(&self, selector: &str) -> PyResult<Self> {
        selection(self.0.css(selector))
    }

    /// The nodes that an XPath 1.0 expression gives, starting from these.
    fn xpath(&self, expression: &str) -> PyResult<Self> {
        selection(self.0.xpath(expression))
    }

    /// The same nodes, less what a CSS selector matches inside them.
    fn without(&self, selector: &str) -> PyResult<Self> {
        selection(self.0.without(selector))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__(&self, index: isize) -> PyResult<Self> {
        let at = if index < 0 { self.0.len().checked_add_signed(index) } else { Some(index as usize) };
        at.and_then(|at| self.0.nth(at)).map(Self).ok_or_else(|| PyIndexError::new_err("no such node"))
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        PyList::new(py, self.0.iter().map(Self).collect::<Vec<_>>())?.try_iter()
    }

    fn __repr__(&self) -> String {
        format!("<Selection of {} nodes>", self.0.len())
    }
}
