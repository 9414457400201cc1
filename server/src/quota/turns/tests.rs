use std::{future::pending, pin::pin};

use futures::{future::join_all, poll};
use tokio::sync::watch;

use super::*;
use crate::quota::{
    Accounts,
    cpu::{BURST, LONGEST_WAIT},
};

/// The clock is paused, so the work charges its own time: 100 tasks of 10 polls of 5 ms.
async fn five_seconds_of_work(account: &Arc<Account>) -> Duration {
    let work = |account: Arc<Account>| async move {
        for _ in 0..10 {
            account.spend(Duration::from_millis(5));
            yield_now().await;
        }
    };
    let started = Instant::now();
    join_all((0..100).map(|_| spawn_paced(account, work(account.clone())))).await;
    started.elapsed()
}

fn spawn_paced<T: Send + 'static>(
    account: &Arc<Account>,
    work: impl Future<Output = T> + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    let account = account.clone();
    tokio::spawn(async move { paced(Some(&account), work).await })
}

#[tokio::test(start_paused = true)]
async fn a_caller_gets_a_core_when_alone_and_its_share_beside_another() {
    let accounts = Accounts::default();
    let busy = accounts.of("busy");
    assert!((3..=4).contains(&five_seconds_of_work(&busy).await.as_secs()));
    sleep(BURST).await;

    let other = accounts.of("other");
    let meanwhile = async {
        sleep(Duration::from_secs(4)).await;
        let before = Instant::now();
        paced(Some(&other), async {}).await;
        (before.elapsed(), other.check_cpu().is_ok())
    };
    let (took, of_other) = tokio::join!(five_seconds_of_work(&busy), meanwhile);
    assert!((8..=9).contains(&took.as_secs()), "half a core, after a burst: {took:?}");
    assert_eq!(of_other, (Duration::ZERO, true));
    assert_eq!(busy.spent().as_secs(), 10);

    busy.spend(Duration::from_secs(60));
    assert!(busy.check_cpu().unwrap_err().message.contains("limits.perCaller.cpu"));
    sleep(2 * LONGEST_WAIT).await;
    assert!(busy.check_cpu().is_ok());

    drop(other);
    sleep(Duration::from_secs(61)).await;
    accounts.forget_idle();
    assert!((3..=4).contains(&five_seconds_of_work(&busy).await.as_secs()));
}

#[tokio::test(start_paused = true)]
async fn a_caller_does_not_wait_behind_the_many_futures_of_another_that_woke_first() {
    let accounts = Accounts::default();
    let finished = Arc::new(AtomicUsize::new(0));
    let await_change = |username, change: &watch::Sender<()>| {
        let (mut change, finished) = (change.subscribe(), finished.clone());
        spawn_paced(&accounts.of(username), async move {
            change.changed().await.unwrap();
            finished.fetch_add(1, Relaxed)
        })
    };
    let changes = [watch::Sender::new(()), watch::Sender::new(())];
    let herd: Vec<_> = (0..1000).map(|_| await_change("busy", &changes[0])).collect();
    let other = await_change("other", &changes[1]);
    sleep(Duration::from_secs(10)).await;

    changes.iter().for_each(|change| change.send_replace(()));
    let finished_before = other.await.unwrap();
    assert!(finished_before <= 2 * MAX_TURNS_IN_A_SLICE as usize, "{finished_before}");
    join_all(herd).await;
    assert_eq!(finished.load(Relaxed), 1001);
}

#[tokio::test(start_paused = true)]
async fn a_future_that_leaves_its_turn_unused_or_panics_in_it_holds_up_no_other() {
    let account = Accounts::default().of("caller");
    account.spend(2 * BURST);
    let mut stalled = pin!(paced(Some(&account), pending::<()>()));
    assert!(poll!(&mut stalled).is_pending());
    assert!(spawn_paced(&account, async { panic!("in a turn") }).await.is_err());

    let next = spawn_paced(&account, yield_now());
    assert!(tokio::time::timeout(LONGEST_WAIT, next).await.is_ok());
}
