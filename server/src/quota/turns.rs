//! Makes the futures of one caller take turns, so that it can't crowd others out of the runtime.
//!
//! The runtime runs tasks in the order in which they were woken. If one change woke a thousand
//! watches of one caller, another's next step would wait behind them all. So a paced future is not
//! woken itself: its *ticket* joins its caller's *line*. One task for each caller calls the tickets
//! in order, no faster than the caller's share of time allows, and yields to the runtime's other
//! tasks after each slice of work. Each call is a *turn*, which lasts until the future is pending again.
//!
//! The line never waits for a future that it has called, since that may never be polled: its client
//! may have stopped reading.

#[cfg(test)]
mod tests;

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures::future::Either;
use parking_lot::Mutex;
use tokio::{
    sync::{
        Notify,
        mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    },
    task::yield_now,
    time::{Instant, sleep},
};

use super::{Account, Share};

/// About how much work the line calls for before it yields.
const SLICE: Duration = Duration::from_micros(500);
/// However short the last turn was, the next ones may be long.
const MAX_TURNS_IN_A_SLICE: u32 = 8;

pub(super) struct Line {
    /// Each with the time at which it joined. No ticket is in it twice.
    tickets: UnboundedSender<(Arc<Ticket>, Instant)>,
    length: AtomicUsize,
    /// When the ticket at the head joined.
    head_since: Mutex<Option<Instant>>,
    /// How many polls are under way. A long one gets a thread of its own, and is charged only when it
    /// ends. So without a limit on them, hundreds could start before the first was paid for.
    running: AtomicUsize,
    poll_ended: Notify,
    /// The time of the latest poll, which is the guess for the next.
    last_poll: Mutex<Duration>,
}

struct Ticket {
    account: Arc<Account>,
    holder: Mutex<Holder>,
}

struct Holder {
    task: Waker,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Away,
    InLine,
    Called,
}

/// Counts a poll as under way, until it ends or panics.
struct Running<'a>(&'a Line);

/// Paces one future, or several that a task runs one after another.
pub struct Pacer {
    /// With no account, the futures run freely.
    ticket: Option<Arc<Ticket>>,
    /// The last future ended within its turn, so the next may start in it.
    has_turn: bool,
}

impl Line {
    pub(super) fn open() -> Self {
        let (tickets, receiver) = unbounded_channel();
        tokio::spawn(call_tickets(receiver));
        Self {
            tickets,
            length: 0.into(),
            head_since: Mutex::default(),
            running: 0.into(),
            poll_ended: Notify::new(),
            last_poll: SLICE.into(),
        }
    }

    /// How long the ticket at the head has waited.
    pub(super) fn wait(&self) -> Duration {
        self.head_since.lock().map(|since| since.elapsed()).unwrap_or_default()
    }
}

/// It ends when the account is dropped.
async fn call_tickets(mut tickets: UnboundedReceiver<(Arc<Ticket>, Instant)>) {
    let mut called_for = Duration::ZERO;
    while let Some((ticket, since)) = tickets.recv().await {
        let (account, line) = (&ticket.account, &ticket.account.line);
        *line.head_since.lock() = Some(since);
        while account.uses_all_threads() {
            line.poll_ended.notified().await;
        }
        // Even a sleep of no time lasts until the timer's next millisecond.
        if !account.debt().is_zero() {
            sleep(account.debt()).await;
        }
        if line.length.fetch_sub(1, Relaxed) == 1 {
            *line.head_since.lock() = None;
        }
        ticket.call();
        called_for += line.last_poll.lock().clamp(SLICE / MAX_TURNS_IN_A_SLICE, SLICE);
        if called_for >= SLICE * account.threads() as u32 {
            called_for = Duration::ZERO;
            yield_now().await;
        }
    }
}

impl Account {
    /// How many polls it may have under way.
    fn threads(&self) -> usize {
        self.limit(Share::Cpu).div_ceil(1000)
    }

    fn uses_all_threads(&self) -> bool {
        self.line.running.load(Relaxed) >= self.threads()
    }
}

impl Ticket {
    fn call(&self) {
        let mut holder = self.holder.lock();
        holder.stage = Stage::Called;
        let task = holder.task.clone();
        drop(holder);
        task.wake();
    }

    /// Whether the future may be polled now. If not, `task` is woken when it may.
    fn may_run(self: &Arc<Self>, task: &Waker, has_turn: bool) -> bool {
        let account = &self.account;
        let mut holder = self.holder.lock();
        holder.task.clone_from(task);
        let is_free = || account.line.length.load(Relaxed) == 0 && !account.uses_all_threads();
        let may_run = match holder.stage {
            Stage::InLine => return false,
            // Another turn of the same slice may have proved long.
            Stage::Called => !account.uses_all_threads(),
            Stage::Away => (has_turn || is_free()) && account.debt().is_zero(),
        };
        holder.stage = Stage::Away;
        drop(holder);
        if !may_run {
            self.wake_by_ref();
        }
        may_run
    }
}

impl Wake for Ticket {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut holder = self.holder.lock();
        if holder.stage != Stage::Away {
            return;
        }
        holder.stage = Stage::InLine;
        drop(holder);
        let line = &self.account.line;
        line.length.fetch_add(1, Relaxed);
        // This fails only once the runtime has shut down.
        line.tickets.send((self.clone(), Instant::now())).ok();
    }
}

impl<'a> Running<'a> {
    fn on(line: &'a Line) -> Self {
        line.running.fetch_add(1, Relaxed);
        Self(line)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
        self.0.poll_ended.notify_one();
    }
}

impl Pacer {
    pub fn new(account: Option<&Arc<Account>>) -> Self {
        let ticket = account.map(|account| {
            let holder = Holder { task: Waker::noop().clone(), stage: Stage::Away };
            Arc::new(Ticket { account: account.clone(), holder: holder.into() })
        });
        Self { ticket, has_turn: false }
    }

    pub fn run<F: Future>(&mut self, work: F) -> impl Future<Output = F::Output> {
        if self.ticket.is_none() {
            return Either::Left(work);
        }
        let mut work = Box::pin(work);
        Either::Right(poll_fn(move |cx| self.poll(work.as_mut(), cx)))
    }

    fn poll<F: Future>(&mut self, work: Pin<&mut F>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let Some(ticket) = &self.ticket else { return work.poll(cx) };
        let mut result = Poll::Pending;
        if ticket.may_run(cx.waker(), self.has_turn) {
            let _running = Running::on(&ticket.account.line);
            let waker = Waker::from(ticket.clone());
            let time;
            (result, time) = ticket.account.pay_for(|| work.poll(&mut Context::from_waker(&waker)));
            *ticket.account.line.last_poll.lock() = time;
        }
        self.has_turn = result.is_ready();
        result
    }
}

/// Runs `work` in turns, within the account's share of time. With no account it runs freely.
pub fn paced<F: Future>(
    account: Option<&Arc<Account>>,
    work: F,
) -> impl Future<Output = F::Output> {
    if account.is_none() {
        return Either::Left(work);
    }
    let mut pacer = Pacer::new(account);
    let mut work = Box::pin(work);
    Either::Right(poll_fn(move |cx| pacer.poll(work.as_mut(), cx)))
}
