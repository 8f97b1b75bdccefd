//! When a deployment runs: five cron fields, read off the wall clock of a time zone.

use croner::{Cron, parser::CronParser};
use jiff::tz::TimeZone;
use reinsman_protocol::Timestamp;
use reinsman_request::{Invalid, Text, checked_texts, requests};
use serde::{Deserialize, Serialize};

use crate::http::{self, Query, typed_replies};

requests! {
    pub(super) enum ScheduleParams { Cron { expression: Text<1, 256>, timezone: ZoneName } }

    pub(super) struct ScheduleQuery { expression: Text<1, 256>, timezone: ZoneName }
}

checked_texts! {
    pub(super) ZoneName(|name| TimeZone::get(name).is_ok_and(|zone| !zone.is_unknown()),
        "an IANA time zone, such as `Europe/Lisbon` or `UTC`");
}

typed_replies! {
    "cron" =>
    #[schemars(rename = "Schedule")]
    pub(super) struct ScheduleReply {
        expression: String,
        timezone: String,
        last_run_at: Option<Timestamp>,
        upcoming_runs_at: Vec<Timestamp>,
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Schedule {
    expression: String,
    timezone: String,
}

impl TryFrom<ScheduleParams> for Schedule {
    type Error = Invalid;

    fn try_from(ScheduleParams::Cron { expression, timezone }: ScheduleParams) -> Result<Self, Invalid> {
        Self::new(expression.0, timezone).map_err(|problem| Invalid::new("schedule.expression", problem))
    }
}

pub(super) async fn preview(Query(query): Query<ScheduleQuery>) -> http::Result<ScheduleReply> {
    let schedule = Schedule::new(query.expression.0, query.timezone);
    Ok(schedule.map_err(|problem| Invalid::new("expression", problem))?.into_reply(None, false))
}

impl Schedule {
    fn new(expression: String, timezone: ZoneName) -> Result<Self, String> {
        cron(&expression)?;
        let schedule = Self { expression, timezone: timezone.0 };
        schedule.after(Timestamp::now()).next().ok_or("names a time that never comes")?;
        Ok(schedule)
    }

    pub(super) fn into_reply(self, last_run_at: Option<Timestamp>, is_archived: bool) -> ScheduleReply {
        let upcoming_runs_at = self.after(Timestamp::now()).take(if is_archived { 0 } else { 5 }).collect();
        ScheduleReply { expression: self.expression, timezone: self.timezone, last_run_at, upcoming_runs_at }
    }

    /// Each time after `start` at which the clock matches. A time that the clock skips is not among them,
    /// and one that it shows twice is there twice.
    pub(super) fn after(&self, start: Timestamp) -> impl Iterator<Item = Timestamp> + use<> {
        let rule = cron(&self.expression).ok().zip(TimeZone::get(&self.timezone).ok());
        let first = jiff::Timestamp::from_second(start.micros().div_euclid(1_000_000)).ok();
        let times = std::iter::successors(first, move |last| {
            let (cron, zone) = rule.as_ref()?;
            next(cron, zone, *last)
        });
        times.skip(1).map(|time| Timestamp::from_micros(time.as_microsecond()))
    }
}

/// Between two changes of a zone's offset its clock is steady, so each such stretch is searched by itself.
fn next(cron: &Cron, zone: &TimeZone, last: jiff::Timestamp) -> Option<jiff::Timestamp> {
    /// Without a limit, a time that is skipped every year would be looked for without end.
    const MAX_CHANGES: usize = 100;
    let mut from = jiff::Timestamp::from_second(last.as_second() + 1).ok()?;
    for _ in 0..MAX_CHANGES {
        let offset = zone.to_offset(from);
        let found =
            offset.to_timestamp(cron.find_next_occurrence(&offset.to_datetime(from), true).ok()?).ok()?;
        match zone.following(from).next().map(|change| change.timestamp()) {
            Some(change) if change <= found => from = change,
            _ => return Some(found),
        }
    }
    None
}

/// Each field's first value, how many it has, and their names.
const FIELDS: [(usize, usize, &str); 5] = [
    (0, 60, ""),
    (0, 24, ""),
    (1, 31, ""),
    (1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"),
    (0, 7, "SUN MON TUE WED THU FRI SAT SUN"),
];

/// The parser knows more than POSIX cron, which the API does not allow.
fn cron(expression: &str) -> Result<Cron, String> {
    let fields = Vec::from_iter(expression.split_whitespace());
    let [_, _, day, _, weekday] = fields[..] else {
        return Err("must have five fields: minute, hour, day of the month, month and day of the week".into());
    };
    let is_plain = |word: &str| {
        word.bytes().all(|byte| byte.is_ascii_digit())
            || FIELDS.iter().flat_map(|(.., names)| names.split(' ')).any(|it| it.eq_ignore_ascii_case(word))
    };
    if let Some(word) =
        fields.iter().flat_map(|field| field.split(['*', ',', '-', '/'])).find(|word| !is_plain(word))
    {
        return Err(format!("cannot have `{word}`: use numbers, names, `*`, `,`, `-` and `/`"));
    }
    let unwrapped = fields.iter().zip(FIELDS).map(|(field, values)| {
        Vec::from_iter(field.split(',').map(|item| wrapping_range(item, values).unwrap_or(item.into())))
            .join(",")
    });
    // As in Vixie cron, either kind of day is enough only if neither field begins with a star.
    let needs_both = day.starts_with('*') || weekday.starts_with('*');
    let parser = CronParser::builder().dom_and_dow(needs_both).sloppy_ranges(true).build();
    parser.parse(&Vec::from_iter(unwrapped).join(" ")).map_err(|error| error.to_string())
}

/// As a list, a range that runs past the field's end, such as `FRI-MON` or `22-4/2`.
fn wrapping_range(item: &str, (first, count, names): (usize, usize, &str)) -> Option<String> {
    let (range, step) = item.split_once('/').unwrap_or((item, "1"));
    let step = step.parse().ok().filter(|step| *step > 0)?;
    let place = |word: &str| {
        let named = names.split_whitespace().position(|name| name.eq_ignore_ascii_case(word));
        // Sunday has a second number, as it has a second name.
        named
            .or_else(|| word.parse::<usize>().ok()?.checked_sub(first))
            .filter(|it| *it < count.max(names.split(' ').count()))
    };
    let (from, to) = range.split_once('-')?;
    let (from, to) = place(from).zip(place(to)).filter(|(from, to)| from > to)?;
    Some(
        Vec::from_iter((from..=to + count).step_by(step).map(|it| (it % count + first).to_string()))
            .join(","),
    )
}
