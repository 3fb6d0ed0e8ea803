use super::{FEED, html, xml};
use crate::Selection;

fn body(markup: &str) -> Selection {
    html(&format!("<!doctype html><body>{markup}")).css("body").unwrap()
}

#[test]
fn text_is_what_a_reader_sees() {
    for (markup, paragraphs) in [
        ("a<b>b</b> \n c<br>d<script>x</script><style>y</style><p>e<div></div>f", "ab c\nd\ne\nf"),
        ("&nbsp;&nbsp;第一段<br><br>\u{3000}\u{3000}第二段<noscript><img src=x></noscript>", "第一段\n第二段"),
        ("<table><tr><td>a<td>b<tr><th>c</table>", "a b\nc"),
        ("a<pre>\nif x:\n\n    <b>y</b>\n</pre>b", "a\nif x:\n\n    y\nb"),
        ("<p> </p>", ""),
    ] {
        assert_eq!(body(markup).paragraphs().unwrap(), paragraphs, "{markup}");
        assert_eq!(
            body(markup).text().unwrap(),
            paragraphs.split_whitespace().collect::<Vec<_>>().join(" "),
            "{markup}"
        );
    }
    assert_eq!(body("<script>a<b&amp;</script>").css("script").unwrap().text().unwrap(), "a<b&amp;");
    assert_eq!(body("").css("p").unwrap().text(), None);
}

#[test]
fn markup_is_written_as_it_was_understood() {
    let written = body("<P B='\"&lt;' a b=2>x &amp; <br><!--c--><script>1<2</script>").html().unwrap();
    assert_eq!(written, "<body><p b=\"&quot;&lt;\" a=\"\">x &amp; <br><!--c--><script>1<2</script></p></body>");
    assert_eq!(xml(FEED).css("enclosure").unwrap().html().unwrap(), "<enclosure url=\"1.mp3\"/>");
}

#[test]
fn markdown_keeps_structure_and_escapes_text() {
    for (markup, expected) in [
        ("<h2>A<br><i>b</i> #</h2><p>c<br>d<br><br>e<hr>", "## A *b* \\#\n\nc  \nd\n\ne\n\n* * *"),
        ("a<b> b <strong>c</strong> </b>d<em></em> <del>e</del>", "a **b c** d ~~e~~"),
        ("<ul><li><p>a<ol><li>b<li>c</ol><li>d<p>e</ul>f", "- a\n\n  1. b\n  2. c\n- d\n\n  e\n\nf"),
        ("<ol start=9><li>a<li>b<ul><li>c</ul><li></ol>", "9. a\n10. b\n    - c"),
        ("a<blockquote><p>b<p>c<pre>d\n\ne</pre></blockquote>", "a\n\n> b\n>\n> c\n>\n> ```\n> d\n> \n> e\n> ```"),
        ("<pre><code class=language-rust>*a* ```</code></pre>", "````rust\n*a* ```\n````"),
        ("a<code> *b* </code>c <code>`</code> <tt>d</tt><tt>e</tt>", "a `*b*` c `` ` `` `de`"),
        ("!<a href='b (1)'>c</a><a href=javascript:x> d</a><a href=e></a>", "\\![c](http://site.test/a/b%20%281%29) d"),
        (
            "<a href=/b><img data-src=/c alt='[d]'></a><img src='data:,'>",
            "[![\\[d\\]](http://site.test/c)](http://site.test/b)",
        ),
        ("<a href=/b><h3>c</h3>d</a>", "### [c](http://site.test/b)\n\n[d](http://site.test/b)"),
        (
            "<p>1. a_b _c_ *d* &lt;e> &amp;amp; R&amp;D<p># f<p>- g",
            "1\\. a_b \\_c\\_ \\*d\\* \\<e> \\&amp; R&D\n\n\\# f\n\n\\- g",
        ),
        (
            "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c|<td><p>d<p>e<tr><td><code>|</code></table>",
            "| a |  | b |\n| --- | --- | --- |\n| c\\| | d<br>e |\n|  | `\\|` |",
        ),
        ("<b>a</b><b>b</b> <i>c</i>", "**ab** *c*"),
        ("<table><tr><td><h1>a</h1><td>b</table>", "# a\n\nb"),
    ] {
        assert_eq!(body(markup).markdown().unwrap(), expected, "{markup}");
    }
}

#[cfg(feature = "article")]
#[test]
fn the_article_is_the_main_content() {
    let english = "The river rose through the night, and by morning the lower town, its mill and its bridge were gone.";
    let chinese = "河水涨了一夜，到了早上，下城、磨坊和那座老桥都不见了，人们站在山坡上，谁也没有说话。";
    for sentence in [english, chinese] {
        let page = html(&format!(
            "<base href=/news/><div class=menu><a href=/>Home</a></div><div class=story>{}<p><img src=1.jpg></div>\
             <div class=comments><p>First!</div><footer>Imprint</footer>",
            format!("<p>{sentence}").repeat(15)
        ));
        assert_eq!(page.article().paragraphs().unwrap(), [sentence; 15].join("\n"));
        assert_eq!(page.article().css("img").unwrap().link().unwrap().as_str(), "http://site.test/news/1.jpg");
    }
    let manual =
        "<p>Menu<div class=body role=main><h1>API<a class=headerlink href=#>¶</a></h1><ul><li><a href=a>A</a></div>";
    assert_eq!(html(manual).article().markdown().unwrap(), "# API\n\n- [A](http://site.test/a/a)");
    assert_eq!(html(&format!("<nav>Menu</nav>{}deep", "<div>".repeat(300))).article().text().unwrap(), "deep");
    assert_eq!(html("").article().text().unwrap(), "");
}
