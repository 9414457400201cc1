//! A user's credentials, and which of several is used.

use informerd_tests::Proxy;
use serde_json::json;

use super::{
    Lab, SECRET,
    lab::{data, text},
};

#[tokio::test]
async fn tokens_and_impersonation_work_as_with_kubectl() {
    let lab = Lab::shared().await;
    let token = lab.plane.admin_token();
    let user = |name, user| lab.case(name).user(user);
    let plain = Proxy::start(&lab.plane).await;
    let not_loopback = format!("http://0.0.0.0:{}", plain.address().port());
    let with_login = format!("https://me:{SECRET}@{}", lab.plane.address());
    let (api, closed) = (lab.plane.api(), lab.closed_port().await);
    let account = api.user().await;
    let rules = json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["*"]}]);
    api.grant(&account, "", &rules).await;
    let oidc = json!({"id-token": account.token, "client-id": "a", "idp-issuer-url": closed.url()});
    lab.judge([
        user("an oidc id-token", json!({"auth-provider": {"name": "oidc", "config": oidc}})),
        user("a wrong token", json!({"token": SECRET})).refused("401"),
        user("a token with a line break", json!({"token": format!("{token}\n")}))
            .refused("line break"),
        user("a token file in white space", json!({"tokenFile": "t"}))
            .file("t", format!(" {token}\r\n")),
        user("a missing token file", json!({"tokenFile": "t"}))
            .refused("cannot read the tokenFile"),
        user("an empty token file", json!({"tokenFile": "t"})).file("t", "").refused("is empty"),
        user("the file beats the token", json!({"token": SECRET, "tokenFile": "t"}))
            .file("t", token),
        user("the token stands in for the file", json!({"token": token, "tokenFile": "t"})),
        user("an empty token", json!({"token": "", "tokenFile": "t"})).file("t", token),
        user(
            "empty fields",
            json!({
                "token": token, "tokenFile": "", "client-certificate": "", "client-key": "",
                "client-certificate-data": "", "client-key-data": null, "username": "",
                "password": "", "as": "", "exec": null, "auth-provider": null,
            }),
        )
        .cluster(json!({"certificate-authority-data": "", "proxy-url": "", "tls-server-name": ""})),
        user(
            "a token and a password",
            json!({"token": token, "username": "a", "password": SECRET}),
        )
        .refused("both a token and a username"),
        user("a password", json!({"username": "a", "password": SECRET})).refused("403"),
        lab.case("a login in the URL beats the token")
            .cluster(json!({"server": with_login}))
            .refused("403"),
        user("as someone with no rights", json!({"token": token, "as": "nobody"}))
            .refused("nobody"),
        user(
            "as a group with rights",
            json!({
                "token": token, "as": "nobody", "as-uid": "1", "as-groups": ["a", "system:masters"],
                "as-user-extra": {"example.com/scope": ["a", "b"]},
            }),
        ),
        user("as a group alone", json!({"token": token, "as-groups": ["system:masters"]}))
            .refused("without `as`"),
        user("a dropped provider", json!({"auth-provider": {"name": "gcp"}}))
            .refused("exec plugin"),
        lab.case("no token goes out in plain text")
            .cluster(json!({"server": not_loopback}))
            .refused("403"),
        lab.case("but it does to loopback")
            .cluster(json!({"server": plain.url()}))
            .beyond_kubectl(),
    ])
    .await;
}

#[tokio::test]
async fn client_certificates_work_as_with_kubectl() {
    let lab = Lab::shared().await;
    let pki = &lab.pki;
    let user = |name, user| lab.case(name).user(user);
    let (certificate, key) = (pki.certificate("admin"), pki.key("admin"));
    let wrapped = |file, gap: &str| {
        let letters: Vec<_> = data(file).chars().collect();
        letters.chunks(64).map(String::from_iter).collect::<Vec<_>>().join(gap)
    };
    let inline = |gap| {
        json!({
            "client-certificate-data": wrapped(certificate.clone(), gap),
            "client-key-data": wrapped(key.clone(), gap),
        })
    };
    let in_one_file = |name, pem: String| {
        user(name, json!({"client-certificate": "pem", "client-key": "pem"})).file("pem", pem)
    };
    let traditional = |name| {
        pki.openssl(&format!("pkey -traditional -in {name}.key")) + &text(pki.certificate(name))
    };
    let chain = [
        pki.certificate("admin-under-sub-ca"),
        pki.certificate("sub-ca"),
        pki.key("admin-under-sub-ca"),
    ];
    let pair = |key| json!({"client-certificate": certificate, "client-key": key});
    assert!(pki.openssl("x509 -text -in admin-v1.crt").contains("Version: 1"));
    lab.judge([
        user("files", pki.user("admin")),
        user("X.509 v1", pki.user("admin-v1")),
        user("P-521", pki.user("admin-p521")),
        user("Ed25519", pki.user("admin-ed25519")),
        in_one_file("a PKCS #1 key", traditional("admin-v1")),
        in_one_file("a SEC 1 key", traditional("admin")),
        in_one_file("a SEC 1 key on P-521", traditional("admin-p521")),
        in_one_file("a chain", chain.map(text).concat()),
        user("base64 in lines", inline("\r\n")),
        user("base64 with spaces", inline(" ")).refused("client-certificate-data"),
        user("another's key", pair(json!(pki.key("leaf")))).refused("does not belong"),
        user("no key", pair(json!(""))).refused("exactly one of client-key"),
        user("a key in place of its path", pair(json!(text(key.clone())))).refused("client-key"),
        user(
            "a key alone is ignored",
            json!({"token": lab.plane.admin_token(), "client-key": "a"}),
        ),
        user(
            "a file and data",
            json!({
                "client-certificate": certificate, "client-key": key,
                "client-certificate-data": data(certificate.clone()),
            }),
        )
        .refused("both client-certificate"),
    ])
    .await;
}
