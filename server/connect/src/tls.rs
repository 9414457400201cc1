//! The TLS settings of a connection: whom it trusts, and the client's certificate.

mod p521;
mod verify;

use std::{io, sync::Arc};

use jiff::Timestamp;
use rustls::{
    CertificateError, ClientConfig,
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use verify::Verifier;
use x509_cert::{
    Certificate,
    der::{Decode, Encode},
};

/// The certificates that a connection is made with.
#[derive(Clone, Default, PartialEq)]
pub struct Pems {
    /// With `None`, the system's authorities are trusted.
    pub authorities: Option<Vec<u8>>,
    pub identity: Option<Identity>,
}

/// A client certificate with its key.
#[derive(Clone)]
pub struct Identity(Arc<CertifiedKey>);

impl Identity {
    /// rustls's own check of the pair refuses an X.509 v1 certificate, which Go accepts.
    pub fn new(chain: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = certificates(chain);
        let leaf = chain.first().and_then(|leaf| Certificate::from_der(leaf).ok());
        let leaf = leaf.ok_or("the client certificate is not a PEM certificate")?;
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| "the client key is not an unencrypted PEM key")?;
        let key = any_supported_type(&key).ok().or_else(|| p521::signing_key(&key)).ok_or(
            "the client key is not RSA of 2048 to 4096 bits, P-256, P-384, P-521 or Ed25519",
        )?;
        let certified = leaf.tbs_certificate().subject_public_key_info().to_der().ok();
        if key.public_key().as_deref() != certified.as_deref() {
            return Err("the client key does not belong to the client certificate".into());
        }
        Ok(Self(Arc::new(CertifiedKey::new(chain, key))))
    }

    pub fn not_after(&self) -> Option<Timestamp> {
        let leaf = Certificate::from_der(self.0.cert.first()?).ok()?;
        let since_epoch = leaf.tbs_certificate().validity().not_after.to_unix_duration();
        Timestamp::UNIX_EPOCH.checked_add(since_epoch).ok()
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

pub fn config(pems: &Pems, insecure: bool) -> Result<ClientConfig, String> {
    let verifier = match &pems.authorities {
        _ if insecure => Verifier::Insecure,
        Some(pem) => Verifier::trusting(certificates(pem))
            .ok_or("the certificate authority has no PEM certificate")?,
        None => Verifier::System,
    };
    let builder = ClientConfig::builder_with_provider(Arc::new(p521::provider().clone()))
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match &pems.identity {
        Some(Identity(key)) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key.clone())))
        }
        None => builder.with_no_client_auth(),
    })
}

/// As in Go, blocks that are broken or of another type are skipped.
fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// Why a handshake failed, in plainer words where rustls has only the name of a variant.
pub fn explain(error: &io::Error) -> String {
    let Some(rustls::Error::InvalidCertificate(why)) =
        error.get_ref().and_then(|inner| inner.downcast_ref())
    else {
        return error.to_string();
    };
    let plain = match why {
        CertificateError::UnknownIssuer => "no valid certificate authority that we trust signed it",
        CertificateError::BadSignature => {
            "its signature is wrong, or by an RSA key under 2048 bits"
        }
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
            "its signature's algorithm is not supported"
        }
        _ => return error.to_string(),
    };
    format!("invalid peer certificate: {plain}")
}
