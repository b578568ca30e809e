//! How many Produce requests may be on their way to one broker.
//!
//! A broker remembers five batches of each partition, however many requests carry them. So where the
//! round trip is the limit, more requests can carry the batches of more partitions. As in TCP Vegas, the
//! window grows only while replies do not queue, so a slow link is never given more than it can take.

use std::time::Duration;

const MOST_IN_FLIGHT: usize = 32;
/// A broker that is nearer answers as fast as more could be sent.
const DISTANT: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub(super) struct RequestWindow {
    in_flight: usize,
    /// Beyond `max.in.flight.requests.per.connection`.
    growth: usize,
    /// The requests that were in flight when it was last full. Each may grow it, as in TCP's slow start.
    credit: usize,
}

impl RequestWindow {
    pub(super) fn has_room(&self, least: usize) -> bool {
        self.in_flight < least.saturating_add(self.growth)
    }

    /// Whether the round trip limits what the broker gets.
    pub(super) fn has_grown(&self) -> bool {
        self.growth > 0
    }

    pub(super) fn handle_sent(&mut self) {
        self.in_flight += 1;
    }

    /// `took` is none for a request that has failed.
    pub(super) fn handle_reply(
        &mut self,
        least: usize,
        took: Option<Duration>,
        round_trip: Duration,
    ) {
        if !self.has_room(least) {
            self.credit = self.in_flight;
        }
        let was_full = self.credit > 0;
        (self.in_flight, self.credit) = (self.in_flight - 1, self.credit.saturating_sub(1));
        self.growth = match took.filter(|_| round_trip >= DISTANT) {
            Some(took) if took > 2 * round_trip => self.growth.saturating_sub(1),
            Some(_) => {
                (self.growth + usize::from(was_full)).min(MOST_IN_FLIGHT.saturating_sub(least))
            }
            None => 0,
        };
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// The requests in flight at the end, on a link that takes so long to carry each.
    fn settled(round_trip: Duration, each: Duration) -> usize {
        let (mut window, mut on_link) = (RequestWindow::default(), VecDeque::new());
        let (mut now, mut link_is_free) = (Duration::ZERO, Duration::ZERO);
        for _ in 0..1_000 {
            while window.has_room(5) {
                window.handle_sent();
                link_is_free = link_is_free.max(now) + each;
                on_link.push_back((now, link_is_free + round_trip));
            }
            let (sent, answered) = on_link.pop_front().unwrap();
            now = answered;
            window.handle_reply(5, Some(now - sent), round_trip);
        }
        on_link.len() + 1
    }

    #[test]
    fn the_window_grows_until_the_link_is_busy_and_no_further() {
        let [far, quick, slow] = [70, 1, 1_000].map(Duration::from_millis);
        assert_eq!(settled(far, quick), MOST_IN_FLIGHT);
        assert!((8..=28).contains(&settled(far, 10 * quick)));
        assert_eq!(settled(far, slow), 5);
        assert_eq!(settled(quick / 4, quick / 100), 5);
    }

    #[test]
    fn one_burst_that_fills_the_window_doubles_it() {
        let (mut window, time) = (RequestWindow::default(), Duration::from_millis(70));
        for _ in 0..2 {
            (0..5).for_each(|_| window.handle_sent());
            (0..5).for_each(|_| window.handle_reply(5, Some(time), time));
            assert_eq!(window.growth, 5);
        }
    }

    #[test]
    fn a_failure_takes_the_growth_back() {
        let (mut window, time) = (RequestWindow::default(), Duration::from_millis(70));
        (0..2).for_each(|_| window.handle_sent());
        window.handle_reply(2, Some(time), time);
        assert!(window.has_grown());
        window.handle_reply(2, None, time);
        assert!(!window.has_grown());
    }
}
