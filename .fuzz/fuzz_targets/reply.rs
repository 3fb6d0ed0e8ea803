//! Any headers and body: text, JSON, names, cookies, codings, robots.txt and sitemaps.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| dipnet::fuzzing::reply(data));
