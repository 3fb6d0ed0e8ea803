//! Element names as small integers, with the classes that the HTML standard sorts them into.

use foldhash::HashMap;

/// An element's name: one of the constants below, or an entry in a document's [`Names`].
pub(crate) type Name = u32;

/// Stops the search for an end tag's element.
pub(crate) const SPECIAL: u16 = 1;
/// Bounds "in scope".
pub(crate) const SCOPE: u16 = 1 << 1;
/// Is closed when its parent is.
pub(crate) const IMPLIED_END: u16 = 1 << 2;
/// Is opened again after a block that cut it short.
pub(crate) const FORMATTING: u16 = 1 << 3;
/// Has no end tag.
pub(crate) const VOID: u16 = 1 << 4;
/// Holds text in which neither tags nor character references count.
pub(crate) const RAW: u16 = 1 << 5;
/// Ends an open SVG or MathML element.
pub(crate) const BREAKOUT: u16 = 1 << 6;
/// Starts a new line.
pub(crate) const BLOCK: u16 = 1 << 7;
/// Holds nothing that a reader sees.
pub(crate) const UNSEEN: u16 = 1 << 8;
/// Closes an open paragraph, and has no other rule of its own.
pub(crate) const GROUP: u16 = 1 << 9;
const SECTION: u16 = SPECIAL | BLOCK | GROUP;

macro_rules! known_names {
    ($($classes:expr => $($constant:ident $text:literal)+;)+) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Position { $($($constant,)+)+ }
        $($(
            #[allow(unused, reason = "most names matter only for their classes")]
            pub(crate) const $constant: Name = Position::$constant as Name;
        )+)+
        const TEXTS: &[&str] = &[$($($text,)+)+];
        const CLASSES: &[u16] = &[$($({ let _ = $text; $classes },)+)+];
    };
}

known_names! {
    0 => OTHER "" ABBR "abbr" ACRONYM "acronym" AUDIO "audio" CITE "cite" DEL "del" DFN "dfn" IMAGE "image" INS "ins"
        KBD "kbd" LABEL "label" MARK "mark" MATH "math" PICTURE "picture" Q "q" SAMP "samp" SVG "svg" TIME "time"
        VIDEO "video" PATH "path" G "g" USE "use" DESC "desc" MI "mi" MO "mo" MN "mn" MS "ms" MTEXT "mtext";
    SECTION => ADDRESS "address" ARTICLE "article" ASIDE "aside" DETAILS "details" DIR "dir" FIELDSET "fieldset"
        FIGCAPTION "figcaption" FIGURE "figure" FOOTER "footer" HEADER "header" HGROUP "hgroup" MAIN "main" NAV "nav"
        SECTION_ "section" SUMMARY "summary";
    SECTION | BREAKOUT => BLOCKQUOTE "blockquote" CENTER "center" DIV "div" DL "dl" MENU "menu" OL "ol" UL "ul";
    SECTION | BREAKOUT | IMPLIED_END => P "p";
    BLOCK | GROUP => DIALOG "dialog" SEARCH "search";
    BLOCK => LEGEND "legend";
    SPECIAL | BLOCK | BREAKOUT => H1 "h1" H2 "h2" H3 "h3" H4 "h4" H5 "h5" H6 "h6" PRE "pre" LISTING "listing"
        BODY "body" HEAD "head";
    SPECIAL | BLOCK | BREAKOUT | IMPLIED_END => LI "li" DD "dd" DT "dt";
    SPECIAL | BLOCK => FORM "form" TBODY "tbody" TFOOT "tfoot" THEAD "thead" TR "tr" TITLE "title" TEXTAREA "textarea"
        FRAMESET "frameset";
    SPECIAL => BUTTON "button" COLGROUP "colgroup" ISINDEX "isindex";
    SPECIAL | SCOPE => APPLET "applet" MARQUEE "marquee" OBJECT "object" SELECT "select" TD "td" TH "th";
    SPECIAL | SCOPE | BLOCK => CAPTION "caption" HTML "html";
    SPECIAL | SCOPE | BLOCK | BREAKOUT => TABLE "table";
    SPECIAL | SCOPE | UNSEEN => TEMPLATE "template";
    IMPLIED_END | BLOCK => OPTION "option" OPTGROUP "optgroup";
    IMPLIED_END => RB "rb" RP "rp" RT "rt" RTC "rtc";
    FORMATTING => A "a" FONT "font";
    FORMATTING | BREAKOUT => B "b" BIG "big" CODE "code" EM "em" I "i" NOBR "nobr" S "s" SMALL "small" STRIKE "strike"
        STRONG "strong" TT "tt" U "u";
    BREAKOUT => RUBY "ruby" SPAN "span" SUB "sub" SUP "sup" VAR "var";
    SPECIAL | VOID => AREA "area" BASE "base" BASEFONT "basefont" BGSOUND "bgsound" COL "col" FRAME "frame"
        INPUT "input" LINK "link" PARAM "param" SOURCE "source" TRACK "track" WBR "wbr";
    VOID => KEYGEN "keygen";
    SPECIAL | VOID | BREAKOUT => EMBED "embed" IMG "img" META "meta";
    SPECIAL | VOID | BREAKOUT | BLOCK => BR "br" HR "hr";
    SPECIAL | RAW | UNSEEN => IFRAME "iframe" NOEMBED "noembed" NOFRAMES "noframes" NOSCRIPT "noscript" SCRIPT "script"
        STYLE "style";
    SPECIAL | RAW | BLOCK => XMP "xmp" PLAINTEXT "plaintext";
}

/// The classes that an HTML element of this name is in.
#[inline]
pub(crate) fn classes(name: Name) -> u16 {
    CLASSES.get(name as usize).copied().unwrap_or(0)
}

/// The text of a known name.
pub(crate) fn text(name: Name) -> &'static str {
    TEXTS[name as usize]
}

const SLOTS: usize = 1024;

const fn slot(word: u64) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54) as usize
}

/// Known names of up to eight bytes, each read as one little-endian word. Open addressing.
static SHORT_NAMES: ([u8; SLOTS], [u64; 256]) = {
    let (mut slots, mut words) = ([0; SLOTS], [0; 256]);
    let mut name = 1;
    while name < TEXTS.len() {
        let bytes = TEXTS[name].as_bytes();
        if bytes.len() <= 8 {
            let mut at = 0;
            while at < bytes.len() {
                words[name] |= (bytes[at] as u64) << (8 * at);
                at += 1;
            }
            at = slot(words[name]);
            while slots[at] != 0 {
                at = (at + 1) % SLOTS;
            }
            slots[at] = name as u8;
        }
        name += 1;
    }
    (slots, words)
};

/// The known name that `word` spells in lower case, else [`OTHER`].
#[inline]
pub(crate) fn of_word(word: u64) -> Name {
    let (slots, words) = &SHORT_NAMES;
    let mut at = slot(word);
    while slots[at] != 0 && words[usize::from(slots[at])] != word {
        at = (at + 1) % SLOTS;
    }
    slots[at].into()
}

/// The known name that `bytes` spell in any letter case, else [`OTHER`].
pub(crate) fn known(bytes: &[u8]) -> Name {
    let spelled = |name: &Name| text(*name).as_bytes().eq_ignore_ascii_case(bytes);
    if bytes.len() > 8 {
        return [BLOCKQUOTE, FIGCAPTION, PLAINTEXT].into_iter().find(spelled).unwrap_or(OTHER);
    }
    let word = bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(byte.to_ascii_lowercase()));
    Some(of_word(word)).filter(spelled).unwrap_or(OTHER)
}

/// The names that one document uses beyond the known ones.
#[derive(Default)]
pub(crate) struct Names {
    numbers: HashMap<Box<str>, Name>,
    texts: Vec<Box<str>>,
}

impl Names {
    /// The number of exactly this spelling.
    pub fn intern(&mut self, spelling: &str) -> Name {
        if let Some(&name) = self.numbers.get(spelling) {
            return name;
        }
        let mut name = known(spelling.as_bytes());
        if text(name) != spelling {
            name = (TEXTS.len() + self.texts.len()) as Name;
            self.texts.push(spelling.into());
        }
        self.numbers.insert(spelling.into(), name);
        name
    }

    /// Whether [`Self::intern`] has met this spelling.
    pub fn contains(&self, spelling: &str) -> bool {
        self.numbers.contains_key(spelling)
    }

    pub fn text(&self, name: Name) -> &str {
        TEXTS.get(name as usize).copied().unwrap_or_else(|| &self.texts[name as usize - TEXTS.len()])
    }
}

/// The spelling among `spellings` of a name in any letter case.
pub(crate) fn respell(name: &str, spellings: &'static str) -> Option<&'static str> {
    // None is shorter, which spares most names the search.
    (name.len() >= 4).then(|| spellings.split(' ').find(|spelling| spelling.eq_ignore_ascii_case(name)))?
}

/// SVG elements whose names are not all lower case.
pub(crate) const SVG_ELEMENTS: &str = "\
    altGlyph altGlyphDef altGlyphItem animateColor animateMotion animateTransform clipPath feBlend feColorMatrix \
    feComponentTransfer feComposite feConvolveMatrix feDiffuseLighting feDisplacementMap feDistantLight \
    feDropShadow feFlood feFuncA feFuncB feFuncG feFuncR feGaussianBlur feImage feMerge feMergeNode feMorphology \
    feOffset fePointLight feSpecularLighting feSpotLight feTile feTurbulence foreignObject glyphRef linearGradient \
    radialGradient textPath";

/// SVG attributes whose names are not all lower case.
pub(crate) const SVG_ATTRIBUTES: &str = "\
    attributeName attributeType baseFrequency baseProfile calcMode clipPathUnits diffuseConstant edgeMode \
    filterUnits glyphRef gradientTransform gradientUnits kernelMatrix kernelUnitLength keyPoints keySplines \
    keyTimes lengthAdjust limitingConeAngle markerHeight markerUnits markerWidth maskContentUnits maskUnits \
    numOctaves pathLength patternContentUnits patternTransform patternUnits pointsAtX pointsAtY pointsAtZ \
    preserveAlpha preserveAspectRatio primitiveUnits refX refY repeatCount repeatDur requiredExtensions \
    requiredFeatures specularConstant specularExponent spreadMethod startOffset stdDeviation stitchTiles \
    surfaceScale systemLanguage tableValues targetX targetY textLength viewBox viewTarget xChannelSelector \
    yChannelSelector zoomAndPan";
