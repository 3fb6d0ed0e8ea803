//! The types that the `selectors` crate parses into, and the pseudo-classes that we add to its own.

use std::fmt;

use cssparser::{ParseError, ToCss};
use precomputed_hash::PrecomputedHash;
use selectors::parser::{NonTSPseudoClass, PseudoElement, SelectorImpl, SelectorParseErrorKind};

use crate::query::NameTest;

#[derive(Clone, Debug)]
pub(super) struct Dialect;

impl SelectorImpl for Dialect {
    type ExtraMatchingData<'a> = ();
    type AttrValue = NameTest;
    type Identifier = NameTest;
    type LocalName = NameTest;
    type NamespaceUrl = NameTest;
    type NamespacePrefix = NameTest;
    type BorrowedNamespaceUrl = NameTest;
    type BorrowedLocalName = NameTest;
    type NonTSPseudoClass = PseudoClass;
    type PseudoElement = NoPseudoElement;
}

impl AsRef<str> for NameTest {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl ToCss for NameTest {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        cssparser::serialize_identifier(&self.text, out)
    }
}

impl PrecomputedHash for NameTest {
    /// Only Bloom filters read this, and we keep none.
    fn precomputed_hash(&self) -> u32 {
        self.known
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum PseudoClass {
    Contains(String),
    Lang(String),
    Link,
    Checked,
    Disabled,
    Enabled,
    Required,
}

impl NonTSPseudoClass for PseudoClass {
    fn is_active_or_hover(&self) -> bool {
        false
    }

    fn is_user_action_state(&self) -> bool {
        false
    }
}

impl ToCss for PseudoClass {
    fn to_css<W: fmt::Write>(&self, out: &mut W) -> fmt::Result {
        write!(out, ":{self:?}")
    }
}

/// `::text` and `::attr()` are taken off before parsing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum NoPseudoElement {}

impl PseudoElement for NoPseudoElement {}

impl ToCss for NoPseudoElement {
    fn to_css<W: fmt::Write>(&self, _: &mut W) -> fmt::Result {
        match *self {}
    }
}

pub(super) enum Problem {
    Syntax(SelectorParseErrorKind),
    PseudoClass(String),
    PseudoElement(String),
}

impl From<SelectorParseErrorKind> for Problem {
    fn from(kind: SelectorParseErrorKind) -> Self {
        Self::Syntax(kind)
    }
}

impl<'i> selectors::Parser<'i> for Dialect {
    type Impl = Self;
    type Error = Problem;

    fn parse_nth_child_of(&self) -> bool {
        true
    }

    fn parse_is_and_where(&self) -> bool {
        true
    }

    fn parse_has(&self) -> bool {
        true
    }

    /// A mistake inside `:is()` is reported, where a style sheet would pass over it.
    fn allow_forgiving_selectors(&self) -> bool {
        false
    }

    fn parse_non_ts_pseudo_class(&self, name: &str) -> Result<PseudoClass, ParseError<Problem>> {
        Ok(match &*name.to_ascii_lowercase() {
            "link" | "any-link" => PseudoClass::Link,
            "checked" | "selected" => PseudoClass::Checked,
            "disabled" => PseudoClass::Disabled,
            "enabled" => PseudoClass::Enabled,
            "required" => PseudoClass::Required,
            _ => return Err(ParseError::custom(Problem::PseudoClass(name.into()))),
        })
    }

    fn parse_non_ts_functional_pseudo_class(
        &self,
        name: &str,
        arguments: &mut cssparser::Parser<'i>,
        _after_part: bool,
    ) -> Result<PseudoClass, ParseError<Problem>> {
        let make = match &*name.to_ascii_lowercase() {
            "contains" | "-soup-contains" | "has-text" => PseudoClass::Contains,
            "lang" => PseudoClass::Lang,
            _ => return Err(ParseError::custom(Problem::PseudoClass(name.into()))),
        };
        let start = arguments.position();
        if let Ok(quoted) = arguments.try_parse(|arguments| arguments.expect_string().map(|text| text.to_string())) {
            return Ok(make(quoted));
        }
        while arguments.next().is_ok() {}
        Ok(make(arguments.slice_from(start).trim().into()))
    }

    fn parse_pseudo_element(&self, name: &str) -> Result<NoPseudoElement, ParseError<Problem>> {
        Err(ParseError::custom(Problem::PseudoElement(name.into())))
    }

    fn parse_functional_pseudo_element(
        &self,
        name: &str,
        _: &mut cssparser::Parser<'i>,
    ) -> Result<NoPseudoElement, ParseError<Problem>> {
        self.parse_pseudo_element(name)
    }
}
