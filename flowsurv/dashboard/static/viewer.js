// The deep-zoom viewer: OpenSeadragon shows the slide, and one canvas above it the layer, top tiles and region.
// Positions are level-0 pixels throughout.

// These outlast the component, so that a visit to another page does not lose the view.
const kept = { slide: null, bounds: null, layer: "Attention", opacity: 55 };

const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

export class Viewer {
  constructor(root, onRegion) {
    [this.root, this.onRegion] = [root, onRegion];
    this.images = new Map();
    this.canvas = this.find(".marks");
    this.osd = OpenSeadragon({
      element: this.find(".slide"),
      drawer: "canvas",
      showNavigationControl: false,
      showNavigator: true,
      navigatorPosition: "TOP_RIGHT",
      navigatorWidth: 96,
      navigatorHeight: 72,
      navigatorAutoFade: false,
      navigatorBackground: "#fff",
      navigatorDisplayRegionColor: "#0B5C8A",
      animationTime: 0.6,
      maxZoomPixelRatio: 4,
      zoomPerScroll: 1.4,
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
    });
    this.osd.addHandler("update-viewport", () => this.paint());
    this.osd.addHandler("open", () => {
      if (kept.slide === this.slide && kept.bounds) this.osd.viewport.fitBounds(kept.bounds, true);
      kept.slide = this.slide;
    });
    this.osd.addHandler("fully-loaded-change", ({ fullyLoaded }) => root.toggleAttribute("data-loaded", fullyLoaded));
    // Flipping or turning the slide from the keyboard would leave the layer behind.
    this.osd.addHandler("canvas-key", (event) => {
      event.preventDefaultAction = ["f", "r"].includes(event.originalEvent.key.toLowerCase());
    });
    this.bindControls();
    this.bindDrawing();
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  bindControls() {
    const { viewport } = this.osd;
    for (const button of this.root.querySelectorAll("[data-zoom]")) {
      button.onclick = () => viewport.zoomBy(Number(button.dataset.zoom)).applyConstraints();
    }
    this.find(".home").onclick = () => viewport.goHome();
    this.find(".full").onclick = () => viewport.zoomTo(viewport.imageToViewportZoom(1));
    this.find(".screen").onclick = () =>
      document.fullscreenElement ? document.exitFullscreen() : this.root.requestFullscreen();
    this.find(".programmes").onchange = ({ target }) => this.choose(target.value);
    const opacity = this.find(".opacity input");
    opacity.value = kept.opacity;
    opacity.oninput = () => {
      kept.opacity = opacity.valueAsNumber;
      this.paint();
    };
  }

  bindDrawing() {
    const place = (event) => {
      const pixel = new OpenSeadragon.Point(event.offsetX, event.offsetY);
      const { x, y } = this.osd.viewport.viewerElementToImageCoordinates(pixel);
      return [Math.round(x), Math.round(y)];
    };
    this.find(".draw").onclick = () => this.setDrawing(!this.drawing);
    this.find(".erase").onclick = () => this.onRegion({ slide: this.slide, ring: [] });
    this.root.onkeydown = (event) => event.key === "Escape" && this.setDrawing(false);
    this.canvas.onpointerdown = (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      this.stroke = [place(event)];
    };
    this.canvas.onpointermove = (event) => {
      if (!this.stroke) return;
      this.stroke.push(place(event));
      this.paint();
    };
    this.canvas.onpointerup = () => {
      if (this.stroke?.length >= 3) {
        this.data.region = [...this.data.region, this.stroke];
        this.onRegion({ slide: this.slide, ring: this.stroke });
      }
      this.setDrawing(false);
    };
  }

  setDrawing(on) {
    [this.drawing, this.stroke] = [on, null];
    this.root.classList.toggle("drawing", on);
    this.find(".draw").ariaPressed = on;
    this.find(".note").textContent = on ? "Hold the mouse button and trace around the tumour." : this.note;
    this.paint();
  }

  update(data) {
    this.data = data;
    if (this.slide !== data.url) {
      this.slide = data.url;
      this.images.clear();
      this.setDrawing(false);
      this.osd.open({
        width: data.size[0],
        height: data.size[1],
        tileSize: data.tile,
        minLevel: Math.min(8, Math.ceil(Math.log2(Math.max(...data.size)))),
        getTileUrl: (level, column, row) => `${data.url}/${level}/${column}_${row}.jpg`,
      });
    }
    this.find(".draw").textContent = data.region.length ? "Add to region" : "Draw region";
    this.find(".erase").hidden = !data.region.length;
    this.showLayer();
  }

  image(url) {
    if (!this.images.has(url)) this.images.set(url, element("img", { src: url, alt: "", onload: () => this.paint() }));
    return this.images.get(url);
  }

  // Fetches what these layers would show first.
  preload(layers) {
    const layer = layers.find(({ name }) => name === kept.layer);
    for (const { url } of layer ? [layer, ...layer.top] : []) this.image(url);
  }

  // Returns whether there is such a layer.
  choose(name) {
    if (name !== "None" && !this.data.layers.some((layer) => layer.name === name)) return false;
    kept.layer = name;
    this.showLayer();
    return true;
  }

  showLayer() {
    const named = (wanted) => this.data.layers.find(({ name }) => name === wanted);
    // A programme that another model does not recover gives way to the attention.
    const layer = (this.layer = named(kept.layer) ?? (kept.layer === "None" ? undefined : named("Attention")));
    const choices = ["Attention", "Risk", "Tissue", "None"].map((name) => {
      const offered = name === "None" || this.data.layers.some((other) => other.name === name);
      const onclick = () => {
        this.choose(name);
        this.find(".layers [aria-checked=true]").focus();
      };
      const ariaChecked = name === (layer?.name ?? "None");
      return element("button", { type: "button", role: "radio", ariaChecked, disabled: !offered, onclick }, name);
    });
    this.find(".layers").replaceChildren(...choices);
    this.showProgrammes();
    if (!this.drawing) this.find(".note").textContent = this.note;

    const legend = this.find(".legend");
    legend.hidden = !layer;
    if (layer) {
      [legend.firstChild.textContent, legend.lastChild.textContent] = layer.ends;
      legend.children[1].style.background = `linear-gradient(90deg, ${layer.colours})`;
    }
    this.ranked = layer?.top ? layer : this.data.layers.find(({ top }) => top);
    const tiles = (this.ranked?.top ?? []).map((tile, index) => {
      const button = { type: "button", ariaLabel: `Top tile ${index + 1}`, onclick: () => this.flyTo(tile) };
      return element("button", button, this.image(tile.url), element("b", {}, index + 1));
    });
    this.find(".top").replaceChildren(...tiles, element("p", {}, this.ranked?.caption ?? ""));
    this.paint();
  }

  get note() {
    return this.layer?.note ?? this.data.note;
  }

  showProgrammes() {
    const [menu, programmes] = [this.find(".programmes"), this.data.layers.filter(({ programme }) => programme)];
    const names = programmes.map(({ name }) => name).join();
    if (menu.dataset.names !== names) { // New options would close the menu while it is open.
      const options = programmes.map(({ name, programme }) => new Option(programme, name));
      menu.replaceChildren(element("option", { value: "", hidden: true }, "Gene programme"), ...options);
      menu.dataset.names = names;
    }
    menu.hidden = !programmes.length;
    menu.value = this.layer?.programme ? this.layer.name : "";
  }

  flyTo({ x, y, side }) {
    const { viewport } = this.osd;
    const around = viewport.imageToViewportRectangle(x - side / 4, y - side / 4, 1.5 * side, 1.5 * side);
    viewport.fitBoundsWithConstraints(around);
  }

  paint() {
    if (!this.osd.world.getItemCount()) return;
    const { viewport } = this.osd;
    const { canvas, layer } = this;
    const view = viewport.viewportToImageRectangle(viewport.getBounds(true));
    const zoom = canvas.clientWidth / view.width;
    const box = (x, y, width, height) => [(x - view.x) * zoom, (y - view.y) * zoom, width * zoom, height * zoom];
    if (kept.slide === this.slide) kept.bounds = viewport.getBounds();
    this.root.dataset.view = [view.x, view.y, view.width, view.height].map(Math.round).join();

    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.lineJoin = "round";
    if (layer && this.image(layer.url).naturalWidth) {
      const image = this.image(layer.url);
      Object.assign(pen, { imageSmoothingEnabled: false, globalAlpha: kept.opacity / 100 });
      pen.drawImage(image, ...box(...layer.box));
      pen.globalAlpha = 1;
    }
    const outline = (path, colour) => {
      for ([pen.strokeStyle, pen.lineWidth] of [["#1B2733", 4], [colour, 2]]) pen.stroke(path);
    };
    for (const [index, { x, y, side }] of (layer?.top ?? []).entries()) {
      const [left, top, width, height] = box(x, y, side, side);
      if (width > 160) pen.clearRect(left, top, width, height); // Up close, the tissue is what one came to see.
      outline(new Path2D(`M${left} ${top}h${width}v${height}h${-width}z`), "#fff");
      const corner = width > 28 ? [left + 5, top + 16] : [left + width + 4, top + 10];
      Object.assign(pen, { font: "bold 14px sans-serif", strokeStyle: "#1B2733", fillStyle: "#fff", lineWidth: 3 });
      pen.strokeText(index + 1, ...corner);
      pen.fillText(index + 1, ...corner);
    }
    for (const ring of [...this.data.region, ...(this.stroke ? [this.stroke] : [])]) {
      outline(new Path2D(`M${ring.map(([x, y]) => box(x, y, 0, 0).slice(0, 2)).join("L")}z`), "#00E5FF");
    }
    this.paintScale(this.data.mpp / zoom);
  }

  paintScale(micronsAPixel) {
    const most = 120 * micronsAPixel;
    const decade = 10 ** Math.floor(Math.log10(most));
    const microns = decade * [5, 2, 1].find((step) => step * decade <= most);
    const length = microns >= 1000 ? `${microns / 1000} mm` : `${microns} µm`;
    // By convention, 10 µm a pixel is 1×.
    this.find(".scale span").textContent = `${length} · ${Number((10 / micronsAPixel).toPrecision(2))}×`;
    this.find(".scale i").style.width = `${microns / micronsAPixel}px`;
  }
}
