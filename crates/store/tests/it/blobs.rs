use std::{fs, sync::Arc};

use futures::FutureExt;
use reinsman_store::{Blobs, Error, Record, Store, Write};
use serde_json::json;
use tokio::io::AsyncReadExt;

use crate::sqlite::Site;

#[tokio::test]
async fn a_blob_reads_back_and_its_copy_outlives_it() {
    read_and_copy(Blobs::new(Site::new().0.path())).await;
}

#[cfg(feature = "s3")]
#[tokio::test]
async fn so_does_a_blob_at_a_url() {
    let (site, shared) = (Site::new(), Site::new());
    let url = format!("file://{}", shared.0.path().display());
    read_and_copy(Blobs::at_url(site.0.path(), &url).await.unwrap()).await;
    let count = |dir| fs::read_dir(dir).unwrap().count();
    assert_eq!((count(shared.0.path()), count(&site.0.path().join("blobs"))), (1, 0));
}

#[tokio::test]
async fn a_blob_that_never_got_its_record_is_erased_a_day_later() {
    let site = Site::new();
    let store = Arc::new(site.open());
    let blobs = Blobs::new(site.0.path()).noted_in(store.clone());
    let owned = blobs.put(&b"owned"[..], 9).await.unwrap();
    let orphans = [blobs.put(&b"orphan"[..], 9).await.unwrap(), blobs.copy(owned).await.unwrap()];
    store.commit(vec![Write::Insert(Record::new("file", "a", &json!({ "blob": owned })))]).await.unwrap();
    blobs.sweep(&*store).await.unwrap();
    assert!(blobs.open(orphans[0].id).await.is_ok(), "its record may be on its way");

    site.execute("UPDATE records SET created_at = created_at - 25 * 3600 * 1000000");
    blobs.sweep(&*store).await.unwrap();
    assert!(blobs.open(owned.id).await.is_ok());
    assert_eq!(fs::read_dir(site.0.path().join("blobs")).unwrap().count(), 1);
}

async fn read_and_copy(blobs: Blobs) {
    let content = vec![7; 700_000];
    let blob = blobs.put(&content[..], 700_000).await.unwrap();
    assert_eq!(
        (blob.size, fs::read(blobs.file(blob.id).await.unwrap()).unwrap()),
        (700_000, content.clone())
    );

    let copy = blobs.copy(blob).await.unwrap();
    blobs.remove(blob.id).await.unwrap();
    blobs.remove(blob.id).await.unwrap();
    assert!(matches!(blobs.open(blob.id).await, Err(Error::NotFound)));
    let mut read = Vec::new();
    blobs.open(copy.id).await.unwrap().read_to_end(&mut read).await.unwrap();
    assert_eq!(read, content);
}

#[tokio::test]
async fn content_that_is_too_large_or_abandoned_leaves_nothing() {
    let site = Site::new();
    let blobs = Blobs::new(site.0.path());
    assert!(matches!(blobs.put(tokio::io::repeat(0), 1000).await, Err(Error::TooLarge { limit: 1000 })));
    let (_sender, stalled) = tokio::io::duplex(1);
    assert!(blobs.put(stalled, 1000).now_or_never().is_none());
    assert_eq!(fs::read_dir(site.0.path().join("blobs")).unwrap().count(), 0);
}
