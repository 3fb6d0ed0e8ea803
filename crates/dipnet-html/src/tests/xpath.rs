use super::{FEED, PAGE, html, xml};
use crate::check_xpath;

#[test]
fn paths_and_functions_follow_the_standard() {
    let page = html(PAGE);
    for (expression, expected) in [
        ("/html/body/div/ul/li[2]", "2"),
        ("//*[@id=\"t\"]/tbody/tr[2]/td", "c"),
        ("//table/tr[1]/td[last()]", "b"),
        ("//td[1]", "a|c"),
        ("(//td)[1] | //h2 | //H2", "Head|a"),
        ("//li[position() > 1][1]", "2"),
        ("//li[not(@class)][2]", "3"),
        ("//dt[text()='价格']/following-sibling::dd", "12.5|7"),
        ("//dd/preceding-sibling::*[1]", "价格|Size"),
        ("//b/ancestor::*[2]/@id", "main"),
        ("//a/ancestor-or-self::*[@rel or @id]/@*", "main|box wide|/x|next"),
        ("//a/@href/..", "3"),
        ("//a/@href/following::text()[1]", "3"),
        ("//b/preceding::*[1]", "Head"),
        ("(//div | //h2)/following::*[self::b or self::dt]", "bold|价格|Size"),
        ("//p/text() | //comment()", "one|tail|advert|note"),
        ("//p[contains(., 'bold t')]/node()[2]", "bold"),
        ("//dd[. > 10]", "12.5"),
        ("//li[. = //li[@class]]", "2"),
        ("//*[has-class('wide', 'box')]/h2[lang('en')]", "Head"),
        ("id('t none')//td[starts-with(., 'b')]", "b"),
        ("count(//li) * 2 + sum(//dd) div 3 - 7 mod 4", "9.5"),
        ("concat(name(//svg/*), ' ', name(//svg//@*), ' ', local-name(//a))", "linearGradient viewBox a"),
        ("concat(1 div 0, -1 div 0, 0 div 0, -0, --2, number('1e3'), .5)", "Infinity-InfinityNaN02NaN0.5"),
        ("concat(round(2.5), round(-2.5), floor(-1.5), ceiling(1.2), string-length('价格'))", "3-2-222"),
        ("concat(substring('12345', 1.5, 2.6), substring('12345', 0 div 0), substring('12345', 4))", "23445"),
        ("concat(substring-before('a=b', '='), substring-after('a=b', '='), substring-after('a', 'x'))", "ab"),
        ("translate(normalize-space(' a  b-c '), 'ab-', 'AB')", "A Bc"),
        (
            "concat(//li != //li, //h2 != //h2, //no = false(), 1 = '1.0', 'a' < 'b', 2 > true())",
            "truefalsetruetruefalsetrue",
        ),
    ] {
        assert_eq!(page.xpath(expression).unwrap().texts().join("|"), expected, "{expression}");
    }
    assert_eq!(page.css("tr").unwrap().xpath("count(td)").unwrap().texts(), ["2", "1"]);
    assert_eq!(page.css("tr").unwrap().xpath("//h2").unwrap().texts(), ["Head"]);
    let feed = xml(FEED);
    assert_eq!(feed.xpath("namespace-uri(//dc:*)").unwrap().texts(), ["urn:dc"]);
    assert_eq!(feed.xpath("/processing-instruction('style')").unwrap().texts(), ["a"]);
}

#[test]
fn bad_expressions_get_the_form_to_use() {
    for (expression, advice) in [
        ("div.item > a[href^='x']", "css("),
        ("#main", "css("),
        ("div.item", "css("),
        ("ul > li", "css("),
        ("//a::text", "/text()"),
        ("//a[@id=“x”]", "straight"),
        ("//a[", "ends where"),
        ("//a[@id=$id]", "variables"),
        ("//a/string()", "string(PATH)"),
        ("//a[matches(., 'x')]", "`re` filter"),
        ("contains(.)", "2 arguments"),
        ("count('a')", "takes a path"),
        ("//a[@x=1 | @y=2]", "`or`"),
        ("$x(\"//a\")", "xpath(\"//a\")"),
        (&"(".repeat(50), "nest"),
    ] {
        let message = check_xpath(expression).unwrap_err().into_cause();
        assert!(message.contains(advice), "{expression}: {message}");
    }
}
