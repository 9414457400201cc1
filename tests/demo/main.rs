//! `make demo`: a tour of the sidecar on a throwaway control plane.
//!
//! Each command is run exactly as it is shown, and its output is shown whole.

mod terminal;
mod workload;

use std::{
    io::{self, IsTerminal},
    net::{SocketAddr, TcpListener},
    process::ExitCode,
};

use clap::Parser;
use informerd_proto::DEFAULT_ADDRESS;
use informerd_tests::{ControlPlane, Etcd, Sidecar, eventually, free_address};
use terminal::{Terminal, heading, note};
use tokio::signal::unix::{SignalKind, signal};

/// Tours informerd on a throwaway control plane. At a terminal it then stays up until Ctrl-C.
#[derive(Parser)]
struct Arguments {
    /// The sidecar's address [default: 127.0.0.1:7411, or a free port if that is taken]
    #[arg(long)]
    listen: Option<SocketAddr>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<ExitCode> {
    let address = Arguments::parse().listen.unwrap_or_else(|| {
        let usual = TcpListener::bind(DEFAULT_ADDRESS).and_then(|probe| probe.local_addr());
        usual.unwrap_or_else(|_| free_address())
    });
    let address = address.to_string();
    let mut interrupt = signal(SignalKind::interrupt())?;
    // Either way the tour is dropped, which stops all that it started.
    tokio::select! {
        () = tour(&address) => {}
        _ = interrupt.recv() => println!(),
    }
    note("Stopped the sidecar and the control plane, and removed their data.");
    Ok(ExitCode::SUCCESS)
}

async fn tour(address: &str) {
    note("Starting a throwaway etcd and kube-apiserver on loopback...");
    let plane = ControlPlane::start(Etcd::Old).await;
    let kubeconfig = plane.kubeconfig();
    note(&format!("Created {}.", workload::create(&plane.api()).await));
    let _sidecar = Sidecar::start(&kubeconfig, &["--listen", address]).await;
    note(&format!("informerd is listening on {address}. It caches whatever it is asked for."));

    let terminal = Terminal::new(&kubeconfig, address);
    let grpcurl = |method: &str, request: &str| {
        format!("grpcurl -plaintext -d '{request}' \\\n    {address} informerd.v1.Cache/{method}")
    };

    heading("1. List: name a resource as you would to kubectl");
    let request = r#"{"resource": "deploy", "namespace": "billing", "keys_only": true}"#;
    terminal.run(&grpcurl("List", request)).await;

    heading("2. Index lookup: the pods on one node. Any path is an index");
    let request = r#"{"resource": "pods", "index": ".spec.nodeName", "values": ["node-c"], "keys_only": true}"#;
    terminal.run(&grpcurl("GetByIndex", request)).await;

    heading("3. A question that the apiserver can't answer: where do the pods of nginx run?");
    terminal
        .run(
            "informerctl count pods -A --by .spec.nodeName \\\n    \
             --where 'object.spec.containers.exists(c, c.image.startsWith(\"nginx:\"))'",
        )
        .await;

    heading("4. Watch: see a change as it happens, and only the fields you want");
    let request = r#"{"resource": "deploy", "skip_initial": true, "fields": [".spec.replicas"]}"#;
    let mut watch = terminal.start(&grpcurl("Watch", request));
    watch.show_until(|output| output.contains("SYNCED") && output.ends_with("\n}\n")).await;
    terminal.run("kubectl -n shop scale deploy web --replicas=5").await;
    watch.show_until(|output| output.contains("MODIFIED") && output.ends_with("\n}\n")).await;
    drop(watch);

    heading("5. Work queue: a shell script is a controller");
    terminal.run("cat tests/demo/budget.sh").await;
    let controller = terminal.start(
        "informerctl run budgets deploy -n shop --watches 'pdb;by-path=.metadata.name' \\\n    \
         -- tests/demo/budget.sh",
    );
    let api = plane.api();
    let budgets = || {
        eventually("a budget for each Deployment", async || {
            (api.list("policy/v1/PodDisruptionBudget", "shop").await.len() == 2).then_some(())
        })
    };
    budgets().await;
    terminal.run("kubectl -n shop delete pdb web").await;
    budgets().await;
    note("The delete woke the controller, which has put the budget back.");
    terminal.run("kubectl -n shop get pdb").await;

    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        heading("Your turn, in another terminal. Ctrl-C here stops everything");
        println!("{}", terminal.exports());
        println!("informerctl list pods -A");
        println!("informerctl status");
        println!("grpcurl -plaintext {address} describe informerd.v1.Cache");
        std::future::pending::<()>().await;
    }
    controller.stop().await;
    println!();
}
