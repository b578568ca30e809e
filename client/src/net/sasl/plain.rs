//! PLAIN (RFC 4616): the user and the password, in one message.

use crate::config::{Account, SaslExchange, SaslMechanism};
use crate::error::BoxError;

pub(super) struct Plain(pub(super) Account);

impl SaslMechanism for Plain {
    fn name(&self) -> &str {
        "PLAIN"
    }

    async fn authenticate(&self, broker: &mut SaslExchange<'_>) -> Result<(), BoxError> {
        let (user, password) = (self.0.user.current().await, self.0.password.current().await);
        broker.send(format!("\0{user}\0{password}")).await?;
        Ok(())
    }
}
