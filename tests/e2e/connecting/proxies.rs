//! The way to the server: its URL, proxies, and how many connections take it.
//!
//! A case that must use the proxy names a closed port as its server, and one that must not names a
//! closed port as its proxy. The host 0.0.0.0 leads to this machine, and does not count as loopback.

use informerd_proto::v1::cache_status::Phase;
use informerd_tests::{Proxy, Relay, Sidecar, eventually};
use serde_json::json;

use super::{Lab, SECRET, lab::text, servers::Server};

const THROUGH: &str = "through the proxy";

#[tokio::test]
async fn a_proxy_is_used_exactly_when_kubectl_uses_it() {
    let lab = Lab::shared().await;
    let closed = lab.closed_port().await;
    let (port, closed_port) = (lab.plane.address().port(), closed.address().port());
    let proxy = Server::proxy(lab.plane.address(), "").await;
    let at = |name: &str, port| {
        let server = format!("https://0.0.0.0:{port}");
        lab.case(name).cluster(json!({"server": server, "tls-server-name": "localhost"}))
    };
    let (good, bad) = (format!("http://{}", proxy.address), format!("http://{}", closed.address()));
    let no_proxy = |list: &str| {
        at(&format!("NO_PROXY={list}"), port).env("HTTPS_PROXY", &bad).env("NO_PROXY", list)
    };
    lab.judge([
        at("HTTPS_PROXY", closed_port).env("HTTPS_PROXY", &good).env("https_proxy", &bad),
        at("in lower case", closed_port).env("HTTPS_PROXY", "").env("https_proxy", &good),
        at("with no scheme", closed_port).env("HTTPS_PROXY", &proxy.address.to_string()),
        at("socks5h", closed_port).env("HTTPS_PROXY", &format!("socks5h://{}", proxy.address)),
        at("other variables", port).env("HTTP_PROXY", &bad).env("ALL_PROXY", &bad),
        lab.case("never to loopback").env("HTTPS_PROXY", &bad).env("NO_PROXY", "127.0.0.1,"),
        lab.case("nor to localhost")
            .cluster(json!({"server": format!("https://localhost:{port}/")}))
            .env("HTTPS_PROXY", &bad),
        no_proxy("0.0.0.0,"),
        no_proxy("<local>, 0.0.0.0/8"),
        no_proxy("other,*"),
        no_proxy(&format!("0.0.0.0:{port}")),
        no_proxy("").env("no_proxy", "0.0.0.0"),
        no_proxy("0.0.0.0:1,10.0.0.0/8,.0,<local>,").refused(THROUGH),
        at("proxy-url beats the variables", closed_port)
            .cluster(json!({"proxy-url": good}))
            .env("HTTPS_PROXY", &bad)
            .env("NO_PROXY", "*"),
        at("a variable that is no URL", port).env("HTTPS_PROXY", "%zz").unsupported("HTTPS_PROXY"),
    ])
    .await;
}

#[tokio::test]
async fn each_kind_of_proxy_and_front_end_works_as_with_kubectl() {
    let lab = Lab::shared().await;
    let closed = lab.closed_port().await;
    let open = Server::proxy(lab.plane.address(), "").await;
    let guarded = Server::proxy(lab.plane.address(), "me:s3cr3t@/").await;
    let secure = Server::front(&lab.pki, open.address, false).await;
    let plain = Proxy::start(&lab.plane).await;
    let forwarding = Server::proxy(plain.address(), "me:s3cr3t").await;
    let front = Server::front(&lab.pki, plain.address(), false).await;
    let via = |name, proxy: String| {
        let server = format!("https://localhost:{}", closed.address().port());
        lab.case(name).cluster(json!({"server": server, "proxy-url": proxy}))
    };
    let login = |scheme, password| format!("{scheme}://me:{SECRET}{password}@{}", guarded.address);
    let both = text(lab.plane.ca_file()) + &text(lab.pki.certificate("ca"));
    lab.judge([
        via("http", format!("http://{}", open.address)),
        via("http with a login", login("http", "%40%2F")),
        via("http with a wrong login", login("http", "")).refused("authorization required"),
        via("socks5", format!("socks5://{}", open.address)),
        via("socks5 with a login", login("socks5", "%40%2F")),
        via("socks5 with a wrong login", login("socks5", "")).refused(THROUGH),
        via("https", secure.front_url())
            .cluster(json!({"certificate-authority": "both"}))
            .file("both", both),
        via("https, not trusted", secure.front_url()).refused("invalid peer certificate"),
        via("socks4", login("socks4", "")).refused("proxy-url"),
        via("no scheme", open.address.to_string()).refused("proxy-url"),
        // The apiserver's own 403 shows that the request arrived, and had no token.
        via("a plain server", format!("http://me:{SECRET}@{}", forwarding.address))
            .cluster(json!({"server": closed.address()}))
            .refused("system:anonymous"),
        lab.case("a front end with no HTTP/2").cluster(
            json!({"server": front.front_url(), "certificate-authority": lab.pki.certificate("ca")}),
        ),
    ])
    .await;
}

#[tokio::test]
async fn the_path_of_the_server_comes_before_that_of_each_request() {
    let lab = Lab::shared().await;
    let plain = Proxy::start(&lab.plane).await;
    let url = format!("http://me:{SECRET}@{}/clusters/1/?q={SECRET}", plain.address());
    let sidecar = Sidecar::start(&lab.plane.kubeconfig_via(&url), &["--cache", "pods"]).await;
    let seen = eventually("a request", async || plain.seen().pop()).await;
    assert!(seen.path.starts_with("/clusters/1/") && !seen.path.contains("//"), "{}", seen.path);
    let cluster = sidecar.status().await.cluster.unwrap();
    assert_eq!(cluster.server, format!("{}/clusters/1", plain.url()));
    assert!(!sidecar.log().contains(SECRET));
}

#[tokio::test]
async fn five_hundred_namespaces_take_a_few_connections() {
    let lab = Lab::shared().await;
    let relay = Relay::start(lab.plane.address()).await;
    let namespaces: Vec<_> = (0..500).map(|i| format!("n{i}")).collect();
    let config = json!({"caches": [{"resource": "configmaps", "namespaces": namespaces}]});
    let kubeconfig = lab.plane.kubeconfig_via(&relay.url());
    let sidecar = Sidecar::with_config(&kubeconfig, &config.to_string(), &[]).await;
    let live = async || sidecar.cache_status("configmaps").await.phase() == Phase::Live;
    eventually("a sync", async || live().await.then_some(())).await;
    assert!((8..=10).contains(&relay.connections()), "{} connections", relay.connections());
}
