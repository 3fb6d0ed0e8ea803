//! Any list file, or URL with ranges.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| dipnet::fuzzing::list(data));
