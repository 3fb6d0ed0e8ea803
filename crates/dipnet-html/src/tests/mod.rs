//! The crate as its callers see it.

mod css;
mod links;
mod render;
mod xpath;

use std::sync::Arc;

use encoding_rs::UTF_8;
use url::Url;

use crate::Selection;

fn url() -> Arc<Url> {
    Url::parse("http://site.test/a/page?q=1").unwrap().into()
}

fn html(text: &str) -> Selection {
    Selection::parse_html(text, url(), UTF_8).unwrap()
}

fn xml(text: &str) -> Selection {
    Selection::parse_xml(text, url(), UTF_8).unwrap()
}

const PAGE: &str = "<!doctype html><html lang=en-GB><title>T</title>\
    <div id=main class='box wide'><h2>Head</h2><p>one <b>bold</b> tail<p class=ad>advert<!--note-->\
    <ul><li>1<li class=on>2<li><a href=/x rel=next>3</a></ul></div>\
    <dl><dt>价格<dd>12.5<dt>Size<dd>7</dl><table id=t><tr><td>a<td>b<tr><td>c</table>\
    <template><li>unused</template><input name=q checked><svg><linearGradient viewBox=v>g</svg>";

const FEED: &str = "\n<?xml version='1.0'?><?style a?><!DOCTYPE rss [<!ENTITY e 'x>'>]>\
    <rss xmlns:dc='urn:dc' xmlns:atom='urn:atom'><channel><atom:link href='/self'/><link>http://site.test/</link>\
    <item><title>A &amp; B&nbsp;< C</title><media:title>other</media:title><link>/1?a=1&copy=2</link>\
    <pubDate>today</pubDate><dc:creator>Ann</dc:creator><style>Jazz</style><enclosure url='1.mp3'/>\
    <description><![CDATA[<p>Hi <a href='more'>more</a>]]></description></item>\
    <item><title>Open<br></title></stray><名>值</名></item></channel></rss>";

const ATOM: &str = "<feed xmlns='http://www.w3.org/2005/Atom' xml:base='/blog/'><entry><title>E</title>\
    <link rel='edit' href='edit'/><link href='post'/><content>C</content></entry></feed>";
