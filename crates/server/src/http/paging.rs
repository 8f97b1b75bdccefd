//! Lists come a page at a time. A cursor holds a key, never an offset, so pages stay right as a list changes.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reinsman_protocol::Timestamp;
use reinsman_request::{Number, requests, words};
use reinsman_store::{Order, Page};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use super::{Error, Result, replies};

pub(crate) const USUAL_LIMIT: usize = 20;

requests! {
    #[derive(Default)]
    pub(crate) struct PageQuery<const MAX_LIMIT: usize> {
        pub(crate) limit: Option<Number<1, MAX_LIMIT>>,
        /// The `next_page` of the page before.
        pub(crate) page: Option<String>,
        pub(crate) order: Option<SortOrder>,
        #[name = "created_at[gt]"]
        pub(crate) after: Option<Timestamp>,
        #[name = "created_at[gte]"]
        pub(crate) since: Option<Timestamp>,
        #[name = "created_at[lt]"]
        pub(crate) before: Option<Timestamp>,
        #[name = "created_at[lte]"]
        pub(crate) until: Option<Timestamp>,
    }
}

words! {
    pub(crate) enum SortOrder { Asc, Desc }
}

replies! {
    #[schemars(rename = "{T}Page")]
    pub(crate) struct Listing<T> { pub(crate) data: Vec<T>, pub(crate) next_page: Option<String> }

    /// The fields of the lists that are paged by id.
    pub(crate) struct ListEnds {
        pub(crate) has_more: bool,
        pub(crate) first_id: Option<String>,
        pub(crate) last_id: Option<String>,
    }
}

impl<const MAX_LIMIT: usize> PageQuery<MAX_LIMIT> {
    /// With the defaults of most lists.
    pub(crate) fn newest_first<K: DeserializeOwned>(self) -> Result<Page<K>> {
        self.with_defaults(Order::NewestFirst, USUAL_LIMIT)
    }

    /// With the defaults for what happened in one session.
    pub(crate) fn oldest_first<K: DeserializeOwned>(self) -> Result<Page<K>> {
        self.with_defaults(Order::OldestFirst, MAX_LIMIT)
    }

    pub(crate) fn with_defaults<K: DeserializeOwned>(self, order: Order, limit: usize) -> Result<Page<K>> {
        let order = match self.order {
            None => order,
            Some(SortOrder::Asc) => Order::OldestFirst,
            Some(SortOrder::Desc) => Order::NewestFirst,
        };
        let shifted =
            |at: Option<Timestamp>, micros| at.map(|at| Timestamp::from_micros(at.micros() + micros));
        Ok(Page {
            order,
            after: self.page.map(|cursor| key_in(&cursor, order)).transpose()?,
            limit: self.limit.map_or(limit, |limit| limit.0),
            since: self.since.max(shifted(self.after, 1)),
            until: self.until.into_iter().chain(shifted(self.before, -1)).min(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        let time = self.after.or(self.since).or(self.before).or(self.until);
        self.limit.is_none() && self.page.is_none() && self.order.is_none() && time.is_none()
    }
}

/// The `page` that stands for `key`.
pub(crate) fn cursor(order: Order, key: impl Serialize) -> String {
    let json = json!([order == Order::OldestFirst, key]);
    format!("page_{}", BASE64_URL_SAFE_NO_PAD.encode(json.to_string()))
}

fn key_in<K: DeserializeOwned>(cursor: &str, order: Order) -> Result<K> {
    let json = cursor.strip_prefix("page_").and_then(|text| BASE64_URL_SAFE_NO_PAD.decode(text).ok());
    match json.and_then(|json| serde_json::from_slice::<(bool, K)>(&json).ok()) {
        Some((oldest_first, key)) if oldest_first == (order == Order::OldestFirst) => Ok(key),
        Some(_) => Err(Error::invalid("page", "this cursor was made for the other `order`")),
        None => Err(Error::invalid("page", "not a cursor of this list")),
    }
}

/// For a list that is in memory: the `items` from where `page` starts, in its order.
pub(crate) fn select<T, K: Ord>(
    page: &Page<(Timestamp, K)>,
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> (Timestamp, K),
) -> Vec<T> {
    let compare =
        |a: &(Timestamp, K), b: &_| if page.order == Order::OldestFirst { a.cmp(b) } else { b.cmp(a) };
    let is_wanted = |key: (Timestamp, K)| {
        page.since.is_none_or(|since| since <= key.0)
            && page.until.is_none_or(|until| key.0 <= until)
            && page.after.as_ref().is_none_or(|after| compare(after, &key).is_lt())
    };
    let mut items = Vec::from_iter(items.into_iter().filter(|item| is_wanted(key(item))));
    items.sort_by(|a, b| compare(&key(a), &key(b)));
    items
}

/// Cuts `items`, of which one more than `limit` was asked for, to a page. Says whether another follows.
pub(crate) fn cut<T>(items: &mut Vec<T>, limit: usize) -> bool {
    let has_more = items.len() > limit;
    items.truncate(limit);
    has_more
}

impl<T> Listing<T> {
    /// The first `limit` of `items`, and the cursor for the rest if there are more.
    pub(crate) fn new<K: Serialize>(
        mut items: Vec<T>,
        order: Order,
        limit: usize,
        key: impl Fn(&T) -> K,
    ) -> Self {
        let has_more = cut(&mut items, limit);
        let next_page = items.last().filter(|_| has_more).map(|last| cursor(order, key(last)));
        Self { data: items, next_page }
    }

    pub(crate) fn filter_map<U>(self, show: impl Fn(T) -> Option<U>) -> Listing<U> {
        Listing { data: self.data.into_iter().filter_map(show).collect(), next_page: self.next_page }
    }

    pub(crate) fn try_map<U>(self, show: impl Fn(T) -> Result<U>) -> Result<Listing<U>> {
        let mut data = Vec::with_capacity(self.data.len());
        for item in self.data {
            data.push(show(item)?);
        }
        Ok(Listing { data, next_page: self.next_page })
    }
}
