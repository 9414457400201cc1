//! A stock gRPC tool, with no proto file, over TCP and a Unix socket.

use std::process::Output;

use informerd_tests::{ControlPlane, Scratch, Sidecar, free_address, names, tool, within};
use serde_json::{Value, json};
use tokio::process::Command;
use tonic_reflection::pb::v1alpha::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::fixture::{Space, assert_mentions};

async fn grpcurl(arguments: &[&str]) -> Output {
    let mut command = Command::new(tool("grpcurl"));
    within("grpcurl", command.arg("-plaintext").args(arguments).kill_on_drop(true).output())
        .await
        .unwrap()
}

async fn stdout(arguments: &[&str]) -> String {
    let output = grpcurl(arguments).await;
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

async fn call(address: &str, method: &str, request: Value) -> Value {
    serde_json::from_str(&stdout(&["-d", &request.to_string(), address, method]).await).unwrap()
}

#[tokio::test]
async fn one_sidecar_serves_tcp_and_a_unix_socket() {
    let (plane, space) = Space::shared().await;
    let map = space.put("a", "1").await;
    let dir = Scratch::new();
    let socket = format!("unix://{}/informerd.sock", dir.path().display());
    let tcp = free_address().to_string();
    let sidecar =
        Sidecar::start(&plane.kubeconfig(), &["--listen", &socket, "--listen", &tcp]).await;
    assert_eq!(names(&sidecar.list(space.list()).await.unwrap()), ["a"]);

    for address in [&tcp, &socket] {
        let request = json!({"resource": "cm", "namespace": space.name, "name": "a"});
        let reply = call(address, "informerd.v1.Cache/Get", request).await;
        let body: Value = serde_json::from_str(reply["object"]["json"].as_str().unwrap()).unwrap();
        assert_eq!(body, map, "over {address}");
    }
    assert_eq!(sidecar.status().await.caches.len(), 1);
}

#[tokio::test]
async fn both_versions_of_reflection_describe_the_services() {
    let sidecar = Sidecar::start(&ControlPlane::shared().await.kubeconfig(), &[]).await;
    let address = sidecar.address();
    let services = stdout(&[address, "list"]).await;
    assert_mentions(services, &["informerd.v1.Cache", "grpc.reflection.v1.ServerReflection"]);
    let described = stdout(&[address, "describe", "informerd.v1.Cache"]).await;
    assert_mentions(described, &["rpc GetByIndex", "// One object by name."]);

    // grpcurl asks for v1alpha only where v1 is missing.
    let symbol = MessageRequest::FileContainingSymbol("informerd.v1.Cache".into());
    let request = ServerReflectionRequest { message_request: Some(symbol), ..Default::default() };
    let mut client = ServerReflectionClient::new(sidecar.channel());
    let replies = client.server_reflection_info(tokio_stream::once(request)).await.unwrap();
    let reply = replies.into_inner().message().await.unwrap().unwrap().message_response;
    assert!(matches!(reply, Some(MessageResponse::FileDescriptorResponse(_))), "{reply:?}");
}

#[tokio::test]
async fn the_health_service_answers_for_the_server_and_the_cache() {
    let sidecar = Sidecar::start(&ControlPlane::shared().await.kubeconfig(), &[]).await;
    for service in ["", "informerd.v1.Cache"] {
        let request = json!({"service": service});
        let reply = call(sidecar.address(), "grpc.health.v1.Health/Check", request).await;
        assert_eq!(reply["status"], "SERVING", "{service:?}");
    }
}

#[tokio::test]
async fn grpcurl_can_read_the_details_of_an_error() {
    let (plane, space) = Space::shared().await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let request = json!({"resource": "cm", "namespace": space.name, "name": "absent"}).to_string();
    let output = grpcurl(&["-d", &request, sidecar.address(), "informerd.v1.Cache/Get"]).await;
    let printed = String::from_utf8(output.stderr).unwrap();
    assert_mentions(printed, &["NotFound", r#""domain": "informerd""#, r#""resourceVersion""#]);
}
