use rocm_contract::retest::RetestRequest;

use crate::fixtures::{day, gpu_id};

#[test]
fn a_request_for_some_gpus_reads_back_and_leaves_the_others_out() {
    let asked = RetestRequest {
        gpus: vec![gpu_id(1), gpu_id(3)],
        soak_seconds: Some(5400),
        by: Some("alice gpus=x".to_owned()),
    };
    let read = RetestRequest::parse(&asked.annotation(day(0)));
    assert_eq!(read, asked);
    assert!(read.covers(&gpu_id(3)) && read.names(&gpu_id(3)));
    assert!(!read.covers(&gpu_id(2)) && !read.names(&gpu_id(2)));
}

#[test]
fn any_other_value_covers_every_gpu_and_names_none() {
    let whole_node = RetestRequest::default().annotation(day(0));
    for value in [whole_node.as_str(), "1", "after the repair", "gpus="] {
        let read = RetestRequest::parse(value);
        assert!(
            read.covers(&gpu_id(0)) && !read.names(&gpu_id(0)),
            "{value}"
        );
    }
}
