use rocm_contract::cordon::{Action, Order, address_in, key};

use crate::fixtures::{day, gpu_id};

#[test]
fn an_order_reads_back_whatever_its_reason_says() {
    for action in [Action::Cordon, Action::Uncordon] {
        for reason in ["", "NaNs at night", "uncordon by=bob", "é <b>"] {
            let order = Order {
                action,
                reason: reason.to_owned(),
                by: "oidc:Alice Smith".to_owned(),
            };
            assert_eq!(Order::parse(&order.annotation(day(0))), order);
        }
    }
    assert_eq!(address_in(&key(&gpu_id(5))), Some(gpu_id(5)));
}

#[test]
fn what_is_not_plainly_an_uncordon_is_a_cordon_in_plain_text() {
    for value in [
        "",
        "uncordon",
        "1 Uncordon by=bob",
        "1 cordon \u{1b}[2J\nx by=\u{7}",
    ] {
        let order = Order::parse(value);
        assert_eq!(order.action, Action::Cordon, "{value}");
        assert!(!(order.reason + &order.by).contains(char::is_control));
    }
}
