//! The client's side of SCRAM (RFC 5802). As in Kafka, passwords are not normalised.

use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use sha2::{Sha256, Sha512};
use tokio::sync::Mutex;

use crate::config::{Account, SaslExchange, SaslMechanism};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::task::offload;

/// With fewer, a false broker could guess the password cheaply. Kafka allows at most 16,384.
const ITERATIONS: RangeInclusive<u32> = 4096..=1_000_000;

pub(super) struct Scram {
    name: &'static str,
    digest: fn(&[u8]) -> Vec<u8>,
    mac: fn(&[u8], &[u8]) -> Vec<u8>,
    stretch: fn(&[u8], &Salting) -> Vec<u8>,
    account: Account,
    /// As the first message has them.
    extensions: String,
    /// Every broker asks for the same one, and it is slow on purpose.
    salted: Mutex<Option<SaltedPassword>>,
}

struct SaltedPassword {
    password: String,
    salting: Salting,
    bytes: Vec<u8>,
}

/// The salt and the number of iterations.
type Salting = (Vec<u8>, u32);

/// The broker's first message, checked.
#[derive(Debug)]
struct Challenge<'a> {
    text: &'a str,
    joint_nonce: &'a str,
    salting: Salting,
}

impl SaslMechanism for Scram {
    fn name(&self) -> &str {
        self.name
    }

    async fn authenticate(&self, broker: &mut SaslExchange<'_>) -> Result<(), BoxError> {
        let nonce = nonce()?;
        let Account { user, password } = &self.account;
        let (user, password) = (user.current().await, password.current().await);
        let greeting = self.greeting(&user, &nonce);
        let challenge = broker.send(format!("n,,{greeting}")).await?;
        let challenge = Challenge::read(&challenge, &nonce)?;
        let salted = self.salted_password(password, &challenge.salting).await;
        let (proof, expected) = self.prove(&greeting, &challenge, &salted);
        Ok(verify(&broker.send(proof).await?, &expected)?)
    }
}

impl Scram {
    pub(super) fn sha_256(account: Account, extensions: &[(String, String)]) -> Self {
        Self::new::<Sha256>("SCRAM-SHA-256", account, extensions)
    }

    pub(super) fn sha_512(account: Account, extensions: &[(String, String)]) -> Self {
        Self::new::<Sha512>("SCRAM-SHA-512", account, extensions)
    }

    fn new<H: EagerHash>(
        name: &'static str,
        account: Account,
        extensions: &[(String, String)],
    ) -> Self {
        Self {
            name,
            digest: |bytes| H::digest(bytes).to_vec(),
            mac: |key, bytes| {
                let mac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
                mac.chain_update(bytes).finalize().into_bytes().to_vec()
            },
            stretch: |password, (salt, iterations)| {
                let mut salted = vec![0; <H as sha2::Digest>::output_size()];
                pbkdf2::pbkdf2_hmac::<H>(password, salt, *iterations, &mut salted);
                salted
            },
            account,
            extensions: extensions.iter().map(|(name, value)| format!(",{name}={value}")).collect(),
            salted: Mutex::default(),
        }
    }

    fn greeting(&self, user: &str, nonce: &str) -> String {
        format!("n={},r={nonce}{}", user.replace('=', "=3D").replace(',', "=2C"), self.extensions)
    }

    /// The final message, and the signature by which the broker must prove that it knows the password.
    fn prove(&self, greeting: &str, challenge: &Challenge, salted: &[u8]) -> (String, Vec<u8>) {
        let Self { digest, mac, .. } = self;
        let unproven = format!("c=biws,r={}", challenge.joint_nonce);
        let transcript = format!("{greeting},{},{unproven}", challenge.text);
        let key = mac(salted, b"Client Key");
        let signature = mac(&digest(&key), transcript.as_bytes());
        let proof: Vec<u8> = key.iter().zip(signature).map(|(key, mask)| key ^ mask).collect();
        let expected = mac(&mac(salted, b"Server Key"), transcript.as_bytes());
        (format!("{unproven},p={}", BASE64_STANDARD.encode(proof)), expected)
    }

    async fn salted_password(&self, password: String, salting: &Salting) -> Vec<u8> {
        let mut kept = self.salted.lock().await;
        let fits = |kept: &&SaltedPassword| kept.password == password && kept.salting == *salting;
        if let Some(salted) = kept.as_ref().filter(fits) {
            return salted.bytes.clone();
        }
        let (stretch, salting) = (self.stretch, salting.clone());
        let work = move || {
            let bytes = stretch(password.as_bytes(), &salting);
            SaltedPassword { password, salting, bytes }
        };
        kept.insert(offload(work).await).bytes.clone()
    }
}

impl<'a> Challenge<'a> {
    fn read(message: &'a [u8], our_nonce: &str) -> Result<Self> {
        let challenge = str::from_utf8(message).ok().and_then(Self::parse);
        let challenge = challenge.ok_or_else(|| failed("the broker's challenge is malformed"))?;
        if challenge.joint_nonce.strip_prefix(our_nonce).is_none_or(str::is_empty) {
            return Err(failed("the broker's nonce does not extend ours"));
        }
        match challenge.salting.1 {
            asked if ITERATIONS.contains(&asked) => Ok(challenge),
            asked => {
                Err(failed(format!("the broker asks for {asked} iterations, not {ITERATIONS:?}")))
            }
        }
    }

    fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.split(',');
        let mut next = |name| parts.next()?.strip_prefix(name);
        let (joint_nonce, salt, iterations) = (next("r=")?, next("s=")?, next("i=")?);
        let salting = (BASE64_STANDARD.decode(salt).ok()?, iterations.parse().ok()?);
        Some(Self { text, joint_nonce, salting })
    }
}

fn nonce() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| failed(format!("no random numbers: {error}")))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

/// A signature holds for one nonce, so the time that this comparison takes gives nothing away.
fn verify(last_message: &[u8], expected: &[u8]) -> Result<()> {
    let first_part = last_message.split(|byte| *byte == b',').next().unwrap_or_default();
    match first_part.strip_prefix(b"v=").map(|signature| BASE64_STANDARD.decode(signature)) {
        Some(Ok(signature)) if signature == expected => Ok(()),
        _ => Err(failed("the broker's signature is wrong, so it does not know the password")),
    }
}

fn failed(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    // The example of RFC 7677, section 3.
    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
    const JOINT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
    const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";

    fn scram() -> Scram {
        let [user, password] = [String::new(), String::new()].map(Into::into);
        Scram::sha_256(Account { user, password }, &[])
    }

    #[test]
    fn the_exchange_is_that_of_the_rfc() {
        let (scram, challenge) = (scram(), format!("r={JOINT_NONCE},s={SALT},i=4096"));
        assert_eq!(scram.greeting("user", NONCE), format!("n=user,r={NONCE}"));
        let challenge = Challenge::read(challenge.as_bytes(), NONCE).unwrap();
        let salted = (scram.stretch)(b"pencil", &challenge.salting);
        let (proof, expected) = scram.prove(&scram.greeting("user", NONCE), &challenge, &salted);
        let published = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
        assert_eq!(proof, format!("c=biws,r={JOINT_NONCE},p={published}"));
        verify(b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=", &expected).unwrap();
        for forged in ["v=7rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=", "v=", "", "e=other-error"]
        {
            let error = verify(forged.as_bytes(), &expected).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Authentication);
        }
    }

    #[test]
    fn a_doubtful_challenge_gets_no_proof() {
        let cases = [
            (format!("r=other,s={SALT},i=4096"), "nonce"),
            (format!("r={NONCE},s={SALT},i=4096"), "nonce"),
            (format!("r={JOINT_NONCE},s={SALT},i=1"), "iterations"),
            (format!("r={JOINT_NONCE},s={SALT},i=4000000000"), "iterations"),
            (format!("m=must,r={JOINT_NONCE},s={SALT},i=4096"), "malformed"),
        ];
        for (challenge, named) in cases {
            let error = Challenge::read(challenge.as_bytes(), NONCE).unwrap_err();
            assert!(error.to_string().contains(named), "{error}");
        }
    }

    #[test]
    fn separators_in_a_name_are_escaped() {
        assert_eq!(scram().greeting("a=b,c", "x"), "n=a=3Db=2Cc,r=x");
    }
}
