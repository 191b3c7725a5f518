// A table that the server wrote. A click on a row, or on a button in it, tells the page which row and which action.

export default function ({ parentElement, data, setTriggerValue }) {
  const root = parentElement.querySelector(".fs-rows");
  root.innerHTML = data.html;
  root.onclick = ({ target }) => {
    const row = target.closest("[data-row]");
    const action = target.closest("[data-action]")?.dataset.action;
    if (row && action) setTriggerValue("clicked", { row: row.dataset.row, action });
  };
}
