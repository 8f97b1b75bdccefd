//! Webhook endpoints.

use reinsman_protocol::Timestamp;

use super::{HttpUrl, Omittable, Stamps, Text, WebhookEventType, tombstone, typed};

requests! {
    pub(crate) struct WebhookParams {
        url: HttpUrl,
        #[schemars(length(min = 1))]
        enabled_events: Vec<WebhookEventType>,
        #[schemars(flatten)]
        settings: WebhookSettings,
    }

    pub(crate) struct WebhookChange {
        #[schemars(default)]
        url: Omittable<HttpUrl>,
        #[schemars(default, length(min = 1))]
        enabled_events: Omittable<Vec<WebhookEventType>>,
        #[schemars(flatten)]
        settings: WebhookSettings,
    }

    struct WebhookSettings {
        #[schemars(default)]
        name: Omittable<Text<0, 256>>,
        #[schemars(default)]
        description: Omittable<Text<0, 2048>>,
        #[schemars(default)]
        allow_private_address: Omittable<bool>,
        state: Option<WebhookState>,
    }

    enum WebhookState { Enabled, Disabled }
}

replies! {
    #[schemars(transform = typed(reinsman_resources::outbox::ENDPOINT))]
    pub(crate) struct Webhook {
        #[schemars(flatten)]
        stamps: Stamps,
        url: String,
        name: String,
        description: String,
        allow_private_address: bool,
        enabled_events: Vec<WebhookEventType>,
        state: WebhookState,
        disabled_reason: String,
        failing_since: Option<Timestamp>,
        /// Only in the first reply to the request that made it.
        signing_secret: Option<String>,
    }

    #[schemars(transform = tombstone(reinsman_resources::outbox::ENDPOINT))]
    pub(crate) struct DeletedWebhook { id: String }
}
