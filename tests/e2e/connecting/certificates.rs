//! Which servers are trusted.

use serde_json::json;

use super::{
    Lab,
    lab::{data, text},
};

const UNTRUSTED: &str = "no valid certificate authority";

#[tokio::test]
async fn a_server_is_trusted_exactly_if_kubectl_trusts_it() {
    let lab = Lab::shared().await;
    // The apiserver presents the certificate `served`.
    let trusting = |authority: &str, served: &str| {
        let file = lab.pki.certificate(authority);
        lab.case(&format!("{served}, trusting {authority}"))
            .cluster(json!({"certificate-authority": file, "tls-server-name": served}))
    };
    lab.judge([
        trusting("ca", "leaf"),
        trusting("rsa-ca", "under-rsa-ca"),
        trusting("rsa-ca", "leaf").refused(UNTRUSTED),
        trusting("ca", "not-leaf").refused("not valid for name"),
        trusting("ca", "expired").refused("expired"),
        trusting("ca", "for-clients").refused("key usage"),
        trusting("sub-ca", "under-sub-ca"),
        trusting("ca", "under-sub-ca").refused(UNTRUSTED),
        trusting("leaf", "under-leaf").refused(UNTRUSTED),
        trusting("expired-ca", "under-expired-ca").refused(UNTRUSTED),
        // The server's own certificate as the authority.
        trusting("leaf", "leaf"),
        trusting("self-signed", "self-signed"),
        trusting("self-signed-ca", "self-signed-ca"),
        trusting("self-signed-ca", "not-self-signed-ca").refused("not valid for name"),
        trusting("self-signed", "self-signed-ca").refused("invalid peer certificate"),
        trusting("expired-ca", "expired-ca").refused("Expired"),
        trusting("for-clients", "for-clients").refused("Purpose"),
        // P-521.
        trusting("p521-ca", "p521-sha256"),
        trusting("p521-ca", "p521-sha512"),
        trusting("p521-impostor", "p521-sha512").refused("signature is wrong"),
        trusting("ca", "p521"),
        // What Go accepts and webpki does not.
        trusting("ca", "sha512").unsupported("algorithm is not supported"),
        trusting("weak-ca", "under-weak-ca").unsupported("under 2048 bits"),
        trusting("ca", "sub-ca").unsupported("CaUsedAsEndEntity"),
    ])
    .await;
}

#[tokio::test]
async fn the_authorities_come_from_where_kubectl_takes_them() {
    let lab = Lab::shared().await;
    let (own, other) = (lab.plane.ca_file(), lab.pki.certificate("ca"));
    let with = |name, fields| {
        lab.case(name).cluster(json!({"certificate-authority": null})).cluster(fields)
    };
    let file = |name, text: &str| with(name, json!({"certificate-authority": "f"})).file("f", text);
    let bundle = format!("# two\n{}\nof them\n{}", text(other.clone()), text(own.clone()));
    lab.judge([
        with("data", json!({"certificate-authority-data": data(own.clone())})),
        lab.case("a file and data")
            .cluster(json!({"certificate-authority-data": data(own.clone())}))
            .refused("both certificate-authority"),
        file("a bundle", &bundle),
        file("no PEM", "text").refused("no PEM certificate"),
        with("a missing file", json!({"certificate-authority": "f"})).refused("cannot read"),
        with("the system's", json!({})).env("SSL_CERT_FILE", own.to_str().unwrap()),
        with("not among the system's", json!({})).refused(UNTRUSTED),
        with("a file hides the system's", json!({"certificate-authority": other}))
            .env("SSL_CERT_FILE", own.to_str().unwrap())
            .refused(UNTRUSTED),
        with("insecure", json!({"insecure-skip-tls-verify": true, "tls-server-name": "expired"})),
        lab.case("insecure with an authority")
            .cluster(json!({"insecure-skip-tls-verify": true}))
            .refused("insecure-skip-tls-verify"),
    ])
    .await;
}
