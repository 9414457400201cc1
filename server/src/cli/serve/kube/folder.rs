//! The folder of `--kube-dir`.
//!
//! | file | holds |
//! | --- | --- |
//! | `ca.crt` | informerd's CA, and then the cluster's. It is for clients, and anyone may read it |
//! | `private/ca.pem` | that CA's certificate and key |
//! | `private/token` | the token of `--write-kubeconfig` |
//!
//! Clients read the CA and the token once, so both outlive a restart. The serving certificate is
//! made anew at each start. Every file appears whole or not at all.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyIdMethod, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKeyData,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tempfile::NamedTempFile;

use crate::net::Tls;

/// Loopback, and the name that some clients dial whatever their environment says.
const NAMES: [&str; 4] = ["localhost", "127.0.0.1", "::1", "kubernetes.default.svc"];
const AUTHORITY_NAME: &str = "informerd CA";
const KEY_START: &str = "-----BEGIN PRIVATE KEY-----";
const TOKEN_BYTES: usize = 32;

pub struct Folder {
    path: PathBuf,
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Folder {
    /// Reads the CA, which it first makes if there is none.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let private = path.join("private");
        check_is_own(path)?;
        fs::create_dir_all(&private)?;
        fs::set_permissions(&private, Permissions::from_mode(0o700))?;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let new = authority().self_signed(&key)?.pem() + &key.serialize_pem();
        let (certificate, key) = parse(&keep(&private.join("ca.pem"), &new)?).context(
            "private/ca.pem is damaged: remove it to get a new CA, and then restart the clients",
        )?;
        Ok(Self { path: path.to_owned(), certificate, issuer: Issuer::new(authority(), key) })
    }

    /// The CA's certificate, as PEM.
    pub fn authority(&self) -> &str {
        &self.certificate
    }

    /// Writes `ca.crt`. It replaces the ServiceAccount's own in a pod, so it has the cluster's CA too.
    pub fn publish(&self, cluster: Option<&[u8]>) -> anyhow::Result<()> {
        let bundle = [self.certificate.as_bytes(), cluster.unwrap_or_default()].concat();
        let file = self.path.join("ca.crt");
        if fs::read(&file).is_ok_and(|current| current == bundle) {
            return Ok(());
        }
        let staged = stage(&file, &bundle)?;
        staged.as_file().set_permissions(Permissions::from_mode(0o644))?;
        staged.persist(file)?;
        Ok(())
    }

    /// Issues a certificate for loopback, and for the hosts of these addresses.
    pub fn tls(&self, addresses: &[&str]) -> anyhow::Result<Tls> {
        let hosts = addresses.iter().filter_map(|address| address.rsplit_once(':'));
        let hosts = hosts.map(|(host, _)| host.trim_matches(['[', ']']));
        let mut names: Vec<_> = hosts.chain(NAMES).map(str::to_owned).collect();
        names.sort_unstable();
        names.dedup();
        let mut server = CertificateParams::new(names)?;
        server.distinguished_name.push(DnType::CommonName, "informerd");
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python's strict verification requires this extension.
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        Tls::fixed(server.signed_by(&key, &self.issuer)?.pem(), key.serialize_pem(), Tls::HTTPS)
    }

    /// Reads the token, which it first makes if there is none.
    pub fn token(&self) -> anyhow::Result<String> {
        let new = BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; TOKEN_BYTES]>());
        let token = keep(&self.path.join("private/token"), &new)?;
        ensure!(
            BASE64_URL_SAFE_NO_PAD.decode(&token).is_ok_and(|bytes| bytes.len() == TOKEN_BYTES),
            "private/token is damaged: remove it to get a new one, and then restart the clients"
        );
        Ok(token)
    }
}

/// Refuses a folder in which another program keeps a `ca.crt` or a `private`, as folders of
/// certificates often do.
fn check_is_own(path: &Path) -> anyhow::Result<()> {
    let published = fs::read(path.join("ca.crt")).unwrap_or_default();
    let first = CertificateDer::from_pem_slice(&published);
    let is_own = first.is_ok_and(|der| contains(&der, AUTHORITY_NAME.as_bytes()));
    ensure!(is_own || published.is_empty(), "its ca.crt is not informerd's: name another folder");
    for entry in fs::read_dir(path.join("private")).into_iter().flatten() {
        let name = entry?.file_name();
        // A crash can leave a temporary file.
        let is_own =
            name == "ca.pem" || name == "token" || name.as_encoded_bytes().starts_with(b".tmp");
        ensure!(
            is_own,
            "its folder `private` has files that are not informerd's: name another folder"
        );
    }
    Ok(())
}

fn contains(der: &[u8], part: &[u8]) -> bool {
    der.windows(part.len()).any(|bytes| bytes == part)
}

/// The CA's fields. A stored CA has these too, so they must never change. It does not expire.
fn authority() -> CertificateParams {
    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, AUTHORITY_NAME);
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_identifier_method = KeyIdMethod::Sha256;
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    ca
}

/// The certificate and the key in `ca.pem`, if they belong together.
fn parse(pem: &str) -> Option<(String, KeyPair)> {
    let (certificate, key) = pem.split_at(pem.find(KEY_START)?);
    let key = KeyPair::from_pem(key).ok()?;
    let der = CertificateDer::from_pem_slice(certificate.as_bytes()).ok()?;
    contains(&der, key.der_bytes()).then(|| (certificate.to_owned(), key))
}

/// The text of a file, which is `new` unless the file exists. Processes that start together agree.
fn keep(file: &Path, new: &str) -> io::Result<String> {
    if !file.exists()
        && let Err(failure) = stage(file, new.as_bytes())?.persist_noclobber(file)
        && failure.error.kind() != ErrorKind::AlreadyExists
    {
        return Err(failure.error);
    }
    fs::read_to_string(file)
}

/// Writes a temporary file beside `file`, which only its owner can read.
pub fn stage(file: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    // The error would name the temporary file, which means nothing to the user.
    let staged = NamedTempFile::new_in(std::path::absolute(file)?.with_file_name(""));
    let mut staged = staged.map_err(|error| {
        io::Error::new(error.kind(), format!("in its folder: {}", error.kind()))
    })?;
    staged.write_all(content)?;
    staged.as_file().sync_all()?;
    Ok(staged)
}
