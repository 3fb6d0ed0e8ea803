use std::sync::Arc;

use minijinja::{Environment, Value, context};

use super::*;
use crate::request::Head;

fn reply(content_type: &str, body: &'static [u8]) -> Reply {
    let headers = [(http::header::CONTENT_TYPE, content_type)].into_iter().collect();
    let url = Arc::new("http://127.0.0.1/a/b".parse().unwrap());
    Reply::new(Head { url, status: 200, headers, public: false }, body.into(), None)
}

fn evaluate(expression: &str) -> Value {
    let page = reply("text/html", b"<li id=x> 1 <li><a href=c>2</a><li>3").css("body").unwrap();
    let names = context! { items => page.css("li").unwrap().into_value(), page => page.into_value() };
    Environment::new().compile_expression(expression).unwrap().eval(names).unwrap()
}

#[test]
fn a_selection_is_a_list_with_attributes_and_methods() {
    for (expression, expected) in [
        ("[items | length, items[1].text, items[-1].text, items[0] | length]", "[3, '2', '3', 1]"),
        ("items[1:] | map(attribute='text') | list", "['2', '3']"),
        ("items | join('+')", "'1+2+3'"),
        ("[items | bool, page.css('p') | bool, page.xpath('count(//p) > 0') | bool]", "[true, false, false]"),
        ("[items.attr('id'), items.attrib['id'], items.tag, items.html]", "['x', 'x', 'li', '<li id=\"x\"> 1 </li>']"),
        ("[items.without('a').texts, page.css('a').links]", "[['1', '', '3'], ['http://127.0.0.1/a/c']]"),
        ("[page.css('li::text').get(), page.css('a::attr(href)').getall()]", "[' 1 ', ['c']]"),
        ("[page.css('p').get('-'), page.css('p').extract_first(default='')]", "['-', '']"),
        ("[page.css('p').css('a').text, items[3], items.link, items.attr('no')] | select('defined') | list", "[]"),
    ] {
        assert_eq!(evaluate(expression), evaluate(expected), "{expression}");
    }
    for name in Selection::ATTRIBUTES {
        assert!(!evaluate(&format!("page.css('a').{name}")).is_undefined(), "{name}");
    }
    for name in Selection::METHODS {
        let argument = if matches!(name, "getall" | "extract") { "" } else { "'id'" };
        assert!(!evaluate(&format!("items.{name}({argument})")).is_undefined(), "{name}");
    }
}

#[test]
fn a_list_of_nodes_gathers_into_a_selection() {
    assert_eq!(Selection::gather(&evaluate("items[::-2]")).unwrap().texts(), ["3", "1"]);
    assert!(Selection::gather(&evaluate("[items[0], 'text']")).is_none());
}

#[test]
fn a_reply_is_read_by_its_type_and_encoding() {
    let page = reply("text/html; charset=gbk", b"<title>\xd6\xd0</title><a href='?q=\xd6\xd0'>");
    assert_eq!(page.css("a").unwrap().link().unwrap(), "http://127.0.0.1/a/b?q=%D6%D0");
    assert_eq!(page.page().title.as_deref(), Some("中"));
    let feed = reply("application/rss+xml", b"<rss><link>http://127.0.0.1/1</link></rss>");
    assert_eq!(feed.xpath("/rss/link").unwrap().text().unwrap(), "http://127.0.0.1/1");
    assert!(feed.css("//link").unwrap_err().to_string().contains("xpath("));
}
