//! When a deployment runs: five cron fields, read off the wall clock of a time zone.

use croner::Cron;
use jiff::tz::TimeZone;
use reinsman_protocol::Timestamp;
use serde::{Deserialize, Serialize};

use crate::http::{Fields, Result};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Schedule {
    pub(super) expression: String,
    pub(super) timezone: String,
}

impl Schedule {
    pub(super) fn read(fields: &mut Fields) -> Result<Self> {
        fields.kind(&["cron"])?;
        let expression = fields.take("expression").text(1..=256)?;
        cron(&expression).map_err(|problem| fields.invalid("expression", problem))?;
        let is_zone = |name: &String| TimeZone::get(name).is_ok_and(|zone| !zone.is_unknown());
        let problem = "must be an IANA time zone, such as `Europe/Lisbon` or `UTC`";
        let schedule = Self { expression, timezone: fields.take("timezone").checked(is_zone, problem)? };
        let never = || fields.invalid("expression", "names a time that never comes");
        schedule.after(Timestamp::now()).next().ok_or_else(never)?;
        Ok(schedule)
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

/// The parser knows more than POSIX cron, which the API does not allow.
fn cron(expression: &str) -> Result<Cron, String> {
    const NAMES: &str = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC SUN MON TUE WED THU FRI SAT";
    if expression.split_whitespace().count() != 5 {
        return Err("must have five fields: minute, hour, day of the month, month and day of the week".into());
    }
    let is_plain = |word: &str| {
        word.bytes().all(|byte| byte.is_ascii_digit())
            || NAMES.split(' ').any(|it| it.eq_ignore_ascii_case(word))
    };
    match expression.split(|c: char| c.is_whitespace() || "*,-/".contains(c)).find(|word| !is_plain(word)) {
        Some(word) => Err(format!("cannot have `{word}`: use numbers, names, `*`, `,`, `-` and `/`")),
        None => expression.parse().map_err(|error: croner::errors::CronError| error.to_string()),
    }
}
