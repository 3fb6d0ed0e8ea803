use fastrand::Rng;

use super::reference::assert_same_as_html5ever;
use super::{MAX_DEPTH, html, xml};
use crate::tree::{Id, ROOT};

/// Elements whose rules bear on each other. A page draws on two groups, so that they meet often.
const GROUPS: [&str; 10] = [
    "div p span a b i li ul ol dd dt dl h1 h2 pre br img address blockquote dialog x-y",
    "table tbody thead tfoot tr td th caption colgroup col table tr td form input",
    "a b b b i em font nobr code p div button object marquee",
    "html head body title meta link base script style noscript noframes template",
    "svg math g path desc title foreignObject linearGradient mi mtext mglyph annotation-xml script a",
    "select option optgroup input hr textarea button form label keygen",
    "ruby rb rt rtc rp listing textarea iframe noembed param wbr area",
    "template td tr div p table form col",
    "frameset frame plaintext xmp image isindex applet search menu figcaption center sub var",
    "p div span",
];
const ATTRIBUTES: [&str; 22] = [
    " a=1",
    " a=\"1\"",
    " A='1'",
    " b",
    " b=2 a=1",
    " a=1 b=2",
    " type=hidden",
    " color=red",
    " encoding=text/html",
    " href=\"?a&amp;b&copy=1&copy;&lt\"",
    " t=\"a>b\"",
    " t = 'a\"b'",
    " =x",
    " a=/",
    "/",
    " /",
    " c=\"\"d=\"\"",
    " x=a=\"b",
    " viewbox=0",
    " xlink:href=#",
    "\n=\"a>\"",
    " a b c d e f g h i j k l m n o p q r='<&>' A=2",
];
const TEXTS: [&str; 16] = [
    "x",
    "word ",
    " ",
    "\n",
    "\n x",
    "\r\n",
    "\r",
    "中文",
    "&amp;",
    "&notit;",
    "&#32;",
    "&#x80;&#0;&#xD800;",
    "a < b",
    "&",
    "<!--c-->",
    "<!DOCTYPE html>",
];
/// Pieces that end up inside tags, comments and scripts as well as between them.
const SHARDS: [&str; 44] = [
    "<",
    ">",
    "</",
    "/",
    "/>",
    "=",
    "\"",
    "'",
    " ",
    "\t",
    "\x0c",
    "-",
    "--",
    "!",
    "<!",
    "<!--",
    "-->",
    "--!>",
    "<?",
    "</>",
    "<![CDATA[",
    "]]>",
    "]",
    "<script",
    "<script>",
    "</script",
    "</SCRIPT>",
    "<title>",
    "</title",
    "<svg>",
    "<a ",
    "<p",
    "&",
    "&#",
    "&#x",
    "65",
    ";",
    "amp",
    "&ampx",
    "&acE;",
    "99999999999",
    "é",
    "\0",
    "<!doctype",
];
const DOCTYPES: [&str; 4] = [
    "",
    "<!doctype html>",
    "<!DOCTYPE HTML PUBLIC \"-//W3C//DTD HTML 4.01 Transitional//EN\">",
    "<?xml?>\n<!DOCTYPE html PUBLIC \"-//W3C//DTD XHTML 1.0 Transitional//EN\" \"x.dtd\">",
];

fn soup(random: &mut Rng) -> String {
    fn pick<'a>(random: &mut Rng, from: &[&'a str]) -> &'a str {
        from[random.usize(..from.len())]
    }
    let names: Vec<&str> =
        [pick(random, &GROUPS), pick(random, &GROUPS)].iter().flat_map(|group| group.split(' ')).collect();
    let shard_share = [0, 0, 0, 10, 80][random.usize(..5)];
    let mut page = pick(random, &DOCTYPES).to_owned();
    let mut open = Vec::new();
    for _ in 0..random.usize(1..40) {
        let name = pick(random, &names);
        match random.u8(..100) {
            _ if random.u8(..100) < shard_share => page += pick(random, &SHARDS),
            0..32 => {
                page += &format!("<{name}>");
                open.push(name);
            }
            32..45 => {
                let spelling = if random.bool() { name.to_uppercase() } else { name.into() };
                page +=
                    &format!("<{spelling}{}{}>", pick(random, &ATTRIBUTES), pick(random, &["", "", " b", "/", " a=1"]));
                open.push(name);
            }
            45..48 => {
                page += pick(random, &["<table><td>", "<table><tr><td>", "<b><b><b>", "<p><i>", "</body>", "</html>"])
            }
            48..65 => page += &format!("</{}>", open.pop().unwrap_or(name)),
            65..78 => page += &format!("</{name}>"),
            _ => page += pick(random, &TEXTS),
        }
    }
    page
}

#[test]
fn tag_soup_gives_the_tree_that_html5ever_builds() {
    let pages = std::env::var("DIPNET_SOUP_PAGES").map_or(4_000, |pages| pages.parse().unwrap());
    let direct = (0..pages).filter(|&seed| assert_same_as_html5ever(&soup(&mut Rng::with_seed(seed)))).count() as u64;
    assert!((pages / 3..pages).contains(&direct), "the direct parser took {direct} of {pages} pages");
}

#[test]
fn everyday_faults_need_no_general_parser() {
    for page in [
        "<title>a &amp; b</title><p>one<p>two<ul><li>a<li>b</ul>",
        "<table><col><tr><td>a<td><b>b<tr><th>c</table>d",
        "<html><head></head>\n<!-- a --><script>1<2</script>\n<body></body>\n<!-- b -->\n</html>\n<!-- c -->\n<p>late",
        "<p><font size=2>a<p>b</font><a href=1>c<a href=2>d</span>",
        "<svg viewbox='0 0 1 1'><title>a</title><clippath/><path d=1></path></svg><template><p>b</template>",
        "<table><form><input type=hidden><tr><td><select><option>a<option>b</select></tr></form></table>",
    ] {
        assert!(assert_same_as_html5ever(page), "{page}");
    }
}

#[test]
fn deep_nesting_is_flattened_and_loses_nothing() {
    for (tag, parse) in [("<div>", html as fn(&str) -> _), ("<b>", html), ("<table><td>", html), ("<a>", xml)] {
        let tree = parse(&format!("{}end", format!("{tag}x").repeat(2_000))).unwrap();
        let depth = (0..tree.nodes.len() as Id).map(|id| tree.ancestors(id).count()).max().unwrap();
        assert!(depth <= MAX_DEPTH + 100, "{tag}: {depth}");
        assert_eq!(tree.string_value(ROOT).len(), 2_003, "{tag}");
    }
}

#[test]
fn a_page_that_multiplies_its_elements_is_refused() {
    let open: String = (0..100).map(|number| format!("<b title={number:0>1000}>")).collect();
    for (page, cause) in [
        (format!("<p>{open}{}", "<p>x".repeat(10_000)), "formatting tags"),
        (format!("<table>x{}", "<td><b><object></td>".repeat(5_000)), "formatting tags"),
        (format!("<table>x{}", "<td><object></td>".repeat(20_001)), "`object`"),
    ] {
        let error = html(&page).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
