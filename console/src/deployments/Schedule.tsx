import { useId } from "react";
import { useGet } from "../api/queries";
import type { Schedule } from "../api/types";
import { capital } from "../format";
import { Input } from "../ui/Fields";

/** On the schedule's own clock. */
export function NextTimes({ schedule: { timezone, upcoming_runs_at } }: { schedule: Schedule }) {
  // A browser may not know a zone that the server does.
  const timeZone = isKnownZone(timezone) ? timezone : "UTC";
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "short", timeZone });
  return (
    <section className="pane" aria-label="Next times">
      <header>Next times, in {timeZone}</header>
      <ol className="padded">
        {upcoming_runs_at.map((at) => (
          <li key={at}>
            <time dateTime={at}>{format.format(new Date(at))}</time>
          </li>
        ))}
      </ol>
    </section>
  );
}

function isKnownZone(timeZone: string) {
  try {
    return Boolean(new Intl.DateTimeFormat(undefined, { timeZone }));
  } catch {
    return false;
  }
}

export function ScheduleFields(values: { expression: string; timezone: string }) {
  const [expression, timezone] = [values.expression.trim(), values.timezone.trim()];
  const enabled = Boolean(expression && timezone);
  const { data, error } = useGet<Schedule>("/deployments/schedule", { expression, timezone }, { enabled });
  const zones = useId();
  const problem = (field: string) =>
    error?.message.startsWith(`${field}: `) && `${capital(error.message.slice(field.length + 2))}.`;
  return (
    <>
      <div className="columns">
        <Input
          label="Schedule"
          name="expression"
          path="schedule"
          placeholder="None: it runs only when asked"
          hint="Minute, hour, day, month and weekday, as in 0 6 * * MON-FRI."
          warning={problem("expression")}
        />
        <Input
          label="Time zone"
          name="timezone"
          path="schedule.timezone"
          list={zones}
          required={Boolean(expression)}
          warning={problem("timezone")}
        />
      </div>
      <datalist id={zones}>
        {["UTC", ...Intl.supportedValuesOf("timeZone")].map((zone, index) => (
          <option key={index} value={zone} />
        ))}
      </datalist>
      {data && <NextTimes schedule={data} />}
    </>
  );
}
