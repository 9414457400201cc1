//! Short runs of the history checker. Each fails unless it has also checked HTTP events from a
//! cache, exact resumes on another replica, and the rest of [`soak::Coverage`].

use std::time::Duration;

use informerd_tests::{
    Etcd,
    history::Sign,
    soak::{
        self,
        Fault::{self, *},
        Mode, Plan, Schedule,
    },
};

/// A run that ends as soon as each of `faults` has come.
fn each_once(faults: Vec<Fault>) -> Plan {
    Plan {
        seed: 1,
        duration: Duration::ZERO,
        count: 0,
        faults,
        etcd: Etcd::Current,
        mode: Mode::Sidecar,
        schedule: Schedule::Sparse,
    }
}

#[tokio::test]
async fn histories_hold_through_cuts_crashes_kills_and_a_forced_relist() {
    // A muted link takes too long to notice, and `Expire` includes a restart of the apiserver.
    let faults =
        vec![CutUpstream, SlowUpstream, Expire, CutClients, SlowClients, CrashWorkers, KillSidecar];
    let report = soak::run(&each_once(faults)).await.unwrap();
    assert!(report.events > 0 && report.items > 0 && report.relists > 0, "{report}");
    assert!(report.unfinished_items > 0 && report.new_processes > 0, "{report}");
}

#[tokio::test]
async fn histories_hold_through_reloads_and_a_replaced_crd() {
    let faults = vec![ReplaceCrd, ReloadOther, ReloadScope, ReloadWithout, ReloadBad];
    let report = soak::run(&each_once(faults)).await.unwrap();
    for sign in [Sign::Reset, Sign::QueueStopped] {
        assert!(report.signs.contains_key(&sign), "no client noticed {sign:?}: {report}");
    }
}
