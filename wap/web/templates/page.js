// The page works without this. It adds the refresh, the filter and Ctrl+Enter.
const REFRESH_MS = 30000;
const filter = document.getElementById("filter");
const freshness = document.getElementById("freshness");
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let updated = new Date();

function applyFilter() {
  const wanted = filter?.value.trim().toLowerCase() ?? "";
  for (const row of document.querySelectorAll("[data-name]")) row.hidden = !row.dataset.name.toLowerCase().includes(wanted);
}

function tell(isStale, what = "No answer from the server") {
  const time = updated.toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
  freshness.textContent = isStale ? `${what} since ${time}` : `Updated ${time}`;
  freshness.className = isStale ? "stale" : "";
}

// What one types lies outside the live parts. What one has opened, scrolled or focused within them is carried over.
function replace(part, fresh) {
  const kept = "details, .scroll";
  const before = [...part.querySelectorAll(kept)].map(({ open, scrollLeft }) => ({ open, scrollLeft }));
  const focused = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
  served.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(kept).forEach((element, place) => Object.assign(element, before[place]));
  [...part.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_MS) });
    if (response.status === 401) return tell(true, "Signed out, so not updated");
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!page.getElementById("content")) return tell(true);
    for (const [id, html] of served) {
      const part = document.getElementById(id), fresh = page.getElementById(id), selection = getSelection();
      const isBeingCopied = !selection.isCollapsed && part.contains(selection.anchorNode);
      if (fresh && fresh.innerHTML !== html && !isBeingCopied) replace(part, fresh);
    }
    document.title = page.title;
    updated = new Date();
    applyFilter();
    tell(false);
  } catch {
    tell(true);
  }
}

filter?.addEventListener("input", applyFilter);
const query = document.getElementById("query");
query?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) query.requestSubmit();
});
// On the document, as a refresh may bring new forms.
document.addEventListener("submit", ({ target }) => {
  const button = target.querySelector("[data-busy]"), label = button?.textContent;
  if (!button) return;
  Object.assign(button, { textContent: button.dataset.busy, disabled: true });
  addEventListener("pageshow", () => Object.assign(button, { textContent: label, disabled: false }), { once: true });
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(refresh, REFRESH_MS);
applyFilter();
tell(false);
