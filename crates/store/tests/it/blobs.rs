use std::fs;

use futures::FutureExt;
use reinsman_store::{Blobs, Error};
use tokio::io::AsyncReadExt;

use crate::Site;

#[tokio::test]
async fn a_blob_reads_back_and_its_copy_outlives_it() {
    let site = Site::new();
    let (blobs, content) = (Blobs::new(site.0.path()), vec![7; 700_000]);
    let blob = blobs.put(&content[..], 700_000).await.unwrap();
    assert_eq!((blob.size, fs::read(blobs.path(blob.id)).unwrap()), (700_000, content.clone()));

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
