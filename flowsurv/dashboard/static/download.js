// A download button. The server first makes the file, so that a refusal can be shown here; the browser then saves it.

export default function ({ parentElement: root, data }) {
  const [button, failed] = [root.querySelector("button"), root.querySelector(".failed")];
  button.textContent = data.label;
  button.className = data.type;
  failed.hidden ||= button.dataset.url !== data.url;
  button.dataset.url = data.url;
  button.onclick = async () => {
    [button.ariaBusy, button.disabled, failed.hidden] = [true, true, true];
    const answer = await fetch(data.url, { method: "POST" }).catch(() => null);
    [button.ariaBusy, button.disabled] = [false, false];
    if (answer?.ok) return Object.assign(document.createElement("a"), { href: data.url, download: "" }).click();
    failed.textContent = answer ? await answer.text() : "FlowSurv does not answer. Start it again and reload.";
    failed.hidden = false;
  };
}
