//! Lists come a page at a time. A cursor holds a key, never an offset, so pages stay right as a list changes.

use axum::Json;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reinsman_protocol::Timestamp;
use reinsman_store::{Order, Page};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Error, Query, Reply, Result};

/// What a list does when it is not told.
#[derive(Clone, Copy)]
pub(crate) struct Paging {
    pub(crate) order: Order,
    pub(crate) limit: usize,
    pub(crate) max_limit: usize,
}

impl Paging {
    pub(crate) const USUAL: Self = Self { order: Order::NewestFirst, limit: 20, max_limit: 100 };
    pub(crate) const LONG: Self = Self { max_limit: 1000, ..Self::USUAL };
    /// For what happened in one session.
    pub(crate) const CHRONICLE: Self = Self { order: Order::OldestFirst, limit: 1000, max_limit: 1000 };

    /// Takes `limit`, `order`, `page` and the `created_at` filters from the query.
    pub(crate) fn read<K: DeserializeOwned>(self, query: &mut Query) -> Result<Page<K>> {
        let limit = query.take("limit")?;
        if limit.is_some_and(|limit| !(1..=self.max_limit).contains(&limit)) {
            return Err(Error::invalid("limit", format_args!("must be 1 to {}", self.max_limit)));
        }
        let order = match query.take::<String>("order")?.as_deref() {
            None => self.order,
            Some("asc") => Order::OldestFirst,
            Some("desc") => Order::NewestFirst,
            Some(_) => return Err(Error::invalid("order", "must be `asc` or `desc`")),
        };
        let after = query.take::<String>("page")?.map(|cursor| key_in(&cursor, order)).transpose()?;
        let mut bound = |name, shift| {
            let at = query.take::<Timestamp>(name)?;
            Ok::<_, Error>(at.map(|at| Timestamp::from_micros(at.micros() + shift)))
        };
        let since = bound("created_at[gte]", 0)?.max(bound("created_at[gt]", 1)?);
        let until = [bound("created_at[lte]", 0)?, bound("created_at[lt]", -1)?].into_iter().flatten().min();
        Ok(Page { order, after, limit: limit.unwrap_or(self.limit), since, until })
    }
}

/// The cursor that makes [`Paging::read`] give `key`.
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

/// A list of the API: the first `limit` of `items`, and the cursor for the rest if there are more.
pub(crate) fn listing<T, K: Serialize>(
    mut items: Vec<T>,
    order: Order,
    limit: usize,
    key: impl Fn(&T) -> K,
    show: impl Fn(T) -> Result<Value>,
) -> Reply {
    let has_more = cut(&mut items, limit);
    let next_page = items.last().filter(|_| has_more).map(|last| cursor(order, key(last)));
    let data = items.into_iter().map(show).collect::<Result<Vec<_>>>()?;
    Ok(Json(json!({ "data": data, "next_page": next_page })))
}
