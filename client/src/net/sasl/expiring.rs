//! A credential that a client's connections share, and that is renewed before it expires.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::config::{ClientConfig, FOREVER};
use crate::error::{Error, Result};
use crate::task::BoxFuture;

/// Gives a new credential, and how long it is good for.
pub(crate) type Fetch<T> = Box<dyn Fn() -> BoxFuture<'static, Result<(T, Duration)>> + Send + Sync>;

pub(crate) struct Expiring<T> {
    fetch: Fetch<T>,
    /// How long a renewal may take while the old credential would still do.
    patience: Duration,
    /// Locked during a fetch, so that connections that open together cause one.
    cached: Mutex<Option<Cached<T>>>,
}

struct Cached<T> {
    value: T,
    renew_at: Instant,
    expires_at: Instant,
}

impl<T: Clone + PartialEq> Expiring<T> {
    pub(crate) fn new(fetch: Fetch<T>, config: &ClientConfig) -> Self {
        Self { fetch, patience: config.connect_timeout / 2, cached: Mutex::default() }
    }

    pub(crate) async fn current(&self) -> Result<T> {
        let mut cached = self.cached.lock().await;
        if let Some(old) = cached.as_mut().filter(|old| Instant::now() < old.expires_at) {
            if Instant::now() < old.renew_at {
                return Ok(old.value.clone());
            }
            let renewed = timeout(self.patience, self.fetch()).await;
            let silent = |_| Err(Error::timeout("the source of credentials does not answer"));
            match renewed.unwrap_or_else(silent) {
                Ok(new) => *old = new,
                Err(error) if Instant::now() < old.expires_at => {
                    tracing::warn!(%error, "keeping the old credential until it expires");
                    old.renew_at = Instant::now() + self.patience;
                }
                Err(error) => return Err(error),
            }
            return Ok(old.value.clone());
        }
        Ok(cached.insert(self.fetch().await?).value.clone())
    }

    /// Makes the next login fetch another.
    pub(super) async fn discard(&self, refused: &T) {
        self.cached.lock().await.take_if(|cached| cached.value == *refused);
    }

    async fn fetch(&self) -> Result<Cached<T>> {
        let asked = Instant::now();
        let (value, lifetime) = (self.fetch)().await?;
        let lifetime = lifetime.min(FOREVER);
        Ok(Cached { value, renew_at: asked + lifetime * 4 / 5, expires_at: asked + lifetime })
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::task::lock;

    /// Tokens of 100 s, or failures, in this order.
    fn tokens(answers: &'static [Result<&str, &str>]) -> Expiring<&'static str> {
        let answers = std::sync::Mutex::new(answers.iter());
        let fetch: Fetch<_> = Box::new(move || {
            let answer = lock(&answers).next().expect("one fetch too many").map_err(Error::config);
            Box::pin(async move { Ok((answer?, Duration::from_secs(100))) })
        });
        Expiring::new(fetch, &ClientConfig::default())
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_kept_for_four_fifths_of_its_life() {
        let tokens = tokens(&[Ok("first"), Ok("second")]);
        for (wait, expected) in [(0, "first"), (79, "first"), (2, "second"), (79, "second")] {
            advance(Duration::from_secs(wait)).await;
            assert_eq!(tokens.current().await.unwrap(), expected);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_source_matters_only_once_the_token_has_expired() {
        let tokens = tokens(&[Ok("first"), Err("down"), Err("still down")]);
        for wait in [0, 90, 1] {
            advance(Duration::from_secs(wait)).await;
            assert_eq!(tokens.current().await.unwrap(), "first");
        }
        advance(Duration::from_secs(10)).await;
        let error = tokens.current().await.unwrap_err();
        assert!(error.to_string().contains("still down"), "{error}");
    }

    #[tokio::test]
    async fn a_refused_token_is_not_used_again() {
        let tokens = tokens(&[Ok("first"), Ok("second")]);
        tokens.discard(&tokens.current().await.unwrap()).await;
        assert_eq!(tokens.current().await.unwrap(), "second");
    }
}
