//! The listener's flags and files.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use informerd_tests::{ControlPlane, HttpClient, KubeSidecar, Scratch, Sidecar, free_address};

use crate::fixture::assert_mentions;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn the_ca_and_the_token_are_private_and_outlive_a_restart() {
    let plane = ControlPlane::shared().await;
    let dir = Scratch::new();
    let written = dir.path().join("kubeconfig");
    let mut kube =
        KubeSidecar::start(plane, &["--write-kubeconfig", written.to_str().unwrap()]).await;
    let files = ["ca.crt", "private", "private/ca.pem", "private/token"]
        .map(|name| kube.dir.path().join(name));
    assert_eq!(files.each_ref().map(|file| mode(file)), [0o644, 0o700, 0o600, 0o600]);
    assert_eq!(mode(&written), 0o600);
    let read = || [&files[0], &written].map(|file| fs::read_to_string(file).unwrap());
    fs::write(&written, read()[1].replace("namespace: default", "namespace: chosen")).unwrap();
    let before = read();
    assert!(before[1].contains("chosen"));
    assert!(!before[0].contains("PRIVATE") && !before[1].contains(plane.admin_token()));

    kube.sidecar.restart().await;
    assert_eq!(read(), before);
    assert_eq!(kube.client.get("/version").await.status, 200);
    let direct = HttpClient { ca_file: files[0].clone(), ..HttpClient::admin(plane) };
    assert_eq!(direct.get("/version").await.status, 200);
}

#[tokio::test]
async fn a_shared_service_serves_its_own_certificate() {
    let plane = ControlPlane::shared().await;
    let address = free_address();
    let [cert, key] =
        ["tls.crt", "tls.key"].map(|name| plane.dir().join(name).display().to_string());
    let flags =
        ["--kube-listen", &address.to_string(), "--auth", "--tls-cert", &cert, "--tls-key", &key];
    let _sidecar = Sidecar::start(&plane.kubeconfig(), &flags).await;
    for http2 in [true, false] {
        let client = HttpClient { address, http2, ..HttpClient::admin(plane) };
        super::served_watch(&client, "/api/v1/namespaces/default/pods?watch=1&resourceVersion=0")
            .await;
    }
}

#[tokio::test]
async fn a_wrong_set_up_is_refused_with_its_cause_and_loses_no_file() {
    let plane = ControlPlane::shared().await;
    let dir = Scratch::new();
    let own = plane.kubeconfig();
    let own_text = fs::read_to_string(&own).unwrap();
    fs::create_dir_all(dir.path().join("damaged/private")).unwrap();
    dir.write("damaged/private/ca.pem", "half a file");
    dir.write("file", "");
    fs::create_dir_all(dir.path().join("keys/private")).unwrap();
    dir.write("keys/private/server.key", "");
    let foreign = dir.write("ca.crt", fs::read(plane.ca_file()).unwrap());
    let address = free_address();
    let looped = plane.kubeconfig_via(&format!("https://{address}"));
    let plain = plane.kubeconfig_via(&format!("http://{}", plane.address()));
    for (kubeconfig, flags, words) in [
        (&own, "--kube-listen ADDR", "needs --kube-dir, or --tls-cert"),
        (&own, "--kube-dir d", "--kube-listen"),
        (&own, "--kube-listen ADDR --write-kubeconfig k", "--kube-dir"),
        (&own, "--kube-listen unix:///k.sock --kube-dir d", "Unix socket"),
        (&own, "--kube-listen ADDR --kube-dir file", "cannot use --kube-dir file"),
        (&own, "--kube-listen ADDR --kube-dir damaged", "ca.pem is damaged"),
        (&own, "--kube-listen 0.0.0.0:0 --kube-dir d --write-kubeconfig k", "must be on loopback"),
        (&own, "--kube-listen ADDR --kube-dir d --write-kubeconfig OWN", "informerd did not write"),
        (&own, "--kube-listen ADDR --kube-dir .", "ca.crt is not informerd's"),
        (&own, "--kube-listen ADDR --kube-dir keys", "files that are not informerd's"),
        (&own, "--kube-listen ADDR --kube-dir d --write-kubeconfig no/k", "no/k: in its folder"),
        (&own, "--kube-listen 7443 --kube-dir d", "such as 127.0.0.1:7443"),
        (&looped, "--kube-listen ADDR --kube-dir d", "is that of --kube-listen"),
        (&plain, "--kube-listen ADDR --kube-dir d", "needs an https:// apiserver"),
    ] {
        let flags =
            flags.replace("ADDR", &address.to_string()).replace("OWN", own.to_str().unwrap());
        let mut command = Sidecar::command();
        command.current_dir(dir.path()).args(["serve", "--listen", "127.0.0.1:0", "--kubeconfig"]);
        command.arg(kubeconfig).args(flags.split(' '));
        let mut command = tokio::process::Command::from(command);
        let output =
            informerd_tests::within(&flags, command.kill_on_drop(true).output()).await.unwrap();
        assert!(!output.status.success(), "{flags}");
        assert_mentions(String::from_utf8_lossy(&output.stderr), &[words]);
    }
    assert_eq!(fs::read_to_string(&own).unwrap(), own_text);
    assert_eq!(fs::read(foreign).unwrap(), fs::read(plane.ca_file()).unwrap());
    assert!(!dir.path().join("k").exists());
}
