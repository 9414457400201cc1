//! gRPC as the layers of `net` see it.

use futures::stream;
use http::Response;
use http_body_util::StreamBody;
use tonic::{Code, Status};

use super::stream::{missing_bytes, trailers};
use crate::{
    model::Error,
    net::{Body, CallKind, Protocol},
};

const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";
const STATUS: &str = "/informerd.v1.Cache/Status";
const METHODS: [&str; 10] = [
    "Get",
    "List",
    "GetByIndex",
    "Watch",
    "Status",
    "Count",
    "WatchCount",
    "Page",
    "Work",
    "Enqueue",
];

#[derive(Clone, Copy)]
pub struct Grpc;

impl Protocol for Grpc {
    fn kind(self, path: &str) -> CallKind {
        match path {
            HEALTH_CHECK => CallKind::Probe,
            STATUS => CallKind::Status,
            _ => CallKind::Ordinary,
        }
    }

    fn method(self, path: &str) -> &'static str {
        let name = path.strip_prefix("/informerd.v1.").and_then(|path| path.split_once('/'));
        name.and_then(|(_, name)| METHODS.into_iter().find(|known| *known == name))
            .unwrap_or("other")
    }

    fn code(self, reply: &Response<Body>) -> String {
        let header = reply.headers().get(Status::GRPC_STATUS);
        format!("{:?}", header.map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes())))
    }

    fn refusal(self, error: Error) -> Response<Body> {
        Status::from(error).into_http()
    }

    fn missing_bytes(self, frame: &[u8]) -> usize {
        missing_bytes(frame)
    }

    fn ending(self, error: Error) -> Body {
        Body::new(StreamBody::new(stream::iter([trailers(error.into())])))
    }
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, future::pending, sync::Arc};

    use tonic::Code;
    use tower::{Layer, Service};

    use super::*;
    use crate::{
        config::Limits,
        net::{Calls, Connection, LimitLayer},
    };

    const MAX_EXEMPT: usize = 64;

    #[tokio::test(start_paused = true)]
    async fn unfinished_health_checks_are_few_and_brief_and_crowd_out_no_other_call() {
        // A request's body says whether it ever ends.
        let inner = tower::service_fn(|request: http::Request<bool>| async move {
            if !request.into_body() {
                pending::<()>().await;
            }
            Ok::<_, Infallible>(Response::new(Body::empty()))
        });
        let (_, limits) =
            tokio::sync::watch::channel(Limits { max_streams: 1, ..Limits::default() });
        let mut service =
            LimitLayer::new(Grpc, Calls::new(limits, Default::default())).layer(inner);
        let connection = Arc::new(Connection::default());
        let mut call = |path: &'static str, ends: bool| {
            let request = http::Request::post(path).extension(connection.clone());
            let reply = service.call(request.body(ends).unwrap());
            async move {
                let Ok(response) = reply.await;
                Status::from_header_map(response.headers()).map_or(Code::Ok, |s| s.code())
            }
        };
        let unfinished: Vec<_> = (0..MAX_EXEMPT).map(|_| call(HEALTH_CHECK, false)).collect();
        assert_eq!(call(HEALTH_CHECK, true).await, Code::ResourceExhausted);
        assert_eq!(call(STATUS, true).await, Code::Ok);
        assert_eq!(call("/informerd.v1.Cache/Get", true).await, Code::Ok);
        for reply in unfinished {
            assert_eq!(reply.await, Code::InvalidArgument);
        }
        assert_eq!(call(HEALTH_CHECK, true).await, Code::Ok);
    }
}
