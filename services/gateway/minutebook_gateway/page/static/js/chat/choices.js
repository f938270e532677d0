// The choice of model and of tools, which this browser remembers.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { compact, shortened } from "../lib/format.js";
import { recall, remember } from "../lib/stored.js";
import { icon } from "../ui/icons.js";
import { withMenu } from "../ui/menu.js";

const offered = { models: [], tools: [] };

export class Choices {
  modelButton = withMenu(h("button.chip", { type: "button" }), () =>
    offered.models.map((each) => this.#modelItem(each)),
  );
  toolsButton = withMenu(h("button.chip", { type: "button" }), () => offered.tools.map((each) => this.#toolItem(each)));
  #picked;
  #wanted = [recall("model")];
  #toolIds = new Set(recall("tools") ?? []);

  constructor() {
    this.#draw();
    this.load();
  }

  /** Without these lists a message still goes, to the default model. */
  load() {
    const read = async (name) => {
      offered[name] = (await api.get(`/${name}`)).data;
      this.#draw();
    };
    return Promise.allSettled(Object.keys(offered).map(read));
  }

  /** A chat's own model, which gives way to one that was picked while the chat loaded. */
  prefer(model) {
    this.#wanted.unshift(model);
    this.#draw();
  }

  get asked() {
    const ids = offered.models.map(({ id }) => id);
    const model = [this.#picked, ...this.#wanted].find((id) => ids.includes(id)) ?? ids[0];
    return { model, tool_ids: offered.tools.map(({ id }) => id).filter((id) => this.#toolIds.has(id)) };
  }

  #modelItem({ id, ready, context_length: length }) {
    const hint = ready ? length && `${compact(length)} tokens of context` : "No worker is ready";
    const action = () => {
      remember("model", id);
      this.#picked = id;
      this.#draw();
    };
    return { label: id, hint, checked: id === this.asked.model, action };
  }

  #toolItem({ id, name, description }) {
    const action = (isOn) => {
      this.#toolIds[isOn ? "add" : "delete"](id);
      remember("tools", [...this.#toolIds]);
      this.#draw();
    };
    return { label: name, hint: shortened(description, 70), several: true, checked: this.#toolIds.has(id), action };
  }

  #draw() {
    const { model, tool_ids: ids } = this.asked;
    fill(this.modelButton, h("span.unseen", "Model: "), h("span.grow", model), icon("down")).hidden = !model;
    const count = ids.length > 0 && h("span.count", ids.length);
    fill(this.toolsButton, icon("tool"), "Tools", count).hidden = !offered.tools.length;
  }
}
