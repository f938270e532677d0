// Signing in, with a password or a key.

import { fill, h } from "../lib/dom.js";
import { signInWithKey, signInWithPassword } from "../lib/session.js";
import { button, field } from "../ui/controls.js";
import { whenSubmitted } from "../ui/dialog.js";
import { logo } from "./logo.js";

const WAYS = {
  password: {
    fields: () => [
      field("Email", "email", { inputmode: "email", autocomplete: "username", autocapitalize: "off", required: true }),
      field("Password", "password", { type: "password", autocomplete: "current-password", required: true }),
    ],
    submit: ({ email, password }) => signInWithPassword(email, password),
    other: ["key", "Use an API key"],
  },
  key: {
    fields: () => field("API key", "key", { type: "password", autocomplete: "off", required: true }),
    submit: ({ key }) => signInWithKey(key.trim()),
    other: ["password", "Use a password"],
  },
};

export function signInPage(app, enter, why = "", way = "password") {
  const { fields, submit, other } = WAYS[way];
  const problem = h("p.problem", { role: "alert" }, why);
  const change = button(other[1], () => signInPage(app, enter, "", other[0]), { kind: "quiet" });
  const form = h("form.stack", fields(), problem, h("button.button.primary", "Sign in"), change);
  whenSubmitted(form, problem, (values) => submit(values).then(enter));
  const hint = h("p.gate-hint", "First time here? Open the link that ", h("code", "minutebook up"), " printed.");
  fill(app, h("main.gate", h(".gate-card", logo(), h("h1", "Welcome to minutebook"), form, hint)));
  form.querySelector("input").focus();
}
