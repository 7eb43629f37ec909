use std::net::{TcpListener, TcpStream};

use rocm_daemon::listen::bind;

#[test]
fn the_unspecified_address_is_reached_over_each_family_that_this_machine_has() {
    let listener = bind("[::]:0".parse().unwrap()).unwrap();
    let port = listener.local_addr().unwrap().port();
    TcpStream::connect(("127.0.0.1", port)).unwrap();
    let has_ipv6 = TcpListener::bind("[::1]:0").is_ok();
    assert_eq!(TcpStream::connect(("::1", port)).is_ok(), has_ipv6);
}

#[test]
fn a_port_that_is_taken_is_an_error() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    assert!(bind(format!("[::]:{port}").parse().unwrap()).is_err());
}
