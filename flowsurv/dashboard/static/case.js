// The Case page's board. It fetches every input set's results ahead, so a switch redraws without asking the server.
// All HTML comes from the server's templates, which escape users' text.

import { Viewer } from "./viewer.js";

// Fails with a TypeError, as `fetch` does when there is no answer. `show` reports it.
function script(src) {
  const loaded = new Promise((onload, reject) => {
    const onerror = () => reject(new TypeError(`${src} did not load`));
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
  loaded.catch(() => {});
  return loaded;
}
const plotly = script("/api/plotly/plotly.min.js");
const seadragon = script("/api/static/vendor/openseadragon-6.1.1/openseadragon.min.js");
const boards = new WeakMap();
const entries = (figure) => figure.data.filter((trace) => trace.showlegend).length;
const LONG_LEGEND = 5; // A longer one goes below the curves, which it would push off a small screen.

class Board {
  constructor(root) {
    this.root = root;
    this.fetched = new Map();
    this.turn = 0;
    this.charts = new Map(); // By figure. They lie on top of one another, and one is shown.
    this.frame = this.find(".fs-curves");
    this.sizes = new ResizeObserver(() => {
      if (this.frame.clientWidth) this.charts.forEach((chart) => window.Plotly.Plots.resize(chart));
    });
    this.sizes.observe(this.frame);
    this.onClick = ({ target }) => {
      const name = target.type === "checkbox" && target.closest("[class*=mix-use-]")?.className.match(/use-(\w+)/)[1];
      if (!name) return;
      const on = this.inputs.split("+");
      this.inputs = this.data.modalities.filter((one) => (one === name ? target.checked : on.includes(one))).join("+");
      this.ahead = true;
      this.show();
    };
    document.addEventListener("click", this.onClick, true);
    this.find("[data-part=details]").onclick = ({ target }) => {
      const name = target.closest("[data-programme]")?.dataset.programme;
      if (name && this.viewer?.choose(`programme ${name}`)) this.find(".fs-viewer").scrollIntoView({ block: "end" });
    };
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  fetch(url) {
    const read = async (answer) => (answer.ok ? answer.json() : Promise.reject(new Error(await answer.text())));
    if (url && !this.fetched.has(url)) this.fetched.set(url, fetch(url).then(read));
    return this.fetched.get(url) ?? {};
  }

  async update({ data, setTriggerValue }) {
    const same = JSON.stringify({ ...data, inputs: "" }) === JSON.stringify({ ...this.data, inputs: "" });
    [this.data, this.send] = [data, setTriggerValue];
    // The server's answer to an earlier click must not undo a later one.
    this.ahead &&= same && this.inputs !== data.inputs;
    if (same && (this.ahead || this.inputs === data.inputs)) return;
    if (!same) this.fetched.clear();
    this.outdated ||= !same;
    this.inputs = data.inputs;
    await this.show();
    if (!same && !data.provisional) this.prepare(data.views).catch(() => {}); // A switch to that view says what failed.
  }

  async prepare(views) {
    for (const [inputs, view] of Object.entries(views).reverse()) {
      if (!view.result) continue;
      const [{ figure }, { layers }] = await Promise.all([this.fetch(view.result), this.fetch(view.explanation)]);
      await new Promise((resume) => setTimeout(resume, 50));
      if (!this.root.isConnected || this.data.views[inputs]?.result !== view.result) return;
      this.viewer?.preload(layers ?? []);
      if (this.frame.clientWidth) this.chart(figure);
    }
  }

  chart(figure) {
    if (!this.charts.has(figure)) {
      const chart = this.frame.appendChild(document.createElement("div"));
      const legend = { ...figure.layout.legend, ...(entries(figure) > LONG_LEGEND && { yref: "container", y: 0 }) };
      const layout = { ...figure.layout, legend, height: undefined };
      window.Plotly.newPlot(chart, figure.data, layout, { displayModeBar: false });
      this.charts.set(figure, chart);
    }
    return this.charts.get(figure);
  }

  dropCharts() {
    this.charts.forEach((chart) => window.Plotly.purge(chart));
    this.charts.clear();
    this.frame.replaceChildren();
    this.outdated = false;
  }

  async show() {
    const [turn, view] = [++this.turn, this.data.views[this.inputs] ?? {}];
    const [result, explanation] = [this.fetch(view.result), this.fetch(view.explanation)];
    const inTurn = (draw) => ([fetched]) => turn === this.turn && draw.call(this, fetched);
    const showBareSlide = () => Promise.all([{}, seadragon]).then(inTurn(this.showExplanation), () => {});
    this.root.classList.toggle("waiting", !this.data.provisional);
    this.find(".left").hidden = !this.data.hasSlide;
    this.root.classList.toggle("listed", this.data.hasSlide && !this.data.slide);
    // Another slide is shown at once: its layers may take seconds.
    if (this.data.slide?.url !== this.viewer?.slide) showBareSlide();
    const drawn = await Promise.allSettled([
      Promise.all([result, plotly]).then(inTurn((fetched) => this.showResult(fetched, view.message))),
      Promise.all([explanation, seadragon]).then(inTurn(this.showExplanation)),
    ]);
    if (turn !== this.turn) return;
    const error = drawn.find(({ reason }) => reason)?.reason;
    if (error) {
      const words = error instanceof TypeError ? "FlowSurv does not answer. Start it again and reload." : error.message;
      this.showResult({}, words);
      showBareSlide();
    }
    this.root.classList.remove("waiting");
  }

  fill(parts, names) {
    for (const name of names) this.find(`[data-part=${name}]`).innerHTML = parts[name] ?? "";
  }

  showResult(result, message = this.data.message) {
    this.fill(result, ["headline", "basis"]);
    this.frame.hidden = !result.figure;
    if (result.figure) this.frame.style.setProperty("--entries", entries(result.figure));
    Object.assign(this.find(".outcome"), { hidden: !result.figure || !this.data.outcome, textContent: this.data.outcome });
    Object.assign(this.find(".message"), { hidden: Boolean(result.figure) || !message, textContent: message });
    if (this.outdated) this.dropCharts();
    const shown = result.figure && this.chart(result.figure);
    this.charts.forEach((chart) => chart.classList.toggle("shown", chart === shown));
  }

  showExplanation(explanation) {
    const { slide, hasSlide, modalities } = this.data;
    const off = modalities.includes("slide") && !this.inputs.includes("slide");
    const note = off ? "The slide is switched off, so there is no heatmap." : "";
    this.fill(explanation, ["details", "ranked"]);
    if (hasSlide && !slide && off) this.find("[data-part=ranked]").textContent = "The slide is switched off.";
    this.find(".fs-viewer").hidden = !slide;
    this.root.classList.toggle("has-maps", Boolean(slide));
    if (!slide) return;
    this.viewer ??= new Viewer(this.find(".fs-viewer"), (outline) => this.send("region", outline));
    this.viewer.update({ ...slide, note, layers: [...(explanation.layers ?? []), ...slide.layers] });
  }

  destroy() {
    this.turn++;
    document.removeEventListener("click", this.onClick, true);
    this.sizes.disconnect();
    this.viewer?.osd.destroy();
    this.dropCharts();
  }
}

export default function (component) {
  const root = component.parentElement.querySelector(".fs-case");
  if (!boards.has(root)) boards.set(root, new Board(root));
  boards.get(root).update(component);
  return () =>
    setTimeout(() => {
      if (root.isConnected) return;
      boards.get(root)?.destroy();
      boards.delete(root);
    });
}
