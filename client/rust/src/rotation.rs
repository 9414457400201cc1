//! Shows informerd a rotated token while streams are open. A stream bears only the token with which
//! it began, and informerd lets it go on under the newest one that its connection has shown.

use std::{
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use informerd_proto::v1::{self, cache_client::CacheClient};
use tokio::{task::AbortHandle, time};
use tonic::{Request, metadata::AsciiMetadataValue, transport::Channel};

use crate::{Error, connection::TokenFile};

const LOOK_INTERVAL: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs one task for all the streams of a client.
#[derive(Debug, Default)]
pub(crate) struct Rotation(Mutex<Weak<RotationTask>>);

/// Each open stream holds this. The task ends when the last one lets go.
#[derive(Debug)]
pub(crate) struct RotationTask(AbortHandle);

impl Rotation {
    /// Call this before a stream opens, so that the task misses no later token.
    pub(crate) async fn follow(
        &self,
        file: &Arc<TokenFile>,
        cache: CacheClient<Channel>,
    ) -> Result<Arc<RotationTask>, Error> {
        let token = file.authorization().await?;
        let mut running = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(task) = running.upgrade() {
            return Ok(task);
        }
        let handle = tokio::spawn(show_new_tokens(file.clone(), cache, token));
        let task = Arc::new(RotationTask(handle.abort_handle()));
        *running = Arc::downgrade(&task);
        Ok(task)
    }
}

impl Drop for RotationTask {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn show_new_tokens(
    file: Arc<TokenFile>,
    mut cache: CacheClient<Channel>,
    mut shown: AsciiMetadataValue,
) {
    loop {
        time::sleep(LOOK_INTERVAL).await;
        let Ok(token) = file.authorization().await else { continue };
        if token == shown {
            continue;
        }
        let mut request = Request::new(v1::StatusRequest {});
        request.metadata_mut().insert("authorization", token.clone());
        request.set_timeout(CALL_TIMEOUT);
        if cache.status(request).await.is_ok() {
            shown = token;
        }
    }
}
