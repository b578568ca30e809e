//! What `ring` lacks of the elliptic curves that `keytool` and `openssl` offer: P-521, and ECDSA with
//! SHA-512. RustCrypto's crates supply them.

use std::sync::{Arc, LazyLock};

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::elliptic_curve::Generate;
use rustls::crypto::{
    ActiveKeyExchange, CryptoProvider, KeyProvider, SharedSecret, SupportedKxGroup,
    WebPkiSupportedAlgorithms,
};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, alg_id,
};
use rustls::sign::{Signer, SigningKey, public_key_to_spki};
use rustls::{Error, NamedGroup, PeerMisbehaved, SignatureAlgorithm, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

const P521_SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

/// TLS 1.3 takes the first for the scheme above.
static ADDED: [Ecdsa; 5] = [
    Ecdsa { curve: alg_id::ECDSA_P521, hash: alg_id::ECDSA_SHA512 },
    Ecdsa { curve: alg_id::ECDSA_P521, hash: alg_id::ECDSA_SHA384 },
    Ecdsa { curve: alg_id::ECDSA_P521, hash: alg_id::ECDSA_SHA256 },
    Ecdsa { curve: alg_id::ECDSA_P384, hash: alg_id::ECDSA_SHA512 },
    Ecdsa { curve: alg_id::ECDSA_P256, hash: alg_id::ECDSA_SHA512 },
];

/// The additions come last in each list, so that they serve only where a peer needs them.
pub(super) fn ring_with_all_curves() -> CryptoProvider {
    static PROVIDER: LazyLock<CryptoProvider> = LazyLock::new(|| {
        let mut provider = ring();
        let WebPkiSupportedAlgorithms { all, mapping } = provider.signature_verification_algorithms;
        let added = || ADDED.iter().map(|it| it as &dyn SignatureVerificationAlgorithm);
        // Under TLS 1.2 a scheme names a hash, and any curve.
        let with_hash = |hash| added().filter(move |it| it.signature_alg_id() == hash);
        let mapping = mapping.iter().map(|&(scheme, own)| {
            let more = with_hash(own[0].signature_alg_id());
            (scheme, &*Vec::from_iter(own.iter().copied().chain(more)).leak())
        });
        let last = (P521_SCHEME, &*Vec::from_iter(with_hash(alg_id::ECDSA_SHA512)).leak());
        provider.signature_verification_algorithms = WebPkiSupportedAlgorithms {
            all: Vec::from_iter(all.iter().copied().chain(added())).leak(),
            mapping: Vec::from_iter(mapping.chain([last])).leak(),
        };
        provider.kx_groups.push(&P521);
        CryptoProvider { key_provider: &P521, ..provider }
    });
    PROVIDER.clone()
}

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but builds with any C compiler")]
fn ring() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[derive(Debug)]
struct Ecdsa {
    curve: AlgorithmIdentifier,
    hash: AlgorithmIdentifier,
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let digest = match self.hash {
            hash if hash == alg_id::ECDSA_SHA256 => Sha256::digest(message).to_vec(),
            hash if hash == alg_id::ECDSA_SHA384 => Sha384::digest(message).to_vec(),
            _ => Sha512::digest(message).to_vec(),
        };
        macro_rules! verify_on {
            ($curve:ident) => {
                $curve::ecdsa::VerifyingKey::from_sec1_bytes(key).and_then(|key| {
                    key.verify_prehash(&digest, &$curve::ecdsa::Signature::from_der(signature)?)
                })
            };
        }
        let verified = match self.curve {
            curve if curve == alg_id::ECDSA_P256 => verify_on!(p256),
            curve if curve == alg_id::ECDSA_P384 => verify_on!(p384),
            _ => verify_on!(p521),
        };
        verified.map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.curve
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.hash
    }
}

#[derive(Debug)]
struct P521;

impl KeyProvider for P521 {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, Error> {
        match p521::SecretKey::from_der(key.secret_der()) {
            Ok(key) => Ok(Arc::new(P521Key(key.into()))),
            Err(_) => ring().key_provider.load_private_key(key),
        }
    }
}

#[derive(Debug, Clone)]
struct P521Key(p521::ecdsa::SigningKey);

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&P521_SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ECDSA_P521, self.0.verifying_key().to_sec1_point(false)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: Result<p521::ecdsa::Signature, _> = self.0.try_sign(message);
        let signature = signature.map_err(|error| Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        P521_SCHEME
    }
}

/// Under TLS 1.2 a broker shows a certificate only on a curve that the client offers for the key exchange.
impl SupportedKxGroup for P521 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let secret = p521::ecdh::EphemeralSecret::try_generate();
        let secret = secret.map_err(|_| Error::FailedToGetRandomBytes)?;
        Ok(Box::new(P521Exchange { public: secret.public_key().to_sec1_bytes(), secret }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

struct P521Exchange {
    secret: p521::ecdh::EphemeralSecret,
    public: Box<[u8]>,
}

impl ActiveKeyExchange for P521Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let peer = p521::PublicKey::from_sec1_bytes(peer);
        let peer = peer.map_err(|_| PeerMisbehaved::InvalidKeyShare)?;
        Ok(self.secret.diffie_hellman(&peer).raw_secret_bytes()[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
