use std::net::TcpListener;

use crate::harness::{KAFKA, offline};

#[test]
fn global_flags_stand_before_or_after_the_subcommand() {
    let bootstrap = KAFKA.bootstrap();
    offline(&format!("-J -b {bootstrap} topic list")).succeeds().json();
    offline(&format!("topic --bootstrap-server {bootstrap} list --json")).succeeds().json();
}

#[test]
fn addresses_that_never_answer_are_given_up_and_named() {
    let silent = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [first, second] = silent.each_ref().map(|socket| socket.local_addr().unwrap().to_string());
    offline(&format!("topic list -b {first},{second}")).fails(1, &first).said(&second);
}

#[test]
fn wrong_usage_exits_with_2() {
    offline("topic").fails(2, "Usage");
    offline("topic list --nonsense").fails(2, "--nonsense");
    offline("topic list -b 127.0.0.1:port").fails(2, "127.0.0.1:port");
    let refused = offline("topic list -X hunter2").fails(2, "equals sign");
    assert!(!refused.stderr.contains("hunter2"));
}

#[test]
fn completions_know_the_subcommands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(offline("completions").arg(shell).succeeds().text().contains("if-not-exists"));
    }
}
