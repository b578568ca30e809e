//! The fields of an X.509 certificate, of any version. webpki reads only version 3, and shows few.

use der::asn1::{AnyRef, Ia5String, OctetString, UintRef};
use der::oid::db::{DB, rfc4519, rfc5280, rfc5912};
use der::oid::{AssociatedOid, ObjectIdentifier};
use der::{Decode, DecodeOwned, Encode, Sequence};
use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::{DirectoryString, GeneralName};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAltName};
use x509_cert::name::Name;
use x509_cert::spki::{AlgorithmIdentifierRef, SubjectPublicKeyInfoRef};
use x509_cert::time::Validity;

const VERSION_3: Option<u8> = Some(2);

/// Each field is decoded only when it is needed, so that an oddity in another does no harm.
#[derive(Clone, Sequence)]
pub(super) struct Certificate<'a> {
    signed: SignedFields<'a>,
    pub(super) signature_algorithm: AnyRef<'a>,
    signature: AnyRef<'a>,
}

/// RFC 5280's `TBSCertificate`.
#[derive(Clone, Sequence)]
struct SignedFields<'a> {
    #[asn1(context_specific = "0", optional = "true")]
    version: Option<u8>,
    serial_number: AnyRef<'a>,
    signature_algorithm: AnyRef<'a>,
    issuer: AnyRef<'a>,
    validity: AnyRef<'a>,
    subject: AnyRef<'a>,
    public_key: AnyRef<'a>,
    #[asn1(context_specific = "3", optional = "true")]
    extensions: Option<Vec<AnyRef<'a>>>,
}

impl<'a> Certificate<'a> {
    pub(super) fn parse(der: &'a [u8]) -> Option<Self> {
        Self::from_der(der).ok()
    }

    /// The one at `first`, its issuer among `others`, and so on, by their names alone.
    pub(super) fn path(first: &'a [u8], others: impl Iterator<Item = &'a [u8]>) -> Vec<Self> {
        let mut others = Vec::from_iter(others.filter_map(Self::parse));
        let issuer = |link: &Self| {
            let place = others.iter().position(|other| other.signed.subject == link.signed.issuer);
            place.filter(|_| !link.is_self_issued()).map(|place| others.remove(place))
        };
        std::iter::successors(Self::parse(first), issuer).collect()
    }

    pub(super) fn subject(&self) -> String {
        name_text(self.signed.subject)
    }

    pub(super) fn issuer(&self) -> String {
        name_text(self.signed.issuer)
    }

    pub(super) fn is_issued_by(&self, name: &[u8]) -> bool {
        AnyRef::from_der(name) == Ok(self.signed.issuer)
    }

    pub(super) fn is_self_issued(&self) -> bool {
        self.signed.subject == self.signed.issuer
    }

    /// Whether it may issue others. As in OpenSSL, an old CA need not say so in `basicConstraints`.
    pub(super) fn is_ca(&self) -> bool {
        match self.extension::<Vec<der::Any>>(BasicConstraints::OID) {
            Some(fields) => {
                fields.is_some_and(|it| it.first().map(|ca| ca.decode_as()) == Some(Ok(true)))
            }
            None if self.signed.version.is_none() => self.is_self_issued(),
            None => {
                let usage = self.extension::<KeyUsage>(KeyUsage::OID);
                usage.is_some_and(|usage| usage.is_some_and(|usage| usage.key_cert_sign()))
            }
        }
    }

    pub(super) fn is_for_servers(&self) -> bool {
        let usage = self.extension::<ExtendedKeyUsage>(ExtendedKeyUsage::OID);
        usage.is_none_or(|usage| usage.is_some_and(|it| it.0.contains(&rfc5280::ID_KP_SERVER_AUTH)))
    }

    pub(super) fn validity(&self) -> Option<Validity> {
        self.signed.validity.decode_as().ok()
    }

    pub(super) fn check_dates(&self, time: UnixTime) -> Result<(), CertificateError> {
        let validity = self.validity().ok_or(CertificateError::BadEncoding)?;
        let [not_before, not_after] = [validity.not_before, validity.not_after]
            .map(|date| UnixTime::since_unix_epoch(date.to_unix_duration()));
        if time > not_after {
            Err(CertificateError::ExpiredContext { time, not_after })
        } else if time < not_before {
            Err(CertificateError::NotValidYetContext { time, not_before })
        } else {
            Ok(())
        }
    }

    pub(super) fn public_key(&self) -> Option<SubjectPublicKeyInfoRef<'a>> {
        self.signed.public_key.decode_as().ok()
    }

    pub(super) fn rsa_bits(&self) -> Option<usize> {
        let key = self.public_key().filter(|key| key.algorithm.oid == rfc5912::RSA_ENCRYPTION)?;
        let numbers = Vec::<UintRef<'_>>::from_der(key.subject_public_key.raw_bytes()).ok()?;
        Some(8 * numbers.first()?.as_bytes().len())
    }

    /// Its kind of key, for a message.
    pub(super) fn key_name(&self) -> String {
        match self.rsa_bits() {
            Some(bits) => format!("RSA of {bits} bits"),
            None => algorithm_name(self.public_key().map(|key| key.algorithm)),
        }
    }

    pub(super) fn signature_name(&self) -> String {
        algorithm_name(self.signature_algorithm.decode_as().ok())
    }

    /// `Some(None)` if it is there and damaged.
    fn extension<T: DecodeOwned>(&self, id: ObjectIdentifier) -> Option<Option<T>> {
        let mut extensions = self.signed.extensions.iter().flatten();
        let value = extensions.find_map(|extension| value_of(*extension, id))?;
        Some(T::from_der(value.as_bytes()).ok())
    }

    /// Its alternative names with its last common name added, if they have no host name. Java's rule.
    fn names_with_common_name(&self) -> Option<Vec<u8>> {
        let names = self.extension::<SubjectAltName>(SubjectAltName::OID);
        let mut names = names.unwrap_or(Some(SubjectAltName::default()))?.0;
        if names.iter().any(|name| matches!(name, GeneralName::DnsName(_))) {
            return None;
        }
        let subject = self.signed.subject.decode_as::<Name>().ok()?;
        let name = subject.iter().filter(|part| part.oid == rfc4519::COMMON_NAME).last()?;
        let name = DirectoryString::try_from(&name.value).ok()?;
        names.push(GeneralName::DnsName(Ia5String::new(&*name.value()).ok()?));
        let extn_value = OctetString::new(names.to_der().ok()?).ok()?;
        Extension { extn_id: SubjectAltName::OID, critical: false, extn_value }.to_der().ok()
    }
}

/// A broker's certificate as webpki wants it: of version 3, not calling itself a CA, and with its
/// host among the alternative names. Java and OpenSSL ask for none of the three. This way webpki
/// still makes every check, such as that of a CA's name constraints against the common name.
pub(super) struct Normalized {
    pub(super) der: CertificateDer<'static>,
    /// The part of `der` that a signature would cover.
    pub(super) signed: Vec<u8>,
    /// What the issuer really signed.
    pub(super) signed_originally: Vec<u8>,
}

impl Normalized {
    pub(super) fn new(original: &[u8], counts_common_name: bool) -> Self {
        // webpki gets what cannot be read as it is, and says what is wrong with it.
        Self::rewrite(original, counts_common_name).unwrap_or_else(|| Self {
            der: original.to_vec().into(),
            signed: Vec::new(),
            signed_originally: Vec::new(),
        })
    }

    fn rewrite(original: &[u8], counts_common_name: bool) -> Option<Self> {
        let signed_originally =
            Vec::<AnyRef<'_>>::from_der(original).ok()?.first()?.to_der().ok()?;
        let mut certificate = Certificate::parse(original)?;
        let names = certificate.names_with_common_name().filter(|_| counts_common_name);
        let extensions = certificate.signed.extensions.get_or_insert_default();
        extensions.retain(|extension| value_of(*extension, BasicConstraints::OID).is_none());
        if let Some(names) = &names {
            extensions.retain(|extension| value_of(*extension, SubjectAltName::OID).is_none());
            extensions.push(AnyRef::from_der(names).ok()?);
        }
        certificate.signed.version = VERSION_3;
        let (der, signed) = (certificate.to_der().ok()?, certificate.signed.to_der().ok()?);
        Some(Self { der: der.into(), signed, signed_originally })
    }
}

fn value_of(extension: AnyRef<'_>, id: ObjectIdentifier) -> Option<OctetString> {
    let extension = extension.decode_as::<Extension>().ok()?;
    (extension.extn_id == id).then_some(extension.extn_value)
}

fn name_text(name: AnyRef<'_>) -> String {
    name.decode_as::<Name>().map(|name| name.to_string()).unwrap_or_default()
}

/// An elliptic-curve key has its curve as the parameter.
fn algorithm_name(algorithm: Option<AlgorithmIdentifierRef<'_>>) -> String {
    let Some(id) = algorithm.map(|it| it.parameters_oid().unwrap_or(it.oid)) else {
        return "an unknown kind".to_owned();
    };
    DB.by_oid(&id).map_or(id.to_string(), |name| name.trim_start_matches("id-").to_owned())
}
