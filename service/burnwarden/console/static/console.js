// Live updates and commands. Pages and forms also work without it.
(() => {
  const byId = (id) => document.getElementById(id);
  const page = byId("page");
  const html = document.documentElement;

  // A refresh patches the page in place, and leaves alone what the user has typed or opened.
  Object.assign(Idiomorph.defaults.callbacks, {
    beforeNodeMorphed(current, incoming) {
      if (current.matches?.("input:not([type=hidden]), textarea, select")) return false;
      if (current.id !== "chart") return !current.isEqualNode(incoming);
      current.dataset.chart = incoming.dataset.chart;
      current.ariaLabel = incoming.ariaLabel;
      return false;
    },
    beforeAttributeUpdated: (name) => name !== "open",
  });

  // The page is not refreshed while a dialog is open or text is selected.
  const isUserBusy = () => document.querySelector(":popover-open") || getSelection().toString().trim();
  const refresh = () => htmx.trigger(page, "refresh");
  let lastUpdatedAt = new Date();
  let lastRequestedAt = Date.now();
  let forceSwap = false; // a command's result is shown even while text is selected

  function refreshIfDue() {
    if (document.hidden || isUserBusy() || Date.now() - lastRequestedAt < page.dataset.every * 1000) return;
    lastRequestedAt = Date.now();
    refresh();
  }
  if (page.dataset.every) setInterval(refreshIfDue, 500);

  page.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (detail.target !== page) return;
    if (isUserBusy() && !forceSwap) detail.shouldSwap = false;
    forceSwap = false;
  });

  let toastTimer;
  function showToast(text, isError) {
    Object.assign(byId("toast"), { textContent: text, className: isError ? "bad" : "" });
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => (byId("toast").textContent = ""), isError ? 12000 : 4000);
  }

  function getErrorMessage(xhr) {
    const isPlainText = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
    return (isPlainText && xhr.responseText.slice(0, 2000)) || "Burnwarden does not answer.";
  }

  function handleRefreshResult({ successful, xhr }) {
    if (successful) lastUpdatedAt = new Date();
    const stale = byId("stale");
    const text = successful ? "" : `Not updated since ${lastUpdatedAt.toISOString().slice(11, 19)} UTC. ${getErrorMessage(xhr)}`;
    if (stale.textContent !== text) stale.textContent = text; // or a screen reader would repeat it
    stale.hidden = successful;
  }

  function handleCommandResult(form, { successful, xhr }) {
    const problem = form.querySelector(".problem");
    if (!successful) {
      const text = getErrorMessage(xhr) + (xhr.status ? "" : " Check whether this took effect before you try again.");
      return problem && form.matches(":popover-open") ? (problem.textContent = text) : showToast(text, true);
    }
    const next = xhr.getResponseHeader("Console-Go");
    if (next) return location.assign(html.dataset.root + next);
    form.reset();
    if (problem) problem.textContent = "";
    if (form.matches(":popover-open")) form.hidePopover();
    showToast(form.dataset.done);
    forceSwap = true;
    refresh();
  }

  document.addEventListener("htmx:afterRequest", ({ detail }) => {
    const sender = detail.requestConfig.elt;
    sender === page ? handleRefreshResult(detail) : handleCommandResult(sender, detail);
  });

  document.addEventListener("keydown", (event) => {
    const typing = event.target.matches("input, textarea, select");
    if (event.key === "/" && !typing && byId("search")) {
      event.preventDefault();
      byId("search").focus();
    } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) {
      event.target.form.requestSubmit();
    }
  });

  byId("theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const chosen = (html.dataset.theme ?? system) === "dark" ? "light" : "dark";
    // Choosing the system's theme goes back to following the system.
    chosen === system ? delete html.dataset.theme : (html.dataset.theme = chosen);
    document.dispatchEvent(new Event("theme"));
    chosen === system ? localStorage.removeItem("theme") : localStorage.setItem("theme", chosen);
  });

  // After Back, the browser restores what was last chosen in the filters, which is not what the page shows.
  addEventListener("pageshow", () => setTimeout(() => byId("filters")?.reset()));

  function redeemLink() {
    const [login, code] = [byId("login"), location.hash.slice(1)];
    if (!login || !/^\d+-[\da-f-]+$/.test(code)) return;
    history.replaceState(null, "", location.pathname + location.search);
    login.elements.code.value = code;
    login.submit();
  }
  redeemLink();
  addEventListener("hashchange", redeemLink);
})();
