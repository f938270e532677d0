import { h } from "../lib/dom.js";

export const logo = () => h("img.logo", { src: new URL("../../icon.svg", import.meta.url).pathname, alt: "" });
