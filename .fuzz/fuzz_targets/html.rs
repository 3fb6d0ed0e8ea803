//! Our HTML parsers build the tree that html5ever builds.
#![no_main]

libfuzzer_sys::fuzz_target!(|page: &str| {
    dipnet_html::assert_same_as_html5ever(page);
});
