use super::*;

#[test]
fn paths_are_made_valid() {
    for (rendered, clean) in [
        ("skins/安妮/哥特萝莉 安妮.jpg", "skins/安妮/哥特萝莉 安妮.jpg"),
        ("./a//b\\c.txt", "a/b/c.txt"),
        ("a: b?.txt", "a： b？.txt"),
        ("dots.../ end. ", "dots/end"),
        ("CON/nul.tar.gz", "_CON/_nul.tar.gz"),
        ("com1 .txt/LPT²/com10/console", "_com1 .txt/_LPT²/com10/console"),
        (".dipnet/state", "_.dipnet/state"),
        ("a/.. /.../b", "a/_/_/b"),
        ("a\0b\nc\u{202e}gpj.exe", "a_b c_gpj.exe"),
    ] {
        assert_eq!(clean_path(rendered).as_deref(), Ok(clean));
    }
}

#[test]
fn paths_that_leave_the_folder_or_name_no_file_are_refused() {
    for rendered in ["/etc/x", "\\\\server\\x", "C:\\x", "c:/x", "../x", "a/../../x", "a\\..", "", " ", "a/", "a/."] {
        assert!(clean_path(rendered).is_err(), "{rendered}");
    }
}

#[test]
fn any_value_gives_one_valid_name() {
    let pieces = ["/", "\\", ".", "..", " ", "\u{3000}", "C:", "con", "\0", "é", "a", ".tar", &"长".repeat(50)];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let value: String = (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let path = clean_path(&format!("{0}/{0}.jpg", segment(&value))).unwrap();
        for path in [&path, &tagged(&path, " (12)"), &suffixed(&path, ".part")] {
            assert_eq!(path.split('/').filter(|name| name.len() <= 255 && !name.starts_with('.')).count(), 2, "{path}");
            assert!(path.trim_end_matches(".part").ends_with(".jpg"), "{path}");
            assert_eq!(clean_path(path).as_ref(), Ok(path));
        }
    }
}

#[test]
fn long_names_stay_apart() {
    let [one, two] = [1, 2].map(|n| clean_path(&format!("{}{n}.txt", "长".repeat(200))).unwrap());
    assert_ne!(one, two);
    assert_ne!(suffixed(&tagged(&one, " (2)"), ".part"), suffixed(&tagged(&one, " (3)"), ".part"));
}

#[test]
fn tags_go_before_the_extension() {
    for (path, expected) in
        [("a.jpg", "a (2).jpg"), ("x.y/a", "x.y/a (2)"), ("a.tar.gz", "a (2).tar.gz"), ("Mr. Li", "Mr. Li (2)")]
    {
        assert_eq!(tagged(path, " (2)"), expected);
    }
}

#[test]
fn case_and_composition_fold() {
    for (one, other) in [("A/b.JPG", "a/B.jpg"), ("É", "e\u{301}"), ("ΟΔΟΣ", "οδος"), ("\u{212a}", "k"), ("ẞ", "ss")]
    {
        assert_eq!(fold(one), fold(other));
    }
    assert_ne!(fold("é"), fold("e"));
}

#[test]
fn pages_form_a_tree() {
    for (url, ext, expected) in [
        ("http://a.test/", "html", "a.test/index.html"),
        ("http://a.test:81/docs/a", "html", "a.test_81/docs/a.html"),
        ("http://a.test/docs/a.html", "md", "a.test/docs/a.md"),
        ("http://a.test/a.html/b.php?p=1/2", "html", "a.test/a.html_/b.php@p=1／2.html"),
        ("http://a.test/%E5%9B%BE/%2e%2e%2fx/%D6%D0", "md", "a.test/图/_..／x/%D6%D0.md"),
    ] {
        assert_eq!(page_path(&url.parse().unwrap(), ext), expected);
    }
}
