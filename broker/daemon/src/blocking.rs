//! Running work outside the broker's one thread.

use tokio::task::spawn_blocking;

/// Runs work that may block on another thread.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(work)
        .await
        .expect("a panic ends the process")
}
