//! The layer that lets in only calls with a valid token.
//!
//! A handler finds the [`Caller`] in its request's extensions, and tells it which permissions the
//! call requires. This layer checks those again for as long as the reply lasts, so no handler can
//! forget to.

use std::{
    convert::Infallible,
    mem,
    sync::Arc,
    task::{Context, Poll},
};

use futures::future::BoxFuture;
use http::{HeaderMap, Request, Response, header::AUTHORIZATION};
use tower::{Layer, Service};

use super::{
    Connection,
    protocol::{Body, CallKind, Protocol},
    revocation::end_on_revocation,
};
use crate::{
    auth::{Caller, Reviewer},
    model::{Error, Reason},
};

#[derive(Clone)]
pub struct AuthLayer<P> {
    pub protocol: P,
    pub reviewer: Arc<Reviewer>,
}

#[derive(Clone)]
pub struct Authenticated<S, P> {
    inner: S,
    layer: AuthLayer<P>,
}

impl<S, P: Protocol> Layer<S> for AuthLayer<P> {
    type Service = Authenticated<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        Authenticated { inner, layer: self.clone() }
    }
}

impl<S, P, B> Service<Request<B>> for Authenticated<S, P>
where
    S: Service<Request<B>, Response = Response<Body>, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
    P: Protocol,
    B: Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let AuthLayer { protocol, reviewer } = self.layer.clone();
        if protocol.kind(request.uri().path()) == CallKind::Probe {
            return Box::pin(self.inner.call(request));
        }
        // `poll_ready` vouched for `self.inner` and not for its clone, so the call takes the
        // original.
        let clone = self.inner.clone();
        let mut inner = mem::replace(&mut self.inner, clone);
        let checked = async move {
            let token = bearer_token(request.headers())?;
            let caller =
                Caller::authenticate(reviewer, token, Connection::of(&request).tokens.clone())
                    .await?;
            request.extensions_mut().insert(caller.clone());
            let Ok(response) = inner.call(request).await;
            // The call may have waited for minutes, so its permissions are checked again.
            let until = caller.confirm().await?;
            Ok(response.map(|body| end_on_revocation(body, protocol, caller, until)))
        };
        Box::pin(async move { Ok(checked.await.unwrap_or_else(|error| protocol.refusal(error))) })
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<Arc<str>, Error> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|header| header.trim().split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim().into()),
        _ => Err(Reason::Unauthenticated
            .because("no token: send a ServiceAccount's as `authorization: Bearer TOKEN`")),
    }
}
