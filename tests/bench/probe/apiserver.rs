//! Watching the apiserver with the least possible work: lines are counted, never parsed.

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy, rt::TokioExecutor};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use tower::ServiceBuilder;

/// A client on HTTP/2 like the sidecar's, with windows so wide that they never hold it up.
pub async fn client() -> Result<Client> {
    let config = Config::infer().await?;
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_only()
        .enable_http2()
        .build();
    let http = legacy::Client::builder(TokioExecutor::new())
        .http2_only(true)
        .http2_initial_stream_window_size(16 << 20)
        .http2_initial_connection_window_size(16 << 20)
        .http2_max_frame_size(1 << 20)
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .map_err(tower::BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

pub async fn watch_pods(client: &Client, query: &str) -> Result<Body> {
    let request = http::Request::get(format!("/api/v1/pods?watch=true&{query}"));
    let response = client.send(request.body(Body::empty())?).await?;
    ensure!(response.status().is_success(), "the apiserver answered {}", response.status());
    Ok(response.into_body())
}

pub async fn chunk(watch: &mut Body) -> Result<impl AsRef<[u8]> + use<>> {
    let frame = watch.frame().await.context("the apiserver ended the watch")??;
    Ok(frame.into_data().unwrap_or_default())
}

pub async fn floor(objects: usize, events: usize) -> Result<()> {
    let query = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let mut watch = watch_pods(&client().await?, query).await?;
    let mut lines = 0;
    // A bookmark ends the list.
    for goal in [objects + 1, objects + 1 + events] {
        while lines < goal {
            lines += memchr::memchr_iter(b'\n', chunk(&mut watch).await?.as_ref()).count();
        }
        println!("{{}}");
    }
    Ok(crate::wait_for_driver()?)
}
