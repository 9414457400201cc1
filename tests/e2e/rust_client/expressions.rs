//! What the conformance driver can't ask of an informer with an expression.

use informerd_client::WatchOptions;
use informerd_tests::Sidecar;

use super::{client, maps, until_synced};
use crate::fixture::{Space, assert_mentions};

#[tokio::test]
async fn an_informer_says_how_its_filter_has_fared() {
    let (plane, space) = Space::shared().await;
    space.put("a", "1").await;
    space.put("failing", "1").await;
    let sidecar = Sidecar::start(&plane.kubeconfig(), &[]).await;
    let query = maps(&space).filter("object.metadata.name != 'failing' || object.missing");
    let mut informer = client(sidecar.address()).informer(query, WatchOptions::new());

    assert_eq!(until_synced(&mut informer).await, ["add a"]);
    let report = informer.expressions().unwrap();
    assert_eq!(report.errors, 1);
    assert_mentions(&report.first_error, &["failing"]);
}
