use jiff::SignedDuration;
use rocm_operator::rules::authority::Authorities;

use crate::fixtures::day;

#[test]
fn an_authority_is_trusted_long_before_it_signs_and_long_after() {
    let year = SignedDuration::from_hours(360 * 24);
    let mut days: Vec<Authorities> = Vec::new();
    for today in 0..1000 {
        // Through its stored form, as each replica sees it.
        let stored = serde_json::to_string(&days.last().cloned().unwrap_or_default()).unwrap();
        days.push(
            serde_json::from_str::<Authorities>(&stored)
                .unwrap()
                .rotated(year, day(today))
                .unwrap(),
        );
    }
    let mut signers = Vec::new();
    for (today, at) in (50..950).zip(50..) {
        let signer = days[at].signer(day(today)).unwrap();
        let certificate = serde_json::json!(signer)["certificate"]
            .as_str()
            .unwrap()
            .to_owned();
        assert!(
            days[at - 50].bundle().contains(&certificate)
                && days[at + 50].bundle().contains(&certificate),
            "day {today}"
        );
        assert!(days[at].bundle().matches("BEGIN").count() <= 2);
        signers.push(certificate);
    }
    signers.dedup();
    assert_eq!(signers.len(), 4);
    assert!(
        days[0]
            .signer(day(0))
            .unwrap()
            .issue("rocm-contract.ns.svc")
            .is_ok()
    );
}
