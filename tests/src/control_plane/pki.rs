//! The control plane's keys: a CA, a serving certificate, and a key that signs account tokens.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

use crate::Scratch;

pub(super) fn write(dir: &Scratch) -> Result<(), rcgen::Error> {
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, "informerd test CA");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
    dir.write("ca.crt", ca.pem());
    dir.write("ca.der", ca.der());

    let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    // Python's strict certificate verification requires this extension.
    server.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    dir.write("tls.crt", server.signed_by(&key, &ca)?.pem());
    dir.write("tls.key", key.serialize_pem());

    let accounts = KeyPair::generate()?;
    dir.write("accounts.key", accounts.serialize_pem());
    dir.write("accounts.pub", accounts.public_key_pem());
    Ok(())
}
