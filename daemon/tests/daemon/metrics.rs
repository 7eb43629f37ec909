use rocm_daemon::metrics::{Counter, Definition, Latency, Scrape};

#[test]
fn each_metric_has_the_type_that_it_declares_whatever_its_name() {
    let mut scrape = Scrape::default();
    scrape.count(
        &Definition::gauge("gpus_total", &["node"], "A."),
        &["a\"\n\u{202e}b"],
        8,
    );
    scrape.count(&Definition::counter("errors", &[], "B."), &[], 2);
    let writes = Counter::new(&Definition::counter("writes_total", &["result"], "C."));
    writes.add(&["ok"], 1);
    writes.add(&["ok"], 2);
    scrape.include_counter(&writes);
    let latency = Latency::new(&Definition::histogram("call_seconds", &[], "D."));
    drop(latency.start(&[]));
    scrape.include_latency(&latency);
    scrape.include_latency(&Latency::new(&Definition::histogram(
        "unused",
        &["a"],
        "E.",
    )));

    let text = scrape.encode().unwrap();
    for line in [
        "# TYPE gpus_total gauge",
        r#"gpus_total{node="a\"  b"} 8"#,
        "# TYPE errors counter",
        "errors 2",
        r#"writes_total{result="ok"} 3"#,
        "# TYPE call_seconds histogram",
        "call_seconds_count 1",
    ] {
        assert!(text.lines().any(|found| found == line), "{line} in {text}");
    }
    assert!(!text.contains("unused"));
}
