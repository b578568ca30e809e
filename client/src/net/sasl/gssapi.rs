//! GSSAPI (RFC 4752): Kerberos, by the system's own library. That library reads `krb5.conf`, finds
//! the KDC and keeps the tickets, and `kinit` gets the first ticket from a keytab.

use std::process::{Command, Stdio};

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::credential::{Cred, CredUsage};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL, OidSet};
use tokio::sync::Mutex;

use crate::config::{Kerberos, Kinit, SaslExchange, SaslMechanism};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::task::offload;

/// Kafka has no security layer but TLS, so the choice is this one, with no buffer.
const NO_SECURITY_LAYER: [u8; 4] = [1, 0, 0, 0];

/// A process has one ticket cache, and `kinit` empties it before it fills it.
static TICKET_CACHE: Mutex<()> = Mutex::const_new(());

pub(super) struct Gssapi(pub(super) Kerberos);

impl SaslMechanism for Gssapi {
    fn name(&self) -> &str {
        "GSSAPI"
    }

    async fn authenticate(&self, broker: &mut SaslExchange<'_>) -> Result<(), BoxError> {
        let (kerberos, host) = (self.0.clone(), broker.host().to_owned());
        let turn = TICKET_CACHE.lock().await;
        // Only the first step asks the KDC.
        let (mut context, mut message) = offload(move || {
            let _turn = turn;
            begin_or_kinit(&kerberos, &host)
        })
        .await?;
        while !context.is_complete() {
            let answer = broker.send(message).await?;
            message = step(&mut context, Some(&answer)).map_err(unproven)?;
        }
        let offer = broker.send(message).await?;
        let offer = context.unwrap(&offer).map_err(unproven)?.to_vec();
        if !matches!(offer[..], [layers, _, _, _] if layers & NO_SECURITY_LAYER[0] != 0) {
            return Err(failed("the broker demands a security layer, which Kafka has not").into());
        }
        let choice = context.wrap(false, &NO_SECURITY_LAYER).map_err(unproven)?.to_vec();
        broker.send(choice).await?;
        Ok(())
    }
}

/// Tickets that are missing, expired or revoked all show as a failure to begin.
fn begin_or_kinit(kerberos: &Kerberos, host: &str) -> Result<(ClientCtx, Vec<u8>)> {
    let service = &kerberos.service_name;
    let attempt = |advice| {
        begin(kerberos, host).map_err(|cause| {
            failed(format!("there is no ticket for {service}/{host}: {cause}")).hint(advice)
        })
    };
    let Some(kinit) = &kerberos.kinit else {
        return attempt(
            "run kinit or set sasl.kerberos.keytab, and see sasl.kerberos.service.name",
        );
    };
    let advice = "see sasl.kerberos.service.name";
    attempt(advice).or_else(|_| {
        kerberos.principal.iter().try_for_each(|principal| spare_others(principal))?;
        run(kinit)?;
        attempt(advice)
    })
}

fn begin(kerberos: &Kerberos, host: &str) -> Result<(ClientCtx, Vec<u8>), libgssapi::error::Error> {
    let principal = kerberos.principal.as_deref().map(principal_name).transpose()?;
    let service = format!("{}@{host}", kerberos.service_name);
    let service = Name::new(service.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE))?;
    let flags = CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_INTEG_FLAG;
    let tickets = tickets(principal.as_ref())?;
    let mut context = ClientCtx::new(Some(tickets), service, flags, Some(GSS_MECH_KRB5));
    let message = step(&mut context, None)?;
    Ok((context, message))
}

fn step(
    context: &mut ClientCtx,
    answer: Option<&[u8]>,
) -> Result<Vec<u8>, libgssapi::error::Error> {
    Ok(context.step(answer, None)?.map(|message| message.to_vec()).unwrap_or_default())
}

fn principal_name(principal: &str) -> Result<Name, libgssapi::error::Error> {
    Name::new(principal.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL))?.canonicalize(Some(GSS_MECH_KRB5))
}

fn tickets(principal: Option<&Name>) -> Result<Cred, libgssapi::error::Error> {
    Cred::acquire(principal, None, CredUsage::Initiate, Some(&OidSet::singleton(GSS_MECH_KRB5)?))
}

/// Otherwise trying a service's keytab would log its operator out.
fn spare_others(principal: &str) -> Result<()> {
    let is_live = |tickets: &Cred| tickets.lifetime().is_ok_and(|left| !left.is_zero());
    let owner = tickets(None).ok().filter(is_live).and_then(|tickets| tickets.name().ok());
    match (owner.map(|owner| owner.to_string()), principal_name(principal)) {
        (Some(owner), Ok(ours)) if owner != ours.to_string() => Err(failed(format!(
            "the ticket cache holds the tickets of {owner}, which those of {ours} would replace; \
             give this process a cache of its own, as with KRB5CCNAME=FILE:kafka.ccache"
        ))),
        _ => Ok(()),
    }
}

fn run(kinit: &Kinit) -> Result<()> {
    let Kinit { program, arguments } = kinit;
    let output = Command::new(program).args(&arguments.0).stdin(Stdio::null()).output();
    let output = output.map_err(|cause| {
        failed(format!("cannot run {program}: {cause}"))
            .hint("install Kerberos's client programs, or set sasl.kerberos.kinit.cmd")
    })?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(failed(format!("kinit failed ({}): {}", output.status, said.trim()))
        .hint("see sasl.kerberos.keytab and sasl.kerberos.principal"))
}

/// The library keeps an error's details for each thread, so they are put into words at once.
fn unproven(cause: libgssapi::error::Error) -> Error {
    failed(format!("the broker does not prove that it has the service's key: {cause}"))
}

fn failed(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, problem)
}
