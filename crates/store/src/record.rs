//! Resources other than sessions: agents, environments, vaults and the like, each a JSON document.

use reinsman_protocol::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Blob, Damage, Result, Store, TenantName, Write, damage::brief};

/// What a record is, such as `"agent"`. The module that owns the document names it.
pub type Kind = &'static str;

/// The body of all records of one kind.
pub trait Document: Serialize + DeserializeOwned + Send + Sync {
    const KIND: Kind;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub kind: Kind,
    pub id: String,
    /// On insertion, a narrowed store's tenant or else the parent's takes the place of this one.
    pub tenant: TenantName,
    /// The id of the record or session that this one is erased with.
    pub parent: Option<String>,
    /// Unique among the records of this kind and parent that are not archived.
    pub key: Option<String>,
    pub revision: u64,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub archived_at: Option<Timestamp>,
    /// The [`Blob`] in this document's `blob` field, if it has one, is kept for as long as a record has it.
    /// It is null if what is stored is not JSON, so that only those who [`parse`](Self::parse) it fail.
    pub body: serde_json::Value,
}

impl Record {
    pub fn new(kind: Kind, id: impl ToString, body: &impl Serialize) -> Self {
        let now = Timestamp::now();
        Self {
            kind,
            id: id.to_string(),
            tenant: TenantName::default(),
            parent: None,
            key: None,
            revision: 0,
            created_at: now,
            updated_at: now,
            archived_at: None,
            body: to_body(body),
        }
    }

    pub fn of<D: Document>(id: impl ToString, document: &D) -> Self {
        Self::new(D::KIND, id, document)
    }

    pub fn under(self, parent: impl ToString) -> Self {
        Self { parent: Some(parent.to_string()), ..self }
    }

    pub fn keyed(self, key: impl ToString) -> Self {
        Self { key: Some(key.to_string()), ..self }
    }

    /// This record with a new document, ready for [`Write::Replace`].
    pub fn with_body(self, body: &impl Serialize) -> Self {
        Self { body: to_body(body), updated_at: Timestamp::now(), ..self }
    }

    pub fn blob(&self) -> Option<Blob> {
        Blob::deserialize(self.body.get("blob")?).ok()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.body).map_err(|error| {
            let why = if self.body.is_null() { "it is not JSON".into() } else { brief(error) };
            Damage::Record { kind: self.kind, id: self.id.clone(), why }.into()
        })
    }

    /// For work on many records, which one that is damaged must not stop. It is reported in the process's log.
    pub fn parse_or_skip<T: DeserializeOwned>(&self) -> Option<T> {
        self.parse().inspect_err(|error| tracing::warn!("{error} (it is passed over)")).ok()
    }
}

impl dyn Store + '_ {
    pub async fn document<D: Document>(&self, id: &str) -> Result<Option<D>> {
        self.record(D::KIND, id).await?.map(|record| record.parse()).transpose()
    }

    /// The write that stores `record`, or gives its document to the one that has its id already.
    pub async fn putting(&self, record: Record) -> Result<Write> {
        Ok(match self.record(record.kind, &record.id).await? {
            Some(earlier) => Write::Replace(earlier.with_body(&record.body)),
            None => Write::Insert(record),
        })
    }
}

fn to_body(body: &impl Serialize) -> serde_json::Value {
    serde_json::to_value(body).expect("documents have only string keys")
}
