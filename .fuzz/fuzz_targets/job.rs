//! Any job file, expression or template.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &str| dipnet::fuzzing::job(data));
