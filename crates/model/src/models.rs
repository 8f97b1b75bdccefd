//! From a model string to a model.

use std::sync::Arc;

use reinsman_protocol::{Cost, ModelFacts, Serving, Usage};

use crate::{
    Choice, Finding, Listed, Model, Result, SearchAccount, Settings,
    cache::Cache,
    catalog::Entry,
    endpoint::Endpoint,
    http::Http,
    listing,
    local::{Local, Origin},
    name::{Name, Provider},
    ollama::Ollama,
    remote::Remote,
    survey,
};

/// Every model that this process can reach. Clones share connections and local servers.
#[derive(Clone)]
pub struct Models(Arc<Shared>);

struct Shared {
    http: Arc<Http>,
    facts: Cache<String, ModelFacts>,
    remote: Cache<Name, Arc<Remote>>,
    local: Cache<Name, Arc<Local>>,
    ollama: Cache<Name, Arc<Ollama>>,
}

impl Models {
    /// Does no I/O.
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Shared {
            http: Arc::new(Http::new(settings)),
            facts: Cache::new(|_| false),
            remote: Cache::new(|_| false),
            local: Cache::new(|local| Arc::strong_count(local) > 1 || local.has_server()),
            ollama: Cache::new(|ollama| Arc::strong_count(ollama) > 1),
        }))
    }

    /// Whether this is a model string that we understand. It needs no key and does no I/O.
    pub fn check(&self, name: &str) -> Result<()> {
        let name = self.resolve(name)?;
        if name.provider == Provider::Local {
            Origin::parse(&name.id)?;
        }
        Ok(())
    }

    /// Whether it is a `local/…` model that no alias of the operator's stands for.
    pub fn is_unaliased_local(&self, name: &str) -> bool {
        let is_aliased = self.0.http.settings.aliases.iter().any(|alias| alias.pattern.matches(name));
        !is_aliased && Name::parse(name).is_ok_and(|name| name.provider == Provider::Local)
    }

    /// For `local/…` this downloads the model and starts its server. If cancelled, the next call goes on from there.
    pub async fn get(&self, name: &str) -> Result<Arc<dyn Model>> {
        let name = self.resolve(name)?;
        let http = &self.0.http;
        if name.provider == Provider::Local {
            let local = self.local(name)?;
            local.ready().await?;
            return Ok(local);
        }
        if name.provider == Provider::Ollama {
            return Ok(self.ollama(name).await?);
        }
        if let Some(known) = self.0.remote.get(&name) {
            return Ok(known);
        }
        let endpoint = Endpoint::of(name.provider, &http.settings).await?;
        let remote = Arc::new(Remote::new(name.clone(), endpoint, http).await?);
        Ok(self.0.remote.keep(name, remote))
    }

    /// Learns a local model's real window for [`Self::facts`], where that takes no download and no loading.
    /// Otherwise the first request learns it, and reports whatever went wrong here.
    pub async fn inquire(&self, name: &str) {
        match self.resolve(name) {
            Ok(name) if name.provider == Provider::Local => {
                if let Ok(local) = self.local(name) {
                    local.inquire().await;
                }
            }
            Ok(name) if name.provider == Provider::Ollama => {
                if let Ok(ollama) = self.ollama(name).await {
                    ollama.inquire().await;
                }
            }
            _ => {}
        }
    }

    /// A name that we do not understand gets cautious figures.
    pub fn facts(&self, name: &str) -> ModelFacts {
        let facts = self.facts_from_catalog(name);
        ModelFacts { window_tokens: self.learnt_window(name).unwrap_or(facts.window_tokens), ..facts }
    }

    fn facts_from_catalog(&self, name: &str) -> ModelFacts {
        if let Some(known) = self.0.facts.get(name) {
            return known;
        }
        let Ok(resolved) = self.resolve(name) else {
            return ModelFacts {
                window_tokens: 128_000,
                companion: name.to_owned(),
                ..ModelFacts::default()
            };
        };
        let entry = Entry::of(&resolved, &self.0.http.settings);
        let companion = resolved.companion().unwrap_or_else(|| name.to_owned());
        let facts = ModelFacts {
            window_tokens: entry.window,
            priced: entry.rates.is_some(),
            companion,
            has_fast_mode: resolved.has_fast_mode(),
            has_regions: resolved.has_regions(),
            adds_tools: resolved.adds_tools(),
        };
        self.0.facts.keep(name.to_owned(), facts)
    }

    /// The catalog's models whose provider has a key. Does no I/O.
    pub fn list(&self) -> Vec<Listed> {
        listing::names(&self.0.http.settings).filter_map(|name| self.describe(name)).collect()
    }

    /// `None` if no provider is known to have it. Does no I/O.
    pub fn describe(&self, name: &str) -> Option<Listed> {
        let mut listed = listing::describe(name, &self.resolve(name).ok()?, &self.0.http.settings)?;
        listed.window_tokens = self.learnt_window(name).unwrap_or(listed.window_tokens);
        Some(listed)
    }

    /// What one request of this size costs at list price, if the model has a price.
    pub fn cost(&self, name: &str, usage: &Usage) -> Option<Cost> {
        let entry = Entry::of(&self.resolve(name).ok()?, &self.0.http.settings);
        entry.rates.map(|_| entry.cost(usage, Serving::default()))
    }

    /// `None` unless the model's provider has a search engine, and we have its key. Does no I/O.
    pub fn search_account(&self, name: &str) -> Option<SearchAccount<'_>> {
        SearchAccount::of(self.resolve(name).ok()?, &self.0.http.settings)
    }

    /// The model to use when the user names none.
    pub async fn default_model(&self) -> Choice {
        survey::default_model(&self.0.http).await
    }

    /// What is set up and what is missing. It asks no hosted provider and starts no model.
    pub async fn diagnose(&self) -> Vec<Finding> {
        survey::diagnose(&self.0.http).await
    }

    fn local(&self, name: Name) -> Result<Arc<Local>> {
        let fresh = Arc::new(Local::new(name.clone(), self.0.http.clone())?);
        Ok(self.0.local.keep(name, fresh))
    }

    async fn ollama(&self, name: Name) -> Result<Arc<Ollama>> {
        if let Some(known) = self.0.ollama.get(&name) {
            return Ok(known);
        }
        let fresh = Arc::new(Ollama::new(name.clone(), self.0.http.clone()).await?);
        Ok(self.0.ollama.keep(name, fresh))
    }

    /// What a local model's file or server has said.
    fn learnt_window(&self, name: &str) -> Option<u64> {
        let name = self.resolve(name).ok()?;
        match name.provider {
            Provider::Local => self.0.local.get(&name)?.window(),
            Provider::Ollama => self.0.ollama.get(&name)?.window(),
            _ => None,
        }
    }

    fn resolve(&self, name: &str) -> Result<Name> {
        let alias = self.0.http.settings.aliases.iter().find(|alias| alias.pattern.matches(name));
        Name::parse(alias.map_or(name, |alias| &alias.model))
    }
}
