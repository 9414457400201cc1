//! Verifies the server's certificate. webpki checks the chain, and this adds two rules of Go's:
//!
//! - An authority counts only while it is valid, and only if it may sign certificates.
//! - A certificate that is itself among the authorities needs no chain.

use std::sync::LazyLock;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_cert::{
    Certificate, TbsCertificate, Version,
    der::{
        Decode,
        oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH},
    },
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage},
};

use super::p521;

/// These follow `SSL_CERT_FILE` and `SSL_CERT_DIR`.
static SYSTEM: LazyLock<Vec<Authority>> =
    LazyLock::new(|| parse(rustls_native_certs::load_native_certs().certs));

#[derive(Debug)]
pub enum Verifier {
    Trusting(Vec<Authority>),
    System,
    /// For `insecure-skip-tls-verify`.
    Insecure,
}

#[derive(Debug)]
pub struct Authority {
    der: CertificateDer<'static>,
    fields: TbsCertificate,
}

impl Verifier {
    /// `None` if none of `certificates` can be read.
    pub fn trusting(certificates: Vec<CertificateDer<'static>>) -> Option<Self> {
        Some(parse(certificates)).filter(|parsed| !parsed.is_empty()).map(Self::Trusting)
    }
}

fn parse(certificates: Vec<CertificateDer<'static>>) -> Vec<Authority> {
    let parse = |der: CertificateDer<'static>| {
        let fields = Certificate::from_der(&der).ok()?.tbs_certificate().clone();
        Some(Authority { der, fields })
    };
    certificates.into_iter().filter_map(parse).collect()
}

impl Authority {
    fn check_validity(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = self.fields.validity();
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            return Err(CertificateError::NotValidYet);
        }
        if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            return Err(CertificateError::Expired);
        }
        Ok(())
    }

    fn may_sign(&self) -> bool {
        let is_authority = match self.fields.get_extension::<BasicConstraints>() {
            Ok(Some((_, constraints))) => constraints.ca,
            Ok(None) => self.fields.version() != Version::V3,
            Err(_) => false,
        };
        let usage = self.fields.get_extension::<KeyUsage>();
        is_authority && usage.is_ok_and(|usage| usage.is_none_or(|(_, it)| it.key_cert_sign()))
    }

    fn check_may_serve(&self) -> Result<(), CertificateError> {
        let serves = |purpose| [ID_KP_SERVER_AUTH, ANY_EXTENDED_KEY_USAGE].contains(purpose);
        match self.fields.get_extension::<ExtendedKeyUsage>() {
            Ok(None) => Ok(()),
            Ok(Some((_, purposes))) if purposes.0.iter().any(serves) => Ok(()),
            _ => Err(CertificateError::InvalidPurpose),
        }
    }
}

fn algorithms() -> &'static WebPkiSupportedAlgorithms {
    &p521::provider().signature_verification_algorithms
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let authorities = match self {
            Self::Trusting(authorities) => authorities,
            Self::System => &*SYSTEM,
            Self::Insecure => return Ok(ServerCertVerified::assertion()),
        };
        let parsed = ParsedCertificate::try_from(leaf)?;
        if let Some(itself) = authorities.iter().find(|authority| authority.der == *leaf) {
            itself.check_validity(now)?;
            itself.check_may_serve()?;
        } else {
            let signers = authorities.iter().filter(|authority| {
                authority.check_validity(now).is_ok()
                    && authority.may_sign()
                    && authority.check_may_serve().is_ok()
            });
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(signers.map(|authority| authority.der.clone()));
            let all = algorithms().all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, all)?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signature, algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signature, algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}
