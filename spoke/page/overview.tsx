import type { Child, FC, PropsWithChildren } from "hono/jsx";
import { formatBytes, formatDuration, formatTime, isoTime, plural } from "../../src/platform/text/format.js";
import { Ago, Badge, Card, Empty, Notice, Prose } from "../../src/platform/web/parts.js";
import { judgeLink, type Waiting } from "./delivery.js";
import { type Answer, answer, type Status } from "./facts.js";
import { type Sensor, sumUpSensors } from "./sensors.js";

interface OverviewProps {
  status: Status;
  sensors: Sensor[];
  leaving: Answer;
  /** Whether its links are of any interest. */
  usesNetwork: boolean;
  waiting: Waiting[];
  now: number;
}

const Word: FC<{ of: Answer }> = ({ of }) => <Badge tone={of.tone}>{of.word}</Badge>;

const Item: FC<PropsWithChildren<{ name: string; aside: Child; notes?: string[] }>> = (props) => (
  <li>
    <div class="row">
      <h3>{props.name}</h3>
      <span class="push">{props.aside}</span>
    </div>
    {props.children}
    {props.notes && props.notes.length > 0 && (
      <p class="muted">
        <Prose text={props.notes.join(" ")} />
      </p>
    )}
  </li>
);

const Sensors: FC<OverviewProps> = ({ sensors, now }) =>
  sensors.length === 0 ? (
    <Empty
      title="No pipelines or tables yet"
      hint="Files in `data/` ship as they are. `hubward new FILE` drafts a pipeline."
    />
  ) : (
    <ul class="items">
      {sensors.map((sensor) => (
        <Item name={sensor.name} aside={<Word of={sensor} />} notes={sensor.notes}>
          {sensor.lastAt !== undefined && (
            <p>
              Last data <Ago time={isoTime(sensor.lastAt)} now={now} />
            </p>
          )}
          {sensor.reading && <code>{sensor.reading}</code>}
        </Item>
      ))}
    </ul>
  );

const Leaving: FC<OverviewProps> = ({ status, leaving, usesNetwork, now }) => (
  <ul class="items">
    <Item
      name={`Last contact with ${status.hub_id}`}
      aside={<Ago time={status.last_contact_at} now={now} />}
      notes={leaving.notes}
    />
    <Item name="Last delivery" aside={<Ago time={status.last_synced_at} now={now} />} />
    {(usesNetwork ? status.links : []).map((link) => (
      <Item name={`Link ${link.name}`} aside={<Word of={judgeLink(link)} />} notes={judgeLink(link).notes} />
    ))}
  </ul>
);

const Waits: FC<OverviewProps> = ({ status: { drain_seconds, last_error }, waiting, now }) => (
  <>
    <ul class="items">
      {waiting.length === 0 && <li class="muted">Nothing on this device waits to be delivered.</li>}
      {waiting.map(({ what, why, artifacts, bytes = 0, since }) => (
        <Item name={what} aside={artifacts && `${plural(artifacts, "artifact")}, ${formatBytes(bytes)}`}>
          <p>
            <Prose text={why} />
          </p>
          {since !== undefined && <p class="muted">The oldest has waited for {formatDuration(now - since)}.</p>}
        </Item>
      ))}
    </ul>
    {drain_seconds !== undefined && !last_error && (
      <footer>What may be sent takes about {formatDuration(drain_seconds * 1000)}.</footer>
    )}
  </>
);

function headlineOf({ status, waiting }: OverviewProps): string {
  if (!status.healthy) return "This device needs attention";
  if (waiting.length > 0) return "Data is waiting to be delivered";
  return status.skipped > 0 ? "Everything else is delivered" : "Everything is delivered";
}

function sumUpWaiting({ status, waiting }: OverviewProps): Answer {
  if (waiting.length === 0) return answer("good", "Nothing");
  const bytes = waiting.reduce((sum, one) => sum + (one.bytes ?? 0), 0);
  return answer(status.failed > 0 ? "bad" : "info", bytes > 0 ? formatBytes(bytes) : "Some rows");
}

export const Overview: FC<OverviewProps> = (props) => {
  const { status, now } = props;
  const questions = [
    { id: "sensors", text: "Is each sensor reading?", reply: sumUpSensors(props.sensors), Body: Sensors },
    { id: "leaving", text: "Is data leaving?", reply: props.leaving, Body: Leaving },
    { id: "waiting", text: "What waits?", reply: sumUpWaiting(props), Body: Waits },
  ];
  return (
    <>
      <h1>{headlineOf(props)}</h1>
      <nav class="card answers" aria-label="In short">
        {questions.map(({ id, text, reply }) => (
          <a href={`#${id}`}>
            {text} <Word of={reply} />
          </a>
        ))}
      </nav>
      {status.problems.map((problem) => (
        <Notice tone="bad" message={problem} remedy="`hubward doctor` says more." />
      ))}
      {status.skipped > 0 && (
        <Notice
          tone="warn"
          message={`${plural(status.skipped, "artifact was", "artifacts were")} lost, and will not reach the hub.`}
          remedy="`hubward outbox --state skipped` says why."
        />
      )}
      {questions.map(({ id, text, Body }) => (
        <div id={id}>
          <Card title={text}>
            <Body {...props} />
          </Card>
        </div>
      ))}
      <small>
        {formatBytes(status.storage.free_bytes)} of disk is free, and {formatBytes(status.storage.used_bytes)} of data
        is kept. The device's clock says {formatTime(now)} UTC.
      </small>
    </>
  );
};
