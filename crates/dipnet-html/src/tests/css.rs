use super::{ATOM, FEED, PAGE, html, xml};
use crate::{Error, check_css};

#[test]
fn selectors_match_in_document_order() {
    let page = html(PAGE);
    for (selector, expected) in [
        ("li", "1|2|3"),
        ("LI.on, h2, li:nth-child(2)", "Head|2"),
        ("#main > ul > li:not(.on):last-child", "3"),
        (".box.wide p:first-of-type", "one bold tail"),
        (".BOX", ""),
        ("li:has(> a[rel=next]), :is(dt, dd):nth-last-child(1)", "3|7"),
        ("li:nth-child(2 of :not(.on))", "3"),
        ("h2 ~ p + p", "advert"),
        ("a[href^='/' i]:link:lang(en)", "3"),
        ("dt:contains('价格') + dd, dt:contains(Size)", "12.5|Size"),
        ("table > tbody > tr > td", "a|b|c"),
        ("#t > tr > td:first-child", "a|c"),
        ("template li", ""),
        ("lineargradient[viewbox]", "g"),
        ("p::text", "one|tail|advert"),
        ("p:first-of-type ::text", "one|bold|tail"),
        ("a::attr(href), input:checked::attr('name')", "/x|q"),
    ] {
        assert_eq!(page.css(selector).unwrap().texts().join("|"), expected, "{selector}");
    }
    assert_eq!(html("<p class=Quirk>x").css(".quirk").unwrap().len(), 1);
}

#[test]
fn selectors_look_below_their_nodes() {
    let page = html(PAGE);
    for (outer, inner, expected) in [
        ("div, ul", "li", "1|2|3"),
        ("li", "li", ""),
        ("div, ul", "> *:first-child", "Head|1"),
        ("ul", "#main a", "3"),
        ("a", "::attr(href)", "/x"),
        ("a", "a::text", "3"),
        ("p", "::text", "one|bold|tail|advert"),
        ("template", "li", "unused"),
        ("nothing", "li", ""),
    ] {
        assert_eq!(page.css(outer).unwrap().css(inner).unwrap().texts().join("|"), expected, "{outer} then {inner}");
    }
}

#[test]
fn namespaces_stay_out_of_the_way() {
    for (document, name, expected) in [
        (FEED, "title", "A & B < C|Open"),
        (FEED, "link", "http://site.test/|/1?a=1&copy=2"),
        (FEED, "pubDate", "today"),
        (FEED, "pubdate", "today"),
        (FEED, "creator", "Ann"),
        (FEED, "dc:creator", "Ann"),
        (FEED, "media:title", "other"),
        (FEED, "style", "Jazz"),
        (FEED, "名", "值"),
        (FEED, "description", "<p>Hi <a href='more'>more</a>"),
        (ATOM, "entry", "E C"),
        (ATOM, "atom:title", "E"),
        (ATOM, "media:content", ""),
    ] {
        let document = xml(document);
        assert_eq!(document.css(&name.replace(':', "|")).unwrap().texts().join("|"), expected, "{name}");
        assert_eq!(document.xpath(&format!("//{name}")).unwrap().texts().join("|"), expected, "//{name}");
    }
}

#[test]
fn without_drops_matches_and_keeps_the_rest() {
    let page = html(PAGE);
    let cut = page.css("#main, ul, dl").unwrap().without(".ad, li.on, b, dt").unwrap();
    assert_eq!(cut.texts(), ["Head one tail 1 3", "1 3", "12.5 7"]);
    assert_eq!(cut.css("body a").unwrap().link().unwrap().as_str(), "http://site.test/x");
    assert_eq!(cut.without("ul").unwrap().texts(), ["Head one tail", "12.5 7"]);
    assert_eq!(page.css("p").unwrap().without("./b").unwrap().text().unwrap(), "one tail");
    assert_eq!(page.css("li").unwrap().len(), 3);
}

#[test]
fn bad_selectors_get_the_form_to_use() {
    for (selector, advice) in [
        ("//div[@id='a']", "xpath("),
        ("document.querySelector(\"#a > b\")", "css(\"#a > b\")"),
        ("response.xpath('//a').get()", "xpath('//a')"),
        ("li:eq(2)", "css('li')[0]"),
        ("a:text", "::text"),
        ("p::before", "::attr(NAME)"),
        ("dc:creator", "prefix|creator"),
        ("a[href=/x]", "in quotes"),
        ("#123", "[id=\"123\"]"),
        ("li[2]", ":nth-child(2)"),
        ("a >", "must follow"),
        ("a[href", "not closed"),
        ("a,", "comma"),
        (":is(a, b:nope)", "nope"),
        (&":not(".repeat(40), "nest"),
        (&"a ".repeat(3000), "at most"),
    ] {
        let message = check_css(selector).unwrap_err().into_cause();
        assert!(message.contains(advice), "{selector}: {message}");
    }
}

#[test]
fn quadratic_queries_are_refused_and_their_linear_kin_are_not() {
    let page = html(&"<dt>a<dd>b".repeat(2_000));
    assert!(matches!(page.css("h1 ~ dd"), Err(Error::Limit(_))));
    assert!(matches!(page.xpath("//dd[count(preceding::dt) = 1]"), Err(Error::Limit(_))));
    assert!(matches!(page.css("h1 ~ dd:nth-child(2n)"), Err(Error::Limit(_))));
    assert_eq!(page.css("dt + dd").unwrap().len(), 2_000);
    for path in
        ["//dt/following-sibling::dd[1]", "//dt/following-sibling::dd", "//dt/following::dd", "//dd/preceding::dt"]
    {
        assert_eq!(page.xpath(path).unwrap().len(), 2_000, "{path}");
    }
}

#[test]
fn the_longest_queries_fit_on_the_stack() {
    let page = html(&format!("{}{}", "<i></i>".repeat(2_100), "<u>".repeat(400)));
    assert!(check_css(&["i"; 2_000].join("+")).is_err());
    assert_eq!(page.css(&["i"; 64].join("+")).unwrap().len(), 2_037);
    assert_eq!(page.css(&format!("{}u{}", ":is(".repeat(32), ")".repeat(32))).unwrap().len(), 400);
    assert_eq!(page.xpath(&["1"; 2_000].join("+")).unwrap().text().unwrap(), "2000");
    assert_eq!(page.xpath(&format!("/*/*/u{}{}", "[u".repeat(32), "]".repeat(32))).unwrap().len(), 1);
}
