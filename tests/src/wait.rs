//! Waiting on conditions, with one deadline that is generous enough for a loaded machine.

use std::time::Duration;

/// How long any wait may take. It only bounds how long a failing test runs: no test asserts a
/// timing by it.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Awaits `future`, and panics with `what` if that takes longer than [`PATIENCE`].
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("gave up after {PATIENCE:?} waiting for: {what}"))
}

/// Polls `probe` until it gives `Some`: `eventually("x", async || ready().await.then_some(()))`.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        let mut pause = Duration::from_millis(10);
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    };
    within(what, poll).await
}
