//! What the proxy sees of its connections: which are idle, and how long a broker has muted one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use klamm::wire::Value;
use klamm_proxy::{Exchange, Message, Proxy, ProxyBuilder};

use crate::commands::verify::history::Event;

/// Less than the clients' `connections.max.idle.ms`, so that closing in time does not spare them.
const IDLE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(in crate::commands::verify) struct Connections(Arc<Mutex<Observed>>);

#[derive(Default)]
struct Observed {
    open: HashMap<u64, Activity>,
    uses_of_dropped: Vec<Event>,
    /// The client that has a quota, and the end of the longest throttle that it was told of.
    throttled: Option<(String, Option<Instant>)>,
}

struct Activity {
    latest: Instant,
    unanswered: usize,
    is_dropped: bool,
}

impl Connections {
    pub(in crate::commands::verify) async fn start_proxy(
        &self,
        builder: ProxyBuilder,
    ) -> std::io::Result<Proxy> {
        let [seeing, closing, dropping] = [(); 3].map(|()| self.clone());
        let builder = builder
            .on_message(move |exchange, message| seeing.lock().see(exchange, message))
            .on_close(move |number| _ = closing.lock().open.remove(&number));
        let proxy = builder.start().await?;
        let is_dropped = move |request: &Message| {
            dropping.lock().open.get(&request.connection()).is_some_and(|it| it.is_dropped)
        };
        // As the oldest rule, it comes before any other fault.
        proxy.on_any().when(is_dropped).always().drop_request();
        Ok(proxy)
    }

    /// Gives their number.
    pub(super) fn drop_idle(&self) -> usize {
        let mut observed = self.lock();
        let idle = observed.open.values_mut().filter(|connection| {
            !connection.is_dropped
                && connection.unanswered == 0
                && connection.latest.elapsed() > IDLE
        });
        idle.fold(0, |count, connection| {
            connection.is_dropped = true;
            count + 1
        })
    }

    pub(in crate::commands::verify) fn take_uses_of_dropped(&self) -> Vec<Event> {
        std::mem::take(&mut self.lock().uses_of_dropped)
    }

    /// Decoding every reply would cost too much, so only one client's are looked at.
    pub(super) fn watch_throttles_of(&self, client: Option<&str>) {
        self.lock().throttled = client.map(|client| (client.to_owned(), None));
    }

    pub(super) fn throttled_until(&self) -> Option<Instant> {
        self.lock().throttled.as_ref()?.1
    }

    fn lock(&self) -> MutexGuard<'_, Observed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observed {
    fn see(&mut self, exchange: &Exchange, message: &Message) {
        let (now, client) = (message.instant(), exchange.request().client_id().unwrap_or_default());
        let new = Activity { latest: now, unanswered: 0, is_dropped: false };
        let connection = self.open.entry(message.connection()).or_insert(new);
        let idle = now - std::mem::replace(&mut connection.latest, now);
        if message.frame().is_request() {
            if connection.is_dropped && connection.unanswered == 0 {
                let (process, api) = (client.to_owned(), message.api().to_owned());
                let idle_ms = idle.as_millis() as u64;
                self.uses_of_dropped.push(Event::DroppedConnectionUsed { process, api, idle_ms });
            }
            connection.unanswered += 1;
            return;
        }
        connection.unanswered = connection.unanswered.saturating_sub(1);
        if let Some((_, until)) = self.throttled.as_mut().filter(|(watched, _)| watched == client)
            && let Some(millis @ 1..) = message.body().get("ThrottleTimeMs").and_then(Value::as_int)
        {
            *until = (*until).max(Some(now + Duration::from_millis(millis as u64)));
        }
    }
}
