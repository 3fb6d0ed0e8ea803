//! HTML and XML trees with CSS and XPath selection, for dipnet.
//!
//! ```
//! use dipnet_html::Selection;
//!
//! let url = url::Url::parse("https://example.com/books/")?;
//! let page = Selection::parse_html("<ul><li><a href=1.html>One</a><li>Two", url.into(), encoding_rs::UTF_8)?;
//! assert_eq!(page.css("li")?.texts(), ["One", "Two"]);
//! assert_eq!(page.css("li a")?.links()[0].as_str(), "https://example.com/books/1.html");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "article")]
mod article;
mod css;
mod error;
mod link;
mod name;
mod parse;
mod query;
mod render;
mod scan;
mod selection;
#[cfg(test)]
mod tests;
mod tree;
mod xpath;

pub use css::check_css;
pub use error::Error;
pub use link::resolve;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use parse::reference::assert_same_as_html5ever;
pub use scan::{Page, scan_page};
pub use selection::Selection;
pub use xpath::{Scalar, check_xpath};
