// A file input that streams its files to the server's disk. An upload goes on while the user is on another page.

import { announce } from "./tabs.js";

const uploads = new Map(); // By slot: { request, share, text }, or { failed, about }.
const mounted = new Map(); // By slot: the component that is on screen.

function send(upload, method, url, body, onProgress) {
  return new Promise((resolve, reject) => {
    const request = (upload.request = new XMLHttpRequest());
    request.open(method, url);
    request.upload.onprogress = onProgress;
    request.onload = () => (request.status < 300 ? resolve() : reject(new Error(request.responseText)));
    request.onerror = () => reject(new Error("The upload failed. Check that FlowSurv still runs and has disk space."));
    request.onabort = () => reject(new Error(""));
    request.send(body);
  });
}

const amount = (bytes) => (bytes >= 1e9 ? `${(bytes / 1e9).toFixed(1)} GB` : `${Math.ceil(bytes / 1e6)} MB`);

async function start(slot, files) {
  if (!files.length || uploads.get(slot)?.request) return;
  const upload = { share: 0, text: "Uploading" };
  const url = `/api/uploads/${slot}/${Date.now()}`;
  const total = files.reduce((sum, file) => sum + file.size, 0);
  const { about } = mounted.get(slot).data;
  let finished = 0;
  uploads.set(slot, upload);
  try {
    await send(upload, "GET", `${url}?bytes=${total}`);
    for (const file of files) {
      const sent = send(upload, "PUT", `${url}?name=${encodeURIComponent(file.name)}`, file, ({ loaded }) => {
        upload.share = (finished + loaded) / (total || 1);
        upload.text = `Uploading: ${amount(finished + loaded)} of ${amount(total)}`;
        draw(slot);
      });
      draw(slot);
      await sent;
      finished += file.size;
    }
    await send(upload, "POST", url);
    uploads.delete(slot);
    mounted.get(slot)?.setTriggerValue("arrived", url);
    if (!mounted.has(slot)) announce();
  } catch (error) {
    uploads.set(slot, { failed: error.message, about });
    fetch(url, { method: "DELETE" }).catch(() => {});
  }
  draw(slot);
}

function draw(slot) {
  if (!mounted.has(slot)) return;
  const { parentElement: root, data } = mounted.get(slot);
  const upload = uploads.get(slot) ?? {};
  const find = (selector) => root.querySelector(selector);
  find(".title").textContent = data.label;
  find(".hint").textContent = data.files || data.hint;
  find(".hint").title = data.files;
  find(".action").textContent = data.files ? "Replace" : "Browse";
  find(".drop").classList.toggle("filled", Boolean(data.files));
  find(".remove").hidden = !data.files;
  find(".remove").ariaLabel = find(".remove").title = `Remove ${data.label.toLowerCase()}`;
  find(".busy").hidden = !upload.request;
  find("progress").value = upload.share ?? 0;
  find(".busy span").textContent = upload.text ?? "";
  find(".failed").hidden = !upload.failed;
  find(".failed").textContent = upload.failed ?? "";
}

export default function (component) {
  const { parentElement: root, data } = component;
  const [input, drop] = [root.querySelector("input"), root.querySelector(".drop")];
  const take = (files) => start(data.slot, [...files].slice(0, data.several ? undefined : 1));
  mounted.set(data.slot, component);
  if (uploads.get(data.slot)?.failed && uploads.get(data.slot).about !== data.about) uploads.delete(data.slot);
  input.multiple = data.several;
  input.ariaLabel = data.label;
  input.onchange = () => {
    take(input.files);
    input.value = "";
  };
  drop.ondragover = drop.ondragleave = drop.ondrop = (event) => {
    event.preventDefault();
    drop.classList.toggle("over", event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files);
  };
  root.querySelector(".remove").onclick = () => component.setTriggerValue("removed", Date.now());
  root.querySelector(".busy button").onclick = () => uploads.get(data.slot)?.request?.abort();
  draw(data.slot);
  // Streamlit may clean up an earlier call after a later one has begun.
  return () => mounted.get(data.slot) === component && mounted.delete(data.slot);
}
