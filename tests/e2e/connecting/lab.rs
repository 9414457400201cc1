//! A control plane that takes client certificates, and serves many kinds of certificate by name.

use std::{fs, path::PathBuf, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use informerd_tests::{ControlPlane, Etcd, Relay, Scratch, tool};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub const ADMIN: &str = "-subj /O=system:masters/CN=admin";
const AUTHORITY: &str = "-addext basicConstraints=critical,CA:true";
const EXPIRED: &str = "-not_before 20200101000000Z -not_after 20200102000000Z";
const FOR_CLIENTS: &str = "-addext extendedKeyUsage=clientAuth";

/// Each certificate's name, its key, its issuer, and more options for `openssl req`. The apiserver
/// presents one to a client that asks for its name.
const CERTIFICATES: &[(&str, &str, &str, &[&str])] = &[
    ("ca", "P-256", "", &[AUTHORITY]),
    ("leaf", "P-256", "ca", &[]),
    ("localhost", "P-256", "ca", &[]),
    ("expired", "P-256", "ca", &[EXPIRED]),
    ("for-clients", "P-256", "ca", &[FOR_CLIENTS]),
    ("sha512", "P-256", "ca", &["-sha512"]),
    ("sub-ca", "P-256", "ca", &[AUTHORITY]),
    ("under-sub-ca", "P-256", "sub-ca", &[]),
    ("under-leaf", "P-256", "leaf", &[]),
    ("self-signed", "P-256", "", &[]),
    ("self-signed-ca", "P-256", "", &[AUTHORITY]),
    ("expired-ca", "P-256", "", &[AUTHORITY, EXPIRED]),
    ("under-expired-ca", "P-256", "expired-ca", &[]),
    ("p521-ca", "P-521", "", &[AUTHORITY]),
    ("p521-impostor", "P-521", "", &[AUTHORITY, "-subj /CN=p521-ca"]),
    ("p521-sha256", "P-256", "p521-ca", &["-sha256"]),
    ("p521-sha512", "P-256", "p521-ca", &["-sha512"]),
    ("p521", "P-521", "ca", &[]),
    ("rsa-ca", "rsa:2048", "", &[AUTHORITY]),
    ("under-rsa-ca", "P-384", "rsa-ca", &[]),
    ("weak-ca", "rsa:1024", "", &[AUTHORITY]),
    ("under-weak-ca", "P-256", "weak-ca", &[]),
    ("admin", "P-256", "ca", &[ADMIN]),
    ("admin-v1", "rsa:2048", "ca", &[ADMIN, "-x509v1"]),
    ("admin-p521", "P-521", "ca", &[ADMIN]),
    ("admin-ed25519", "ed25519", "ca", &[ADMIN]),
    ("admin-under-sub-ca", "P-256", "sub-ca", &[ADMIN]),
];

pub struct Lab {
    pub plane: ControlPlane,
    pub pki: Pki,
}

impl Lab {
    pub async fn shared() -> &'static Self {
        static LAB: OnceCell<Lab> = OnceCell::const_new();
        LAB.get_or_init(Self::start).await
    }

    async fn start() -> Self {
        let pki = Pki(Scratch::new());
        let mut flags = vec![format!("--client-ca-file={}", pki.certificate("ca").display())];
        for &(name, key, issuer, options) in CERTIFICATES {
            pki.issue(name, key, issuer, &options.join(" "));
            if name != "localhost" {
                let (certificate, key) = (pki.certificate(name), pki.key(name));
                let files = format!("{},{}", certificate.display(), key.display());
                flags.push(format!("--tls-sni-cert-key={files}:{name},not-{name}"));
            }
        }
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        Self { plane: ControlPlane::start_with(Etcd::Current, &flags).await, pki }
    }

    /// A port of our own that closes every connection.
    pub async fn closed_port(&self) -> Relay {
        let relay = Relay::start(self.plane.address()).await;
        relay.refuse();
        relay
    }
}

pub struct Pki(Scratch);

impl Pki {
    /// Makes a key, and a certificate for the host `name`. With no `issuer` it is self-signed.
    pub fn issue(&self, name: &str, key: &str, issuer: &str, options: &str) {
        let mut line =
            format!("req -x509 -config /dev/null -noenc -keyout {name}.key -out {name}.crt");
        line += &match key.starts_with("P-") {
            true => format!(" -newkey ec -pkeyopt ec_paramgen_curve:{key}"),
            false => format!(" -newkey {key}"),
        };
        if !issuer.is_empty() {
            line += &format!(" -CA {issuer}.crt -CAkey {issuer}.key");
        }
        if !options.contains("-subj") {
            line += &format!(" -subj /CN={name} -addext subjectAltName=DNS:{name}");
        }
        self.openssl(&format!("{line} {options}"));
    }

    /// Runs openssl in the folder of the certificates, and returns its output.
    pub fn openssl(&self, line: &str) -> String {
        let mut command = Command::new(tool("openssl"));
        let output = command.current_dir(self.0.path()).args(line.split_whitespace()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn certificate(&self, name: &str) -> PathBuf {
        self.0.path().join(format!("{name}.crt"))
    }

    pub fn key(&self, name: &str) -> PathBuf {
        self.0.path().join(format!("{name}.key"))
    }

    /// A kubeconfig's user who presents the certificate `name`.
    pub fn user(&self, name: &str) -> Value {
        json!({"client-certificate": self.certificate(name), "client-key": self.key(name)})
    }

    /// The status with which a plugin hands out the certificate `name`.
    pub fn status(&self, name: &str) -> Value {
        json!({
            "clientCertificateData": text(self.certificate(name)),
            "clientKeyData": text(self.key(name)),
        })
    }
}

pub fn text(file: PathBuf) -> String {
    fs::read_to_string(file).unwrap()
}

/// A file as the value of a `-data` field.
pub fn data(file: PathBuf) -> String {
    BASE64_STANDARD.encode(text(file))
}
