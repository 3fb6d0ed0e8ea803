use super::*;

fn read(toml: &str) -> Result<Settings, String> {
    let settings: Settings = toml::from_str(toml).map_err(|cause| cause.message().to_owned())?;
    settings.check().map_err(|cause| cause.to_string())?;
    Ok(settings)
}

#[test]
fn amounts_are_read_in_every_form() {
    for (written, ms) in
        [("'500ms'", 500), ("2", 2000), ("0.25", 250), ("'1.5 s'", 1500), ("'1h30m'", 5_400_000), ("'1d'", 86_400_000)]
    {
        assert_eq!(read(&format!("timeout = {written}")).unwrap().timeout().as_millis(), ms, "{written}");
    }
    for (written, bytes) in [("'64MiB'", 64 << 20), ("'1.5 kb'", 1500), ("'2G'", 2 << 30), ("'9B'", 9), ("700", 700)] {
        assert_eq!(read(&format!("max_size = {written}")).unwrap().max_size, Some(bytes), "{written}");
    }
    for (written, ms) in [("'5/s'", 200), ("'20/m'", 3000), ("'1/2s'", 2000), ("'0.5 / sec'", 2000), ("4", 250)] {
        let rate = read(&format!("rate = {written}")).unwrap().rate.unwrap();
        assert_eq!((rate.interval.as_millis(), rate.to_string().parse()), (ms, Ok(rate)), "{written}");
    }
}

#[test]
fn headers_and_proxies_are_one_or_many() {
    for written in ["{ A = 'b: c', N = 1 }", "['A: b: c', 'N:1']", "[['A', 'b: c'], ['N', '1']]"] {
        let headers = read(&format!("headers = {written}")).unwrap().headers;
        assert_eq!(headers, [("A".into(), "b: c".into()), ("N".into(), "1".into())], "{written}");
    }
    assert_eq!(read("proxy = 'http://a'").unwrap(), read("proxy = ['http://a']").unwrap());
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    for (written, cause) in [
        ("timeout = '5'", "needs a unit, as in 5s"),
        ("timeout = '-2s'", "not a time"),
        ("timeout = inf", "not a time"),
        ("timeout = 1e15", "longer than a year"),
        ("deadline = 0", "fail every request"),
        ("max_size = '5 miles'", "64MiB"),
        ("rate = '0/s'", "5/s"),
        ("rate = '5'", "5/s"),
        ("per_host = 0", "from 1"),
        ("perhost = 1", "unknown field"),
        ("charset = 'ansi'", "unknown charset"),
        ("robots = 'yes'", "always"),
        ("headers = ['A b: c']", "not a header's name"),
        ("headers = { A = \"b\\nC: d\" }", "line break"),
    ] {
        let message = read(written).unwrap_err();
        assert!(message.contains(cause), "{written}: {message}");
    }
}

#[test]
fn flags_beat_the_job_and_headers_merge() {
    let job = read("retries = 1\ncharset = 'cp936'\nheaders = ['a: job', 'B: job', 'User-Agent: job']").unwrap();
    let merged = read("retries = 0\nuser_agent = 'flag'\nheaders = ['A: flag']").unwrap().over(&job);
    assert_eq!((merged.retries(), merged.encoding()), (0, Some(encoding_rs::GBK)));
    assert_eq!(merged.headers, [("B".into(), "job".into()), ("A".into(), "flag".into())]);
}

#[test]
fn debug_output_holds_no_secret() {
    let settings = read("headers = ['Cookie: hunter2']\nproxy = 'http://u:hunter2@a'\nqueue = 'redis://:hunter2@a'");
    let shown = format!("{:?}", settings.unwrap());
    assert!(shown.contains("Cookie") && !shown.contains("hunter2"), "{shown}");
}

#[cfg(feature = "cli")]
#[test]
fn flags_and_keys_are_one_set() {
    use clap::{Args, FromArgMatches};

    let command = Settings::augment_args(clap::Command::new("dipnet"));
    assert_eq!(command.get_arguments().map(|flag| flag.get_id().as_str()).collect::<Vec<_>>(), Settings::NAMES);
    let flags = command.get_matches_from("dipnet -j 5 --insecure -H A:b --rate 5/s --max-wait 2s".split(' '));
    let keys = read("concurrency = 5\ninsecure = true\nheaders = 'A: b'\nrate = 5\nmax_wait = 2");
    assert_eq!(Settings::from_arg_matches(&flags).unwrap(), keys.unwrap());
}
