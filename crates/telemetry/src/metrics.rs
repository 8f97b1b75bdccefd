//! Counters and histograms since the process started, and their Prometheus text.

use std::{collections::BTreeMap, fmt::Display};

use reinsman_protocol::{Cost, Event, Layer, Usage, WebUse};

use crate::work::{What, Work};

/// The most models or tools that get a label of their own.
const MAX_NAMES: usize = 64;
const BOUNDS: [f64; 13] = [0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0];

#[derive(Default)]
pub(crate) struct Metrics {
    /// By `primary` or `subagent`.
    turns: Family,
    models: Family,
    tools: Family,
    web: WebUse,
    errors: [u64; Layer::ALL.len()],
    recoveries: u64,
}

type Family = BTreeMap<String, Tally>;

#[derive(Default)]
struct Tally {
    outcomes: BTreeMap<&'static str, u64>,
    /// The last is for what passes every bound.
    buckets: [u64; BOUNDS.len() + 1],
    seconds: f64,
    usage: Usage,
    cost: Cost,
}

impl Metrics {
    /// Counts what has no duration.
    pub(crate) fn count(&mut self, event: &Event) {
        match event {
            Event::Recovered => self.recoveries += 1,
            Event::SessionError { error } => self.errors[error.fault.layer as usize] += 1,
            // The log does not say which model was at work.
            Event::AsideStopped { usage, cost } => {
                let tally = tally(&mut self.models, "other");
                tally.usage += *usage;
                tally.cost += *cost;
            }
            Event::WebUsed(used) => {
                self.web.usage += used.usage;
                self.web.cost += used.cost;
                self.web.searches = self.web.searches.saturating_add(used.searches);
                self.web.fetches = self.web.fetches.saturating_add(used.fetches);
            }
            _ => {}
        }
    }

    pub(crate) fn record(&mut self, work: &Work) {
        let (tally, outcome) = match &work.what {
            What::Turn(turn) => {
                (tally(&mut self.turns, if turn.is_subagent { "subagent" } else { "primary" }), turn.stop)
            }
            What::Chat(chat) => {
                let tally = tally(&mut self.models, &chat.model);
                tally.usage += chat.usage;
                tally.cost += chat.cost;
                (tally, work.error.unwrap_or("ok"))
            }
            What::Tool(tool) => {
                let outcome = if tool.is_waiting { "waiting" } else { work.error.map_or("ok", |_| "error") };
                (tally(&mut self.tools, &tool.class), outcome)
            }
        };
        let seconds = work.end.since(work.start).as_secs_f64();
        *tally.outcomes.entry(outcome).or_default() += 1;
        tally.buckets[BOUNDS.partition_point(|bound| *bound < seconds)] += 1;
        tally.seconds += seconds;
    }

    pub(crate) fn render(&self, running: usize, dropped_spans: u64) -> String {
        let mut page = Page::default();
        page.open("sessions_running", "gauge", "Sessions that this process is driving.").sample("", running);
        page.counter("recoveries", "Sessions taken over in mid-turn.").sample("", self.recoveries);
        page.family("turn", "Turns", "thread", &self.turns);
        page.family("model_request", "Model requests", "model", &self.models);
        page.family("tool_call", "Tool calls", "tool", &self.tools);
        let spent = self.models.iter().map(|(model, tally)| (label("model", model), tally.usage, tally.cost));
        let spent =
            Vec::from_iter(spent.chain([(label("model", "web_tools"), self.web.usage, self.web.cost)]));
        page.counter("tokens", "Tokens. Input leaves out those read from or written to a cache.");
        for (model, usage, _) in &spent {
            for (kind, count) in [
                ("input", usage.input_tokens),
                ("output", usage.output_tokens),
                ("cache_read", usage.cache_read_input_tokens),
                ("cache_creation", usage.cache_creation_input_tokens),
            ] {
                page.sample(&format!("{model},{}", label("type", kind)), count);
            }
        }
        page.counter("cost_dollars", "What providers charge, at list price.");
        for (model, _, cost) in &spent {
            page.sample(model, cost.dollars());
        }
        page.counter("web_searches", "Searches of the web.").sample("", self.web.searches);
        page.counter("web_fetches", "Pages fetched by web_fetch.").sample("", self.web.fetches);
        page.counter("errors", "Errors reported to clients.");
        for (layer, count) in Layer::ALL.map(Layer::name).iter().zip(self.errors) {
            page.sample(&label("layer", layer), count);
        }
        page.counter("spans_dropped", "Spans that never reached the collector.").sample("", dropped_spans);
        page.text
    }
}

fn tally<'a>(family: &'a mut Family, name: &str) -> &'a mut Tally {
    let name = if family.len() < MAX_NAMES || family.contains_key(name) { name } else { "other" };
    family.entry(name.to_owned()).or_default()
}

fn label(key: &str, value: &str) -> String {
    format!("{key}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

#[derive(Default)]
struct Page {
    text: String,
    /// The metric that samples are added to.
    name: String,
}

impl Page {
    fn open(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        self.name = format!("reinsman_{name}");
        self.text += &format!("# HELP {0} {help}\n# TYPE {0} {kind}\n", self.name);
        self
    }

    fn counter(&mut self, name: &str, help: &str) -> &mut Self {
        self.open(&format!("{name}_total"), "counter", help)
    }

    fn sample(&mut self, labels: &str, value: impl Display) {
        self.line("", labels, value);
    }

    fn line(&mut self, suffix: &str, labels: &str, value: impl Display) {
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        self.text += &format!("{}{suffix}{labels} {value}\n", self.name);
    }

    /// A count by outcome, and a histogram of durations.
    fn family(&mut self, noun: &str, title: &str, key: &str, family: &Family) {
        self.counter(&format!("{noun}s"), &format!("{title} that have ended."));
        for (name, tally) in family {
            for (outcome, count) in &tally.outcomes {
                self.sample(&format!("{},{}", label(key, name), label("outcome", outcome)), count);
            }
        }
        self.open(&format!("{noun}_duration_seconds"), "histogram", &format!("{title}, by duration."));
        for (name, tally) in family {
            let name = label(key, name);
            let mut count = 0;
            let bounds = BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]);
            for (bound, more) in bounds.zip(tally.buckets) {
                count += more;
                self.line("_bucket", &format!("{name},{}", label("le", &bound)), count);
            }
            self.line("_sum", &name, tally.seconds);
            self.line("_count", &name, count);
        }
    }
}
