use std::net::{TcpListener, TcpStream};

use crate::harness::{Signal, offline};

#[test]
fn it_serves_with_its_settings_until_it_is_told_to_stop() {
    let mut sandbox = offline("sandbox --transaction-version 1 --set num.partitions=5").spawn();
    let line = sandbox.line();
    let address = line.strip_prefix("bootstrap.servers=").unwrap();
    offline(&format!("-b {address} topic create orders")).succeeds();
    assert_eq!(
        offline(&format!("-b {address} topic list -J")).succeeds().json()[0]["partition_count"],
        5
    );

    sandbox.signal(Signal::TERM);
    assert_eq!(sandbox.wait().exited(0).text(), "");
    assert!(TcpStream::connect(address).is_err());
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    offline("sandbox --port").arg(&port).fails(1, &port);
}
