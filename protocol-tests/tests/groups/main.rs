//! Group membership and commits.

/// Runs each `async fn name(kind: Kind)` as a test for every kind of group, or for those listed.
macro_rules! in_groups {
    ($kinds:tt: $($name:ident),+ $(,)?) => {$(
        mod $name {
            in_groups!(@each $name $kinds);
        }
    )+};
    (@each $name:ident [$($test:ident = $kind:ident),+]) => {$(
        in_groups!(@kind $name $test $kind);
    )+};
    (@kind $name:ident $test:ident Kip848) => {
        in_groups!(@one $name $test Kip848 #[cfg_attr(kafka_3, ignore = "needs Kafka 4")]);
    };
    (@kind $($test:tt)+) => {
        in_groups!(@one $($test)+);
    };
    (@one $name:ident $test:ident $kind:ident $(#[$attribute:meta])?) => {
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        $(#[$attribute])?
        async fn $test() {
            protocol_tests::within(super::$name($crate::scene::Kind::$kind)).await;
        }
    };
    ($($name:ident),+ $(,)?) => {
        in_groups!([eager = Eager, cooperative = Cooperative, kip_848 = Kip848]: $($name),+);
    };
}

/// The same for what does not depend on the assignor.
macro_rules! under_both_protocols {
    ($($name:ident),+ $(,)?) => {
        in_groups!([classic = Eager, kip_848 = Kip848]: $($name),+);
    };
}

mod assignors;
mod closing;
mod commits;
mod coordinator;
mod journal;
mod listener;
mod liveness;
mod migration;
mod other_clients;
mod revoking;
mod scene;
mod static_members;
mod sticky;
mod stored_offsets;
mod subscriptions;
