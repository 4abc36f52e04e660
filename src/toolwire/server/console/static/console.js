// Every page works without this script. It adds local times, confirmations, live updates and room for pasted lines.
"use strict";

function showLocalTimes(root) {
  for (const element of root.querySelectorAll("[data-at]")) {
    const at = new Date(element.dataset.at * 1000);
    const parts = {
      Y: at.getFullYear(), m: at.getMonth() + 1, d: at.getDate(),
      H: at.getHours(), M: at.getMinutes(), S: at.getSeconds(),
    };
    const time = element.dataset.clock.replace(/%(.)/g, (_, part) => String(parts[part]).padStart(2, "0"));
    element.textContent = time + (element.dataset.rest ?? "");
  }
}

// A page is not replaced under someone who is selecting, tabbing through it or reading what they opened.
function isInUse(region) {
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && region.contains(selection.anchorNode);
  return isSelecting || region.querySelector(":focus-visible, :active, details[open]") !== null;
}

async function follow(region) {
  const toggle = document.getElementById("follow");
  const isWanted = () => !document.hidden && (toggle?.checked ?? true) && !isInUse(region);
  for (;;) {
    await new Promise((resume) => setTimeout(resume, region.dataset.seconds * 1000));
    if (!isWanted()) continue;
    let fresh = null;
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
      if (response.status === 401) return location.reload();
      fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
    } catch {
      // The service may be restarting. The region shows that it is stale, and the next turn tries again.
    }
    region.classList.toggle("stale", !fresh);
    if (!fresh || !isWanted()) continue;
    showLocalTimes(fresh);
    if (fresh.innerHTML !== region.innerHTML) region.replaceChildren(...fresh.childNodes);
  }
}

// A one-line field would turn line breaks into spaces, as in a pasted private key, so a text area takes its place.
function keepLineBreaks(event, text) {
  const input = event.target;
  if (!input.matches?.("input[name^='argument.']") || !/[\r\n]/.test(text ?? "")) return;
  event.preventDefault();
  const area = document.createElement("textarea");
  Object.assign(area, { id: input.id, name: input.name, value: input.value, rows: 3, spellcheck: false });
  area.classList.toggle("secret", input.type === "password");
  area.setRangeText(text, input.selectionStart, input.selectionEnd, "end");
  input.replaceWith(area);
  area.focus();
}

document.addEventListener("paste", (event) => keepLineBreaks(event, event.clipboardData?.getData("text")));
document.addEventListener("beforeinput", (event) => keepLineBreaks(event, event.data));
document.addEventListener("submit", (event) => {
  const form = event.target;
  const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  if (form.getAttribute("method") === "post") event.submitter?.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("[aria-busy]")) button.removeAttribute("aria-busy");
});

showLocalTimes(document);
document.getElementById("focus")?.scrollIntoView({ block: "nearest" });
const live = document.getElementById("live");
if (live) follow(live);
