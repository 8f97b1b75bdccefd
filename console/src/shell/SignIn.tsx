import { type ApiError, call } from "../api/client";
import { signIn, signOutReason } from "../api/key";
import { Check, Input } from "../ui/Fields";
import { Form } from "../ui/Form";
import { Fault } from "../ui/faults";
import { Problem } from "../ui/States";
import { linkError } from "./link";
import { Brand } from "./Shell";

export function SignIn() {
  return (
    <main className="sign-in">
      <Brand />
      <div className="card stack">
        <h1>Sign in</h1>
        <Problem error={signOutReason ? new Error(signOutReason) : linkError} />
        <Form action="Sign in" initial={{ key: "", remember: false }} submit={submit}>
          <Input label="API key" name="key" type="password" placeholder="rsk_…" required autoFocus />
          <Check label="Stay signed in on this browser" name="remember" />
        </Form>
      </div>
      <p className="muted">
        The server printed a key at its first start.
        <br />
        <code>reinsman keys create console</code> makes another.
      </p>
    </main>
  );
}

async function submit(values: { key: string; remember: boolean }) {
  const key = values.key.trim();
  if (!/^[ -~]+$/.test(key)) throw new Fault("The API key is not valid.", "key");
  await call("/sessions", { params: { limit: 1 }, key }).catch((error: ApiError) => {
    throw error.status === 401 ? new Fault(`${error.message}.`, "key") : error;
  });
  signIn(key, values.remember);
}
